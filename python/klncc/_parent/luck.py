"""How far each set's score for the cheap columns fell from what the design expects of it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from klncc._data.column import Codes, Floats
from klncc._design.design import sum_by, weighted_means
from klncc._design.risk_sets import Expectations, RiskSets
from klncc._parent.nested import NestedSample
from klncc.errors import warn

_IMPLAUSIBLE = 0.001


class Luck(NamedTuple):
    """The units are the sets, and then the cases that have none."""

    values: Floats  # columns × units; their total has mean zero, given the cohort
    case_row: Codes  # in the cohort, for each unit
    redrawn: Expectations  # of a set for every case
    share: float = 1.0  # of those sets that the sample has

    @staticmethod
    def of(sample: NestedSample, score: Floats, cheap: Floats) -> Luck:
        """It is that of the sample as drawn, so it needs no assumption about missing markers."""
        cohort, group, rows = sample.cohort, sample.group, sample.rows
        seen = weighted_means(group, cheap[:, rows], np.exp(score[rows]))
        redrawn = sample.risk_sets.redraw(score, cheap, sample.controls)
        cases = np.bincount(group, sample.case)
        values = cases * (redrawn.means - seen) * (sample.controls < sample.risk_sets.eligible)
        if sample.case_fraction == 1:
            return Luck(values, sample.case_row, redrawn)

        # There is luck too in which cases were chosen. Each stands for a set of the usual size.
        everyone = RiskSets.of(cohort, np.flatnonzero(cohort.event))
        usual = np.full(len(everyone.cases), max(round(np.median(sample.controls / cases)), 1))
        redrawn = everyone.redraw(score, cheap, usual)
        unit = np.full(len(score), -1)
        unit[rows[sample.case]] = group[sample.case]
        # A case with no possible control says nothing, and some samplers give it no set.
        possible = everyone.eligible > 0
        case_rows = everyone.cases[possible]
        own, chosen = cheap[:, case_rows] - redrawn.means[:, possible], unit[case_rows] >= 0
        if not chosen.any():
            return Luck(values, sample.case_row, redrawn, 0.0)
        own = (own - own.mean(axis=1, keepdims=True)) * (chosen - chosen.mean())
        np.add.at(values.T, unit[case_rows[chosen]], own[:, chosen].T)
        units = np.hstack([values, own[:, ~chosen]]), np.r_[sample.case_row, case_rows[~chosen]]
        return Luck(*units, redrawn, chosen.mean())

    def as_controls(self, sample: NestedSample) -> tuple[Floats, Floats]:
        """People's influence as possible controls: of each unit's cases, and of everybody else.

        The second has a few columns with the same outer product as all those people's. It leaves
        out what each set has alone, since the set's own score carries that.
        """
        cohort, count = sample.cohort, len(self.case_row)
        of_row = np.full(len(cohort.time), count)
        of_row[self.case_row] = np.arange(count)
        of_row[sample.rows[sample.case]] = sample.group[sample.case]
        # Somebody with several events goes with the last.
        cases = np.flatnonzero(of_row < count)
        cases = cases[np.argsort(-cohort.time[cases])]
        people, last = np.unique(cohort.person[cases], return_index=True)
        by_person = sum_by(cohort.person, self.redrawn.influence)
        by_unit = np.zeros((count, len(by_person)))
        np.add.at(by_unit, of_row[cases[last]], by_person.T[people])
        by_person[:, people] = 0
        sizes, vectors = np.linalg.eigh(by_person @ by_person.T - self.redrawn.unshared)
        return self.share * by_unit.T, self.share * vectors * np.sqrt(sizes.clip(0))

    def warn_if_implausible(self) -> None:
        size = np.linalg.norm(self.values, axis=1, keepdims=True)
        scaled = self.values / np.where(size > 0, size, 1)
        slopes, _, rank, _ = np.linalg.lstsq(scaled.T, np.ones(scaled.shape[1]), rcond=1e-7)
        if rank and (p := chdtrc(rank, slopes @ scaled.sum(axis=1))) < _IMPLAUSIBLE:
            warn(
                "The sample's cheap columns are further from the cohort's than chance allows "
                f"(p = {p:.1g}), so the result may be biased. Check that match= and caliper= state "
                "all the matching, and that cases and controls were chosen at random."
            )


def needs_testing(sample: NestedSample, filled: bool) -> bool:
    """Unless the sizes of the risk sets confirm the rule, and leave nothing else to go wrong."""
    return not sample.counted or sample.case_fraction < 1 or filled
