"""Arithmetic, comparisons and logic on columns, with R's treatment of missing values."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from klncc._data.column import (
    Array,
    Column,
    any_of,
    as_numbers,
    listing,
    mask_or_none,
    not_numbers,
    read_column,
)
from klncc._data.labels import check_spelling, factorise, level_text
from klncc._data.missing import is_number_text
from klncc.errors import DataError

# A Column, or a constant: a number, a string, a boolean, or a tuple of them.
Value: TypeAlias = Any

MAX_SEQUENCE = 1000

_SIGNS: dict[str, np.ufunc] = {"+": np.positive, "-": np.negative}
_ARITHMETIC: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%%": np.mod,
}
_COMPARISONS: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_NUMBER_LEVEL = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?")  # as a number is printed


def apply_operator(symbol: str, *operands: Value) -> Value:
    if symbol in _ARITHMETIC:
        return elementwise((_SIGNS if len(operands) == 1 else _ARITHMETIC)[symbol], *operands)
    if symbol in _COMPARISONS:
        return _compare(_COMPARISONS[symbol], *operands)
    if symbol == "^":
        return _power(*operands)
    if symbol == "%in%":
        return _is_in(*operands)
    if symbol == ":":
        return sequence(*operands)
    if symbol in ("&", "|"):
        return _connect(symbol == "|", [truth(operand) for operand in operands])
    negated = truth(*operands)
    return Column(~negated.values, negated.missing)


def _power(base: Value, exponent: Value) -> Value:
    """x^0 and 1^x are 1, even where x is missing."""
    result = elementwise(np.power, base, exponent)
    if isinstance(result, Column) and result.missing is not None:
        return result._replace(missing=mask_or_none(result.missing & (result.values != 1)))
    return result


def elementwise(function: Callable[..., Array], *operands: Value) -> Value:
    """Apply a function of floats. A row is missing wherever an operand is."""
    columns = [operand for operand in operands if isinstance(operand, Column)]
    if not columns:
        arrays = [*map(constants, operands)]
        if len({array.size for array in arrays} - {1}) > 1:
            raise DataError("it combines lists of different lengths.")
        result = function(*arrays)
        return tuple(result.tolist()) if result.ndim else result.item()
    return Column(function(*map(floats, operands)), any_of(c.missing for c in columns))


def floats(value: Value) -> Array:
    """One number for each row, or one for all of them."""
    if not isinstance(value, Column):
        return np.asarray(scalar(value))
    return as_numbers(single(value), "a variable in it")


def constants(value: Value) -> Array:
    array = np.asarray(None if isinstance(value, Column) else value)
    if array.dtype.kind not in "fiub":
        raise DataError("it needs numbers that are written out, such as 3 or c(40, 60).")
    return array.astype(np.float64)


def scalar(value: Value) -> float:
    array = constants(value)
    if array.size != 1:
        raise DataError("it needs one number, not several. To test for any of them, use %in%.")
    return float(array.item())


def single(value: Value) -> Column:
    """The value, which must be one column of the data."""
    if not isinstance(value, Column) or value.values.ndim != 1:
        raise DataError("it needs a variable that has one value for each row.")
    return value


def items(value: Value) -> tuple[Any, ...]:
    if isinstance(value, Column):
        raise DataError('it needs values that are written out, such as c("a", "b").')
    return value if type(value) is tuple else (value,)


def sequence(start: Value, stop: Value, by: Value = None) -> tuple[float, ...]:
    first, last = scalar(start), scalar(stop)
    step = math.copysign(1, last - first) if by is None else scalar(by)
    steps = (last - first) / step if step else math.inf
    if not 0 <= steps < MAX_SEQUENCE:
        raise DataError(
            f"a sequence must reach its end in fewer than {MAX_SEQUENCE} steps. For a range, "
            "compare with < and >."
        )
    within = min if step > 0 else max  # rounding must not carry the last value past the end
    return tuple(within(first + k * step, last) for k in range(int(steps + 1e-10) + 1))


def texts_among(values: Sequence[Any], levels: Sequence[Any]) -> list[str]:
    """Each value as the text of the level that it means, or else as its own text."""
    texts = {r_text(level): level_text(level) for level in levels}
    own = set(map(level_text, levels))
    return [t if (t := level_text(v)) in own else texts.get(r_text(v), t) for v in values]


def r_text(level: Any) -> str:
    """A level as R prints it: a logical in capitals, and a fraction to 15 digits."""
    if isinstance(level, float) and not level.is_integer():
        return f"{level:.15g}"
    return str(level).upper() if isinstance(level, bool) else level_text(level)


def truth(value: Value) -> Column:
    values = floats(single(value))
    return Column(values != 0, mask_or_none(np.isnan(values)))


def if_else(test: Value, yes: Value, no: Value) -> Column:
    condition = truth(test)
    if _is_text(yes) or _is_text(no):
        picked = np.where(condition.values, _objects(yes), _objects(no))
        column = read_column(picked, "it")
        return column._replace(missing=any_of([column.missing, condition.missing]))
    values = np.where(condition.values, floats(yes), floats(no))
    gaps = mask_or_none(np.where(condition.values, _gaps(yes), _gaps(no)))
    logical = all(v.is_logical if isinstance(v, Column) else type(v) is bool for v in (yes, no))
    return Column(values == 1 if logical else values, any_of([condition.missing, gaps]))


def _gaps(value: Value) -> Any:
    if isinstance(value, Column):
        return False if value.missing is None else value.missing
    return math.isnan(scalar(value))


def _is_text(value: Value) -> bool:
    return value.levels is not None if isinstance(value, Column) else isinstance(value, str)


def _objects(value: Value) -> Array:
    if not isinstance(value, Column):
        return np.array(value if isinstance(value, str) else scalar(value), dtype=object)
    return np.array(factorise(single(value), "it").per_row(), dtype=object)


def _compare(test: np.ufunc, left: Value, right: Value) -> Column:
    if not isinstance(left, Column) and not isinstance(right, Column):
        raise DataError("a comparison needs a variable on one side.")
    if not (_is_text(left) or _is_text(right)):
        # Integers stay integers, which floats could not tell apart above 2^53.
        sides = [
            single(v).values if isinstance(v, Column) else v if type(v) is int else scalar(v)
            for v in (left, right)
        ]
        undefined = _gaps(left) | _gaps(right) | (sides[0] != sides[0]) | (sides[1] != sides[1])
        return Column(test(*sides), mask_or_none(undefined))
    if test not in (np.equal, np.not_equal):
        raise DataError("text, dates and factors have no order here. Use == or %in% c(...).")
    column, other = (left, right) if isinstance(left, Column) else (right, left)
    if isinstance(other, Column):
        found = [factorise(single(side), "it").labels for side in (column, other)]
        if column.levels is None or other.levels is None:
            text, numbers = (1, 0) if column.levels is None else (0, 1)
            _refuse_other_type(found[text], found[numbers], declared=True)
        texts = [[level_text(v) for v in _objects(side).tolist()] for side in (column, other)]
        equal, missing = np.equal(*map(np.array, texts)), any_of([column.missing, other.missing])
    else:
        wanted = other if isinstance(other, str) else scalar(other)
        if wanted != wanted:
            raise DataError("nothing equals NA. Use is.na().")
        equal, missing = _is_in(column, wanted).values, column.missing
    return Column(equal if test is np.equal else ~equal, missing)


def _is_in(value: Value, options: Value) -> Column:
    """As in R, the answer is never missing: a missing value is among the options if NA is."""
    column, wanted = single(value), [v for v in items(options) if v == v]
    if column.levels is None and not any(map(_is_text, wanted)):
        found = np.isin(column.values, wanted)
    else:
        found = _has_label(column, wanted)
    return Column(np.where(_gaps(column), len(wanted) < len(items(options)), found))


def _has_label(column: Column, wanted: Sequence[Any]) -> Array:
    codes, labels = factorise(column, "it")
    if any(isinstance(label, datetime.datetime | datetime.timedelta) for label in labels):
        raise not_numbers(column, "its variable")
    if labels and wanted:
        known = column.levels if column.categorical else None
        _refuse_other_type(known or labels, wanted, declared=column.categorical)
    texts, wanted_texts = [level_text(v) for v in labels], set(texts_among(wanted, labels))
    spellings = list(dict.fromkeys([*texts, *sorted(wanted_texts)]))
    check_spelling(spellings, "the comparison", declared=column.categorical)
    found: Array = np.array([*(text in wanted_texts for text in texts), False])[codes]
    return found


def _refuse_other_type(labels: Sequence[Any], wanted: Sequence[Any], declared: bool) -> None:
    """Such a comparison would quietly be false for "2,0", for "." and for a recoded variable."""
    texts = [level_text(label) for label in labels]
    numeric = all(type(label) in (int, float) for label in labels)
    odd = [text for text in texts if not _NUMBER_LEVEL.fullmatch(text)]
    # A factor's levels may spell the numbers, as those of factor(stage) do.
    spelt = declared and (not odd or set(texts).issuperset(map(level_text, wanted)))
    if not (numeric or spelt or any(map(_is_text, wanted))):
        raise DataError(
            f"it compares numbers with a variable that holds text, such as "
            f"{listing((odd or texts)[:3])}. Convert the variable, or put the values in quotes."
        )
    words = [v for v in wanted if _is_text(v) and not is_number_text(v)]
    if numeric and labels and words and len(words) == len(wanted):
        raise DataError(
            f"it compares text with a variable that holds numbers, such as {listing(labels[:3])}. "
            "Recode one of them."
        )
    logical = labels and all(isinstance(label, bool) for label in labels)
    if logical and not {"True", "False"}.issuperset(texts_among(wanted, labels)):
        raise DataError(f"it compares {listing(wanted)} with a variable that is TRUE or FALSE.")


def _connect(decisive: bool, operands: list[Column]) -> Column:
    """`|` or `&`: one decisive operand settles a row, even if others are missing there."""
    settled = np.zeros(len(operands[0].values), dtype=bool)
    for operand in operands:
        settled |= (operand.values == decisive) & np.logical_not(_gaps(operand))
    unknown = any_of(operand.missing for operand in operands)
    missing = None if unknown is None else mask_or_none(unknown & ~settled)
    return Column(settled if decisive else ~settled, missing)
