"""A report that reads well both as text and in a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from textwrap import fill
from typing import Any

import pandas as pd

from klncc._storage import stored


@stored("summary")
class Summary(str):
    """The text of a report. It prints as it is, and shows as HTML in a notebook."""

    _parts: tuple[Any, ...]

    def __new__(
        cls, title: str, heading: Sequence[str], table: pd.DataFrame, notes: Sequence[str] = ()
    ) -> Summary:
        cells = table.map(_format)
        lines = [title, *map(_wrap, heading), "", cells.to_string() if len(cells) else "(no rows)"]
        summary = super().__new__(cls, "\n".join([*lines, "", *map(_wrap, notes)]).rstrip())
        summary._parts = (title, heading, cells, notes)
        return summary

    def _state(self) -> dict[str, Any]:
        return dict(zip(("title", "heading", "table", "notes"), self._parts, strict=True))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        title, heading, cells, notes = self._parts
        above, below = ("<br>".join(map(escape, lines)) for lines in (heading, notes))
        with pd.option_context("display.max_colwidth", None):
            table = cells.to_html(escape=True, border=0)
        # The class keeps notebooks from reading a $ in a name as the start of a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(title)}</b><br>{above}</p>'
            f"{table}<p>{below}</p></div>"
        )


class Reported:
    """A result that a notebook shows as its summary."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _wrap(line: str) -> str:
    return fill(line, 100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


def _format(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return (
        "NaN" if value != value else f"{value:.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"
    )
