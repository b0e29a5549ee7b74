"""Keeping people's identifiers out of files that are meant to be shared."""

from __future__ import annotations

import numpy as np

from klncc._data.column import Array, Codes, listing
from klncc._design.cohort import CohortDesign
from klncc._design.design import Design
from klncc._design.study import Observed

SMALL = 5  # sets or people; the usual threshold for a cell of a published table


def identifiers(model: Observed) -> str | None:
    """The objection to a factor in which most levels, and several, have only a few units."""
    frame, design = model._provenance.frame, model._study.design
    for variable in model._study.coding.variables:
        if frame is None or len(variable.levels) <= SMALL:
            continue
        level = variable.encode(frame).values
        sizes = _people(level, design)
        if design.cluster is not None:  # a cluster may be one person, or a whole hospital
            sizes[_distinct(level, design.cluster) == 1] = 1
        rare = np.flatnonzero((sizes > 0) & (sizes < SMALL))
        if len(rare) > max(SMALL, np.count_nonzero(sizes) / 2):
            example = listing([variable.levels[rare[0]]])
            return (
                f"Most levels of {variable.label!r}, such as {example}, "
                f"belong to fewer than {SMALL} people or sets, so a saved file would identify "
                "them. Leave the term out or merge its levels. To keep the fit for yourself, "
                "pickle it."
            )
    return None


def any_rare(level: Codes, size: int, design: Design) -> bool:
    """Whether any of the levels below `size` may belong to only a few people, sets or clusters."""
    counts = [_people(level, design)]
    counts += [] if design.cluster is None else [_distinct(level, design.cluster)]
    return any(len(each) < size or (each[:size] < SMALL).any() for each in counts)


def _people(level: Codes, design: Design) -> Array:
    """The fewest people or sets that each level can have: a row may continue an earlier one."""
    if not isinstance(design, CohortDesign) or design.entry is None:
        return _distinct(level, design.smallest_units())
    times, when = np.unique(np.r_[design.entry, design.time], return_inverse=True)
    keys, key = np.unique(np.tile(level, 2) * len(times) + when, return_inverse=True)
    arrivals = np.bincount(key, np.repeat([1, -1], len(level)))
    return np.bincount(keys // len(times), np.maximum(arrivals, 0))


def _distinct(level: Codes, units: Codes) -> Array:
    count = int(units.max()) + 1
    return np.bincount(np.unique(level * count + units) // count)
