"""Several studies on one list of columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from klncc._data import Coding, ModelMatrix, Provenance, harmonise
from klncc._data.column import Array, Codes, listing
from klncc._design.study import Observed, Study
from klncc._storage import stored
from klncc.errors import DataError


@stored("columns")
class Columns(NamedTuple):
    """The columns of a fit, which may come from several studies."""

    names: tuple[str, ...]
    terms: tuple[str, ...]
    coding: Coding

    @staticmethod
    def of(coding: Coding) -> Columns:
        return Columns(coding.columns, coding.column_terms, coding)

    def labels(self) -> pd.Index[Any]:
        return _index(self.names)[in_place(len(self.names))]  # the quickest way to a deep copy


@lru_cache(maxsize=4)
def _index(names: tuple[str, ...]) -> pd.Index[Any]:
    """Making an index takes a tenth of a small fit's time, and copying one far less."""
    index: pd.Index[Any] = pd.Index(np.array(names, dtype=object), dtype=object, copy=False)
    return index


@lru_cache(maxsize=16)
def in_place(width: int) -> Codes:
    """The positions of columns that have not moved. Its identity tells that they need no copy."""
    positions = np.arange(width)
    positions.flags.writeable = False
    return positions


@stored("aligned study")
class Aligned(NamedTuple):
    """A study, and the positions of its columns among the fit's."""

    study: Study
    positions: Codes

    @staticmethod
    def alone(study: Study) -> Aligned:
        return Aligned(study, in_place(study.width))

    def take(self, rows: Array) -> Aligned:
        return Aligned(self.study.take(rows), self.positions)


def align(models: Sequence[Observed]) -> tuple[list[Aligned], list[Provenance], Columns]:
    """Code the models' terms alike, and line their columns up by name, the first model's first."""
    tables = [model._provenance for model in models]
    if len(models) == 1 and not tables[0].lacking:
        return [Aligned.alone(models[0]._study)], tables, Columns.of(tables[0].coding)
    tables = harmonise(tables)
    _refuse_unrelated(tables)
    terms = _union_of_columns(tables)
    place = {name: j for j, name in enumerate(terms)}
    aligned = []
    for model, table in zip(models, tables, strict=True):
        study = model._study
        if isinstance(table, ModelMatrix):
            design = study.design
            if design.plain_fit is not None and table.coding.terms != study.coding.terms:
                design = replace(design, plain_fit=None)  # Its columns meant something else.
            study = Study.checked(table.x, design, table.coding)
        aligned.append(Aligned(study, np.array([place[c] for c in table.columns], dtype=np.int64)))
    coding = Coding.union([table.coding for table in tables])
    provenances = [Provenance(**table.provenance()) for table in tables]
    return aligned, provenances, Columns(tuple(terms), tuple(terms.values()), coding)


def _union_of_columns(tables: Sequence[Provenance]) -> dict[str, str]:
    """Each column's term. A wholly missing term is a column too, unless another table has it."""
    provided = {term for table in tables for term in table.terms}
    terms: dict[str, str] = {}
    for table in tables:
        own = dict(zip(table.columns, table.terms, strict=True))
        unfilled = [term for term in table.lacking if term not in provided]
        for name in (*table.coding.layout, *own, *unfilled):
            terms.setdefault(name, own.get(name, name))
    return terms


def _refuse_unrelated(tables: Sequence[Provenance]) -> None:
    unnamed = {len(table.coding.layout) for table in tables if table.unnamed}
    if len(unnamed) > 1:
        raise DataError(
            f"The data sets are arrays of {listing(sorted(unnamed))} columns, so it is unclear "
            "which columns are the same. Pass data frames, or fill absent columns with NaN."
        )
    for k, table in enumerate(tables if len(tables) > 1 else ()):
        others = (other for j, other in enumerate(tables) if j != k)
        if all(set(table.columns).isdisjoint(other.columns) for other in others):
            raise DataError(
                f"The data set with the columns {listing(table.columns)} shares none with the "
                "others. Columns are aligned by name."
            )
