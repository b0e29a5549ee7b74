"""A study's fit by itself, with no lender and no λ, by its own columns."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from klncc._data.column import Floats
from klncc._design.alignment import Aligned
from klncc._design.study import Study
from klncc._inference.covariance import ordinary_covariance
from klncc._solver.penalty import Penalty
from klncc._solver.problem import Problem, Solution
from klncc.errors import DataError


class OwnEstimate(NamedTuple):
    """NaN where there is no estimate."""

    coef: Floats
    cov: Floats
    firth: bool


class OwnFit:
    """Each part is computed on first use, and is None if the study has too many columns for it."""

    def __init__(self, study: Study, tol: float) -> None:
        self.study, self.tol = study, tol

    @cached_property
    def problem(self) -> Problem:
        return Problem.of(Aligned.alone(self.study), Penalty(np.ones(self.study.width)))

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
        if self.ordinary is None:
            return None
        firth = not self.ordinary.converged
        solution = self.firth_problem.solve(self.tol) if firth else self.ordinary
        if not solution.converged:
            return None
        return OwnEstimate(solution.coef, ordinary_covariance(self.study, solution), firth)
