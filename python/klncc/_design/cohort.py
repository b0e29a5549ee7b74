"""A cohort: rows that are followed over time, and compared within risk sets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from klncc import _core
from klncc._data import Table, settings
from klncc._data.column import Codes, Floats, Mask
from klncc._design.design import CORE_TIES, Design, Effect, Steps, Ties, weighted_means
from klncc._storage import stored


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
        return np.arange(len(self.event))

    def balanced_on(self) -> tuple[Mask, Codes]:
        return self.event, self.group

    def expected_at_events(self, core: _core.Study, coef: Floats, x: Floats) -> Floats:
        # Efron's rule gives tied events several denominators, whose means are averaged.
        rows, share, _, means = core.risk_sets(core.linear(coef[None], 1)[0], x)
        key = self.group * len(self.time) + np.unique(self.time, return_inverse=True)[1]
        keys, slots = np.unique(key[rows], return_inverse=True)
        slot = np.minimum(np.searchsorted(keys, key), len(keys) - 1)
        return weighted_means(slots, means, share)[:, slot]

    def baseline_steps(self, core: _core.Study, linear: Floats, x: Floats) -> Steps:
        rows, events, log_total, means = core.risk_sets(linear, x)
        inverse = np.exp(-log_total)
        start, end = np.full((2, len(self.labels)), -np.inf)
        np.maximum.at(end, self.group, self.time)
        if self.entry is not None:
            np.minimum.at(start := -start, self.group, self.entry)
        jumps = events * inverse, events * inverse**2
        return Steps(
            self.group[rows], self.time[rows], *jumps, means, self.labels, np.c_[start, end]
        )
