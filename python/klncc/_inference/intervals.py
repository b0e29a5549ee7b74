"""Intervals and p-values for contrasts: Wald's, and those that a lender assists.

An assisted test uses the target's own z statistic, but splits α unequally, with more on the side
where the lender lies. The split is independent of the statistic, so the level holds for any lender.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from klncc._data import settings
from klncc._data.column import Codes, Floats, Mask
from klncc._storage import stored

LEAST_SHARE = 0.15  # of α in either tail. It keeps the width within 0.88 to 1.06 of Wald's.
_STEEPNESS = 2.0  # the change in the share for each standard error that the lender lies to one side
_BISECTIONS = 45


@stored("assistance")
class Assistance(NamedTuple):
    """All that assisted intervals need beside the target's own covariance, by coefficient."""

    own: Floats  # the target's own estimate
    shift: Floats  # where the lenders lie from it
    shared: Floats  # the part of its covariance that also moves `shift`


class Contrasts(NamedTuple):
    """Arrays of one shape. Without `own`, the intervals are Wald's around `estimate`."""

    estimate: Floats
    se: Floats
    own: Floats | None = None
    shift: Floats | float = 0.0
    shared: Floats | float = 0.0
    df: Floats | None = None  # With it, the statistics have t distributions.

    @property
    def statistic(self) -> Floats:
        centre = self.estimate if self.own is None else self.own
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(np.isfinite(self.se), centre / self.se, np.nan)

    @property
    def p_value(self) -> Floats:
        """For zero."""
        z = self.statistic
        if self.own is None:
            return 2 * _tail(np.abs(z), self.df)
        share = _share(*self._in_errors(), z)
        p = np.minimum(_tail(z, self.df) / share, _tail(-z, self.df) / (1 - share))
        # Every interval reaches from the target's own estimate to the borrowed one.
        return np.where((self.estimate * self.own <= 0) & ~np.isnan(p), 1.0, p)

    def take(self, places: Codes) -> Contrasts:
        parts: list[Any] = [p[places] if isinstance(p, np.ndarray) else p for p in self]
        return Contrasts(*parts)

    def limits(self, level: float) -> tuple[Floats, Floats]:
        """An assisted interval is stretched, if need be, to hold the estimate."""
        lower, upper = self._unstretched(level)
        return np.minimum(lower, self.estimate), np.maximum(upper, self.estimate)

    def stretched(self, level: float) -> Mask:
        lower, upper = self._unstretched(level)
        return (self.estimate < lower) | (self.estimate > upper)

    def _unstretched(self, level: float) -> tuple[Floats, Floats]:
        z: Floats | float = normal_quantile(level)
        if self.own is None:
            z = z if self.df is None else _critical((1 - level) / 2, self.df)
            return self.estimate - z * self.se, self.estimate + z * self.se
        shift, shared = self._in_errors()
        below, above = (_distance(side * shift, shared, 1 - level, self.df) for side in (1, -1))
        return self.own - below * self.se, self.own + above * self.se

    def _in_errors(self) -> tuple[Floats, Floats]:
        se = np.where(self.se > 0, self.se, np.inf)
        return self.shift / se, np.clip(self.shared / se**2, 0, 1)


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return NormalDist().inv_cdf((1 + settings.number(level, "level", 0, 1, exclusive=True)) / 2)


def _tail(z: Floats, df: Floats | None) -> Floats:
    return np.asarray(ndtr(-z) if df is None else stdtr(df, -z))


def _critical(tail: float, df: Floats | None) -> Floats:
    return np.asarray(-ndtri(tail) if df is None else -stdtrit(df, tail))


def _share(shift: Floats, shared: Floats, z: Floats) -> Floats:
    """The share of α for rejecting, as too low, the value z errors below the estimate."""
    return np.clip(0.5 + _STEEPNESS * (shift + shared * z), LEAST_SHARE, 1 - LEAST_SHARE)


def _distance(shift: Floats, shared: Floats, alpha: float, df: Floats | None) -> Floats:
    """How many errors below the estimate the lower limit lies: the z with Φ(−z) = α · share(z)."""
    near, far = (
        np.full(shift.shape, _critical(alpha * s, df)) for s in (1 - LEAST_SHARE, LEAST_SHARE)
    )
    # Most limits are at one end of the range, where the share is clipped.
    found = np.where(_share(shift, shared, near) >= 1 - LEAST_SHARE, near, far)
    between = (found == far) & (_share(shift, shared, far) > LEAST_SHARE)
    shift, shared, near, far = (values[between] for values in (shift, shared, near, far))
    df = None if df is None else df[between]
    for _ in range(_BISECTIONS if len(shift) else 0):
        z = (near + far) / 2
        inside = _tail(z, df) > alpha * _share(shift, shared, z)
        near, far = np.where(inside, z, near), np.where(inside, far, z)
    found[between] = (near + far) / 2
    return found
