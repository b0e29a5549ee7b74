"""A table with named columns: pandas, polars, Arrow, or a dict of columns."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from klncc._data.column import Array, Column, listing, read_column
from klncc._data.missing import without_codes
from klncc._data.names import fold, suggestion
from klncc._data.rows import Rows
from klncc._storage import stored
from klncc.errors import DataError

_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


@stored("frame")
class Frame:
    """Reads columns by name, on the rows in use. It converts only those that are asked for."""

    def __init__(self, native: Any, keys: list[Any], rows: Rows) -> None:
        self._native = native
        self._keys = keys
        self.names = tuple(map(str, keys))
        self.rows = rows
        self._read: dict[str, Column] = {}

    @staticmethod
    def of(data: Any) -> Frame | None:
        """Wrap the data, or return None if it has no named columns."""
        if isinstance(data, Frame):
            return data
        if isinstance(data, pd.DataFrame):
            return Frame(data, data.columns.tolist(), Rows(len(data), data.index))
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        if isinstance(data, Mapping):
            return _from_mapping(data)
        if isinstance(data, list) and data and isinstance(data[0], Mapping):
            return Frame.of(pd.DataFrame(data))
        if isinstance(data, np.ndarray | list | tuple):
            return None
        return _from_columnar(data)

    def snapshot(self) -> Frame:
        """A frame that later changes by the caller cannot reach."""
        native = self._native
        if isinstance(native, pd.DataFrame):
            native = native.copy(deep=not _COPIES_ON_WRITE)
        else:
            native = {key: _private(native[key]) for key in self._keys}
        return Frame(native, self._keys, self.rows)

    def on(self, rows: Rows) -> Frame:
        return Frame(self._native, self._keys, rows)

    def only(self, names: Iterable[str]) -> Frame:
        keys = [self._keys[j] for j in sorted({*map(self.position, names)})]
        columns = {key: self._native[key] for key in keys}
        # A Series carries its table's attrs, which can hold anything.
        bare = {key: pd.Series(v.array) for key, v in columns.items() if isinstance(v, pd.Series)}
        return Frame(columns | bare, keys, self.rows)

    def take(self, rows: Array) -> Frame:
        """A table of its own, of these among the rows in use. They may repeat."""
        return Frame.of_columns(self.taken(rows), self.rows.kept_index().take(rows))

    @staticmethod
    def of_columns(columns: dict[str, Any], labels: pd.Index[Any]) -> Frame:
        """Columns that line up by position, whatever indexes they have."""
        return Frame(columns, list(columns), Rows(len(labels), labels))

    def taken(self, rows: Array, names: Iterable[str] | None = None) -> dict[str, Any]:
        """Columns as the caller's library holds them, at these positions among the rows in use."""
        rows = rows if self.rows.kept is None else self.rows.kept[rows]
        places = range(len(self._keys)) if names is None else map(self.position, names)
        return {self.names[j]: _take(self._native[self._keys[j]], rows) for j in places}

    def _state(self) -> dict[str, Any]:
        return {"native": self._native, "keys": self._keys, "rows": self.rows}

    def keys(self, positions: Array) -> list[Any]:
        """The caller's own labels of these columns."""
        return [self._keys[j] for j in positions.tolist()]

    def select(self, positions: Array) -> Frame:
        """These columns, in this order."""
        keys, native = self.keys(positions), self._native
        if not isinstance(native, pd.DataFrame):
            return Frame({key: native[key] for key in keys}, keys, self.rows)
        consecutive = (np.diff(positions) == 1).all()  # a slice copies nothing
        columns: Any = slice(positions[0], positions[-1] + 1) if consecutive else positions
        return Frame(native.iloc[:, columns], keys, self.rows)

    def find(self, name: str) -> int | None:
        """The column of this name, or else the only one that fits up to case and spaces."""
        fits = self._exact.get(name) or self._folded.get(fold(name))
        if fits and len(fits) > 1:
            raise DataError(
                f"The data has several columns that fit {name!r}: "
                f"{listing(self.names[j] for j in fits)}. Rename all but one."
            )
        return fits[0] if fits else None

    def position(self, name: str) -> int:
        position = self.find(name)
        if position is None:
            raise DataError(f"The data has no column {name!r}. {suggestion(name, self.names)}")
        return position

    def require(self, names: Iterable[str]) -> None:
        """Check that each name has a column, and that no two names share one."""
        taken: dict[int, str] = {}
        for name in names:
            other = taken.setdefault(self.position(name), name)
            if other != name:
                raise DataError(
                    f"Both {other!r} and {name!r} are needed, but the data has one column that "
                    "fits them. Spell them alike, or add the other column."
                )

    def column(self, name: str) -> Column:
        if name not in self._read:
            key, what = self._keys[self.position(name)], f"Column {name!r}"
            column = read_column(self._native[key], what)
            if len(column.values) != self.rows.size:
                raise DataError(f"{what} has {len(column.values)} values, not {self.rows.size}.")
            self._read[name] = column
        return self._read[name].take(self.rows.kept)

    def as_matrix(self) -> Array | None:
        """A frame of plain numbers as one matrix of their common type, a view if pandas can.

        As in an array, a float32 keeps its binary value: a matrix is only ever multiplied, where
        the eighth digit does not matter, and it may be far too large to convert.
        """
        native = self._native
        if self.rows.kept is not None:
            return None
        if not isinstance(native, pd.DataFrame):
            return self._stacked()
        dtypes = set(native.dtypes.tolist())
        if not all(map(_is_plain, dtypes)):
            return None
        matrix: Array = native.to_numpy(dtype=_common_type(dtypes))
        return without_codes(matrix) if any(dtype.kind == "i" for dtype in dtypes) else matrix

    def _stacked(self) -> Array | None:
        columns = []
        for key in self._keys:
            values = _plain_numbers(self._native[key])
            if values is None or values.shape != (self.rows.size,):
                return None
            columns.append(values if values.dtype.kind == "f" else without_codes(values))
        dtype = _common_type({values.dtype for values in columns})
        return np.array(columns, dtype).reshape(len(columns), self.rows.size).T

    @cached_property
    def _exact(self) -> dict[str, list[int]]:
        return _positions(self.names)

    @cached_property
    def _folded(self) -> dict[str, list[int]]:
        return _positions(map(fold, self.names))


