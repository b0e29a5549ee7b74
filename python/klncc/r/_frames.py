"""Data frames between pandas and R, with missing values, level order and large ids intact."""

from __future__ import annotations

import datetime
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from klncc.errors import DataError
from klncc.r._session import RObject, call, is_r_object, session, to_python

_LARGEST_INTEGER, _LARGEST_EXACT_DOUBLE = 2**31 - 1, 2**53


def to_r(frame: pd.DataFrame) -> RObject:
    """Copy a pandas frame to R, with its missing values, level order and large ids.

    Parameters
    ----------
    frame : pandas.DataFrame
        Columns of numbers, logicals, text, categories, dates or times. R's integers have 32 bits,
        so larger ones go as doubles while those are exact, and then as text. Times with no zone,
        or with one that R has no name for, show as UTC.

    Returns
    -------
    rpy2 object
        An R data frame. A unique index of text or small integers gives its row names.

    Examples
    --------
    >>> import klncc
    >>> from rpy2 import robjects
    >>> infert = klncc.r.to_r(klncc.datasets.load_infert())
    >>> robjects.r["nrow"](infert)[0]
    248
    """
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"to_r takes a pandas DataFrame, not a {type(frame).__name__}.")
    columns = [_split(column, name) for name, column in frame.items()]
    names = tuple(map(str, frame.columns))
    with session():
        return call(
            "make_frame", columns=columns, names=names, rows=len(frame), index=_row_names(frame)
        )


def from_r(frame: RObject) -> pd.DataFrame:
    """Copy an R data frame to pandas.

    Parameters
    ----------
    frame : rpy2 object
        A data frame whose columns are plain vectors, factors, dates or times.

    Returns
    -------
    pandas.DataFrame
        Integers and logicals with NA get pandas' nullable types, and factors are categoricals. A
        time keeps its zone, which is the R session's if it names none. A ``difftime`` gives the
        numbers that R prints. Columns that came from `to_r` get their types back.

    Examples
    --------
    >>> import klncc
    >>> from rpy2 import robjects
    >>> klncc.r.from_r(robjects.r("data.frame(visits = c(2L, NA))"))["visits"].tolist()
    [2, <NA>]
    """
    if not is_r_object(frame):
        raise DataError(f"from_r takes an R data frame, not a {type(frame).__name__}.")
    with session():
        parts = to_python(call("split_frame", frame=frame))
    columns = dict(enumerate(map(_join, parts["columns"])))
    result = pd.DataFrame(columns, pd.RangeIndex(parts["rows"][0])).set_axis(parts["names"], axis=1)
    return result if parts["index"] is None else result.set_axis(pd.Index(_join(parts["index"])))


def _row_names(frame: pd.DataFrame) -> dict[str, Any] | None:
    index = frame.index
    if index.inferred_type not in ("integer", "string") or not index.is_unique or index.hasnans:
        return None
    part = _split(index.to_series(), "index")
    return None if index.equals(pd.RangeIndex(len(index))) or part["kind"] == "double" else part


def _split(column: pd.Series[Any], name: object) -> dict[str, Any]:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy(dtype=np.float64)
        return {
            "kind": "factor",
            "values": np.where(codes < 0, np.nan, codes + 1),
            "levels": _split(dtype.categories.to_series(), name),
            "ordered": dtype.ordered,
        }
    if (
        types.infer_dtype(column.dropna()) in ("date", "datetime", "datetime64")
        or dtype.kind == "M"
    ):
        return _split_times(column, name)
    kind = _kind(column.dropna(), name)
    if kind == "text":
        pairs = zip(column.astype(object), column.isna(), strict=True)
        return {
            "kind": kind,
            "values": tuple(None if m else str(v) for v, m in pairs),
            **_tag(column),
        }
    return {"kind": kind, "values": column.to_numpy(np.float64, na_value=np.nan), **_tag(column)}


