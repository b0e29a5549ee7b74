"""What every design gives: a likelihood, independent units, and the steps of a baseline hazard."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from klncc import _core
from klncc._data import Labelled
from klncc._data.column import Array, Codes, Column, Floats, Mask
from klncc._data.labels import factorise
from klncc._storage import stored
from klncc.errors import DataError

Ties: TypeAlias = Literal["exact", "efron", "breslow"]
Effect: TypeAlias = Literal["odds ratio", "hazard ratio"]
Criterion: TypeAlias = Literal["deviance", "concordance", "brier"]
D = TypeVar("D", bound="Design")

CORE_TIES = {rule.name.lower(): rule for rule in _core.Ties}
TIE_NAMES = {"exact": "exact likelihood", "efron": "Efron ties", "breslow": "Breslow ties"}


class Steps(NamedTuple):
    """The jumps of the baseline hazard, in any order, and the strata that they belong to."""

    stratum: Codes
    time: Floats
    hazard: Floats  # for a linear predictor of zero
    variance: Floats
    means: Floats  # columns × jumps: the covariates' mean at each jump
    labels: Sequence[Any]  # of the strata; [None] if there are none
    follow_up: Floats  # strata × (start, end); NaN for a stratum whose cases were all lost


class Jumps(NamedTuple):
    """One stratum's baseline hazard, at its distinct event times in order."""

    stratum: int
    time: Floats
    hazard: Floats
    variance: Floats


@stored("plain fit")
class PlainFit(NamedTuple):
    """What a sample gives without its parent cohort, which a summary shows for comparison."""

    description: str
    columns: tuple[str, ...]
    coef: Floats
    se: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Design(ABC):
    """Everything about a study's rows but their covariates."""

    group: Codes  # the set or stratum, within which rows are compared
    labels: Sequence[Any]  # of the groups
    event: Mask
    ties: Ties
    weights: Floats | None = None
    offset: Floats | None = None
    cluster: Codes | None = None
    person: Codes | None = None  # where people have several rows
    plain_fit: PlainFit | None = None

    kind: ClassVar[Literal["matched", "cohort"]]
    regression: ClassVar[str]
    criteria: ClassVar[tuple[Criterion, ...]]
    # Whether held-out units have a likelihood of their own, or share risk sets with the rest.
    units_stand_alone: ClassVar[bool]
    per_row: ClassVar[tuple[str, ...]] = ("event", "weights", "offset", "cluster", "person")
    # Whether it borrows from a parent cohort. Its ℓ is then no log-likelihood, only an objective.
    two_phase: ClassVar[bool] = False

    @property
    @abstractmethod
    def effect(self) -> Effect:
        """What exp(coef) estimates."""

    @abstractmethod
    def core_outcome(self) -> _core.Outcome: ...

    @abstractmethod
    def counts(self) -> list[str]:
        """Lines for a summary. The first gives the size."""

    @abstractmethod
    def smallest_units(self) -> Codes:
        """Each row's independent unit, where there are no clusters."""

    @abstractmethod
    def balanced_on(self) -> tuple[Mask, Codes]:
        """The events that count, and the strata, that folds should share out evenly."""

    @abstractmethod
    def expected_at_events(self, core: _core.Study, coef: Floats, x: Floats) -> Floats:
        """For each event's row, the mean of x in its set or risk set. x is columns × rows."""

    @abstractmethod
    def baseline_steps(self, core: _core.Study, linear: Floats, x: Floats) -> Steps: ...

    @abstractmethod
    def transposed_scores(
        self, core: _core.Study, coef: Floats, values: Floats, threads: int
    ) -> Floats:
        """L'v, where the score residuals are LX. `values` are constant within each unit."""

    def outcome(self) -> dict[str, Array]:
        """Each row's outcome. Designs use the same name only for what can be compared."""
        return {self.kind: self.event}

    def entry_times(self) -> Floats:
        """The times at which rows start, if a row may continue another."""
        return np.empty(0)

    def may_continue(self, starts: Floats) -> Mask:
        """The rows whose person may go on in a row that starts at one of these times."""
        return np.zeros(len(self.event), dtype=bool)

    def fewest_people(self, level: Codes, rows: Array) -> Array:
        """The fewest people or sets that each level can have. `level` is given at `rows`."""
        return count_distinct(level, self.smallest_units()[rows])

    def risk_strata(self) -> Labelled:
        """Each row's stratum of the baseline hazard."""
        return Labelled(self.group, self.labels)

    @property
    def title(self) -> str:
        return f"{self.regression} regression, {TIE_NAMES[self.ties]}"

    def notes(self) -> list[str]:
        """What a summary should say of the design."""
        return []

    def uninformative_rows(self) -> Mask | None:
        """Rows whose score is zero by definition."""
        return None

    @property
    def linear_term(self) -> Floats | None:
        """A slope for each row, whose product with the linear predictor is added to −ℓ."""
        return None

    def complete_scores(self, scores: Floats, x: Floats) -> Floats:
        """Add the linear term's part to the rows' scores for x. Both are columns × rows.

        The result may go on past the rows, for units that move the score but have no row.
        """
        return scores

    def hazard_variance(
        self, jumps: Jumps, risk: Floats, times: Floats, scores: Floats
    ) -> tuple[Floats, Floats]:
        """The cumulative hazard's covariance between times at known β, and with the score.

        Only a two-phase design needs it: in others they are the jumps' variances, and zero.
        """
        raise NotImplementedError

    def training_rows(self, held_out: Mask) -> Array:
        """The rows to fit on: none of those held out, nor any other row of their people."""
        if self.person is None:
            return (~held_out).nonzero()[0]
        kept = np.bincount(self.person, held_out)[self.person] == 0
        if not (kept & self.event).any():
            raise DataError(
                "Every case outside one fold is also a control inside it, so nobody is left to "
                "fit on. Use more folds or, for so dense a sample, CoxModel on its people."
            )
        return np.flatnonzero(kept)

    @cached_property
    def size(self) -> float:
        """N: the rows, or the sum of their weights."""
        return float(len(self.event) if self.weights is None else self.weights.sum())

    @cached_property
    def events(self) -> int:
        return int(np.count_nonzero(self.event))

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.event)) if self.weights is None else self.weights

    @property
    def robust(self) -> bool:
        """Whether errors come from the units' scores: with clusters, odd weights or two phases."""
        weights = self.weights
        fractional = weights is not None and bool((weights % 1).any())
        return self.two_phase or self.cluster is not None or fractional

    @property
    def units(self) -> Codes:
        return self.smallest_units() if self.cluster is None else self.cluster

    def variance_of_total(self, values: Floats) -> Floats:
        """The covariance of the sum over the rows of `values`, which is vectors × rows."""
        totals = sum_by(self.units, values)
        return totals @ totals.T

    def take(self: D, rows: Array) -> D:
        group, labels = factorise(Column(self.group[rows], None, self.labels), "")
        columns: dict[str, Any] = {name: getattr(self, name) for name in self.per_row}
        taken = {name: values[rows] for name, values in columns.items() if values is not None}
        return replace(self, group=group, labels=labels, **taken)

    def with_offset(self: D, added: Floats) -> D:
        return replace(self, offset=added if self.offset is None else self.offset + added)


