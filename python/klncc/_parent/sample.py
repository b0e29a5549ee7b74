"""A sample, tied to the people of its cohort."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from klncc._data.cohort import Cohort, column_list, complete, read_strata
from klncc._data.column import Array, Codes, Floats, Mask, listing
from klncc._data.frame import Frame
from klncc._data.inputs import finite_numbers
from klncc._data.labels import cross, level_text
from klncc._data.outcome import read_event
from klncc._data.sampled import recorded_columns
from klncc._design.design import varies_within
from klncc._design.inclusion import Inclusion
from klncc._storage import stored
from klncc.errors import DataError


@stored("sample")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sample:
    cohort: Cohort
    frame: Frame
    person: Codes  # of each row of `frame`
    sampled: Mask  # by person: whether the design drew them
    design_columns: Sequence[str]  # of either table: no covariates, for a formula's dot

    @property
    def inclusion(self) -> Inclusion:
        """Of all the cohort's people."""
        raise NotImplementedError

    @property
    def origin(self) -> str:
        """A line for a summary."""
        cohort = self.cohort
        return (
            f"{np.count_nonzero(self.sampled)} people sampled from a cohort of {cohort.people}, "
            f"with {np.count_nonzero(cohort.event)} events"
        )


@stored("subcohort sample")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SubcohortSample(Sample):
    subcohort: Mask  # by person
    stratum: Codes  # of the sampling, by person

    @staticmethod
    def read(
        cohort: Cohort, frame: Frame, subcohort: str, strata: str | Sequence[str] | None
    ) -> SubcohortSample:
        person, _ = link(cohort, frame)
        if isinstance(subcohort, str) and cohort.frame.find(subcohort) is None:
            flagged = read_event(complete(frame, subcohort), subcohort)
            chosen = _by_person(cohort, person, flagged, subcohort)
        else:
            flagged = read_event(complete(cohort.frame, subcohort), subcohort)
            chosen = _by_person(cohort, cohort.person, flagged, subcohort)
        names = column_list(strata)
        codes, labels = read_strata(cohort.frame, names)
        stratum = _by_person(cohort, cohort.person, codes, "The sampling stratum")
        case = cohort.in_any_row(cohort.event)
        if (outside := ~(case | chosen)[person]).any():
            raise DataError(
                f"The sample's {frame.rows.first(outside)} is {cohort.who(person[outside][0])}, "
                f"who is neither a case nor in the subcohort ({subcohort}). Leave such people out, "
                "and check that the two tables name people alike."
            )
        present = np.bincount(person, minlength=cohort.people) > 0
        drawn = np.bincount(stratum, present & ~case)
        if (short := drawn < np.minimum(np.bincount(stratum, ~case), 2)).any():
            where = f" in the stratum {listing([labels[int(short.argmax())]])}" if names else ""
            raise DataError(
                f"The sample has fewer than two non-cases{where}, so nobody stands for the rest. "
                f"Check {subcohort}{', or merge that stratum with another' * bool(names)}."
            )
        return SubcohortSample(
            cohort=cohort,
            frame=frame,
            person=person,
            sampled=case | chosen,
            design_columns=[subcohort, "cohort_row"],
            subcohort=chosen,
            stratum=stratum,
        )

    @cached_property
    def inclusion(self) -> Inclusion:
        case = self.cohort.in_any_row(self.cohort.event)
        return Inclusion.case_cohort(case, self.subcohort, self.stratum, self.cohort.person)


def link(cohort: Cohort, frame: Frame) -> tuple[Codes, Codes | None]:
    """The person of each of the sample's rows, and their row of the cohort if that is plain."""
    if cohort.ids is None:
        rows = _recorded_rows(cohort, frame)
        return rows, rows
    name = cohort.names["id"]
    if frame.find(name) is None:
        raise DataError(f"The sample has no column {name!r}. id= names the person in both tables.")
    codes, labels = cross({name: complete(frame, name)})
    person = pd.Index(cohort.ids).get_indexer(pd.Index(labels))
    if (person < 0).any():  # One table may hold as text what the other holds as numbers.
        place = {level_text(label): k for k, label in enumerate(cohort.ids)}
        person = np.array([place.get(level_text(label), -1) for label in labels])
    if (person < 0).any():
        raise DataError(
            f"The sample has the {name} {listing(compress(labels, person < 0))}, "
            "which the cohort lacks. Give the whole cohort that the sample was drawn from."
        )
    if cohort.has_several_rows:
        return person[codes], None
    row = np.empty(cohort.people, dtype=np.int64)
    row[cohort.person] = np.arange(cohort.people)
    return person[codes], row[person[codes]]


def numbers(frame: Frame, name: str) -> Floats:
    return finite_numbers(frame.column(name), f"The sample's column {name!r}", frame.rows)


def _recorded_rows(cohort: Cohort, frame: Frame) -> Codes:
    name = recorded_columns(frame).get("cohort_row", "cohort_row")
    if frame.find(name) is None:
        raise DataError(
            "Nothing ties the sample to the cohort. Pass id=, the column that names the person in "
            "both, or keep the column cohort_row that sample_ncc adds."
        )
    given, rows = numbers(frame, name), cohort.frame.rows
    found = pd.Index(np.arange(rows.size) if rows.kept is None else rows.kept).get_indexer(
        pd.Index(given)
    )
    if (found < 0).any():
        raise DataError(
            f"{name} is {given[found < 0][0]:g} in the sample's {frame.rows.first(found < 0)}, but "
            f"the cohort's rows count from 0 to {rows.size - 1}. Give the cohort as it was when "
            "the sample was drawn, or pass id=."
        )
    return found


def _by_person(cohort: Cohort, person: Codes, values: Array, what: str) -> Array:
    if (differs := varies_within(person, values)).any():
        raise DataError(
            f"{what} differs between the rows of {cohort.who(person[differs.argmax()])}. People "
            "are sampled whole, so give them one value."
        )
    result = np.zeros(cohort.people, dtype=values.dtype)
    result[person] = values
    return result
