"""A table of population rates for a competing event."""

from __future__ import annotations

import numpy as np

from klncc._data.column import Floats, as_numbers
from klncc._data.frame import Frame
from klncc._data.inputs import finite_numbers
from klncc.errors import DataError

_NOBODY_LEFT = 20  # a cumulative hazard; a life table reaches about 10 by the age of 110


def read_rates(table: object, first: float, last: float) -> tuple[Floats, Floats]:
    """The ends of its intervals, and the cumulative hazard there. It must cover [first, last]."""
    frame = Frame.of(table)
    if frame is None or any(frame.find(name) is None for name in ("start", "stop", "rate")):
        raise DataError(
            "competing must be a Fit of the competing event, or a table of its rates with the "
            "columns start, stop and rate."
        )
    start, rate = (finite_numbers(frame.column(n), n, frame.rows) for n in ("start", "rate"))
    order = np.argsort(start)
    start, rate, stop = start[order], rate[order], as_numbers(frame.column("stop"), "stop")[order]
    if not len(rate) or not ((rate >= 0) & (stop > start)).all():
        raise DataError(
            "Each row of the rates needs a start before its stop, and a rate of 0 or more."
        )
    if (apart := ~np.isclose(stop[:-1], start[1:], rtol=1e-9, atol=0)).any():
        raise DataError(
            f"One row of the rates stops at {stop[apart.argmax()]:g}, and the next starts at "
            f"{start[apart.argmax() + 1]:g}. Each must start where the last stopped, so ages 50 to "
            "54 stop at 55. If there are rates for each sex or group, pass one group's at a time."
        )
    if first < start[0] or last > stop[-1]:
        raise DataError(
            f"The rates run from {start[0]:g} to {stop[-1]:g}, but the risk is wanted from "
            f"{first:g} to {last:g}. Give them on the fit's time scale and in its units, or "
            "pass start=."
        )
    ends = np.r_[start, max(min(stop[-1], last), start[-1])]
    hazard = np.r_[0, (rate * np.diff(ends)).cumsum()]
    if np.diff(np.interp([min(first, last), last], ends, hazard))[0] > _NOBODY_LEFT:
        raise DataError(
            f"With these rates nobody would live from {first:g} to {last:g}. Give them for one "
            "person and one unit of the fit's time: divide rates per 100,000 by 100,000, and "
            "yearly rates by 365.25 if time is in days."
        )
    return ends, hazard
