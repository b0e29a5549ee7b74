"""Recognising what `sample_ncc` recorded, from a table's names and values alone.

A table loses any metadata when it is merged, saved or passed to another library.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from klncc._data.column import Column, Floats, Mask, as_numbers, listing
from klncc._data.frame import Frame
from klncc._data.labels import level_text
from klncc._data.names import fold
from klncc.errors import DataError

RISK_STRATUM = "risk_stratum"
EXIT_TIME = "exit_time"
ADDED = ("set", "case", "set_time", "at_risk", "cohort_row", "case_fraction", "caliper")

_TELLING = ("set_time", "at_risk", "cohort_row", "case_fraction")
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


def not_covariates(frame: Frame, case: Mask, written: Iterable[str]) -> list[str]:
    """What a dot must leave out of a sample: the added columns, and the cohort's outcome.

    `written` are the columns that the formula and the arguments name.
    """
    recorded = recorded_columns(frame)
    if not recorded:
        return []
    times = [name for name, _ in exit_times(frame, recorded.get("set_time"), case)]
    known = {*map(frame.find, (*recorded.values(), *times, *written))}
    others = (name for j, name in enumerate(frame.names) if j not in known)
    events = [name for name, x in _numeric(frame, others) if _could_be_event(x, case)]
    if len(events) > bool(times):
        raise DataError(
            f"Every case of this sample has a 1 in {listing(events)}, so the dot may take in the "
            f"cohort's outcome. Write - {events[0]} to leave a column out, or + to keep it."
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


def matching_columns(frame: Frame, risk_stratum: str, labels: Sequence[Any]) -> list[str]:
    """The columns that `sample_ncc` made the risk strata from, if they can be told."""
    names = _MATCHED_ON.findall(labels[0]) if isinstance(labels[0], str) else []
    if len(names) > 1:
        return names
    own = frame.column(risk_stratum)
    others = (name for name in frame.names if fold(name) != fold(risk_stratum))
    return next(([name] for name, column in _readable(frame, others) if _same(column, own)), [])


def stratum_label(names: Sequence[str], levels: Sequence[Any]) -> str:
    """Such as "site=3, sex=f". Quotes keep text that holds those separators unambiguous."""
    texts = (t if set(t).isdisjoint(",='\"") else repr(t) for t in map(level_text, levels))
    return ", ".join(f"{name}={text}" for name, text in zip(names, texts, strict=True))


def _readable(frame: Frame, names: Iterable[str]) -> Iterator[tuple[str, Column]]:
    """The model has not asked for these columns, so one that cannot be read is no error."""
    for name in names:
        try:
            yield name, frame.column(name)
        except DataError:
            continue


def _numeric(frame: Frame, names: Iterable[str]) -> Iterator[tuple[str, Floats]]:
    return ((n, as_numbers(c, n)) for n, c in _readable(frame, names) if c.levels is None)


def _could_be_event(values: Floats, case: Mask) -> bool:
    return bool((values[case] == 1).all() and np.isin(values, (0, 1)).all() and not values.all())


def _same(first: Column, second: Column) -> bool:
    return first.levels == second.levels and np.array_equal(first.values, second.values)
