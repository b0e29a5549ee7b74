"""A cohort: rows that are followed over time, and compared within risk sets."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from klncc import _core
from klncc._data import Table, settings
from klncc._data.column import Array, Codes, Floats, Mask
from klncc._design.design import (
    CORE_TIES,
    Design,
    Effect,
    Steps,
    Ties,
    sum_by,
    varies_within,
    weighted_means,
)
from klncc._storage import stored
from klncc.errors import DataError


@stored("cohort design")
@dataclass(frozen=True, eq=False, kw_only=True)
class CohortDesign(Design):
    """A row is at risk on (entry, time]. The groups are strata."""

    time: Floats
    entry: Floats | None = None

    kind = "cohort"
    regression = "Cox"
    criteria = ("deviance", "concordance")
    units_stand_alone = False
    per_row = ("event", "time", "entry", *Design.per_row[1:])

    @staticmethod
    def of(table: Table, ties: Ties) -> CohortDesign:
        ties = settings.choice(ties, "ties", ("efron", "breslow"))
        columns: dict[str, Any] = {name: getattr(table, name) for name in CohortDesign.per_row}
        if table.person is not None:
            columns["cluster"] = _clusters_of_people(table, table.person)
        return CohortDesign(group=table.group, labels=table.group_labels, ties=ties, **columns)

    @property
    def effect(self) -> Effect:
        return "hazard ratio"

    def core_outcome(self) -> _core.Outcome:
        columns = (self.group, self.event, self.time, self.entry, self.weights, self.offset)
        return _core.Outcome(*columns, CORE_TIES[self.ties])

    def counts(self) -> list[str]:
        strata = f" in {len(self.labels)} strata" if len(self.labels) > 1 else ""
        return [f"{len(self.event)} rows{strata}, {self.events} events"]

    def smallest_units(self) -> Codes:
        return np.arange(len(self.event)) if self.person is None else self.person

    def balanced_on(self) -> tuple[Mask, Codes]:
        return self.event, self.group

    def outcome(self) -> dict[str, Array]:
        return {**super().outcome(), "time": self.time}

    def entry_times(self) -> Floats:
        return super().entry_times() if self.entry is None else self.entry

    def may_continue(self, starts: Floats) -> Mask:
        return ~self.event & np.isin(self.time, starts)

    def fewest_people(self, level: Codes, rows: Array) -> Array:
        if self.entry is None:
            return super().fewest_people(level, rows)
        when, count = self._entries_and_exits
        # A level has at least as many people as it has entries that no exit at that time explains.
        moves = np.sort(2 * (level * count + when[:, rows]) + [[0], [1]], axis=None)
        keys, is_exit = moves >> 1, moves & 1
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        arrivals = np.add.reduceat(1 - 2 * is_exit, starts)
        return np.bincount(keys[starts] // count, np.maximum(arrivals, 0))

    @cached_property
    def _entries_and_exits(self) -> tuple[Codes, int]:
        """A code for each row's two times, and the number of codes."""
        when, times = pd.factorize(np.r_[self.entry_times(), self.time])
        return when.reshape(2, -1), len(times)

    def expected_at_events(self, core: _core.Study, coef: Floats, x: Floats) -> Floats:
        # Efron's rule gives tied events several denominators, whose means are averaged.
        rows, share, _, means = core.risk_sets(core.linear(coef[None], 1)[0], x)
        return weighted_means(self._event_times[rows], means, share)[:, self._event_times]

    def transposed_scores(
        self, core: _core.Study, coef: Floats, values: Floats, threads: int
    ) -> Floats:
        at_events = values * (self.event * self.row_weights)
        shared = self._share_among_at_risk(core, coef, at_events)
        return np.asarray(at_events - shared - core.times_curvature(coef, values, None))

    def _share_among_at_risk(self, core: _core.Study, coef: Floats, values: Floats) -> Floats:
        """Share each event's value among its risk set: the transpose of `expected_at_events`."""
        rows, share, _, _ = core.risk_sets(np.zeros(len(self.time)), values[:0])
        times = self._event_times[rows]
        totals = sum_by(self._event_times[self.event], values[:, self.event])
        return core.share_among_at_risk(
            coef, totals[:, times] * share / np.bincount(times, share)[times]
        )

    @cached_property
    def _event_times(self) -> Codes:
        """Numbers the distinct event times of each stratum. It is 0 for a row with no event."""
        rank = np.unique(self.time[self.event], return_inverse=True)[1]
        codes = np.zeros(len(self.time), dtype=np.int64)
        codes[self.event] = np.unique(
            self.group[self.event] * len(rank) + rank, return_inverse=True
        )[1]
        return codes

    def baseline_steps(self, core: _core.Study, linear: Floats, x: Floats) -> Steps:
        rows, events, log_total, means = core.risk_sets(linear, x)
        inverse = np.exp(-log_total)
        follow_up = follow_up_limits(self.group, self.time, self.entry)
        jumps = events * inverse, events * inverse**2
        return Steps(self.group[rows], self.time[rows], *jumps, means, self.labels, follow_up)

    def sum_while_at_risk(self, steps: Steps, values: Floats) -> Floats:
        """For each row, the sum of `values`, which is vectors × steps, over its time at risk."""
        times = np.unique(steps.time)

        def key(stratum: Codes, time: Floats | float) -> Codes:
            return np.asarray(stratum * (len(times) + 1) + np.searchsorted(times, time, "right"))

        keys = key(steps.stratum, steps.time)
        order = np.argsort(keys)
        running = np.insert(np.cumsum(values[:, order], axis=1), 0, 0, axis=1)
        first, last = (
            np.searchsorted(keys[order], key(self.group, time), "right")
            for time in (-np.inf if self.entry is None else self.entry, self.time)
        )
        return np.asarray(running[:, last] - running[:, first])


def follow_up_limits(stratum: Codes, time: Floats, entry: Floats | None) -> Floats:
    """Strata × (start, end)."""
    start, end = np.full((2, stratum.max() + 1), -np.inf)
    np.maximum.at(end, stratum, time)
    if entry is not None:
        np.minimum.at(start := -start, stratum, entry)
    return np.column_stack([start, end])


def _clusters_of_people(table: Table, person: Codes) -> Codes | None:
    """As in R, people who can have several events are clusters."""
    if table.cluster is None:
        return person if np.bincount(person, table.event).max() > 1 else None
    if (split := varies_within(person, table.cluster)).any():
        raise DataError(
            f"The person in {table.rows.first(split)} is in several clusters. Give all the rows "
            "of one id the same cluster."
        )
    return table.cluster
