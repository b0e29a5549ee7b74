"""The one cross-validation routine."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from klncc._borrowing.way import Setting
from klncc._core import Status
from klncc._data import settings as checks
from klncc._data.column import Floats
from klncc._data.matrix import is_finite
from klncc._design.design import Criterion
from klncc._fitting.folds import Splits, Units, random_folds
from klncc._fitting.grid import Grid
from klncc._fitting.parallel import Runner
from klncc._fitting.plan import Plan
from klncc._fitting.route import Route
from klncc._fitting.scoring import held_out_tally, mean_and_error
from klncc._fitting.solve import expand_grid, solve
from klncc._solver.problem import Limits
from klncc._solver.solution import Solution
from klncc.errors import DataError

MOST_REPEATS = 20
# With fewer sets, clusters or rows that have an event, the choice hangs on the luck of one split.
SMALL_STUDY, LEAST_REPEATS_IF_SMALL = 200, 5


@dataclass(frozen=True)
class Resampling:
    """`folds` is a count or the user's own splits. `effort` bounds the automatic repeats."""

    folds: int | Splits
    repeats: int | None
    seed: Any
    effort: float = 1.0

    @staticmethod
    def checked(folds: Any, repeats: Any, seed: Any) -> Resampling:
        automatic = isinstance(repeats, str) and repeats == "auto"
        repeats = None if automatic else checks.whole(repeats, "repeats", 1, 10_000)
        if not isinstance(folds, list):
            folds = checks.whole(folds, "folds", 2)
        elif repeats not in (None, 1):
            raise DataError("Your own folds cannot be repeated. Give a column for each repeat.")
        return Resampling(folds, repeats, checks.whole(seed, "seed"))

    def splits(self, plan: Plan, units: list[Units], points: int, solves: int) -> Splits:
        """Each fold fits `points` settings, of which `solves` start afresh on a new problem."""
        if not isinstance(self.folds, int):
            return self.folds
        # The work is reckoned from sizes, never from a clock, so the answer is reproducible.
        entries = sum(study.entries + 20 * study.rows for study, _ in plan.studies)
        restarts = (solves - 1) * (3e-4 + 3e-9 * entries)
        work = self.folds * (1e-3 + points * (1e-5 + 5e-10 * entries) + restarts)
        small = self.effort >= 1 and sum(each.with_events for each in units) < SMALL_STUDY
        least = LEAST_REPEATS_IF_SMALL if small else 1
        repeats = self.repeats or min(max(int(self.effort / work), least), MOST_REPEATS)
        return random_folds(units, self.folds, repeats, self.seed)


