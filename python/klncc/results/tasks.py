"""The fit of several tasks."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from klncc._borrowing.way import Setting
from klncc._core import Status
from klncc._data import Provenance
from klncc._data.column import listing
from klncc._fitting.target_plan import TargetPlan
from klncc._fitting.tasks_plan import TasksPlan
from klncc._solver.solution import Solution, Solutions
from klncc._storage import stored
from klncc.errors import DataError
from klncc.results import description
from klncc.results.analysis import Analysis, Call
from klncc.results.fit import Fit
from klncc.results.summary import Reported, Summary


@stored("tasks context")
@dataclass(frozen=True, eq=False)
class TasksContext:
    plan: TasksPlan
    provenances: list[Provenance]

    def result(self, setting: Setting, solution: Solution) -> MultiTaskFit:
        return MultiTaskFit(
            setting.lam, setting.alpha, solution.converged, solution.kkt, self, solution
        )

    def by_target(self, values: Any, what: str) -> list[Any]:
        names = self.plan.names
        if isinstance(values, pd.DataFrame) and values.index.nlevels > 1:
            values = {name: values.loc[name] for name in values.index.unique(0)}
        if not isinstance(values, Mapping) or set(values) != set(names):
            raise DataError(f"{what} must be a dict with an entry for each of {listing(names)}.")
        return [values[name] for name in names]

    def joined(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(tables, keys=list(self.plan.names))

    def tuned(self, candidates: Sequence[Setting]) -> TasksContext:
        return self

    def refuse_own_rows(self, verb: str) -> None:
        """Tasks have no lender."""


@stored("multitask fit")
@dataclass(frozen=True, eq=False, repr=False)
class MultiTaskFit(Reported):
    """A fit of a `MultiTask`. ``fit[name]`` is one task's `Fit`, for prediction and scoring.

    Attributes
    ----------
    lam, alpha, converged, kkt
        As on `Fit`.

    Examples
    --------
    >>> import klncc
    >>> data, formula = klncc.datasets.load_wilms(), "Surv(edrel, rel) ~ age + stage + histol"
    >>> trials = {k: klncc.CoxModel.from_formula(formula, d) for k, d in data.groupby("study")}
    >>> klncc.MultiTask(trials).fit(lam=0.01)[3].coef.index.tolist()
    ['age', 'stage', 'histol']
    """

    lam: float
    alpha: float
    converged: bool
    kkt: float
    _context: TasksContext
    _solution: Solution

    @property
    def coef(self) -> pd.DataFrame:
        """A row for each column and a column for each task; NaN where a task lacks the column."""
        plan = self._context.plan
        values = self._solution.coef.reshape(len(plan.names), -1).T
        return pd.DataFrame(values, list(plan.columns.names), list(plan.names), copy=True)

    @property
    def loglik(self) -> float:
        """The sum of the tasks' log-likelihoods."""
        return float(self._context.plan.logliks(Solutions.of([self._solution]))[0])

    def __getitem__(self, name: Hashable) -> Fit:
        tasks, joint = self._context.plan, self._solution
        if name not in tasks.names:
            raise KeyError(f"There is no task {name!r}. The tasks are {listing(tasks.names)}.")
        k = tasks.names.index(name)
        study, table, places = tasks.targets[k].study, self._context.provenances[k], tasks.places(k)
        diverging = np.flatnonzero(np.isin(places, joint.diverging)).tolist()
        status = Status.CONVERGED if joint.diverging and not diverging else joint.status
        own = Solution(
            joint.coef[places], status, joint.kkt, tasks.task_loglik(k, joint), diverging
        )
        call = Call(TargetPlan.alone(study, tasks.tol), [table], is_task=True)
        return Fit(Analysis(call, Setting((), None, self.alpha, self.lam), own))

    def summary(self) -> Summary:
        """The columns that are in the model, with each task's coefficient.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.

        Examples
        --------
        >>> import klncc
        >>> data, formula = klncc.datasets.load_wilms(), "Surv(edrel, rel) ~ age + stage"
        >>> trials = {k: klncc.CoxModel.from_formula(formula, d) for k, d in data.groupby("study")}
        >>> print(klncc.MultiTask(trials).fit(lam=0.01).summary())
        Multitask regression
        3: 1857 rows, 282 events
        ...
        """
        plan, coef = self._context.plan, self.coef
        heading = [
            f"{name}: {study.design.counts()[0]}"
            for name, (study, _) in zip(plan.names, plan.targets, strict=True)
        ]
        heading.append(
            f"Penalty: lam = {self.lam:.4g}, alpha = {self.alpha:.4g}"
            + description.precision(self._solution)
        )
        notes = [
            message for message, _ in description.warnings(plan, Solutions.of([self._solution]))
        ]
        return Summary("Multitask regression", heading, coef[(coef.abs() > 0).any(axis=1)], notes)

    def __repr__(self) -> str:
        return f"<MultiTaskFit: {len(self._context.plan.names)} tasks, lam={self.lam:.4g}>"
