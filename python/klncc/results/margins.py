"""What tables and curves need to know of a study's rows: counts, and the variables' values."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from klncc._data.column import Array, Column, Floats
from klncc._data.formula.variable import Variable
from klncc._data.labels import plain_level
from klncc._design.design import Design
from klncc._design.disclosure import SMALL, any_rare
from klncc._design.study import Observed
from klncc._storage import stored

_FEW_VALUES = 10
_WIDEST = 300  # With more columns nobody prints a table, and counting would slow `save`.

Level = str | int | float | bool


@stored("margins")
class Margins(NamedTuple):
    """Each count is the pair of the cases, or events, and the other rows."""

    total: Floats
    units: int  # that are independent
    counts: dict[str, Floats]  # levels × 2, by the label of a factor or of a variable of 0 and 1
    values: dict[str, tuple[Level, ...]]  # of each column of the data that has few
    spans: dict[str, Floats]  # of each other one: about its percentiles 1, 50 and 99
    rare: tuple[str, ...] = ()  # the keys with a count so small that it could point to a person

    def shareable(self) -> Margins:
        """One small count hides all of its variable's, or the total would give it away."""
        counts = {key: each for key, each in self.counts.items() if key not in self.rare}
        values = {key: each for key, each in self.values.items() if key not in self.rare}
        return self._replace(counts=counts, values=values, rare=())


def measure(model: Observed) -> Margins:
    """Frequency weights count as so many rows, and other weights do not count."""
    design, coding = model._study.design, model._study.coding
    weights, printable = None if design.robust else design.weights, len(coding.columns) <= _WIDEST
    counts, values, spans, rare = {}, {}, {}, []

    def tally(codes: Array, size: int) -> Floats:
        cells = np.bincount(2 * codes.astype(np.int64) + ~design.event, weights, 2 * size)
        return cells.reshape(size, 2).astype(np.float64)

    for variable in (v for v in coding.variables if v.kind != "basis") if printable else ():
        codes, size = _encoded(model, variable).values, len(variable.levels) or 2
        if variable.levels or ((codes == 0) | (codes == 1)).all():
            counts[variable.label] = tally(codes, size)
            if any_rare(2 * codes.astype(np.int64) + design.event, 2 * size, design):
                rare.append(variable.label)
    for name in coding.inputs if printable else ():
        column = raw_column(model, name)
        known = np.isfinite(column.values)
        known &= True if column.missing is None else ~column.missing
        found = np.unique(column.values[known])
        if column.levels is not None or len(found) <= _FEW_VALUES:
            codes = np.where(known, np.searchsorted(found, column.values), len(found))
            levels = [column.levels[k] for k in found] if column.levels else found.tolist()
            values[name] = tuple(map(plain_level, levels))
            rare += [name] * any_rare(codes, len(found), design)
        elif span := _span(np.where(known, column.values, np.nan), design):
            spans[name] = np.array(span)
    total = tally(np.zeros(len(design.event)), 1)[0]
    units = np.count_nonzero(np.bincount(design.units)) if design.robust else total.sum()
    return Margins(total, int(units), counts, values, spans, tuple(rare))


def raw_column(model: Observed, name: str) -> Column:
    """One of the caller's columns, on the rows in use."""
    frame, study = model._provenance.frame, model._study
    if frame is not None:
        return frame.column(name)
    return Column(study.values(np.array([study.coding.columns.index(name)]))[0])


def _encoded(model: Observed, variable: Variable) -> Column:
    frame = model._provenance.frame
    return raw_column(model, variable.label) if frame is None else variable.encode(frame)


def _span(values: Floats, design: Design) -> tuple[float, float, float] | None:
    """Rounded, and with several people at or beyond each end, so that it is nobody's own value."""
    ordered, ends = np.sort(values[np.isfinite(values)]), []
    for sign in (1, -1):
        place = max(len(ordered) // 100, SMALL - 1)
        while place < len(ordered) // 2:
            end = ordered[::sign][place]
            if not any_rare(np.where(sign * values <= sign * end, 0, 1), 1, design):
                ends.append(end)
                break
            place *= 2
    if len(ends) < 2 or not ends[0] < ends[1]:
        return None
    low, middle, high = ends[0], float(np.median(ordered)), ends[1]
    digits = [
        1 - math.floor(math.log10(min(abs(value) or math.inf, high - low)))
        for value in (low, middle, high)
    ]
    low = round(math.ceil(low * 10.0 ** digits[0]) / 10.0 ** digits[0], digits[0])
    high = round(math.floor(high * 10.0 ** digits[2]) / 10.0 ** digits[2], digits[2])
    return low, min(max(round(middle, digits[1]), low), high), high
