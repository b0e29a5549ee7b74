"""Residuals, defined as R's survival package defines them. Arrays are columns × rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from klncc._data.column import Codes, Floats
from klncc._design.design import sum_by
from klncc._design.study import Study


def by_blocks(study: Study, columns: Codes, function: Callable[[Codes], Floats]) -> Floats:
    """function(columns), a few columns at a time, so that only the result is ever whole."""
    first, *rest = study.blocks(columns)
    part, done = function(first), len(first)
    if not rest:
        return part
    result = np.empty((len(columns), *part.shape[1:]))
    result[:done] = part
    for block in rest:
        result[done : (done := done + len(block))] = function(block)
    return result


def centred(study: Study, columns: Codes) -> Floats:
    values = study.values(columns)
    return np.asarray(values - values.mean(axis=1, keepdims=True))


def martingale_residuals(study: Study, coef: Floats) -> Floats:
    """Observed less expected events."""
    weighted = study.plain_core.residuals(coef[None], study.threads)[0]
    return np.asarray(-weighted / study.design.row_weights)


def schoenfeld_residuals(study: Study, coef: Floats, x: Floats) -> Floats:
    """An event's covariates less their expected value in its set or risk set; 0 for other rows."""
    return (x - study.design.expected_at_events(study.plain_core, coef, x)) * study.design.event


def score_residuals(study: Study, coef: Floats, columns: Codes, weighted: bool = True) -> Floats:
    """Each row's part of the score, and after the rows those of any units that have none."""
    x, weights = centred(study, columns), study.design.row_weights
    at_risk = study.core.times_curvature(coef, x, None) / weights
    scores = schoenfeld_residuals(study, coef, x) - at_risk
    if (idle := study.design.uninformative_rows()) is not None:
        scores[:, idle] = 0
    return study.design.complete_scores(scores * weights if weighted else scores, x)


@dataclass(frozen=True, eq=False)
class Scores:
    """The score residuals of some columns at `coef`, which are not computed until they are read."""

    study: Study
    coef: Floats
    columns: Codes

    @cached_property
    def by_row(self) -> Floats:
        return by_blocks(self.study, self.columns, partial(score_residuals, self.study, self.coef))


def sparse_score_covariance(*scores: Scores) -> Floats:
    """The sum of the outer products of the units' scores, without ever holding those scores.

    The score residuals are LX for a linear map L, and G sums them by unit. So the answer is X'
    times L'G'GLX, which can be made a few columns at a time. Several `scores` of the same rows
    give their joint covariance.
    """

    def covariance_with(other: Scores, totals: Floats) -> Floats:
        study = other.study
        by_row = study.design.transposed_scores(study.core, other.coef, totals, study.threads)
        return study.core.correlate(by_row, study.threads)[:, other.columns]

    def rows_of(each: Scores, block: Codes) -> Floats:
        units = each.study.design.units
        totals = sum_by(units, score_residuals(each.study, each.coef, block))[:, units]
        return np.hstack([covariance_with(other, totals) for other in scores])

    return np.vstack([by_blocks(s.study, s.columns, partial(rows_of, s)) for s in scores])
