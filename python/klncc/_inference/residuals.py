"""Residuals, defined as R's survival package defines them. Arrays are columns × rows."""

from __future__ import annotations

import numpy as np

from klncc._data.column import Codes, Floats
from klncc._design.study import Study


def centred(study: Study, columns: Codes) -> Floats:
    values = study.values(columns)
    return np.asarray(values - values.mean(axis=1, keepdims=True))


def martingale_residuals(study: Study, coef: Floats) -> Floats:
    """Observed less expected events."""
    weighted = study.core.residuals(coef[None], study.threads)[0]
    return np.asarray(-weighted / study.design.row_weights)


def schoenfeld_residuals(study: Study, coef: Floats, x: Floats) -> Floats:
    """An event's covariates less their expected value in its set or risk set; 0 for other rows."""
    return (x - study.design.expected_at_events(study.core, coef, x)) * study.design.event


def score_residuals(study: Study, coef: Floats, columns: Codes, weighted: bool = True) -> Floats:
    """Each row's part of the score."""
    x, weights = centred(study, columns), study.design.row_weights
    at_risk = study.core.times_curvature(coef, x, None) / weights
    scores = schoenfeld_residuals(study, coef, x) - at_risk
    if (idle := study.design.uninformative_rows()) is not None:
        scores[:, idle] = 0
    return scores * weights if weighted else scores
