"""The functions of a formula that make factors, and choose their reference levels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np

from klncc._data.column import Column, Floats, any_of, listing, mask_or_none
from klncc._data.formula.memory import Memory
from klncc._data.formula.operators import (
    Value,
    constants,
    floats,
    items,
    r_text,
    single,
    texts_among,
)
from klncc._data.labels import check_spelling, cross, factorise, level_text
from klncc._data.settings import flag, whole
from klncc.errors import DataError

MAX_LEVELS = 1000


@dataclass(frozen=True)
class Treatment:
    """Treatment contrasts, with the reference given as a level or by its place from 1."""

    reference: Any = None
    place: int = 1
    levels: Any = None  # what the factor is said to have: a count, or a list


def factor(x: Value, levels: Value = None, labels: Value = None) -> Column:
    column = single(x)
    codes, found = factorise(column, "its variable")
    if levels is None and column.levels is not None and not column.categorical:
        check_spelling(found, "its variable")
    if levels is not None:
        texts = texts_among(items(levels), found)
        place = {text: k for k, text in enumerate(texts)}
        if others := [level for level in found if level_text(level) not in place]:
            raise DataError(f"its variable holds {listing(others)}. Add that to levels=.")
        codes = np.array([*(place[level_text(level)] for level in found), -1])[codes]
        _refuse_repeats(texts)
        found = items(levels)
    if labels is not None:
        # Labels for whichever levels happen to occur would shift on data that lacks one.
        if levels is None or len(items(labels)) != len(found):
            raise DataError("labels= needs levels= of the same length.")
        found = items(labels)
    _refuse_repeats(found)
    return Column(codes, column.missing, found, categorical=True)


def as_factor(x: Value, levels: Value = None, labels: Value = None) -> Column:
    """Unlike `factor`, this keeps the declared levels that no row has."""
    declared = single(x).categorical and levels is None and labels is None
    return single(x) if declared else factor(x, levels, labels)


def relevel(memory: Memory, x: Value, ref: Value) -> Column:
    """As in R, a number is the level's place, and a string is the level."""
    if isinstance(ref, str | bool):
        return contrast(memory, x, Treatment(ref))
    place = whole(ref, "ref", 1)
    column = contrast(memory, x, Treatment(None, place))
    if not memory.replaying and x.levels is None and (column.levels or ())[0] != place:
        raise DataError(
            f'{place} could be a level or a place. Write ref="{place}" for the level, or '
            "relevel(factor(x), ...) for the place."
        )
    return column


def contrast(memory: Memory, x: Value, contr: Value = None, *, levels: Value = None) -> Column:
    """`C(x)`, with the reference level first."""
    column = as_factor(x, levels)
    if contr is not None and not isinstance(contr, Treatment):
        raise DataError("only treatment contrasts are known, as in Treatment(reference=2).")
    if contr is None or memory.replaying:  # new data takes its order from the training levels
        return column
    found = list(column.levels or ())
    first = _reference_place(contr, found)
    codes = np.where(column.values == first, 0, column.values + (column.values < first))
    return column._replace(values=codes, levels=[found.pop(first), *found])


def treatment(memory: Memory, reference: Value = None, base: Value = None) -> Treatment:
    if reference is not None and base is not None and not memory.replaying:
        raise DataError("Treatment() takes one reference level.")
    return Treatment(base if reference is None else reference)


def contr_treatment(n: Value = None, base: Value = 1) -> Treatment:
    """R's form, whose `base` is a place. A string is read as the level."""
    if isinstance(base, str):
        return Treatment(base, levels=n)
    return Treatment(None, whole(base, "base", 1), n)


def _reference_place(contr: Treatment, levels: Sequence[Any]) -> int:
    texts = [level_text(level) for level in levels]
    said = items(len(levels) if contr.levels is None else contr.levels)
    if said != (len(levels),) and texts_among(said, levels) != texts:
        raise DataError(
            "the first argument of contr.treatment() is the number of levels, which is "
            f"{len(levels)}. To name the reference, write Treatment({listing(said[:1])})."
        )
    if contr.reference is None and contr.place <= len(levels):
        return contr.place - 1
    if contr.reference is not None:
        wanted = texts_among(items(contr.reference), levels)
        if len(wanted) == 1 and wanted[0] in texts:
            return texts.index(wanted[0])
    raise DataError(f"its reference is not among the levels {listing(levels)}.")


def interaction(
    x: Value, *others: Value, drop: Value = False, sep: Value = ".", lex_order: Value = False
) -> Column:
    """The combinations of some factors. The first varies fastest, unless `lex_order`."""
    if not isinstance(sep, str):
        raise DataError('sep= must be text, such as "_".')
    step = 1 if flag(lex_order, "lex.order") else -1
    factors = [as_factor(each) for each in (x, *others)][::step]
    codes, found = cross({f"variable {k + 1}": column for k, column in enumerate(factors)})
    combinations = list(found) if others else [(level,) for level in found]
    every = [column.levels or () for column in factors]
    # Combinations that no row has get no column, but they count among the places of `relevel`.
    if not flag(drop, "drop") and math.prod(map(len, every)) <= MAX_LEVELS:
        place = {levels: k for k, levels in enumerate(product(*every))}
        codes = np.array([*(place[levels] for levels in combinations), -1])[codes]
        combinations = list(place)
    names = [sep.join(map(r_text, levels[::step])) for levels in combinations]
    if len(set(names)) < len(names):
        raise DataError(f"joined by {sep!r}, different combinations read alike. Give another sep=.")
    return Column(codes, any_of(column.missing for column in factors), names, categorical=True)


def strata(x: Value, *others: Value) -> Column:
    """The strata as a factor, for `x:strata(s)`."""
    return interaction(x, *others, drop=True, sep=", ", lex_order=True)


def _refuse_repeats(levels: Sequence[Any]) -> None:
    if len({level_text(level) for level in levels}) < len(levels):
        raise DataError(f"its levels {listing(levels)} repeat one another.")


def cut(
    x: Value,
    breaks: Value,
    labels: Value = None,
    include_lowest: Value = False,
    right: Value = True,
) -> Column:
    """Intervals between breaks. As in R, a value outside them all is missing."""
    values, edges = floats(single(x)), np.sort(constants(breaks), axis=None)
    if len(edges) < 2:
        raise DataError("it needs its breaks, as in c(0, 50, Inf) or quantile(x, 0:4/4).")
    if not (edges[1:] > edges[:-1]).all():
        raise DataError(f"its breaks {listing(edges, 12)} are not distinct numbers. Use fewer.")
    right, closed = flag(right, "right"), flag(include_lowest, "include.lowest")
    codes = np.searchsorted(edges, values, side="left" if right else "right") - 1
    if closed:
        codes[values == edges[0 if right else -1]] = 0 if right else len(edges) - 2
    outside = (codes < 0) | (codes >= len(edges) - 1)
    names = _interval_names(edges, right, closed) if labels is None else items(labels)
    if len({level_text(name) for name in names}) != len(names) or len(names) != len(edges) - 1:
        raise DataError("it needs one distinct label for each interval.")
    missing = any_of([x.missing, mask_or_none(outside)])
    return Column(np.where(outside, -1, codes), missing, names, categorical=True)


def _interval_names(edges: Floats, right: bool, closed: bool) -> list[str]:
    for digits in range(3, 18):
        texts = [f"{edge + 0.0:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(texts)]
    if closed:
        end = 0 if right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return names