def require_frame(data: Any) -> Frame:
    frame = Frame.of(data)
    if frame is None:
        raise DataError(
            "A formula needs data with named columns, such as a pandas or polars DataFrame, "
            f"not a {type(data).__name__}."
        )
    return frame


def _is_plain(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub" and dtype != np.float16


def _common_type(dtypes: set[np.dtype[Any]]) -> np.dtype[Any]:
    """The narrowest that holds them all, among those that the core reads."""
    common = np.result_type(np.bool_, *dtypes)
    return common if common.itemsize <= 8 else np.dtype(np.float64)


def _plain_numbers(values: Any) -> Array | None:
    """The array behind a NumPy, polars or Arrow column of numbers with no nulls."""
    if type(values).__module__.startswith(("polars", "pyarrow")):
        series = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, nw.Series) and _fits_numpy(series.dtype) and not series.null_count():
            values = series.to_numpy()
    return values if type(values) is np.ndarray and _is_plain(values.dtype) else None


def _fits_numpy(dtype: nw.dtypes.DType) -> bool:
    return dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))


def _private(values: Any) -> Any:
    """polars and Arrow never change a column, but its numbers may be a NumPy array's memory."""
    numbers = _plain_numbers(values)
    return copy.copy(values) if numbers is None else numbers.copy()


def _take(values: Any, rows: Array) -> Any:
    if isinstance(values, list | tuple | range):
        return [values[row] for row in rows.tolist()]
    if type(values).__module__.startswith(("polars", "pyarrow")):
        return values.gather(rows) if hasattr(values, "gather") else values.take(rows)
    return values.take(rows, axis=0)


def _positions(names: Iterable[str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for j, name in enumerate(names):
        positions[name].append(j)
    return positions


def _from_mapping(data: Mapping[Any, Any]) -> Frame:
    """Columns by name, where a single value makes a single row."""
    columns = {key: _as_sequence(values) for key, values in data.items()}
    series = {key: values for key, values in columns.items() if isinstance(values, pd.Series)}
    labels = next((values.index for values in series.values()), None)
    for key, values in series.items():
        if not values.index.equals(labels):
            raise DataError(f"Column {key!r} has an index of its own. Join the data in a frame.")
    return Frame(columns, list(columns), Rows(len(next(iter(columns.values()), ())), labels))


def _as_sequence(values: Any) -> Any:
    return values if hasattr(values, "__len__") and not isinstance(values, str) else [values]


def _from_columnar(data: Any) -> Frame | None:
    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"The data has columns of the same name. Rename them. {error}") from error
    if isinstance(frame, nw.LazyFrame):
        raise DataError("The data is a lazy frame. Collect it first, as with .collect().")
    if not isinstance(frame, nw.DataFrame):
        return None
    return Frame(data, frame.columns, Rows(len(frame)))
