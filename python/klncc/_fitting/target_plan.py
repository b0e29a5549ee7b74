"""The plan of one target, with any lenders or none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from klncc._borrowing.way import Setting, Target, Way
from klncc._data.column import Array, Floats
from klncc._design.alignment import Aligned, Columns
from klncc._design.study import Study
from klncc._fitting.plan import Plan
from klncc._solver.penalty import Penalty
from klncc._solver.problem import Problem
from klncc._storage import stored


@stored("target plan")
class TargetPlan(Plan):
    def __init__(self, target: Target, ways: Sequence[Way] = (), firth: bool = False) -> None:
        self.target, self.ways, self.firth = target, ways, firth
        self.columns, self.penalty, self.tol = target.columns, target.penalty, target.tol
        self.targets = (target.aligned,)

    @staticmethod
    def alone(study: Study, tol: float, firth: bool = False) -> TargetPlan:
        """A study on its own columns, with no lender."""
        columns, penalty = Columns.of(study.coding), Penalty(np.ones(study.width))
        return TargetPlan(Target(*Aligned.alone(study), columns, penalty, tol), firth=firth)

    def _state(self) -> dict[str, object]:
        return {"target": self.target, "ways": self.ways, "firth": self.firth}

    @property
    def width(self) -> int:
        return len(self.columns.names) + sum(way.added_coefficients for way in self.ways)

    @property
    def start(self) -> Floats | None:
        near = self.target.own.near_firth if self.firth else None
        return None if near is None else self.target.spread_out(near, self.width)

    def training(self, rows: Sequence[Array]) -> TargetPlan:
        (kept,) = rows
        target = self.target.take(kept)
        return TargetPlan(target, tuple(way.take(target, kept) for way in self.ways), self.firth)

    def problem(self, setting: Setting) -> Problem:
        problem = Problem.of(self.target.aligned, self.penalty)
        if self.firth:
            core = self.target.own.firth_problem.blocks[0].core
            problem = replace(problem, blocks=[problem.blocks[0]._replace(core=core)])
        for way in self.ways:
            problem = way.add_to(problem, setting)
        return problem
