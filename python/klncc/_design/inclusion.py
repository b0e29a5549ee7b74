"""Each person's chance of being sampled, and the variance that sampling adds to a total."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from klncc._data.column import Codes, Floats, Mask
from klncc._design.design import sum_by
from klncc._design.risk_sets import RiskSets
from klncc._storage import stored


@stored("inclusion")
@dataclass(frozen=True, eq=False)
class Inclusion:
    """Arrays are by person.

    A sample is made of independent simple random draws. Two people who compete in one of them have,
    to first order, the covariance −(1 − πᵢ)(1 − πⱼ) times that draw's factor. Some draws are from
    pools that do not overlap, such as the cases or a sampling stratum. The rest are from risk sets.
    """

    probability: Floats
    pool: Codes
    pool_factor: Floats  # by pool
    person: Codes  # of each row of the risk sets
    risk_sets: RiskSets | None = None
    set_factor: Floats | None = None

    @staticmethod
    def nested(risk_sets: RiskSets, controls: Codes, event: Mask, person: Codes) -> Inclusion:
        """Samuelsen's probabilities. `controls` is by set, and `event` and `person` are by row."""
        m, r = controls, risk_sets.eligible
        took_all, cases = m >= r, np.count_nonzero(event)
        log_miss = np.log1p(-np.where(took_all, 0, m / np.maximum(r, 1)))
        by_row = risk_sets.sum_over_sets(np.array([log_miss, took_all, m > 0]))
        log_miss, certain, chances = sum_by(person, by_row)
        as_control = np.where(certain > 0, 1, -np.expm1(log_miss) * (chances > 0))
        f, events = len(risk_sets.cases) / cases, np.bincount(person, event)
        probability = as_control + (1 - as_control) * (1 - (1 - f) ** events)
        pool_factor = np.array([0, f / ((1 - f) * (cases - 1)) if f < 1 else 0])
        set_factor = np.where(took_all, 0, m / np.maximum((r - 1.0) * (r - m), 1))
        pool = (events > 0).astype(np.int64)
        return Inclusion(probability, pool, pool_factor, person, risk_sets, set_factor)

    @staticmethod
    def case_cohort(case: Mask, subcohort: Mask, stratum: Codes, person: Codes) -> Inclusion:
        """All the cases, and a share of the others in each stratum: Borgan's second estimator."""
        pool = np.where(case, 0, stratum + 1)
        drawn = np.bincount(pool, case | subcohort)
        share = drawn / np.maximum(np.bincount(pool), 1)
        spread = (1 - share) * (drawn - 1)
        return Inclusion(share[pool], pool, share**2 / np.where(spread > 0, spread, np.inf), person)

    def with_second_chance(self, people: Mask, share: float) -> Inclusion:
        """Those of `people` whom the draws missed were then measured with this probability."""
        added = people * share * (1 - self.probability)
        return replace(self, probability=self.probability + added)

    def take(self, people: Mask) -> Inclusion:
        """They must include everybody who was sampled."""
        rows = np.flatnonzero(people[self.person])
        return replace(
            self,
            probability=self.probability[people],
            pool=self.pool[people],
            person=(people.cumsum() - 1)[self.person[rows]],
            risk_sets=self.risk_sets and self.risk_sets.take(rows),
        )

    def joint_covariance(self, weighted: Floats) -> Floats:
        """What pairs of people add to the variance of a total, among the sampled alone.

        `weighted` is vectors × people, already divided by the probabilities.
        """
        a = weighted * (1 / self.probability - 1)
        totals = sum_by(self.pool, a)
        together = (totals * self.pool_factor[: totals.shape[1]]) @ totals.T
        if self.risk_sets is not None and self.set_factor is not None:
            totals = self.risk_sets.sum_over_rows(a[:, self.person])
            together += (totals * self.set_factor) @ totals.T
        return np.asarray((a * self._own_factor) @ a.T - together)

    @cached_property
    def _own_factor(self) -> Floats:
        """A draw's square counts each person with themselves, who are no pair."""
        factor = self.pool_factor[self.pool]
        if self.risk_sets is None or self.set_factor is None:
            return factor
        by_row = self.risk_sets.sum_over_sets(self.set_factor[None])
        return np.asarray(factor + sum_by(self.person, by_row)[0])
