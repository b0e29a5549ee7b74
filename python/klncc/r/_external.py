"""An R fit as an external model."""

from __future__ import annotations

import os
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from klncc._borrowing import METHODS
from klncc._borrowing.lacking import Absent
from klncc._data import Provenance, settings
from klncc._data.column import Floats, listing
from klncc._data.frame import Frame
from klncc._data.labels import level_text
from klncc.errors import DataError, warn
from klncc.lenders import External, FittedExternal, Method
from klncc.models import Model
from klncc.r._frames import to_r
from klncc.r._session import RObject, call, is_r_object, session, to_python


class Term(NamedTuple):
    """A term of an R formula."""

    label: str
    columns: list[int]  # its coefficients, but for those that are NA
    variables: list[str]
    portable: bool  # whether its columns' names alone say what they hold


def external(
    r_fit: RObject | str | os.PathLike[str],
    model: Model | None = None,
    *,
    lam: float | Literal["lambda.min", "lambda.1se"] | None = None,
    absent: Absent = "auto",
    method: Method = "kl",
) -> External:
    """Take an R ``coxph``, ``clogit``, ``glmnet`` or ``cv.glmnet`` fit as an `External`.

    A term is lent only if a row's value cannot depend on the other rows, or on the order of a
    factor's levels. A coefficient that is NA, and an offset, are left out with a warning.

    Parameters
    ----------
    r_fit : rpy2 object, str or path
        The fit, or the path of an .rds file that you trust: reading one can run code in R. A
        glmnet must be of the Cox or binomial family.
    model : ConditionalLogit or CoxModel, optional
        The model that will borrow, built from a formula. R then computes its own columns on that
        model's rows, so levels, contrasts and knots may differ. The result is for that model
        alone. Without it, coefficients are matched by name.
    lam : float, "lambda.min" or "lambda.1se", optional
        For a glmnet path, a number. A cv.glmnet also takes the two names, and as in R its default
        is ``"lambda.1se"``.
    absent : {"auto", "adjust", "zero"}, default "auto"
        How to treat the columns that the R model lacks, as for `External`.
    method : {"kl", "l2", "mahalanobis"}, default "kl"
        How to borrow, as for `External`.

    Returns
    -------
    External
        The coefficients, with their covariance unless the fit is a glmnet. If ``model``'s columns
        cannot express the R model's terms, it holds a risk score for ``model``'s rows.

    Raises
    ------
    DataError
        If a term's values on other rows are not known, the fit is separated or did not converge,
        its class only inherits from ``coxph``, or a glmnet does not say which class is the cases.

    Examples
    --------
    >>> import klncc
    >>> from rpy2 import robjects
    >>> r_fit = robjects.r('''
    ...     library(survival)
    ...     coxph(Surv(edrel, rel) ~ factor(histol), nwtco, subset = study == 3)
    ... ''')
    >>> wilms = klncc.datasets.load_wilms().query("study == 4")
    >>> model = klncc.CoxModel.from_formula("Surv(edrel, rel) ~ C(histol) + age", wilms)
    >>> lender = klncc.r.external(r_fit, model)
    >>> round(lender.coef["C(histol)[T.2]"], 2)
    1.71
    """
    if model is not None and not isinstance(model, Model):
        raise DataError("model must be the ConditionalLogit or CoxModel that will borrow.")
    if isinstance(lam, str):
        settings.choice(lam, "lam", ("lambda.min", "lambda.1se"))
    elif lam is not None:
        lam = settings.number(lam, "lam", 0)
    with session():
        return _lender(_as_r_object(r_fit), model, lam, absent, method)


def _lender(r_fit: Any, model: Model | None, lam: Any, absent: Absent, method: Method) -> External:
    found = to_python(call("describe_model", fit=r_fit, lam=lam))
    coef = pd.Series(found["coef"], found["names"])
    _warn_of_omissions(coef, found["offset"][0])
    if "terms" not in found:
        return External(_glmnet_coefficients(coef), absent=absent, method=method)
    terms = [_read_term(term, coef) for term in found["terms"]]
    if model is None or (frame := model._provenance.frame) is None:
        weights, coding = _by_name(terms, coef), None
    else:
        r_columns = _r_columns(r_fit, terms, frame)
        translated = _translate(terms, coef, r_columns, model, frame)
        if translated is None:
            score = pd.Series(r_columns @ coef.fillna(0).to_numpy(), model._provenance.index)
            return _as_score(terms, score, absent, method)
        weights, coding = translated, model._study.coding
    matrix, cov = weights.to_numpy(), found["cov"].reshape(len(coef), len(coef))
    values, cov = weights @ coef.fillna(0), matrix @ cov @ matrix.T
    levels = {} if coding else dict(found["levels"] or {})
    return FittedExternal(values, cov, absent=absent, method=method, coding=coding, levels=levels)


def _as_r_object(r_fit: Any) -> Any:
    if isinstance(r_fit, str | os.PathLike):
        # An absolute path of an existing file cannot be taken for a URL.
        return call("read_model", path=os.path.realpath(r_fit, strict=True))
    if not is_r_object(r_fit):
        raise DataError(
            f"Give an R fit or the path of an .rds file, not a {type(r_fit).__name__}. If rpy2 "
            "converted the fit, fetch it under rpy2.robjects.default_converter."
        )
    return r_fit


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


def _r_columns(r_fit: Any, terms: list[Term], frame: Frame) -> Floats:
    """The R model's matrix on the frame's complete rows."""
    names = list(dict.fromkeys(name for term in terms for name in term.variables))
    frame.require(names)
    data: dict[str, Any] = {}
    for name in names:
        column = frame.column(name)
        if column.levels is None:
            values = pd.Series(column.values, dtype="boolean" if column.is_logical else "float64")
        else:
            levels = pd.Index([*map(level_text, column.levels)])
            values = pd.Series(pd.Categorical.from_codes(column.values, levels))
        data[name] = values if column.missing is None else values.mask(column.missing)
    x: Floats = to_python(call("model_columns", fit=r_fit, data=to_r(pd.DataFrame(data))))
    if not np.isfinite(x).all():
        raise DataError("The R model's terms are not finite in some rows. Check their variables.")
    return x.reshape(-1, frame.rows.n_kept).T


def _translate(
    terms: list[Term], coef: pd.Series[float], r_columns: Floats, model: Model, frame: Frame
) -> pd.DataFrame | None:
    """Weights that turn R's coefficients into the model's, or None if some term has no such."""
    table, parts = model._provenance, []
    find = frame.find
    needs = [
        {find(name) for variable in term.variables for name in variable.expression.names}
        for term in table.coding.as_terms()
        for _ in range(term.width)
    ]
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


def _as_score(terms: list[Term], score: Any, absent: Absent, method: Method) -> External:
    if METHODS[settings.choice(method, "method", list(METHODS))].needs_coefficients:
        raise DataError(
            f"The R model's terms are not combinations of this model's, so method={method!r} has "
            'no coefficients to pull. Use method="kl", or the same terms and knots.'
        )
    covers = dict.fromkeys(name for term in terms if term.columns for name in term.variables)
    return External(score=score, covers=list(covers), absent=absent)
