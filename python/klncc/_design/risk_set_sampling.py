"""Matched sets that were drawn from a cohort's risk sets, and their baseline hazard."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from klncc._data import LostCases
from klncc._data.column import Array, Codes, Floats
from klncc._data.matching_mark import IN_CALIPER, IN_STRATA, UNSTATED, has_mark, unmarked
from klncc._data.sampled import EXIT_TIME, FEW_SETS, LOOKS_MATCHED, RISK_STRATUM, in_strata
from klncc._design.design import Design, Steps, rows_by, sum_by
from klncc._storage import stored
from klncc.errors import DataError

# Had follow-up gone on for as long as this many cases took, one would almost surely be seen.
_CASES_OF_GRACE = 10
# In one population the number at risk drifts. A set this many standard deviations outside both
# its neighbours in time is a jump, and a few jumps can be batches of entries.
_JUMP, _MOST_JUMPS = 5, 0.25
_SAY_HOW_MATCHED = (
    "With a number for case_fraction=, also pass caliper=False if no caliper was used and, if the "
    "sets were matched exactly, the matching stratum as risk_stratum=."
)


@stored("risk-set sampling")
@dataclass(frozen=True, eq=False)
class RiskSetSampling:
    columns: Mapping[str, Array]  # by row: set_time, at_risk and so on, where they were given
    strata: Sequence[Any]  # the labels of the risk strata; [None] if there are none
    lost: LostCases
    follow_up: Floats | None = None  # strata × (start, end), if the cohort itself is at hand

    @property
    def is_known(self) -> bool:
        return "set_time" in self.columns or "at_risk" in self.columns

    def take(self, design: Design, rows: Array, group: Codes) -> RiskSetSampling:
        """The cases left behind count as lost, so the baseline is still the cohort's."""
        left, place, lost = design.event.copy(), np.full(len(design.labels) + 1, -1), self.lost
        left[rows], place[design.group[rows]] = False, group
        weights = np.ones(len(lost)) if lost.weights is None else lost.weights
        lost = LostCases(
            place[np.r_[lost.group, design.group[left]]],
            np.r_[weights, design.row_weights[left]],
            {
                name: np.r_[lost.extras.get(name, lost.group), self.columns[name][left]]
                for name in self.columns.keys() & {RISK_STRATUM}
            },
        )
        return replace(self, columns={name: v[rows] for name, v in self.columns.items()}, lost=lost)

    def baseline_steps(self, design: Design, linear: Floats, x: Floats) -> Steps:
        """Langholz and Borgan's. A set's m rows stand for all who were at risk.

        So each case adds 1/[(at_risk/m) Σ exp(lp)], scaled up for the cases that are not here.
        """
        self._require_complete_record()
        group, risk = design.group, np.exp(linear)
        first = np.unique(group, return_index=True)[1]
        of_set = {name: values[first] for name, values in self.columns.items()}
        time, at_risk = of_set["set_time"], of_set["at_risk"]
        stratum = of_set.get(RISK_STRATUM, np.zeros(len(first), dtype=np.int64))
        weight, total = design.row_weights[first], np.bincount(group, risk)
        cases = np.bincount(group, design.event)
        kept, lost = self._cases_by_stratum(stratum, weight, cases)
        fraction = unmarked(of_set["case_fraction"])
        scaled_up = (1 + lost / np.where(kept > 0, kept, 1))[stratum] / fraction
        jump = scaled_up * np.bincount(group) / (at_risk * total)
        events, means = weight * cases, sum_by(group, x * risk) / total

        follow_up = self._follow_up(group, stratum, time, at_risk)
        follow_up[(kept == 0) & (lost > 0)] = np.nan
        steps = (stratum, time, events * jump, events * jump**2, means)
        return Steps._make([*(values[..., cases > 0] for values in steps), self.strata, follow_up])

    def _follow_up(self, group: Codes, stratum: Codes, time: Floats, at_risk: Floats) -> Floats:
        if self.follow_up is not None:
            return self.follow_up.copy()
        follow_up = np.full((len(self.strata), 2), np.nan)
        strata = rows_by(stratum)
        if len(strata) > 1 or RISK_STRATUM not in self.columns:  # one stratum is the caller's word
            self._refuse_mixed_populations([(time[sets], at_risk[sets]) for sets in strata])
        for sets in strata:
            follow_up[stratum[sets[0]]] = _likely_follow_up(time[sets], at_risk[sets])
        if EXIT_TIME in self.columns:
            follow_up[:, 1] = np.nan
            np.fmax.at(follow_up[:, 1], stratum[group], self.columns[EXIT_TIME])
        return follow_up

    def _cases_by_stratum(
        self, stratum: Codes, weight: Floats, cases: Array
    ) -> tuple[Array, Array]:
        """The weight of the cases that are in the fit, and of those that were lost."""
        count, lost = len(self.strata), self.lost
        where = lost.extras.get(RISK_STRATUM, np.zeros(len(lost), dtype=np.int64))
        weights = np.ones(len(lost)) if lost.weights is None else lost.weights
        if (where < 0).any() or np.isnan(weights).any():
            raise DataError(
                "A set that lost its case has no risk stratum or no weight, so absolute risk "
                "cannot make up for it. Fill those in."
            )
        # A set that arrived without a case lost it before the data got here.
        caseless = weight * ((cases == 0) & ~np.isin(np.arange(len(cases)), lost.group))
        missing = np.bincount(where, weights, count) + np.bincount(stratum, caseless, count)
        return np.bincount(stratum, weight * cases, count), missing

    def _refuse_mixed_populations(self, strata: Sequence[tuple[Floats, Floats]]) -> None:
        """Catch a matched sample that has no mark, as another program's has not."""
        sets = sum(len(time) for time, _ in strata)
        jumpy = sum(_jumps(*each) for each in strata) > max(FEW_SETS, _MOST_JUMPS * sets)
        # Samplers number the sets stratum by stratum.
        numbered = sum(len(t) for t, n in strata if in_strata(np.arange(len(t)), t, n)) > sets / 2
        if jumpy or numbered or np.any(self.columns.get(LOOKS_MATCHED, False)):
            raise DataError(
                "at_risk jumps up and down from one set's time to the next, so the sets were not "
                "drawn from one population. If they were matched, pass the matching stratum as "
                "risk_stratum=. If they were not, give every row the same risk_stratum. A sample "
                "matched within a caliper needs its cohort: see klncc.NestedCaseControl."
            )

    def _require_complete_record(self) -> None:
        if absent := [f"{name}=" for name in ("set_time", "at_risk") if name not in self.columns]:
            raise DataError(
                f"Absolute risk from matched sets needs {' and '.join(absent)} when the model is "
                "built: each set's time, and the number at risk then. sample_ncc records both."
            )
        if "case_fraction" not in self.columns:
            raise DataError(
                "For absolute risk, at_risk= also needs case_fraction=: the share of the cohort's "
                "cases that were given a set. Keep the sample's column of that name, or pass "
                f"case_fraction=1 if every case has a set. {_SAY_HOW_MATCHED}"
            )
        if UNSTATED in self.columns:
            raise DataError(f"Absolute risk depends on how sets were matched. {_SAY_HOW_MATCHED}")
        fraction = self.columns["case_fraction"]
        if RISK_STRATUM not in self.columns and has_mark(fraction, IN_STRATA).any():
            raise DataError(
                "This sample was drawn with match=, so its sets were not drawn from one "
                "population. Keep its column risk_stratum, or pass the matching columns as "
                "risk_stratum=."
            )
        if not (np.any(self.columns.get("caliper", 0)) or has_mark(fraction, IN_CALIPER).any()):
            return
        if self.follow_up is None:
            raise DataError(
                "A sample matched within a caliper gives no absolute risk alone: its risk sets "
                "belong to no one population. Give it its cohort with klncc.NestedCaseControl, and "
                "fit that design's model."
            )
        raise DataError(
            "The risk depends on the caliper's variable, which is in the model or predicts the "
            "event in the cohort. Matched sets say too little of its effect. Use the design's "
            'weights: model(..., method="weighted"), with a term such as ns(variable, df=4).'
        )


def _likely_follow_up(time: Floats, at_risk: Floats) -> tuple[float, float]:
    """Sets show only when cases arose. Follow-up reaches a little past the first and the last."""
    order = np.lexsort((-at_risk, time))
    time, k = time[order], min(_CASES_OF_GRACE, len(time) - 1)
    before, after = np.minimum([time[k] - time[0], time[-1] - time[-1 - k]], np.ptp(time) / 2)
    late_entry = (np.diff(at_risk[order]) > 0).any()
    return time[0] - before if late_entry else -np.inf, time[-1] + after


def _jumps(time: Floats, at_risk: Floats) -> int:
    counts = at_risk[np.lexsort((-at_risk, time))]
    moves = np.diff(counts)
    beyond = np.minimum(abs(moves[1:]), abs(moves[:-1])) * (moves[1:] * moves[:-1] < 0)
    return int(np.count_nonzero(beyond > _JUMP * np.sqrt(counts[1:-1])))
