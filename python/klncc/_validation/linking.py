"""Finding the people who are being judged among the rows that a fit was fitted to."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import product

import numpy as np
import pandas as pd

from klncc._data.column import Array, Codes, listing
from klncc._design.overlap import hashed_variables, patterns, row_keys, share_people
from klncc._design.study import Observed
from klncc._validation.group import Group
from klncc.errors import DataError

_MOSTLY = 0.9  # the share of people whose values must be theirs alone, for values to name them


def link(name: Hashable, fitted: Observed, group: Group) -> Codes | None:
    """The place in the group of each fitted row's person, or −1. None if the fit has seen none."""
    ours, theirs = np.split(hashed_variables(fitted, group.observed), [fitted._study.rows], axis=1)
    if len(ours) > 1 and np.array_equal(ours, theirs):  # the usual case, and far the quickest
        return np.arange(len(group.people))
    if not share_people(fitted, group.observed):
        return None
    found = [*_by_labels(fitted, group, ours, theirs)] or [_by_values(ours, theirs)]
    person = max(found, key=lambda each: np.count_nonzero(each >= 0))
    if (person < 0).all():
        raise DataError(
            f"{listing([name])} was fitted to some of these people, but its rows cannot be "
            "matched to theirs. Keep the table's index, or a sample's column cohort_row."
        )
    return person


def _by_labels(fitted: Observed, group: Group, ours: Array, theirs: Array) -> Iterator[Codes]:
    """A link counts only if the two tables then agree on every variable that the fit used."""
    for labels, key in product(row_keys(fitted), group.keys()):
        if key.index.is_unique:
            person = np.r_[key.to_numpy(), -1][key.index.get_indexer(labels)]
            linked = person >= 0
            if linked.any() and _agree(ours[:, linked], theirs[:, person[linked]], person[linked]):
                yield person


def _by_values(ours: Array, theirs: Array) -> Codes:
    rows, nobody = ours.shape[1], np.full(ours.shape[1], -1)
    if not len(ours):
        return nobody
    codes = patterns([pd.factorize(hashes)[0] for hashes in np.c_[ours, theirs]])
    distinct, first = np.unique(codes[rows:], return_index=True)
    if len(first) < _MOSTLY * theirs.shape[1]:
        return nobody
    return np.asarray(np.r_[first, -1][pd.Index(distinct).get_indexer(pd.Index(codes[:rows]))])


def _agree(ours: Array, theirs: Array, person: Codes) -> bool:
    """Someone with several rows agrees in at least one, for each variable."""
    people = np.unique(person, return_inverse=True)[1]
    return all(np.bincount(people, same).all() for same in ours == theirs) and len(ours) > 0
