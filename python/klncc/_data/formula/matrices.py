"""The functions of a formula that give several columns but are no basis. R's fits need them."""

from __future__ import annotations

import numpy as np

from klncc._data.column import Column, Floats, any_of, listing
from klncc._data.formula.bases import poly
from klncc._data.formula.memory import Memory
from klncc._data.formula.operators import Value, constants, floats, items, single, texts_among
from klncc._data.formula.syntax import Expression, function_of
from klncc._data.labels import factorise, level_text
from klncc.errors import DataError


def cbind(x: Value, *others: Value) -> Column:
    """Several columns as one term."""
    columns = [*map(single, (x, *others))]
    return Column(np.array([*map(floats, columns)]).T, any_of(c.missing for c in columns))


def contrasts(
    memory: Memory, x: Value, levels: Value, matrix: Value = None, *, names: Value = None
) -> Column:
    """Each level's row of `matrix`, which is given row by row; by default, of R's `contr.poly`.

    `names` are R's for the matrix's columns. Only the R package reads them.
    """
    codes, found = factorise(single(x), "its variable")
    place = {text: k for k, text in enumerate(texts_among(items(levels), found))}
    if len(place) < max(len(items(levels)), 2):
        raise DataError("it needs two or more levels, all different.")
    if memory.replaying and (unseen := [v for v in found if level_text(v) not in place]):
        raise DataError(f"the model never saw the level {listing(unseen)}. Recode those rows.")
    # In the training data another level is undefined, which matters only if its row is used.
    codes = np.array([*(place.get(level_text(level), -1) for level in found), -1])[codes]
    rows = np.pad(_rows(len(place), matrix), ((0, 1), (0, 0)), constant_values=np.nan)
    return Column(rows[codes], single(x).missing)


def is_matrix(expression: Expression) -> bool:
    return function_of(expression.tree) in ("cbind", "contrasts")


def _rows(count: int, matrix: Value) -> Floats:
    if matrix is None:
        return poly(Memory(None), Column(np.arange(float(count))), count - 1).values
    numbers = constants(matrix)
    if not numbers.size or numbers.size % count:
        raise DataError(f"its matrix needs as many numbers for each of the {count} levels.")
    return numbers.reshape(count, -1)
