"""Solving a plan at a list of settings, in the order that lets each point start from the last."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby

from klncc._borrowing.lacking import mark_separation
from klncc._borrowing.way import Setting
from klncc._core import Status
from klncc._fitting.grid import Grid, falling_lambdas
from klncc._fitting.plan import Plan
from klncc._solver.problem import NO_LIMITS, Limits, Problem, Solution
from klncc.errors import DataError


class Solutions:
    """A solution for each setting, or None where its path had ended. `stops` says why."""

    def __init__(self, count: int) -> None:
        self.found: list[Solution | None] = [None] * count
        self.stops: list[str] = []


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


def solve(plan: Plan, settings: Sequence[Setting], limits: Limits = NO_LIMITS) -> Solutions:
    solutions = Solutions(len(settings))
    start, remaining = plan.start, []
    adjusted = any(way.adjusted.any() for way in plan.ways)
    for i, setting in enumerate(settings):
        try:
            solutions.found[i] = None if setting.lam else plan.closed_form(setting)
        except DataError as reason:
            solutions.stops.append(str(reason))
        else:
            remaining += [i] * (solutions.found[i] is None)
    for problem, indices in _by_problem(plan, settings, remaining):
        for run in _runs(problem, settings, indices):
            if refusal := problem.refusal(settings[run[0]].lam):
                solutions.stops.append(refusal)
                continue
            weights = {eta: plan.linear_weights(eta) for eta in {settings[i].eta for i in run}}
            points = [
                [lam * alpha, lam * (1 - alpha), *weights[eta]]
                for eta, _, alpha, lam in map(settings.__getitem__, run)
            ]
            tol = plan.penalised_tol if settings[run[0]].lam else plan.tol
            found, saturated = problem.solve_path(points, tol, start, limits)
            start = found[0].coef if found[0].converged else None
            for way in plan.ways:
                found = [*map(way.reported, found)]
            for i, solution in zip(run, found, strict=False):
                solutions.found[i] = (
                    mark_separation(plan.ways, settings[i], solution) if adjusted else solution
                )
            if (
                saturated
                or len(found) < len(run)
                or Status.NOT_CONVERGED in [s.status for s in found]
            ):
                solutions.stops.append(_why_stopped(saturated, found, [settings[i] for i in run]))
    return solutions


def _by_problem(
    plan: Plan, settings: Sequence[Setting], wanted: Sequence[int]
) -> Iterator[tuple[Problem, list[int]]]:
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for _, (first, *rest) in groupby(wanted, lambda i: (settings[i][:2], settings[i].lam > 0)):
        groups[plan.problem_key(settings[first])] += first, *rest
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


def _why_stopped(saturated: bool, found: list[Solution], run: list[Setting]) -> str:
    lam = run[len(found) - 1].lam
    if saturated:
        return f"The fit is saturated at lam={lam:.3g}: it explains 99% of the deviance."
    if failed := [s.kkt for s in found if s.status == Status.NOT_CONVERGED]:
        return f"The solver did not converge at lam={lam:.3g} (kkt = {max(failed):.2g})."
    return f"There is no finite optimum at lam={lam:.3g}."
