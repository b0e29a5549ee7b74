"""The plot of a fit's absolute risks."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from klncc._data import settings
from klncc._types import ColumnLike, MatrixLike, TableLike
from klncc.plot._canvas import GREY, axes, legend, require
from klncc.results.fit import Fit
from klncc.results.risks import competing_note

MOST_NAMED_CURVES = 10


def risk_curves(
    fit: Fit,
    new_data: MatrixLike,
    times: ColumnLike | None = None,
    *,
    start: float | ColumnLike | None = None,
    competing: Fit | TableLike | None = None,
    level: float | None = 0.95,
    ax: Axes | None = None,
    **rows: ColumnLike | None,
) -> Axes:
    """Plot each row's absolute risk over time.

    Up to ten rows are named by their index, and have pointwise bands if the fit has standard
    errors. More rows are drawn in grey.

    Parameters
    ----------
    fit : Fit
        A fit that can predict absolute risk.
    new_data : table or array
        The rows to predict for, as in `Fit.predict_risk`.
    times : sequence of float, optional
        Where to compute the risk. By default at the event times, up to the last.
    start, competing
        As in `Fit.predict_risk`. The title says whether competing events were allowed for.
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
        if isinstance(start, Real):
            times = np.r_[float(start), times[times > float(start)]]
    times = np.unique(settings.grid(times, "times"))
    asked: dict[str, Any] = {"start": start, "competing": competing, **rows}
    risk = fit.predict_risk(new_data, times, **asked)
    ax = axes(ax)
    few = len(risk) <= MOST_NAMED_CURVES
    style: dict[str, Any] = {} if few else {"color": GREY, "linewidth": 0.6}
    lines = ax.plot(times, risk.to_numpy().T, drawstyle="steps-post", **style)
    fits = [each for each in (fit, competing) if isinstance(each, Fit)]
    if few and level is not None and all(each._estimate.cov is not None for each in fits):
        limits = (limit.to_numpy() for limit in fit.risk_interval(new_data, times, level, **asked))
        for line, lower, upper in zip(lines, *limits, strict=True):
            colour = line.get_color()
            ax.fill_between(times, lower, upper, step="post", color=colour, alpha=0.15, linewidth=0)
    legend(ax, zip(lines, risk.index, strict=True) if few else [])
    ax.set(xlabel="Time", ylabel="Absolute risk", ylim=(0, None))
    ax.set_title(competing_note(competing is not None), fontsize="small")
    return ax
