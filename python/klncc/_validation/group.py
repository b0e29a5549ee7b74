"""The people whose risks are judged, and their cohort."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from klncc._data import Coding, Provenance
from klncc._data.cohort import Cohort, complete
from klncc._data.column import Array, Codes, Floats
from klncc._data.formula.tokens import quote
from klncc._data.frame import Frame
from klncc._data.outcome import read_event
from klncc._design.cohort import CohortDesign
from klncc._design.study import Observed, Study
from klncc._parent.sample import Sample
from klncc._parent.tables import table_of_people
from klncc._parent.terms import Terms
from klncc._validation.outcomes import Outcomes
from klncc.errors import DataError


@dataclass(frozen=True, eq=False)
class Group:
    """`frame` has a row for each of `people`: their first, whose covariates give their risk."""

    cohort: Cohort
    frame: Frame
    people: Codes
    sample: Sample | None = None

    @staticmethod
    def whole(cohort: Cohort) -> Group:
        first = _first_rows(cohort, np.arange(len(cohort.time)))
        return Group(cohort, cohort.frame.take(first), cohort.person[first])

    @staticmethod
    def sampled(sample: Sample, variables: Sequence[str]) -> Group:
        cohort = sample.cohort
        outcome = [cohort.names[r] for r in ("entry", "time", "event") if r in cohort.names]
        text = " + ".join(quote(name) for name in variables if name not in outcome) or "1"
        terms = Terms.read(sample, text, None, outcome)
        frame, rows = table_of_people(sample, terms, np.zeros(cohort.people, dtype=bool))
        first = _first_rows(cohort, rows)
        return Group(cohort, frame.take(first), cohort.person[rows[first]], sample)

    @property
    def entry(self) -> Floats | None:
        return None if self.cohort.entry is None else self._follow_up[0][self.people]

    @property
    def exit(self) -> Floats:
        return self._follow_up[1][self.people]

    def outcomes(self, horizon: float, competing_event: str | None) -> Outcomes:
        """Of the whole cohort, by time since entry."""
        cohort, (entry, time) = self.cohort, self._follow_up
        competing = np.zeros(cohort.people, dtype=bool)
        if competing_event == cohort.names["event"]:
            raise DataError(f"competing_event is {competing_event!r}, which is the event itself.")
        if competing_event is not None:
            flagged = read_event(complete(cohort.frame, competing_event), competing_event)
            competing = cohort.in_any_row(flagged)
        # A difference of two times can miss the horizon by rounding alone.
        time = np.where(np.isclose(time - entry, horizon, 1e-10, 0), horizon, time - entry)
        return Outcomes.at(horizon, time, cohort.in_any_row(cohort.event), competing)

    @cached_property
    def observed(self) -> Observed:
        """As a study with no columns, to be compared with the studies that a fit has seen."""
        cohort, count = self.cohort, len(self.people)
        design = CohortDesign(
            group=np.zeros(count, dtype=np.int64),
            labels=[None],
            event=cohort.in_any_row(cohort.event)[self.people],
            time=self.exit,
            ties="breslow",
        )
        names, coding = (cohort.names["time"], cohort.names["event"]), Coding(())
        table = Provenance(coding=coding, rows=self.frame.rows, frame=self.frame, follow_up=names)
        return Observed(Study(np.zeros((count, 0)), design, coding), table)

    def keys(self) -> list[pd.Series[Any]]:
        """For labels that a fit's rows may carry, the place of their person here, or −1."""
        cohort, place = self.cohort, np.full(self.cohort.people, -1)
        place[self.people] = np.arange(len(self.people))
        rows = cohort.frame.rows
        labels = rows.kept_index(), rows._replace(labels=None).kept_index()
        keys = [pd.Series(place[cohort.person], index) for index in labels]
        if self.sample is not None:
            keys.append(pd.Series(place[self.sample.person], self.sample.frame.rows.kept_index()))
        return keys

    @cached_property
    def _follow_up(self) -> tuple[Floats, Floats]:
        """Each person's entry, and their first event or else their last exit."""
        cohort = self.cohort
        entry = np.zeros(len(cohort.time)) if cohort.entry is None else cohort.entry
        first, last, event = np.full((3, cohort.people), [[np.inf], [-np.inf], [np.inf]])
        np.minimum.at(first, cohort.person, entry)
        np.maximum.at(last, cohort.person, cohort.time)
        np.minimum.at(event, cohort.person[cohort.event], cohort.time[cohort.event])
        return first, np.minimum(event, last)


def _first_rows(cohort: Cohort, rows: Array) -> Codes:
    """Among `rows`, the place of each person's earliest."""
    if not cohort.has_several_rows:
        return np.arange(len(rows))
    order = np.argsort(cohort.time[rows], kind="stable")
    return order[np.unique(cohort.person[rows[order]], return_index=True)[1]]
