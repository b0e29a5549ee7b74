"""Recognising what `sample_ncc` recorded, from a table's names and values alone.

A table loses any metadata when it is merged, saved or passed to another library.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from klncc._data.column import Array, Codes, Column, Floats, Mask, as_numbers, listing
from klncc._data.formula.syntax import Expression
from klncc._data.frame import Frame
from klncc._data.labels import level_text
from klncc._data.names import fold
from klncc.errors import DataError

RISK_STRATUM = "risk_stratum"
EXIT_TIME = "exit_time"
LOOKS_MATCHED = "looks_matched"
ADDED = ("set", "case", "set_time", "at_risk", "cohort_row", "case_fraction", "caliper")

_TELLING = ("set_time", "at_risk", "cohort_row", "case_fraction")
FEW_SETS = 10  # too few to show how at_risk moves
_SEVERAL = 5
_CHANCE = 1e-9  # small enough for a table of many thousand columns
_SMOOTHER = 1.5  # in one population, no sorting into strata makes at_risk this much smoother
_MATCHED_ON = re.compile(r"""([^=]+)=(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^,]*)(?:, |$)""")


def recorded_columns(frame: Frame, at_risk: object = None) -> dict[str, str]:
    """The sampler's columns by role, under the likeliest prefix: in a tie, that of `at_risk`."""
    names = [fold(name) for name in (at_risk, *frame.names) if isinstance(name, str)]
    prefixes = [name.removesuffix(end) for name in names for end in _TELLING if name.endswith(end)]
    best: dict[str, str] = {}
    for prefix in dict.fromkeys(prefixes):
        places = {role: frame.find(prefix + role) for role in (*ADDED, RISK_STRATUM)}
        found = {role: frame.names[j] for role, j in places.items() if j is not None}
        best = max(best, found, key=lambda roles: len(roles.keys() & _TELLING))
    # One such name alone could be anybody's, unless the caller has said that this is a sample.
    return best if len(best.keys() & _TELLING) > (at_risk is None) else {}


def found_arguments(
    frame: Frame, sets: Sequence[Expression], given: Mapping[str, Any]
) -> dict[str, str]:
    """The columns for `id`, `set_time` and `at_risk`, if the table is a sample.

    The last two belong to the sampler's own sets, and need the rest of its record.
    """
    if not fold(sets[0].label).endswith("set") or len(sets) > 1:
        return {}
    recorded = recorded_columns(frame, given.get("at_risk"))
    if "set" not in recorded or fold(recorded["set"]) != fold(sets[0].label):
        return {}
    whole = {role for role, name in recorded.items() if _is_complete(frame, name)}
    roles = {"id": "cohort_row"} if "cohort_row" in whole else {}
    if whole == recorded.keys() and whole >= {"set_time", "at_risk", "case_fraction"}:
        roles |= {"set_time": "set_time", "at_risk": "at_risk"}
    return {argument: recorded[role] for argument, role in roles.items()}


def not_covariates(frame: Frame, case: Mask, written: Iterable[str]) -> list[str]:
    """What a dot must leave out of a sample: the added columns, and the cohort's outcome.

    `written` are the columns that the formula and the arguments name.
    """
    recorded = recorded_columns(frame)
    if not recorded:
        return []
    times = [name for name, _ in exit_times(frame, recorded.get("set_time"), case)]
    known = {*map(frame.find, (*recorded.values(), *times, *written))}
    others = [name for j, name in enumerate(frame.names) if j not in known]
    for _, exit_time in _numeric(frame, times[:1]):
        times += [name for name, x in _numeric(frame, others) if _in_other_units(x, exit_time)]
    events = [name for name, column in readable(frame, others) if _could_be_event(column, case)]
    indicators = [name for name, x in _numeric(frame, events) if np.isin(x, (0, 1)).all()]
    if len(events) > bool(times) or events != indicators:
        raise DataError(
            f"The cases of this sample are all alike in {listing(events)}, so the dot may take in "
            f"the cohort's outcome. Write - {events[-1]} to leave a column out, or + to keep it."
        )
    return [*recorded.values(), *times, *events]


def exit_times(frame: Frame, set_time: str | None, case: Mask) -> Iterator[tuple[str, Floats]]:
    """The columns that hold the end of follow-up: a set's time for its case, or else later."""
    for _, when in _numeric(frame, [] if set_time is None else [set_time]):
        slack = 1e-7 * np.abs(when)
        for name, x in _numeric(frame, frame.names):
            later = x > when + slack
            if (
                later.any()
                and (abs(x - when) <= slack)[case].all()
                and not (x < when - slack).any()
            ):
                yield name, x


