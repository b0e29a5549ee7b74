"""A study's fit by itself, with no lender and no λ. Coefficients are by the study's own columns."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from klncc._core import invert
from klncc._data.column import Floats, Mask
from klncc._design.alignment import Aligned
from klncc._design.study import Study
from klncc._inference.covariance import ordinary_covariance
from klncc._inference.influence import Influence
from klncc._inference.residuals import Scores
from klncc._solver.penalty import Penalty
from klncc._solver.problem import Problem
from klncc._solver.solution import Solution
from klncc.errors import DataError

# Firth's penalty does not shrink with the weights, so it would swamp a likelihood with small ones.
_LEAST_MEAN_WEIGHT = 0.5


class OwnEstimate:
    """A finite estimate. `coef` and `cov` are NaN for the columns that are not `known`."""

    def __init__(self, study: Study, solution: Solution, firth: bool) -> None:
        self.study, self.solution, self.firth = study, solution, firth
        self.coef, self.known = solution.coef, ~np.isnan(solution.coef)

    @cached_property
    def cov(self) -> Floats:
        return ordinary_covariance(self.study, self.solution, self.information)

    @cached_property
    def information(self) -> Floats:
        """Of the known columns."""
        return self.study.information(np.nan_to_num(self.coef), np.flatnonzero(self.known))

    @cached_property
    def _scores(self) -> Scores:
        return Scores(self.study, np.nan_to_num(self.coef), np.flatnonzero(self.known))

    @property
    def scores(self) -> Influence:
        """Each row's part of the score, with zeros for unknown columns."""
        return Influence.of(self._scores)

    @property
    def influence(self) -> Influence:
        """Each row's part of the estimate's error."""
        return Influence.of(self._scores, invert(self.information))


class OwnFit:
    """Each part is computed on first use, and is None if there are too many columns for it."""

    def __init__(self, study: Study, tol: float, columns: Mask | bool = True) -> None:
        self.study, self.tol, self.columns = study, tol, columns
        self._reduced: dict[bytes, OwnFit] = {}

    def on(self, columns: Mask) -> OwnFit:
        """The fit with only these columns."""
        if (columns | ~self.study.varies).all():
            return self
        return self._reduced.setdefault(columns.tobytes(), OwnFit(self.study, self.tol, columns))

    @cached_property
    def problem(self) -> Problem:
        problem = Problem.of(Aligned.alone(self.study), Penalty(np.ones(self.study.width)))
        return replace(problem, free=problem.free & self.columns)

    @cached_property
    def ordinary(self) -> Solution | None:
        return None if self.problem.refusal(0) else self.problem.solve(self.tol)

    @cached_property
    def firth_problem(self) -> Problem:
        """The penalty's determinant runs over the columns that can be estimated."""
        if self.ordinary is None:
            raise DataError(self.problem.refusal(0))
        core = self.study.core.with_firth_penalty(np.flatnonzero(~np.isnan(self.ordinary.coef)))
        return replace(self.problem, blocks=[self.problem.blocks[0]._replace(core=core)])

    @cached_property
    def finite(self) -> OwnEstimate | None:
        """The ordinary estimate, or Firth's under separation."""
        if self.ordinary is not None and self.ordinary.converged:
            return OwnEstimate(self.study, self.ordinary, firth=False)
        return self.firth

    @property
    def near_firth(self) -> Floats | None:
        """In a large study the ordinary estimate is all but Firth's."""
        return self.ordinary.coef if self.ordinary and self.ordinary.converged else None

    @cached_property
    def firth(self) -> OwnEstimate | None:
        if self.ordinary is None:
            return None
        solution = self.firth_problem.solve(self.tol, self.near_firth)
        return OwnEstimate(self.study, solution, True) if solution.converged else None

    @cached_property
    def centred(self) -> OwnEstimate | None:
        """The estimate with the least bias: Firth's, unless the weights are too small for it."""
        design = self.study.design
        light = design.row_weights[design.event].mean() < _LEAST_MEAN_WEIGHT
        return self.finite if light else self.firth
