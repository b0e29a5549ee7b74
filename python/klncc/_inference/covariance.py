"""The covariance of an ordinary fit. Coefficients are by the study's own columns."""

from __future__ import annotations

import numpy as np

from klncc._data.column import Codes, Floats
from klncc._design.study import Study
from klncc._inference.residuals import by_blocks, score_residuals, sparse_score_covariance
from klncc._solver.problem import Solution
from klncc.errors import warn


def invert(matrix: Floats) -> Floats:
    """The inverse of an information matrix, whose columns may be in any units."""
    unit = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    scale = unit[:, None] * unit
    try:
        return np.linalg.inv(matrix * scale) * scale
    except np.linalg.LinAlgError:
        return np.full_like(matrix, np.nan)


def embed(values: Floats, places: Codes, size: int) -> Floats:
    """A vector or a symmetric matrix, at `places` of a larger one that is otherwise NaN."""
    full = np.full((size,) * values.ndim, np.nan)
    if values.ndim == 1:
        full[places] = values
    else:
        full[places[:, None], places] = (values + values.T) / 2
    return full


def score_covariance(study: Study, coef: Floats, columns: Codes) -> Floats:
    """The variance of the score of `columns`."""
    if not study.design.robust:
        return study.information(coef, columns)
    if (count := np.count_nonzero(np.bincount(study.design.units))) <= len(columns):
        warn(
            "Robust errors need many more independent units than coefficients, but there are "
            f"{count} for {len(columns)}. The errors are too small: check cluster=."
        )
    if study.is_sparse:
        return sparse_score_covariance(study, coef, columns)
    scores = by_blocks(study, columns, lambda block: score_residuals(study, coef, block))
    return study.design.variance_of_total(scores)


def ordinary_covariance(study: Study, solution: Solution) -> Floats:
    """As R gives it. A coefficient that runs to infinity has infinite variance."""
    known = solution.coef == solution.coef
    columns, coef = known.nonzero()[0], np.where(known, solution.coef, 0)
    inverse = invert(study.information(coef, columns))
    if study.design.robust:
        inverse = inverse @ score_covariance(study, coef, columns) @ inverse
    cov = embed(inverse, columns, study.width)
    for j in solution.diverging:
        cov[j, :] = cov[:, j] = np.nan
        cov[j, j] = np.inf
    return cov
