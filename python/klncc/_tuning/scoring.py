"""Measures of prediction. None of them ever includes a penalty or a borrowed term."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from klncc._data import settings
from klncc._data.column import Array, Floats
from klncc._engine.dataset import Dataset
from klncc.errors import DataError

Criterion = Literal["deviance", "concordance", "brier"]
CRITERIA: tuple[Criterion, ...] = ("deviance", "concordance", "brier")


class Tally(NamedTuple):
    """A measure is `total / weight`. Both add up over folds."""

    total: Floats  # for each coefficient vector
    weight: float


def criteria_for(data: Dataset) -> tuple[Criterion, ...]:
    return CRITERIA if data.matched else CRITERIA[:2]


def read_criterion(criterion: object, datasets: list[Dataset]) -> Criterion:
    checked = settings.choice(criterion, "criterion", CRITERIA)
    if not all(checked in criteria_for(data) for data in datasets):
        raise DataError('The Brier score is within matched sets. For a cohort use "deviance".')
    return checked


def tally(data: Dataset, coef: Floats, criterion: Criterion) -> Tally:
    """Deviance per event, the share of pairs ranked rightly, or squared error per set."""
    study, threads = data.study, data.threads
    if criterion == "deviance":
        return Tally(2 * study.losses(coef, threads)[:, 0], study.weighted_events())
    # Per-row values are made for a few vectors at a time, to bound the memory that they take.
    parts = np.array_split(coef, -(-len(coef) // max(16, 2**21 // data.rows)))
    if criterion == "concordance":
        outcome = data.core_outcome()
        counts = np.vstack([outcome.concordance(study.linear(part, threads)) for part in parts])
        return Tally(counts[:, 0], float(counts[0, 1]))
    group, event = data.outcome[:2]
    weights = data.row_weights
    rows, cases = np.bincount(group), np.bincount(group, event)
    counted = ((cases > 0) & (cases < rows))[group]
    errors = [study.residuals(part, threads) ** 2 @ (counted / weights) for part in parts]
    return Tally(np.concatenate(errors), float((counted * weights / rows[group]).sum()))


def held_out_tally(
    whole: Dataset, training: Dataset, held_out: Array, coef: Floats, criterion: Criterion
) -> Tally:
    if whole.matched or criterion != "deviance":
        return tally(whole.take(held_out), coef, criterion)
    # Verweij and van Houwelingen: what the rows add to the likelihood, in their true risk sets.
    with_them, without = tally(whole, coef, criterion), tally(training, coef, criterion)
    return Tally(with_them.total - without.total, with_them.weight - without.weight)


def score_study(data: Dataset, linear: Floats) -> pd.Series[float]:
    """Every measure of a linear predictor, which leaves out the data's own offset."""
    scored = Dataset(linear[:, None], data.outcome, data.ties)
    tallies = {name: tally(scored, np.ones((1, 1)), name) for name in criteria_for(data)}
    values: dict[str, float] = {
        name: total[0] / weight if weight else np.nan for name, (total, weight) in tallies.items()
    }
    return pd.Series({**values, "loglik": -tallies["deviance"].total[0] / 2}, name="score")


def mean_and_error(totals: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """From repeats × folds × candidates, and repeats × folds.

    The standard error is that of one split, averaged over the repeats: repeating a split steadies
    the mean, but brings no new data.
    """
    counted = (weights > 0)[..., None]
    share = (weights / weights.sum(axis=1, keepdims=True))[..., None]
    means = totals.sum(axis=1, keepdims=True) / weights.sum(axis=1)[:, None, None]
    by_fold = totals / np.where(counted, weights[..., None], 1)
    spread = (share * (by_fold - means) ** 2).sum(axis=1) / np.maximum(counted.sum(axis=1) - 1, 1)
    return means.mean(axis=(0, 1)), np.sqrt(spread.mean(axis=0))
