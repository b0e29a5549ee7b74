"""How to turn new data into a model's columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from klncc._data.column import Floats, listing
from klncc._data.formula.syntax import column_expression
from klncc._data.formula.terms import Term, encode_terms
from klncc._data.formula.variable import Variable
from klncc._data.frame import Frame, require_frame
from klncc._data.labels import Labelled, cross
from klncc._data.matrix import (
    Matrix,
    is_finite,
    numeric_columns,
    read_matrix,
    refuse_infinite,
    submatrix,
)
from klncc._data.rows import Rows
from klncc._data.sampled import stratum_label
from klncc._storage import stored
from klncc.errors import DataError

_PASS_LABELS = " Add it, or pass the labels as sets= or strata=."


@stored("coding")
@dataclass(frozen=True)
class Coding:
    """A model's columns and how they are made. It holds nothing about single rows."""

    columns: tuple[str, ...]
    terms: tuple[Term, ...] | None = None  # None for the array form
    layout: tuple[str, ...] = ()  # the array form's columns by position, lacking ones included
    strata: tuple[Variable, ...] = ()
    offsets: tuple[Variable, ...] = ()
    risk_strata: tuple[Variable, ...] = ()  # of the baseline hazard
    matching: tuple[Variable, ...] = ()  # what `sample_ncc` made the column of risk strata from
    array_offset: bool = False  # the model had an offset that new data cannot supply

    @cached_property
    def column_terms(self) -> tuple[str, ...]:
        if self.terms is None:
            return self.columns
        return tuple(label for term in self.terms for label in [term.label] * term.width)

    @property
    def variables(self) -> list[Variable]:
        """The distinct variables of the terms."""
        return list(dict.fromkeys(v for term in self.as_terms() for v in term.variables))

    @property
    def inputs(self) -> list[str]:
        """The columns of the caller's data that the terms read."""
        if self.terms is None:
            return list(self.columns)
        return list(dict.fromkeys(name for term in self.terms for name in term.inputs))

    def as_terms(self) -> tuple[Term, ...]:
        """The terms, where each column of the array form is a numeric term."""
        if self.terms is not None:
            return self.terms
        return tuple(Term.of(Variable(column_expression(c))) for c in self.columns)

    def encode(self, data: Any, *, columns: Sequence[str] | None = None) -> NewRows:
        """Code new data as the training data was: all columns, or `columns` in their order."""
        wanted = self.columns if columns is None else tuple(columns)
        if columns is not None and (unknown := set(wanted).difference(self.columns)):
            raise DataError(f"The model has no column {listing(sorted(unknown))}.")
        frame = Frame.of(data) if self.terms is None else require_frame(data)
        if frame is None:
            x, rows = self._by_position(data, wanted)
        elif self.terms is None:
            x, rows = _by_name(frame, wanted), frame.rows
        else:
            x, rows = _from_terms(self.terms, frame, wanted), frame.rows
        if self.terms is None and not is_finite(x):
            refuse_infinite(x, wanted, rows)
        return NewRows(x, rows, self, frame)

    @staticmethod
    def union(codings: Sequence[Coding]) -> Coding:
        """One coding for the columns of all, which must be harmonised. The first leads."""
        first = codings[0]
        columns = tuple(dict.fromkeys(c for coding in codings for c in coding.columns))
        if columns == first.columns:
            return first
        if all(coding.terms is None for coding in codings):
            layout = tuple(dict.fromkeys(c for coding in codings for c in coding.layout))
            return replace(first, columns=columns, layout=layout)
        terms = {term.label: term for c in reversed(codings) for term in reversed(c.as_terms())}
        order = dict.fromkeys(label for coding in codings for label in coding.column_terms)
        return replace(first, columns=columns, terms=tuple(terms[t] for t in order), layout=())

    def _by_position(self, data: Any, wanted: tuple[str, ...]) -> tuple[Matrix, Rows]:
        x, names, rows, _ = read_matrix(data, "the new data")
        if names == wanted and hasattr(data, "name"):
            return x, rows
        if len(names) != len(self.layout):
            raise DataError(
                f"The new data has {len(names)} columns, but the model has {len(self.layout)}: "
                f"{listing(self.layout)}. Give a two-dimensional array with those columns."
            )
        return _select(x, self.layout, wanted), rows


@dataclass(frozen=True, eq=False)
class NewRows:
    """New data in a model's coding. A row with a missing value has NaN in `x`.

    The other parts are read on first use, so their variables are needed only then.
    """

    x: Matrix
    rows: Rows
    _coding: Coding
    _frame: Frame | None

    @cached_property
    def index(self) -> pd.Index[Any]:
        return self.rows.kept_index()

    @property
    def array_offset(self) -> bool:
        """Whether the model had an offset that `offset` does not include."""
        return self._coding.array_offset

    @cached_property
    def offset(self) -> Floats | None:
        """The sum of the offsets that the model reads from its data, NaN where one is missing."""
        if not self._coding.offsets:
            return None
        frame = self._frame_with(self._coding.offsets, "offset")
        total: Floats = encode_terms([*map(Term.of, self._coding.offsets)], frame).sum(axis=1)
        return total

    @cached_property
    def groups(self) -> Labelled:
        """The rows' own sets or strata. Their labels compare with the training table's."""
        return self._labelled(self._coding.strata, "sets or strata")

    @cached_property
    def risk_strata(self) -> Labelled:
        own, matching = self._coding.risk_strata, self._coding.matching
        if not matching or not self._frame or self._frame.find(own[0].label) is not None:
            return self._labelled(own, "strata")
        codes, labels = self._labelled(matching, "matching")
        if len(matching) > 1:
            labels = [stratum_label([v.label for v in matching], levels) for levels in labels]
        return Labelled(codes, labels)

    def _labelled(self, variables: tuple[Variable, ...], what: str) -> Labelled:
        frame = self._frame_with(variables, what, _PASS_LABELS)
        return cross({variable.label: variable.evaluate(frame) for variable in variables})

    def _frame_with(self, variables: tuple[Variable, ...], what: str, instead: str = "") -> Frame:
        if self._frame is None or not variables:
            raise DataError(f"The model has no column name for the {what}. Pass them separately.")
        for name in (name for variable in variables for name in variable.expression.names):
            if self._frame.find(name) is None:
                raise DataError(
                    f"The new data needs the column {name!r} for the model's {what}.{instead}"
                )
        return self._frame


def _by_name(frame: Frame, wanted: tuple[str, ...]) -> Matrix:
    frame.require(wanted)
    if wanted and frame.names != wanted:
        x = frame.select(np.array([*map(frame.position, wanted)])).as_matrix()
    else:
        x = frame.as_matrix() if wanted else None
    if x is None:
        x = numeric_columns({name: frame.column(name) for name in wanted}, frame.rows.size)
    return x


def _from_terms(terms: Sequence[Term], frame: Frame, wanted: tuple[str, ...]) -> Matrix:
    needed, remaining = [], set(wanted)
    # In a union, an array's column may repeat a formula's. The earlier one is enough.
    for term in terms:
        if made := remaining.intersection(term.names):
            needed.append(term)
            remaining -= made
    frame.require(name for term in needed for name in term.inputs)
    x = encode_terms(needed, frame)
    return _select(x, tuple(name for term in needed for name in term.names), wanted)


def _select(x: Matrix, names: tuple[str, ...], wanted: tuple[str, ...]) -> Matrix:
    if names == wanted:
        return x
    position = {name: j for j, name in enumerate(names)}
    return submatrix(x, None, [position[name] for name in wanted])
