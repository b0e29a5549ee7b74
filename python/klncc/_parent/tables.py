"""One table for a model, from the columns of the sample and of the cohort."""

from __future__ import annotations

import numpy as np

from klncc._data.column import Codes, Column, Mask, as_numbers
from klncc._data.formula.variable import learn
from klncc._data.frame import Frame
from klncc._data.sampled import readable
from klncc._parent.nested import NestedSample
from klncc._parent.other_rules import COUNTER_MATCHED
from klncc._parent.sample import Sample
from klncc._parent.terms import Terms
from klncc.errors import DataError


def table_of_sets(sample: NestedSample) -> Frame:
    """The rows that are in sets. The cohort gives the matching columns, and any that they lack."""
    cohort, own = sample.cohort, sample.frame
    replaced = {own.find(name) for name in cohort.match}
    kept = [name for j, name in enumerate(own.names) if j not in replaced]
    added = [name for name in cohort.frame.names if own.find(name) in (None, *replaced)]
    columns = own.taken(sample.in_set, kept) | cohort.frame.taken(sample.rows, added)
    return Frame.of_columns(columns, own.rows.kept_index().take(sample.in_set))


def refuse_sampling_weights(sample: NestedSample, terms: Terms) -> None:
    """Counter-matching's weights add up, in a set, to its number at risk, its size or 1."""
    for expression in set(terms.formula.roles["offset"]) - set(terms.cheap_arguments("offset")):
        offset = as_numbers(learn(expression, table_of_sets(sample), None)[1], expression.text)
        totals = np.bincount(sample.group, np.exp(offset.clip(max=100)))
        wholes = sample.at_risk, np.bincount(sample.group), 1
        adds_up = any(np.isclose(totals, whole, rtol=0.01).mean() > 0.9 for whole in wholes)
        if adds_up and np.nanstd(offset) > 0.1:  # A small effect adds up by chance.
            raise DataError(f"offset({expression.text}) holds sampling weights. {COUNTER_MATCHED}")


def table_of_people(sample: Sample, terms: Terms, cases: Mask) -> tuple[Frame, Codes]:
    """Every row that the cohort has of the measured people, and their positions there.

    Those are the sampled, and any other of `cases` whose markers either table has.
    """
    cohort, own = sample.cohort, sample.frame
    people = np.flatnonzero(sample.sampled | cases)
    sources = _sources(sample, terms, people)
    measured = np.ones(len(people), dtype=bool)
    listed = np.isin(people, sample.person)
    for name in terms.names:
        if (place := own.find(name)) in sources:
            measured &= ~_gaps(own.column(name))[sources[place]] & listed
        elif name in terms.markers:
            measured &= cohort.in_any_row(~_gaps(cohort.frame.column(name)))[people]
    # A sampled person with a gap stays, to be counted and reported as lost.
    kept = measured | (listed & sample.sampled[people])
    rows = np.flatnonzero(np.isin(cohort.person, people[kept]))
    at = np.searchsorted(people, cohort.person[rows])
    columns = cohort.frame.taken(
        rows, [n for n in cohort.frame.names if own.find(n) not in sources]
    )
    for place, source in sources.items() if listed[kept].all() else ():
        columns |= own.taken(source[at], [own.names[place]])
    if isinstance(sample, NestedSample) and cohort.frame.find(sample.names[1]) is None:
        # For among=. Somebody who was first a control and then a case is a case.
        case = np.full(cohort.people, np.nan)
        np.fmax.at(case, sample.person[sample.in_set], sample.case)
        columns[own.names[own.position(sample.names[1])]] = case[cohort.person[rows]]
    return Frame.of_columns(columns, cohort.frame.rows.kept_index().take(rows)), rows


def _sources(sample: Sample, terms: Terms, people: Codes) -> dict[int, Codes]:
    """For each column to read from the sample, the row that gives each of `people` their value."""
    cohort, own = sample.cohort, sample.frame
    needed = {own.find(name) for name in terms.names}
    fixed = {own.find(name) for name in (*terms.outcome, *cohort.match)}
    row_of_person = np.empty(cohort.people, dtype=np.int64)
    row_of_person[cohort.person] = np.arange(len(cohort.person))
    theirs = cohort.frame.take(row_of_person[sample.person])
    listed, person = np.unique(sample.person, return_inverse=True)
    place = np.minimum(np.searchsorted(listed, people), len(listed) - 1)
    sources = {}
    for j, name in enumerate(own.names):
        column = own.column(name) if j in needed else _read(own, name)
        if column is None or j in fixed:
            continue
        copy = None if theirs.find(name) is None else _read(theirs, name)
        if copy is not None and _will_do(copy, column, cohort.has_several_rows):
            continue
        source, known = np.zeros(len(listed), dtype=np.int64), np.flatnonzero(~_gaps(column))
        source[person] = np.arange(len(person))
        source[person[known]] = known
        differs = known[column.values[source[person[known]]] != column.values[known]]
        if not len(differs):
            sources[j] = source[place]
        elif j in needed:
            raise DataError(
                f"{name!r} differs between the sample's rows of "
                f"{cohort.who(sample.person[differs[0]])}. A weighted fit takes each person once, "
                'so give them one value, or use method="matched".'
            )
    return sources


def _will_do(copy: Column, column: Column, may_change: bool) -> bool:
    """The cohort's copy is better if it agrees: it follows changes, and has other people too."""
    known = ~_gaps(column)
    if _gaps(copy)[known].any():
        return False
    same = copy.levels == column.levels and np.array_equal(_gaps(copy), ~known)
    return may_change or (same and np.array_equal(copy.values[known], column.values[known]))


def _read(frame: Frame, name: str) -> Column | None:
    return next((column for _, column in readable(frame, [name])), None)


def _gaps(column: Column) -> Mask:
    return np.zeros(len(column.values), dtype=bool) if column.missing is None else column.missing