class Search:
    """Scores candidates on held-out rows, and picks among them."""

    def __init__(self, plan: Plan, grid: Grid, criterion: Criterion) -> None:
        self.plan, self.grid, self.criterion = plan, grid, criterion
        self.candidates: list[Setting] = []
        self.mean, self.error = np.zeros((2, 0))
        self.separated_folds = np.zeros(0, dtype=np.int64)
        self.splits: Splits = []
        self._totals: list[Floats] = []  # repeats × folds × candidates, in parts
        self._weights = np.zeros((0, 0))
        self._solutions: dict[Setting, Solution | None] = {}

    def run(self, units: list[Units], resampling: Resampling, runner: Runner) -> Search:
        """With several external models, one η is searched at a time until none of them moves."""
        axes = self.grid.eta
        # The automatic λ values are fixed once, from the corners of the η grid.
        corners = tuple((min(axis), max(axis)) for axis in axes)
        points = expand_grid(
            self.plan, replace(self.grid, eta=corners) if len(axes) > 1 else self.grid
        )
        refuse_too_wide(self.plan, self.grid)
        priors = (axes[term.index] for term in self.plan.externals if not term.weight_is_linear)
        solves = len(self.grid.tau) * max(sum(map(len, priors)), 1)
        if len(axes) < 2:
            self.splits = resampling.splits(self.plan, units, len(points), solves)
            self._score(points, runner)
            return self
        rest = list(dict.fromkeys(point[1:] for point in points))
        sweep = len(rest) * sum(map(len, axes))
        self.splits = resampling.splits(self.plan, units, 2 * sweep, 2 * solves)
        start = best = tuple(min(axis) for axis in axes)
        for _ in range(5):
            known = len(self.candidates)
            for k, axis in enumerate(axes):
                # Each model is also tried alone, so that an early choice cannot shut it out.
                lines = ((*at[:k], eta, *at[k + 1 :]) for at in (start, best) for eta in axis)
                etas = [eta for eta in dict.fromkeys(lines) if eta.count(math.inf) < 2]
                self._score([Setting(eta, *other) for eta in etas for other in rest], runner)
                best = self.candidates[self.best()].eta
            if len(self.candidates) == known:
                break
        return self

    @property
    def loss(self) -> Floats:
        return -self.mean if self.criterion == "concordance" else self.mean

    def best(self) -> int:
        """Ties go to the simpler candidate."""
        scored = np.flatnonzero(np.isfinite(self.loss)).tolist()
        simplest_first = np.array(sorted(scored, key=self._complexity), dtype=np.int64)
        ranked = simplest_first[np.argsort(self.loss[simplest_first], kind="stable")]
        return self._first_sound(ranked.tolist())

    def best_within_one_error(self) -> int:
        """The largest λ within one standard error of the best or, if λ is fixed, most borrowing."""
        best = self.best()
        if len({candidate.lam for candidate in self.candidates}) > 1:
            close = np.flatnonzero(self.loss <= self.loss[best] + self.error[best]).tolist()
            close = [i for i in close if self.candidates[i][:3] == self.candidates[best][:3]]
        else:
            # Most of a score's error is shared by all weights, and would make every one seem close.
            totals = np.concatenate(self._totals, axis=2)
            _, paired = mean_and_error(totals - totals[..., [best]], self._weights)
            close = np.flatnonzero(self.loss <= self.loss[best] + paired).tolist()
        return self._first_sound(sorted(close, key=self._complexity))

    def solution(self, i: int) -> Solution | None:
        """The fit on all the data."""
        candidate = self.candidates[i]
        if candidate not in self._solutions:
            self._solutions[candidate] = solve(self.plan, [candidate]).first
        return self._solutions[candidate]

    def _complexity(self, i: int) -> tuple[float, ...]:
        eta, tau, alpha, lam = self.candidates[i]
        return -lam, -sum(eta), tau or 0, -alpha

    def _first_sound(self, ranked: Sequence[int]) -> int:
        unsound, may_be_unbounded = set(), self.plan.may_be_unbounded
        for i in ranked:
            # Whether unpenalised columns are separated does not depend on how strong λ is.
            family = (*self.candidates[i][:2], self.candidates[i].lam > 0)
            solution = None if family in unsound else self.solution(i)
            if solution is not None and solution.converged:
                return int(i)
            if solution is not None and solution.diverging and not may_be_unbounded:
                unsound.add(family)
        raise NoCandidateError(
            "No candidate has a finite fit: each shows separation, or has too many unpenalised "
            'columns. Add a penalty with lam="auto".'
        )

    def _score(self, points: list[Setting], runner: Runner) -> None:
        known = set(self.candidates)
        points = [point for point in dict.fromkeys(points) if point not in known]
        if not points:
            return
        folds = int(self.splits[0][0].max()) + 1
        routes = [Route(self.plan, part) for part in _halves(points, len(self.splits))]
        tasks = [
            (
                self.plan,
                [labels == fold for labels in split],
                route,
                self.criterion,
                self.grid.lam is None,
            )
            for split in self.splits
            for fold in range(folds)
            for route in routes
        ]
        results = runner.map(_score_fold, tasks)
        shape = (len(self.splits), folds, -1)
        totals = np.concatenate([totals for totals, _, _ in results]).reshape(shape)
        weights = np.array([weight for _, weight, _ in results]).reshape(shape)[..., 0]
        separated = Counter(point for _, _, found in results for point in found)
        if not weights.sum(axis=1).all():
            raise DataError(f"The held-out rows hold nothing to measure the {self.criterion} on.")
        mean, error = mean_and_error(totals, weights)
        self.candidates += points
        self._totals, self._weights = [*self._totals, totals], weights
        self.mean, self.error = np.r_[self.mean, mean], np.r_[self.error, error]
        self.separated_folds = np.r_[self.separated_folds, [separated[point] for point in points]]


class NoCandidateError(DataError):
    """Cross-validation found nothing to choose."""


def refuse_too_wide(plan: Plan, grid: Grid) -> None:
    """Stop before any fold is fitted, if even the most borrowing leaves too many free columns."""
    # An infinite η can fix every coefficient, but that alone would leave nothing to choose.
    eta = (max((e for e in axis if 0 < e < math.inf), default=max(axis)) for axis in grid.eta)
    tau = min(grid.tau, key=lambda tau: tau or 0)
    setting = Setting(tuple(eta), tau, grid.alpha[0], float(grid.penalised))
    if refusal := plan.problem(setting).refusal(setting.lam):
        raise NoCandidateError(refusal)


def _halves(points: list[Setting], repeats: int) -> list[list[Setting]]:
    """Five folds keep two threads busy only in halves. The cut must not depend on the threads."""
    paths = [list(path) for _, path in groupby(points, key=lambda point: point[:3])]
    if repeats > 1 or len(paths) < 2 or len(paths[0]) < 10:
        return [points]
    cut = sum(map(len, paths[: len(paths) // 2]))
    return [points[:cut], points[cut:]]


def _score_fold(
    plan: Plan,
    held_out: list[Any],
    route: Route,
    criterion: Criterion,
    stop_at_saturation: bool,
) -> tuple[Floats, float, list[Setting]]:
    """Each point's held-out total (NaN if unfitted), the rows' weight, and the separated points."""
    pairs = zip(plan.targets, held_out, strict=True)
    training = plan.training([study.design.training_rows(rows) for (study, _), rows in pairs])
    places, found, _ = solve(training, route, Limits(stop_at_saturation)).finished()
    coef = found.coef if is_finite(found.coef) else np.nan_to_num(found.coef)
    total: Any = 0.0
    weight = 0.0
    for k, (whole, part) in enumerate(zip(plan.targets, training.targets, strict=True)):
        own = coef.take(plan.places(k), axis=1) if places else np.zeros((1, whole.study.width))
        tally = held_out_tally(whole.study, part.study, held_out[k].nonzero()[0], own, criterion)
        total, weight = total + tally.total, weight + tally.weight
    separated = []
    if Status.SEPARATED in found.status:
        ends = zip(places, found.status, strict=True)
        separated = [route.settings[i] for i, status in ends if status == Status.SEPARATED]
    if len(places) == len(route.settings):
        return total, weight, separated
    totals = np.full(len(route.settings), np.nan)
    totals[places] = total
    return totals, weight, separated
