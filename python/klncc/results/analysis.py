"""An estimate that still has its data, and computes its costly parts on first use."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from klncc._borrowing.covariance import CovType, bias_aware_covariance, exchangeable_covariance
from klncc._borrowing.way import Setting
from klncc._data import Provenance
from klncc._data.column import Floats, Mask
from klncc._design.alignment import Aligned
from klncc._design.overlap import Seen
from klncc._design.study import Observed
from klncc._fitting.target_plan import TargetPlan
from klncc._inference.baseline import Baseline, estimate_baseline
from klncc._inference.covariance import embed, ordinary_covariance
from klncc._inference.hypotheses import global_tests
from klncc._solver.problem import MAX_DENSE_COLUMNS, Solution
from klncc._storage import stored
from klncc.errors import DataError
from klncc.results import description
from klncc.results.estimate import Estimate, Report

_WIDEST_BESIDE_PENALISED = 100  # With more columns an ordinary fit is slow, and means little.
_ASSUMPTIONS = {
    "bias-aware": (
        "The 95% intervals are bias-aware: they assume nothing of the lender, and are never "
        "narrower than the target's own."
    ),
    "exchangeable": (
        "The 95% intervals are valid only if the lender's population has the same coefficients as "
        "the target's, and the lender lacks no strong predictor."
    ),
}


@stored("call")
@dataclass(frozen=True, eq=False)
class Call:
    """A plan, with what results need to know of the call that it came from."""

    plan: TargetPlan
    provenances: list[Provenance]  # of the plan's studies
    seen: tuple[Seen, ...] = ()  # by each external model
    cov_type: CovType = "bias-aware"
    is_task: bool = False  # one task of a joint fit, whose penalty the plan does not hold

    @property
    def observed(self) -> list[Observed]:
        return [*map(Observed, (study for study, _ in self.plan.studies), self.provenances)]

    @cached_property
    def overlapping(self) -> str | None:
        """The first lender that has seen the target's people, if any has."""
        target, *sources = self.observed
        lenders = dict(
            zip((term.model.label for term in self.plan.externals), self.seen, strict=True)
        )
        lenders |= {f"source {k + 1}": Seen([source]) for k, source in enumerate(sources)}
        return next((name for name, seen in lenders.items() if seen.includes(target)), None)


