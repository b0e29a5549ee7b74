"""Labels of sets, strata, clusters and levels as integer codes, numbered in sorted order."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from klncc import _core
from klncc._data.column import (
    Array,
    Codes,
    Column,
    Floats,
    any_of,
    looks_missing,
    read_column,
)
from klncc._data.missing import missing_as_text
from klncc._data.names import fold
from klncc.errors import DataError, warn

_WHOLE = re.compile(r"[0-9]+(\.0)?")


class Labelled(NamedTuple):
    """Each row's position among `labels`, or -1 where it has none. Every label is in use."""

    codes: Codes
    labels: Sequence[Any]

    def per_row(self) -> list[Any]:
        labels = [*self.labels, None]
        return [labels[code] for code in self.codes.tolist()]


def read_labels(values: Any, what: str) -> Labelled:
    """Number the labels in an array, list or column. Missing ones get the code -1."""
    return cross({what: read_column(values, what)})


def cross(columns: Mapping[str, Column]) -> Labelled:
    """Number the combinations of some columns. With several, each label is a tuple."""
    if len(columns) == 1:
        ((what, column),) = columns.items()
        return _checked(column, what)
    parts = [_checked(column, what) for what, column in columns.items()]
    missing = any_of(column.missing for column in columns.values())
    codes, count = np.zeros_like(parts[0].codes), 0
    for part in parts:
        codes, seen = factorise(Column(codes * len(part.labels) + part.codes, missing), "")
        count = len(seen)
    example = np.zeros(count + 1, dtype=np.int64)
    example[codes] = np.arange(len(codes))
    each = ([part.labels[k] for k in part.codes[example[:-1]].tolist()] for part in parts)
    return Labelled(codes, list(zip(*each, strict=True)))


def factorise(column: Column, what: str) -> Labelled:
    """Number a column's distinct values: in their declared order, or else sorted."""
    values, missing, levels = column.values, column.missing, column.levels
    if missing is not None:
        codes = np.full(len(values), -1, dtype=np.int64)
        codes[~missing], labels = factorise(column.take(~missing), what)
        return Labelled(codes, labels)
    if not len(values):
        return Labelled(np.zeros(0, dtype=np.int64), [])
    if values.dtype.kind == "f":
        values = _whole_if_possible(values, column.exact_below, what)
    codes, distinct = _number(values)
    if values.dtype.kind == "f":
        codes, distinct = _merge_printed_alike(codes, distinct)
    if isinstance(levels, range):
        distinct = distinct + levels.start if levels.start else distinct
    elif levels is not None:
        return Labelled(codes, [levels[k] for k in distinct.tolist()])
    return Labelled(codes, _as_labels(distinct))


def plain_level(level: Any) -> str | int | float | bool:
    """A level as JSON can hold it. Whole floats become integers, so that 2.0 prints as 2."""
    if isinstance(level, float) and math.isfinite(level):
        return int(level) if level.is_integer() else level
    return level if isinstance(level, int) else str(level)


def level_text(level: Any) -> str:
    """A level as column names show it. Levels are the same if this text is."""
    return str(plain_level(level))


def check_spelling(levels: Sequence[Any], what: str, *, declared: bool = False) -> None:
    """Refuse labels that stand for a missing value, or that are one label typed two ways.

    Declared levels that differ in their text get only a warning.
    """
    refuse_missing_as_text(levels, what, declared=declared)
    seen: dict[str, Any] = {}
    for level, spelling in zip(levels, _spellings(levels), strict=True):
        first = seen.setdefault(spelling, level)
        if first is level:
            continue
        message = f"{what} has both {first!r} and {level!r}, which look like one label typed "
        if not declared or level_text(first) == level_text(level):
            raise DataError(
                f"{message}two ways. Spell them alike or, if they do differ, rename one."
            )
        warn(f"{message}two ways. They are kept apart because the levels were declared.")


def refuse_missing_as_text(labels: Sequence[Any], what: str, *, declared: bool = False) -> None:
    """Otherwise the rows that lack a value would become a set, or a level, of their own."""
    if suspects := missing_as_text(labels, declared=declared):
        raise looks_missing(suspects, what)


def _spellings(levels: Sequence[Any]) -> list[str]:
    """Each label without case, spaces or a closing stop. Among whole numbers, 07 and 7.0 are 7."""
    texts = [fold(level_text(level)).rstrip(".,;") for level in levels]
    if all(map(_WHOLE.fullmatch, texts)):
        return [text.removesuffix(".0").lstrip("0") for text in texts]
    return texts


def _as_labels(distinct: Array) -> Sequence[Any]:
    """Many sets are usually numbered without gaps, and a list of those would be slow to make."""
    if distinct.dtype.kind in "iu":
        numbers = range(int(distinct[0]), int(distinct[-1]) + 1)
        if numbers.stop - numbers.start == len(distinct) and numbers.stop <= 2**63:
            return numbers
    labels: list[Any] = distinct.tolist()
    return labels


def _checked(column: Column, what: str) -> Labelled:
    labelled = factorise(column, what)
    if column.levels is not None:
        check_spelling(labelled.labels, what, declared=column.categorical)
    return labelled


def _whole_if_possible(values: Array, exact_below: float, what: str) -> Array:
    largest = float(np.abs(values).max())
    if not math.isfinite(largest):
        raise DataError(f"{what} has the label {largest}. Correct it, or mark it as missing.")
    if largest >= exact_below:
        raise DataError(
            f"{what} holds labels as large as {largest:.0f} as floats, which may have merged "
            'distinct ones. Read the column as text, or with dtype="Int64".'
        )
    whole = values.astype(np.int64)
    return values if np.count_nonzero(whole != values) else whole


def _merge_printed_alike(codes: Codes, distinct: Floats) -> tuple[Codes, Floats]:
    """As in R, floats that agree to 15 digits are one label, such as 0.3 and 0.1 + 0.2."""
    near = np.flatnonzero(np.diff(distinct) <= 1e-14 * np.abs(distinct[1:]))
    if not len(near):
        return codes, distinct
    for k in near.tolist():
        lower, upper = (v if v.is_integer() else float(f"{v:.15g}") for v in distinct[k : k + 2])
        if lower == upper:
            distinct[k : k + 2] = lower
    recode, distinct = _number(distinct)
    return recode[codes], distinct


def _number(values: Array) -> tuple[Codes, Array]:
    """Codes and sorted distinct values, without a sort for compact or ordered labels."""
    kind = values.dtype.kind
    if kind == "b":
        codes, distinct = _number(values.view(np.uint8))
        return codes, distinct.astype(bool)
    if kind == "i" or (kind == "u" and values.max() < 2**63):
        codes, distinct = _core.number_by_counting(values)
        if len(distinct):
            return codes, distinct
    if not np.count_nonzero(values[1:] < values[:-1]):
        starts = np.concatenate(([True], values[1:] != values[:-1]))
        return starts.cumsum(dtype=np.int64) - 1, values[starts]
    distinct, inverse = np.unique(values, return_inverse=True)
    return inverse.astype(np.int64, copy=False), distinct
