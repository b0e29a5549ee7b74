"""Absolute risk from a baseline hazard and a linear predictor."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from klncc._data import Labelled
from klncc._data.column import Codes, Floats, listing
from klncc._data.outcome import tie_tolerance
from klncc._inference.baseline import Baseline, Curve
from klncc.errors import DataError, warn


def stratum_codes(baseline: Baseline, strata: Labelled) -> Codes:
    """Each new row's place among the baseline's strata, or −1 where it has none."""
    known = {label: k for k, label in enumerate(baseline.labels)}
    if unseen := [label for label in strata.labels if label not in known]:
        raise DataError(
            f"There is no baseline hazard for the stratum {listing(unseen)}. The fit has "
            f"{listing(baseline.labels)}."
        )
    return np.array([*(known[label] for label in strata.labels), -1], dtype=np.int64)[strata.codes]


def cumulative_hazard(baseline: Baseline, linear: Floats, stratum: Codes, times: Floats) -> Floats:
    """Rows × times. NaN where a row's stratum has no follow-up."""
    if times.max() > (end := max(curve.end + _slack(curve) for curve in baseline.curves if curve)):
        warn(
            f"The data end at about time {end:g}, so the risk by {times.max():g} is unknown (NaN)."
        )
    hazard = np.full((len(linear), len(times)), np.nan)
    for rows, curve, at in _by_stratum(baseline, stratum, times):
        followed = (times >= curve.start - _slack(curve)) & (times <= curve.end + _slack(curve))
        steps = np.where(followed, curve.hazard[at], np.nan)
        hazard[rows] = np.exp(linear[rows, None] - baseline.centre) * steps
    return hazard


def log_hazard_errors(
    baseline: Baseline, x: Floats, cov: Floats, stratum: Codes, times: Floats
) -> Floats:
    """The standard error of the log cumulative hazard, from the baseline's error and from β's."""
    x = x - baseline.origin
    scaled = x @ cov
    own = np.einsum("ij,ij->i", scaled, x)
    variance = np.full((len(x), len(times)), np.nan)
    for rows, curve, at in _by_stratum(baseline, stratum, times):
        hazard = np.where(curve.hazard[at] > 0, curve.hazard[at], np.inf)
        mean = curve.slope[:, at] / hazard
        shared = curve.variance[at] / hazard**2 + np.einsum("jt,jt->t", mean, cov @ mean)
        variance[rows] = own[rows, None] - 2 * scaled[rows] @ mean + shared
    return np.asarray(np.sqrt(np.maximum(variance, 0)))


def _by_stratum(
    baseline: Baseline, stratum: Codes, times: Floats
) -> Iterator[tuple[Codes, Curve, Codes]]:
    order = np.argsort(stratum, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1):
        if not len(rows) or stratum[rows[0]] < 0:
            continue
        curve = baseline.curves[stratum[rows[0]]]
        if curve is None:
            raise DataError(
                f"Every case in the stratum {listing([baseline.labels[stratum[rows[0]]]])} was "
                "lost to missing values, so its risk cannot be estimated."
            )
        yield rows, curve, np.searchsorted(curve.time, times + _slack(curve), side="right")


def _slack(curve: Curve) -> float:
    """A time that differs from one in the data only by rounding is that time."""
    return tie_tolerance(curve.time) if len(curve.time) else 0.0
