"""What every way of borrowing gives: a grid, terms of the objective, a variance and a summary."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from klncc._data.column import Array, Codes, Floats, Mask, listing
from klncc._design.alignment import Aligned, Columns
from klncc._design.study import Study
from klncc._inference.influence import Influence
from klncc._inference.own_fit import OwnFit
from klncc._solver.penalty import Penalty
from klncc._solver.problem import Problem
from klncc._solver.solution import Solution, Solutions
from klncc._storage import stored

Axis: TypeAlias = tuple[float, ...]
CovType: TypeAlias = Literal["bias-aware", "exchangeable"]

ADAPTIVE = -1.0  # stands for eta="adaptive" in a setting


@stored("setting")
class Setting(NamedTuple):
    eta: Axis  # one for each external model
    tau: float | None  # None without sources
    alpha: float
    lam: float

    @property
    def borrows(self) -> bool:
        return any(self.eta) or self.tau not in (None, 1)


@stored("target")
@dataclass(frozen=True, eq=False)
class Target:
    """The study that borrows, among the columns of its fit."""

    study: Study
    positions: Codes
    columns: Columns
    penalty: Penalty
    tol: float

    @property
    def aligned(self) -> Aligned:
        return Aligned(self.study, self.positions)

    @cached_property
    def own(self) -> OwnFit:
        return OwnFit(self.study, self.tol)

    def take(self, rows: Array) -> Target:
        return Target(self.study.take(rows), self.positions, self.columns, self.penalty, self.tol)

    def named(self, columns: Mask) -> str:
        return listing((self.columns.names[j] for j in self.positions[columns]), limit=12)

    def spread_out(self, values: Floats, width: int) -> Floats:
        """From the study's columns to the fit's coefficients, along the first axis."""
        spread = np.zeros((width, *values.shape[1:]))
        spread[self.positions] = values
        return spread


class Noise(NamedTuple):
    """How chance enters a lender's part of the estimating equation, for each coefficient."""

    variance: Floats | float  # from the lender's own error
    on_score: Floats | float = 0.0  # coefficients × the target's columns: its slope in their score
    by_row: Influence | None = None  # what else each of the target's rows moves


class Lent(NamedTuple):
    """A lender as an estimate of the model with only `columns`. All is by the target's columns."""

    columns: Mask
    coef: Floats
    # If `coef` was fitted to the target's rows, this gives each row's part of its error.
    influence: Callable[[], Influence] | None = None


@stored("discord")
class Discord(NamedTuple):
    """How an external model fits the target."""

    slope: float
    terms: Sequence[str]
    probability: Floats  # that each term is discordant


@dataclass(frozen=True, eq=False)
class Way(ABC):
    """One lender, and how it lends to `target`."""

    target: Target

    @property
    @abstractmethod
    def auto_weights(self) -> Axis:
        """The grid of η or τ for "auto"."""

    @abstractmethod
    def problem_key(self, setting: Setting) -> Hashable:
        """Settings with equal keys share a problem, and differ only in `linear_weights`."""

    @abstractmethod
    def add_to(self, problem: Problem, setting: Setting) -> Problem: ...

    @abstractmethod
    def lends(self, setting: Setting) -> bool:
        """Whether it has any weight."""

    @abstractmethod
    def lent_estimates(self, estimable: Mask) -> list[Lent]:
        """What each of its lenders says of the target's `estimable` columns."""

    def noise(self, problem: Problem, setting: Setting, coef: Floats) -> Noise:
        raise NotImplementedError

    def posterior_covariance(self) -> Floats | None:
        """For a way that has one in place of `noise`."""
        return None

    @abstractmethod
    def describe(self, setting: Setting) -> list[str]:
        """Lines for the heading of a summary."""

    def take(self, target: Target, rows: Array) -> Way:
        """The same lender for `target`, which has only these rows of the present one."""
        return replace(self, target=target)

    @property
    def studies(self) -> Sequence[Aligned]:
        """The data sets that it brings."""
        return ()

    @property
    def added_coefficients(self) -> int:
        """How many follow those of the columns."""
        return 0

    @property
    def adjusted(self) -> Mask:
        """The target's columns of which it says nothing but through its other columns."""
        return np.zeros(self.target.study.width, dtype=bool)

    @property
    def may_be_unbounded(self) -> bool:
        """Whether it can leave the objective with no minimum under a weak lasso."""
        return False

    def linear_weights(self, eta: Axis) -> list[float]:
        """One for each linear term that `add_to` adds."""
        return []

    def closed_form(self, setting: Setting) -> Solution | None:
        """The answer at λ = 0, if this is the only lender and needs no solver. It may refuse."""
        return None

    def reported(self, solutions: Solutions) -> Solutions:
        """From the coefficients of its problem to those of the columns."""
        return solutions

    def discord(self, setting: Setting, solution: Solution) -> Discord | None:
        return None

    def warnings(self, solutions: Solutions) -> list[str]:
        return []
