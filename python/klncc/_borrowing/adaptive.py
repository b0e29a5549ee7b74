"""Adaptive borrowing: the data rescale the external model, and set aside its discordant terms.

Without a penalty the estimate is a posterior mean, in closed form. With one, the external score is
an unpenalised column, and the penalty falls on the departures from it. Either way the slope of the
score follows the coefficients of the columns.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from klncc._borrowing.agreement import Posterior, posterior
from klncc._borrowing.external import ExternalTerm
from klncc._borrowing.way import ADAPTIVE, Axis, Discord, Setting
from klncc._core import invert
from klncc._data.column import Floats, Mask, listing
from klncc._design.alignment import Aligned
from klncc._inference.covariance import embed
from klncc._inference.own_fit import OwnEstimate, OwnFit
from klncc._solver.problem import Block, Problem
from klncc._solver.solution import Solution, Solutions
from klncc._storage import stored
from klncc.errors import DataError

MAX_COLUMNS = 1000  # without a penalty; the posterior holds 20 matrices of that size
_FURTHEST = 1e5  # standard errors from zero. Further out, the posterior would lose its digits.
_CLEARLY_REVERSED = 2.33  # standard errors. An unrelated model gets that far one time in a hundred.


class _Fitted(NamedTuple):
    own: OwnEstimate
    reduced: OwnEstimate  # on the lender's columns
    terms: list[str]
    posterior: Posterior


@stored("adaptive")
class Adaptive(ExternalTerm):
    method = "adaptive"

    @property
    def auto_weights(self) -> Axis:
        return (ADAPTIVE,)

    @property
    def added_coefficients(self) -> int:
        return 1

    @property
    def escapes_penalty(self) -> bool:
        """Then the wide form would borrow nothing."""
        lent = self.model.covered & self.target.study.varies
        return bool(lent.any() and not self._penalised[lent].any())

    def closed_form(self, setting: Setting) -> Solution | None:
        own, reduced, _, found = self._fitted
        coef = own.coef.copy()
        coef[reduced.known] += found.coef - reduced.coef[reduced.known]
        loglik = self.target.study.loglik(np.nan_to_num(coef))
        coef = embed(coef, self.target.positions, len(self.target.columns.names))
        return own.solution._replace(coef=np.r_[coef, found.slope], loglik=loglik)

    def add_to(self, problem: Problem, setting: Setting) -> Problem:
        if self.escapes_penalty:
            raise DataError(
                f"Under a penalty, the adaptive fit borrows by penalising departures from "
                f"{self.model.label}, but all of that model's columns have a penalty_factor of 0. "
                "Penalise them, which pulls them towards the model and not towards zero, or pass "
                "a number for eta=."
            )
        study, positions = self.target.aligned
        wider = study.with_columns(study.times(self._direction[positions])[:, None])
        aligned = Aligned(wider, np.r_[positions, len(problem.free)])
        return replace(
            problem,
            blocks=[Block.of(aligned, problem.blocks[0].weight)],
            scale=np.r_[problem.scale, wider.scales[-1]],
            weight=np.r_[problem.weight, 0],
            group=None if problem.group is None else np.r_[problem.group, -1],
            free=np.r_[problem.free, wider.varies[-1]],
        )

    def reported(self, solutions: Solutions) -> Solutions:
        return Solutions.of([*map(self._on_columns, solutions)])

    def _on_columns(self, solution: Solution) -> Solution:
        """β = s·β̃ + δ."""
        coef, diverging = solution.coef.copy(), set(solution.diverging)
        coef[:-1] += np.nan_to_num(coef[-1]) * self._direction
        if len(self._direction) in diverging:
            diverging ^= {len(self._direction)}
            diverging |= set(np.flatnonzero(self._direction).tolist())
        return solution._replace(coef=coef, diverging=sorted(diverging))

    def discord(self, setting: Setting, solution: Solution) -> Discord:
        slope = float(solution.coef[-1])
        if not setting.lam:
            return Discord(slope, self._fitted.terms, self._fitted.posterior.discordant)
        departs = solution.coef[:-1] != np.nan_to_num(slope) * self._direction
        judged = self.model.covered & self._penalised  # An unpenalised column always departs.
        terms = np.array(self.target.study.coding.column_terms)[judged]
        names = list(dict.fromkeys(terms.tolist()))
        departed = terms[departs[self.target.positions][judged]]
        return Discord(slope, names, np.isin(names, departed).astype(float))

    def posterior_covariance(self) -> Floats:
        own, reduced, _, found = self._fit(with_cov=True)
        cov, known, lent = (
            own.cov.copy(),
            np.ix_(own.known, own.known),
            np.ix_(*[reduced.known] * 2),
        )
        if not np.isfinite(cov[known]).all():  # too few clusters for the columns that it lacks
            return np.full((len(self.target.columns.names),) * 2, np.nan)
        cov[lent] += found.cov - reduced.cov[lent]
        # When the lender lacks columns the difference can overshoot, in some direction, below zero.
        values, vectors = eigh(cov[known], own.cov[known])
        root = own.cov[known] @ vectors * np.sqrt(values.clip(0))
        cov[known] = root @ root.T
        return embed(cov, self.target.positions, len(self.target.columns.names))

    def describe(self, setting: Setting) -> list[str]:
        lacks = self.lacking.columns & (self.rule != "zero")
        kept = f". It lacks {self.target.named(lacks)}, which the target estimates alone"
        how = kept if lacks.any() else self.lacking.describe(self.target)
        return [f"Borrows from {self.model.label} adaptively{how}"]

    def warnings(self, solutions: Solutions) -> list[str]:
        slope = np.median(solutions.coef[:, -1])
        if not (slope < 0 and self._is_reversed):
            return super().warnings(solutions)
        return [
            f"The slope of {self.model.label} is negative ({slope:.2g}): its effects point the "
            "wrong way, so its outcome or yours is likely reversed. The estimate allows for that, "
            "but check the coding."
        ]

    @property
    def _penalised(self) -> Mask:
        return np.asarray(self.target.penalty.factor[self.target.positions] > 0)

    @cached_property
    def _is_reversed(self) -> bool:
        """A model that predicts little in the target often has a negative slope by chance."""
        study = self.target.study
        score = study.times(self._direction[self.target.positions])
        alone = OwnFit(study.on_columns(score[:, None]), self.target.tol).finite
        return bool(alone and alone.coef[0] < -_CLEARLY_REVERSED * np.sqrt(alone.cov[0, 0]))

    @cached_property
    def _direction(self) -> Floats:
        """The external model as coefficients of the fit's columns."""
        lent = self.on_columns(self.model.covered).coef
        return self.target.spread_out(np.nan_to_num(lent), len(self.target.columns.names))

    @cached_property
    def _fitted(self) -> _Fitted:
        return self._fit(with_cov=False)

    def _covariance(self, coef: Floats, known: Mask) -> Floats:
        """The model's covariance, carried over to `coef`, its form on the target's columns."""
        study, cov = self.target.study, self.model.cov
        if cov is None:
            return np.zeros((known.sum(),) * 2)
        if coef is self.model.coef:
            slope = np.eye(study.width)[np.ix_(known, self.model.covered)]
        else:
            slope = invert(study.information(coef, np.flatnonzero(known))) @ self.slope[known]
        return slope @ cov @ slope.T

    def _fit(self, with_cov: bool) -> _Fitted:
        study, events = self.target.study, self.target.study.core.weighted_events()
        columns, own = int(study.varies.sum()), None
        if columns < min(study.design.events, MAX_COLUMNS + 1):
            own = self.target.own.centred
        if own is None:
            raise DataError(
                f"The adaptive estimate starts from the target's own fit, and {columns} columns "
                f"with {study.design.events} events give none. Add a penalty, as in "
                'fit_cv(external=..., eta="adaptive", lam="auto").'
            )
        (lent,) = self.lent_estimates(own.known)
        reduced = self.target.own.on(lent.columns).centred if lent.columns.any() else None
        if reduced is None:
            raise DataError(
                f"There is nothing to borrow from {self.model.label}: it has none of the columns "
                f"that the target can estimate, {listing(study.coding.columns)}. Code its "
                "variables as it does, or give it as a score with covers=."
            )
        known, terms = reduced.known, np.array(study.coding.column_terms)[reduced.known]
        cov, lent_cov = reduced.cov[np.ix_(known, known)], self._covariance(lent.coef, known)
        sd = np.sqrt(cov.diagonal())
        if not np.isfinite(cov).all() or np.linalg.eigvalsh(cov / np.outer(sd, sd))[0] < 1e-13:
            raise DataError(
                "The target's own covariance is singular, as it is with too few clusters, so the "
                "adaptive estimate cannot weigh it. Check cluster=, or pass eta=."
            )
        if absurd := dict.fromkeys(terms[np.abs(lent.coef[known]) > _FURTHEST * sd].tolist()):
            raise DataError(
                f"The effect of {listing(absurd)} in {self.model.label} is over {_FURTHEST:,.0f} "
                "of the target's standard errors. Check that both use the same units."
            )
        if self.model.only_errors:  # The target's correlations stand in for the lender's.
            ratio = np.sqrt(lent_cov.diagonal()) / sd
            lent_cov = cov * np.outer(ratio, ratio)
        names = list(dict.fromkeys(terms.tolist()))
        members = [np.flatnonzero(terms == name) for name in names]
        given = reduced.coef[known], cov, reduced.information / events, lent.coef[known], lent_cov
        return _Fitted(own, reduced, names, posterior(*given, members, with_cov))
