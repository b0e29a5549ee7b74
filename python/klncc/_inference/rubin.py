"""Rubin's rules for multiple imputation, with degrees of freedom for small samples.

Barnard and Rubin (1999) give those of one contrast. The test of several is D1 of Li, Raghunathan
and Rubin (1991), with the degrees of freedom of Reiter (2007).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from klncc._core import invert
from klncc._data.column import Floats
from klncc._inference.hypotheses import quadratic_form
from klncc._storage import stored


@stored("imputations")
class Imputations(NamedTuple):
    """What pooled inference needs beside the total covariance."""

    number: int
    between: Floats  # the part of the total covariance that imputing adds
    complete_df: float  # of a fit with nothing missing

    def degrees_of_freedom(self, between: Floats, total: Floats) -> Floats:
        """From these two variances of each contrast."""
        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.where(total > 0, between / total, 0)
            observed = self._ceiling * (1 - share)
            return np.asarray(1 / (share**2 / (self.number - 1) + 1 / observed))

    def joint_test(self, values: Floats, between: Floats, total: Floats) -> tuple[float, float]:
        """The F statistic for contrasts that are all zero, and its second degrees of freedom."""
        count, within = len(values), total - between
        if np.isnan(statistic := quadratic_form(values, within)):
            return np.nan, np.nan
        increase = float(np.trace(between @ invert(within))) / count
        statistic /= count * (1 + increase)
        if count == 1:
            return statistic, float(self.degrees_of_freedom(between, total)[0, 0])
        return statistic, self._joint_df(count, increase)

    @property
    def _ceiling(self) -> float:
        return self.complete_df * (self.complete_df + 1) / (self.complete_df + 3)

    def _joint_df(self, count: int, increase: float) -> float:
        t, ceiling = count * (self.number - 1), self._ceiling
        a = increase * t / max(t - 2, 1)
        b, c = ceiling - 2 * (1 + a), ceiling - 4 * (1 + a)
        if t <= 4 or c <= 0:
            # Reiter's expansion fails, so the large-sample value is bounded as for one contrast.
            share = increase / (1 + increase)
            return 1 / (2 * share**2 / (t * (1 + 1 / count)) + 1 / (ceiling * (1 - share)))
        terms = b / ((1 + a) ** 2 * c) + (8 * b / c + 4) / ((1 + a) * c)
        terms += 4 / (b * c) + 16 * b / c**3 + 8 / c**2
        return 4 + 1 / (1 / c + a**2 * terms / (t - 4))


def between_covariance(first: Floats, second: Floats) -> Floats:
    """(1 + 1/m) times the symmetric part of the covariance of two imputations × columns arrays."""
    m = len(first)
    product = (first - first.mean(axis=0)).T @ (second - second.mean(axis=0))
    return np.asarray((product + product.T) / 2 * (1 + 1 / m) / (m - 1))
