"""Absolute risk from a baseline hazard and a linear predictor."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from klncc._data import Labelled
from klncc._data.column import Codes, Floats, listing
from klncc._data.matrix import dense
from klncc._data.outcome import tie_tolerance
from klncc._design.design import rows_by
from klncc._inference.baseline import Baseline, Curve
from klncc.errors import DataError, warn

_AT_ONCE = 2**18  # entries of the new rows that are dense at a time


class Errors(NamedTuple):
    """What intervals need of a fit and of the new rows, by the columns of `x`."""

    x: Any  # dense, or sparse by rows
    cov: Floats
    assisted: tuple[Floats, Floats] | None = None  # the `shift` and `shared` of an `Assistance`


class Cause(NamedTuple):
    """A fit's hazard for the new rows."""

    baseline: Baseline
    linear: Floats
    stratum: Codes
    errors: Errors | None = None

    def delta(self, rows: Codes, scale: Floats | float, moves: Floats) -> Floats:
        """The delta method for what has the gradient scale · (x − origin) − moves in β.

        `moves` is columns × times, or rows × columns × 1 if each row has its own. The result is the
        variance, the shift and the shared variance, each as rows × times.
        """
        found = np.zeros((3, len(rows), moves.shape[-1]))
        if self.errors is None:
            return found
        x = scale * (dense(self.errors.x[rows]) - self.baseline.origin)

        def form(matrix: Floats) -> Floats:
            scaled = x @ matrix
            cross = scaled @ moves if moves.ndim == 2 else (scaled[:, None] @ moves)[:, 0]
            own = np.einsum("ij,ij->i", scaled, x)[:, None]
            return np.asarray(own - 2 * cross + (moves * (matrix @ moves)).sum(axis=-2))

        found[0] = form(self.errors.cov)
        if self.errors.assisted is not None:
            shift, shared = self.errors.assisted
            found[1:] = (x @ shift)[:, None] - shift @ moves, form(shared)
        return found


def stratum_codes(baseline: Baseline, strata: Labelled) -> Codes:
    """Each new row's place among the baseline's strata, or −1 where it has none."""
    known = {label: k for k, label in enumerate(baseline.labels)}
    if unseen := [label for label in strata.labels if label not in known]:
        raise DataError(
            f"There is no baseline hazard for the stratum {listing(unseen)}. The fit has "
            f"{listing(baseline.labels)}."
        )
    return np.array([*(known[label] for label in strata.labels), -1], dtype=np.int64)[strata.codes]


def warn_outside_follow_up(baseline: Baseline, start: Floats | None, times: Floats) -> None:
    if times.max() > (end := max(curve.end + slack(curve) for curve in baseline.curves if curve)):
        warn(
            f"The data end at about time {end:g}, so the risk by {times.max():g} is unknown (NaN)."
        )
    first = min(curve.start - slack(curve) for curve in baseline.curves if curve)
    if start is not None and (early := start[start < first]).size:
        warn(
            f"The data begin at about time {first:g}, so the risk from {early.min():g} is unknown "
            "(NaN)."
        )


def cumulative_hazard(cause: Cause, times: Floats) -> Floats:
    """Rows × times. NaN where a row's stratum has no follow-up."""
    baseline, linear, stratum, _ = cause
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


def log_hazard_errors(cause: Cause, times: Floats) -> Floats:
    """`Cause.delta` for the log cumulative hazard, with the baseline's own variance added."""
    found = np.full((3, len(cause.linear), len(times)), np.nan)
    step = _AT_ONCE // (len(cause.baseline.origin) + 1) + 1
    for rows in rows_by(cause.stratum):
        curve = curve_of(cause.baseline, cause.stratum[rows[0]])
        at = curve.time.searchsorted(times + slack(curve), "right")
        hazard = np.where(curve.hazard[at] > 0, curve.hazard[at], np.inf)
        for block in np.split(rows, range(step, len(rows), step)):
            errors = cause.delta(block, 1, curve.slope[:, at] / hazard)
            errors[0] += curve.variance[at] / hazard**2
            found[:, block] = errors
    return found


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
