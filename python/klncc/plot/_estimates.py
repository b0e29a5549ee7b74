"""Plots of one fit: its ratios and its absolute risks."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from klncc._data import match_names, settings, suggestion
from klncc._data.column import Array
from klncc._inference.intervals import Contrasts
from klncc._types import ColumnLike, MatrixLike
from klncc.errors import DataError
from klncc.plot._canvas import GREY, axes, label, legend, require
from klncc.results.fit import Fit

MOST_NAMED_CURVES = 10
LARGEST_LOG_RATIO = 100  # beyond it a log axis overflows
_STYLES = {"internal": ("0.45", "o"), "borrowed": ("C0", "D")}
_EXTERNAL_COLOURS = ("C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")


def forest(
    fit: Fit,
    columns: Sequence[str] | None = None,
    *,
    level: float = 0.95,
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Plot a fit's odds or hazard ratios, with their intervals.

    A fit that borrows stands beside the target's own estimate and its external models'. An external
    model has intervals if it has a ``cov``, and no points if it is a bare score. A penalised fit
    has no intervals of its own.

    Parameters
    ----------
    fit : Fit
        A fit that converged.
    columns : sequence of str, optional
        The coefficients to show. By default the ``top`` largest, in the model's order.
    level : float, default 0.95
        The intervals' confidence level.
    top : int, default 20
        How many coefficients to show if ``columns`` is not given.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import klncc
    >>> gbsg = klncc.datasets.load_gbsg()
    >>> model = klncc.CoxModel.from_formula("Surv(rfstime, status) ~ hormon + grade", gbsg)
    >>> klncc.plot.forest(model.fit()).get_xlabel()
    'Hazard ratio, with 95% interval'
    """
    require(fit, Fit, "fit")
    if not fit.converged:
        raise DataError("The fit has no finite estimate to plot. Use firth=True or a penalty.")
    shown = _largest(fit, top) if columns is None else _named(fit, columns)
    estimate = fit._estimate
    series = {name: Contrasts(*pair) for name, pair in estimate.report.beside.items()}
    series["borrowed"] = estimate.coefficients()
    ax = axes(ax, 1.3 + len(shown) * max(0.36, 0.15 * len(series)))
    ax.axvline(1, color="0.3", linewidth=0.6)
    for row in range(0, len(shown), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.96", linewidth=0, zorder=0)
    entries, colours = [], cycle(_EXTERNAL_COLOURS)
    for k, (name, contrasts) in enumerate(series.items()):
        y = np.arange(len(shown)) + (k - (len(series) - 1) / 2) * 0.7 / len(series)
        logs = np.array([contrasts.estimate, *contrasts.limits(level)])[:, shown]
        ratio, lower, upper = np.exp(logs.clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO))
        colour, marker = _STYLES.get(name) or (next(colours), "s")
        ax.hlines(y, lower, upper, color=colour, linewidth=1.4)
        entries.append((ax.plot(ratio, y, marker, color=colour, markersize=5)[0], name))
    ax.set_yticks(range(len(shown)), [label(estimate.labels[j]) for j in shown], fontsize="small")
    ax.set_ylim(len(shown) - 0.5, -0.5)
    _ratio_axis(ax)
    interval = "" if fit.lam else f", with {100 * level:g}% interval"
    ax.set_xlabel(f"{estimate.effect.capitalize()}{interval}")
    if columns is None and len(shown) < len(estimate.labels):
        ax.set_title(f"The {len(shown)} largest of {len(estimate.labels):,} coefficients")
    legend(ax, entries if len(entries) > 1 else [])
    return ax


def risk_curves(
    fit: Fit,
    new_data: MatrixLike,
    times: ColumnLike | None = None,
    *,
    level: float | None = 0.95,
    ax: Axes | None = None,
    **rows: ColumnLike | None,
) -> Axes:
    """Plot each row's absolute risk over time.

    Up to ten rows are named by their index, and have pointwise bands if the fit has standard
    errors. More rows are drawn in grey. Competing risks are ignored.

    Parameters
    ----------
    fit : Fit
        A fit that can predict absolute risk.
    new_data : table or array
        The rows to predict for, as in `Fit.predict_risk`.
    times : sequence of float, optional
        Where to compute the risk. By default at the event times, up to the last.
    level : float or None, default 0.95
        The bands' confidence level. None draws no bands.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    **rows
        The new rows' ``strata`` and ``offset``, passed on to `Fit.predict_risk`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import klncc
    >>> gbsg = klncc.datasets.load_gbsg()
    >>> model = klncc.CoxModel.from_formula("Surv(rfstime, status) ~ hormon + grade", gbsg)
    >>> ax = klncc.plot.risk_curves(model.fit(), {"hormon": [0, 1], "grade": [2, 2]})
    >>> len(ax.lines)
    2
    """
    require(fit, Fit, "fit")
    if times is None:
        events = np.unique(fit.baseline_hazard()["time"])
        times = np.r_[min(0, events[0]), events[:: -(-len(events) // 1000)], events[-1]]
    times = np.unique(settings.grid(times, "times"))
    risk = fit.predict_risk(new_data, times, **rows)
    ax = axes(ax)
    few = len(risk) <= MOST_NAMED_CURVES
    style: dict[str, Any] = {} if few else {"color": GREY, "linewidth": 0.6}
    lines = ax.plot(times, risk.to_numpy().T, drawstyle="steps-post", **style)
    if few and level is not None and fit._estimate.cov is not None:
        limits = (limit.to_numpy() for limit in fit.risk_interval(new_data, times, level, **rows))
        for line, lower, upper in zip(lines, *limits, strict=True):
            colour = line.get_color()
            ax.fill_between(times, lower, upper, step="post", color=colour, alpha=0.15, linewidth=0)
    legend(ax, zip(lines, risk.index, strict=True) if few else [])
    ax.set(xlabel="Time", ylabel="Absolute risk", ylim=(0, None))
    return ax


def _largest(fit: Fit, top: int) -> Array:
    size = np.nan_to_num(np.abs(fit._estimate.coef), nan=-1)
    count = settings.whole(top, "top", 1)
    if fit.lam:
        count = min(count, int(np.count_nonzero(size > 0)) or count)
    return np.sort(np.argsort(-size, kind="stable")[:count])


def _named(fit: Fit, columns: Sequence[str]) -> Array:
    names, known = (
        [columns] if isinstance(columns, str) else list(columns),
        fit._estimate.columns.names,
    )
    if not names:
        raise DataError("columns is empty. Name at least one.")
    places = match_names(names, known, "columns")
    for name, place in zip(names, places, strict=True):
        if place is None:
            raise DataError(f"The fit has no column {name!r}. {suggestion(str(name), known)}")
    return np.array(places)


def _ratio_axis(ax: Axes) -> None:
    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = (1, 2, 5) if decades < 3 else (1,)
    ax.xaxis.set_major_locator(MaxNLocator(6) if decades < 0.8 else LogLocator(subs=steps))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
