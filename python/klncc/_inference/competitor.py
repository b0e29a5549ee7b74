"""Signs that a fit cannot be of an event that competes with another fit's."""

from __future__ import annotations

import numpy as np

from klncc._data.column import Floats
from klncc._inference.baseline import Baseline
from klncc.errors import DataError

_OTHER_UNITS = 10  # a ratio of lengths of follow-up; months against years give 12
# Two events that shared every time by chance would be so crowded that few times had only one.
_LEAST_SINGLES = 20


def check_competitor(event: Baseline, competing: Baseline) -> None:
    (ours, our_counts), (theirs, their_counts) = _events(event), _events(competing)
    ends = [max(curve.end for curve in each.curves if curve) for each in (event, competing)]
    if ours[0] > ends[1] or theirs[0] > ends[0] or max(ends) > _OTHER_UNITS * min(ends) > 0:
        raise DataError(
            f"The fit's data run from about time {ours[0]:g} to {ends[0]:g}, and the competing "
            f"fit's from {theirs[0]:g} to {ends[1]:g}. Give both the same time scale and units. If "
            "they have them, censor the longer follow-up near the end of the shorter."
        )
    if not np.isin(ours, theirs).all():
        return
    singles = np.count_nonzero(their_counts[np.searchsorted(theirs, ours)] < 1.5)
    if singles >= max(_LEAST_SINGLES, len(ours) / 2) or np.array_equal(our_counts, their_counts):
        raise DataError(
            "The competing fit has an event whenever this fit has one, so it counts the event "
            "itself. Fit only what comes first and rules the event out, such as death from other "
            "causes, with follow-up censored at the event."
        )


def _events(baseline: Baseline) -> tuple[Floats, Floats]:
    """The distinct event times, and roughly how many events each has."""
    curves = [curve for curve in baseline.curves if curve]
    times, place = np.unique(np.concatenate([c.time for c in curves]), return_inverse=True)
    counts = [np.diff(c.hazard) ** 2 / np.diff(c.variance).clip(1e-200) for c in curves]
    return times, np.bincount(place, np.concatenate(counts))
