"""What all the plots share: their axes, colours and labels."""

from __future__ import annotations

from collections.abc import Iterable
from textwrap import wrap
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from klncc.errors import DataError
from klncc.results.estimate import Estimate

GREY = "0.75"
LINE_LENGTH = 30
ABREAST = 3  # entries in a row of a legend above the axes


def axes(ax: Axes | None, height: float = 4.2) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7.5, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def require(result: object, kind: type, origin: str) -> None:
    if not isinstance(result, kind):
        raise DataError(f"This plot takes the result of {origin}, not a {type(result).__name__}.")


def require_converged(estimates: Iterable[Estimate]) -> None:
    if not all(estimate.solution.converged for estimate in estimates):
        raise DataError("The fit has no finite estimate to plot. Use firth=True or a penalty.")


def ratio_label(estimates: Iterable[Estimate], level: float, intervals: bool) -> str:
    effect = " or ".join(dict.fromkeys(estimate.effect for estimate in estimates)).capitalize()
    return effect + f", with {100 * level:g}% interval" * intervals


def label(name: Any) -> str:
    """A name on at most two lines, and never read as mathematics. Both of its ends are kept."""
    text = ", ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    lines = wrap(text, LINE_LENGTH)
    if len(lines) > 2:
        lines = [f"{lines[0]}…", text[-LINE_LENGTH:]]
    return "\n".join(lines).replace("$", r"\$")


def legend(
    ax: Axes, entries: Iterable[tuple[Artist, Any]], title: str | None = None, above: bool = False
) -> None:
    """Beside the axes or above them, where it hides nothing."""
    if pairs := list(entries):
        # matplotlib leaves out an entry that starts with an underscore, so names are set after.
        box = ax.legend(
            [artist for artist, _ in pairs],
            [""] * len(pairs),
            title=title,
            loc="lower center" if above else "upper left",
            bbox_to_anchor=(0.5 if above else 1.01, 1),
            ncols=ABREAST if above else 1,
            frameon=False,
            fontsize="small",
            title_fontsize="small",
        )
        for text, (_, name) in zip(box.get_texts(), pairs, strict=True):
            text.set_text(label(name))
