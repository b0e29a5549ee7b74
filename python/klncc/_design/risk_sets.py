"""Who could have been a control in each set of a nested case-control sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from klncc import _core
from klncc._data.cohort import Caliper, Cohort
from klncc._data.column import Array, Codes, Floats
from klncc._storage import stored

_CONTROLS_DRAWN = 1000  # for each set; chance then adds back 1/1000 of the variance removed


class Expectations(NamedTuple):
    """Of some vectors, over fresh draws of the sets' controls."""

    means: Floats  # vectors × sets: a set's mean, weighted by exp(score)
    influence: Floats  # vectors × rows: on the sets' total score, from being an eligible control
    unshared: Floats  # the part of influence @ influence.T that pairs each set with itself


@stored("risk sets")
@dataclass(frozen=True, eq=False)
class RiskSets:
    """It stands for a matrix of sets × rows, which is never formed."""

    time: Floats
    entry: Floats | None
    stratum: Codes
    calipers: Sequence[Caliper]
    cases: Codes  # rows
    case_set: Codes  # the set of each, from 0; the cases of one set share a time and a stratum

    @staticmethod
    def of(cohort: Cohort, cases: Codes, case_set: Codes | None = None) -> RiskSets:
        """By default each case has a set of its own."""
        rule = (cohort.time, cohort.entry, cohort.stratum, list(cohort.calipers.values()))
        return RiskSets(*rule, cases, np.arange(len(cases)) if case_set is None else case_set)

    @cached_property
    def eligible(self) -> Codes:
        """How many controls each set was drawn from."""
        return np.asarray(self.sum_over_rows(np.ones((1, len(self.time))))[0], dtype=np.int64)

    def sum_over_rows(self, values: Floats) -> Floats:
        """From vectors × rows to vectors × sets: the sum over each set's eligible controls."""
        return self._core.sum_over_rows(values.T).T

    def sum_over_sets(self, values: Floats) -> Floats:
        """From vectors × sets to vectors × rows: the sum over the sets that a row could join."""
        return self._core.sum_over_sets(values.T).T

    def redraw(self, score: Floats, values: Floats, controls: Codes) -> Expectations:
        # In order of score the draws are stratified. Time and set break ties, not the rows' order.
        own_set = np.full(len(score), -1)
        own_set[self.cases] = self.case_set
        order = np.lexsort((own_set, score + 1e-9 * self.time / (np.abs(self.time).max() or 1)))
        influence = np.empty(values.shape[::-1])
        means, influence[order], unshared = self.take(order)._core.redraw(
            np.exp(score[order]), values.T[order], controls, _CONTROLS_DRAWN, 0
        )
        return Expectations(means.T, influence.T, unshared)

    def take(self, rows: Array) -> RiskSets:
        """The same sets among these rows, which must include the cases."""
        place = np.empty(len(self.time), dtype=np.int64)
        place[rows] = np.arange(len(rows))
        stratum = self.stratum[rows]
        return replace(
            self,
            time=self.time[rows],
            entry=None if self.entry is None else self.entry[rows],
            stratum=(np.bincount(stratum) > 0).cumsum()[stratum] - 1,
            calipers=[(values[rows], half_width) for values, half_width in self.calipers],
            cases=place[self.cases],
        )

    @cached_property
    def _core(self) -> _core.RiskSets:
        cases = self.cases[np.lexsort((self.cases, self.case_set))]
        start, event = np.r_[0, np.bincount(self.case_set).cumsum()], np.zeros(len(self.time), bool)
        event[cases] = True
        return _core.RiskSets(
            self.time, self.entry, event, self.stratum, self.calipers, start, cases
        )