@stored("analysis")
class Analysis(Estimate):
    call: Call
    found: Solution  # as the solver gave it, so with Firth's penalty in its log-likelihood

    def __init__(self, call: Call, setting: Setting, found: Solution) -> None:
        plan, study = call.plan, call.plan.target.study
        vars(self).update(
            call=call,
            found=found,
            columns=plan.columns,
            coding=study.coding,
            design=study.design.kind,
            effect=study.design.effect,
            lenders=tuple(term.model.name for term in plan.externals),
            setting=setting,
            solution=found,
            baseline=None,
        )
        if plan.firth:
            vars(self).update(solution=found._replace(loglik=study.loglik(self.known_coef)))

    def _state(self) -> dict[str, Any]:
        return {"call": self.call, "setting": self.setting, "found": self.found}

    @property
    def studies(self) -> list[Aligned]:
        """Those that have any weight."""
        return self.call.plan.studies[: 1 if self.setting.tau == 1 else None]

    @property
    def own(self) -> Solution:
        """The solution by the target's own columns."""
        positions, found = self.call.plan.target.positions, self.found
        diverging = [k for k, j in enumerate(positions) if j in found.diverging]
        return found._replace(coef=found.coef[positions], diverging=diverging)

    @property
    def known_coef(self) -> Floats:
        """By the target's columns, with zeros where there is no estimate."""
        return np.nan_to_num(self.found.coef[self.call.plan.target.positions])

    @property
    def seen(self) -> Seen:
        """The studies that the fit has learned from, also by way of an external fit."""
        studies = self.call.observed[: len(self.studies)]
        lenders = compress(self.call.seen, self.setting.eta)
        return Seen([*studies, *(study for seen in lenders for study in seen.studies)])

    @cached_property
    def cov(self) -> Floats | None:
        plan, setting, width = self.call.plan, self.setting, len(self.columns.names)
        if setting.lam or width > MAX_DENSE_COLUMNS:
            return None
        if not setting.borrows:
            own = ordinary_covariance(plan.target.study, self.own)
            return own if width == len(own) else embed(own, plan.target.positions, width)
        if not self.found.converged:
            return None
        if self.call.cov_type == "bias-aware":
            return bias_aware_covariance(plan.target, self.coef)
        etas = (min(setting.eta[term.index], term.largest_finite) for term in plan.externals)
        setting = setting._replace(eta=tuple(etas))
        problem, coef = plan.problem(setting), self.found.coef
        return exchangeable_covariance(plan.target, plan.ways, problem, setting, coef)[
            :width, :width
        ]

    @cached_property
    def uninformed(self) -> Mask:
        informed = np.zeros(len(self.coef), dtype=bool)
        for study, positions in self.studies:
            informed[positions] |= study.varies
        return np.asarray(~informed & (self.coef == 0) & (self.setting.lam > 0))

    @cached_property
    def report(self) -> Report:
        plan, setting, study = self.call.plan, self.setting, self.call.plan.target.study
        loglik, null = self.solution.loglik, study.loglik(np.zeros(study.width))
        heading = [
            *description.counts(study, self.call.provenances[0]),
            *(line for way in plan.ways for line in way.describe(setting)),
            *description.penalty(plan, setting),
            *["Firth's penalised likelihood"] * plan.firth,
            f"Log-likelihood {loglik:.6g} (null {null:.6g}), kkt {self.found.kkt:.1e}",
        ]
        notes = [message for message, _ in description.warnings(plan, [self.found])]
        notes += [*study.design.notes(), *self._inference_notes()]
        return Report(study.design.title, heading, self._beside() if setting.borrows else {}, notes)

    def hazard(self, with_slopes: bool = False) -> Baseline:
        if not self.found.converged:
            raise DataError("Absolute risk needs a converged fit. Use firth=True or a penalty.")
        if with_slopes not in self._baselines:
            study = self.call.plan.target.study
            self._baselines[with_slopes] = estimate_baseline(study, self.known_coef, with_slopes)
        return self._baselines[with_slopes]

    def tests(self) -> pd.DataFrame:
        plan, own = self.call.plan, self.own
        study = plan.target.study
        core = plan.problem(self.setting).blocks[0].core
        gain = own.loglik + core.losses(np.zeros((1, study.width)), study.threads)[0, 0]
        return global_tests(study, own.coef, self.own_cov, gain)

    @property
    def own_cov(self) -> Floats:
        """Of an ordinary fit, by the target's columns."""
        positions = self.call.plan.target.positions
        if self.cov is None:
            raise DataError(f"Covariances take at most {MAX_DENSE_COLUMNS} columns.")
        return self.cov[np.ix_(positions, positions)]

    @cached_property
    def _baselines(self) -> dict[bool, Baseline]:
        return {}

    def _beside(self) -> dict[str, tuple[Floats, Floats]]:
        target, width = self.call.plan.target, len(self.coef)
        own = None if self.setting.lam and width > _WIDEST_BESIDE_PENALISED else target.own.finite
        beside = {}
        if own is not None:
            beside["internal"] = (own.coef, own.cov.diagonal(), target.positions)
        for model in (term.model for term in self.call.plan.externals):
            if model.has_coefficients:
                coef = model.coef[model.covered]
                variance = coef * np.nan if model.cov is None else model.cov.diagonal()[: len(coef)]
                beside[model.heading] = (coef, variance, target.positions[model.covered])
        return {
            name: (embed(coef, places, width), embed(np.sqrt(variance.clip(0)), places, width))
            for name, (coef, variance, places) in beside.items()
        }

    def _inference_notes(self) -> list[str]:
        if self.setting.lam:
            zeros = np.count_nonzero(self.coef == 0)
            hidden = f" Coefficients that are zero ({zeros}) are not shown." if zeros else ""
            return [f"A penalised fit has no Wald intervals or p-values.{hidden}"]
        target = self.call.plan.target
        notes = ["Standard errors are robust."] * target.study.design.robust
        if self.setting.borrows:
            notes.append(_ASSUMPTIONS[self.call.cov_type])
            if target.own.finite is not None and target.own.finite.firth:
                notes.append("The target alone is separated, so its own fit is Firth's.")
        elif not np.isnan(self.coef).all():
            tests = self.tests()
            valid = tests.loc[["wald", "robust score"]] if target.study.design.robust else tests
            for name, statistic, df, p in valid.dropna().itertuples():
                notes.append(f"{name.capitalize()} test {statistic:.4g} on {df} df, p = {p:.3g}")
        return notes
