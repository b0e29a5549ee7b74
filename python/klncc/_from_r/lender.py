"""An R fit's coefficients on a model's columns, from what `describe_model` in r/models.R says."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from klncc._borrowing import METHODS
from klncc._borrowing.lacking import Absent
from klncc._data import Provenance, settings
from klncc._data.column import Column, Floats, listing
from klncc._data.frame import Frame
from klncc._data.labels import level_text
from klncc._design.overlap import Seen
from klncc._from_r.people import SeenByName, are_among
from klncc.errors import DataError, warn
from klncc.lenders import External, FittedExternal, Method
from klncc.models import Model

# For each of a model's variables that R computed, the data's columns that it was computed from.
Reads = Mapping[str, Sequence[str]]


class Term(NamedTuple):
    """A term of an R formula."""

    label: str
    columns: list[int]  # its coefficients, but for those that are NA
    variables: list[str]
    portable: bool  # whether its columns' names alone say what they hold


def lend(
    found: dict[str, Any],
    model: Model | None,
    view: dict[str, Any] | None,
    absent: Absent = "auto",
    method: Method = "kl",
    reads: Reads | None = None,
) -> External:
    """`found` is R's description, and `view` is its `view_of` the model's rows."""
    coef = pd.Series(found["coef"], found["names"])
    _warn_of_omissions(coef, found["offset"][0])
    if "terms" not in found:
        return External(_glmnet_coefficients(coef), absent=absent, method=method)
    terms = [_read_term(term, coef) for term in found["terms"]]
    cov = found["cov"].reshape(len(coef), len(coef))
    if model is None or view is None or (frame := model._provenance.frame) is None:
        values, levels = _moved(_by_name(terms, coef), coef, cov), dict(found["levels"] or {})
        lender = FittedExternal(*values, absent=absent, method=method, levels=levels)
        return replace(lender, seen=SeenByName(found["people"], lender))
    columns = view["columns"].reshape(len(coef), -1).T
    lender = lend_terms(terms, coef, cov, columns, model, frame, absent, method, reads)
    return replace(lender, seen=Seen([model] * are_among(found["people"], view["people"], model)))


def as_array(column: Column) -> Any:
    """A column of a model's table as pandas holds it, with its levels as text."""
    if column.levels is None:
        values = pd.Series(column.values, dtype="boolean" if column.is_logical else "float64")
    else:
        levels = pd.Index([*map(level_text, column.levels)])
        values = pd.Series(pd.Categorical.from_codes(column.values, levels))
    return (values if column.missing is None else values.mask(column.missing)).array


def lend_terms(
    terms: list[Term],
    coef: pd.Series[float],
    cov: Floats | None,
    r_columns: Floats,
    model: Model,
    frame: Frame,
    absent: Absent = "auto",
    method: Method = "kl",
    reads: Reads | None = None,
) -> FittedExternal:
    """As coefficients of the model's columns if those span the terms, and otherwise as a score."""
    table, reads = model._provenance, reads or {}
    needs = [
        {
            frame.find(source)
            for variable in term.variables
            for name in variable.expression.names
            for source in reads.get(name, [name])
        }
        for term in table.coding.as_terms()
        for _ in range(term.width)
    ]
    weights = _translate(terms, coef, r_columns, model, frame, needs)
    if weights is not None:
        values = _moved(weights, coef, cov)
        return FittedExternal(*values, absent=absent, method=method, coding=table.coding)
    covers = dict.fromkeys(name for term in terms if term.columns for name in term.variables)
    covers |= {name: None for name, sources in reads.items() if covers.keys() >= set(sources)}
    score = pd.Series(r_columns @ coef.fillna(0).to_numpy(), table.index)
    return _as_score(list(covers), score, absent, method)


def _moved(weights: pd.DataFrame, coef: pd.Series[float], cov: Floats | None) -> tuple[Any, Any]:
    matrix = weights.to_numpy()
    return weights @ coef.fillna(0), None if cov is None else matrix @ cov @ matrix.T