def looks_matched(frame: Frame, sets: Codes, time: Floats, at_risk: Floats) -> bool:
    """Whether some column is the same throughout each set, and explains how at_risk moves."""
    first = np.unique(sets, return_index=True)[1]
    time, at_risk = time[first], at_risk[first]
    order = np.lexsort((at_risk, time))
    if (np.diff(at_risk[order]) <= 0).all():  # It only falls, so no column need be read.
        return False
    return len(first) > FEW_SETS and any(
        np.array_equal(values[first][sets], values) and _explains(values[first], time, at_risk)
        for _, (values, *_) in readable(frame, frame.names)
    )


def _explains(level: Array, time: Floats, at_risk: Floats) -> bool:
    by_time, by_level = np.lexsort((-at_risk, time)), np.lexsort((-at_risk, time, level))
    moves, tied = np.diff(at_risk[by_time]), np.diff(time[by_time]) == 0
    within = level[by_level][1:] == level[by_level][:-1]
    own_moves, own_tied = np.diff(at_risk[by_level])[within], np.diff(time[by_level])[within] == 0
    switches = np.count_nonzero(level[by_time][1:] != level[by_time][:-1])
    # Strata run side by side, unlike sets' labels, periods, or weights made from at_risk.
    if switches <= 2 * np.count_nonzero(~within) or not own_moves.any():
        return False
    # One population has one number at risk at a time, which rises only if people enter.
    differ = np.count_nonzero(moves[tied]) >= _SEVERAL and not own_moves[own_tied].any()
    rises = np.count_nonzero(moves > 0) > max(_SEVERAL, len(moves) / 5) and own_moves.max() <= 0
    return bool(differ and own_tied.any()) or bool(rises) or in_strata(by_level, time, at_risk)


def in_strata(order: Array, time: Floats, at_risk: Floats) -> bool:
    """Whether the sets, in this order, run through time a few times, each run smoothly."""
    restarts = np.count_nonzero(np.diff(time[order]) < 0)
    as_one, as_runs = (
        abs(np.diff(at_risk[k])).sum() for k in (np.lexsort((-at_risk, time)), order)
    )
    return bool(
        len(time) > max(FEW_SETS, 4 * int(restarts)) and restarts and as_one > _SMOOTHER * as_runs
    )


def matching_columns(frame: Frame, risk_stratum: str, labels: Sequence[Any]) -> list[str]:
    """The columns that `sample_ncc` made the risk strata from, if they can be told."""
    names = _MATCHED_ON.findall(labels[0]) if isinstance(labels[0], str) else []
    if len(names) > 1:
        return names
    own = frame.column(risk_stratum)
    others = (name for name in frame.names if fold(name) != fold(risk_stratum))
    return next(([name] for name, column in readable(frame, others) if _same(column, own)), [])


def stratum_label(names: Sequence[str], levels: Sequence[Any]) -> str:
    """Such as "site=3, sex=f". Quotes keep text that holds those separators unambiguous."""
    texts = (t if set(t).isdisjoint(",='\"") else repr(t) for t in map(level_text, levels))
    return ", ".join(f"{name}={text}" for name, text in zip(names, texts, strict=True))


def readable(frame: Frame, names: Iterable[str]) -> Iterator[tuple[str, Column]]:
    """The model has not asked for these columns, so one that cannot be read is no error."""
    for name in names:
        try:
            yield name, frame.column(name)
        except DataError:
            continue


def _is_complete(frame: Frame, name: str) -> bool:
    return any(column.missing is None for _, column in readable(frame, [name]))


def _numeric(frame: Frame, names: Iterable[str]) -> Iterator[tuple[str, Floats]]:
    return ((n, as_numbers(c, n)) for n, c in readable(frame, names) if c.levels is None)


def _could_be_event(column: Column, case: Mask) -> bool:
    """An indicator of all the cases, or a status that they all share against the odds."""
    values = column.values
    alike = values == values[case.argmax()]
    if not alike[case].all() or alike.all():
        return False
    indicator = column.levels is None and np.array_equal(values, alike)
    return bool(indicator or alike.mean() ** np.count_nonzero(case) < _CHANCE)


def _in_other_units(values: Floats, time: Floats) -> bool:
    """Whether the values are proportional to the times, but for rounding."""
    with np.errstate(all="ignore"):
        scaled = values * (time.sum() / values.sum())
        return bool((abs(scaled - time) < 0.01 * np.ptp(time)).all())


def _same(first: Column, second: Column) -> bool:
    return first.levels == second.levels and np.array_equal(first.values, second.values)
