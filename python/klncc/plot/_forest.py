"""The forest plot: the ratios of one or more fits, row by row."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from klncc._data import match_names, settings
from klncc._data.column import Floats
from klncc._inference.intervals import Contrasts
from klncc.errors import DataError
from klncc.plot._canvas import ABREAST, axes, label, legend, ratio_label, require_converged
from klncc.plot._ticks import log_ticks
from klncc.results import rows as layout
from klncc.results.estimate import Estimate
from klncc.results.report import INTERNAL, PLAIN
from klncc.results.rows import Fits, Labels, Namer, Row

_WILD = np.log(200)  # An interval that is wider than this does not set the axis.
_FURTHEST = np.log(1e4)
_DIGITS = 2
_STYLES = {INTERNAL: ("0.45", "o"), "borrowed": ("C0", "D")}
_WITH_COHORT = "with its cohort"
_COLOURS, _MARKERS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9"), "os^Dv"

_Key = tuple[str, tuple[str, ...]]


class _Series(NamedTuple):
    name: str
    colour: str
    marker: str
    logs: dict[_Key, Floats | None]  # the estimate and its limits; None for a reference level


def forest(
    fit: Fits,
    columns: Sequence[str] | None = None,
    *,
    labels: Labels | None = None,
    ratios: bool = True,
    limits: tuple[float, float] | None = None,
    level: float = 0.95,
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Plot odds or hazard ratios, with their intervals and reference levels.

    One fit that borrows stands beside the target's own estimate and its external models'. An
    external model has intervals if it has a ``cov``, and no points if it is a bare score. A
    penalised fit has no intervals of its own.

    Parameters
    ----------
    fit : Fit or dict
        A fit that converged, or several by name, as for `klncc.table`.
    columns : sequence of str, optional
        The coefficients, terms or variables to show, in order. By default the ``top`` largest
        coefficients in the model's order, without those of splines and polynomials.
    labels : dict, optional
        Your text for variables, levels and the legend, as for `klncc.table`.
    ratios : bool, default True
        Whether to print each ratio and interval on the right.
    limits : (float, float), optional
        The ends of the axis. By default it holds every interval whose limits are within a factor
        of 200 of each other. What lies beyond it is shown by an arrow.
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
    named, namer = layout.named_fits(fit), Namer(labels)
    every = [estimate for estimates in named.values() for estimate in estimates]
    require_converged(every)
    wanted, title = _largest(every, top) if columns is None else (_named(every, columns), "")
    rows = _rows(named, wanted, in_order=columns is not None)
    series = _series(named, set(wanted), level)
    ends = _ends(series) if limits is None else _checked(limits)
    ax = axes(ax, 1.3 + len(rows) * max(0.34, (0.2 if ratios else 0.15) * len(series)))
    ax.axvline(1, color="0.3", linewidth=0.6)
    terms = list(dict.fromkeys(term for term, _ in rows))
    for y, (term, _) in enumerate(rows):
        if terms.index(term) % 2 == 0:
            ax.axhspan(y - 0.5, y + 0.5, color="0.96", linewidth=0, zorder=0)
    ax.set(xscale="log", xlim=np.exp(ends), ylim=(len(rows) - 0.5, -0.5))
    entries = []
    for k, each in enumerate(series):
        heights = {key: _height(y, k, series) for y, key in enumerate(rows)}
        entries.append((_draw(ax, each, heights, ends), namer.text(each.name)))
        for key, logs in each.logs.items() if settings.flag(ratios, "ratios") else ():
            if logs is not None:
                text = layout.ratio_text(logs[0], logs[1], logs[2], _DIGITS)
                _print(ax, text, heights[key], each.colour if len(series) > 1 else "black")
    _mark_references(ax, series, list(rows), namer.text(layout.reference_text(_DIGITS)) * ratios)
    names = (": ".join(filter(None, (namer.term(r.term), namer.level(r)))) for r in rows.values())
    ax.set_yticks(range(len(rows)), [*map(label, names)], fontsize="small")
    log_ticks(ax.xaxis)
    ax.set_xlabel(ratio_label(every, level, any(not each.setting.lam for each in every)))
    legend(ax, entries if len(entries) > 1 else [], above=True)
    ax.set_title(title, pad=6 + 16 * (len(entries) > 1) * -(-len(entries) // ABREAST))
    return ax


def _largest(estimates: Sequence[Estimate], top: int) -> tuple[list[str], str]:
    """Their names, and a title if any are left out."""
    sizes: dict[str, float] = {}
    for estimate in estimates:
        size = np.nan_to_num(np.abs(estimate.coef), nan=-1)
        size_of = dict(zip(estimate.columns.names, size, strict=True))
        for term in estimate.columns.coding.as_terms():
            for name in () if layout.has_basis(term) else term.names:
                sizes[name] = max(sizes.get(name, -1), size_of[name])
    if not sizes:
        raise DataError("The fit has no ratios but those of splines. Use dose_response for them.")
    count = settings.whole(top, "top", 1)
    if all(estimate.setting.lam for estimate in estimates):
        count = min(count, sum(size > 0 for size in sizes.values()) or count)
    title = f"The {count} largest of {len(sizes):,} coefficients" * int(count < len(sizes))
    return sorted(sizes, key=lambda name: -sizes[name])[:count], title


def _named(estimates: Sequence[Estimate], columns: Sequence[str]) -> list[str]:
    if not (names := [columns] if isinstance(columns, str) else list(columns)):
        raise DataError("columns is empty. Name at least one.")
    terms = [term for estimate in estimates for term in estimate.columns.coding.as_terms()]
    known, found = list(dict.fromkeys(name for term in terms for name in term.names)), []
    for name, place in zip(names, match_names(names, known, "columns"), strict=True):
        if place is not None:
            found.append(known[place])
            continue
        chosen = layout.find_terms([name], estimates, "columns")
        own = [n for t in terms if t.label in chosen and not layout.has_basis(t) for n in t.names]
        if not own:
            raise DataError(f"{name!r} is a curve, and has no single ratio. Use dose_response.")
        found += own
    return found


def _shown(estimates: Sequence[Estimate], wanted: set[str]) -> list[tuple[Estimate, Row]]:
    """The rows of the wanted columns, and the reference levels that they are compared with."""
    terms = (term for estimate in estimates for term in estimate.columns.coding.as_terms())
    labels = {term.label for term in terms if not wanted.isdisjoint(term.names)}
    return [
        (estimate, row)
        for estimate, term in layout.terms_of(estimates, labels)
        for row in layout.rows_of(term)
        if row.column is None or row.column in wanted
    ]


def _rows(named: dict[str, list[Estimate]], wanted: list[str], in_order: bool) -> dict[_Key, Row]:
    rows = {row.key: row for each in named.values() for _, row in _shown(each, set(wanted))}
    keys = layout.merged([rows])
    if in_order:
        place = {
            rows[key].term.label: k
            for k, name in reversed([*enumerate(wanted)])
            for key in keys
            if rows[key].column == name
        }
        keys.sort(key=lambda key: place.get(key[0], len(wanted)))
    return {key: rows[key] for key in keys}


def _series(named: dict[str, list[Estimate]], wanted: set[str], level: float) -> list[_Series]:
    def logs(
        estimates: Sequence[Estimate], beside: Contrasts | None = None
    ) -> dict[_Key, Floats | None]:
        found: dict[_Key, Floats | None] = {}
        for estimate, row in _shown(estimates, wanted):
            if row.column is None:
                found[row.key] = None
                continue
            one = estimate.ratios(beside).take(estimate.places([row.column]))
            if beside is None or not np.isnan(one.estimate[0]):
                found[row.key] = np.concatenate([one.estimate, *one.limits(level)])
        return found

    (first, *others), *rest = named.values()
    if rest or others or not first.report.beside:
        styles = zip(named.items(), cycle(_COLOURS), cycle(_MARKERS))
        return [
            _Series(name, colour, marker, logs(each)) for (name, each), colour, marker in styles
        ]
    colours, series = cycle(_COLOURS[1:]), []
    names = {PLAIN: "sample alone", INTERNAL: _WITH_COHORT} if first.two_phase else {}
    for name, pair in first.report.beside.items():
        colour, marker = _STYLES.get(name) or (next(colours), "s")
        series.append(
            _Series(names.get(name, name), colour, marker, logs([first], Contrasts(*pair)))
        )
    own = _WITH_COHORT if first.two_phase and [*first.report.beside] == [PLAIN] else "borrowed"
    return [*series, _Series(own, *_STYLES["borrowed"], logs([first]))]


def _ends(series: Sequence[_Series]) -> Floats:
    """The logs of the axis's ends."""
    logs = np.array([each for one in series for each in one.logs.values() if each is not None])
    wild = (logs[:, 2] - logs[:, 1] > _WILD) | (np.abs(logs[:, 0]) > _FURTHEST)
    points = logs[wild, 0]
    held = np.r_[0, logs[~wild].ravel(), points[np.abs(points) < _WILD / 2]]
    low, high = np.nanmin(held), np.nanmax(held)
    margin = max(0.05 * (high - low), np.log(2) if wild.any() else 0) or 0.1
    return np.array([low - margin, high + margin])


