"""Models within a model: which columns span which, and refits that are held to fewer."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from klncc._core import Status, invert
from klncc._data.column import Codes, Floats, Mask
from klncc._design.study import Study
from klncc._inference.own_fit import OwnFit

_ROUNDING = 1e-7  # of a slope or a residual, in units of the columns' spread


def regress(study: Study, columns: Codes, values: Floats) -> tuple[Floats, Mask]:
    """The slopes (columns × vectors) of `values` (vectors × rows), and which vectors they give.

    Only differences within a set or a risk set count, as in the likelihood.
    """
    x, count = study.values(columns), len(columns)
    information = _information(study, np.r_[x, values])
    slopes = invert(information[:count, :count]) @ information[:count, count:]
    spread, own = np.split(np.sqrt(information.diagonal().clip(0)), [count])
    slopes[:, own == 0] = 0
    left = _information(study, values - slopes.T @ x).diagonal()
    slopes[np.abs(slopes) * spread[:, None] < _ROUNDING * own] = 0
    return slopes, left <= (10 * _ROUNDING * own) ** 2


def complement(directions: Floats, unit: Floats) -> Floats:
    """The contrasts, as rows, that are zero for every combination of the columns of `directions`.

    `unit` is the size of each coefficient, which makes the rank free of the columns' units.
    """
    scaled = directions[:, directions.any(axis=0)] / unit[:, None]
    if not scaled.size:
        return np.diag(1 / unit)
    rows = null_space((scaled / np.linalg.norm(scaled, axis=0)).T, _ROUNDING).T
    return np.asarray(np.where(np.abs(rows) < 1e-12, 0, rows) / unit)


class Refits:
    """Maxima of a study's likelihood over some of its columns.

    Firth's penalty is always that of all the columns, which makes two maxima comparable.
    """

    def __init__(self, own: OwnFit, firth: bool) -> None:
        self._own, self._firth = own, firth
        self._problem = own.firth_problem if firth else own.problem
        if firth and own.ordinary is not None:
            self._problem = replace(self._problem, free=~np.isnan(own.ordinary.coef))
        self._found: dict[bytes, tuple[float, int]] = {}

    def ratio(self, small: Mask, large: Mask) -> tuple[float, int]:
        """Twice the rise in the log-likelihood, and the number of coefficients that gave it."""
        (low, few), (high, many) = self._maximum(small), self._maximum(large)
        return (max(2 * (high - low), 0.0) if many > few else np.nan), many - few

    def ratio_of_contrasts(
        self, columns: Codes, contrasts: Floats, large: Mask
    ) -> tuple[float, int]:
        """For the hypothesis that `contrasts` of the `large` ones among `columns` are zero."""
        study, kept = self._own.study, columns[large]
        unit = 1 / study.largest_values[kept]
        scaled = contrasts * unit
        turn = np.linalg.svd(scaled / np.linalg.norm(scaled, axis=1)[:, None])[2][::-1] * unit
        # In these coordinates the hypothesis leaves out columns, and Firth's penalty is the same.
        x = np.r_[turn @ study.values(kept), study.values(columns[~large])]
        refits = Refits(OwnFit(study.on_columns(x.T), self._own.tol), self._firth)
        place = np.arange(len(x))
        return refits.ratio(place < len(kept) - len(contrasts), place < len(kept))

    def _maximum(self, columns: Mask) -> tuple[float, int]:
        free = self._problem.free & columns
        if (key := free.tobytes()) not in self._found:
            self._found[key] = self._solve(free)
        return self._found[key]

    def _solve(self, free: Mask) -> tuple[float, int]:
        problem = replace(self._problem, free=free)
        if not free.any():
            zero = np.zeros((1, len(free)))
            return -float(problem.blocks[0].core.losses(zero, problem.threads)[0, 0]), 0
        found = problem.solve(self._own.tol)
        loglik = np.nan if found.status == Status.NOT_CONVERGED else found.loglik
        return loglik, int(np.count_nonzero(~np.isnan(found.coef)))


def _information(study: Study, values: Floats) -> Floats:
    count = len(values)
    other = study.on_columns(values.T)
    information = other.information(np.zeros(count), np.arange(count))
    return np.asarray(information * np.outer(other.varies, other.varies))
