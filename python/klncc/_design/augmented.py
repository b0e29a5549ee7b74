"""Matched sets, less the luck of their draw, which the parent cohort reveals.

Given the cohort, a set's score v for the cheap columns W has a known mean e. So its luck v − e has
mean zero, whatever the model. Luck in W predicts luck in any other column's score, by regression
within the sets, and the likelihood gets the linear term that takes that much away.

Sets are independent given the cohort, but share its people as possible controls. Under a wrong
model that adds variance, which matters once the luck is gone. It too is predicted from W.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from klncc._data.column import Array, Codes, Floats
from klncc._data.sampled import RISK_STRATUM
from klncc._design.design import Jumps, sum_by, weighted_means
from klncc._design.matched import MatchedDesign
from klncc._storage import stored

# A few sets can say very little of some combination of W. It counts as having at least this share
# of the information that so many sets have on average, so that its slope stays bounded.
_LEAST_INFORMATION = 0.5


@stored("augmented design")
@dataclass(frozen=True, eq=False, kw_only=True)
class AugmentedDesign(MatchedDesign):
    score: Floats  # of the cohort's working model, by row
    cheap: Floats  # rows × W's columns, recoded to have the identity as their information
    # W's columns × units. First come the sets, in order. The rest have luck but nothing to compare:
    # they are cases that got no set, and sets that missing values emptied.
    luck: Floats
    host: Codes  # for each unit, the set that it goes with in folds and clusters
    strength: float  # κ: the share of the predicted luck that is taken away
    share: float = 1.0  # of the whole sample's sets
    origin: str = ""  # a line for a summary
    remarks: Sequence[str] = ()
    # What people do to W's score as possible controls. It has a column for each unit's cases, and
    # then some for everybody else.
    influence: Floats | None = None

    two_phase = True
    per_row = (*MatchedDesign.per_row, "score", "cheap")

    def counts(self) -> list[str]:
        return [*super().counts(), self.origin]

    def notes(self) -> list[str]:
        return [*super().notes(), *self.remarks]

    @cached_property
    def linear_term(self) -> Floats:
        return np.asarray(self.strength * self.luck.sum(axis=1) @ self._regression)

    def predicted_luck(self, x: Floats) -> Floats:
        """Columns × units, from columns × rows."""
        return np.asarray(x @ self._regression.T @ self.luck)

    def complete_scores(self, scores: Floats, x: Floats) -> Floats:
        """A set's cases share its part of the linear term. The controls' influence comes last."""
        slopes, cases = self.strength * x @ self._regression.T, self.set_sizes()[1]
        parts = slopes @ self.luck
        own = parts[:, self.group] * (self.event / np.maximum(cases, 1)[self.group])
        as_controls = [] if self.influence is None else [slopes @ self.influence]
        return np.hstack([scores - own, -parts[:, len(self.labels) :], *as_controls])

    def variance_of_total(self, values: Floats) -> Floats:
        rows, sets = len(self.group), len(self.labels)
        own, rowless, as_controls = np.split(values, [rows, rows + len(self.host) - sets], axis=1)
        totals = np.hstack([sum_by(self.group, own), rowless])
        if self.influence is not None:
            totals = as_controls + np.pad(
                totals, [(0, 0), (0, as_controls.shape[1] - len(self.host))]
            )
        if self.cluster is not None:
            of_set = np.zeros(len(self.labels), dtype=np.int64)
            of_set[self.group] = self.cluster
            totals = sum_by(of_set[self.host], totals)
        return totals @ totals.T

    def hazard_variance(
        self, jumps: Jumps, risk: Floats, times: Floats, scores: Floats
    ) -> tuple[Floats, Floats]:
        """A set's jump goes with its score, and with the luck that was taken from it."""
        columns = self.sampling.columns
        cases, total = self.set_sizes()[1], np.bincount(self.group, risk)
        first = np.unique(self.group, return_index=True)[1]
        stratum = columns.get(RISK_STRATUM, np.zeros(len(risk)))[first]
        own = np.flatnonzero((stratum == jumps.stratum) & (cases > 0))
        at = np.searchsorted(jumps.time, columns["set_time"][first[own]])
        part = (cases * np.bincount(self.group) / (columns["at_risk"][first] * total))[own]
        jump = jumps.hazard[at] * part / np.bincount(at, part)[at]
        by_set = sum_by(self.group, scores[:, : len(risk)])
        cross = sum_by(at, by_set[:, own] * jump).cumsum(axis=1)
        until = np.searchsorted(jumps.time, times)
        # The number of cases that got a set was fixed, given the cohort's.
        hazard = jumps.hazard.cumsum()[until]
        fixed = (1 - columns["case_fraction"][0]) * np.outer(hazard, hazard) / self.events
        return jumps.variance.cumsum()[np.minimum.outer(until, until)] - fixed, cross[:, until]

    def take(self, rows: Array) -> AugmentedDesign:
        taken = super().take(rows)
        used, compared = (
            np.bincount(self.group[rows], minlength=len(self.labels)) > 0,
            taken.compared,
        )
        units = used[self.host]
        host = (used.cumsum() - 1)[self.host[units]]
        part, influence = compared.sum() / max(int(self.compared.sum()), 1), self.influence
        if influence is not None:  # The cases that are left behind join everybody else.
            rest = np.setdiff1d(np.arange(influence.shape[1]), np.flatnonzero(units))
            influence = part * influence[:, np.r_[np.flatnonzero(units), rest]]
        luck = self.luck[:, units] * compared[host]
        return replace(taken, luck=luck, host=host, share=self.share * part, influence=influence)

    @cached_property
    def _regression(self) -> Floats:
        """W's columns × rows. Its product with a column gives that column's slopes on W."""
        weighted, information = within_sets(self, self.score, self.cheap.T)
        values, vectors = np.linalg.eigh(information)
        values = np.maximum(values, max(_LEAST_INFORMATION * self.share, 1e-300))
        return np.asarray(vectors / values @ (vectors.T @ weighted))


def within_sets(design: MatchedDesign, score: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The values, centred in sets and times the expected events; and their information."""
    group, risk = design.group, np.exp(score)
    expected = risk * (design.set_sizes()[1] * design.compared / np.bincount(group, risk))[group]
    centred = values - weighted_means(group, values, risk)[:, group]
    return centred * expected, (centred * expected) @ centred.T
