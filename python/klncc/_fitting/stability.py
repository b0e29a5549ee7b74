"""Stability selection with complementary half-samples (Shah and Samworth, 2013)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from klncc._data.column import Array, Codes, Floats, Mask
from klncc._fitting.folds import Units, random_folds
from klncc._fitting.grid import Grid
from klncc._fitting.parallel import Runner
from klncc._fitting.plan import Plan
from klncc._fitting.route import Route
from klncc._fitting.solve import expand_grid, solve
from klncc._solver.problem import Limits
from klncc.errors import DataError


class Selections(NamedTuple):
    per_sample: int
    bound: float
    lam: Floats
    paths: Floats  # λ × columns: the share of halves that have selected each
    coef: Floats
    penalised: Mask


def select(
    plan: Plan, grid: Grid, threshold: float, allowed: float, pairs: int, seed: int, runner: Runner
) -> Selections:
    """`allowed` is the expected number of false selections."""
    points = expand_grid(plan, grid)
    problem, shown = plan.problem(points[0]), len(plan.shown)
    penalised = (problem.free & (problem.weight > 0))[:shown]
    group = np.arange(shown) if problem.group is None else problem.group[:shown]
    group = np.where(penalised, group, -1)
    candidates = len(np.unique(group[penalised]))
    if candidates < 2 or points[0].alpha == 0:
        raise DataError(
            "Stability selection needs two or more penalised columns, and alpha above 0."
        )
    spare = (2 * threshold - 1) * candidates
    per_sample = min(max(int(math.sqrt(allowed * spare)), 1), candidates - 1)
    units = [Units.of(plan, k) for k in range(len(plan.targets))]
    route = Route(plan, points)
    tasks = [
        (plan, [np.flatnonzero(labels == half) for labels in split], route, group, per_sample)
        for split in random_folds(units, 2, pairs, seed)
        for half in (0, 1)
    ]
    entered, coef = map(np.array, zip(*runner.map(_half_sample, tasks), strict=True))
    steps = int(entered[:, penalised][entered[:, penalised] < len(points)].max(initial=0)) + 1
    paths = np.array([(entered <= step).mean(axis=0) for step in range(steps)])
    lam = np.array([point.lam for point in points[:steps]])
    # A lender is not resampled, so a column that it wrongly favours enters in every half.
    bound = np.nan if points[0].borrows else per_sample**2 / spare
    mean = np.ma.masked_invalid(coef).mean(axis=0).filled(np.nan)
    return Selections(per_sample, bound, lam, paths, mean, penalised)


def _half_sample(
    plan: Plan, rows: list[Array], route: Route, group: Codes, most: int
) -> tuple[Codes, Floats]:
    """The step at which each column enters, until more than `most` groups have, and β there.

    β is NaN where this half has no finite estimate.
    """
    # Deviations are active groups to the core, but are not selections.
    limit = most if plan.width == len(group) else -1
    places, found, _ = solve(plan.training(rows), route, Limits(True, limit)).finished()
    entered, coef = np.full(len(group), len(route.settings)), np.full(len(group), np.nan)
    for step, solution in enumerate(found):
        if places[step] != step:
            break
        now = solution.coef[: len(group)].copy()
        chosen = (np.abs(now) > 0) | (entered < step)
        if len(np.unique(group[chosen & (group >= 0)])) > most:
            break
        now[[j for j in solution.diverging if j < len(now)]] = np.nan
        entered, coef = np.where(chosen, np.minimum(entered, step), entered), now
    return entered, coef
