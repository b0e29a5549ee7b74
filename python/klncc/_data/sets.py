"""Inputs that belong to a whole matched set, and the cases that missing values cost."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from klncc._data.column import Array, Codes, Floats, Mask, listing
from klncc._data.labels import Labelled
from klncc._data.rows import Rows
from klncc._storage import stored
from klncc.errors import DataError


@stored("lost cases")
@dataclass(frozen=True, eq=False)
class LostCases:
    """One entry for each case that was dropped for a missing value.

    A set with no known case and a missing outcome counts as having lost one. `group` is the
    set's code in the table, or -1 if it has no row there. A value that no row of the set gives
    is NaN, or -1 for `risk_stratum`.
    """

    group: Codes
    weights: Floats | None = None
    extras: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.group)


def spread_within_sets(
    values: Floats, sets: Labelled, what: str, labels: Sequence[Any] | None = None
) -> Floats:
    """Check that a value is constant within each set, and fill it in where a row lacks it.

    `labels` are what the values stand for, if they are codes.
    """
    known = ~np.isnan(values) & (sets.codes >= 0)
    of_set = np.full(len(sets.labels) + 1, np.nan)
    of_set[sets.codes[known]] = values[known]
    spread = np.where(sets.codes >= 0, of_set[sets.codes], values)
    differs = known & (spread != values)
    if differs.any():
        k = differs.argmax()
        pair = [v if labels is None else labels[int(v)] for v in (values[k], spread[k])]
        raise DataError(
            f"{what} must be the same for all rows of a set, but set "
            f"{listing([sets.labels[sets.codes[k]]])} has {listing(pair)}. Give each set one value."
        )
    return spread


def check_extra(name: str, values: Floats, group: Codes, rows: Rows) -> None:
    """Check one of the inputs for absolute risk, on the complete rows."""
    bad, rule = ~np.isfinite(values), "be given, and finite, for every set"
    if not bad.any() and name == "at_risk":
        bad, rule = values < np.bincount(group)[group], "count at least the set's own rows"
    elif not bad.any() and name == "case_fraction":
        bad, rule = (values <= 0) | (values > 1), "be above 0 and at most 1"
    if bad.any():
        raise DataError(f"{name} must {rule}, but is {values[bad][0]:g} in {rows.first(bad)}.")


def lost_case_rows(event: Mask, unknown: Mask | None, dropped: Mask, sets: Labelled) -> Array:
    """The dropped rows that were, or must have been, a case."""
    lost = np.flatnonzero(event & dropped)
    if unknown is None:
        return lost
    has_case = np.zeros(len(sets.labels) + 1, dtype=bool)
    has_case[sets.codes[event]] = has_case[-1] = True
    candidates = np.flatnonzero(unknown & dropped & ~has_case[sets.codes])
    one_per_set = np.unique(sets.codes[candidates], return_index=True)[1]
    return np.union1d(lost, candidates[one_per_set])
