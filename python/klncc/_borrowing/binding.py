"""An external model, matched by name to the target's columns and rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from klncc._data import Coding, Provenance, suggestion
from klncc._data.column import Array, Floats, Mask, listing
from klncc._data.lender import is_intercept
from klncc._data.matrix import row_products
from klncc._data.recoded import recode, refuse_learned_bases
from klncc._data.reference import reference_columns
from klncc._design.study import Study
from klncc._storage import stored
from klncc.errors import DataError


@stored("bound external")
@dataclass(frozen=True, eq=False)
class BoundExternal:
    """Its score is X · coef + omitted_coef · omitted."""

    name: Any  # None when it is the only one, and was not given in a dict
    covered: Mask  # by target column
    coef: Floats  # by target column; zero where not covered, and for a bare score
    omitted: Floats  # variables × rows: a bare score, or variables that the formula omits
    omitted_coef: Floats
    cov: Floats | None = None  # of the covered columns' coefficients, then the omitted ones'
    has_coefficients: bool = False
    omitted_names: tuple[str, ...] = ()
    recoded_terms: tuple[str, ...] = ()  # those of a fit that the target codes differently
    only_errors: bool = False  # `cov` was diagonal, as from a paper that prints no correlations

    @property
    def label(self) -> str:
        """How messages refer to it."""
        return "the external model" if self.name is None else listing([self.name])

    @property
    def heading(self) -> str:
        """How tables refer to it."""
        return "external" if self.name is None else f"external {self.name}"

    @property
    def omitted_score(self) -> Floats | None:
        return self.omitted_coef @ self.omitted if len(self.omitted) else None

    def score(self, study: Study) -> Floats:
        own = study.times(self.coef)
        return own + row_products(self.omitted.T, self.omitted_coef) if len(self.omitted) else own

    def take(self, rows: Array) -> BoundExternal:
        return replace(self, omitted=self.omitted.take(rows, axis=1)) if len(self.omitted) else self


def bind_score(name: Any, score: Any, covers: Any, table: Provenance) -> BoundExternal:
    values, covered = table.align(score, "The external score"), _covered_by_score(covers, table)
    return BoundExternal(name, covered, np.zeros(len(covered)), values[None], np.ones(1))


def bind_coefficients(
    name: Any,
    coef: Mapping[str, float],
    cov: Floats | None,
    coding: Coding | None,
    table: Provenance,
) -> BoundExternal:
    """`coding` says what the names mean, for a model that klncc has fitted or translated."""
    names, values = list(coef), np.array(list(coef.values()))
    if coding is not None and (recoded := recode(coding, names, table)):
        # Such a fit lends through its own columns, evaluated on the target's rows.
        covered, terms = recoded.covered, tuple(recoded.terms)
        cov = None if cov is None else np.pad(cov, (int(covered.sum()), 0))
        zeros = np.zeros(len(covered))
        return BoundExternal(name, covered, zeros, recoded.x.T, values, cov, recoded_terms=terms)
    places = table.match_names(names, "the external model")
    only_errors = cov is not None and np.count_nonzero(cov) == np.count_nonzero(cov.diagonal())
    inside = sorted((j, k) for k, j in enumerate(places) if j is not None)
    columns, used = [j for j, _ in inside], [k for _, k in inside]
    references = reference_columns(names, places, table)
    values, cov = _rebased(values, cov, references)
    unplaced = (k for k, j in enumerate(places) if j is None and k not in references)
    others = [k for k in unplaced if not is_intercept(names[k])]
    omitted = np.zeros((len(others), table.rows.n_kept))
    for row, k in zip(omitted, others, strict=True):
        row[:] = _omitted_values(names[k], table)
    covered, own = np.zeros(len(table.columns), dtype=bool), np.zeros(len(table.columns))
    covered[columns], own[columns] = True, values[used]
    if coding is None or coding.terms is None:
        refuse_learned_bases(own != 0, table)
    cov = None if cov is None else cov[np.ix_(used + others, used + others)]
    parts = covered, own, omitted, values[others], cov, True, tuple(names[k] for k in others)
    return BoundExternal(name, *parts, only_errors=only_errors)


def _rebased(
    coef: Floats, cov: Floats | None, references: Mapping[int, Mapping[int, int]]
) -> tuple[Floats, Floats | None]:
    """Move each reference level's coefficient onto the columns that make up its indicator."""

    def moved(values: Floats) -> Floats:
        result = values.copy()
        for reference, signs in references.items():
            result[list(signs)] += np.multiply.outer(list(signs.values()), values[reference])
        return result

    return moved(coef), None if cov is None else moved(moved(cov).T)


def _omitted_values(name: str, table: Provenance) -> Floats:
    if name in table.lacking:
        raise DataError(
            f"The external model uses {name!r}, which is wholly missing here, so its score cannot "
            "be computed. Leave that coefficient out if the rest are still meaningful."
        )
    values = table.omitted_column(name)
    if values is None:
        known = [*table.columns, *(table.frame.names if table.frame else ())]
        raise DataError(
            f"The external model's {name!r} is in neither the model nor its data. "
            + suggestion(name, list(dict.fromkeys(known)))
        )
    return values


def _covered_by_score(covers: str | tuple[str, ...], table: Provenance) -> Mask:
    """A name stands for a column, a term, or a variable and every term made from such names."""
    covered = np.full(len(table.columns), covers == "all")
    if covers == "all":
        return covered
    terms = list(dict.fromkeys(table.terms))
    named_terms, variables = set(), set()
    for name in covers:
        (column,) = table.match_names([name], "covers")
        (term,) = table.match_names([name], "covers", terms)
        variable = table.frame.find(name) if table.frame else None
        if column is None and term is None and variable is None:
            raise DataError(f"covers names {name!r}, which is no column. {suggestion(name, terms)}")
        if column is not None:
            covered[column] = True
        if term is not None:
            named_terms.add(terms[term])
        variables.add(variable)
    if table.frame:
        for each in table.coding.as_terms():
            needed = {table.frame.find(n) for v in each.variables for n in v.expression.names}
            if needed <= variables:
                named_terms.add(each.label)
    covered[[term in named_terms for term in table.terms]] = True
    return covered
