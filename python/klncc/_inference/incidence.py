"""Cumulative incidence over a window of time, when another event can come first.

With a and b a person's steps of the two cause-specific hazards, and h = a + b,

    F = Σ S a (1 − exp(−h))/h      S = exp(−Σ of the earlier h)

which stays below 1, and is 1 − exp(−Σ a) if b = 0. Errors come from the delta method.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from klncc._data.column import Codes, Floats
from klncc._design.design import rows_by
from klncc._inference.baseline import Curve
from klncc._inference.risk import Cause, curve_of, slack

# A person's cost is the number of steps. With more than the first figure, they are summed in so
# many runs, each corrected for the order of its steps. That is exact to about 1e-6 of the risk.
_MOST_STEPS, _RUNS = 2000, 256
_AT_ONCE = 2**17  # rows × steps


class Rates(NamedTuple):
    """A known hazard, by its integral at the ends of intervals within which it is constant."""

    time: Floats
    hazard: Floats


class Incidence(NamedTuple):
    """Rows × times. The last three are on the scale of the risk, or zero with no `errors`."""

    risk: Floats
    variance: Floats
    shift: Floats
    shared: Floats


def incidence(
    event: Cause, competing: Cause | Rates | None, start: Floats | None, end: Floats
) -> Incidence:
    """The window is (start, end]. `start` is by row, and `end` is rows (or 1) × times."""
    count = len(event.linear)
    found = np.full((4, count, end.shape[1]), np.nan)
    end = np.broadcast_to(end, found.shape[1:])
    causes = [event, competing] if isinstance(competing, Cause) else [event]
    for rows in rows_by(*(cause.stratum for cause in causes)):
        curves = [curve_of(cause.baseline, cause.stratum[rows[0]]) for cause in causes]
        path = _Path(curves, competing if isinstance(competing, Rates) else None)
        width = max(len(cause.baseline.origin) for cause in causes) + 1 if event.errors else 1
        step = _AT_ONCE // (len(path.edges) * width) + 1
        for block in np.split(rows, range(step, len(rows), step)):
            for k in range(end.shape[1]):
                window = None if start is None else start[block], end[block, k]
                found[:, block, k] = path.integrate(causes, block, *window)
    return Incidence(*found)


class _Path:
    """Both baselines at common nodes. Node 0 is before every step, and `edges` are those in use."""

    def __init__(self, curves: list[Curve], rates: Rates | None) -> None:
        self.curves, self.rates = curves, rates
        self.time = np.unique(np.concatenate([curve.time for curve in curves]))
        if rates is None:
            self.places = [np.r_[0, np.searchsorted(c.time, self.time, "right")] for c in curves]
            b = curves[1].hazard[self.places[1]] if curves[1:] else np.zeros(len(self.time) + 1)
        else:  # A rate acts between the event's steps, so each gets a node just before it.
            self.places = [np.arange(2 * len(self.time) + 1) // 2]
            b, self.time = np.r_[0, np.interp(self.time, *rates).repeat(2)], self.time.repeat(2)
        self.a, self.b = curves[0].hazard[self.places[0]], b
        self.area = np.r_[0, (np.diff(self.a) * (b[1:] + b[:-1]) / 2).cumsum()]  # ∫ b da
        runs = len(self.time) if len(self.time) <= _MOST_STEPS else _RUNS
        edges = [np.linspace(0, len(self.time), 1 + (runs if b[-1] else 1)).round().astype(int)]
        edges += [np.searchsorted(p, c.segments) for p, c in zip(self.places, curves, strict=True)]
        self.edges = np.unique(np.r_[0, np.concatenate(edges)])

    def integrate(
        self, causes: list[Cause], rows: Codes, start: Floats | None, end: Floats
    ) -> Floats:
        """The parts of an `Incidence`, for some rows and one time each."""
        tolerance, known = slack(self.curves[0]), np.ones(len(rows), dtype=bool)
        for curve in self.curves:
            first = end if start is None else start
            known &= (
                (curve.start - tolerance <= first) & (first <= end) & (end <= curve.end + tolerance)
            )
        if (end == end[0]).all() and (start is None or (start == start[0]).all()):
            start, end = None if start is None else start[:1], end[:1]
        low = (
            0 if start is None else np.searchsorted(self.time, start + tolerance, "right")[:, None]
        )
        node = np.clip(
            self.edges, low, np.searchsorted(self.time, end + tolerance, "right")[:, None]
        )
        a, b = self.a[node], self.b[node]
        if self.rates is not None:
            since = np.array([self.curves[0].beginning]) if start is None else start
            b = np.maximum(b, np.interp(since, *self.rates)[:, None])
        risks = [np.exp(cause.linear[rows, None] - cause.baseline.centre) for cause in causes]
        ours, theirs = risks[0], risks[1] if risks[1:] else 1.0
        da, db = np.diff(a), np.diff(b)
        # How much more of the other hazard precedes a run's events than if it were spread evenly.
        early = (np.diff(self.area[node]) - b[:, :-1] * da) / np.where(da > 0, da, np.inf) - db / 2
        alive = np.exp(
            -ours * (a - a[:, :1])[:, :-1] - theirs * ((b - b[:, :1])[:, :-1] + early * (da > 0))
        )
        own, both = ours * da, ours * da + theirs * db
        share = exprel(-both)
        steps = alive * own * share
        parts = np.zeros((4, len(rows)))
        parts[0] = steps.sum(axis=1)
        if causes[0].errors:
            # The derivatives of F in a step of the competing hazard, and in one of its own.
            bend = np.where(both > 1e-8, (np.exp(-both) - share) / np.maximum(both, 1e-8), -0.5)
            competing = alive * own * bend - (parts[0, :, None] - steps.cumsum(axis=1))
            slopes = (competing + alive * share) * ours, competing * theirs
            for k, cause in enumerate(causes):
                parts[1:] += self._errors(k, cause, rows, node, slopes[k])
        return np.where(known, parts, np.nan)

    def _errors(self, k: int, cause: Cause, rows: Codes, node: Codes, slope: Floats) -> Floats:
        """`slope` is the risk's derivative in each step of the baseline."""
        curve, place = self.curves[k], self.places[k][node]
        jumps = np.diff(curve.hazard[place])
        moves = (slope[:, None] @ np.diff(curve.slope.T[place], axis=1)).swapaxes(1, 2)
        errors = cause.delta(rows, (slope * jumps).sum(axis=1, keepdims=True), moves)[..., 0]
        if not len(curve.covariance):
            errors[0] += (slope**2 * np.diff(curve.variance[place])).sum(axis=1)
        else:  # Jumps are taken as independent only within a segment.
            segment = np.searchsorted(curve.segments, self.places[k][self.edges[1:]]) - 1
            member, own = np.eye(len(curve.covariance))[segment], curve.covariance.diagonal()
            mean = (slope * jumps) @ member / np.diff(curve.hazard[curve.segments])
            errors[0] += (mean @ (curve.covariance - np.diag(own)) * mean).sum(axis=1)
            # A segment's variance is shared among its jumps by their squares.
            squares = np.r_[0, (np.diff(curve.hazard) ** 2).cumsum()]
            shares = (slope**2 * np.diff(squares[place])) @ member
            errors[0] += shares @ (own / np.diff(squares[curve.segments]))
        return errors
