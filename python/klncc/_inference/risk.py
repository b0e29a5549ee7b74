"""Absolute risk from a baseline hazard and a linear predictor."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from klncc._data import Labelled
from klncc._data.column import Codes, Floats, listing
from klncc._data.matrix import Matrix
from klncc._data.outcome import tie_tolerance
from klncc._inference.baseline import Baseline, Curve
from klncc.errors import DataError, warn

_AT_ONCE = 2**18  # entries of the new rows that are dense at a time


def stratum_codes(baseline: Baseline, strata: Labelled) -> Codes:
    """Each new row's place among the baseline's strata, or −1 where it has none."""
    known = {label: k for k, label in enumerate(baseline.labels)}
    if unseen := [label for label in strata.labels if label not in known]:
        raise DataError(
            f"There is no baseline hazard for the stratum {listing(unseen)}. The fit has "
            f"{listing(baseline.labels)}."
        )
    return np.array([*(known[label] for label in strata.labels), -1], dtype=np.int64)[strata.codes]


def warn_past_follow_up(baseline: Baseline, times: Floats) -> None:
    if times.max() > (end := max(curve.end + slack(curve) for curve in baseline.curves if curve)):
        warn(
            f"The data end at about time {end:g}, so the risk by {times.max():g} is unknown (NaN)."
        )


def warn_before_follow_up(baseline: Baseline, start: Floats) -> None:
    first = min(curve.start - slack(curve) for curve in baseline.curves if curve)
    if (early := start[start < first]).size:
        warn(
            f"The data begin at about time {first:g}, so the risk from {early.min():g} is unknown "
            "(NaN)."
        )


def cumulative_hazard(baseline: Baseline, linear: Floats, stratum: Codes, times: Floats) -> Floats:
    """Rows × times. NaN where a row's stratum has no follow-up."""
    # The last row is for the rows with no stratum.
    steps = np.full((len(baseline.curves) + 1, len(times)), np.nan)
    span = np.zeros((len(steps), 2))
    for k in np.unique(stratum[stratum >= 0]).tolist():
        curve = curve_of(baseline, k)
        margin = slack(curve)
        steps[k] = curve.hazard[curve.time.searchsorted(times + margin, "right")]
        span[k] = curve.start - margin, curve.end + margin
    steps[(times < span[:, :1]) | (times > span[:, 1:])] = np.nan
    return np.asarray(np.exp(linear[:, None] - baseline.centre) * steps[stratum])


class Gradient:
    """The derivative c of the log cumulative hazard in β. Each result is rows × times."""

    def __init__(self, baseline: Baseline, x: Matrix, stratum: Codes, times: Floats) -> None:
        self._x: Any = x if isinstance(x, np.ndarray) else x.tocsr()
        self._origin, self._shape, self._strata = baseline.origin, (x.shape[0], len(times)), []
        for rows, curve, at in _by_stratum(baseline, stratum, times):
            hazard = np.where(curve.hazard[at] > 0, curve.hazard[at], np.inf)
            self._strata.append((rows, curve.slope[:, at] / hazard, curve.variance[at] / hazard**2))

    def times(self, vector: Floats) -> Floats:
        """c'v."""
        return self._each(
            lambda rows, mean, _: (self._centred(rows) @ vector)[:, None] - vector @ mean
        )

    def form(self, matrix: Floats) -> Floats:
        """c'Mc."""

        def of_rows(rows: Codes, mean: Floats, _: Floats) -> Floats:
            x = self._centred(rows)
            scaled = x @ matrix
            own = np.einsum("ij,ij->i", scaled, x)[:, None]
            return np.asarray(own - 2 * scaled @ mean + (mean * (matrix @ mean)).sum(0))

        return self._each(of_rows)

    def baseline_variance(self) -> Floats:
        """The variance of the log cumulative hazard if β were known."""
        return self._each(lambda _, __, variance: variance)

    def _centred(self, rows: Codes) -> Floats:
        x = self._x[rows]
        return np.asarray((x if isinstance(x, np.ndarray) else x.toarray()) - self._origin)

    def _each(self, function: Callable[[Codes, Floats, Floats], Floats]) -> Floats:
        values, step = np.full(self._shape, np.nan), _AT_ONCE // (len(self._origin) + 1) + 1
        for rows, *parts in self._strata:
            for k in range(0, len(rows), step):
                values[rows[k : k + step]] = function(rows[k : k + step], *parts)
        return values


def _by_stratum(
    baseline: Baseline, stratum: Codes, times: Floats
) -> Iterator[tuple[Codes, Curve, Codes]]:
    order = np.argsort(stratum, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1):
        if not len(rows) or stratum[rows[0]] < 0:
            continue
        curve = curve_of(baseline, stratum[rows[0]])
        yield rows, curve, np.searchsorted(curve.time, times + slack(curve), side="right")


def curve_of(baseline: Baseline, stratum: int) -> Curve:
    if (curve := baseline.curves[stratum]) is None:
        raise DataError(
            f"Every case in the stratum {listing([baseline.labels[stratum]])} was lost to missing "
            "values, so its risk cannot be estimated."
        )
    return curve


def slack(curve: Curve) -> float:
    """A time that differs from one in the data only by rounding is that time."""
    return tie_tolerance(curve.time) if len(curve.time) else 0.0