def _split_times(column: pd.Series[Any], name: object) -> dict[str, Any]:
    """Seconds since 1970, or days for calendar dates. Nanoseconds would end in the year 2262."""
    tag = _tag(column)
    if not isinstance(column.dtype, pd.DatetimeTZDtype) and str(column.dtype)[:8] != "datetime":
        values = column.astype(object).where(column.notna(), None)
        present = values.dropna()
        if not any(isinstance(value, datetime.datetime) for value in present):
            days = _since_1970(np.array(values, "datetime64[D]"), "D")
            return {"kind": "date", "values": days, "dtype": tag.get("dtype", "object")}
        zones = {getattr(value, "tzinfo", None) for value in present}
        if None in zones and len(zones) > 1:
            raise DataError(f"Only some times in {name!r} have a time zone. Give all or none one.")
        if None in zones:
            column = pd.Series(np.array(values, "datetime64[us]"))
        else:
            column = pd.to_datetime(values, utc=True)
            column = column.dt.tz_convert(zones.pop()) if len(zones) == 1 else column
    zone = column.dt.tz
    instants = (column.dt.tz_convert(None) if zone else column).to_numpy()
    return {
        "kind": "time",
        "values": _since_1970(instants, "s"),
        "zone": str(zone or "UTC"),
        **(tag or _tag(column)),
    }


def _since_1970(times: Any, unit: Literal["D", "s"]) -> Any:
    return (times - np.datetime64(0, unit)) / np.timedelta64(1, unit)


def _tag(column: pd.Series[Any]) -> dict[str, str]:
    """The type to restore, unless R's own tells it."""
    return {} if str(column.dtype) in ("float64", "object", "str") else {"dtype": str(column.dtype)}


def _kind(present: pd.Series[Any], name: object) -> str:
    held = types.infer_dtype(present)
    if held == "integer":
        size = max(-int(present.min()), int(present.max())) if len(present) else 0
        if size <= _LARGEST_INTEGER:
            return "integer"
        return "double" if size <= _LARGEST_EXACT_DOUBLE else "text"
    kinds = {"boolean": "logical", "floating": "double", "string": "text", "empty": "text"}
    if held not in kinds:
        raise DataError(f"The column {name!r} holds {held} values. Make it numbers, text or dates.")
    return kinds[held]


def _join(part: dict[str, Any]) -> pd.Series[Any]:
    (kind,), values, (dtype,) = part["kind"], part["values"], part.get("dtype") or [None]
    if kind == "factor":
        codes = np.nan_to_num(values).astype(np.int64) - 1
        levels = pd.CategoricalDtype(pd.Index(_join(part["levels"])), bool(part["ordered"][0]))
        return pd.Series(pd.Categorical.from_codes(codes, dtype=levels))
    if kind == "date":
        days = _times(values * 86_400, None, None)
        return days if dtype is None else _restored(days.dt.date.where(days.notna(), None), dtype)
    if kind == "time":
        return _times(values, part["zone"][0], dtype)
    if kind == "text" and dtype is not None and types.is_integer_dtype(dtype):
        column = pd.Series([None if v is None else int(v) for v in values], dtype=object)
    else:
        column = pd.Series(values)
    if kind in ("integer", "logical"):
        plain, nullable = ("int64", "Int64") if kind == "integer" else ("bool", "boolean")
        column = column.astype(types.pandas_dtype(nullable if column.hasnans else plain))
    return column if dtype is None else _restored(column, dtype)


def _restored(column: pd.Series[Any], dtype: str) -> pd.Series[Any]:
    """R keeps attributes through arithmetic, so the old type is used only if it loses nothing."""
    try:
        typed = column.astype(types.pandas_dtype(dtype))
    except (TypeError, ValueError):
        return column
    return typed if typed.dropna().tolist() == column.dropna().tolist() else column


def _times(seconds: Any, zone: str | None, dtype: str | None) -> pd.Series[Any]:
    # A double holds a present-day time to about a microsecond.
    times = pd.Series(np.round(seconds * 1e6).astype("datetime64[us]"))
    if zone and (dtype is None or "," in dtype):  # as in datetime64[ns, UTC]
        times = times.dt.tz_localize("UTC").dt.tz_convert(zone)
    return times if dtype is None else _restored(times, dtype)
