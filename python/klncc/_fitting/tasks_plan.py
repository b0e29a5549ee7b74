"""The plan of several tasks, which have their own coefficients and select columns together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from klncc._borrowing.way import Setting
from klncc._data.column import Array, Codes, Floats, Mask
from klncc._design.alignment import Aligned, Columns
from klncc._fitting.plan import Plan
from klncc._solver.penalty import Penalty
from klncc._solver.problem import Block, Problem
from klncc._solver.solution import Solution, Solutions
from klncc._storage import stored


@stored("tasks plan")
@dataclass(eq=False)
class TasksPlan(Plan):
    """Coefficients run through the columns for one task after another."""

    columns: Columns
    penalty: Penalty
    tol: float
    targets: Sequence[Aligned]
    names: tuple[Any, ...]

    @property
    def width(self) -> int:
        return len(self.names) * len(self.columns.names)

    @cached_property
    def shown(self) -> Mask:
        places = np.concatenate([*map(self.places, range(len(self.names)))])
        return np.isin(np.arange(self.width), places)

    def labels(self) -> pd.Index[Any]:
        levels = [self.names, self.columns.names]
        return pd.MultiIndex.from_product(levels, names=["task", "column"])

    def places(self, target: int) -> Codes:
        return self.targets[target].positions + target * len(self.columns.names)

    def training(self, rows: Sequence[Array]) -> TasksPlan:
        return replace(self, targets=[*map(Aligned.take, self.targets, rows)])

    def problem(self, setting: Setting) -> Problem:
        tasks, columns = len(self.names), len(self.columns.names)
        sizes = [study.design.size for study, _ in self.targets]
        _, scale = self.penalty.coverage_and_scale(self.targets, sizes)
        free, blocks = np.zeros(self.width, dtype=bool), []
        for k, (study, _) in enumerate(self.targets):
            free[self.places(k)] = study.varies
            blocks.append(Block.of(Aligned(study, self.places(k)), 1 / sizes[k]))
        sharing = free.reshape(tasks, columns).sum(axis=0)
        weight = self.penalty.factor * np.sqrt(sharing / tasks)
        group = np.arange(columns) if self.penalty.group is None else self.penalty.group
        tiled = np.tile(scale, tasks), np.tile(weight, tasks), np.tile(group, tasks)
        entries, sharing = sum(study.entries for study, _ in self.targets), np.tile(sharing, tasks)
        return Problem(
            blocks, *tiled, free, entries, sum(sizes), sharing=sharing, unknown=~self.shown
        )

    def logliks(self, solutions: Solutions) -> Floats:
        if any(target.study.design.two_phase for target in self.targets):
            return np.full(len(solutions), np.nan)
        tasks = range(len(self.names))
        return np.array([sum(self.task_loglik(k, each) for k in tasks) for each in solutions])

    def task_loglik(self, k: int, solution: Solution) -> float:
        return self.targets[k].study.loglik(np.nan_to_num(solution.coef[self.places(k)]))
