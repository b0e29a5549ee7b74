"""Measures of prediction. None of them ever includes a penalty or a borrowed term."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from klncc._data import settings
from klncc._data.column import Array, Floats
from klncc._design.design import Criterion
from klncc._design.study import Study
from klncc.errors import DataError


class Tally(NamedTuple):
    """A measure is `total / weight`. Both add up over folds."""

    total: Floats  # for each coefficient vector
    weight: float


def read_criterion(criterion: object, studies: Sequence[Study]) -> Criterion:
    checked: Criterion = settings.choice(criterion, "criterion", get_args(Criterion))
    if not all(checked in study.design.criteria for study in studies):
        raise DataError('The Brier score is within matched sets. For a cohort use "deviance".')
    return checked


def tally(study: Study, coef: Floats, criterion: Criterion) -> Tally:
    """Deviance per event, the share of pairs ranked rightly, or squared error per set."""
    core, design, threads = study.core, study.design, study.threads
    if criterion == "deviance":
        return Tally(2 * core.losses(coef, threads)[:, 0], core.weighted_events())
    # Per-row values are made for a few vectors at a time, to bound the memory that they take.
    parts = np.array_split(coef, -(-len(coef) // max(16, 2**21 // study.rows)))
    if criterion == "concordance":
        outcome = design.core_outcome()
        counts = np.vstack([outcome.concordance(core.linear(part, threads)) for part in parts])
        return Tally(counts[:, 0], float(counts[0, 1]))
    group, weights = design.group, design.row_weights
    rows, cases = np.bincount(group), np.bincount(group, design.event)
    counted = ((cases > 0) & (cases < rows))[group]
    residuals = (study.plain_core.residuals(part, threads) for part in parts)
    errors = [values**2 @ (counted / weights) for values in residuals]
    return Tally(np.concatenate(errors), float((counted * weights / rows[group]).sum()))


def held_out_tally(
    whole: Study, training: Study, held_out: Array, coef: Floats, criterion: Criterion
) -> Tally:
    if whole.design.units_stand_alone or criterion != "deviance":
        return tally(whole.take(held_out), coef, criterion)
    # Verweij and van Houwelingen: what the rows add to the likelihood, in their true risk sets.
    with_them, without = tally(whole, coef, criterion), tally(training, coef, criterion)
    return Tally(with_them.total - without.total, with_them.weight - without.weight)


def score_study(study: Study, linear: Floats) -> dict[str, float]:
    """Every measure of a linear predictor, which leaves out the study's own offset."""
    scored = study.on_columns(linear[:, None])
    tallies = {name: tally(scored, np.ones((1, 1)), name) for name in study.design.criteria}
    values: dict[str, float] = {
        name: total[0] / weight if weight else np.nan for name, (total, weight) in tallies.items()
    }
    return {**values, "loglik": -tallies["deviance"].total[0] / 2}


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
