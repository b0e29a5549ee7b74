"""A whole cohort, as sampling sees it: who is at risk when, and who may be whose control."""

from __future__ import annotations

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from klncc._data import settings
from klncc._data.column import Codes, Column, Floats, Mask, listing
from klncc._data.frame import Frame
from klncc._data.inputs import finite_numbers
from klncc._data.labels import Labelled, cross
from klncc._data.outcome import read_event, tie_times
from klncc._storage import stored
from klncc.errors import DataError, warn

Caliper: TypeAlias = tuple[Floats, float]  # each row's value, and the half-width


@stored("cohort")
@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """A row is at risk on (entry, time]."""

    frame: Frame
    names: Mapping[str, str]  # of the columns for time, event, and entry and id if there are any
    time: Floats
    entry: Floats | None
    event: Mask
    person: Codes  # by row; the row's own position if there is no id
    ids: Sequence[Any] | None
    match: Sequence[str]
    stratum: Codes
    stratum_labels: Sequence[Any]
    calipers: Mapping[str, Caliper]

    @staticmethod
    def read(
        frame: Frame,
        time: str,
        event: str,
        entry: str | None = None,
        id: str | None = None,
        match: str | Sequence[str] | None = (),
        caliper: Mapping[str, Any] | None = None,
    ) -> Cohort:
        frame = without_empty_rows(frame, time)
        exit_time, entry_time = _follow_up(frame, time, entry)
        is_case, person, ids = read_cases(frame, event), np.arange(len(exit_time)), None
        if id is not None:
            person, ids = people = cross({id: complete(frame, id)})
            _refuse_overlaps(people, exit_time, entry_time)
        given = {"time": time, "event": event, "entry": entry, "id": id}
        names = {role: name for role, name in given.items() if name is not None}
        match = column_list(match)
        matching = (match, *read_strata(frame, match), _calipers(frame, caliper))
        return Cohort(frame, names, exit_time, entry_time, is_case, person, ids, *matching)

    @cached_property
    def people(self) -> int:
        return int(self.person.max()) + 1

    @property
    def has_several_rows(self) -> bool:
        return self.people < len(self.person)

    def in_any_row(self, flagged: Mask) -> Mask:
        """From rows to people."""
        return np.bincount(self.person[flagged], minlength=self.people) > 0

    def who(self, person: int) -> str:
        """How messages refer to a person."""
        if self.ids is None:
            return f"the cohort's row {listing([self.frame.rows.kept_index()[person]])}"
        return f"id {listing([self.ids[person]])}"


def open_table(table: Any, what: str) -> Frame:
    frame = Frame.of(table)
    if frame is None:
        raise DataError(
            f"{what} must have named columns, as a pandas or polars DataFrame does, but is of type "
            f"{type(table).__name__}."
        )
    if not frame.rows.size:
        raise DataError(f"The {what} has no rows.")
    return frame


def read_strata(frame: Frame, names: Sequence[str]) -> Labelled:
    if not names:
        return Labelled(np.zeros(frame.rows.n_kept, np.int64), [None])
    return cross({name: complete(frame, name) for name in names})


def without_empty_rows(frame: Frame, time: str) -> Frame:
    """A spreadsheet saves rows that hold nothing, and they stand for nobody."""
    empty = np.ones(frame.rows.size, dtype=bool)
    # The time comes first, so that a cohort that has every time needs no other column read.
    for name in (time, *frame.names):
        missing = named_column(frame, name).missing
        if missing is None or not (empty := empty & missing).any():
            return frame
    if empty.all():
        raise DataError("Every row of the table is empty.")
    warn(f"Dropped {np.count_nonzero(empty)} of {len(empty)} rows, which are wholly empty.")
    return frame.on(frame.rows._replace(kept=np.flatnonzero(~empty)))


def column_list(match: str | Sequence[str] | None) -> list[str]:
    return [] if match is None else list(np.atleast_1d(np.asarray(match, dtype=object)))


def named_column(frame: Frame, name: str) -> Column:
    if not isinstance(name, str):
        raise DataError(f"Give each column by its name, as text, not as a {type(name).__name__}.")
    return frame.column(name)


def complete(frame: Frame, name: str) -> Column:
    column = named_column(frame, name)
    if column.missing is not None:
        raise DataError(
            f"Column {name!r} is missing in {frame.rows.first(column.missing)}, so the risk sets "
            "are unknown. Fill it in, or remove such rows."
        )
    return column


def _numbers(frame: Frame, name: str) -> Floats:
    return finite_numbers(complete(frame, name), f"Column {name!r}", frame.rows)


def _follow_up(frame: Frame, time: str, entry: str | None) -> tuple[Floats, Floats | None]:
    entry_time = None if entry is None else _numbers(frame, entry)
    return tie_times(_numbers(frame, time), entry_time, frame.rows)


def read_cases(frame: Frame, event: str) -> Mask:
    is_case = read_event(complete(frame, event), event)
    if not is_case.any():
        raise DataError(f"There are no cases: {event} is 0 or False in every row.")
    return is_case


def _refuse_overlaps(people: Labelled, time: Floats, entry: Floats | None) -> None:
    order = np.lexsort((time, people.codes))
    earlier, later = order[:-1], order[1:]
    overlaps = people.codes[earlier] == people.codes[later]
    if entry is not None:
        overlaps &= entry[later] < time[earlier]
    if overlaps.any():
        person = people.labels[people.codes[later[overlaps.argmax()]]]
        advice = "Pass entry=, the start of each row." if entry is None else "Correct their times."
        raise DataError(f"The rows with id {listing([person])} overlap in time. {advice}")


def _calipers(frame: Frame, caliper: Mapping[str, Any] | None) -> dict[str, Caliper]:
    if caliper is None:
        return {}
    if not isinstance(caliper, Mapping):
        raise DataError(f'caliper must be a dict such as {{"age": 2}}, not {caliper!r}.')
    return {name: _caliper(frame, name, half_width) for name, half_width in caliper.items()}


def _caliper(frame: Frame, name: str, half_width: Any) -> Caliper:
    column, what = complete(frame, name), f"The caliper for {name!r}"
    if not (column.levels and all(isinstance(level, datetime.date) for level in column.levels)):
        return _numbers(frame, name), settings.number(half_width, what, 0)
    if not isinstance(half_width, datetime.timedelta):
        raise DataError(f"{what} needs a unit, as dates do. Give one like Timedelta(days=30).")
    seconds = np.array([(date - column.levels[0]).total_seconds() for date in column.levels])
    return seconds[column.values], settings.number(half_width.total_seconds(), what, 0)
