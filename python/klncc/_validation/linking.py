"""Finding the people who are being judged among the rows that a fit was fitted to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from klncc._data import Provenance
from klncc._data.column import Array, Codes
from klncc._data.frame import Frame
from klncc._data.sampled import recorded_columns
from klncc._design.overlap import hashed_variables
from klncc._design.study import Observed

_MOSTLY = 0.9  # the share of people whose values must be theirs alone, for values to name them


def is_same_table(fitted: Observed, judged: Observed) -> bool:
    """The usual case, which is far quicker to see than any other overlap."""
    if fitted._study.rows != judged._study.rows:
        return False
    ours, theirs = np.split(hashed_variables(fitted, judged), 2, axis=1)
    return len(ours) > 1 and np.array_equal(ours, theirs)


def link(fitted: Observed, judged: Observed, keys: Sequence[pd.Series[Any]]) -> Codes | None:
    """The judged person of each fitted row, or −1. None if they cannot be told.

    Each of `keys` gives a person, or −1, for labels that the fitted rows may carry. A link counts
    only if the two tables then agree on every variable that the fit used.
    """
    ours, theirs = np.split(hashed_variables(fitted, judged), [fitted._study.rows], axis=1)
    found: list[Codes] = []
    for labels in _labels(fitted._provenance):
        for key in (key for key in keys if key.index.is_unique):
            person = np.r_[key.to_numpy(), -1][key.index.get_indexer(labels)]
            linked = person >= 0
            if linked.any() and _agree(ours[:, linked], theirs[:, person[linked]], person[linked]):
                found.append(person)
    if found:
        return found[int(np.argmax([np.count_nonzero(person >= 0) for person in found]))]
    patterns = pd.Index(_combined(theirs))
    first = np.flatnonzero(~patterns.duplicated())
    if len(first) < _MOSTLY * len(patterns):
        return None
    person = np.r_[first, -1][patterns[first].get_indexer(pd.Index(_combined(ours)))]
    return person if (person >= 0).any() else None


def _labels(table: Provenance) -> Iterator[pd.Index[Any]]:
    """What may name a fitted row's person: its index, or its row of the cohort."""
    yield table.index
    frame: Frame | None = table.frame
    if frame is not None and (name := recorded_columns(frame).get("cohort_row")):
        yield pd.Index(frame.column(name).values)


def _agree(ours: Array, theirs: Array, person: Codes) -> bool:
    """Someone with several rows agrees in at least one, for each variable."""
    people = np.unique(person, return_inverse=True)[1]
    return all(np.bincount(people, same).all() for same in ours == theirs) and len(ours) > 0


def _combined(hashes: Array) -> Array:
    """Odd multipliers keep two variables from being mistaken for each other."""
    return np.asarray((2 * np.arange(len(hashes), dtype=np.uint64) + np.uint64(1)) @ hashes)
