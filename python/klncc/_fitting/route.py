"""The order in which to solve a list of settings, so that each point can start from the last."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Sequence
from typing import NamedTuple

from klncc._borrowing.way import Setting
from klncc._fitting.plan import Plan
from klncc._solver.problem import Problem


class Run(NamedTuple):
    """Nearby settings: their places in the route, and their points for `Problem.solve_path`."""

    places: list[int]
    points: list[list[float]]

    def without(self, places: Container[int]) -> Run:
        kept = [k for k, place in enumerate(self.places) if place not in places]
        return Run([self.places[k] for k in kept], [self.points[k] for k in kept])


class Family(NamedTuple):
    """The settings that share a problem."""

    places: list[int]
    down_lambda: list[Run]
    along_eta: list[Run] | None = None  # if they have one λ

    def runs(self, problem: Problem) -> list[Run]:
        # Whether unpenalised columns are separated depends on η, and is settled once for a run.
        return self.along_eta if self.along_eta and not problem.unpenalised(1) else self.down_lambda


class Route:
    """Settings in the order of their solving. It ignores the rows, so all folds share one."""

    def __init__(self, plan: Plan, settings: Sequence[Setting]) -> None:
        self.settings = settings
        self.unpenalised = [i for i, setting in enumerate(settings) if not setting.lam]
        self.families = [_family(plan, settings, places) for places in by_problem(plan, settings)]


def by_problem(plan: Plan, settings: Sequence[Setting]) -> list[list[int]]:
    groups: dict[Hashable, list[int]] = {}
    last, group = None, []
    for i, (eta, tau, _, lam) in enumerate(settings):
        if last != (last := (eta, tau, lam > 0)):
            group = groups.setdefault(plan.problem_key(settings[i]), [])
        group.append(i)
    return [*groups.values()]


def _family(plan: Plan, settings: Sequence[Setting], places: list[int]) -> Family:
    if len(places) == 1:
        return Family(places, [_run(plan, settings, places)])
    ordered = [i for _, _, i in sorted([(-settings[i].lam, settings[i].eta, i) for i in places])]

    def runs(along_eta: bool) -> list[Run]:
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for i in ordered:
            eta, _, alpha, lam = settings[i]
            groups[(alpha, None if along_eta else eta) if lam else None].append(i)
        return [_run(plan, settings, group) for group in groups.values()]

    one_lambda = len({settings[i].lam for i in places} - {0}) == 1
    return Family(places, runs(False), runs(True) if one_lambda else None)


def _run(plan: Plan, settings: Sequence[Setting], places: list[int]) -> Run:
    points, last, weights = [], None, []
    for i in places:
        eta, _, alpha, lam = settings[i]
        if last != (last := eta):
            weights = plan.linear_weights(eta)
        points.append([lam * alpha, lam * (1 - alpha), *weights])
    return Run(places, points)
