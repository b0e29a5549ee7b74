"""Seeded simulators of matched studies and cohorts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, ndtri

from klncc._data.column import Floats
from klncc._storage import stored
from klncc.datasets._studies import Cohort, Integers, MatchedStudy
from klncc.errors import DataError

Kind = Literal["normal", "binary", "skewed"]
Seed = int | np.random.SeedSequence | None

_KINDS: dict[str, Callable[[Floats], Floats]] = {
    "normal": lambda latent: latent,
    "binary": lambda latent: (latent > ndtri(0.7)).astype(np.float64),
    "skewed": lambda latent: np.exp(0.5 * latent),
}
_LARGEST_COEF = 20.0
_SHORTEST_FOLLOW_UP = 1e-6  # Any shorter, and a model would tie a row's exit with its entry.


def simulate_matched(
    sets: int = 200,
    *,
    cases: int | Sequence[int] = 1,
    controls: int | Sequence[int] = 4,
    columns: int | None = None,
    effects: int | None = None,
    coef: ArrayLike | None = None,
    correlation: float = 0.5,
    kind: Kind = "normal",
    seed: Seed = None,
) -> MatchedStudy:
    """Draw matched sets from the exact conditional logistic model.

    Parameters
    ----------
    sets : int, default 200
        The number of sets. A set's rows are adjacent, with its cases anywhere among them.
    cases, controls : int or sequence of int, default 1 and 4
        How many of each a set has. Given a sequence, each set takes one of its values at random.
    columns : int, optional
        The number of columns, 10 by default.
    effects : int, optional
        How many columns have an effect, by default up to 10. They are evenly spaced, of either
        sign, and of size 0.1 to 0.4.
    coef : sequence of float, optional
        The true coefficients, in place of ``columns`` and ``effects``.
    correlation : float, default 0.5
        The correlation of neighbouring standard normal columns, before ``kind`` transforms them.
    kind : {"normal", "binary", "skewed"}, default "normal"
        The columns' distribution. Binary columns have 30% ones, and skewed ones are log-normal.
    seed : int or numpy.random.SeedSequence, optional
        The same seed gives the same data.

    Returns
    -------
    MatchedStudy
        The data and the true coefficients.

    Examples
    --------
    >>> import klncc
    >>> klncc.datasets.simulate_matched(100, controls=2, coef=[0.5, 0], seed=1)
    <MatchedStudy: 300 rows, 2 columns>
    """
    _require_counts(sets=sets, cases=cases, controls=controls)
    rng = np.random.default_rng(seed)
    truth = _coefficients(rng, columns, effects, coef)
    case_counts = rng.choice(np.atleast_1d(cases), sets)
    sizes = case_counts + rng.choice(np.atleast_1d(controls), sets)
    labels = np.repeat(np.arange(sets), sizes)
    X = _covariates(rng, len(labels), len(truth), correlation, kind)
    case = _conditional_cases(rng, X @ truth, labels, case_counts)
    again = _Recipe(
        "matched", {"cases": cases, "controls": controls, "correlation": correlation, "kind": kind}
    )
    return MatchedStudy(X, truth, case, labels, _simulate=again)


def simulate_cohort(
    rows: int = 1000,
    *,
    strata: int = 1,
    censoring: float = 0.5,
    late_entry: float = 0.0,
    distinct_times: int | None = None,
    columns: int | None = None,
    effects: int | None = None,
    coef: ArrayLike | None = None,
    correlation: float = 0.5,
    kind: Kind = "normal",
    seed: Seed = None,
) -> Cohort:
    """Draw a cohort with proportional hazards, constant in time, and independent censoring.

    Parameters
    ----------
    rows : int, default 1000
        The number of people.
    strata : int, default 1
        The number of strata. Their baseline hazards rise evenly from 1 to 2.
    censoring : float, default 0.5
        The expected share of people who leave without an event.
    late_entry : float, default 0
        The expected share of people who enter after time 0.
    distinct_times : int, optional
        Makes ties: exits are rounded up, and entries down, to this many equally common times.
    columns : int, optional
        The number of columns, 10 by default.
    effects : int, optional
        How many columns have an effect, by default up to 10. They are evenly spaced, of either
        sign, and of size 0.1 to 0.4.
    coef : sequence of float, optional
        The true coefficients, in place of ``columns`` and ``effects``.
    correlation : float, default 0.5
        The correlation of neighbouring standard normal columns, before ``kind`` transforms them.
    kind : {"normal", "binary", "skewed"}, default "normal"
        The columns' distribution. Binary columns have 30% ones, and skewed ones are log-normal.
    seed : int or numpy.random.SeedSequence, optional
        The same seed gives the same data.

    Returns
    -------
    Cohort
        The data and the true coefficients.

    Examples
    --------
    >>> import klncc
    >>> klncc.datasets.simulate_cohort(300, columns=5, late_entry=0.3, seed=1)
    <Cohort: 300 rows, 5 columns>
    """
    _require_counts(rows=rows, strata=strata)
    _require(0 <= censoring < 1, "censoring", "at least 0 and below 1", censoring)
    _require(0 <= late_entry <= 1, "late_entry", "between 0 and 1", late_entry)
    rng = np.random.default_rng(seed)
    truth = _coefficients(rng, columns, effects, coef)
    X = _covariates(rng, rows, len(truth), correlation, kind)
    labels, hazard = rng.integers(strata, size=rows), np.linspace(1.0, 2.0, strata)
    duration, event = _follow_up(rng, X @ truth + np.log(hazard)[labels], censoring)
    # A constant hazard has no memory, so starting the clock at entry is exact left truncation.
    entry = rng.uniform(0, 2 * np.median(duration), rows) * (rng.random(rows) < late_entry)
    time = entry + duration
    if distinct_times is not None:
        _require_counts(distinct_times=distinct_times)
        entry, time = _coarsen(entry, time, distinct_times)
    again = _Recipe(
        "cohort",
        {
            "strata": strata,
            "censoring": censoring,
            "late_entry": late_entry,
            "distinct_times": distinct_times,
            "correlation": correlation,
            "kind": kind,
        },
    )
    design = (entry if late_entry else None, labels if strata > 1 else None)
    return Cohort(X, truth, time, event, *design, hazard, _simulate=again)


@stored("simulation recipe")
@dataclass(frozen=True)
class _Recipe:
    """How to draw another study of the same design."""

    design: str
    options: dict[str, Any]

    def __call__(self, size: int, **changes: Any) -> MatchedStudy | Cohort:
        simulate = simulate_matched if self.design == "matched" else simulate_cohort
        return simulate(size, **self.options, **changes)


def _coefficients(
    rng: np.random.Generator, columns: int | None, effects: int | None, coef: ArrayLike | None
) -> Floats:
    if coef is not None:
        if columns is not None or effects is not None:
            raise DataError("coef sets the columns and their effects: leave those arguments out.")
        truth = np.array(coef, dtype=np.float64)
        usable = truth.ndim == 1 and truth.size > 0 and bool(np.all(abs(truth) <= _LARGEST_COEF))
        _require(usable, "coef", f"a list of log ratios within ±{_LARGEST_COEF:g}", coef)
        return truth
    columns = 10 if columns is None else columns
    _require_counts(columns=columns)
    effects = min(columns, 10) if effects is None else effects
    _require(effects in range(columns + 1), "effects", f"from 0 to {columns}", effects)
    truth = np.zeros(columns)
    positions = np.linspace(0, columns, effects, endpoint=False).astype(np.int64)
    truth[positions] = rng.uniform(0.1, 0.4, effects) * rng.choice([-1, 1], effects)
    return truth


def _covariates(
    rng: np.random.Generator, rows: int, columns: int, correlation: float, kind: Kind
) -> Floats:
    _require(-1 < correlation < 1, "correlation", "above -1 and below 1", correlation)
    _require(kind in _KINDS, "kind", f"one of {list(_KINDS)}", kind)
    latent = rng.standard_normal((columns, rows))
    latent[1:] *= np.sqrt(1 - correlation**2)
    for j in range(1, columns):
        latent[j] += correlation * latent[j - 1]
    return _KINDS[kind](np.ascontiguousarray(latent.T))


def _conditional_cases(
    rng: np.random.Generator, lp: Floats, sets: Integers, counts: Integers
) -> Integers:
    """Draw logistic outcomes until each set has its count: the conditional model, by definition.

    A set's intercept cancels in that model, so it is free to be the one that needs fewest tries.
    """
    chance = expit(lp + _intercepts(lp, sets, counts)[sets])
    case = np.zeros(len(lp), dtype=np.int64)
    pending = np.arange(len(lp))
    while pending.size:
        case[pending] = rng.random(pending.size) < chance[pending]
        drawn = np.bincount(sets[pending], case[pending], minlength=len(counts))
        pending = pending[(drawn != counts)[sets[pending]]]
    return case


def _follow_up(rng: np.random.Generator, lp: Floats, censoring: float) -> tuple[Floats, Integers]:
    """Race an event at rate exp(lp) against censoring at the rate that censors that fraction."""
    rows, censoring_rate = len(lp), 0.0
    if censoring > 0:
        events = np.array([(1 - censoring) * rows])
        censoring_rate = np.exp(-_intercepts(lp, np.zeros(rows, dtype=np.int64), events)[0])
    rate = np.exp(lp)
    duration = rng.exponential(size=rows) / (rate + censoring_rate)
    event = rng.random(rows) * (rate + censoring_rate) < rate
    return duration + _SHORTEST_FOLLOW_UP, event.astype(np.int64)


def _intercepts(lp: Floats, groups: Integers, totals: Floats | Integers) -> Floats:
    """For each group, the a at which expit(a + lp) sums to its total, by bisection."""
    sizes = np.bincount(groups)
    intercepts: Floats = logit(totals / sizes)
    step = np.abs(lp).max()
    # The sum moves by at most size/4 per unit, so this leaves it well within its standard error.
    while step * np.sqrt(sizes.max()) > 0.05:
        step /= 2
        intercepts += step * np.sign(totals - np.bincount(groups, expit(lp + intercepts[groups])))
    return intercepts


def _coarsen(entry: Floats, time: Floats, count: int) -> tuple[Floats, Floats]:
    ranks = np.ceil(np.arange(1, count + 1) * len(time) / count).astype(np.int64)
    grid = np.append(0.0, np.sort(time)[ranks - 1])
    return grid[np.searchsorted(grid, entry, side="right") - 1], grid[np.searchsorted(grid, time)]


def _require_counts(**arguments: int | Sequence[int]) -> None:
    for name, value in arguments.items():
        counts = np.asarray(value)
        whole = counts.size > 0 and counts.dtype.kind in "iu"
        _require(whole and counts.min() >= 1, name, "whole and at least 1", value)


def _require(holds: bool, name: str, rule: str, value: object) -> None:
    if not holds:
        raise DataError(f"{name} must be {rule}, not {value!r}.")
