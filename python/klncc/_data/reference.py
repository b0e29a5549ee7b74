"""Coefficients that were published against other reference levels than the model's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from klncc._data.column import listing
from klncc._data.formula.terms import Term
from klncc._data.formula.variable import Variable
from klncc._data.frame import Frame
from klncc._data.labels import level_text
from klncc._data.names import match_names
from klncc._data.table import Provenance
from klncc.errors import DataError

# A column, as the level or part of each of its variables. Level 0 is the reference.
Cell: TypeAlias = frozenset[tuple[Variable, int]]


def reference_columns(
    names: Sequence[str], places: Sequence[int | None], table: Provenance
) -> dict[int, dict[int, int]]:
    """Write each name of a reference level as a signed sum of the names of the model's columns.

    `places` has each name's column, if any. Names are given by their position. A reference level's
    indicator is 1 less the other levels', and no likelihood here can see the constant.
    """
    if None not in places or table.frame is None:
        return {}
    levels = _Levels(names, places, table, table.frame)
    sums = {k: levels.expand(cell) for cell, k in levels.named.items() if places[k] is None}
    return {
        k: {levels.named[cell]: sign for cell, sign in cells.items()}
        for k, cells in sums.items()
        if all(cell in levels.named and cell in levels.columns for cell in cells)
    }


def refuse_unseen_references(levels: Mapping[str, Sequence[str]], table: Provenance) -> None:
    """`levels` are those that a lender saw. Its coefficients cannot be against any other."""
    factors = [v for v in table.coding.variables if v.kind == "factor"] if levels else []
    for name, seen in levels.items():
        (j,) = match_names([name], [v.label for v in factors], "the external model")
        if j is not None and (reference := level_text(factors[j].levels[0])) not in seen:
            raise DataError(
                f"The external model never saw {reference!r}, this model's reference level of "
                f"{name}. It knows {listing(seen)}. Make one of those the reference."
            )


class _Levels:
    """The model's columns, those that it leaves out as references, and which a lender names."""

    def __init__(
        self, names: Sequence[str], places: Sequence[int | None], table: Provenance, frame: Frame
    ) -> None:
        self.frame, self.names = frame, names
        terms = table.coding.as_terms()
        self.factors = {frozenset(term.variables): _with_reference(term) for term in terms}
        self.columns = dict(pair for term in terms for pair in _cells(term))
        self.labels = {
            cell: label
            for term in terms
            for cell, label in _cells(Term(term.variables, (True,) * len(term.variables)))
        } | self.columns
        own, left_out = list(self.columns), [c for c in self.labels if c not in self.columns]
        self.named = {own[j]: k for k, j in enumerate(places) if j is not None}
        others = [k for k, j in enumerate(places) if j is None]
        found = table.match_names(
            (names[k] for k in others), "the external model", [self.labels[c] for c in left_out]
        )
        self.named |= {left_out[j]: k for k, j in zip(others, found, strict=True) if j is not None}

    @cached_property
    def in_use(self) -> set[tuple[Variable, int]]:
        """Sources can bring levels that none of the target's rows take."""
        return {
            (factor, int(level))
            for factor in set().union(*self.factors.values())
            for level in np.unique(factor.encode(self.frame).values)
        }

    def expand(self, cell: Cell) -> Counter[Cell]:
        """The cell as a signed sum of cells that have no reference level, up to a constant."""
        factors = self.factors.get(frozenset(variable for variable, _ in cell), ())
        factor = next((factor for factor in factors if (factor, 0) in cell), None)
        if factor is None:
            return Counter([cell] if cell else [])
        rest = cell - {(factor, 0)}
        every = {k: rest | {(factor, k)} for k in range(1, len(factor.levels) or 2)}
        siblings = [c for k, c in every.items() if c in self.named or (factor, k) in self.in_use]
        self._refuse_one_omitted(cell, siblings)
        total = self.expand(rest)
        for sibling in siblings:
            total.subtract(self.expand(sibling))
        return total

    def _refuse_one_omitted(self, cell: Cell, siblings: list[Cell]) -> None:
        omitted = [self.labels[sibling] for sibling in siblings if sibling not in self.named]
        if cell in self.named and len(omitted) == 1:
            name = self.names[self.named[cell]]
            raise DataError(
                f"The external model names {name!r}, this model's reference level, but not "
                f"{omitted[0]!r}. If that is its own reference, add it with ratio 1 (coefficient "
                f"0). If it lacks that level, give the others against {name!r}, and leave that out."
            )


def _with_reference(term: Term) -> list[Variable]:
    """The term's factors whose first level has no column."""
    return [
        variable
        for variable, full in zip(term.variables, term.full, strict=True)
        if not full and (variable.kind == "logical" or len(variable.levels) > 1)
    ]


def _cells(term: Term) -> Iterator[tuple[Cell, str]]:
    for name, parts in term.columns():
        yield frozenset(zip(term.variables, parts, strict=True)), name
