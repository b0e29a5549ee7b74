"""The baseline cumulative hazard, from the steps that a design gives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from klncc._data.column import Codes, Floats
from klncc._design.design import Steps
from klncc._design.study import Study
from klncc._inference.residuals import by_blocks
from klncc._storage import stored

_AT_ONCE = 2**18  # values, in each working array


@stored("hazard curve")
class Curve(NamedTuple):
    """One stratum's running sums. Each starts with a zero for the time before the first jump.

    The hazard's error is −slope times β's, plus an independent part that has `variance`.
    """

    time: Floats
    hazard: Floats
    variance: Floats
    slope: Floats  # columns × times: with one phase, Σ mean · jump
    start: float  # of follow-up, outside which the data say nothing
    end: float
    # With two phases the jumps are correlated. This is the covariance of their sums by `segments`.
    covariance: Floats = np.zeros((0, 0))

    @property
    def beginning(self) -> float:
        """Without late entry, follow-up is taken to begin at zero."""
        return self.start if np.isfinite(self.start) else float(self.time.min(initial=0))

    @property
    def segments(self) -> Codes:
        return even_cuts(len(self.time), len(self.covariance))


@stored("baseline")
class Baseline(NamedTuple):
    """It refers to a person with the linear predictor `centre` and the covariates `origin`."""

    labels: Sequence[Any]  # of the strata; [None] if there are none
    curves: Sequence[Curve | None]  # None for a stratum whose cases were all lost
    centre: float
    origin: Floats


def even_cuts(count: int, parts: int) -> Codes:
    """From 0 to `count`."""
    return np.arange(parts + 1) * count // max(parts, 1)


def estimate_baseline(study: Study, coef: Floats, with_slopes: bool) -> Baseline:
    """`with_slopes` adds what intervals need, which takes memory for events × columns."""
    design = study.design
    linear = study.times(coef) + (0 if design.offset is None else design.offset)
    centre, columns = float(np.median(linear)), np.arange(study.width if with_slopes else 0)
    origin = by_blocks(study, columns, lambda block: study.values(block).mean(axis=1))

    def steps_for(block: Codes) -> Steps:
        x = study.values(block) - origin[block, None]
        return design.baseline_steps(study.core, linear - centre, x)

    steps = steps_for(columns[:0])
    if with_slopes:
        steps = steps._replace(
            means=by_blocks(study, columns, lambda block: steps_for(block).means)
        )
    order = np.lexsort((steps.time, steps.stratum))
    cuts = np.searchsorted(steps.stratum[order], np.arange(len(steps.labels) + 1)).tolist()
    curves = [
        None if math.isnan(end) else _accumulate(steps, order[cuts[k] : cuts[k + 1]], start, end)
        for k, (start, end) in enumerate(steps.follow_up.tolist())
    ]
    return Baseline(list(steps.labels), curves, centre, origin)


def _accumulate(steps: Steps, own: Codes, start: float, end: float) -> Curve:
    time, hazard = steps.time[own], steps.hazard[own]
    last = np.concatenate((time[1:] != time[:-1], np.ones(min(len(time), 1), bool))).nonzero()[0]

    def running(values: Floats) -> Floats:
        sums = np.zeros((*values.shape[:-1], len(last) + 1))
        sums[..., 1:] = values.cumsum(-1).take(last, -1)
        return sums

    slope, step = np.empty((len(steps.means), len(last) + 1)), _AT_ONCE // (len(own) + 1) + 1
    for k in range(0, len(slope), step):
        slope[k : k + step] = running(steps.means[k : k + step, own] * hazard)
    return Curve(time[last], running(hazard), running(steps.variance[own]), slope, start, end)
