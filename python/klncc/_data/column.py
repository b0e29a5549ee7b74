"""One column of the caller's data, in the same form whichever library held it.

Every column is read once, into one of four kinds, and later code sees only these: numbers (float64
or integers), booleans, labels (such as text or dates), or a factor with declared levels.
"""

from __future__ import annotations

import datetime
import numbers
import re
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from klncc._data.missing import (
    is_missing,
    is_missing_object,
    is_number_text,
    missing_as_text,
    missing_numbers,
)
from klncc._data.printed import as_printed, restored
from klncc.errors import DataError

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

_PLAIN_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_PANDAS_COLUMNS = (pd.Series, pd.Index)
# A categorical with words and more bare numbers than this is a measurement with a few value labels.
_MOST_BARE_CODES = 4


class Column(NamedTuple):
    """Numbers or booleans; or, with `levels`, the position of each row's label among them.

    `values` may be the caller's memory, and means nothing where a row is missing.
    """

    values: Array
    missing: Mask | None = None
    levels: Sequence[Any] | None = None
    categorical: bool = False  # the caller declared the levels and their order
    exact_below: float = 2.0**53  # from here on, the caller's floats skip whole numbers

    @property
    def is_logical(self) -> bool:
        return self.values.dtype.kind == "b"

    @property
    def is_empty(self) -> bool:
        return self.missing is not None and bool(self.missing.all())

    def take(self, rows: Array | None) -> Column:
        if rows is None:
            return self
        missing = None if self.missing is None else mask_or_none(self.missing[rows])
        return Column(self.values[rows], missing, self.levels, self.categorical, self.exact_below)


def mask_or_none(mask: Mask) -> Mask | None:
    return mask if np.count_nonzero(mask) else None


def any_of(masks: Iterable[Mask | None]) -> Mask | None:
    union = None
    for mask in masks:
        if mask is not None:
            union = mask if union is None else union | mask
    return union


