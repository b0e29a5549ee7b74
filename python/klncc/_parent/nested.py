"""A nested case-control sample, and the checks of it against the rule that it was drawn by."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from klncc._data.cohort import Cohort, complete, named_column
from klncc._data.column import Array, Codes, Floats, Mask, listing
from klncc._data.frame import Frame
from klncc._data.labels import cross
from klncc._data.outcome import read_event
from klncc._data.sampled import recorded_columns
from klncc._design.inclusion import Inclusion
from klncc._design.risk_sets import RiskSets
from klncc._parent.other_rules import Draws
from klncc._parent.sample import Sample, link, numbers
from klncc._storage import stored
from klncc.errors import DataError

_ROUNDING = 4 * np.finfo(float).eps  # as the sampler allows at a caliper's edge


@stored("nested sample")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NestedSample(Sample):
    """Its arrays have an entry for each row of `frame` that is in a set."""

    names: tuple[str, str]  # of the columns for the set and the case
    in_set: Codes  # positions in `frame`; its other rows were measured for another reason
    group: Codes
    labels: Sequence[Any]  # of the sets
    case: Mask
    rows: Codes  # in the cohort
    counted: bool  # whether the sample records its risk sets' sizes, which confirms the rule

    @staticmethod
    def read(cohort: Cohort, whole: Frame, set_name: str, case_name: str) -> NestedSample:
        in_set = _rows_in_sets(whole, set_name, case_name)
        person, rows = link(cohort, whole)
        frame, recorded = whole.take(in_set), recorded_columns(whole)
        group, labels = cross({set_name: complete(frame, set_name)})
        case = read_event(complete(frame, case_name), case_name)
        sets = _Sets(cohort, group, labels, case, person[in_set])
        sets.refuse_caseless()
        times = numbers(frame, recorded["set_time"]) if "set_time" in recorded else None
        rows = sets.rows_at_risk(times) if rows is None else rows[in_set]
        sets.check(rows)
        sample = NestedSample(
            cohort=cohort,
            frame=whole,
            person=person,
            sampled=np.bincount(person[in_set], minlength=cohort.people) > 0,
            design_columns=[set_name, case_name, "cohort_row", *recorded.values()],
            names=(set_name, case_name),
            in_set=in_set,
            group=group,
            labels=labels,
            case=case,
            rows=rows,
            counted=whole.find(counts := recorded.get("at_risk", "at_risk")) is not None,
        )
        draws = Draws(cohort, sample.risk_sets, rows, group, case, sample.controls)
        if sample.counted:
            sample._check_counts(numbers(frame, counts), counts)
        else:
            draws.refuse_hidden_matching()
        draws.refuse_barred_controls()
        draws.refuse_counter_matching()
        return sample

    @cached_property
    def risk_sets(self) -> RiskSets:
        return RiskSets.of(self.cohort, self.rows[self.case], self.group[self.case])

    @cached_property
    def controls(self) -> Codes:
        return np.bincount(self.group[~self.case], minlength=len(self.labels))

    @cached_property
    def case_row(self) -> Codes:
        """The cohort's row of a case of each set."""
        rows = np.empty(len(self.labels), dtype=np.int64)
        rows[self.group[self.case]] = self.rows[self.case]
        return rows

    @property
    def at_risk(self) -> Codes:
        return self.risk_sets.eligible + np.bincount(self.group[self.case])

    @property
    def case_fraction(self) -> float:
        return np.count_nonzero(self.case) / np.count_nonzero(self.cohort.event)

    @cached_property
    def inclusion(self) -> Inclusion:
        cohort = self.cohort
        return Inclusion.nested(self.risk_sets, self.controls, cohort.event, cohort.person)

    def _check_counts(self, recorded: Floats, name: str) -> None:
        found = self.at_risk[self.group]
        if (wrong := recorded != found).any():
            k = wrong.argmax()
            raise DataError(
                f"Set {listing([self.labels[self.group[k]]])} was drawn from {recorded[k]:g} "
                f"people ({name}), but this cohort and rule give it {found[k]}. Pass the same "
                "cohort, entry=, match= and caliper= as when the sample was drawn."
            )


