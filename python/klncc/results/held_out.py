"""Risks for validation, from fits that have not seen the person's outcome."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from klncc._data.column import Array, Codes, Floats, as_numbers, listing
from klncc._design.overlap import Seen
from klncc._fitting.folds import Units
from klncc._fitting.solve import solve
from klncc._validation.group import Group
from klncc._validation.linking import link
from klncc._validation.outcomes import Outcomes
from klncc.errors import DataError
from klncc.results.analysis import Analysis
from klncc.results.estimate import Estimate
from klncc.results.risks import People, Question


@dataclass(frozen=True, eq=False)
class Predictor:
    group: Group
    horizon: float
    competing: Any  # as `Question.of` takes it

    def risks(self, model: Estimate | str, places: Array | None = None) -> Floats:
        """For the group's people, or for those at `places`. NaN where it is unknown."""
        frame, entry = self.group.frame, self.group.entry
        if places is not None:
            frame, entry = frame.take(places), None if entry is None else entry[places]
        if isinstance(model, str):
            risk = as_numbers(frame.column(model), f"Column {model!r}")
            if (wrong := (risk < 0) | (risk > 1)).any():
                raise DataError(
                    f"Column {model!r} must hold risks between 0 and 1, but is {risk[wrong][0]:g} "
                    f"in {frame.rows.first(wrong)}. Divide percentages by 100."
                )
            return risk
        end = np.array([[self.horizon]]) if entry is None else entry[:, None] + self.horizon
        return Question.of(People.of(model, frame), frame, self.competing, entry, end).risk()[:, 0]

    def for_cohort(self, model: Estimate | str) -> Floats | None:
        """By the cohort's people, if all of them have what the model needs."""
        whole, risk = Group.whole(self.group.cohort), np.empty(self.group.cohort.people)
        try:
            risk[whole.people] = replace(self, group=whole).risks(model)
        except DataError:
            return None
        return None if np.isnan(risk).any() else risk

    def held_out(
        self, name: Any, model: Estimate | str, outcomes: Outcomes, folds: int, seed: int
    ) -> tuple[Floats, bool]:
        """The risks, and whether they came from refits."""
        risk = self.risks(model)
        if not isinstance(model, Analysis) or (person := self._people_of(name, model)) is None:
            return risk, False
        # Ranks by content make the folds independent of the order of the rows.
        event, _, weight = outcomes.take(self.group.people)
        rank = np.argsort(np.lexsort((self.group.exit, risk, weight)))
        rng, plan = np.random.default_rng(seed), model.plan
        fold = Units(rank, event, (weight > 0) * 1).deal(folds, rng)
        # A sample is rich in cases. Were only its people held out, the refits' risks would be low.
        fold_of_row, others = fold[person], np.flatnonzero(person < 0)
        if len(others):
            fold_of_row[others] = Units.of(plan, 0).take(others).deal(folds, rng)
        for k in np.unique(fold):
            training = plan.training([np.flatnonzero(fold_of_row != k)])
            found = solve(training, [model.setting]).first
            if found is None or not found.converged:
                raise DataError(
                    f"{listing([name])} has no finite fit once a fold is held out. Use firth=True, "
                    "a penalty, or more folds."
                )
            refit = Analysis(replace(model.call, plan=training), model.setting, found)
            risk[fold == k] = self.risks(refit, np.flatnonzero(fold == k))
        return risk, True

    def _people_of(self, name: Any, model: Analysis) -> Codes | None:
        """The place in the group of each fitted row's person. None if the fit has seen nobody."""
        target, *lenders = model.seen.studies
        if Seen(lenders).includes(self.group.observed):
            raise DataError(
                f"A lender of {listing([name])} has seen these people, and cannot be refitted "
                "without them. Validate on other people."
            )
        return link(name, target, self.group)
