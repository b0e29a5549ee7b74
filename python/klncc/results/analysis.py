"""An estimate that still has its data, and computes its costly parts on first use."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import chdtrc

from klncc._borrowing.assisted import assistance, own_covariance
from klncc._borrowing.exchangeable import exchangeable_covariance
from klncc._borrowing.way import CovType, Discord, Setting, Target, Way
from klncc._data import Provenance
from klncc._data.column import Floats, Mask
from klncc._design.alignment import Aligned
from klncc._design.disclosure import identifiers
from klncc._design.overlap import Seen
from klncc._design.study import Observed
from klncc._fitting.target_plan import TargetPlan
from klncc._inference.baseline import Baseline, estimate_baseline
from klncc._inference.covariance import embed, ordinary_covariance
from klncc._inference.hypotheses import global_tests
from klncc._inference.intervals import Assistance
from klncc._inference.nesting import regress
from klncc._inference.own_fit import OwnEstimate, OwnFit
from klncc._inference.two_phase_baseline import with_two_phase_errors
from klncc._solver.problem import MAX_DENSE_COLUMNS
from klncc._solver.solution import Solution, Solutions
from klncc._storage import stored
from klncc.errors import DataError
from klncc.results import agreement, description
from klncc.results.estimate import Estimate
from klncc.results.margins import Margins, measure
from klncc.results.report import INTERNAL, PLAIN, Report
from klncc.results.term_names import coding_notes

_WIDEST_BESIDE_PENALISED = 100  # With more columns an ordinary fit is slow, and means little.
_ASSISTED = (
    "The 95% intervals and p-values are valid whether or not the lender is right. They test the "
    "target's own (Firth) estimate, with more of the 5% on the lender's side, so they are not coef "
    "± 1.96 se."
)
_EXCHANGEABLE = (
    "The 95% intervals are valid only if the lender's population has the same coefficients as the "
    "target's."
)
_POSTERIOR = (
    "The 95% intervals are posterior ones. They can cover too little if the lender is wrong."
)


@stored("call")
@dataclass(frozen=True, eq=False)
class Call:
    """A plan, with what results need to know of the call that it came from."""

    plan: TargetPlan
    provenances: list[Provenance]  # of the plan's studies
    seen: tuple[Seen, ...] = ()  # by each external model
    cov_type: CovType = "bias-aware"
    is_task: bool = False  # one task of a joint fit, whose penalty the plan does not hold
    # The ways that tuning could have used. Were the winner to decide, the data would be choosing
    # between two kinds of interval.
    searched: tuple[int, ...] = ()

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
            two_phase=study.design.two_phase,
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
    def plan(self) -> TargetPlan:
        return self.call.plan

    @property
    def target(self) -> Target:
        return self.call.plan.target

    @property
    def studies(self) -> list[Aligned]:
        """Those that have any weight."""
        return self.plan.studies[: 1 if self.setting.tau == 1 else None]

    @property
    def own(self) -> Solution:
        """The solution by the target's own columns."""
        positions, found = self.target.positions, self.found
        diverging = found.diverging and np.flatnonzero(np.isin(positions, found.diverging)).tolist()
        return Solution(found.coef[positions], found.status, found.kkt, found.loglik, diverging)

    @property
    def known_coef(self) -> Floats:
        """By the target's columns, with zeros where there is no estimate."""
        return np.nan_to_num(self.found.coef[self.target.positions])

    @cached_property
    def seen(self) -> Seen:
        """The studies that the fit has learned from, also by way of an external fit."""
        studies = self.call.observed[: len(self.studies)]
        lenders = compress(self.call.seen, self.setting.eta)
        return Seen([*studies, *(study for seen in lenders for study in seen.studies)])

    @cached_property
    def cov(self) -> Floats | None:
        plan, setting, width = self.plan, self.setting, len(self.columns.names)
        if setting.lam or width > MAX_DENSE_COLUMNS:
            return None
        if self._is_assisted:
            centre = self._centre
            return None if centre is None else own_covariance(plan.target, centre, self.coef)
        if not setting.borrows:
            own = self.own_cov
            return own if width == len(own) else embed(own, plan.target.positions, width)
        if not self.found.converged:
            return None
        if (posterior := plan.ways[0].posterior_covariance()) is not None:
            return posterior
        etas = (min(setting.eta[term.index], term.largest_finite) for term in plan.externals)
        setting = setting._replace(eta=tuple(etas))
        cov = exchangeable_covariance(
            plan.target, plan.ways, plan.problem(setting), setting, self.found.coef
        )
        return cov[:width, :width]

    @cached_property
    def assistance(self) -> Assistance | None:
        if not self._is_assisted or self.cov is None or self._centre is None:
            return None
        # A lender that has seen the target's people would lean towards their luck.
        ways = self._ways if self.call.overlapping is None else ()
        return assistance(self.target, self._centre, ways)

    @cached_property
    def discord(self) -> Discord | None:
        found = (way.discord(self.setting, self.found) for way in self.plan.ways)
        return next(filter(None, found), None)

    @cached_property
    def margins(self) -> Margins | None:
        return measure(self.call.observed[0])

    @cached_property
    def aliases(self) -> Floats | None:
        target, unknown = self.target, np.isnan(self.coef)
        slopes = np.zeros((unknown.sum(), len(unknown)))
        unpenalised = (target.penalty.factor == 0) | (not self.setting.lam)
        for study, positions in reversed(self.studies):  # The target has the last word.
            aliased = unknown[positions] & study.varies
            known = (~unknown & unpenalised)[positions]
            if aliased.any() and known.any() and self.setting.borrows:
                # A lender can tell apart columns that the study cannot, but a regression can't.
                own = OwnFit(study, target.tol, known).ordinary
                known &= False if own is None else ~np.isnan(own.coef)
            if aliased.any() and known.any():
                values = study.values(np.flatnonzero(aliased))
                rows = unknown.cumsum()[positions[aliased]] - 1
                slopes[rows] = 0
                found, _ = regress(study, np.flatnonzero(known), values)
                slopes[np.ix_(rows, positions[known])] = found.T
        return slopes if slopes.any() else None

    @cached_property
    def unshareable(self) -> str | None:
        return next(filter(None, map(identifiers, self.call.observed)), None)

    @cached_property
    def uninformed(self) -> Mask:
        informed = np.zeros(len(self.coef), dtype=bool)
        for study, positions in self.studies:
            informed[positions] |= study.varies
        return np.asarray(~informed & (self.coef == 0) & (self.setting.lam > 0))

    @cached_property
    def report(self) -> Report:
        plan, setting, study = self.plan, self.setting, self.target.study
        loglik, null = self.solution.loglik, study.loglik(np.zeros(study.width))
        objective = "Objective" if study.design.two_phase else "Log-likelihood"
        heading = [
            *description.counts(study, self.call.provenances[0]),
            *(line for way in plan.ways for line in way.describe(setting)),
            *([f"Agreement: {agreement.describe(self.discord)}"] if self.discord else []),
            *description.penalty(plan, setting),
            *["Firth's penalised likelihood"] * plan.firth,
            f"{objective} {loglik:.6g} (null {null:.6g}){description.precision(self.found)}",
        ]
        notes = [message for message, _ in description.warnings(plan, Solutions.of([self.found]))]
        notes += [
            *coding_notes(self.columns.coding),
            *study.design.notes(),
            *self._inference_notes(),
            *(tests := self._test_notes()),
        ]
        beside, plain = self._beside() if self._ways else {}, study.design.plain_fit
        if plain is not None and plain.columns == study.coding.columns and not setting.lam:
            coef, se = (
                embed(v, plan.target.positions, len(self.coef)) for v in (plain.coef, plain.se)
            )
            beside = {PLAIN: (coef, se), **beside}
            gain = "The gain in precision is its variance over this fit's."
            notes.insert(0, f"The {PLAIN} fit is {plain.description}. {gain}")
        facts = plan.firth, study.design.robust and not setting.lam, [heading[-1], *tests]
        return Report(study.design.title, heading, beside, notes, *facts)

    def hazard(self, for_intervals: bool = False) -> Baseline:
        if not self.found.converged:
            raise DataError("Absolute risk needs a converged fit. Use firth=True or a penalty.")
        if for_intervals not in self._baselines:
            study, coef = self.target.study, self.known_coef
            if for_intervals and self._is_assisted and self._centre:
                coef = np.nan_to_num(self._centre.coef)
            baseline = estimate_baseline(study, coef, for_intervals)
            if for_intervals and study.design.two_phase and self.cov is not None:
                own = np.ix_(*[self.target.positions] * 2)
                baseline = with_two_phase_errors(baseline, study, coef, self.cov[own])
            self._baselines[for_intervals] = baseline
        return self._baselines[for_intervals]

    def tests(self) -> dict[str, tuple[float, int]]:
        plan, own = self.plan, self.own
        study = plan.target.study
        core = plan.problem(self.setting).blocks[0].core
        gain = own.loglik + core.losses(np.zeros((1, study.width)), study.threads)[0, 0]
        return global_tests(study, own.coef, self.own_cov, gain)

    @cached_property
    def own_cov(self) -> Floats:
        """Of an ordinary fit, by the target's columns."""
        return ordinary_covariance(self.target.study, self.own)

    @property
    def _ways(self) -> list[Way]:
        """Those that lend, or that tuning could have let lend."""
        ways = enumerate(self.plan.ways)
        return [way for k, way in ways if k in self.call.searched or way.lends(self.setting)]

    @property
    def _is_assisted(self) -> bool:
        return self.call.cov_type == "bias-aware" and bool(self._ways)

    @property
    def _centre(self) -> OwnEstimate | None:
        """The target's own estimate, which assisted intervals test."""
        return self.target.own.centred if self.found.converged else None

    @cached_property
    def _baselines(self) -> dict[bool, Baseline]:
        return {}

    def _beside(self) -> dict[str, tuple[Floats, Floats]]:
        target, width = self.target, len(self.coef)
        own = self._centre if self._is_assisted and not self.setting.lam else None
        if own is None and not (self.setting.lam and width > _WIDEST_BESIDE_PENALISED):
            own = target.own.finite
        beside = {}
        if own is not None:
            beside[INTERNAL] = (own.coef, own.cov.diagonal(), target.positions)
        for model in (term.model for term in self.plan.externals):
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
        target = self.target
        notes = ["Standard errors are robust."] * target.study.design.robust
        if self._is_assisted:
            notes += [_ASSISTED] * (self.assistance is not None)
            if self.assistance is not None and (lender := self.call.overlapping):
                notes.append(f"The tails are equal, because {lender} has seen the target's people.")
        elif self.setting.borrows:
            notes.append(_POSTERIOR if self.discord else _EXCHANGEABLE)
        return notes

    def _test_notes(self) -> list[str]:
        if (
            self.setting.lam
            or self._is_assisted
            or self.setting.borrows
            or np.isnan(self.coef).all()
        ):
            return []
        notes = []
        for name, (statistic, df) in self.tests().items():
            if not np.isnan(p := chdtrc(df, max(statistic, 0))):
                notes.append(f"{name.capitalize()} test {statistic:.4g} on {df} df, p = {p:.3g}")
        return notes
