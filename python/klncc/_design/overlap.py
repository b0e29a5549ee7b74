"""Whether two studies hold the same people, judged from the values that they share.

A row's pattern is its values in the shared variables. Independent studies also share patterns, the
more so when the data are discrete, so each test below allows for what chance can do.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln, xlogy

from klncc._data.column import Array, Codes, Column
from klncc._data.labels import level_text
from klncc._data.names import fold
from klncc._data.sampled import recorded_columns
from klncc._design.cohort import CohortDesign
from klncc._design.study import Observed
from klncc._storage import stored

_MOST_VARIABLES = 32
_EVIDENCE = np.log(1e6)  # the likelihood ratio against chance that counts as proof
_LEAST_CHANGES = 20  # two tables that are both sorted can agree along a few long runs


@stored("seen")
class Seen:
    """The studies that a fit has learned from. It holds their rows, so a pickle of it is empty."""

    def __init__(self, studies: Sequence[Observed] = ()) -> None:
        self.studies = tuple(studies)

    def includes(self, target: Observed) -> bool:
        return any(share_people(study, target) for study in self.studies)

    def _state(self) -> dict[str, Any]:
        return {}

    def __deepcopy__(self, _: object) -> Seen:
        return self


def share_people(first: Observed, second: Observed) -> bool:
    if first._study.design is second._study.design:
        return True
    pair = (first, second)
    used = [fold(name) for study in pair for name in study._study.coding.inputs]
    follow_up = [fold(name) for study in pair for name in study._provenance.follow_up]
    covariates = _hashes(pair, [name for name in used if name not in follow_up])
    if not covariates:
        return False
    outcome = _hashes(pair, follow_up) or list(_outcomes(pair))
    without, complete = _patterns(covariates), _patterns(covariates + outcome)
    rows = first._study.rows
    if _agree_row_by_row(pair, complete[:rows], complete[rows:], without[:rows]):
        return True
    # The outcome sharpens the test, but the same people can come with another endpoint.
    return any(_evidence(codes[:rows], codes[rows:]) > _EVIDENCE for codes in (complete, without))


def _hashes(pair: Sequence[Observed], names: Sequence[str]) -> list[Array]:
    """For each variable that both have, its hashed values in one and then in the other."""
    places = [_variables(study) for study in pair]
    shared = [name for name in dict.fromkeys(names) if all(name in own for own in places)]
    return [
        np.concatenate([_hash(_read(s, own[name])) for s, own in zip(pair, places, strict=True)])
        for name in shared[:_MOST_VARIABLES]
    ]


def _variables(study: Observed) -> dict[str, str | int]:
    """A formula's raw columns, which no coding has changed, and the columns of the matrix."""
    frame = study._provenance.frame
    columns: dict[str, str | int] = {fold(c): j for j, c in enumerate(study._study.coding.columns)}
    return columns | {fold(name): name for name in (frame.names if frame else ())}


def _read(study: Observed, place: str | int) -> Column:
    if isinstance(place, str) and (frame := study._provenance.frame):
        return frame.column(place)
    return Column(study._study.values(np.array([place]))[0])


def _hash(column: Column) -> Array:
    values, levels = column.values, column.levels
    if levels is not None and not all(isinstance(level, int | float) for level in levels):
        return pd.util.hash_array(np.array([*map(level_text, levels)], dtype=object))[values]
    # In single precision, a value is still itself after a trip through a text file.
    with np.errstate(over="ignore"):
        numbers = (values if levels is None else np.array(levels)[values]).astype(np.float32)
    return pd.util.hash_array(numbers + np.float32(0))


def _outcomes(pair: Sequence[Observed]) -> Iterator[Array]:
    first, second = (study._study.design for study in pair)
    if type(first) is type(second):
        yield _hash(Column(np.r_[first.event, second.event]))
    if isinstance(first, CohortDesign) and isinstance(second, CohortDesign):
        yield _hash(Column(np.r_[first.time, second.time]))


def _patterns(hashes: Sequence[Array]) -> Codes:
    combined = hashes[0]
    for values in hashes[1:]:
        combined = pd.util.hash_array(combined) + values
    return np.asarray(pd.factorize(combined)[0])


def _agree_row_by_row(pair: Sequence[Observed], a: Codes, b: Codes, covariates: Codes) -> bool:
    """Link rows by their index labels, or a sample's rows to their places in the cohort."""
    for ours, theirs in zip(_row_keys(pair[0]), _row_keys(pair[1]), strict=True):
        ours_once, theirs_once = ~ours.duplicated(), ~theirs.duplicated()
        link = theirs[theirs_once].get_indexer(ours[ours_once])
        found = np.flatnonzero(ours_once)[link >= 0]
        same = np.array_equal(a[found], b[theirs_once][link[link >= 0]])
        if same and np.count_nonzero(np.diff(covariates[found])) >= _LEAST_CHANGES:
            return True
    return False


def _row_keys(study: Observed) -> tuple[pd.Index[Any], pd.Index[Any]]:
    rows, frame = study._provenance.rows, study._provenance.frame
    places = rows._replace(labels=None).kept_index()
    if frame and (name := recorded_columns(frame).get("cohort_row")):
        places = pd.Index(frame.column(name).values)
    return study._provenance.index, places


def _evidence(first: Codes, second: Codes) -> float:
    """The log-likelihood ratio of shared people against chance, by the most telling of four tests.

    In independent studies a pattern's two counts are independent Poisson variables, with whatever
    means. Cauchy and Schwarz then bound how many patterns can have the middle one of three counts.
    """
    size = max(first.max(), second.max()) + 1
    a, b = np.bincount(first, minlength=size), np.bincount(second, minlength=size)
    # Any overlap in rich data: patterns seen twice are seen once in each study.
    found = [_excess(np.bincount(a[a + b == 2], minlength=3), 4)]
    # A subset: its patterns are often seen just once in the other study, and yet always seen.
    found += [_excess(np.bincount(y[x > 0], minlength=3)[:3], 2) for x, y in ((a, b), (b, a))]
    if np.array_equal(a, b):  # The same rows in another order. Equal sizes explain two counts.
        found.append(np.sort(a * np.log(4) - gammaln(2 * a + 1) + 2 * gammaln(a + 1))[:-2].sum())
    return float(max(found))


def _excess(counts: Array, bound: float) -> float:
    """The log-likelihood ratio against means with middle² ≤ bound × low × high."""
    low, middle, high = counts.astype(float)
    if middle**2 <= bound * low * high:
        return 0.0
    rate = np.geomspace(1e-4, 1e4, 400)[:, None]
    shares = rate ** np.arange(3) * [1, np.sqrt(bound), 1]
    chance = xlogy(counts, shares / shares.sum(axis=1, keepdims=True)).sum(axis=1).max()
    return float(xlogy(counts, counts / counts.sum()).sum() - chance)
