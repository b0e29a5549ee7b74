"""An external model, matched by name to the target's columns and rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from klncc._data import Table, suggestion
from klncc._data.column import Array, Floats, Mask, listing
from klncc._data.lender import is_intercept
from klncc._data.recoded import Recoded, recode
from klncc._data.reference import reference_columns
from klncc._engine.dataset import Dataset
from klncc._engine.fingerprint import Fingerprint
from klncc.errors import DataError
from klncc.lenders import External, FittedExternal


@dataclass(frozen=True, eq=False)
class BoundExternal:
    """Its score is X · coef + outside_coef · outside."""

    name: str | None  # None when it is the only one, and was not given in a dict
    method: str
    absent: str
    covered: Mask  # by target column
    coef: Floats  # by target column; zero where not covered, and for a bare score
    outside: Floats  # variables × rows: a bare score, or variables that the formula leaves out
    outside_coef: Floats
    cov: Floats | None = None  # of the covered columns' coefficients, then the outside ones'
    has_coefficients: bool = True
    fitted_to: tuple[Fingerprint, ...] = ()  # known only of klncc's own fits

    @property
    def extra_score(self) -> Floats | None:
        return self.outside_coef @ self.outside if len(self.outside) else None

    def score(self, data: Dataset) -> Floats:
        return data.times(self.coef) + self.outside_coef @ self.outside

    def take(self, rows: Array) -> BoundExternal:
        return replace(self, outside=self.outside[:, rows])


def bind_externals(external: Any, table: Table) -> tuple[BoundExternal, ...]:
    """`external` is None, an External, a Fit, or a dict of those by name."""
    from klncc.results.fit import Fit

    if external is None:
        return ()
    models = dict(external) if isinstance(external, Mapping) else {None: external}
    if not models or not all(isinstance(model, External | Fit) for model in models.values()):
        raise DataError(
            "external must be a klncc.External, a Fit, or a dict of those by name. For "
            "coefficients, pass klncc.External(coef={...})."
        )
    return tuple(
        _bind(name, model.as_external() if isinstance(model, Fit) else model, table)
        for name, model in models.items()
    )


def _bind(name: str | None, model: External, table: Table) -> BoundExternal:
    if model.coef is None:
        score = table.align(model.score, "The external score")
        covered, coef = _covered_by_score(model.covers, table), np.zeros(len(table.columns))
        return BoundExternal(
            name, "kl", model.absent, covered, coef, score[None], np.ones(1), None, False
        )
    if not isinstance(model, FittedExternal) or model.coding is None:
        return _bind_by_name(name, model, table)
    if recoded := recode(model.coding, list(model.coef), table):
        bound = _bind_recoded(name, model, recoded, table)
    else:
        bound = _bind_by_name(name, model, table)
    return replace(bound, fitted_to=model.fitted_to)


def _bind_by_name(name: str | None, model: External, table: Table) -> BoundExternal:
    names, values = list(model.coef), np.array(list(model.coef.values()))
    places = table.match_names(names, "the external model")
    inside = sorted((j, k) for k, j in enumerate(places) if j is not None)
    columns, used = [j for j, _ in inside], [k for _, k in inside]
    references = reference_columns(names, places, table)
    values, cov = _rebased(values, model.cov, references)
    unplaced = (k for k, j in enumerate(places) if j is None and k not in references)
    others = [k for k in unplaced if not is_intercept(names[k])]
    outside = np.zeros((len(others), len(table.event)))
    for row, k in zip(outside, others, strict=True):
        row[:] = _outside_values(names[k], model.method, table)
    covered, coef = np.zeros(len(table.columns), dtype=bool), np.zeros(len(table.columns))
    covered[columns], coef[columns] = True, values[used]
    cov = None if cov is None else cov[np.ix_(used + others, used + others)]
    return BoundExternal(
        name, model.method, model.absent, covered, coef, outside, values[others], cov
    )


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


def _outside_values(name: str, method: str, table: Table) -> Floats:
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
    if method != "kl":
        raise DataError(
            f"method={method!r} pulls the model's own coefficients, and {name!r} is not one of "
            'them. Add it to the formula, or use method="kl".'
        )
    return values


def _covered_by_score(covers: str | tuple[str, ...], table: Table) -> Mask:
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


def _bind_recoded(
    name: str | None, model: External, recoded: Recoded, table: Table
) -> BoundExternal:
    """Such a fit lends through its own columns, evaluated on the target's rows."""
    if model.method != "kl":
        raise DataError(
            f"method={model.method!r} pulls the model's own coefficients, but the external fit has "
            f"{listing(recoded.terms)} in a coding that this model lacks. Give both the same "
            'knots, centres and reference levels, or use method="kl".'
        )
    cov = None if model.cov is None else np.pad(model.cov, (int(recoded.covered.sum()), 0))
    coef, values = np.zeros(len(table.columns)), np.array(list(model.coef.values()))
    return BoundExternal(
        name, "kl", model.absent, recoded.covered, coef, recoded.x.T, values, cov, False
    )


def label(external: BoundExternal) -> str:
    """How messages refer to it."""
    return "the external model" if external.name is None else listing([external.name])
