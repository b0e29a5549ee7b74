"""Nested cross-validation of borrowing against its rivals."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from klncc._core import Status
from klncc._data.column import Floats, Mask
from klncc._design.design import Criterion
from klncc._design.study import Study
from klncc._fitting.folds import Units
from klncc._fitting.grid import Grid
from klncc._fitting.parallel import Runner
from klncc._fitting.scoring import Tally, held_out_tally, mean_and_error
from klncc._fitting.search import NoCandidateError, Resampling, Search, refuse_too_wide
from klncc._fitting.target_plan import TargetPlan
from klncc._inference.own_fit import OwnFit
from klncc._solver.problem import Solution

RIDGE = Grid((), (None,), (0.0,), None)
INNER_FOLDS = 5


def compare(
    plan: TargetPlan, grid: Grid, criterion: Criterion, resampling: Resampling, runner: Runner
) -> pd.DataFrame:
    refuse_too_wide(plan, grid)
    units = Units.of(plan, 0)
    splits = replace(resampling, repeats=resampling.repeats or 1).splits(plan, [units], 1, 1)
    folds = int(splits[0][0].max()) + 1
    tasks = [
        (plan, grid, criterion, units, labels == fold, (resampling.seed, repeat, fold))
        for repeat, (labels,) in enumerate(splits)
        for fold in range(folds)
    ]
    results = runner.map(_outer_fold, tasks)
    methods = results[0][0]
    table: dict[str, Floats] = {}
    for name in plan.target.study.design.criteria:
        totals = np.reshape([r[name].total for _, r in results], (len(splits), folds, -1))
        weights = np.reshape([r[name].weight for _, r in results], (len(splits), folds))
        table[name], table[f"{name}_se"] = mean_and_error(totals, weights)
        for rival in ("internal", "borrowed") if name == criterion else ():
            differences = totals - totals[..., [methods.index(rival)]]
            table[f"vs_{rival}"], table[f"vs_{rival}_se"] = mean_and_error(differences, weights)
    return pd.DataFrame(table, pd.Index(methods, name="method"))


def _outer_fold(
    plan: TargetPlan,
    grid: Grid,
    criterion: Criterion,
    units: Units,
    held_out: Mask,
    seed: Any,
) -> tuple[list[str], dict[Criterion, Tally]]:
    """Every choice, of η, τ, λ or a slope, is made on the training rows alone."""
    kept, target = np.flatnonzero(~held_out), plan.target
    training, inner_units = plan.training([kept]), units.take(kept)
    inner = Resampling(max(min(INNER_FOLDS, inner_units.with_events), 2), None, seed, effort=0.1)

    def linear(solution: Solution | None, places: Any = target.positions) -> Floats:
        if solution is None or solution.status == Status.NOT_CONVERGED:
            return np.full(target.study.rows, np.nan)
        return target.study.times(np.nan_to_num(solution.coef[places]))

    def tuned(candidate: TargetPlan, candidates: Grid) -> Floats:
        search = Search(candidate, candidates, criterion)
        try:
            return linear(search.solution(search.run([inner_units], inner, Runner()).best()))
        except NoCandidateError:
            return linear(None)

    alone = TargetPlan(replace(training.target, penalty=plan.penalty._replace(group=None)))
    scores = {"internal": linear(training.target.own.ordinary, slice(None))}
    scores["internal ridge"] = tuned(alone, RIDGE)
    for model in (term.model for term in plan.externals):
        scores[model.heading] = score = model.score(target.study)
        slope = OwnFit(training.target.study.on_columns(score[kept, None]), plan.tol).ordinary
        scores[f"{model.heading} recalibrated"] = score * np.nan_to_num(
            slope.coef[0] if slope else 0
        )
    scores["borrowed"] = tuned(training, grid)
    return list(scores), _measure(target.study, np.column_stack(list(scores.values())), held_out)


def _measure(study: Study, scores: Floats, held_out: Mask) -> dict[Criterion, Tally]:
    whole = study.on_columns(np.nan_to_num(scores))
    training, rows = whole.take(np.flatnonzero(~held_out)), np.flatnonzero(held_out)
    tallies = {}
    for name in study.design.criteria:
        total, weight = held_out_tally(whole, training, rows, np.eye(whole.width), name)
        tallies[name] = Tally(np.where(np.isnan(scores[0]), np.nan, total), weight)
    return tallies
