"""From terms to the columns of the model matrix, with R's treatment contrasts."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from klncc._data.column import Array, Column, Floats, any_of, listing
from klncc._data.formula.syntax import Expression
from klncc._data.formula.variable import Variable, as_covariate
from klncc._data.frame import Frame
from klncc._data.labels import level_text
from klncc._data.matrix import is_finite
from klncc._data.rows import Rows
from klncc._storage import stored
from klncc.errors import DataError

MAX_COLUMNS = 100_000
MAX_ADDED_CELLS = 500_000_000  # 4 GB of dummies, products and bases


@stored("term")
@dataclass(frozen=True)
class Term:
    """A product of variables. `full` marks the factors that keep their reference level."""

    variables: tuple[Variable, ...]
    full: tuple[bool, ...]

    @staticmethod
    def of(variable: Variable) -> Term:
        return Term((variable,), (False,))

    @property
    def inputs(self) -> list[str]:
        """The columns of the caller's data that it reads."""
        return [name for variable in self.variables for name in variable.expression.names]

    @property
    def label(self) -> str:
        return ":".join(variable.label for variable in self.variables)

    @property
    def width(self) -> int:
        return math.prod(map(len, map(_parts, self.variables, self.full)))

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.columns()]

    def columns(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Each column's name and its part of each variable. The first varies fastest, as in R."""
        parts = [*map(_parts, self.variables, self.full)]
        for choice in product(*(part.items() for part in reversed(parts))):
            yield ":".join(n for _, n in reversed(choice)), tuple(k for k, _ in reversed(choice))


def code_terms(
    terms: Sequence[tuple[Expression, ...]],
    learned: Mapping[Expression, tuple[Variable, Column]],
    rows: Rows,
    strata_terms: Sequence[tuple[Expression, ...]] = (),
) -> tuple[tuple[Term, ...], dict[Expression, Column]]:
    """Settle each term's coding on the complete rows, and return the variables' values there."""
    variables, values = {}, {}
    for expression, (variable, column) in learned.items():
        variables[expression], values[expression] = as_covariate(variable, column.take(rows.kept))
    coded = []
    earlier: defaultdict[Expression, list[set[Expression]]] = defaultdict(list)
    for term in strata_terms:
        for expression in term:
            earlier[expression].append(set(term))
    for term in terms:
        full = (
            variables[e].kind in ("factor", "logical") and _is_new(term, e, earlier) for e in term
        )
        coded.append(Term(tuple(variables[e] for e in term), tuple(full)))
        for expression in term:
            earlier[expression].append(set(term))
    return tuple(coded), values


def column_names(terms: Iterable[Term]) -> tuple[str, ...]:
    names = tuple(name for term in terms for name in term.names)
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(f"The formula gives several columns named {listing(repeated)}. Rename one.")
    return names


def refuse_enormous(terms: Sequence[Term], n_rows: int) -> int:
    """The number of columns, unless they are far more than the variables that they come from."""
    width = sum(term.width for term in terms)
    added = width - sum(len(term.variables) == 1 for term in terms)
    if added > MAX_COLUMNS or added * n_rows > MAX_ADDED_CELLS:
        widest = max(terms, key=lambda term: term.width)
        raise DataError(
            f"The formula would make {width:,} columns of {n_rows:,} rows; {widest.label} alone "
            f"makes {widest.width:,}. Use fewer levels or interactions, or pass a sparse X."
        )
    return width


def build_matrix(terms: Sequence[Term], values: Mapping[Expression, Column], rows: Rows) -> Floats:
    """Write each column once. Rows with a missing value are NaN; all others must be finite."""
    x = np.empty((rows.n_kept, refuse_enormous(terms, rows.n_kept)), order="F")
    columns = ((term, parts) for term in terms for _, parts in term.columns())
    with np.errstate(all="ignore"):
        for out, (term, parts) in zip(x.T, columns, strict=True):
            pieces = (
                _part(v, values[v.expression], k)
                for v, k in zip(term.variables, parts, strict=True)
            )
            out[:] = next(pieces)
            for piece in pieces:
                out *= piece
    missing = any_of(column.missing for column in values.values())
    if missing is not None:
        x[missing] = 0
    if not is_finite(x):
        _refuse_undefined(x, terms, rows)
    if missing is not None:
        x[missing] = np.nan
    return x


def encode_terms(terms: Sequence[Term], frame: Frame) -> Floats:
    """The terms' columns for new data."""
    variables = dict.fromkeys(variable for term in terms for variable in term.variables)
    return build_matrix(terms, {v.expression: v.encode(frame) for v in variables}, frame.rows)


def _is_new(
    term: tuple[Expression, ...],
    factor: Expression,
    earlier: Mapping[Expression, list[set[Expression]]],
) -> bool:
    """R's rule: a factor keeps all its levels if no earlier term holds the rest of this one."""
    rest = [expression for expression in term if expression != factor]
    return bool(rest) and not any(other.issuperset(rest) for other in earlier[rest[0]])


def _parts(variable: Variable, full: bool) -> dict[int, str]:
    """The name of each column of a variable, by its level or its place in a basis."""
    label, levels = variable.label, variable.levels
    if variable.kind == "basis":
        return {k: f"{label}[{k + 1}]" for k in range(variable.width)}
    if variable.kind == "logical" and full:
        return {0: f"{label}[False]", 1: f"{label}[True]"}
    if variable.kind != "factor":
        return {1: label}
    # A factor of one level keeps its constant column, which the fit then reports as unusable.
    if full or len(levels) == 1:
        return {k: f"{label}[{level_text(level)}]" for k, level in enumerate(levels)}
    return {k: f"{label}[T.{level_text(level)}]" for k, level in enumerate(levels) if k}


def _part(variable: Variable, column: Column, k: int) -> Array:
    if variable.kind == "number":
        return column.values
    return column.values[:, k] if variable.kind == "basis" else np.equal(column.values, k)


def _refuse_undefined(x: Floats, terms: Sequence[Term], rows: Rows) -> None:
    for values, name in zip(x.T, column_names(terms), strict=True):
        bad = ~np.isfinite(values)
        if bad.any():
            state = "undefined" if np.isnan(values[bad][0]) else "infinite"
            raise DataError(
                f"{name!r} is {state} in {rows.first(bad)}. Correct the value or the formula, or "
                "mark the value as missing."
            )
