"""Ticks whose labels never overlap, however small the panel is when it is drawn."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullFormatter

from klncc._data.column import Floats

_CHARACTER, _GAP, _LINE = 0.62, 0.8, 1.8  # in units of the font's size


class Spaced(Locator):
    """The first choice of ticks that has room for its labels, or else the last."""

    def __init__(
        self, axis: Axis, choices: Callable[[], Iterable[Floats]], text: Callable[[float], str]
    ) -> None:
        self._axis, self._choices, self._text = axis, choices, text

    def __call__(self) -> Sequence[float]:
        axis = self._axis
        across = axis is axis.axes.xaxis
        size = float(axis.majorTicks[0].label1.get_fontsize()) * axis.axes.figure.dpi / 72
        ticks = np.zeros(0)
        for ticks in self._choices():
            places = axis.axes.transData.transform(np.c_[ticks, ticks])[:, int(not across)]
            room = np.array(
                [_CHARACTER * len(self._text(t)) + _GAP if across else _LINE for t in ticks]
            )
            if (np.abs(np.diff(places)) >= size * (room[1:] + room[:-1]) / 2).all():
                break
        return list(ticks.tolist())


def log_ticks(axis: Axis) -> None:
    """Plain numbers on a log scale."""
    axis.set_major_locator(Spaced(axis, partial(_round_numbers, axis), _plain))
    axis.set_major_formatter(FuncFormatter(_plain))
    axis.set_minor_formatter(NullFormatter())


def _plain(value: float, place: int | None = None) -> str:
    return f"{value:g}"


def _round_numbers(axis: Axis) -> Iterator[Floats]:
    low, high = sorted(axis.get_view_interval())
    powers = np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    choices = [np.outer(10.0**powers, steps).ravel() for steps in ((1, 2, 5), (1, 3))]
    choices += [10.0 ** powers[powers % step == 0] for step in (1, 2, 3, 5, 10, 20, 50)]
    if high < 6 * low:
        even = (MaxNLocator(count, steps=[1, 2, 5, 10]) for count in (10, 6, 4, 3, 2))
        choices = [np.asarray(each.tick_values(low, high)) for each in even] + choices
    within = [ticks[(ticks >= low) & (ticks <= high)] for ticks in choices]
    finest = max(within, key=len)
    yield from (ticks for ticks in within if 2 < len(ticks) <= 10)
    yield from (ticks[[0, -1]] for ticks in (*reversed(within), finest) if len(ticks) > 1)
    yield finest[:1]
