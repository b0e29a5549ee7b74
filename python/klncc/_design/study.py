"""One data set: a private copy of its covariates, with their design and their coding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from klncc import _core
from klncc._data import Coding, Provenance
from klncc._data.column import Array, Codes, Floats, listing
from klncc._data.matrix import Matrix, row_products
from klncc._design.design import Design
from klncc._design.threads import thread_count
from klncc._storage import stored
from klncc.errors import DataError

_BLOCK_ENTRIES = 2**20  # of dense columns, made at once
# A fold of a wide matrix with more entries than this refers to its rows, and does not copy them.
_LARGEST_COPIED = 2**23


class _Rows(NamedTuple):
    whole: Study
    rows: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.whole.width


@stored("study")
class Study:
    """It never changes. `core` holds the matrix and evaluates the likelihood.

    `plain_core` lacks the design's linear term, so its residuals are expected less observed events.
    """

    def __init__(self, x: Matrix | _Rows, design: Design, coding: Coding) -> None:
        self.design, self.coding = design, coding
        self.rows, self.width = x.shape
        if isinstance(x, np.ndarray):
            self.is_sparse, self.entries = False, x.size
            x = x if x.flags.aligned else x.copy()
            self.core = _core.Study.dense(x, design.core_outcome(), self.threads)
        elif isinstance(x, _Rows):
            self.is_sparse, self.entries = False, self.rows * self.width
            shared = x.whole.entries > _LARGEST_COPIED and self.width > x.whole.rows
            self.core = _core.Study.on_rows(
                x.whole.core, x.rows, design.core_outcome(), shared, self.threads
            )
        else:
            self.is_sparse, self.entries = True, x.nnz
            self.core = _core.Study.sparse(x.indptr, x.indices, x.data, design.core_outcome())
        self.plain_core = self.core
        if (slopes := design.linear_term) is not None:
            self.core = self.core.with_linear_term(slopes)
        # A column varies if it does so within some set or stratum. If not, its scale is 1.
        self.variances, self.largest_values, self.varies, self.scales = self.core.summaries()

    @staticmethod
    def checked(x: Matrix, design: Design, coding: Coding) -> Study:
        """The study, unless the caller's data cannot be computed with."""
        study = Study(x, design, coding)
        if (unusable := study.core.first_outside(1e-200, 1e200)) >= 0:
            raise DataError(
                f"The spread of {listing([coding.columns[unusable]])} is outside "
                "1e-100 to 1e100, where its squares can be computed. Change its units."
            )
        if not study.core.weighted_events():
            raise DataError(
                "No set has both a case and a control, so there is nothing to compare. Check "
                "that the rows of each set share its label."
            )
        return study

    def _state(self) -> dict[str, Any]:
        return {"x": self.matrix(), "design": self.design, "coding": self.coding}

    @property
    def threads(self) -> int:
        return thread_count(self.entries)

    def loglik(self, coef: Floats) -> float:
        return -float(self.core.losses(coef[None], self.threads)[0, 0])

    def gradient(self, coef: Floats) -> Floats:
        """Of −ℓ."""
        return np.asarray(self.core.gradients(coef[None], self.threads)[0])

    def information(self, coef: Floats, columns: Codes) -> Floats:
        return self.core.information(coef, columns, self.threads)

    def values(self, columns: Array) -> Floats:
        """Dense columns, as columns × rows."""
        return self.core.columns(columns, np.arange(self.rows))

    def sparse_columns(self, columns: Array) -> scipy.sparse.csc_array[np.float64]:
        """A new copy of some columns of a sparse matrix."""
        values, rows, starts = self.core.non_zeros(columns)
        # SciPy would widen the rows to the type of the starts.
        narrowed = starts.astype(rows.dtype) if len(values) < 2**31 else starts
        return scipy.sparse.csc_array((values, rows, narrowed), (self.rows, len(columns)))

    def blocks(self, columns: Array) -> list[Array]:
        """The columns in one or more runs, each of which is small beside the matrix when dense."""
        step = max(_BLOCK_ENTRIES, self.entries // 16) // self.rows // 4 * 4 or 4
        return [columns[k : k + step] for k in range(0, len(columns) or 1, step)]

    def matrix(self, rows: Array | None = None) -> Matrix:
        if self.is_sparse:
            x = self.sparse_columns(np.arange(self.width))
            return x if rows is None else x[rows]
        rows = np.arange(self.rows) if rows is None else rows
        return self.core.columns(np.arange(self.width), rows).T

    def times(self, coef: Floats) -> Floats:
        """Xβ, uncentred and without the offset, for one vector or for each column of `coef`."""
        used = np.flatnonzero(coef if coef.ndim == 1 else coef.any(axis=1))
        if self.is_sparse:
            return np.asarray(self.sparse_columns(used) @ coef[used])
        product: Any = row_products if coef.ndim == 1 else np.matmul
        return np.asarray(sum(product(self.values(run).T, coef[run]) for run in self.blocks(used)))

    def take(self, rows: Array) -> Study:
        x = self.matrix(rows) if self.is_sparse else _Rows(self, rows)
        return Study(x, self.design.take(rows), self.coding)

    def on_columns(self, x: Matrix, offset: Floats | None = None) -> Study:
        """The same rows with other, nameless columns, and `offset` added to their own."""
        design = self.design if offset is None else self.design.with_offset(offset)
        return Study(x, design, Coding(("",) * x.shape[1]))

    def with_columns(self, added: Floats, offset: Floats | None = None) -> Study:
        """The same, with `added` after the study's own columns."""
        if not self.is_sparse:
            return self.on_columns(np.hstack([np.asarray(self.matrix()), added]), offset)
        parts: Sequence[Any] = [self.matrix(), scipy.sparse.csc_array(added)]
        return self.on_columns(scipy.sparse.csc_array(scipy.sparse.hstack(parts, "csc")), offset)


class Observed:
    """A study as the user gave it. Models derive from this, so lower layers can take one."""

    def __init__(self, study: Study, provenance: Provenance) -> None:
        self._study, self._provenance = study, provenance
