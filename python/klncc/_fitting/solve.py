"""Solving a plan at a list of settings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from klncc._borrowing.lacking import mark_separation
from klncc._borrowing.way import Setting
from klncc._core import Status
from klncc._fitting.grid import Grid, falling_lambdas
from klncc._fitting.plan import Plan
from klncc._fitting.route import Route, by_problem
from klncc._solver.problem import NO_LIMITS, Limits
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
    for indices in by_problem(plan, corners):
        problem = plan.problem(corners[indices[0]])
        if refusal := problem.refusal(1):
            raise DataError(refusal)
        weights = map(plan.linear_weights, {corners[i].eta for i in indices})
        tops.append(max(problem.core.largest_lasso(t, problem.threads) for t in weights))
    tops = [top for top in tops if top > 0] or [1.0]
    lambdas = {alpha: falling_lambdas(tops, alpha, plan.wide) for alpha in grid.alpha}
    return grid.settings(lambdas, plan.width)


def solve(plan: Plan, route: Route | Sequence[Setting], limits: Limits = NO_LIMITS) -> Solved:
    route = route if isinstance(route, Route) else Route(plan, route)
    settings, start = route.settings, plan.start
    parts: list[tuple[list[int], Solutions]] = []
    stops, closed = [], set()
    for i in route.unpenalised if plan.ways else ():
        try:
            if (known := plan.closed_form(settings[i])) is None:
                continue
            parts.append(([i], Solutions.of([known])))
        except DataError as reason:
            stops.append(str(reason))
        closed.add(i)
    for family in route.families:
        if closed.issuperset(family.places):
            continue
        problem = plan.problem(settings[family.places[0]])
        for run in family.runs(problem):
            places, points = run.without(closed) if closed else run
            if not places:
                continue
            lam = settings[places[0]].lam
            if refusal := problem.refusal(lam):
                stops.append(refusal)
                continue
            tol = plan.penalised_tol if lam else plan.tol
            found, saturated = problem.solve_path(points, tol, start, limits)
            status = found.status
            start = found.coef[0] if status[0] == Status.CONVERGED else None
            if saturated or len(status) < len(places) or Status.NOT_CONVERGED in status:
                places = places[: len(status)]
                stops.append(_why_stopped(saturated, found, settings[places[-1]].lam))
            parts.append((places, _reported(plan, settings, places, found)))
    return Solved(*_in_order(parts, plan), stops)


def _in_order(parts: list[tuple[list[int], Solutions]], plan: Plan) -> tuple[list[int], Solutions]:
    if not parts:
        return [], Solutions(np.zeros((0, plan.width)))
    places, solutions = parts[0]
    if len(parts) > 1:
        parts.sort(key=lambda part: part[0][0])
        places = [place for own, _ in parts for place in own]
        solutions = Solutions.joined([found for _, found in parts])
    if places != (ascending := sorted(places)):
        solutions = solutions.take(sorted(range(len(places)), key=places.__getitem__))
    return ascending, solutions


def _reported(
    plan: Plan, settings: Sequence[Setting], places: list[int], found: Solutions
) -> Solutions:
    for way in plan.ways:
        found = way.reported(found)
    if settings[places[0]].lam or not any(np.count_nonzero(way.adjusted) for way in plan.ways):
        return found
    own = (settings[i] for i in places)
    return Solutions.of([*map(partial(mark_separation, plan.ways), own, found)])


def _why_stopped(saturated: bool, found: Solutions, lam: float) -> str:
    if saturated:
        return f"The fit is saturated at lam={lam:.3g}: it explains 99% of the deviance."
    if failed := [s.kkt for s in found if s.status == Status.NOT_CONVERGED]:
        return f"The solver did not converge at lam={lam:.3g} (kkt = {max(failed):.2g})."
    return f"There is no finite optimum at lam={lam:.3g}."
