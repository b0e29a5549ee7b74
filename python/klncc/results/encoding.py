"""Linear predictors for new data, in the coding of a fit."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from klncc._data import Coding, Labelled, NewRows
from klncc._data.column import Floats, listing
from klncc._data.frame import Frame
from klncc._data.inputs import finite_numbers
from klncc._data.labels import cross
from klncc._data.matrix import Matrix, row_products
from klncc._data.rows import Rows
from klncc._design.alignment import Columns
from klncc._design.study import Observed, Study
from klncc.errors import DataError


class Encoded(NamedTuple):
    """New rows in the columns `names`."""

    source: Matrix | Study  # a model's own rows stay in its study
    names: tuple[str, ...]
    rows: Rows
    offset: Floats | None
    groups: Callable[[], Labelled]  # sets or strata; raises if the data doesn't give them
    risk_strata: Callable[[], Labelled]

    @property
    def x(self) -> Matrix:
        return self.source.matrix() if isinstance(self.source, Study) else self.source

    def linear(self, columns: Columns, coef: Floats) -> Floats:
        """A coefficient that could not be estimated counts as zero, as in R."""
        place = {name: j for j, name in enumerate(columns.names)}
        own = np.nan_to_num(coef[[place[name] for name in self.names]])
        x = self.source
        product = x.times(own) if isinstance(x, Study) else row_products(x, own)
        return product + (0 if self.offset is None else self.offset)

    def labelled(self, given: Any, what: str, default: Callable[[], Labelled]) -> Labelled:
        return default() if given is None else cross({what: self.rows.read_kept(given, what)})


def encode(data: Any, own: Coding, union: Coding, offset: Any) -> Encoded:
    """Code a table, an array or a model's rows. The columns of `own` are required.

    Those that only a source had are used if the data has them, and hold zero otherwise, as they
    did for the target.
    """
    if isinstance(data, Observed):
        if offset is not None:
            raise DataError("offset= goes with new data. A model's rows bring their own offset.")
        return _from_model(data, own, union)
    new, names = _encode_table(data, own, union)
    if offset is not None:
        offset = finite_numbers(new.rows.read(offset, "offset"), "offset", new.rows)
    elif new.array_offset:
        raise DataError(
            "The model has an offset. Pass the new rows' as offset=, or zeros for none."
        )
    total = offset if new.offset is None else new.offset + (0 if offset is None else offset)
    return Encoded(new.x, names, new.rows, total, lambda: new.groups, lambda: new.risk_strata)


def _from_model(model: Observed, own: Coding, union: Coding) -> Encoded:
    table, study, design = model._provenance, model._study, model._study.design
    if table.frame is not None and own.terms is not None and table.coding != own:
        new, names = _encode_table(table.frame, own, union)
        x: Matrix | Study = new.x
    else:
        given, known = set(table.columns), set(union.columns)
        if absent := [name for name in own.columns if name not in given]:
            raise DataError(f"The test model lacks the fit's columns {listing(absent)}.")
        used = [j for j, name in enumerate(table.columns) if name in known]
        names = tuple(table.columns[j] for j in used)
        x = study if len(used) == study.width else study.matrix()[:, used]
    groups = Labelled(design.group, design.labels)
    return Encoded(x, names, table.rows, design.offset, lambda: groups, design.risk_strata)


def within_sets(linear: Floats, sets: Labelled) -> Floats:
    """Each row's chance of being the case of its set. NaN throughout a set with an unknown row."""
    codes = np.where(sets.codes < 0, len(sets.labels), sets.codes)
    top = np.full(len(sets.labels) + 1, -np.inf)
    np.fmax.at(top, codes, linear)
    risk = np.exp(linear - top[codes])
    return np.where(sets.codes < 0, np.nan, risk / np.bincount(codes, risk)[codes])


def _encode_table(data: Any, own: Coding, union: Coding) -> tuple[NewRows, tuple[str, ...]]:
    frame = Frame.of(data)
    data = frame or data
    if union.columns == own.columns or (frame is None and np.shape(data)[-1] != len(union.layout)):
        return own.encode(data), own.columns
    required = set(own.columns)
    if frame is None:
        x = np.asarray(data, dtype=np.float64) if isinstance(data, np.ndarray | list) else None
        empty = [] if x is None else np.flatnonzero(np.isnan(x).all(axis=0)).tolist()
        filled = set(union.layout) - {union.layout[j] for j in empty}
    else:
        filled = {
            name
            for term in union.as_terms()
            if all(_has_values(frame, n) for n in term.inputs)
            for name in term.names
        }
    names = tuple(name for name in union.columns if name in required or name in filled)
    return union.encode(data, columns=names), names


def _has_values(frame: Frame, name: str) -> bool:
    return frame.find(name) is not None and not frame.column(name).is_empty
