"""The covariance of an ordinary fit. Coefficients are by the study's own columns."""

from __future__ import annotations

import math
from contextlib import nullcontext

import numpy as np

from klncc._core import invert
from klncc._data.column import Codes, Floats
from klncc._design.alignment import in_place
from klncc._design.design import Design
from klncc._design.study import Study
from klncc._inference.residuals import Scores, sparse_score_covariance
from klncc._solver.solution import Solution
from klncc.errors import warn

_VANISHED = 1e-14  # a robust variance this small beside the model's is rounding error


def embed(values: Floats, places: Codes, size: int) -> Floats:
    """A vector or a symmetric matrix, at `places` of a larger one that is otherwise NaN."""
    full = np.full((size,) * values.ndim, np.nan)
    if values.ndim == 1:
        full[places] = values
    else:
        full[places[:, None], places] = (values + values.T) / 2
    return full


def has_enough_units(design: Design, coefficients: int) -> bool:
    """The units' scores sum to zero at the estimate, so they span one dimension fewer."""
    count = np.count_nonzero(np.bincount(design.units))
    if count <= coefficients:
        warn(
            "Robust errors need many more independent units than coefficients, but there are "
            f"{count} for {coefficients}. The errors are NaN: check cluster=."
        )
    return bool(count > coefficients)


def score_covariance(study: Study, coef: Floats, columns: Codes) -> Floats:
    """The variance of the score of `columns`, or NaN if there are too few units to tell it."""
    if not study.design.robust:
        return study.information(coef, columns)
    if not has_enough_units(study.design, len(columns)):
        return np.full((len(columns), len(columns)), np.nan)
    scores = Scores(study, coef, columns)
    if study.is_sparse:
        return sparse_score_covariance(scores)
    return study.design.variance_of_total(scores.by_row)


def _sandwich(study: Study, coef: Floats, columns: Codes, inverse: Floats) -> Floats:
    """NaN for a coefficient that one cluster alone determines, since its score is then zero."""
    cov = inverse @ score_covariance(study, coef, columns) @ inverse
    lone = cov.diagonal() < _VANISHED * study.design.row_weights.mean() * inverse.diagonal()
    cov[lone] = cov[:, lone] = np.nan
    return cov


def ordinary_covariance(
    study: Study, solution: Solution, information: Floats | None = None
) -> Floats:
    """As R gives it. A coefficient that runs to infinity has infinite variance."""
    coef, columns = solution.coef, in_place(study.width)
    if math.isnan(coef.dot(coef)):
        coef, columns = np.nan_to_num(coef), np.flatnonzero(coef == coef)
    cov = invert(study.information(coef, columns) if information is None else information)
    if study.design.robust:
        # Under separation the information can be too small to invert.
        with np.errstate(over="ignore", invalid="ignore") if solution.diverging else nullcontext():
            cov = embed(_sandwich(study, coef, columns, cov), columns, study.width)
    elif len(columns) < study.width:
        cov = embed(cov, columns, study.width)
    for j in solution.diverging:
        cov[j, :] = cov[:, j] = np.nan
        cov[j, j] = np.inf
    return cov