def listing(items: Iterable[Any], limit: int = 6) -> str:
    """Quote the first few items for a message."""
    items = list(items)
    shown = ", ".join(repr(v.item() if isinstance(v, np.generic) else v) for v in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def read_column(values: Any, what: str) -> Column:
    """Read an array, a list, or a pandas, polars or Arrow column."""
    if type(values) is np.ndarray:
        return _from_numpy(values, what)
    if isinstance(values, _PANDAS_COLUMNS):
        return _from_pandas(values, what)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return _from_pandas(pd.Series(values), what)
    if isinstance(values, np.ma.MaskedArray):
        column = _from_numpy(values.data, what)
        hidden = mask_or_none(np.ma.getmaskarray(values).flatten())
        return column._replace(missing=any_of([column.missing, hidden]))
    if type(values).__module__.startswith(("polars", "pyarrow")):
        return _from_columnar(values, what)
    return _from_numpy(as_array(values, what), what)


def as_array(values: Any, what: str) -> Array:
    """Convert a list without turning [1, "a", nan] into text or rounding huge integers."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise DataError(f"The rows of {what} differ in length.") from error
    if isinstance(values, np.ndarray):
        return array
    rounded = array.dtype.kind == "f" and (np.abs(array) >= 2.0**53).any()
    return np.asarray(values, dtype=object) if rounded or array.dtype.kind in "US" else array


def as_numbers(column: Column, what: str) -> Floats:
    """The column as float64 with NaN where it is missing. This may be the caller's memory."""
    if column.levels is not None:
        raise not_numbers(column, what)
    values = column.values.astype(np.float64, copy=False)
    if column.missing is None:
        return values
    return np.where(column.missing.reshape(-1, *[1] * (values.ndim - 1)), np.nan, values)


def not_numbers(column: Column, what: str) -> DataError:
    """The error for labels found where numbers are needed."""
    levels = list(column.levels or ())
    if any(isinstance(level, datetime.date | datetime.timedelta) for level in levels):
        return DataError(
            f"{what} holds dates or durations. Convert it to numbers in a unit of your choice, "
            "such as (end - start).dt.days."
        )
    if column.categorical:
        return DataError(f"{what} is categorical ({listing(levels)}), but must hold numbers.")
    words = [level for level in levels if isinstance(level, str)]
    if words and any(isinstance(level, numbers.Number) for level in levels):
        return DataError(
            f"{what} holds text among its numbers, such as {listing(words[:3])}. Replace each with "
            "a number or None. For a Stata or SPSS file, read it with convert_categoricals=False."
        )
    if holds_numbers_as_text(column):
        odd = [v for v in levels if isinstance(v, str) and not _PLAIN_NUMBER.fullmatch(v)]
        return DataError(
            f"{what} holds numbers as text, such as {listing((odd or levels)[:3])}. Convert it to "
            'numbers, as by reading the file with decimal=",", thousands= or na_values=.'
        )
    return DataError(f"{what} holds text ({listing(levels, 3)}), but must hold numbers.")


def looks_missing(labels: Sequence[str], what: str) -> DataError:
    return DataError(
        f"{what} has the label {listing(labels)}, which looks like a missing value held as text. "
        "Replace it with None, as by reading the file with na_values= (pandas) or null_values= "
        "(polars, Arrow). If it is a real label, rename it."
    )


def holds_numbers_as_text(column: Column) -> bool:
    """Whether at least half of the distinct values of a text column read as numbers."""
    if column.levels is None or column.categorical:
        return False
    count = sum(is_number_text(v) or isinstance(v, numbers.Number) for v in column.levels)
    return 2 * count >= len(column.levels)


def _from_numpy(values: Array, what: str) -> Column:
    if values.ndim != 1:
        if values.ndim != 2 or values.shape[1] != 1:
            found = f"an array of shape {values.shape}" if values.ndim else repr(values.item())
            raise DataError(f"{what} must hold one value for each row, not {found}.")
        values = values[:, 0]
    kind = values.dtype.kind
    if kind in "iub":
        return Column(values, missing_numbers(values))
    if values.dtype == np.float64:
        missing = missing_numbers(values)
        return Column(restored(values, missing), missing)
    if kind == "f":
        digits = min(np.finfo(values.dtype).nmant + 1, 53)
        return Column(as_printed(values), missing_numbers(values), exact_below=2.0**digits)
    if kind == "c":
        raise DataError(f"{what} holds complex numbers. Give real ones.")
    return _from_objects(pd.Series(values, dtype=None if kind in "mM" else object), what)


def _from_pandas(series: Any, what: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        if dtype.kind in "fiubc":
            return _from_numpy(series.to_numpy(), what)
    elif dtype.name == "category":
        return _from_categorical(series.array.codes, _plain(dtype.categories, what))
    elif isinstance(dtype, pd.SparseDtype):
        return _from_numpy(np.asarray(series), what)
    elif isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
        return _from_dictionary(series.array.__arrow_array__(), what)
    elif dtype.kind in "fiub" and hasattr(dtype, "numpy_dtype"):
        filler = np.nan if dtype.kind == "f" else dtype.numpy_dtype.type(0)
        missing = mask_or_none(np.asarray(series.isna()))
        column = _from_numpy(series.to_numpy(dtype.numpy_dtype, na_value=filler), what)
        return column._replace(missing=any_of([column.missing, missing]))
    return _from_objects(series, what)


def _from_columnar(native: Any, what: str) -> Column:
    if hasattr(native, "buffers"):  # narwhals reads Arrow arrays only in chunks
        native = sys.modules["pyarrow"].chunked_array([native])
    series = nw.from_native(native, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        raise DataError(f"{what} must be one column, not a {type(native).__name__}.")
    dtype = series.dtype
    if dtype.is_float() or str(getattr(native, "type", "")) == "halffloat":  # new to narwhals
        return _from_numpy(series.to_numpy(), what)
    if dtype == nw.Boolean or (dtype.is_integer() and dtype != nw.Int128):
        values = series.fill_null(False if dtype == nw.Boolean else 0).to_numpy()
        nulls = mask_or_none(series.is_null().to_numpy())
        return Column(values, any_of([nulls, missing_numbers(values)]))
    if dtype == nw.Enum:
        codes = native.to_physical().cast(sys.modules["polars"].Int64).fill_null(-1).to_numpy()
        return _from_categorical(codes, [_plain_value(v, what) for v in native.dtype.categories])
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        return _from_dictionary(native, what)
    column = _from_objects(pd.Series(series.to_list(), dtype=object), what)
    if dtype != nw.Categorical or column.levels is None:
        return column
    # polars gives the levels of a Categorical no order of their own.
    return _encoded(column._replace(categorical=True), what)


def _from_dictionary(chunks: Any, what: str) -> Column:
    array = chunks.combine_chunks()
    codes = array.indices.cast("int64").fill_null(-1).to_numpy()
    levels = _plain(array.dictionary.to_pandas(integer_object_nulls=True), what)
    column = _from_categorical(codes, levels)
    if array.type.ordered:
        return column
    if None in levels and all(map(is_number_text, column.levels or ())):
        # These are numbers, which a blank made the reader keep as text.
        return column._replace(categorical=False)
    return _encoded(column, what)


def _encoded(column: Column, what: str) -> Column:
    """A reader may have made this factor only to save memory, so nobody vouches for its labels."""
    levels = column.levels or ()
    used = np.bincount(column.values + 1, minlength=1)[1:].nonzero()[0].tolist()
    if suspects := missing_as_text([levels[k] for k in used], declared=False):
        raise looks_missing(suspects, what)
    return column


def _from_categorical(codes: Array, levels: list[Any]) -> Column:
    codes, missing, levels = _relabel(codes, levels, dict.fromkeys(levels))
    words = sum(isinstance(level, str) for level in levels)
    partly_labelled = words > 0 and len(levels) - words > _MOST_BARE_CODES
    return Column(codes, missing, levels, categorical=not partly_labelled)


def _from_objects(series: Any, what: str) -> Column:
    """Read a pandas column of anything: its distinct values decide what it is."""
    try:
        codes, distinct = series.factorize()
    except TypeError as error:
        gaps = np.array([*map(is_missing_object, series)])  # Stata's cannot be hashed
        if gaps.any():
            return _from_objects(pd.Series(np.where(gaps, None, series), dtype=object), what)
        raise DataError(f"{what} must hold one number or label for each row.") from error
    found = _plain(distinct, what)
    levels = [level for level in dict.fromkeys(found) if level is not None]
    lookup = _number_array(levels)
    if lookup is None:
        return Column(*_relabel(codes, found, sorted(levels, key=_sort_key)))
    codes, missing, _ = _relabel(codes, found, levels)
    return Column(lookup[codes], missing)


def _plain(distinct: Any, what: str) -> list[Any]:
    """A pandas column's values as Python's own, with None for those that are missing."""
    dtype = getattr(distinct.dtype, "numpy_dtype", distinct.dtype)
    values = distinct.to_numpy(dtype) if dtype.kind == "f" else distinct.tolist()
    return [_plain_value(value, what) for value in values]


def _plain_value(value: Any, what: str) -> Any:
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            raise DataError(
                f"{what} holds bytes that are not UTF-8 text, such as {value!r}. Decode them, as "
                'by reading the file with encoding="latin-1".'
            ) from None
    if is_missing(value):
        return None
    if isinstance(value, np.floating):
        return float(np.format_float_scientific(value))
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _relabel(
    codes: Array, found: list[Any], order: Iterable[Any]
) -> tuple[Codes, Mask | None, list[Any]]:
    """Turn positions among `found` into positions in `order`, and -1 where a row is missing."""
    levels = [level for level in order if level is not None]
    place = {level: k for k, level in enumerate(levels)}
    codes = np.array([*(place.get(value, -1) for value in found), -1], dtype=np.int64)[codes]
    return codes, mask_or_none(codes < 0), levels


def _number_array(levels: list[Any]) -> Array | None:
    """The levels as an array, if they are all numbers and an array keeps them distinct."""
    if not levels:
        return np.array([np.nan])
    if not all(isinstance(level, numbers.Real | Decimal) for level in levels):
        return None
    array = np.array(levels)
    if array.dtype.kind in "iub":
        return array
    if any(not isinstance(level, float) and abs(level) >= 2**53 for level in levels):
        return None
    return restored(array.astype(np.float64), None)


def _sort_key(value: Any) -> tuple[str, Any]:
    """Order labels of mixed types: numbers first, then each type by itself."""
    if isinstance(value, numbers.Real | Decimal):
        return "", value
    return "str" if isinstance(value, str) else type(value).__name__, value