def sum_by(codes: Codes, values: Floats) -> Floats:
    """Sum each row of `values` within the groups that `codes` numbers."""
    sums = [np.bincount(codes, row) for row in values]
    return np.array(sums, dtype=np.float64).reshape(len(values), codes.max() + 1)


def rows_by(*codes: Codes) -> list[Codes]:
    """The rows of each combination of the codes, apart from any with a negative one."""
    keys = np.array(codes)
    rows = np.flatnonzero((keys >= 0).all(axis=0))
    rows = rows[np.lexsort(keys[:, rows])]
    cuts = np.flatnonzero(np.diff(keys[:, rows]).any(axis=0)) + 1
    return np.split(rows, cuts) if len(rows) else []


def varies_within(codes: Codes, values: Array) -> Mask:
    """The rows whose value differs from that of their group's last row."""
    of_group = np.zeros(codes.max() + 1, dtype=values.dtype)
    of_group[codes] = values
    return np.asarray(of_group[codes] != values)


def count_distinct(level: Codes, units: Codes) -> Array:
    """How many different units each level has."""
    count = int(units.max(initial=0)) + 1
    pairs = np.sort(level * count + units)  # np.unique would hash them, which is far slower
    return np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] // count)


def weighted_means(codes: Codes, values: Floats, weights: Floats) -> Floats:
    totals = np.maximum(np.bincount(codes, weights), np.finfo(float).tiny)
    return np.asarray(sum_by(codes, values * weights) / totals)
