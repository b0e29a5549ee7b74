"""One data set as the core holds it."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from klncc import _core
from klncc._data import Table
from klncc._data.column import Array, Codes, Floats, Mask, listing
from klncc._data.matrix import Matrix
from klncc._engine.threads import thread_count
from klncc.errors import DataError

_CORE_TIES = {ties.name.lower(): ties for ties in _core.Ties}
TIE_RULES = tuple(_CORE_TIES)
MAX_EXACT_CELLS = 50_000_000  # rows × cases of one set; its tables take 16 bytes a cell


class Outcome(NamedTuple):
    """Everything about the rows but their covariates. `time` is None for matched sets."""

    group: Codes
    event: Mask
    time: Floats | None
    entry: Floats | None
    weights: Floats | None
    offset: Floats | None

    def take(self, rows: Array) -> Outcome:
        group = self.group[rows]
        code = np.cumsum(np.bincount(group) > 0) - 1
        others = (None if values is None else values[rows] for values in self[2:])
        return Outcome(code[group], self.event[rows], *others)


class Dataset:
    """A private copy of the covariates, with their likelihood. It never changes."""

    def __init__(self, x: Matrix, outcome: Outcome, ties: str) -> None:
        self.outcome = outcome
        self.ties = ties
        self.rows, self.width = x.shape
        core_outcome = self.core_outcome()
        if isinstance(x, np.ndarray):
            self._sparse = None
            self.entries = x.size
            x = x if x.flags.aligned else x.copy()
            self.study = _core.Study.dense(x, core_outcome, self.threads)
        else:
            self._sparse = x
            self.entries = x.nnz
            self.study = _core.Study.sparse(x.indptr, x.indices, x.data, core_outcome)
        self.variances = self.study.variances()
        self.largest_values = self.study.largest_values()
        self.varies: Mask = self.largest_values > 0  # within some set or stratum

    @staticmethod
    def from_table(table: Table, ties: str) -> Dataset:
        assert table.x is not None
        if ties == "exact":
            _refuse_vast_sets(table)
        outcome = Outcome(
            table.group, table.event, table.time, table.entry, table.weights, table.offset
        )
        data = Dataset(table.x, outcome, ties)
        _refuse_extreme_scales(data, table.columns)
        if not data.study.weighted_events():
            raise DataError(
                "No set has both a case and a control, so there is nothing to compare. Check "
                "that the rows of each set share its label."
            )
        return data

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.matrix(), self.outcome, self.ties)

    @property
    def matched(self) -> bool:
        return self.outcome.time is None

    @property
    def threads(self) -> int:
        return thread_count(self.entries)

    @cached_property
    def size(self) -> float:
        """N: the rows, or the sum of their weights."""
        weights = self.outcome.weights
        return float(self.rows if weights is None else weights.sum())

    @cached_property
    def events(self) -> int:
        return int(np.count_nonzero(self.outcome.event))

    @property
    def row_weights(self) -> Floats:
        return np.ones(self.rows) if self.outcome.weights is None else self.outcome.weights

    def loglik(self, coef: Floats) -> float:
        return -float(self.study.losses(coef[None], self.threads)[0, 0])

    def core_outcome(self) -> _core.Outcome:
        return _core.Outcome(*self.outcome, _CORE_TIES[self.ties])

    def values(self, columns: Array) -> Floats:
        """Dense columns, as columns × rows."""
        return self.study.columns(columns, np.arange(self.rows))

    def matrix(self, rows: Array | None = None) -> Matrix:
        if self._sparse is not None:
            return self._sparse if rows is None else self._sparse[rows]
        rows = np.arange(self.rows) if rows is None else rows
        return self.study.columns(np.arange(self.width), rows).T

    def times(self, coef: Floats) -> Floats:
        """Xβ, uncentred and without the offset, for one vector or for each column of `coef`."""
        if self._sparse is not None:
            return np.asarray(self._sparse @ coef)
        used = np.flatnonzero(coef if coef.ndim == 1 else coef.any(axis=1))
        return self.values(used).T @ coef[used]

    def take(self, rows: Array) -> Dataset:
        return Dataset(self.matrix(rows), self.outcome.take(rows), self.ties)

    def with_columns(self, added: Floats) -> Dataset:
        """The data set with more columns, given as rows × columns, after its own."""
        if self._sparse is None:
            return Dataset(np.hstack([np.asarray(self.matrix()), added]), self.outcome, self.ties)
        from scipy.sparse import csc_array, hstack

        x = csc_array(hstack([self._sparse, csc_array(added)], format="csc"))
        return Dataset(x, self.outcome, self.ties)


def _refuse_vast_sets(table: Table) -> None:
    if len(table.event) ** 2 <= MAX_EXACT_CELLS:
        return
    rows, cases = np.bincount(table.group), np.bincount(table.group, table.event)
    cells = rows * cases * (cases > 1) * (cases < rows)
    if cells.max() > MAX_EXACT_CELLS:
        worst = int(cells.argmax())
        raise DataError(
            f"Set {listing([table.group_labels[worst]])} has {cases[worst]:.0f} cases in "
            f"{rows[worst]} rows. The exact likelihood takes at most {MAX_EXACT_CELLS:,} rows × "
            'cases in one set. Pass ties="efron", or fit so large a set by ordinary logistic '
            "regression."
        )


def _refuse_extreme_scales(data: Dataset, columns: tuple[str, ...]) -> None:
    usable = ~data.varies | ((data.variances > 1e-200) & (data.variances < 1e200))
    if not usable.all():
        raise DataError(
            f"The spread of {listing([columns[int(usable.argmin())]])} is outside 1e-100 to "
            "1e100, where its squares can be computed. Change its units."
        )
