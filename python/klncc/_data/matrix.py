"""The matrix X of the array form: reading it without a copy, and finding what is not finite."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import scipy

from klncc import _core
from klncc._data.column import (
    Array,
    Column,
    Floats,
    Mask,
    as_array,
    as_numbers,
    listing,
    not_numbers,
    read_column,
)
from klncc._data.frame import Frame
from klncc._data.missing import without_codes
from klncc._data.printed import as_printed
from klncc._data.rows import Rows
from klncc.errors import DataError

Matrix: TypeAlias = "Array | scipy.sparse.csc_array[np.float64]"


class Covariates(NamedTuple):
    x: Matrix
    names: tuple[str, ...]
    rows: Rows
    unnamed: bool = True  # the names are only positions


def read_matrix(data: Any, what: str = "X") -> Covariates:
    """Read X as numbers, with NaN for missing values. They may stay in the caller's memory."""
    if type(data) is not np.ndarray or data.dtype.names:
        if not isinstance(data, pd.DataFrame) and scipy.sparse.issparse(data):
            return _from_sparse(data, what)
        frame = Frame.of(named_series_as_frame(data))
        if frame is not None:
            return _from_frame(frame, what)
    x = _from_array(data, what)
    return Covariates(x, _default_names(x.shape[1]), Rows(len(x)))


def numeric_columns(columns: dict[str, Column], n_rows: int) -> Array:
    """Stack columns that must already be numbers."""
    x = np.empty((n_rows, len(columns)), order="F")
    for j, (name, column) in enumerate(columns.items()):
        if column.levels is not None:
            raise DataError(
                f"{not_numbers(column, f'Column {name!r}')} For a factor, use from_formula."
            )
        x[:, j] = as_numbers(column, name)
    return x


def is_finite(x: Matrix) -> bool:
    """One cheap pass that proves every entry finite. False may also mean very large entries."""
    values = x if isinstance(x, np.ndarray) else x.data
    if values.dtype.kind != "f":
        return True
    if values.dtype == np.float64 and values.flags.forc:
        return _core.all_finite(values.ravel("K"))
    # Not a BLAS call, after which its threads would spin on the cores that the fit is about to use.
    return math.isfinite(np.einsum("i->" if values.ndim == 1 else "ij->", values))


def row_products(x: Matrix, coef: Floats) -> Floats:
    """x @ coef, with equal results for equal rows. BLAS would round them by their position."""
    if not isinstance(x, np.ndarray):
        return np.asarray(x @ coef)
    step = max(2**16 // max(len(coef), 1), 1)
    starts = range(0, max(len(x), 1), step)
    return np.concatenate([np.multiply(x[k : k + step], coef, order="C").sum(1) for k in starts])


def dense(x: Matrix) -> Array:
    return x if isinstance(x, np.ndarray) else x.toarray()


def missing_by_column(x: Matrix) -> dict[int, Array]:
    """The rows that hold NaN, for each column that has some."""
    return _rows_where(x, np.isnan)


def refuse_infinite(x: Matrix, names: tuple[str, ...], rows: Rows) -> None:
    for j, found in _rows_where(x, np.isinf).items():
        raise DataError(
            f"Column {names[j]!r} is infinite in {rows.first(as_mask(found, x.shape[0]))}. "
            "Correct the value, or mark it as missing."
        )


def refuse_repeated(names: Sequence[str], what: str) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(f"{what} has several columns named {listing(repeated)}. Rename them.")


def as_mask(positions: Array, size: int) -> Mask:
    mask = np.zeros(size, dtype=bool)
    mask[positions] = True
    return mask


def submatrix(x: Matrix, rows: Array | None, columns: list[int] | None) -> Matrix:
    if isinstance(x, np.ndarray) and rows is not None and columns is not None:
        return x[rows[:, None], columns]
    part: Any = x if columns is None else x[:, columns]
    result: Matrix = part if rows is None else part[rows, :]
    return result


def _rows_where(x: Matrix, test: np.ufunc) -> dict[int, Array]:
    if isinstance(x, np.ndarray):
        suspects = np.flatnonzero(~np.isfinite(np.einsum("ij->j", x))).tolist()
        found = {j: np.flatnonzero(test(x[:, j])) for j in suspects}
        return {j: rows for j, rows in found.items() if len(rows)}
    entries = np.flatnonzero(test(x.data))
    columns, starts = np.unique(np.searchsorted(x.indptr, entries, "right") - 1, return_index=True)
    return dict(zip(columns.tolist(), np.split(x.indices[entries], starts)[1:], strict=True))


@lru_cache(maxsize=8)
def _default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


def named_series_as_frame(data: Any) -> Any:
    if hasattr(data, "to_frame"):
        name = getattr(data, "name", None)
        return data.to_frame("x0" if name is None or name == "" else name)
    return data


def _from_array(data: Any, what: str) -> Array:
    x = data if isinstance(data, np.ma.MaskedArray) else as_array(data, what)
    if x.ndim == 1:
        x = x[:, None]
    if x.ndim != 2:
        found = f"an array of shape {x.shape}" if x.ndim else f"a {type(data).__name__}"
        raise DataError(f"{what} must be a table of rows and columns, not {found}.")
    if x.dtype.kind in "fiub" and not isinstance(x, np.ma.MaskedArray):
        if x.dtype.kind != "f":
            return without_codes(x.astype(x.dtype.newbyteorder("="), copy=False))
        if x.itemsize == 2:
            return as_printed(x)
        usable = x.dtype in (np.float64, np.float32) and x.flags.aligned
        return x if usable else np.array(x, dtype=np.float64)
    names = _default_names(x.shape[1])
    columns = {name: read_column(x[:, j], f"Column {name!r}") for j, name in enumerate(names)}
    return numeric_columns(columns, len(x))


def _from_frame(frame: Frame, what: str) -> Covariates:
    refuse_repeated(frame.names, what)
    x = frame.as_matrix()
    if x is None:
        x = numeric_columns({name: frame.column(name) for name in frame.names}, frame.rows.size)
    return Covariates(x, frame.names, frame.rows, unnamed=False)


def _from_sparse(data: Any, what: str) -> Covariates:
    if data.ndim != 2 or data.dtype.kind not in "fiub":
        raise DataError(f"A sparse {what} must have two dimensions and hold real numbers.")
    x = scipy.sparse.csc_array(data, dtype=np.float64)
    try:
        x.check_format()
    except ValueError as error:
        raise DataError(f"The sparse matrix {what} is damaged: {error}.") from error
    if data.dtype.kind == "i":
        x.data = without_codes(x.data)
    if not x.has_canonical_format or (x.data == 0).any():
        x = x.copy()
        x.sum_duplicates()
        x.eliminate_zeros()
    return Covariates(x, _default_names(x.shape[1]), Rows(x.shape[0]))
