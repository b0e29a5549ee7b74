"""A fit's columns on another study's rows, when their names mean something else there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from klncc._data.coding import Coding
from klncc._data.column import Floats, Mask
from klncc._data.formula.matrices import is_matrix
from klncc._data.formula.terms import Term
from klncc._data.frame import Frame
from klncc._data.table import Provenance
from klncc.errors import DataError


class Recoded(NamedTuple):
    terms: list[str]  # the fit's terms that the study does not have in the same coding
    x: Floats  # the study's rows × the fit's columns
    covered: Mask  # the study's columns that the fit has in some form


def recode(coding: Coding, names: Sequence[str], table: Provenance) -> Recoded | None:
    """None if the columns `names` of `coding` can be matched to the table's by name."""
    if coding.terms is None or table.frame is None:
        return None
    ours, lent = set(table.coding.as_terms()), set(names)
    terms = [term for term in coding.terms if lent.intersection(term.names)]
    # Other knots, centres or reference levels give the same names another meaning.
    doubtful = [
        term
        for term in terms
        if term not in ours
        and any(v.state or v.kind == "factor" or is_matrix(v.expression) for v in term.variables)
    ]
    different = [term.label for term in doubtful if not _same_values(term, coding, table)]
    if not different:
        return None
    x = _values(coding, names, table)
    if np.isnan(x).any():
        _refuse_gaps(terms, coding, table)
    covered: set[str] = set()
    for term in terms:
        covered |= (
            lent.intersection(term.names)
            if term in ours
            else _counterparts(term, table.coding, table.frame)
        )
    return Recoded(different, x, np.array([name in covered for name in table.columns], dtype=bool))


def refuse_learned_bases(lent: Mask, table: Provenance) -> None:
    """A name cannot say which centre, scale or knots the lender's own data gave its column."""
    if table.frame is None:
        return
    labels = {label for label, used in zip(table.terms, lent, strict=True) if used}
    for term in table.coding.as_terms():
        if term.label in labels and _is_learned(term, table.frame):
            raise DataError(
                f"{term.label} takes its centre, scale or knots from this model's data, so the "
                "external model's coefficients of that name mean something else. Write out the "
                "lender's values in the formula, or give the lender as a Fit or as a score."
            )


def _is_learned(term: Term, frame: Frame) -> bool:
    """A variable that was only centred is not: no likelihood here can see a constant."""
    if not any(variable.state for variable in term.variables):
        return False
    first, *others = term.variables
    if others or first.kind != "number" or len(first.expression.names) > 1:
        return True
    shift = first.evaluate(frame).values - frame.column(first.expression.names[0]).values
    return not np.allclose(shift, shift[0], rtol=1e-9, atol=0)


def _same_values(term: Term, coding: Coding, table: Provenance) -> bool:
    """As when the table has the same factor, with further levels that none of its rows take."""
    names = term.names
    if not set(names) <= set(table.columns):
        return False
    return np.array_equal(_values(coding, names, table), _values(table.coding, names, table))


def _values(coding: Coding, names: Sequence[str], table: Provenance) -> Floats:
    return np.asarray(coding.encode(table.frame, columns=names).x)


def _refuse_gaps(terms: list[Term], coding: Coding, table: Provenance) -> None:
    for term in terms:
        if (gaps := np.isnan(_values(coding, term.names, table)[:, 0])).any():
            raise DataError(
                f"The external fit needs {term.label!r}, which is missing in "
                f"{table.rows.first(gaps)}. Fill it in, or leave those rows out."
            )


def _counterparts(term: Term, coding: Coding, frame: Frame) -> set[str]:
    """The columns of the term with this label, or else of those with the same variables."""
    ours, variables = coding.as_terms(), _variables(term, frame)
    alike = [each for each in ours if each.label == term.label]
    alike = alike or [each for each in ours if _variables(each, frame) == variables]
    return {name for each in alike for name in each.names}


def _variables(term: Term, frame: Frame) -> set[object]:
    return set(map(frame.find, term.inputs))
