"""The compiled core. Arrays of vectors are vectors × size, and rows are in the caller's order."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Indices: TypeAlias = NDArray[np.int64]

instruction_set: str
interrupt_check: ContextVar[Callable[[], object]]  # called now and then, and may raise

class Ties(IntEnum):
    EXACT = 0
    EFRON = 1
    BRESLOW = 2

class Status(IntEnum):
    CONVERGED = 0
    SEPARATED = 1
    NOT_CONVERGED = 2

class Outcome:
    def __init__(
        self,
        group: ArrayLike,
        event: ArrayLike,
        time: ArrayLike | None,
        entry: ArrayLike | None,
        weight: ArrayLike | None,
        offset: ArrayLike | None,
        ties: Ties,
        /,
    ) -> None: ...
    def concordance(self, scores: ArrayLike, /) -> _Floats: ...

class Study:
    @staticmethod
    def dense(x: NDArray[Any], outcome: Outcome, threads: int, /) -> Study: ...
    @staticmethod
    def sparse(
        start: ArrayLike, row: ArrayLike, value: ArrayLike, outcome: Outcome, /
    ) -> Study: ...
    @staticmethod
    def on_rows(
        whole: Study, rows: ArrayLike, outcome: Outcome, shared: bool, threads: int, /
    ) -> Study: ...
    @staticmethod
    def least_squares(
        start: ArrayLike, row: ArrayLike, value: ArrayLike, target: ArrayLike, /
    ) -> Study: ...
    def with_added_offset(self, extra: ArrayLike, /) -> Study: ...
    def with_linear_term(self, slopes: ArrayLike, /) -> Study: ...
    def with_firth_penalty(self, columns: ArrayLike, /) -> Study: ...
    def weighted_events(self) -> float: ...
    def contrasts(self) -> int: ...
    # Each column's variance; its largest value within groups; whether that is above zero; and its
    # standard deviation if so, or else 1.
    def summaries(self) -> tuple[_Floats, _Floats, NDArray[np.bool_], _Floats]: ...
    # The first column that varies and whose variance is not between the limits, or else −1.
    def first_outside(self, least: float, most: float, /) -> int: ...
    def columns(self, columns: ArrayLike, rows: ArrayLike, /) -> _Floats: ...
    # Compressed columns of a sparse matrix: the values, their rows, and where each column starts.
    def non_zeros(
        self, columns: ArrayLike, /
    ) -> tuple[_Floats, NDArray[np.int32], NDArray[np.int64]]: ...
    def losses(self, coef: ArrayLike, threads: int, /) -> _Floats: ...
    def linear(self, coef: ArrayLike, threads: int, /) -> _Floats: ...
    def residuals(self, coef: ArrayLike, threads: int, /) -> _Floats: ...
    def gradients(self, coef: ArrayLike, threads: int, /) -> _Floats: ...
    def information(self, coef: ArrayLike, columns: ArrayLike, threads: int, /) -> _Floats: ...
    def times_curvature(
        self, coef: ArrayLike, values: ArrayLike, events: ArrayLike | None, /
    ) -> _Floats: ...
    def correlate(self, values: ArrayLike, threads: int, /) -> _Floats: ...
    def share_among_at_risk(self, coef: ArrayLike, events: ArrayLike, /) -> _Floats: ...
    def risk_sets(
        self, linear: ArrayLike, values: ArrayLike, /
    ) -> tuple[_Indices, _Floats, _Floats, _Floats]: ...

class Problem:
    def __init__(
        self,
        blocks: Sequence[tuple[Study, float, ArrayLike]],
        scale: ArrayLike,
        linear_terms: Sequence[ArrayLike],
        group_start: ArrayLike,
        lasso_weight: ArrayLike,
        ridge_weight: ArrayLike,
        /,
    ) -> None: ...
    def solve(
        self,
        points: Sequence[Sequence[float]],
        tolerance: float,
        stop_at_saturation: bool,
        most_active: int,
        start: ArrayLike | None,
        threads: int,
        /,
    ) -> tuple[
        _Floats,  # β at each point that it reached
        tuple[Status, ...],
        tuple[float, ...],  # kkt
        tuple[float, ...],  # the first block's log-likelihood
        tuple[Sequence[int], ...],  # the coefficients that diverge
        bool,  # whether a limit ended the path
    ]: ...
    # Under Firth's penalty, the coefficients and log-likelihood of each lower local maximum.
    def other_optima(self, tolerance: float, threads: int, /) -> list[tuple[_Floats, float]]: ...
    def largest_lasso(self, linear_weights: ArrayLike, threads: int, /) -> float: ...

# Each marker's estimate, variance, statistic, standard deviation, rows and status.
def scan(
    study: Study,
    coef: ArrayLike,
    directions: ArrayLike,
    ray: ArrayLike,
    units: ArrayLike | None,
    mean_weight: float,
    markers: NDArray[Any],
    rows: ArrayLike,
    test: int,
    spread: bool,
    /,
) -> tuple[_Floats, _Floats, _Floats, _Floats, _Indices, _Indices]: ...

class RiskSets:
    """The eligible controls of each set. Here alone, arrays are rows or sets × values."""

    def __init__(
        self,
        time: ArrayLike,
        entry: ArrayLike | None,
        event: ArrayLike,
        stratum: ArrayLike,
        calipers: Sequence[tuple[ArrayLike, float]],
        start: ArrayLike,
        cases: ArrayLike,
        /,
    ) -> None: ...
    def sum_over_rows(self, by_row: ArrayLike, /) -> _Floats: ...
    def sum_over_sets(self, by_set: ArrayLike, /) -> _Floats: ...
    def redraw(
        self, risk: ArrayLike, values: ArrayLike, controls: ArrayLike, effort: int, seed: int, /
    ) -> tuple[_Floats, _Floats, _Floats]: ...

def sample_risk_sets(
    time: ArrayLike,
    entry: ArrayLike | None,
    event: ArrayLike,
    stratum: ArrayLike,
    calipers: Sequence[tuple[ArrayLike, float]],
    cases: int,
    controls: int,
    seed: int,
) -> tuple[_Indices, _Indices, _Indices]: ...
def all_finite(values: ArrayLike, /) -> bool: ...

# Codes and sorted distinct values. It gives none of those if they are spread too thinly.
def number_by_counting(values: ArrayLike, /) -> tuple[_Indices, _Indices]: ...

# Of a symmetric matrix, whose columns may be in any units. NaN if it is singular.
def invert(matrix: ArrayLike, /) -> _Floats: ...
