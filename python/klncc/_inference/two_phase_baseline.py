"""The errors of a baseline hazard when a parent cohort is borrowed from.

With one phase, the jumps are independent of each other and of β's estimate. Here they are neither.
"""

from __future__ import annotations

import numpy as np

from klncc._data.column import Codes, Floats
from klncc._design.design import Jumps
from klncc._design.study import Study
from klncc._inference.baseline import Baseline, Curve, even_cuts
from klncc._inference.residuals import score_residuals

# Each time costs a pass over the rows. Beyond this many rows × events, errors are exact at times
# whose counts of events are 2% apart, and interpolated between.
_MOST_EXACT, _SPACING = 20_000_000, 1.02
_AT_ONCE = 64  # times
_SEGMENTS = 16  # of a curve, for risks that start late or allow for competing events


def with_two_phase_errors(baseline: Baseline, study: Study, coef: Floats, cov: Floats) -> Baseline:
    """The part of a curve's error that β's predicts moves into its slope. `cov` is β's."""
    design, columns = study.design, np.flatnonzero(np.isfinite(cov.diagonal()))
    linear = study.times(coef) + (0 if design.offset is None else design.offset)
    risk, scores = np.exp(linear - baseline.centre), score_residuals(study, coef, columns)
    scores *= (unit := 1 / np.sqrt(study.variances[columns].clip(1e-200)))[:, None]
    # β's error is H⁻¹U, so the slopes on it are H Var(U)⁻¹ Cov(U, hazard).
    precision = np.linalg.pinv(design.variance_of_total(scores), 1e-12)
    to_slopes, cov = (
        study.information(coef, columns) * unit @ precision,
        cov[np.ix_(columns, columns)],
    )

    def corrected(curve: Curve, stratum: int) -> Curve:
        at = _exact_times(len(curve.time), study.rows * design.events)
        jumps = Jumps(stratum, curve.time, np.diff(curve.hazard), np.diff(curve.variance))
        chunks = np.array_split(curve.time[at - 1], -(-len(at) // _AT_ONCE))
        errors = (design.hazard_variance(jumps, risk, times, scores) for times in chunks)
        parts = [np.vstack([own.diagonal(), cross]) for own, cross in errors]
        known, at = np.insert(np.hstack(parts), 0, 0, axis=1), np.r_[0, at]
        # The variance keeps step with that of independent jumps, and the slopes with the hazard.
        variance, slope = (
            np.interp(curve.variance, curve.variance[at], known[0]),
            curve.slope.copy(),
        )
        slopes = [np.interp(curve.hazard, curve.hazard[at], row) for row in to_slopes @ known[1:]]
        moved = np.reshape(slopes, (len(columns), len(variance)))
        slope[columns] -= moved
        variance = (variance - (moved * (cov @ moved)).sum(0)).clip(0)

        cuts = even_cuts(len(curve.time), min(_SEGMENTS, len(curve.time)))[1:]
        joint = design.hazard_variance(jumps, risk, curve.time[cuts - 1], scores)[0]
        joint = joint - moved[:, cuts].T @ cov @ moved[:, cuts]
        covariance = np.diff(np.diff(joint, axis=0, prepend=0), axis=1, prepend=0)
        return curve._replace(variance=variance, slope=slope, covariance=covariance)

    curves = [corrected(c, k) if c and len(c.time) else c for k, c in enumerate(baseline.curves)]
    return baseline._replace(curves=curves)


def _exact_times(count: int, cost: int) -> Codes:
    """From 1 to `count`."""
    if cost <= _MOST_EXACT:
        return np.arange(1, count + 1)
    powers = _SPACING ** np.arange(np.log(count) / np.log(_SPACING))
    return np.unique(np.r_[powers.astype(np.int64), count])
