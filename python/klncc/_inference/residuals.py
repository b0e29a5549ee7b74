"""Residuals, defined as R's survival package defines them. Arrays are columns × rows."""

from __future__ import annotations

from collections.abc import Callable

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


def sparse_score_covariance(study: Study, coef: Floats, columns: Codes) -> Floats:
    """The sum of the outer products of the units' scores, without ever holding those scores.

    The score residuals are LX for a linear map L, and G sums them by unit. So the answer is X'
    times L'G'GLX, which can be made a few columns at a time.
    """
    design, core = study.design, study.core

    def rows_of(block: Codes) -> Floats:
        totals = sum_by(design.units, score_residuals(study, coef, block))
        by_row = design.transposed_scores(core, coef, totals[:, design.units], study.threads)
        return core.correlate(by_row, study.threads)[:, columns]

    return by_blocks(study, columns, rows_of)