def _checked(limits: tuple[float, float]) -> Floats:
    ends = np.asarray(settings.grid(limits, "limits"))
    if len(ends) != 2 or not 0 < ends[0] < ends[1] < np.inf:
        raise DataError("limits must be two ratios in rising order, such as (0.2, 5).")
    return np.asarray(np.log(ends))


def _height(row: int, k: int, series: Sequence[_Series]) -> float:
    return row + (k - (len(series) - 1) / 2) * (0.8 / len(series))


def _draw(ax: Axes, series: _Series, heights: dict[_Key, float], ends: Floats) -> Line2D:
    drawn = {key: logs for key, logs in series.logs.items() if logs is not None}
    logs, y = np.array([*drawn.values()]).reshape(-1, 3), np.array([heights[key] for key in drawn])
    middle, lower, upper = np.exp(logs.clip(*ends)).T
    ax.hlines(y, lower, upper, color=series.colour, linewidth=1.4)
    for side, (marker, beyond) in enumerate([("<", logs < ends[0]), (">", logs > ends[1])]):
        if len(cut := y[beyond.any(axis=1)]):
            place: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "clip_on": False}
            ax.plot(
                np.full(len(cut), side), cut, marker, color=series.colour, markersize=6, **place
            )
    middle[(logs[:, 0] < ends[0]) | (logs[:, 0] > ends[1])] = np.nan
    return ax.plot(middle, y, series.marker, color=series.colour, markersize=5)[0]


def _mark_references(ax: Axes, series: Sequence[_Series], keys: list[_Key], text: str) -> None:
    """A level that is the reference of every fit gets one mark, and otherwise one for each fit."""
    for y, key in enumerate(keys):
        marks = [
            (_height(y, k, series), each.colour)
            for k, each in enumerate(series)
            if key in each.logs and each.logs[key] is None
        ]
        if marks and len(marks) == sum(key in each.logs for each in series):
            marks = [(y, "black")]
        for height, colour in marks:
            ax.scatter(
                1, height, 22, facecolors="white", edgecolors=colour, linewidths=0.9, zorder=3
            )
            if text:
                _print(ax, text, height, colour)


def _print(ax: Axes, text: str, y: float, colour: str) -> None:
    ax.annotate(
        label(text),
        (1, y),
        (8, 0),
        ax.get_yaxis_transform(),
        "offset points",
        color=colour,
        fontsize="small",
        va="center",
    )
