"""Whether two studies hold the same people, judged from the values that they share.

A row's pattern is its values in the shared variables. Independent studies also share patterns, the
more so when the data are discrete, so each test below allows for what chance can do.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln, xlogy

from klncc._data.column import Array, Codes, Column, Floats
from klncc._data.labels import level_text
from klncc._data.names import fold
from klncc._data.sampled import recorded_columns
from klncc._design.design import Design
from klncc._design.study import Observed
from klncc._storage import stored
from klncc.errors import DataError

_MOST_VARIABLES = 32
_EVIDENCE = np.log(1e6)  # the likelihood ratio against chance that counts as proof
_MOSTLY = 0.9  # with this share of its values in common, a variable is coded alike in both
_BEYOND_SHUFFLED = 1.5  # a margin for the noise of one shuffle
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
    covariates = _compared(_shared(pair, [name for name in used if name not in follow_up]))
    outcome = _compared(chain(_shared(pair, follow_up), _outcomes(pair)))
    people = _people(pair)
    # One variable that a study has recoded, centred or rounded would make every pattern differ.
    tried = set()
    for least in (0, _MOSTLY):
        x, y = ([v.codes for v in part if v.in_common > least] for part in (covariates, outcome))
        if (len(x), len(y)) in tried:
            continue
        tried.add((len(x), len(y)))
        if x and _agree_row_by_row(pair, patterns(x + y), patterns(x)):
            return True
        # The outcome sharpens the test, but the same people can come with another endpoint.
        picked = len(x) < len(covariates)
        if any(_is_proof(part, people, picked) for part in ([x + y, x] if x else [])):
            return True
        if y and _is_proof(y, people, picked=False):
            return True
    return False


def hashed_variables(fitted: Observed, other: Observed) -> Array:
    """Variables × the rows of both, for those that the first used and the other has too."""
    names = [*fitted._study.coding.inputs, *fitted._provenance.follow_up]
    hashes = [*map(_hashes, _shared((fitted, other), [*map(fold, names)]))]
    return np.array(hashes, np.uint64).reshape(-1, fitted._study.rows + other._study.rows)


def _is_proof(variables: Sequence[Codes], people: Sequence[Floats], picked: bool) -> bool:
    """Variables that were picked for the values they share must also share how they combine."""
    found = _evidence(patterns(variables), people)
    if picked and found > _EVIDENCE:
        rng, rows = np.random.default_rng(0), [len(people[0])]
        apart = [np.concatenate([*map(rng.permutation, np.split(v, rows))]) for v in variables]
        found -= _BEYOND_SHUFFLED * _evidence(patterns(apart), people)
    return bool(found > _EVIDENCE)


class _Compared(NamedTuple):
    codes: Codes  # of a variable's values, in one study and then in the other
    in_common: float  # the larger share of a study's rows whose value the other study has too


def _compared(variables: Iterable[Sequence[Column]]) -> list[_Compared]:
    found: list[_Compared] = []
    measured = (columns for columns in variables if not all(map(_is_laid_out, columns)))
    for ours, theirs in islice(measured, _MOST_VARIABLES):
        codes, values = pd.factorize(_hashes([ours, theirs]))
        if any(np.array_equal(codes, other.codes) for other in found):
            continue
        a, b = (np.bincount(c, minlength=len(values)) for c in np.split(codes, [len(ours.values)]))
        found.append(_Compared(codes, max(a[b > 0].sum() / a.sum(), b[a > 0].sum() / b.sum())))
    return found


def _is_laid_out(column: Column) -> bool:
    """Ranks, normal scores and balanced designs are the same in any study of that size.

    Unlike measurements, their values are symmetric, exactly so but for a few ties and gaps.
    """
    values = np.sort(column.values).astype(float)
    with np.errstate(invalid="ignore", over="ignore"):
        sums = values + values[::-1]
        mirrored = abs(sums - sums[len(sums) // 2]) <= 1e-6 * (values[-1] - values[0])
    distinct = np.count_nonzero(values[1:] > values[:-1]) > len(values) / 2
    return bool(mirrored.mean() > 0.5 if distinct else mirrored.all())


def _shared(pair: Sequence[Observed], names: Sequence[str]) -> Iterator[list[Column]]:
    """The variables that both have. One of the two may not use it, and so may not read it."""
    places = [_variables(study) for study in pair]
    for name in dict.fromkeys(names):
        if all(name in own for own in places):
            with suppress(DataError):
                yield [_read(study, own[name]) for study, own in zip(pair, places, strict=True)]


def _variables(study: Observed) -> dict[str, str | int]:
    """A formula's raw columns, which no coding has changed, and the columns of the matrix."""
    frame = study._provenance.frame
    columns: dict[str, str | int] = {fold(c): j for j, c in enumerate(study._study.coding.columns)}
    return columns | {fold(name): name for name in (frame.names if frame else ())}


