"""The lenders that R users give, as the `External` of one model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from klncc._data.column import listing
from klncc._data.formula.matrices import is_matrix
from klncc._data.formula.terms import Term as CodedTerm
from klncc._data.frame import require_frame
from klncc._from_r.lender import Term, as_array, lend, lend_terms
from klncc._from_r.values import Held
from klncc.errors import DataError
from klncc.lenders import External


def from_values(model: Held, unclear: list[str], given: dict[str, Any]) -> Held:
    """Coefficients, ratios or a score. `unclear` are the columns whose names say too little."""
    if "ratios" in given:
        table = given.pop("ratios")
        lender = External.from_ratios(table.set_index(table.columns[0]), **given)
    else:
        lender = External(**given)
    return _respelled(lender, model, unclear)


def from_glmnet(
    model: Held, unclear: list[str], found: dict[str, Any], how: dict[str, Any]
) -> Held:
    return _respelled(lend(found, None, None, **how), model, unclear)


def from_coxph(
    model: Held, found: dict[str, Any], view: dict[str, Any], how: dict[str, Any]
) -> Held:
    return Held(lend(found, model.value, view, reads=model.reads, **how))


def from_fit(model: Held, fit: Held, computed: pd.DataFrame, how: dict[str, Any]) -> Held:
    """`computed` has the columns that R makes for the fit's terms, on the model's rows."""
    lender, table = fit.value.as_external(**how), model.value._provenance
    coding = lender.coding
    variables = (v for each in (coding, table.coding) for v in each.variables)
    if not (fit.reads or model.reads or any(is_matrix(v.expression) for v in variables)):
        return Held(lender)
    # Such terms are matched by their values, as a coxph's are.
    coef, frame = pd.Series(dict(lender.coef)), table.frame
    data = {name: as_array(frame.column(name)) for name in coding.inputs if name not in computed}
    data |= {name: values.array for name, values in computed.items()}
    columns = np.asarray(coding.encode(require_frame(data), columns=list(coef.index)).x)
    if np.isnan(columns).any():
        raise DataError("The external fit needs a variable that is missing in some rows here.")
    terms = [_term(term, coef, fit.reads) for term in coding.as_terms()]
    terms = [term for term in terms if term.columns]
    lent = lend_terms(
        terms, coef, lender.cov, columns, model.value, frame, reads=model.reads, **how
    )
    return Held(replace(lent, seen=lender.seen))


def _term(term: CodedTerm, coef: pd.Series[float], reads: dict[str, list[str]]) -> Term:
    names = [name for variable in term.variables for name in variable.expression.names]
    variables = list(dict.fromkeys(each for name in names for each in reads.get(name, [name])))
    columns = np.flatnonzero(coef.index.isin(term.names)).tolist()
    return Term(term.label, columns, variables, all(v.kind == "number" for v in term.variables))


def _respelled(lender: External, model: Held, unclear: list[str]) -> Held:
    if lender.coef is None:
        covers = lender.covers
        return Held(replace(lender, covers=model.spelling.from_r(_listed(covers))))
    if named := [name for name, value in lender.coef.items() if value and name in unclear]:
        raise DataError(
            f"What {listing(named)} means depends on this data's knots, scaling or contrasts, "
            "which the lender may not share. Give the lender as a fitted model, or as a score."
        )
    return Held(replace(lender, coef=model.spelling.from_r(dict(lender.coef))))


def _listed(covers: Any) -> Any:
    return covers if isinstance(covers, str) else list(covers)