def _warn_of_omissions(coef: pd.Series[float], has_offset: bool) -> None:
    if coef.isna().any():
        warn(f"R could not estimate {listing(coef.index[coef.isna()])}, so its model lacks that.")
    if has_offset:
        warn("The R model has an offset, which is not lent. The borrower's own offset is used.")


def _glmnet_coefficients(coef: pd.Series[float]) -> pd.Series[float]:
    unnamed = list(coef.index) == [f"V{j + 1}" for j in range(len(coef))]
    return coef.set_axis([f"x{j}" for j in range(len(coef))]) if unnamed else coef


def _read_term(found: dict[str, Any], coef: pd.Series[float]) -> Term:
    columns = [j - 1 for j in found["columns"].tolist() if not np.isnan(coef.iloc[j - 1])]
    return Term(found["label"][0], columns, found["variables"], bool(found["portable"][0]))


def _by_name(terms: list[Term], coef: pd.Series[float]) -> pd.DataFrame:
    """Weights that pick the terms' coefficients, under R's names."""
    if unclear := [term.label for term in terms if not term.portable]:
        raise DataError(
            f"The meaning of {listing(unclear)} depends on R's knots, scaling, labels or "
            "contrasts. Pass the borrowing model, built from a formula, as the second argument."
        )
    identity = pd.DataFrame(np.eye(len(coef)), coef.index, coef.index)
    return identity.iloc[[j for term in terms for j in term.columns]]


def _translate(
    terms: list[Term],
    coef: pd.Series[float],
    r_columns: Floats,
    model: Model,
    frame: Frame,
    needs: list[set[int | None]],
) -> pd.DataFrame | None:
    """Weights that turn R's coefficients into the model's, or None if some term has no such.

    `needs` has, for each of the model's columns, the places in `frame` of what it is made from.
    """
    table, parts, find = model._provenance, [], frame.find
    for term in terms:
        variables = {*map(find, term.variables)}
        ours = np.flatnonzero([needed <= variables for needed in needs])
        weights = _combination(model._study.values(ours).T, r_columns[:, term.columns])
        if weights is not None:
            names = [table.columns[j] for j in ours]
            part = pd.DataFrame(weights, names, coef.index[term.columns])
            parts.append(part[weights.any(axis=1)])
        elif (
            term.portable
            and not any(needed & variables for needed in needs)
            and all(_reads_as(coef.index[j], r_columns[:, j], table) for j in term.columns)
        ):
            parts.append(_by_name([term], coef))
        else:
            return None
    return pd.concat(parts).groupby(level=0, sort=False).sum().reindex(columns=coef.index).fillna(0)


def _reads_as(name: str, values: Floats, table: Provenance) -> bool:
    """Whether klncc computes R's values from a name that is not among the model's columns."""
    try:
        ours = table.omitted_column(name) if values.any() else None
    except DataError:
        return False
    return ours is not None and np.allclose(ours, values, rtol=1e-12, atol=0)


def _combination(ours: Floats, theirs: Floats) -> Floats | None:
    """The only A with theirs = ours · A + a constant, which no likelihood here can see."""
    ours, theirs = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
    our_size, their_size = (np.linalg.norm(x, axis=0) for x in (ours, theirs))
    if not (ours.shape[1] and our_size.all()):
        return None
    ours, theirs = ours / our_size, theirs / np.where(their_size > 0, their_size, 1)
    weights, _, rank, _ = np.linalg.lstsq(ours, theirs, rcond=1e-9)
    if rank < ours.shape[1] or np.linalg.norm(ours @ weights - theirs) > 1e-9:
        return None
    return np.where(np.abs(weights) > 1e-9, weights * their_size / our_size[:, None], 0)


def _as_score(covers: list[str], score: Any, absent: Absent, method: Method) -> FittedExternal:
    if METHODS[settings.choice(method, "method", list(METHODS))].needs_coefficients:
        raise DataError(
            f"The R model's terms are not combinations of this model's, so method={method!r} has "
            'no coefficients to pull. Use method="kl", or the same terms and knots.'
        )
    return FittedExternal(score=score, covers=covers, absent=absent)