def _read(study: Observed, place: str | int) -> Column:
    if isinstance(place, str) and (frame := study._provenance.frame):
        return frame.column(place)
    return Column(study._study.values(np.array([place]))[0])


def _hashes(columns: Sequence[Column]) -> Array:
    return np.concatenate([*map(_hash, columns)])


def _hash(column: Column) -> Array:
    values, levels = column.values, column.levels
    if levels is not None and not all(isinstance(level, int | float) for level in levels):
        return pd.util.hash_array(np.array([*map(level_text, levels), ""], dtype=object))[values]
    if levels is not None:
        values = np.array([*levels, np.nan])[values]
    # In single precision, a value is still itself after a trip through a text file.
    with np.errstate(over="ignore"):
        return pd.util.hash_array(values.astype(np.float32) + np.float32(0))


def _outcomes(pair: Sequence[Observed]) -> Iterator[list[Column]]:
    first, second = (study._study.design.outcome() for study in pair)
    return ([Column(first[name]), Column(second[name])] for name in first if name in second)


def _people(pair: Sequence[Observed]) -> list[Floats]:
    """How many people each row counts for: its frequency, or none if a later row may continue it.

    One person's (start, stop] rows would otherwise repeat one coincidence many times over.
    """
    designs = [study._study.design for study in pair]
    starts = np.concatenate([design.entry_times() for design in designs])
    return [_frequencies(design) * ~design.may_continue(starts) for design in designs]


def _frequencies(design: Design) -> Floats:
    weights = design.row_weights
    return np.ones(len(weights)) if (weights % 1).any() else weights


def patterns(variables: Sequence[Codes]) -> Codes:
    """Number the combinations of the variables' codes, which random multipliers tell apart."""
    multipliers = np.random.default_rng(0).integers(2**62, size=len(variables)) * 2 + 1
    hashes = sum(codes * each for codes, each in zip(variables, multipliers, strict=True))
    return pd.factorize(np.asarray(hashes))[0]


def _agree_row_by_row(pair: Sequence[Observed], codes: Codes, covariates: Codes) -> bool:
    """Link rows by their index labels, or a sample's rows to their places in the cohort."""
    if all(study._study.design.weights is not None for study in pair):
        # Two tables of counts can list the same cells.
        counts = np.concatenate([_frequencies(study._study.design) for study in pair])
        codes = patterns([codes, pd.factorize(counts)[0]])
    a, b = np.split(codes, [pair[0]._study.rows])
    for ours, theirs in zip(row_keys(pair[0]), row_keys(pair[1]), strict=True):
        ours_once, theirs_once = ~ours.duplicated(), ~theirs.duplicated()
        link = theirs[theirs_once].get_indexer(ours[ours_once])
        found = np.flatnonzero(ours_once)[link >= 0]
        same = np.array_equal(a[found], b[theirs_once][link[link >= 0]])
        if same and np.count_nonzero(np.diff(covariates[found])) >= _LEAST_CHANGES:
            return True
    return False


def row_keys(study: Observed) -> tuple[pd.Index[Any], pd.Index[Any]]:
    """What may name a row's person: its index, and its place in the table or in the cohort."""
    rows, frame = study._provenance.rows, study._provenance.frame
    places = rows._replace(labels=None).kept_index()
    if frame and (name := recorded_columns(frame).get("cohort_row")):
        places = pd.Index(frame.column(name).values)
    return study._provenance.index, places


def _evidence(codes: Codes, people: Sequence[Floats]) -> float:
    """The log-likelihood ratio of shared people against chance, by the most telling of four tests.

    In independent studies a pattern's two counts are independent Poisson variables, with whatever
    means. Cauchy and Schwarz then bound how many patterns can have the middle one of three counts.
    """
    parts = zip(np.split(codes, [len(people[0])]), people, strict=True)
    a, b = (np.bincount(part, count, codes.max() + 1).astype(np.int64) for part, count in parts)
    # Any overlap in rich data: patterns seen twice are seen once in each study.
    found = [_excess(np.bincount(a[a + b == 2], minlength=3), 4)]
    # A subset: its patterns are often seen just once in the other study, and yet always seen.
    found += [
        _excess(np.bincount(y[(x > 0) & (y < 3)], minlength=3), 2) for x, y in ((a, b), (b, a))
    ]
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
