"""The plot of a ratio along one variable."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from klncc._data.column import Floats, as_numbers
from klncc._data.labels import level_text
from klncc._types import ColumnLike
from klncc.errors import DataError
from klncc.plot._canvas import axes, legend, ratio_label, require_converged
from klncc.plot._ticks import log_ticks
from klncc.results.analysis import Analysis
from klncc.results.contrast import default_reference, input_name
from klncc.results.estimate import Estimate
from klncc.results.fit import Fit
from klncc.results.margins import raw_column
from klncc.results.rows import Labels, Namer, named_fits

_WIDEST_BAND = np.log(20)  # The axis reaches no further than this beyond the curves.
_LARGEST_LOG = 100  # beyond it a log axis overflows
_MOST_MARKS = 2000
_MOST_POINTS = 10


def dose_response(
    fit: Fit | Mapping[str, Fit],
    variable: str,
    reference: float | None = None,
    *,
    values: ColumnLike | None = None,
    by: str | Mapping[str, ColumnLike] | None = None,
    labels: Labels | None = None,
    level: float = 0.95,
    rug: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot `Fit.curve` as a ratio, with its pointwise band and its reference.

    Parameters
    ----------
    fit : Fit or dict
        A fit that converged, or several by name. They share the first one's default reference.
    variable, reference, values, by, level
        As for `Fit.curve`. The variable must hold numbers.
    labels : dict, optional
        Your text for the variable, and for the levels of ``by``, as for `klncc.table`.
    rug : bool, default True
        Whether to mark the values of the cases along the top, and of the other rows along the
        bottom. They are the first fit's. A saved or pooled fit has none.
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
    >>> fit = klncc.CoxModel.from_formula("Surv(rfstime, status) ~ ns(age, 3)", gbsg).fit()
    >>> klncc.plot.dose_response(fit, "age", 50).get_ylabel()
    'Hazard ratio, with 95% interval'
    """
    namer = Namer(labels)
    fits = [(name, each) for name, several in named_fits(fit).items() for each in several]
    every = [each for _, each in fits]
    require_converged(every)
    first = every[0]
    column = input_name(first, variable, "variable")
    reference = default_reference(first, column) if reference is None else reference
    curves = []
    for name, each in fits:
        table = Fit(each).curve(column, reference, values=values, by=by, level=level)
        curves += _split(table, name, namer)
    ax = axes(ax)
    ax.axhline(1, color="0.3", linewidth=0.6)
    entries = [(_draw(ax, curve), name) for name, curve in curves]
    ax.plot(reference, 1, "o", color="black", markerfacecolor="white", markersize=5, zorder=3)
    ax.set(yscale="log", ylim=np.exp(_ends(pd.concat([curve for _, curve in curves]))))
    log_ticks(ax.yaxis)
    if rug:
        x = np.concatenate([curve.index for _, curve in curves])
        _rug(ax, first, column, x.min(), x.max())
    ax.set_xlabel(namer.text(column).replace("$", r"\$"))
    ax.set_ylabel(ratio_label(every, level, any(each.cov is not None for each in every)))
    legend(ax, entries if len(entries) > 1 else [])
    return ax


def _split(table: pd.DataFrame, name: str, namer: Namer) -> list[tuple[str, pd.DataFrame]]:
    """A curve for each subgroup, with its name."""
    *by, variable = map(str, table.index.names)
    if table.index.get_level_values(-1).dtype.kind not in "fiu":
        raise DataError(f"{variable!r} does not hold numbers. Use forest for a factor's ratios.")
    if not by:
        return [(name, table.sort_index())]
    curves = []
    for _, curve in table.groupby([*map(table.index.get_level_values, by)], sort=False):
        levels: Any = map(level_text, curve.index[0][:-1])
        parts = (
            namer.text(f"{namer.text(k)} = {v}", (k, v)) for k, v in zip(by, levels, strict=True)
        )
        along = curve.set_axis(curve.index.get_level_values(-1)).sort_index()
        curves.append((", ".join(filter(None, (name, *parts))), along))
    return curves


def _draw(ax: Axes, curve: pd.DataFrame) -> Line2D:
    logs = curve[["estimate", "lower", "upper"]].to_numpy().clip(-_LARGEST_LOG, _LARGEST_LOG)
    x, (ratio, lower, upper) = curve.index.to_numpy(), np.exp(logs).T
    (line,) = ax.plot(x, ratio, marker="o" if len(x) <= _MOST_POINTS else "", markersize=4)
    ax.fill_between(x, lower, upper, color=line.get_color(), alpha=0.15, linewidth=0)
    return line


def _ends(curves: pd.DataFrame) -> Floats:
    """The logs of the axis's ends, with room for the rugs."""
    middle, every = (
        np.r_[0, curves[c].to_numpy().ravel()] for c in ("estimate", ["estimate", "lower", "upper"])
    )
    low = max(np.nanmin(every), np.nanmin(middle) - _WIDEST_BAND)
    high = min(np.nanmax(every), np.nanmax(middle) + _WIDEST_BAND)
    margin = 0.08 * (high - low) or 0.1
    return np.array([low - margin, high + margin]).clip(-_LARGEST_LOG, _LARGEST_LOG)


def _rug(ax: Axes, estimate: Estimate, name: str, low: float, high: float) -> None:
    if not isinstance(estimate, Analysis) or name not in estimate.coding.inputs:
        return
    model = estimate.call.observed[0]
    column, event = raw_column(model, name), model._study.design.event
    if column.levels is not None:
        return
    x = as_numbers(column, name)
    for rows, heights in ((event, (0.975, 1)), (~event, (0, 0.025))):
        marks = np.sort(x[rows & (x >= low) & (x <= high)])
        marks = marks[:: max(-(-len(marks) // _MOST_MARKS), 1)]
        style = {"color": "0.2", "alpha": 0.35, "linewidth": 0.6}
        ax.vlines(marks, *heights, transform=ax.get_xaxis_transform(), **style)  # type: ignore[arg-type]
