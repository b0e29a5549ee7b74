"""Discrimination, accuracy, calibration and net benefit, each with its limits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, stdtr, stdtrit

from klncc._data.column import Codes, Floats
from klncc._inference.intervals import normal_quantile
from klncc._validation.population import Population

GROUPS = 10  # of the calibration curve
_MOST_POINTS = 500  # of a ROC curve
_LEVEL = 0.95
_SCALES = {"auc": (logit, expit), "brier": (logit, expit), "observed_expected": (np.log, np.exp)}
_Z = normal_quantile(_LEVEL)


class Measure(NamedTuple):
    value: float
    derivatives: Floats  # in each person's weight


class Judged:
    """One model's risks, among a population."""

    def __init__(self, risk: Floats, population: Population) -> None:
        self.risk, self.population = risk, population
        self._event, _, self._uncensored = population.outcomes
        self._weights = population.weights * self._uncensored
        self._values, self._rank = np.unique(risk, return_inverse=True)
        self._cases, self._others = (
            np.bincount(self._rank, self._weights * own) for own in (self._event, ~self._event)
        )
        self.measures = {
            "auc": self._auc(),
            "brier": self._mean((self._event - risk) ** 2),
            "observed_expected": self._observed_expected(),
        }

    def row(self) -> dict[str, float]:
        """Limits are found on a scale on which the measure has no bounds."""
        row: dict[str, float] = {}
        for name, (value, derivatives) in self.measures.items():
            (se, df), (there, back) = _error(self.population, derivatives), _SCALES[name]
            slope = value * (1 - value) if there is logit else value
            with np.errstate(divide="ignore", invalid="ignore"):
                reach = stdtrit(df, (1 + _LEVEL) / 2) * se / np.float64(slope)
                lower, upper = back(there(value) + np.array([-reach, reach]))
            row |= {name: value, f"{name}_se": se, f"{name}_lower": lower, f"{name}_upper": upper}
        return row

    def less(self, first: Judged) -> dict[str, float]:
        """The paired differences from another model."""
        row: dict[str, float] = {}
        for name in ("auc", "brier"):
            ours, theirs = self.measures[name], first.measures[name]
            se, df = _error(self.population, ours.derivatives - theirs.derivatives)
            gap, reach = ours.value - theirs.value, float(stdtrit(df, (1 + _LEVEL) / 2) * se)
            row |= {name: gap, f"{name}_se": se, f"{name}_lower": gap - reach}
            row[f"{name}_upper"] = gap + reach
            row[f"{name}_p_value"] = float(2 * stdtr(df, -abs(gap) / se) if se else gap == 0)
        return row

    def roc(self) -> dict[str, Floats]:
        """Risks at or above each threshold count as positive."""
        hits, alarms = (np.r_[0, v[::-1].cumsum()] / v.sum() for v in (self._cases, self._others))
        kept = np.arange(len(hits))
        if len(kept) > _MOST_POINTS:
            along = np.searchsorted(hits + alarms, np.linspace(0, 2, _MOST_POINTS))
            kept = np.unique(along.clip(max=len(hits) - 1))
        thresholds = np.r_[np.inf, self._values[::-1]]
        return {
            "threshold": thresholds[kept],
            "sensitivity": hits[kept],
            "specificity": 1 - alarms[kept],
        }

    def calibration(self) -> dict[str, Floats]:
        """By tenths of predicted risk, with Wilson's limits for each group's effective size."""
        weights = self.population.weights
        by_value = np.bincount(self._rank, weights)
        tenth = (GROUPS * (by_value.cumsum() - by_value / 2) / by_value.sum()).astype(np.int64)
        group = np.unique(tenth, return_inverse=True)[1][self._rank]
        with np.errstate(divide="ignore", invalid="ignore"):
            total = np.bincount(group, self._weights)
            observed = np.bincount(group, self._weights * self._event) / total
            # A cell is a group and an outcome.
            table = np.eye(len(total))[:, :, None] * (([0, 1] - observed[:, None]) / total[:, None])
            cell, table = 2 * group + self._event, np.nan_to_num(table).reshape(len(total), -1)
            variance = self.population.variances_by_cell(table[:, : cell.max() + 1], cell)
            kish = total**2 / np.bincount(group, self._weights**2)
            size = np.where(observed % 1 > 1e-12, observed * (1 - observed) / variance, kish)
            centre, scale = observed + _Z**2 / 2 / size, 1 + _Z**2 / size
            reach = _Z * np.sqrt(observed * (1 - observed) / size + (_Z / 2 / size) ** 2)
        return {
            "predicted": np.bincount(group, weights * self.risk) / np.bincount(group, weights),
            "observed": observed,
            "lower": ((centre - reach) / scale).clip(0),
            "upper": ((centre + reach) / scale).clip(max=1),
            "share": np.bincount(group, weights) / weights.sum(),
        }

    def bins(self, thresholds: Floats) -> Codes:
        """How many thresholds each person's risk reaches."""
        return np.asarray(np.searchsorted(thresholds, self._values, "right")[self._rank])

    def _mean(self, values: Floats) -> Measure:
        mean = float(self._weights @ values / self._weights.sum())
        return Measure(mean, self._uncensored * (values - mean) / self._weights.sum())

    def _auc(self) -> Measure:
        """The chance that a case has a higher risk than someone who is no case by then."""
        cases, others = self._cases / self._cases.sum(), self._others / self._others.sum()
        below, above = others.cumsum() - others / 2, 1 - cases.cumsum() + cases / 2
        auc = float(cases @ below)
        as_case, as_other = (below - auc) / self._cases.sum(), (above - auc) / self._others.sum()
        by_person = np.where(self._event, as_case[self._rank], as_other[self._rank])
        return Measure(auc, self._uncensored * by_person)

    def _observed_expected(self) -> Measure:
        weights, observed = self.population.weights, self._mean(self._event.astype(float))
        expected = float(weights @ self.risk / weights.sum()) or np.nan
        of_expected = (self.risk - expected) / weights.sum()
        ratio = observed.value / expected
        return Measure(ratio, (observed.derivatives - ratio * of_expected) / expected)


