"""Values between R and Python, in the few forms that reticulate converts without loss.

Those are text, numbers, arrays, lists and dicts. A data frame travels as a dict that has the key
``".table"``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from klncc._data.formula.operators import r_text
from klncc._from_r.spelling import Spelling

_INTEGER_NA = -(2**31)
_R_HEADINGS = {"lam": "lambda", "se": "std.error", "lower": "conf.low", "upper": "conf.high"}


@dataclass(frozen=True, eq=False)
class Held:
    """A model or a result that stays in Python, with what R knows of its formula."""

    value: Any
    spelling: Spelling = field(default_factory=Spelling)
    # For each column that R had to compute, the data's columns that it was computed from.
    reads: dict[str, list[str]] = field(default_factory=dict)


def received(value: Any) -> Any:
    """An argument from R, with its data frames as pandas frames."""
    if isinstance(value, list):
        return [*map(received, value)]
    if not isinstance(value, dict):
        return value
    if ".table" not in value:
        return {name: received(each) for name, each in value.items()}
    rows = value["rows"]
    index = pd.RangeIndex(1, rows + 1) if isinstance(rows, int) else pd.Index(rows)
    kinds, arrays = (value[key] or {} for key in ("kinds", ".table"))
    columns = dict(zip(kinds, map(_column, arrays.values(), kinds.values()), strict=True))
    return pd.DataFrame(columns, index, copy=False)


def unwrapped(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(unwrapped, value)]
    if isinstance(value, dict):
        return {name: unwrapped(each) for name, each in value.items()}
    return value.value if isinstance(value, Held) else value


def joint_spelling(arguments: Any) -> Spelling:
    """The first name wins, which is the target's."""
    return reduce(lambda joint, held: held.spelling | joint, held_in(arguments), Spelling())


def joint_reads(arguments: Any) -> dict[str, list[str]]:
    return {name: reads for held in held_in(arguments) for name, reads in held.reads.items()}


def held_in(value: Any) -> Iterator[Held]:
    if isinstance(value, Held):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from held_in(each)


def sent(columns: Any) -> dict[str, Any]:
    """A data frame for R, from a frame or a dict of columns. Its headings stay as they are."""
    pairs = list(columns.items())
    return {".table": [_cells(v) for _, v in pairs], "names": [str(name) for name, _ in pairs]}


def report(
    table: pd.DataFrame, index: str | None = None, spell: Callable[[str], str] = str
) -> dict[str, Any]:
    """A table of results, with broom's headings. `index` heads a column of its rows' names."""
    columns: dict[str, Any] = {}
    if index is not None:
        columns[index] = [spell(str(name)) for name in table.index]
    for name, values in table.items():
        columns[_R_HEADINGS.get(str(name), str(name).replace("_", "."))] = values
    return sent(columns)


def _column(values: Any, kind: list[str] | bool) -> Any:
    """`values` is R's own memory. `kind` is a factor's levels, or whether it is a logical."""
    if isinstance(kind, list):
        codes = np.maximum(values, 0) - 1
        return pd.Categorical.from_codes(codes, pd.Index(kind, dtype=object), validate=False)
    missing = np.isnan(values) if values.dtype.kind == "f" else values == _INTEGER_NA
    if not missing.any():
        return values != 0 if kind else values
    # R's NA is a signalling NaN, of which NumPy would warn in any arithmetic.
    return (
        pd.arrays.BooleanArray(values > 0, missing) if kind else np.where(missing, np.nan, values)
    )


def _cells(values: Any) -> Any:
    array = np.array(values, dtype=object) if isinstance(values, list) else np.asarray(values)
    if array.dtype.kind == "O":
        array = np.asarray(pd.Series(array, dtype=object).infer_objects())
    if array.dtype.kind in "bif":
        return np.array(array, dtype=bool if array.dtype.kind == "b" else np.float64)
    return [", ".join(map(r_text, v if isinstance(v, tuple) else [v])) for v in array]
