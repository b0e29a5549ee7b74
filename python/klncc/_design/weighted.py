"""The sampled people of a cohort, weighted to stand for all of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from klncc._data.column import Array, Codes, Floats
from klncc._design.cohort import CohortDesign
from klncc._design.design import Jumps, sum_by
from klncc._design.raking import Weights
from klncc._storage import stored


@stored("weighted design")
@dataclass(frozen=True, eq=False, kw_only=True)
class WeightedDesign(CohortDesign):
    """`weights` are those of `sample`, whose people `person` numbers if they have several rows."""

    sample: Weights
    origin: str  # a line for a summary
    remarks: Sequence[str] = ()

    regression = "Weighted Cox"
    two_phase = True

    def weighted_by(self, sample: Weights) -> WeightedDesign:
        return replace(self, sample=sample, weights=sample.values[self.units])

    def counts(self) -> list[str]:
        return [*super().counts(), self.origin]

    def notes(self) -> list[str]:
        return list(self.remarks)

    def variance_of_total(self, values: Floats) -> Floats:
        return self.sample.variance(self.derivatives(values))

    def derivatives(self, values: Floats) -> Floats:
        """From the rows' weighted parts of some totals, the derivatives by people's weights."""
        totals = values if self.person is None else sum_by(self.person, values)
        return totals / self.sample.values

    def hazard_influence(self, jumps: Jumps, risk: Floats, times: Floats) -> Floats:
        """Times × rows: each row's weighted part in the error of the cumulative hazard."""
        rows, influence = (
            np.flatnonzero(self.group == jumps.stratum),
            np.zeros((len(times), len(risk))),
        )
        entry = np.full(len(risk), -np.inf) if self.entry is None else self.entry
        first, last, until = (
            np.searchsorted(jumps.time, time, "right")
            for time in (entry[rows], self.time[rows], times[:, None])
        )
        weights, event = self.row_weights[rows], self.event[rows]
        events = np.bincount(last, weights * event, len(jumps.time) + 1)
        jump = event * np.r_[0, jumps.hazard / events[1:]][last]
        running = np.r_[0, jumps.variance.cumsum()]
        expected = running[np.minimum(last, until)] - running[np.minimum(first, until)]
        influence[:, rows] = weights * (jump * (last <= until) - risk[rows] * expected)
        return influence

    def hazard_variance(
        self, jumps: Jumps, risk: Floats, times: Floats, scores: Floats
    ) -> tuple[Floats, Floats]:
        joint = self.variance_of_total(np.r_[scores, self.hazard_influence(jumps, risk, times)])
        return joint[len(scores) :, len(scores) :], joint[: len(scores), len(scores) :]

    def take(self, rows: Array) -> WeightedDesign:
        person: Codes
        people, person = np.unique(self.units[rows], return_inverse=True)
        taken = super().take(rows)
        if self.person is None:
            return taken.weighted_by(self.sample.take(rows))
        return replace(taken, person=person).weighted_by(self.sample.take(people))
