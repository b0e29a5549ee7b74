"""A report that reads well both as text and in a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from textwrap import fill
from typing import Any, NamedTuple

import pandas as pd

from klncc._storage import stored

_LINE = 100


@stored("cells")
class Cells(NamedTuple):
    """A small table without pandas, which would take far longer than a fit to print it."""

    rows: Sequence[Any]
    columns: Sequence[tuple[Any, Sequence[Any]]]  # each heading, with its values

    @staticmethod
    def of(table: pd.DataFrame) -> Cells:
        return Cells(table.index.tolist(), [(name, v.tolist()) for name, v in table.items()])

    def as_text(self) -> Cells:
        columns = [(str(name), [*map(_format, values)]) for name, values in self.columns]
        return Cells([*map(_name, self.rows)], columns)

    def lines(self) -> list[str]:
        width = max(map(len, self.rows))
        columns = [[row.ljust(width) for row in ("", *self.rows)]]
        for name, cells in self.columns:
            width = max(len(name), 1 + max(map(len, cells)))
            columns.append([cell.rjust(width) for cell in (name, *cells)])
        return [" ".join(cells).rstrip() for cells in zip(*columns, strict=True)]


@stored("summary")
class Summary(str):
    """The text of a report. It prints as it is, and shows as HTML in a notebook."""

    _parts: tuple[Any, ...]

    def __new__(
        cls,
        title: str,
        heading: Sequence[str],
        table: pd.DataFrame | Cells,
        notes: Sequence[str] = (),
    ) -> Summary:
        cells = (table if isinstance(table, Cells) else Cells.of(table)).as_text()
        body = cells.lines() if cells.rows else ["(no rows)"]
        lines = [title, *map(_wrap, heading), "", *body, "", *map(_wrap, notes)]
        summary = super().__new__(cls, "\n".join(lines).rstrip())
        summary._parts = (title, heading, cells, notes)
        return summary

    def _state(self) -> dict[str, Any]:
        return dict(zip(("title", "heading", "table", "notes"), self._parts, strict=True))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        title, heading, cells, notes = self._parts
        above, below = ("<br>".join(map(escape, lines)) for lines in (heading, notes))
        frame = pd.DataFrame(dict(enumerate(values for _, values in cells.columns)), cells.rows)
        frame.columns = pd.Index([name for name, _ in cells.columns])
        with pd.option_context("display.max_colwidth", None):
            table = frame.to_html(escape=True, border=0)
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
    if len(line) <= _LINE:
        return line
    return fill(line, _LINE, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


def _name(row: Any) -> str:
    return ", ".join(map(str, row)) if isinstance(row, tuple) else str(row)


def _format(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return (
        "NaN" if value != value else f"{value:.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"
    )
