"""Each person's state at the horizon, and the weight that makes up for censoring."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from klncc._data.column import Array, Floats, Mask
from klncc.errors import DataError

# Those who are censored at the horizon itself are known to be event-free. They count as that when
# they are more than this share of those who go on, as when a study ends there by design.
_ENDS_BY_DESIGN = 0.05


class Outcomes(NamedTuple):
    event: Mask  # by the horizon
    competing: Mask
    weight: Floats  # 1/G, the inverse chance of being uncensored so long; 0 if the state is unknown

    @staticmethod
    def at(horizon: float, time: Floats, event: Mask, competing: Mask) -> Outcomes:
        """G is the reverse Kaplan-Meier curve. At tied times, events come before censoring."""
        ended, beyond = (event | competing) & (time <= horizon), time > horizon
        if np.count_nonzero(last := (time == horizon) & ~ended) > _ENDS_BY_DESIGN * beyond.sum():
            beyond |= last
        if not beyond.any() or not (event & ended).any():
            raise DataError(
                f"The horizon {horizon:g} must lie between the first event, at "
                f"{time[event].min(initial=np.inf):g}, and the end of follow-up, at {time.max():g}."
            )
        times, censored = np.unique(time[~ended & ~beyond], return_counts=True)
        order = np.argsort(time[ended])
        endings = time[ended][order]
        later = beyond.sum() + len(endings) - np.searchsorted(endings, times, "right")
        uncensored = np.r_[1, np.cumprod(1 - censored / (later + censored[::-1].cumsum()[::-1]))]
        weight = beyond / uncensored[-1]
        weight[np.flatnonzero(ended)[order]] = 1 / uncensored[np.searchsorted(times, endings)]
        return Outcomes(event & ended, competing & ended & ~event, weight)

    def take(self, people: Array) -> Outcomes:
        return Outcomes(self.event[people], self.competing[people], self.weight[people])
