"""Keeping people's identifiers out of files that are meant to be shared."""

from __future__ import annotations

import numpy as np

from klncc._data.column import listing
from klncc._design.study import Observed

SMALL = 5  # sets, clusters or people; the usual threshold for a cell of a published table


def identifiers(model: Observed) -> str | None:
    """The objection to a factor in which most levels, and several, have only a few units."""
    frame, units = model._provenance.frame, model._study.design.units
    for variable in model._study.coding.variables:
        if frame is None or len(variable.levels) <= SMALL:
            continue
        count = int(units.max()) + 1
        pairs = np.unique(variable.encode(frame).values * count + units)
        sizes = np.bincount(pairs // count)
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
