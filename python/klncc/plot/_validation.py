"""Plots of a validation: calibration, ROC and decision curves."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from klncc._data import settings
from klncc.plot._canvas import axes, legend, require
from klncc.results.risks import competing_note
from klncc.results.validation import Validation

_GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.8}


def calibration(validation: Validation, *, ax: Axes | None = None) -> Axes:
    """Plot observed against predicted risk, by tenths of predicted risk, with 95% limits.

    Parameters
    ----------
    validation
        The result of `validate`.
    ax
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import klncc
    >>> data = klncc.datasets.load_wilms().assign(guess=lambda d: d.stage / 15)
    >>> result = klncc.validate({"stage": "guess"}, data, 1096, time="edrel", event="rel")
    >>> klncc.plot.calibration(result).get_ylabel()
    'Observed risk'
    """
    ax, entries = _axes(validation, ax), []
    table = validation.calibration
    for name, rows in _by_model(validation, table):
        (line,) = ax.plot(rows["predicted"], rows["observed"], "o-", markersize=4, linewidth=1)
        ax.vlines(rows["predicted"], rows["lower"], rows["upper"], line.get_color(), alpha=0.5)
        entries.append((line, name))
    top = min(1.05 * table[["predicted", "upper"]].max().max(), 1)
    ax.plot([0, 1], [0, 1], "--", zorder=0, **_GUIDE)
    ax.set(xlim=(0, top), ylim=(0, top), aspect=1, xlabel="Predicted risk", ylabel="Observed risk")
    legend(ax, entries)
    return ax


def roc(validation: Validation, *, ax: Axes | None = None) -> Axes:
    """Plot each model's ROC curve at the horizon, with its AUC in the legend.

    Parameters
    ----------
    validation
        The result of `validate`.
    ax
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import klncc
    >>> data = klncc.datasets.load_wilms().assign(guess=lambda d: d.stage / 15)
    >>> result = klncc.validate({"stage": "guess"}, data, 1096, time="edrel", event="rel")
    >>> klncc.plot.roc(result).get_ylabel()
    'Sensitivity'
    """
    ax, entries = _axes(validation, ax), []
    curves = _by_model(validation, validation.roc)
    for (name, rows), auc in zip(curves, validation.table["auc"], strict=True):
        (line,) = ax.plot(1 - rows["specificity"], rows["sensitivity"])
        entries.append((line, f"{name} (AUC {auc:.3f})"))
    ax.plot([0, 1], [0, 1], "--", zorder=0, **_GUIDE)
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect=1, xlabel="1 − specificity", ylabel="Sensitivity")
    legend(ax, entries)
    return ax


def decision_curve(
    validation: Validation, *, up_to: float | None = None, ax: Axes | None = None
) -> Axes:
    """Plot net benefit against the risk threshold, beside treating everyone and treating nobody.

    Parameters
    ----------
    validation
        The result of `validate`.
    up_to
        The largest threshold shown. By default, a little past the last at which a model helps.
    ax
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import klncc
    >>> data = klncc.datasets.load_wilms().assign(guess=lambda d: d.stage / 15)
    >>> result = klncc.validate({"stage": "guess"}, data, 1096, time="edrel", event="rel")
    >>> klncc.plot.decision_curve(result).get_ylabel()
    'Net benefit'
    """
    ax, entries = _axes(validation, ax), []
    table = validation.net_benefit
    top = table[["net_benefit", "treat_all"]].abs().iloc[0].max()
    if up_to is None:
        helpful = table["threshold"][table["net_benefit"] > 0.05 * top]
        up_to = min(1.1 * helpful.max(), 1) if len(helpful) else table["threshold"].max()
    up_to = settings.number(up_to, "up_to", 0, 1)
    for name, rows in _by_model(validation, table):
        (line,) = ax.plot(rows["threshold"], rows["net_benefit"])
        band = rows["threshold"], rows["lower"], rows["upper"]
        ax.fill_between(*band, color=line.get_color(), alpha=0.12, linewidth=0)
        entries.append((line, name))
    entries.append((ax.plot(rows["threshold"], rows["treat_all"], "--", **_GUIDE)[0], "treat all"))
    entries.append((ax.axhline(0, **_GUIDE), "treat none"))
    ax.set(xlim=(0, up_to), ylim=(-0.15 * top, 1.15 * top))
    ax.set(xlabel="Risk threshold", ylabel="Net benefit")
    legend(ax, entries)
    return ax


def _axes(validation: Validation, ax: Axes | None) -> Axes:
    require(validation, Validation, "validate")
    ax = axes(ax)
    note = competing_note(validation.competing)
    ax.set_title(f"At time {validation.horizon:g}. {note}", fontsize="small")
    return ax


def _by_model(validation: Validation, table: pd.DataFrame) -> Iterator[tuple[Any, pd.DataFrame]]:
    for name in validation.table.index:
        yield name, table[[each == name for each in table["model"]]]
