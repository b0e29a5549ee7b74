"""Two functions that only R's formulas need, so they exist once the R package has been used."""

from __future__ import annotations

import numpy as np

from klncc._data import Coding
from klncc._data.column import Column, any_of, listing
from klncc._data.formula.functions import TRANSFORMS
from klncc._data.formula.memory import Memory
from klncc._data.formula.operators import Value, constants, floats, items, single, texts_among
from klncc._data.formula.syntax import function_of
from klncc._data.formula.variable import Variable
from klncc._data.labels import factorise, level_text
from klncc.errors import DataError


def cbind(memory: Memory, *columns: Value) -> Column:
    """A matrix that R computed, as one term."""
    memory.line = np.eye(1, len(columns))[0]
    values = np.array([floats(single(column)) for column in columns]).T
    return Column(values, any_of(single(column).missing for column in columns))


def contrasts(memory: Memory, x: Value, levels: Value, matrix: Value) -> Column:
    """A factor under any contrasts: each level's row of `matrix`, which is given row by row."""
    codes, found = factorise(single(x), "its variable")
    place = {text: k for k, text in enumerate(texts_among(items(levels), found))}
    # In the training data, only rows that are dropped can have another level.
    if memory.replaying and (unseen := [v for v in found if level_text(v) not in place]):
        raise DataError(f"the model never saw the level {listing(unseen)}. Recode those rows.")
    codes = np.array([*(place.get(level_text(level), -1) for level in found), -1])[codes]
    rows = constants(matrix).reshape(len(place), -1)
    memory.line = np.eye(1, rows.shape[1])[0]
    return Column(rows[codes], single(x).missing)


def is_matrix(variable: Variable) -> bool:
    return function_of(variable.expression.tree) in ("cbind", "contrasts")


def has_matrices(coding: Coding) -> bool:
    return coding.terms is not None and any(map(is_matrix, coding.variables))


TRANSFORMS.update(cbind=cbind, contrasts=contrasts)
