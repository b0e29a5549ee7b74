"""Plots of a scan of markers."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import betaincinv, chdtri, log_ndtr

from klncc._data import settings
from klncc._data.column import Codes, Floats
from klncc.errors import DataError
from klncc.plot._canvas import GREY, axes, label, legend

_NEEDED = ("estimate", "statistic", "p_value", "q_value")
_CELLS = 1000  # along each axis. Of the points in one cell, which look the same, one is drawn.
_LINE = 0.045  # the height of a name, as a share of the axes'


def volcano(scan: pd.DataFrame, *, fdr: float = 0.05, top: int = 8, ax: Axes | None = None) -> Axes:
    """Plot each marker's evidence against its effect.

    Effects compare only if the markers share a unit, as they do with ``per_sd=True``. A separated
    marker, whose estimate is infinite, is a triangle at the edge.

    Parameters
    ----------
    scan : pandas.DataFrame
        The result of a model's ``scan``.
    fdr : float, default 0.05
        Markers whose ``q_value`` is at most this are coloured.
    top : int, default 8
        How many of those to name, from the smallest p-value.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import klncc
    >>> study = klncc.datasets.simulate_matched(200, columns=100, seed=1)
    >>> model = klncc.ConditionalLogit(study.X[:, :2], study.case, study.sets)
    >>> klncc.plot.volcano(model.scan(study.X[:, 2:], per_sd=True)).get_xlabel()
    'Log odds ratio per SD'
    """
    tested = _tested(scan)
    fdr, top = settings.number(fdr, "fdr", 0, 1), settings.whole(top, "top")
    estimate, y = tested["estimate"].to_numpy(), _evidence(tested)
    found, finite = tested["q_value"].to_numpy() <= fdr, np.isfinite(estimate)
    edge = 1.1 * np.abs(estimate[finite]).max(initial=0) or 1.0
    x = estimate.clip(-edge, edge)
    ax, entries = axes(ax), []
    ax.axvline(0, color="0.3", linewidth=0.6)
    for rows, colour, name in ((found, "C3", f"q ≤ {fdr:g}"), (~found, GREY, f"q > {fdr:g}")):
        for marker, among in (("<", x == -edge), (">", x == edge), ("o", finite)):
            shown = np.flatnonzero(rows & among)
            shown = shown[_distinct(x[shown], y[shown])]
            (points,) = ax.plot(x[shown], y[shown], marker, color=colour, markersize=4)
        entries.append((points, f"{name} ({np.count_nonzero(rows):,})"))
    ax.set_xlim(-1.3 * edge, 1.3 * edge)
    ax.set_ylim(0, 1.08 * max(y.max(), 1))
    named = np.flatnonzero(found)[:top]
    for side in (-1, 1):
        _name_points(ax, tested.index, x, y, named[(x[named] < 0) == (side < 0)], side)
    legend(ax, entries)
    per_sd = " per SD" if scan.attrs.get("per_sd") else ""
    ax.set_xlabel(f"Log {scan.attrs.get('effect', 'ratio')}{per_sd}")
    ax.set_ylabel(r"$-\log_{10} p$")
    return ax


def qq(scan: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot a scan's p-values against those that chance alone would give.

    The inflation factor is the median χ² over its value under the null. Well above 1, it means that
    many markers have an effect, or share a bias such as a batch. The band holds each point with
    probability 95% if the markers are independent and have no effect.

    Parameters
    ----------
    scan : pandas.DataFrame
        The result of a model's ``scan``.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import klncc
    >>> study = klncc.datasets.simulate_matched(200, columns=100, seed=1)
    >>> model = klncc.ConditionalLogit(study.X[:, :2], study.case, study.sets)
    >>> klncc.plot.qq(model.scan(study.X[:, 2:])).get_title("left")[:16]
    'Inflation factor'
    """
    tested = _tested(scan)
    count, y = len(tested), _evidence(tested)
    rank = np.arange(1, count + 1)
    x = -np.log10((rank - 0.5) / count)
    at = np.unique(np.geomspace(1, count, 200).round().astype(np.int64))
    upper, lower = (-np.log10(betaincinv(at, count + 1 - at, tail)) for tail in (0.025, 0.975))
    ax, shown = axes(ax), _distinct(x, y)
    ax.fill_between(x[at - 1], lower, upper, color="0.9", linewidth=0)
    ax.plot([0, x[0]], [0, x[0]], color="0.3", linewidth=0.6)
    ax.plot(x[shown], y[shown], "o", color="C0", markersize=3)
    inflation = tested["statistic"].median() / chdtri(1, 0.5)
    ax.set_title(
        f"Inflation factor {inflation:.2f}, over {count:,} markers", loc="left", fontsize="medium"
    )
    ax.set_xlim(left=0)
    ax.set_ylim(bottom=0)
    ax.set_xlabel(r"Expected $-\log_{10} p$")
    ax.set_ylabel(r"Observed $-\log_{10} p$")
    return ax


def _tested(scan: object) -> pd.DataFrame:
    """The markers that have a p-value, from the smallest."""
    if not (isinstance(scan, pd.DataFrame) and all(name in scan for name in _NEEDED)):
        raise DataError(
            f"This plot takes the result of scan, with its columns {', '.join(_NEEDED)}."
        )
    tested = scan[scan["p_value"].notna()].sort_values("statistic", ascending=False, kind="stable")
    if tested.empty:
        raise DataError("No marker has a p-value. The scan's column 'status' says why.")
    return tested


def _evidence(tested: pd.DataFrame) -> Floats:
    """−log₁₀ p, even where p is too small for a float."""
    z = np.sqrt(tested["statistic"].to_numpy())
    return np.asarray(-(log_ndtr(-z) + np.log(2)) / np.log(10))


def _distinct(x: Floats, y: Floats) -> Codes:
    if len(x) <= _CELLS:
        return np.arange(len(x))
    across, up = (((v - v.min()) / (np.ptp(v) or 1) * _CELLS).round() for v in (x, y))
    return np.sort(np.unique(across * (_CELLS + 1) + up, return_index=True)[1])


def _name_points(
    ax: Axes, names: pd.Index[str], x: Floats, y: Floats, rows: Codes, side: int
) -> None:
    """From the top down, each towards the middle from its point, and clear of the last."""
    line, last = _LINE * ax.get_ylim()[1], np.inf
    for row in rows.tolist():
        text = label(names[row]).replace("\n", " ")
        last = min(y[row], last - line)
        ax.annotate(
            text,
            (x[row], y[row]),
            (x[row] - side * 0.1 * ax.get_xlim()[1], last),
            ha="left" if side < 0 else "right",
            va="center",
            fontsize="small",
            arrowprops={
                "arrowstyle": "-",
                "color": "0.5",
                "linewidth": 0.5,
                "relpos": (side > 0, 0.5),
            },
        )