def decision_thresholds(risks: list[Floats]) -> Floats:
    """Whole percentages or, for a rare outcome, tenths or hundredths of them."""
    top = max(*(float(risk.max()) for risk in risks), 1e-6)
    return np.arange(1, 100) / 10.0 ** max(2, 2 - int(np.ceil(np.log10(top))))


def net_benefit(
    population: Population, thresholds: Floats, bins: Codes, first: Codes
) -> dict[str, Floats]:
    """Of treating those whose `bins` reach each threshold, and its gain over `first`."""
    event, _, uncensored = population.outcomes
    count, weights = len(thresholds) + 1, population.weights * uncensored
    cell = (bins * count + first) * 2 + event
    used = np.bincount(cell) > 0
    cell = (used.cumsum() - 1)[cell]
    ours, theirs, case = np.unravel_index(used.nonzero()[0], (count, count, 2))
    worth = np.where(case, 1, -(thresholds / (1 - thresholds))[:, None])
    own, other = (worth * (reached > np.arange(count - 1)[:, None]) for reached in (ours, theirs))
    table = {"threshold": thresholds}
    for name, prefix, values in (("net_benefit", "", own), ("gain", "gain_", own - other)):
        table[name] = mean = values @ np.bincount(cell, weights) / weights.sum()
        se = np.sqrt(population.variances_by_cell((values - mean[:, None]) / weights.sum(), cell))
        table |= {f"{prefix}lower": mean - _Z * se, f"{prefix}upper": mean + _Z * se}
    return table


def _error(population: Population, derivatives: Floats) -> tuple[float, float]:
    """The standard error, and its degrees of freedom."""
    variance = population.variances(derivatives[None])[0]
    return float(np.sqrt(variance)), min(population.degrees_of_freedom(derivatives), 1e12)
