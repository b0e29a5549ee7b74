"""What an external model adds to the objective, and the adjustment for columns that it lacks."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from klncc import _core
from klncc._data.column import Floats, Mask
from klncc._engine.dataset import Dataset
from klncc._engine.external import BoundExternal
from klncc.errors import DataError

MAX_DENSE_COLUMNS = 5000  # of a matrix with a row and a column for each


def projection(data: Dataset, study: _core.Study, coef: Floats, has: Mask, lacks: Mask) -> Floats:
    """B = H[o,o]⁺ H[o,m]: the regression of the columns `lacks` on those in `has`."""
    columns = np.concatenate([np.flatnonzero(has), np.flatnonzero(lacks)])
    if len(columns) > MAX_DENSE_COLUMNS:
        raise DataError(
            f'absent="adjust" takes at most {MAX_DENSE_COLUMNS} columns, not {len(columns)}. '
            'Pass absent="zero", with a penalty such as lam=0.01.'
        )
    count = int(has.sum())
    hessian = study.information(coef, columns, data.threads)
    # Scaled by the columns' spread, the cut-off for a zero eigenvalue is free of their units.
    unit = 1 / np.where(data.varies[has], data.largest_values[has], np.inf)[:, None]
    inverse = np.linalg.pinv(hessian[:count, :count] * unit * unit.T, 1e-13, hermitian=True)
    return np.asarray(unit * (inverse @ (unit * hessian[:count, count:])))


class Loan:
    """One external model on one target. `informed` marks its columns that vary in any data set."""

    def __init__(self, external: BoundExternal, data: Dataset, informed: Mask) -> None:
        self.external = external
        self.data = data
        extra = external.extra_score
        # At the external coefficients, this study's linear predictor is the external score.
        self.study = data.study if extra is None else data.study.with_added_offset(extra)
        self.lacking: Mask = ~external.covered & data.varies
        self.adjusts = external.absent == "adjust" and bool(self.lacking.any())
        self.pulled: Mask = external.covered & informed  # by "l2" and "mahalanobis"

    @cached_property
    def projection(self) -> Floats:
        covered, coef = self.external.covered, self.external.coef
        return projection(self.data, self.study, coef, covered, self.lacking)

    def carried(self, values: Floats) -> Floats:
        """Under "adjust", replace the lacking columns' entries by what the others imply."""
        if self.adjusts:
            values = values.copy()
            values[self.lacking] = self.projection.T @ values[self.external.covered]
        return values

    @cached_property
    def tilt(self) -> Floats:
        """X'(ξ̃ − ξ), which is all that a fit sees of the KL term."""
        return self.carried(self.study.gradients(self.external.coef[None], self.data.threads)[0])

    def whitener(self, scale: Floats, size: float) -> Floats:
        """S, such that the pull is ½η‖S(β − β̃)‖². A vector stands for a diagonal matrix."""
        if self.external.method == "l2":
            return scale[self.pulled]
        assert self.external.cov is not None
        kept = self.pulled[self.external.covered]
        try:
            root = np.linalg.cholesky(self.external.cov[np.ix_(kept, kept)])
        except np.linalg.LinAlgError:
            raise DataError('method="mahalanobis" needs a cov that is not singular.') from None
        return np.asarray(np.linalg.inv(root) / np.sqrt(size))

    def prior(self, scale: Floats, size: float) -> _core.Study:
        """The pull as rows of least squares, over the pulled and then the adjusted columns."""
        from scipy.sparse import csc_array, diags, hstack

        whitener = self.whitener(scale, size)
        rows = csc_array(diags(whitener) if whitener.ndim == 1 else whitener)
        target = np.asarray(rows @ self.external.coef[self.pulled])
        if self.adjusts:
            implied = rows @ self.projection[self.pulled[self.external.covered]]
            rows = csc_array(hstack([rows, csc_array(implied)], format="csc"))
        return _core.Study.least_squares(rows.indptr, rows.indices, rows.data, target)
