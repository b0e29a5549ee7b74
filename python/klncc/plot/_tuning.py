"""Held-out scores over the candidates of a cross-validation."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from klncc.plot import _grid
from klncc.plot._canvas import axes, legend, require
from klncc.results.cross_validation import CrossValidation
from klncc.results.fit import Fit
from klncc.results.tasks import MultiTaskFit


def cv_curve(
    cv: CrossValidation[Fit] | CrossValidation[MultiTaskFit],
    x: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot the held-out score ± one standard error along one setting, and mark the chosen fits.

    Parameters
    ----------
    cv : CrossValidation
        The result of ``fit_cv``.
    x : str, optional
        The setting to plot along, as ``cv.scores`` names it. By default ``"lam"``, or else the
        first that varies. The others are held at the best candidate's values.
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
    >>> klncc.plot.cv_curve(model.fit_cv(lam="auto", repeats=1)).get_ylabel()
    'Held-out deviance'
    """
    require(cv, CrossValidation, "fit_cv")
    x = _grid.choose(x, "x", _grid.varying(cv.scores))
    scores, title = _through_best(cv, [x])
    scores = scores.sort_values(x)
    ax = axes(ax)
    positions = pd.Series(_grid.place(ax, x, scores[x].to_numpy()), scores.index)
    mean, error = scores["score"], scores["se"]
    band = ax.fill_between(positions, mean - error, mean + error, alpha=0.2, linewidth=0)
    ax.plot(positions, mean, marker=".")
    chosen = [
        (ax.axvline(positions.loc[row], color="0.2", linewidth=1, linestyle=style), name)
        for name, row, style in (("best", cv.best_index, "-"), ("best_1se", cv.best_1se_index, ":"))
        if row in scores.index
    ]
    legend(ax, [*chosen, (band, "± 1 standard error")])
    ax.set(ylabel=f"Held-out {cv.criterion}", title=title)
    return ax


def cv_surface(
    cv: CrossValidation[Fit] | CrossValidation[MultiTaskFit],
    x: str | None = None,
    y: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot the held-out score over two settings, with a star on the best.

    Brighter is better. The worst tenth of the scores share one colour, so that overfitted corners
    don't flatten the rest. A candidate that has no score is blank.

    Parameters
    ----------
    cv : CrossValidation
        The result of ``fit_cv``.
    x, y : str, optional
        The two settings, as ``cv.scores`` names them. By default the first two that vary, such as
        λ and η. Any others are held at the best candidate's values.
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
    >>> published = klncc.External({"hormon": -0.3, "grade": 0.3})
    >>> cv = model.fit_cv(external=published, eta=[0, 1, 4], lam=[0.1, 0.01], repeats=1)
    >>> ax = klncc.plot.cv_surface(cv)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('λ', 'η')
    """
    require(cv, CrossValidation, "fit_cv")
    varying = _grid.varying(cv.scores)
    x = _grid.choose(x, "x", [name for name in varying if name != y])
    y = _grid.choose(y, "y", [name for name in varying if name != x])
    scores, title = _through_best(cv, [x, y])
    surface = scores.pivot(index=y, columns=x, values="score")
    ax = axes(ax)
    rising = cv.criterion == "concordance"
    low, high = scores["score"].quantile([0.1, 1] if rising else [0, 0.9])
    colours = "viridis" if rising else "viridis_r"
    image = ax.imshow(surface, colours, aspect="auto", origin="lower", vmin=low, vmax=high)
    image.set_interpolation("nearest")
    ax.figure.colorbar(
        image, ax=ax, label=f"Held-out {cv.criterion}", extend="min" if rising else "max"
    )
    _grid.mark(ax.xaxis, x, surface.columns.to_numpy())
    _grid.mark(ax.yaxis, y, surface.index.to_numpy())
    best = scores.loc[cv.best_index]
    spot = np.argmax(surface.columns == best[x]), np.argmax(surface.index == best[y])
    ax.plot(*spot, marker="*", markersize=14, color="white", markeredgecolor="black", clip_on=False)
    ax.set_title(title)
    return ax


def _through_best(cv: CrossValidation[Any], free: list[str]) -> tuple[pd.DataFrame, str]:
    """The candidates that differ from the best in `free` alone, and what they have in common."""
    scores = cv.scores
    best, fixed = scores.iloc[cv.best_index], [n for n in _grid.varying(scores) if n not in free]
    return scores[(scores[fixed] == best[fixed]).all(axis=1)], _grid.describe(best, fixed)
