"""The lenders that R users give, as the `External` of one model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from klncc._data.column import Floats, listing
from klncc._data.formula.terms import Term as CodedTerm
from klncc._data.frame import require_frame
from klncc._design.cohort import CohortDesign
from klncc._design.overlap import Seen, share_people
from klncc._from_r.lender import Term, lend, lend_terms
from klncc._from_r.matrices import has_matrices
from klncc._from_r.values import Held
from klncc._storage import fields_of
from klncc.errors import DataError
from klncc.lenders import External, FittedExternal
from klncc.models import CoxModel, Model

_DIGITS = 6  # of a linear predictor, which R and klncc must agree on to recognise a person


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
    model: Held, found: dict[str, Any], columns: Floats, people: Any, how: dict[str, Any]
) -> Held:
    """`columns` are R's, on the model's rows. `people` describes R's rows, and these."""
    lender = lend(found, model.value, lambda *_: columns, reads=model.reads, **how)
    shared = people is not None and _share_people(people[0], people[1], model.value)
    return _having_seen(lender, Seen([model.value] * shared))


def from_fit(model: Held, fit: Held, computed: pd.DataFrame, how: dict[str, Any]) -> Held:
    """`computed` has the columns that R makes for the fit's terms, on the model's rows."""
    lender, table = fit.value.as_external(**how), model.value._provenance
    coding = lender.coding
    if not (fit.reads or model.reads or has_matrices(coding) or has_matrices(table.coding)):
        return Held(lender)
    # Such terms are matched by their values, as a coxph's are.
    coef, frame = pd.Series(dict(lender.coef)), table.frame
    data = {name: _series(frame.column(name)) for name in coding.inputs if name not in computed}
    data |= {name: values.array for name, values in computed.items()}
    columns = np.asarray(coding.encode(require_frame(data), columns=list(coef.index)).x)
    if np.isnan(columns).any():
        raise DataError("The external fit needs a variable that is missing in some rows here.")
    terms = [_term(term, coef, fit.reads) for term in coding.as_terms()]
    terms = [term for term in terms if term.columns]
    lent = lend_terms(terms, coef, lender.cov, columns, model.value, reads=model.reads, **how)
    return _having_seen(lent, lender.seen)


def _series(column: Any) -> Any:
    if column.levels is None:
        values = pd.Series(column.values, dtype="boolean" if column.is_logical else "float64")
    else:
        values = pd.Series(pd.Categorical.from_codes(column.values, pd.Index(column.levels)))
    return (values if column.missing is None else values.mask(column.missing)).array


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


def _having_seen(lender: External, seen: Seen) -> Held:
    return Held(replace(FittedExternal(**fields_of(lender)), seen=seen))


def _share_people(theirs: pd.DataFrame, ours: pd.DataFrame, model: Model) -> bool:
    """A coxph keeps no covariates, so its linear predictor stands in for them."""
    design = model._study.design
    ours = ours.set_axis(model._provenance.index)
    if "event" not in ours or not ours["event"].any():
        ours = ours[["score"]].assign(event=design.event)
        ours = ours.assign(time=design.time) if isinstance(design, CohortDesign) else ours
    timed = "time" in theirs and "time" in ours
    first = min(theirs["time"].min(), ours["time"].min()) if timed else 0
    pair = (
        CoxModel(
            people[["score"]].round(_DIGITS),
            people["time"].to_numpy() - first if timed else np.ones(len(people)),
            people["event"].to_numpy(),
        )
        for people in (theirs, ours)
    )
    return share_people(*pair)
