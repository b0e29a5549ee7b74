"""What the ways of borrowing from an external model have in common."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from klncc import _core
from klncc._borrowing.binding import BoundExternal
from klncc._borrowing.lacking import Lacking, Rule
from klncc._borrowing.way import Axis, Lent, Setting, Target, Way
from klncc._core import Status, invert
from klncc._data.column import Array, Floats, Mask
from klncc._inference.covariance import embed
from klncc._inference.influence import Influence
from klncc._inference.residuals import Scores
from klncc._solver.solution import Solution, Solutions

_LEAST_RIDGE = 1e-4  # picks one set of coefficients for a score when there are too many columns


@dataclass(frozen=True, eq=False)
class ExternalTerm(Way):
    """An external model's term of the objective."""

    model: BoundExternal
    rule: Rule
    index: int  # of its η in a setting
    alike: tuple[int, ...]  # the indices of all the models that lend by this method
    informed: Mask  # the target's columns that vary there or in a source

    method: ClassVar[str]
    needs_coefficients: ClassVar[bool] = False  # of the target's own columns
    needs_cov: ClassVar[bool] = False
    weight_is_linear: ClassVar[bool] = False  # so that all its η share one problem
    largest_finite: ClassVar[float] = math.inf  # the η that stands for infinity in a variance

    @cached_property
    def lacking(self) -> Lacking:
        return Lacking.of(self.target, self.model.covered, self.rule, self.model.coef)

    @property
    def adjusted(self) -> Mask:
        return self.lacking.adjusted

    def check(self, weights: Axis, has_sources: bool) -> None:
        """Refuse a model, or values of η, that this way cannot take."""

    def problem_key(self, setting: Setting) -> float | None:
        return None if self.weight_is_linear else setting.eta[self.index]

    def lends(self, setting: Setting) -> bool:
        return setting.eta[self.index] != 0

    def lent_estimates(self, estimable: Mask) -> list[Lent]:
        return [self.on_columns(estimable & (self.model.covered | (self.rule == "zero")))]

    def on_columns(self, columns: Mask) -> Lent:
        """The model on just these columns. If it needs others, that is their KL fit at η = ∞."""
        study, model = self.target.study, self.model
        if not len(model.omitted) and not model.coef[study.varies & ~columns].any():
            return Lent(columns, model.coef)
        if (key := columns.tobytes()) not in self._projections:
            self._projections[key] = self._project(columns)
        coef = self._projections[key]
        return Lent(columns, np.nan_to_num(coef), partial(self._influence, coef, columns))

    @cached_property
    def _projections(self) -> dict[bytes, Floats]:
        return {}

    def _project(self, columns: Mask) -> Floats:
        problem = self.target.own.on(columns).problem
        problem = replace(problem, linear_terms=[problem.blocks[0].weight * self.gradient])
        found = None if problem.refusal(0) else problem.solve(self.target.tol)
        if found is None or not found.converged:
            (found,), _ = problem.solve_path([[0.0, _LEAST_RIDGE, 1.0]], self.target.tol)
        return found.coef

    def _influence(self, coef: Floats, columns: Mask) -> Influence:
        """The fit at η = ∞ makes the target's score at `coef` equal to that at the model."""
        study, places = self.target.study, np.flatnonzero(columns & ~np.isnan(coef))
        coef = np.nan_to_num(coef)
        at_model = study.on_columns(study.matrix(), self.model.omitted_score)
        inverse = np.nan_to_num(invert(study.information(coef, places)))
        fitted = Influence.of(Scores(study, coef, places), inverse)
        return fitted - Influence.of(Scores(at_model, self.model.coef, places), inverse)

    @cached_property
    def core(self) -> _core.Study:
        """At the external coefficients, its linear predictor is the external score."""
        core, extra = self.target.study.core, self.model.omitted_score
        return core if extra is None else core.with_added_offset(extra)

    @property
    def gradient(self) -> Floats:
        """X'(ξ̃ − ξ): the events that the model expects less those observed, by column."""
        return np.asarray(self.core.gradients(self.model.coef[None], self.target.study.threads)[0])

    @property
    def slope(self) -> Floats:
        """The derivative of `gradient` in the coefficients that the model's `cov` is of."""
        model, study = self.model, self.target.study
        slope = self.core.information(model.coef, np.arange(study.width), study.threads)
        slope = slope[:, model.covered]
        if not len(model.omitted):
            return slope
        by_row = self.core.times_curvature(model.coef, model.omitted, None)
        return np.hstack([slope, self.core.correlate(by_row, study.threads).T])

    def take(self, target: Target, rows: Array) -> ExternalTerm:
        return replace(self, target=target, model=self.model.take(rows))

    def closed_form(self, setting: Setting) -> Solution | None:
        """At η = ∞, a model that has just the target's columns is the answer."""
        model, target = self.model, self.target
        if setting.eta != (math.inf,):
            return None
        if len(model.omitted) or self.lacking.columns.any():
            return None
        coef = np.where(model.covered, model.coef, np.nan)
        coef = embed(coef, target.positions, len(target.columns.names))
        return Solution(coef, Status.CONVERGED, 0.0, target.study.loglik(model.coef))

    def describe(self, setting: Setting) -> list[str]:
        how = f"by {self.method}, eta = {setting.eta[self.index]:.4g}"
        return [f"Borrows from {self.model.label} {how}{self.lacking.describe(self.target)}"]

    def warnings(self, solutions: Solutions) -> list[str]:
        if not self.lacking.adjusted.any() or (self.model.covered & self.target.study.varies).any():
            return []
        return [
            f"Nothing is borrowed from {self.model.label}: it has none of the model's columns. "
            "Code its variables as it does, or give it as a score with covers=."
        ]
