"""Nested cross-validation of borrowing, or of a penalty, against its rivals."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from klncc._borrowing.adaptive import Adaptive
from klncc._borrowing.external import ExternalTerm
from klncc._borrowing.way import ADAPTIVE, Target
from klncc._core import Status
from klncc._data.column import Floats, Mask
from klncc._design.alignment import Columns
from klncc._design.design import Criterion
from klncc._design.study import Study
from klncc._fitting.folds import Units
from klncc._fitting.grid import Grid
from klncc._fitting.parallel import Runner
from klncc._fitting.scoring import Tally, held_out_tally, mean_and_error
from klncc._fitting.search import NoCandidateError, Resampling, Search, refuse_too_wide
from klncc._fitting.solve import expand_grid, solve
from klncc._fitting.target_plan import TargetPlan
from klncc._solver.penalty import Penalty
from klncc._storage import fields_of

ORDINARY = Grid((), (None,), (1.0,), (0.0,))
RIDGE = Grid((), (None,), (0.0,), None)
INNER_FOLDS = 5
REFERENCES = {
    "internal": "internal",
    "penalised": "internal penalised",
    "ridge": "internal ridge",
    "borrowed": "borrowed",
}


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
        for rival, row in REFERENCES.items():
            if name == criterion and row in methods:
                differences = totals - totals[..., [methods.index(row)]]
                table[f"vs_{rival}"], table[f"vs_{rival}_se"] = mean_and_error(differences, weights)
    return pd.DataFrame(table, pd.Index(methods, name="method"))


def _outer_fold(
    plan: TargetPlan, grid: Grid, criterion: Criterion, units: Units, held_out: Mask, seed: Any
) -> tuple[list[str], dict[Criterion, Tally]]:
    """Every choice, of η, τ, λ or a slope, is made on the training rows alone."""
    kept = plan.target.study.design.training_rows(held_out)
    inner_units = units.take(kept)
    inner = Resampling(max(min(INNER_FOLDS, inner_units.with_events), 2), None, seed, effort=0.1)

    def linear(rival: TargetPlan, candidates: Grid) -> Floats:
        training = rival.training([kept])
        if candidates.lam is not None and len(points := expand_grid(training, candidates)) == 1:
            solution = solve(training, points).first
        else:
            search = Search(training, candidates, criterion)
            try:
                solution = search.solution(search.run([inner_units], inner, Runner()).best())
            except NoCandidateError:
                solution = None
        if solution is None or solution.status == Status.NOT_CONVERGED:
            return np.full(len(held_out), np.nan)
        return rival.target.study.times(np.nan_to_num(solution.coef[rival.target.positions]))

    scores = {
        name: rival if isinstance(rival, np.ndarray) else linear(*rival)
        for name, rival in _rivals(plan, grid)
    }
    return list(scores), _measure(plan.target.study, np.column_stack([*scores.values()]), held_out)


def _rivals(plan: TargetPlan, grid: Grid) -> Iterator[tuple[str, tuple[TargetPlan, Grid] | Floats]]:
    """Each is a plan with its candidates, or a score that needs no fit."""
    target, alone = plan.target, replace(grid, eta=(), tau=(None,))
    yield "internal", (TargetPlan(target), ORDINARY)
    ungrouped = replace(target, penalty=plan.penalty._replace(group=None))
    yield "internal ridge", (TargetPlan(ungrouped), RIDGE)
    if grid.penalised:
        yield "internal penalised", (TargetPlan(target), alone)
        if (unpenalised := plan.penalty.factor[target.positions] == 0).any():
            yield "unpenalised columns", (_on_columns(target, unpenalised), ORDINARY)
    for term in plan.externals:
        name, score = term.model.heading, term.model.score(target.study)
        new = ~term.model.covered & target.study.varies
        yield name, score
        yield f"{name} recalibrated", (_on_columns(target, np.zeros_like(new), score), ORDINARY)
        if new.any():
            yield f"{name} + new columns", (_on_columns(target, new, score), alone)
        adaptive = _as_adaptive(term)
        if not (grid.penalised and adaptive.escapes_penalty):
            rival = TargetPlan(target, [adaptive]), replace(alone, eta=((ADAPTIVE,),))
            yield name.replace("external", "adaptive", 1), rival
    if plan.ways:
        yield "borrowed", (plan, grid)


def _as_adaptive(term: ExternalTerm) -> Adaptive:
    return replace(Adaptive(**fields_of(term)), index=0, alike=(0,))


def _on_columns(target: Target, columns: Mask, score: Floats | None = None) -> TargetPlan:
    """The target alone with only these columns, and then a score that escapes the penalty."""
    study, places = target.study, target.positions[columns]
    study, factor = study.on_columns(study.matrix()[:, columns]), target.penalty.factor[places]
    group = None if target.penalty.group is None else target.penalty.group[places]
    names = tuple(target.columns.names[j] for j in places)
    if score is not None:
        study, factor, names = (
            study.with_columns(score[:, None]),
            np.r_[factor, 0],
            (*names, "score"),
        )
        group = None if group is None else np.r_[group, -1]
    penalty = Penalty(factor, group, target.penalty.standardize)
    columns_of_fit = Columns(names, names, study.coding)
    return TargetPlan(Target(study, np.arange(study.width), columns_of_fit, penalty, target.tol))


def _measure(study: Study, scores: Floats, held_out: Mask) -> dict[Criterion, Tally]:
    whole = study.on_columns(np.nan_to_num(scores))
    training, rows = whole.take(np.flatnonzero(~held_out)), np.flatnonzero(held_out)
    tallies = {}
    for name in study.design.criteria:
        total, weight = held_out_tally(whole, training, rows, np.eye(whole.width), name)
        tallies[name] = Tally(np.where(np.isnan(scores[0]), np.nan, total), weight)
    return tallies
