"""The outcome: who is a case, and when each row of a cohort is at risk."""

from __future__ import annotations

import math

import numpy as np

from klncc._data.column import (
    Codes,
    Column,
    Floats,
    Mask,
    holds_numbers_as_text,
    listing,
    not_numbers,
)
from klncc._data.labels import factorise
from klncc._data.rows import Rows
from klncc.errors import DataError, warn

_EPSILON = float(np.finfo(np.float64).eps)
# The most that rounding can add, so that whole seconds stay apart however long the follow-up.
_WIDEST_TIE = 1e-3
# The least spread assumed, for data in which nearly all the times are one time.
_LEAST_SPREAD = 1e-3
_LARGEST_WHOLE = 1e15
# Negative times that are whole numbers, and no more distinct ones than this, are codes.
_MOST_CODES = 3


def read_event(column: Column, what: str) -> Mask:
    """True for a case or event; False for any other row, a missing one included."""
    values, missing, levels = column.values, column.missing, column.levels
    if levels is not None:
        as_number = [level if level in (0, 1) else math.nan for level in levels]
        values = np.array([*as_number, 0], dtype=np.float64)[values]
    if missing is not None:
        values = np.where(missing, False, values)
    if values.dtype.kind == "b":
        return values.copy()
    event: Mask = values == 1
    if np.count_nonzero(event) != np.count_nonzero(values):
        if holds_numbers_as_text(column):
            raise not_numbers(column, what)
        found = factorise(column, what).labels
        # Only R's coding says which value is the event. A guess could swap the dead and the living.
        example = "2" if list(found) == [1, 2] else "..."
        raise DataError(
            f"{what} must be 0/1 or True/False, but holds {listing(found)}. Say which value is "
            f"the case or event, as in ({what} == {example}), which also works in a "
            "formula."
        )
    return event


def tie_times(time: Floats, entry: Floats | None, rows: Rows) -> tuple[Floats, Floats | None]:
    """Make times that differ only by rounding equal, and check that each row is ever at risk."""
    if entry is None:
        _check_negative(time, rows)
        return _merge_near_ties(time), None
    time, entry = np.split(_merge_near_ties(np.concatenate((time, entry))), 2)
    never_at_risk = entry >= time
    if never_at_risk.any():
        k = never_at_risk.argmax()
        raise DataError(
            f"Entry must come before exit, but {rows.first(never_at_risk)} enters at "
            f"{entry[k]:g} and leaves at {time[k]:g}. Correct or remove such rows."
        )
    return time, entry


def tie_tolerance(distinct: Floats) -> float:
    """How far apart two of these sorted, distinct times can be by rounding alone.

    R's `aeqSurv` takes the square root of the machine epsilon times their mean size, which ties
    times 25 seconds apart if they are counted from 1970. Here it multiplies their interquartile
    range, which no origin or outlier changes. The last term is the times' own last two bits.
    """
    quarter = len(distinct) // 4
    low, high = float(distinct[quarter]), float(distinct[-1 - quarter])
    size = max(-low, high)
    spread = max(high - low, min(size, _LEAST_SPREAD))
    return min(math.sqrt(_EPSILON) * spread, _WIDEST_TIE) + 2 * _EPSILON * size


def _check_negative(time: Floats, rows: Rows) -> None:
    """A scale may run below zero, as log time does. A few negative times are mistakes or codes."""
    if time[time.argmin()] >= 0:
        return
    negative = time < 0
    if 2 * np.count_nonzero(negative) >= len(time):
        return
    found = f"The follow-up time is {time[negative][0]:g} in {rows.first(negative)}"
    advice = "If the time scale does run below zero, add a constant to every time."
    values = np.unique(time[negative])
    if len(values) <= _MOST_CODES and (values == np.rint(values)).all():
        raise DataError(
            f"{found}, which looks like a code for a missing value. Correct it, or mark it as "
            f"missing. {advice}"
        )
    warn(f"{found}. Negative times count as the earliest, so check those rows. {advice}")


def _merge_near_ties(times: Floats) -> Floats:
    """Give each run of nearly equal times the smallest value of the run."""
    if _are_whole(times):
        return times
    ordered = np.sort(times)
    distinct = ordered[np.concatenate(([True], ordered[1:] != ordered[:-1]))]
    tolerance = tie_tolerance(distinct)
    near = np.flatnonzero(distinct[1:] - distinct[:-1] <= tolerance)
    if not near.size:
        return times
    starts = np.flatnonzero(np.diff(near, prepend=-2) > 1)
    lengths = np.diff(starts, append=len(near))
    first = distinct[near[starts]]
    # A run wider than the tolerance is a stretch of densely spaced times, and not one time.
    narrow = np.repeat(distinct[near[starts] + lengths] - first <= tolerance, lengths)
    near = near[narrow]
    merged = distinct.copy()
    merged[near + 1] = np.repeat(first, lengths)[narrow]
    # Few times move, so only the rows that share their last 16 bits with one are searched for.
    may_move = np.zeros(2**16, dtype=bool)
    may_move[_last_bits(distinct[near + 1])] = True
    rows, times = np.flatnonzero(may_move[_last_bits(times)]), times.copy()
    times[rows] = merged[np.searchsorted(distinct, times[rows])]
    return times


def _are_whole(times: Floats) -> bool:
    """Such times, as days are, differ by more than rounding can."""
    if not times[0].is_integer() or np.count_nonzero(np.rint(times) != times):
        return False
    return bool(max(times[times.argmax()], -times[times.argmin()]) < _LARGEST_WHOLE)


def _last_bits(values: Floats) -> Codes:
    return values.view(np.int64) & 0xFFFF
