"""An R fit as an external model."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any, Literal

import pandas as pd

from klncc._borrowing.lacking import Absent
from klncc._data import settings
from klncc._data.frame import Frame
from klncc._from_r.lender import as_array, lend
from klncc.errors import DataError
from klncc.lenders import External, Method
from klncc.models import Model
from klncc.r._frames import to_r
from klncc.r._session import RObject, call, is_r_object, session, to_python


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
    A ``coxph`` or ``clogit`` that has seen the borrower's people cannot be tuned or judged.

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
    frame = model._provenance.frame if model is not None and "terms" in found else None
    return lend(found, model, None if frame is None else _view(r_fit, found, frame), absent, method)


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


def _view(r_fit: Any, found: dict[str, Any], frame: Frame) -> Any:
    """The frame's complete rows as the R model sees them."""
    names = list(dict.fromkeys(name for term in found["terms"] for name in term["variables"]))
    frame.require(names)
    data = {name: as_array(frame.column(name)) for name in names}
    for name in found["other_variables"]:
        with suppress(DataError):  # They only help to recognise people.
            data[name] = as_array(frame.column(name))
    return to_python(call("view_of", fit=r_fit, data=to_r(pd.DataFrame(data))))
