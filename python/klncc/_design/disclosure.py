"""Keeping people's identifiers out of files that are meant to be shared."""

from __future__ import annotations

import numpy as np

from klncc._data.column import listing
from klncc._design.study import Observed
from klncc.errors import DataError

_SMALL = 5  # sets, clusters or people; the usual threshold for a cell of a published table


def refuse_identifiers(model: Observed) -> None:
    """Refuse a factor with several levels that each pick out only a few units, and few others."""
    frame, units = model._provenance.frame, model._study.design.units
    for variable in model._study.coding.variables:
        if frame is None or len(variable.levels) <= _SMALL:
            continue
        count = int(units.max()) + 1
        pairs = np.unique(variable.encode(frame).values * count + units)
        sizes = np.bincount(pairs // count)
        rare = np.flatnonzero((sizes > 0) & (sizes < _SMALL))
        if len(rare) > max(_SMALL, np.count_nonzero(sizes) / 2):
            example = listing([variable.levels[rare[0]]])
            raise DataError(
                f"Most levels of {variable.label!r}, such as {example}, "
                f"belong to fewer than {_SMALL} people or sets, so a saved file would identify "
                "them. Leave the term out or merge its levels. To keep the fit for yourself, "
                "pickle it."
            )
