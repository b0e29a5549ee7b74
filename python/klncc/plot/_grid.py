"""Putting a grid of settings on an axis."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter

from klncc._data import settings
from klncc._data.column import Floats
from klncc.errors import DataError
from klncc.plot._canvas import label
from klncc.plot._ticks import Spaced, log_ticks

_SYMBOLS = {"lam": "λ", "tau": "τ", "alpha": "α", "eta": "η"}
MOST_TICKS = 8


def names(table: pd.DataFrame) -> list[str]:
    """The columns of a grid that are settings."""
    return [name for name in table.columns if name in _SYMBOLS or name.startswith("eta_")]


def varying(table: pd.DataFrame) -> list[str]:
    """The settings that take several values, with λ first."""
    return sorted(
        (n for n in names(table) if table[n].nunique() > 1), key=lambda name: name != "lam"
    )


def choose(name: str | None, argument: str, choices: list[str]) -> str:
    if not choices:
        raise DataError("Too few settings vary for this plot. Give lam, eta or tau several values.")
    return choices[0] if name is None else settings.choice(name, argument, choices)


def symbol(name: str) -> str:
    return _SYMBOLS.get(name) or f"η for {label(name.removeprefix('eta_'))}"


def place(ax: Axes, name: str, values: Floats) -> Floats:
    """Label the x axis, and return the values' positions along it."""
    if name == "lam" and values.min() > 0:
        ax.set(xscale="log", xlabel=symbol(name))
        log_ticks(ax.xaxis)
        return values
    # These grids run from 0 to 1 or to infinity in uneven steps, so each value gets equal room.
    levels, positions = np.unique(values, return_inverse=True)
    mark(ax.xaxis, name, levels)
    return positions.astype(np.float64)


def mark(axis: Axis, name: str, levels: Floats) -> None:
    """Ticks for sorted values that stand at 0, 1, 2 and so on. Both ends always have one."""
    texts = [*map(_number, levels)]
    axis.set_major_locator(Spaced(axis, lambda: _every_nth(len(texts)), lambda k: texts[round(k)]))
    axis.set_major_formatter(
        FuncFormatter(lambda k, _: texts[min(max(round(k), 0), len(texts) - 1)])
    )
    axis.set_label_text(symbol(name))


def _every_nth(count: int) -> Iterator[Floats]:
    for step in range(-(-count // MOST_TICKS), count + 1):
        ticks = np.arange(0.0, count, step)
        yield np.r_[ticks[: max(len(ticks) - 1, 1)], count - 1] if count > 1 else ticks


def describe(row: pd.Series[float], shown: list[str]) -> str:
    return ", ".join(f"{symbol(name)} = {_number(row[name])}" for name in shown)


def _number(value: float | str) -> str:
    if isinstance(value, str):
        return value
    digits = 4 if 0.99 < value < 1 else 3
    return "∞" if value == np.inf else f"{value:.{digits}g}"
