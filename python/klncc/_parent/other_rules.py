"""Signs that a nested sample's controls were not drawn at random under the stated rule."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from klncc._data.cohort import Cohort
from klncc._data.column import Codes, Floats, Mask
from klncc._data.frame import Frame
from klncc._data.sampled import readable
from klncc._design.design import sum_by
from klncc._design.risk_sets import RiskSets
from klncc.errors import DataError

_EVIDENCE = np.log(1e6)  # against chance, that counts as proof of another rule
_MOSTLY = 0.9  # of counter-matched sets have both kinds; the rest may have found nobody
COUNTER_MATCHED = (
    "The sample looks counter-matched, and such a sample cannot borrow from its cohort. Fit it "
    "with ConditionalLogit, and the logarithm of its sampling weights as the offset."
)


class Draws(NamedTuple):
    cohort: Cohort
    risk_sets: RiskSets
    rows: Codes  # in the cohort, for each row that is in a set
    group: Codes
    case: Mask
    controls: Codes  # by set

    def refuse_hidden_matching(self) -> None:
        """Look for a column of the cohort in which controls are nearer their case than chance."""
        risk_sets, case = self.risk_sets, self._first_cases()
        other = np.random.default_rng(0).permutation(case)[self.group]
        for name, values, is_text in _complete(self.cohort.frame.take(self.rows)):
            furthest = np.abs(values - values[case][self.group]).max()
            if furthest and (is_text or len(case) < self.case.sum()):
                continue
            # Most columns are cleared cheaply, by cases of other sets that lie just as close.
            if np.count_nonzero(np.abs(values - values[other]) > furthest) < _EVIDENCE:
                continue
            for _, everyone, _ in _complete(self.cohort.frame, [name]):
                calipers = [*risk_sets.calipers, (everyone, furthest)]
                close = replace(risk_sets, calipers=calipers).eligible.clip(1)
                if self.controls @ np.log(risk_sets.eligible.clip(1) / close) > _EVIDENCE:
                    found, where = "has its case's value of", "match"
                    if furthest:
                        found, where = f"is within {furthest:.3g} of its case in", "caliper"
                    raise DataError(
                        f"Every control {found} {name!r}, so the sets were matched on that or on "
                        f"something like it. State the matching in {where}=."
                    )

    def refuse_counter_matching(self) -> None:
        """Look for a value in some column that splits the sets far more often than chance would."""
        frame, case, m = self.cohort.frame, self._first_cases(), self.controls
        order = np.argsort(self.group, kind="stable")
        starts = np.searchsorted(self.group[order], np.arange(len(m)))
        proof = _EVIDENCE + np.log(len(frame.names))
        for name, values, is_text in _complete(frame.take(self.rows)):
            low, high = (f.reduceat(values[order], starts) for f in (np.minimum, np.maximum))
            cuts = np.sort(low)
            cut = cuts[(np.arange(len(m)) - np.searchsorted(np.sort(high), cuts, "right")).argmax()]
            split, above = (low <= cut) & (cut < high), values[case] > cut
            if any(split[side].sum() <= _MOSTLY * side.sum() for side in (above, ~above)):
                continue
            # The sample's own controls clear most columns, without a pass over the cohort.
            unsplit, share = int((~split).sum()), (values[~self.case] > cut).mean()
            if _shortfall(unsplit, np.where(above, share, 1 - share) ** m) < proof / 2:
                continue
            for _, everyone, _ in _complete(frame, [name]):
                upper = everyone >= everyone[self.rows[values > cut]].min()
                count, r = (
                    self.risk_sets.sum_over_rows(upper[None] * 1.0)[0],
                    self.risk_sets.eligible,
                )
                # At least this chance that all of a set's controls are on its case's side.
                alike = ((np.where(above, count, r - count) - m + 1) / (r - m + 1)).clip(0, 1) ** m
                if _shortfall(unsplit, alike) > proof:
                    where = "differ in" if is_text else f"lie on both sides of {cut:.3g} in"
                    raise DataError(
                        f"In {split.mean():.0%} of the sets the members {where} {name!r}, far more "
                        f"often than chance allows. {COUNTER_MATCHED}"
                    )

    def refuse_barred_controls(self) -> None:
        """Under the rule, some controls are cases later, and some serve twice."""
        cohort, controls = self.cohort, self.cohort.person[self.rows[~self.case]]
        case = cohort.in_any_row(cohort.event)
        chance = self.controls / np.maximum(self.risk_sets.eligible, 1)
        if not case[controls].any():
            expected = (
                chance @ self.risk_sets.sum_over_rows(case[cohort.person][None].astype(float))[0]
            )
            if expected > _EVIDENCE:
                raise DataError(
                    f"No control is ever a case, though about {expected:.0f} should be. A sample "
                    "that barred later cases from being controls is not drawn from the risk sets, "
                    "and cannot borrow from its cohort."
                )
        if np.bincount(controls).max(initial=0) < 2:
            by_row = self.risk_sets.sum_over_sets(np.array([chance, chance**2]))
            once, squares = sum_by(cohort.person, by_row)
            if (expected := (once**2 - squares).sum() / 2) > _EVIDENCE:
                raise DataError(
                    f"Nobody is a control twice, though about {expected:.0f} repeats should occur. "
                    "If controls were never reused, the sets are not independent draws from the "
                    "risk sets, and the sample cannot borrow from its cohort. ConditionalLogit can "
                    "still fit it."
                )

    def _first_cases(self) -> Codes:
        return np.flatnonzero(self.case)[np.unique(self.group[self.case], return_index=True)[1]]


def _complete(frame: Frame, names: Iterable[str] = ()) -> Iterator[tuple[str, Floats, bool]]:
    """The columns that have no gaps, as numbers, and whether those are the codes of text."""
    for name, column in readable(frame, names or frame.names):
        if column.missing is None and np.isfinite(values := column.values.astype(float)).all():
            yield name, values, column.levels is not None


def _shortfall(count: int, chances: Floats) -> float:
    """Chernoff's bound on −log p, for so few events among independent trials."""
    return float(kl_div(count, expected)) if count < (expected := chances.sum()) else 0.0
