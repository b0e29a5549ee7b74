"""What one call fits: its studies on common columns, its lenders and its penalty."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from klncc._borrowing.external import ExternalTerm
from klncc._borrowing.way import Axis, Setting, Way
from klncc._data.column import Array, Codes, Floats, Mask
from klncc._design.alignment import Aligned, Columns
from klncc._solver.penalty import Penalty
from klncc._solver.problem import Problem
from klncc._solver.solution import Solution, Solutions


class Plan(ABC):
    """It holds nothing of the caller's tables, so it is all that a parallel task is sent."""

    columns: Columns
    penalty: Penalty
    tol: float
    targets: Sequence[Aligned]  # the studies that resampling holds rows out of
    ways: Sequence[Way] = ()

    @property
    @abstractmethod
    def width(self) -> int:
        """The length of a coefficient vector."""

    @abstractmethod
    def training(self, rows: Sequence[Array]) -> Plan:
        """The same plan with only these rows of each target."""

    @abstractmethod
    def problem(self, setting: Setting) -> Problem:
        """It serves every setting with the same `problem_key`."""

    @property
    def start(self) -> Floats | None:
        """Coefficients near the answer, if some are at hand."""
        return None

    @property
    def externals(self) -> list[ExternalTerm]:
        return [way for way in self.ways if isinstance(way, ExternalTerm)]

    @property
    def studies(self) -> list[Aligned]:
        return [*self.targets, *chain.from_iterable(way.studies for way in self.ways)]

    def labels(self) -> pd.Index[Any]:
        """Names for the leading coefficients, which are the ones that results show."""
        return self.columns.labels()

    @property
    def shown(self) -> Mask:
        """For each of `labels`, whether it has a coefficient."""
        return np.ones(len(self.columns.names), dtype=bool)

    def places(self, target: int) -> Codes:
        """Where a target's columns have their coefficients."""
        return self.targets[target].positions

    def logliks(self, solutions: Solutions) -> Floats:
        """NaN with a parent cohort, where a solution's is only an objective."""
        two_phase = self.targets[0].study.design.two_phase
        return np.full(len(solutions), np.nan) if two_phase else np.array(solutions.loglik)

    def problem_key(self, setting: Setting) -> Hashable:
        return tuple([way.problem_key(setting) for way in self.ways])

    def linear_weights(self, eta: Axis) -> list[float]:
        return [weight for way in self.ways for weight in way.linear_weights(eta)]

    def closed_form(self, setting: Setting) -> Solution | None:
        return self.ways[0].closed_form(setting) if len(self.ways) == 1 else None

    @property
    def may_be_unbounded(self) -> bool:
        """A linear term can leave the objective with no minimum under a weak lasso."""
        own = (study.design.linear_term is not None for study, _ in self.studies)
        return any(own) or any(way.may_be_unbounded for way in self.ways)

    @property
    def wide(self) -> bool:
        return len(self.columns.names) >= sum(study.design.events for study, _ in self.studies)

    @cached_property
    def penalised_tol(self) -> float:
        return self.penalty.tolerance(self.tol, self.studies, self.columns.names)
