"""Solving a plan at a list of settings, in the order that lets each point start from the last."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from klncc._borrowing.lacking import mark_separation
from klncc._borrowing.way import Setting
from klncc._core import Status
from klncc._fitting.grid import Grid, falling_lambdas
from klncc._fitting.plan import Plan
from klncc._solver.problem import NO_LIMITS, Limits, Problem
from klncc._solver.solution import Solution, Solutions
from klncc.errors import DataError


class Solved(NamedTuple):
    """Solutions of the settings at `places`, which ascend. `stops` says why others have none."""

    places: list[int]
    solutions: Solutions
    stops: list[str]

    @property
    def first(self) -> Solution | None:
        return self.solutions[0] if self.places else None

    def finished(self) -> Solved:
        """Without the points at which the solver failed."""
        status = self.solutions.status
        if Status.NOT_CONVERGED not in status:
            return self
        rows = [k for k, each in enumerate(status) if each != Status.NOT_CONVERGED]
        return Solved([self.places[k] for k in rows], self.solutions.take(rows), self.stops)


def expand_grid(plan: Plan, grid: Grid) -> list[Setting]:
    """The grid's points. Every η and τ gets the same automatic λ values, so that they compare."""
    if grid.lam is not None:
        return grid.settings(dict.fromkeys(grid.alpha, grid.lam), plan.width)
    tops = []
    corners = grid.settings({alpha: [1.0] for alpha in grid.alpha}, plan.width)
    for problem, indices in _by_problem(plan, corners, range(len(corners))):
        if refusal := problem.refusal(1):
            raise DataError(refusal)
        weights = map(plan.linear_weights, {corners[i].eta for i in indices})
        tops.append(max(problem.core.largest_lasso(t, problem.threads) for t in weights))
    tops = [top for top in tops if top > 0] or [1.0]
    lambdas = {alpha: falling_lambdas(tops, alpha, plan.wide) for alpha in grid.alpha}
    return grid.settings(lambdas, plan.width)


def solve(plan: Plan, settings: Sequence[Setting], limits: Limits = NO_LIMITS) -> Solved:
    places: list[int] = []
    parts, stops, remaining = [], [], []
    for i, setting in enumerate(settings):
        try:
            known = None if setting.lam else plan.closed_form(setting)
        except DataError as reason:
            stops.append(str(reason))
            continue
        if known is None:
            remaining.append(i)
        else:
            places.append(i)
            parts.append(Solutions.of([known]))
    start = plan.start
    for problem, indices in _by_problem(plan, settings, remaining):
        for run in _runs(problem, settings, indices):
            own = [settings[i] for i in run]
            if refusal := problem.refusal(own[0].lam):
                stops.append(refusal)
                continue
            tol = plan.penalised_tol if own[0].lam else plan.tol
            found, saturated = problem.solve_path(_points(plan, own), tol, start, limits)
            start = found.coef[0] if found.status[0] == Status.CONVERGED else None
            if saturated or len(found) < len(run) or Status.NOT_CONVERGED in found.status:
                stops.append(_why_stopped(saturated, found, own))
            places += run[: len(found)]
            parts.append(_reported(plan, own, found))
    if not parts:
        return Solved([], Solutions(np.zeros((0, plan.width))), stops)
    solutions, ascending = Solutions.joined(parts), sorted(places)
    if places != ascending:
        solutions = solutions.take(sorted(range(len(places)), key=places.__getitem__))
    return Solved(ascending, solutions, stops)


def _points(plan: Plan, settings: list[Setting]) -> list[list[float]]:
    weights = {eta: plan.linear_weights(eta) for eta in {setting.eta for setting in settings}}
    return [[lam * alpha, lam * (1 - alpha), *weights[eta]] for eta, _, alpha, lam in settings]


def _reported(plan: Plan, settings: list[Setting], found: Solutions) -> Solutions:
    for way in plan.ways:
        found = way.reported(found)
    if settings[0].lam or not any(way.adjusted.any() for way in plan.ways):
        return found
    return Solutions.of([*map(partial(mark_separation, plan.ways), settings, found)])


def _by_problem(
    plan: Plan, settings: Sequence[Setting], wanted: Sequence[int]
) -> Iterator[tuple[Problem, list[int]]]:
    groups: dict[Hashable, list[int]] = {}
    family, group = None, []
    for i in wanted:
        eta, tau, _, lam = setting = settings[i]
        if family != (family := (eta, tau, lam > 0)):
            group = groups.setdefault(plan.problem_key(setting), [])
        group.append(i)
    for indices in groups.values():
        yield plan.problem(settings[indices[0]]), indices


def _runs(problem: Problem, settings: Sequence[Setting], indices: list[int]) -> list[list[int]]:
    """Sequences of nearby points: down λ where there are several, and otherwise along η."""
    if len(indices) == 1:
        return [indices]
    lambdas = {settings[i].lam for i in indices} - {0}
    # Whether unpenalised columns are separated depends on η, and is settled once for a run.
    along_eta = len(lambdas) == 1 and not problem.unpenalised(1)
    runs: dict[Hashable, list[int]] = defaultdict(list)
    for _, _, i in sorted([(-settings[i].lam, settings[i].eta, i) for i in indices]):
        eta, _, alpha, lam = settings[i]
        runs[(alpha, None if along_eta else eta) if lam else None].append(i)
    return list(runs.values())


def _why_stopped(saturated: bool, found: Solutions, run: list[Setting]) -> str:
    lam = run[len(found) - 1].lam
    if saturated:
        return f"The fit is saturated at lam={lam:.3g}: it explains 99% of the deviance."
    if failed := [s.kkt for s in found if s.status == Status.NOT_CONVERGED]:
        return f"The solver did not converge at lam={lam:.3g} (kkt = {max(failed):.2g})."
    return f"There is no finite optimum at lam={lam:.3g}."
