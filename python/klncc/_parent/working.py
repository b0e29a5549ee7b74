"""The working model: a Cox fit of the whole cohort on what it has. It need not be right."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from klncc._data import Coding
from klncc._data.cohort import Cohort
from klncc._data.column import Column, Floats, Mask, any_of, as_numbers
from klncc._data.formula.syntax import Expression, Name, walk, without_among
from klncc._data.formula.terms import build_matrix, code_terms
from klncc._data.formula.variable import Variable, learn
from klncc._data.frame import Frame
from klncc._data.labels import cross, factorise
from klncc._design.alignment import Aligned
from klncc._design.cohort import CohortDesign
from klncc._design.design import Design, sum_by
from klncc._design.study import Study
from klncc._inference.own_fit import OwnFit
from klncc._inference.residuals import martingale_residuals, score_residuals
from klncc._parent.terms import Terms
from klncc._solver.penalty import Penalty
from klncc._solver.problem import Problem

TOL = 1e-6
# With fewer events for each column, the sample could not tell how much each column predicts.
_EVENTS_PER_COLUMN = 5
_WIDEST_SCORE = 30  # from the mean; the score only weighs rows, and exp() must not overflow


class WorkingModel(NamedTuple):
    study: Study
    values: Floats  # columns × rows
    coef: Floats
    sound: Mask  # the columns with a finite coefficient
    filled: bool  # whether any value was missing
    notes: list[str]

    @staticmethod
    def fit(cohort: Cohort, outcome: Cohort, terms: Terms, events: int) -> WorkingModel:
        """`outcome` has the endpoint, and `events` is how many of them the sample has."""
        design = CohortDesign(
            group=cohort.stratum,
            labels=cohort.stratum_labels,
            time=outcome.time,
            entry=outcome.entry,
            event=outcome.event,
            ties="efron",
        )
        values, filled = _columns(cohort.frame, terms)
        design, notes = _with_special_terms(design, cohort.frame, terms), []
        study = _study(values, design)
        if len(values) > max(events / _EVENTS_PER_COLUMN, 1):
            notes.append(
                f"{len(values)} cheap columns are too many for {events} events, so only their "
                "ridge-penalised score is borrowed from."
            )
            values = study.times(ridge_coef(study))[None]
            study = _study(values, design)
        solution = OwnFit(study, TOL).problem.solve(TOL)
        sound = ~np.isnan(solution.coef)
        sound[list(solution.diverging)] = False
        return WorkingModel(study, values, np.nan_to_num(solution.coef), sound, filled, notes)

    def score(self) -> Floats:
        offset = self.study.design.offset
        score = self.coef @ self.values + (0 if offset is None else offset)
        return np.asarray(np.clip(score - score.mean(), -_WIDEST_SCORE, _WIDEST_SCORE))

    def raking_variables(self, cohort: Cohort) -> Floats:
        """Variables × people: 1, the scores, and the observed and expected events.

        The scores span what dfbeta does. The last two variables serve absolute risk.
        """
        design = self.study.design
        scores = score_residuals(self.study, self.coef, np.flatnonzero(self.sound))
        breslow = _study((self.coef @ self.values)[None], replace(design, ties="breslow"))
        expected = design.event - martingale_residuals(breslow, np.ones(1))
        by_row = np.vstack([scores, design.event, expected])
        return np.vstack([np.ones(cohort.people), sum_by(cohort.person, by_row)])


def ridge_coef(study: Study) -> Floats:
    """Under a prior by which the whole linear predictor has a variance of about 1."""
    problem = Problem.of(Aligned.alone(study), Penalty(np.ones(study.width)))
    (solution,), _ = problem.solve_path([[0.0, study.width / study.design.size]], TOL)
    return np.nan_to_num(solution.coef)


def _study(values: Floats, design: Design) -> Study:
    return Study(values.T, design, Coding(("",) * len(values)))


def _learn(expression: Expression, frame: Frame) -> tuple[Variable, Column]:
    """If among= names the sample's columns, all the cohort stands for it: any coding is valid."""
    if any(isinstance(n, Name) and frame.find(n.name) is None for n in walk(expression.tree)):
        expression = replace(expression, tree=without_among(expression.tree))
    return learn(expression, frame, None)


def _columns(frame: Frame, terms: Terms) -> tuple[Floats, bool]:
    """A missing value becomes its column's mean, and a further column marks such rows."""
    products = [*terms.cheap, *terms.surrogates]
    learned = {e: _learn(e, frame) for e in dict.fromkeys(chain(*products))}
    rows = frame.rows
    coded, values = code_terms(products, learned, rows._replace(kept=None, size=rows.n_kept))
    blocks: list[Floats] = []
    marks: list[Mask] = []
    for term in coded:
        own = {v.expression: values[v.expression] for v in term.variables}
        own = {e: c._replace(missing=learned[e][1].missing) for e, c in own.items()}
        blocks.append(block := build_matrix([term], own, rows).T)
        if (missing := any_of(column.missing for column in own.values())) is not None:
            block[:, missing] = 0 if missing.all() else block[:, ~missing].mean(axis=1)[:, None]
            marks += [missing] * (not any(np.array_equal(missing, mark) for mark in marks))
    return np.vstack([*blocks, *marks] or [np.zeros(rows.n_kept)]), bool(marks)


def _with_special_terms(design: CohortDesign, frame: Frame, terms: Terms) -> CohortDesign:
    for expression in terms.cheap_arguments("offset"):
        offset = as_numbers(_learn(expression, frame)[1], expression.text)
        design = design.with_offset(np.where(np.isfinite(offset), offset, 0))
    for expression in terms.cheap_arguments("group"):
        codes, labels = cross({expression.label: _learn(expression, frame)[1]})
        group, found = factorise(Column(design.group * (len(labels) + 1) + codes + 1), "")
        design = replace(design, group=group, labels=found)
    return design