@dataclass(frozen=True)
class _Sets:
    """The rows that are in sets, and what can be wrong with one of them."""

    cohort: Cohort
    group: Codes
    labels: Sequence[Any]
    case: Mask
    person: Codes

    def refuse(self, wrong: Mask, fault: str, advice: str) -> None:
        if wrong.any():
            k, sets = int(wrong.argmax()), len(np.unique(self.group[wrong]))
            role, more = "case" if self.case[k] else "control", f" {sets} sets have this fault."
            raise DataError(
                f"In set {listing([self.labels[self.group[k]]])}, the {role} "
                f"({self.cohort.who(self.person[k])}) {fault}.{more * (sets > 1)} {advice}"
            )

    def refuse_caseless(self) -> None:
        self.refuse(
            (np.bincount(self.group, self.case) == 0)[self.group],
            "has no case beside it",
            "Keep a case's row even if its marker is missing, or else drop its whole set.",
        )

    def of_case(self, values: Array) -> Array:
        """For each row, the value of its set's case."""
        of_set = np.zeros(len(self.labels), dtype=values.dtype)
        of_set[self.group[self.case]] = values[self.case]
        return of_set[self.group]

    def rows_at_risk(self, set_time: Floats | None) -> Codes:
        """Where people have several rows: each one's row at the set's time, or else a near one."""
        cohort = self.cohort
        candidates = np.flatnonzero(np.isin(cohort.person, self.person))
        events = candidates[cohort.event[candidates]]
        count = np.bincount(cohort.person[events], minlength=cohort.people)[self.person]
        self.refuse(self.case & (count == 0), *self._not_an_event)
        if set_time is None:
            advice = "Add the column set_time to the sample, to say which the set is for."
            self.refuse(self.case & (count > 1), "has several events", advice)
            set_time = np.zeros(len(self.person))
        own = self._nearest(events, set_time, "nearest")
        return self._nearest(candidates, self.of_case(cohort.time[own]), "forward")

    def check(self, rows: Codes) -> None:
        cohort = self.cohort
        time, stratum = self.of_case(cohort.time[rows]), self.of_case(cohort.stratum[rows])
        self.refuse(self.case & ~cohort.event[rows], *self._not_an_event)
        again = pd.DataFrame({"set": self.group, "person": self.person}).duplicated().to_numpy()
        self.refuse(again, "is there twice", "Keep one of the rows.")
        again = self.case & (np.bincount(rows, self.case)[rows] > 1)
        self.refuse(again, "is the case of another set too", "Give each event one set.")
        tied = "Cases can share a set only if they share a time."
        self.refuse(self.case & (cohort.time[rows] != time), "differs in time from another", tied)
        if cohort.calipers:
            several = self.case & (np.bincount(self.group, self.case) > 1)[self.group]
            advice = "A caliper is centred on one case, so give each a set of its own."
            self.refuse(several, "is one of several", advice)
        same = "Pass the cohort and the rule that the sample was drawn with."
        self.refuse(cohort.time[rows] < time, "had left before the case's time", same)
        if cohort.entry is not None:
            self.refuse(cohort.entry[rows] > time, "entered after the case's time", same)
            self.refuse(
                cohort.entry[rows] == time,
                "entered just at the case's time",
                "Here people are at risk only after entry. If your sampler counts the moment of "
                "entry, as Epi::ccwc does, subtract a little from entry, such as half a day.",
            )
        differs = f"differs from the case in {listing(cohort.match)}"
        self.refuse(cohort.stratum[rows] != stratum, differs, same)
        for name, (values, half_width) in cohort.calipers.items():
            centre = self.of_case(values[rows])
            radius = half_width + _ROUNDING * np.maximum(np.abs(centre), half_width)
            outside = (values[rows] < centre - radius) | (values[rows] > centre + radius)
            self.refuse(outside, f"is outside the caliper for {name!r}", same)

    @property
    def _not_an_event(self) -> tuple[str, str]:
        link = (
            "cohort_row counts the cohort's rows as they were"
            if self.cohort.ids is None
            else "the two tables name people alike"
        )
        return f"has no event in {self.cohort.names['event']!r}", f"Check event=, and that {link}."

    def _nearest(
        self, rows: Codes, time: Floats, direction: Literal["nearest", "forward"]
    ) -> Codes:
        """Among a person's `rows`, the one that ends closest in that direction, or the last."""
        cohort = self.cohort
        theirs = pd.DataFrame(
            {"person": cohort.person[rows], "time": cohort.time[rows], "row": rows}
        )
        theirs = theirs.sort_values("time")
        ours = pd.DataFrame({"person": self.person, "time": time}).sort_values("time")
        found = pd.merge_asof(ours, theirs, on="time", by="person", direction=direction)["row"]
        last = ours["person"].map(theirs.groupby("person")["row"].last())
        return found.set_axis(ours.index).fillna(last).fillna(0).sort_index().to_numpy(np.int64)


def _rows_in_sets(frame: Frame, set_name: str, case_name: str) -> Codes:
    for argument, name in (("set", set_name), ("case", case_name)):
        if isinstance(name, str) and frame.find(name) is None:
            raise DataError(f"The sample has no column {name!r}. Name its column with {argument}=.")
    no_set, no_role = (named_column(frame, name).missing for name in (set_name, case_name))
    none = np.zeros(frame.rows.n_kept, dtype=bool)
    no_set, no_role = (none if gap is None else gap for gap in (no_set, no_role))
    if (no_set != no_role).any() or no_set.all():
        raise DataError(
            f"{set_name} or {case_name} is missing in the sample's "
            f"{frame.rows.first((no_set != no_role) | no_set.all())}. Fill it in. Leave both empty "
            "only for somebody who was measured outside the sets."
        )
    return np.flatnonzero(~no_set)
