"""The checked data of one model, and where in the caller's data it came from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from klncc._data.coding import Coding
from klncc._data.column import Array, Codes, Column, Floats, Mask
from klncc._data.frame import Frame
from klncc._data.inputs import finite_numbers
from klncc._data.labels import Labelled, cross
from klncc._data.matrix import Matrix
from klncc._data.names import match_names
from klncc._data.omitted import omitted_column
from klncc._data.rows import Rows
from klncc._data.sets import LostCases
from klncc._storage import fields_of, stored
from klncc.errors import DataError

_NONE_LOST = LostCases(np.zeros(0, dtype=np.int64))


@stored("provenance")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Provenance:
    """Which of the caller's rows are used, and how their columns are made and named."""

    coding: Coding
    rows: Rows
    frame: Frame | None = None  # a formula's data, on the rows in use
    follow_up: tuple[str, ...] = ()  # the columns of `frame` that a cohort's response reads
    lacking: tuple[str, ...] = ()  # columns, or a formula's terms, that are wholly missing
    n_missing: int = 0  # rows dropped for missing values; those of weight 0 are not counted
    missing_counts: Mapping[str, int] = field(default_factory=dict)
    unnamed: bool = False  # X was an array, so its columns are named by their positions

    @property
    def columns(self) -> tuple[str, ...]:
        return self.coding.columns

    @property
    def terms(self) -> tuple[str, ...]:
        """For each column, the term that it belongs to."""
        return self.coding.column_terms

    @cached_property
    def index(self) -> pd.Index[Any]:
        """The caller's labels of the complete rows."""
        return self.rows.kept_index()

    def provenance(self) -> dict[str, Any]:
        """The fields of this class, without a subclass's."""
        return {name: getattr(self, name) for name in _PROVENANCE}

    def align(self, values: Any, what: str) -> Floats:
        """One finite number for each complete row.

        A Series is matched by index, and in a formula's table a string names a column. Anything
        else has the caller's or the complete rows' length.
        """
        return finite_numbers(self._read(values, what), what, self.rows)

    def align_labels(self, values: Any, what: str) -> Labelled:
        """Like `align`, for labels."""
        column = self._read(values, what)
        if column.missing is not None:
            raise DataError(f"{what} is missing in {self.rows.first(column.missing)}. Fill it in.")
        return cross({what: column})

    def _read(self, values: Any, what: str) -> Column:
        if not isinstance(values, str):
            return self.rows.read_kept(values, what)
        if self.frame is None:
            raise DataError(
                f"{what} is the name {values!r}, but only a model built from a formula has a table "
                "to find it in. Pass the values themselves."
            )
        return self.frame.column(values)

    def match_names(
        self, names: Iterable[object], what: str, columns: Sequence[str] | None = None
    ) -> list[int | None]:
        """`match_names`, except that a variable of the data is never read as a misspelling."""
        columns = self.columns if columns is None else columns
        written = [str(name) for name in names]
        others = set(self.frame.names if self.frame else ()).difference(columns)
        if self.frame and not others.isdisjoint(written):
            others -= {self.frame.names[self.frame.position(name)] for name in self.coding.inputs}
        found = iter(match_names([n for n in written if n not in others], columns, what))
        return [None if name in others else next(found) for name in written]

    def omitted_column(self, name: str) -> Floats | None:
        """The values that a coefficient's name stands for in a formula's data, if it fits any."""
        return None if self.frame is None else omitted_column(name, self.frame)

    def _state(self) -> dict[str, Any]:
        """A pickle holds none of the caller's columns that the model does not use."""
        used = (*self.coding.inputs, *self.follow_up)
        return fields_of(self) | {"frame": self.frame and self.frame.only(used)}


_PROVENANCE = [each.name for each in fields(Provenance)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelMatrix(Provenance):
    """`x` has any numeric type and strides, perhaps in the caller's memory, or is canonical CSC."""

    x: Matrix


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Table(ModelMatrix):
    """The complete rows, in the caller's order. Every array but `x` is a private copy."""

    event: Mask
    group: Codes  # sets or strata, numbered from 0 by sorted label
    group_labels: Sequence[Any]  # [None] for a cohort without strata
    time: Floats | None = None
    entry: Floats | None = None
    weights: Floats | None = None
    offset: Floats | None = None
    cluster: Codes | None = None
    person: Codes | None = None
    extras: Mapping[str, Array] = field(default_factory=dict)  # inputs for absolute risk, by row
    risk_stratum_labels: Sequence[Any] | None = None  # also of strata whose rows were all dropped
    lost: LostCases = _NONE_LOST
