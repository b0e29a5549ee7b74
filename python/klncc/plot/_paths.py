"""A line for each column, along a grid."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from klncc._data import settings
from klncc._data.column import Floats, listing
from klncc.errors import DataError
from klncc.plot import _grid
from klncc.plot._canvas import GREY, axes, legend, require
from klncc.results.fit import Fit
from klncc.results.path import Path
from klncc.results.stability import Stability
from klncc.results.tasks import MultiTaskFit


def coef_path(
    path: Path[Fit] | Path[MultiTaskFit],
    x: str | None = None,
    *,
    at: Mapping[str, float] | None = None,
    top: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Plot the coefficients along one setting of a path. Separated fits leave a gap.

    Parameters
    ----------
    path : Path
        The result of ``fit_path``.
    x : str, optional
        The setting to plot along, as ``path.grid`` names it. By default ``"lam"``, or else the one
        that varies. λ is on a log scale, and any other setting gets equal room for each value.
    at : dict, optional
        A value for each other setting that varies, as in ``{"eta": 1}``.
    top : int, default 10
        How many columns to name: those that reach furthest from zero. The rest are grey.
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
    >>> klncc.plot.coef_path(model.fit_path(lam="auto")).get_ylabel()
    'Coefficient'
    """
    require(path, Path, "fit_path")
    grid = path.grid
    fixed = _grid.varying(grid)
    for name, value in (at or {}).items():
        values = grid[settings.choice(name, "A key of at", _grid.names(grid))]
        grid = grid[np.isclose(values, value, rtol=1e-9, atol=0)]
        if grid.empty:
            raise DataError(f"The path has no {name}={value}. It has {listing(values.unique())}.")
    x = _grid.choose(x, "x", _grid.varying(grid))
    if others := [name for name in _grid.varying(grid) if name != x]:
        example = {name: float(grid[name].iloc[-1]) for name in others}
        raise DataError(f"The path also varies in {listing(others)}. Fix that, as in at={example}.")
    grid = grid.sort_values(x)
    coef = path.coef.loc[grid.index]
    coef.loc[~grid["converged"]] = np.nan
    ax = axes(ax)
    ax.axhline(0, color="0.3", linewidth=0.6)
    _draw(ax, _grid.place(ax, x, grid[x].to_numpy()), coef, top)
    ax.set(ylabel="Coefficient", title=_grid.describe(grid.iloc[0], [n for n in fixed if n != x]))
    return ax


def stability_paths(stability: Stability, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """Plot how often each penalised column has been selected as λ falls, and the threshold.

    Parameters
    ----------
    stability : Stability
        The result of ``select_stable``.
    top : int, default 10
        How many columns to name: those that are selected most often. The rest are grey.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import klncc
    >>> study = klncc.datasets.simulate_matched(columns=20, effects=3, seed=1)
    >>> stability = klncc.ConditionalLogit(study.X, study.case, study.sets).select_stable(pairs=10)
    >>> klncc.plot.stability_paths(stability).get_ylabel()
    'Share of half-samples'
    """
    require(stability, Stability, "select_stable")
    paths = stability.paths.loc[:, stability._penalised]
    ax = axes(ax)
    ax.axhline(stability.threshold, color="0.3", linewidth=0.8, linestyle="--")
    _draw(ax, _grid.place(ax, "lam", paths.index.to_numpy()), paths, top)
    ax.set(ylabel="Share of half-samples", ylim=(-0.02, 1.02))
    return ax


def _draw(ax: Axes, x: Floats, table: pd.DataFrame, top: int) -> None:
    values = table.to_numpy().T
    reach = np.nan_to_num(np.abs(values)).max(axis=1)
    ranked = np.argsort(-reach, kind="stable")[: np.count_nonzero(reach)]
    named, rest = np.split(ranked, [settings.whole(top, "top")])
    lines = [np.column_stack([x, values[j]]) for j in rest]
    ax.add_collection(LineCollection(lines, colors=GREY, linewidths=0.6, zorder=1))
    entries = [(ax.plot(x, values[j])[0], table.columns[j]) for j in named]
    ax.autoscale_view()
    legend(ax, entries, f"{len(named)} of {len(values):,} columns" if len(rest) else None)
