"""Refitting the user's own model in R."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
import pandas as pd

from klncc._engine.dataset import Dataset
from klncc._engine.plan import Member, lacking_columns
from klncc._engine.transfer import Transfer
from klncc._inference.covariance import robust_units
from klncc.errors import DataError
from klncc.r._session import call, session, to_python
from klncc.results.fit import Fit

MAX_CELLS = 20_000_000  # rows × columns of the dense matrix that R gets


def verify(fit: Fit) -> pd.DataFrame:
    """Refit a model in R, and set the two results side by side.

    An ordinary fit goes to ``coxph``, which checks its standard errors and log-likelihood too. A
    fit that borrows goes there as weighted rows, and a penalised one to ``glmnet``. R gets the
    model's coded columns, so this checks the fit and not the formula.

    Parameters
    ----------
    fit : Fit
        One fit that still has its data, such as ``model.fit()``, ``path[i]`` or ``cv.best``.

    Returns
    -------
    pandas.DataFrame
        The columns ``quantity`` (``"coef"``, ``"se"`` or ``"loglik"``), ``term``, ``klncc``, ``R``
        and their ``difference``. A penalised fit differs by about its ``tol``.

    Raises
    ------
    DataError
        If neither ``coxph`` nor ``glmnet`` can express the fit. The message gives the reason.

    Examples
    --------
    >>> import klncc
    >>> infert = klncc.datasets.load_infert()
    >>> model = klncc.ConditionalLogit.from_formula("case ~ spontaneous + strata(stratum)", infert)
    >>> table = klncc.r.verify(model.fit())
    >>> bool(table["difference"].abs().max() < 1e-6)
    True
    """
    if not isinstance(fit, Fit):
        raise DataError("verify takes one Fit, such as model.fit(), path[i] or cv.best.")
    plan = fit._with_data("A check in R")
    _refuse_inexpressible(fit, plan)
    _refuse_vast(fit, plan)
    ordinary = not (fit.lam or fit._setting.borrows)
    penalty = {"lam": fit.lam, "alpha": fit.alpha, **plan.penalty._asdict()}
    cluster = robust_units(plan.target) if ordinary else None
    arguments = {
        "ties": _tie_rule(fit, plan, cluster is not None),
        "studies": [_study(member, len(plan.columns.names)) for member in plan.members],
        "eta": np.array(fit._setting.eta),
        "scores": [external.score(plan.target.data) for external in plan.externals],
        "tau": fit.tau,
        "pooled": plan.weighting == "pooled",
        "penalty": penalty if fit.lam and plan.penalty.factor.any() else None,
        "cluster": cluster,
        "matched": fit._matched,
    }
    with session():
        in_r = to_python(call("refit", **arguments))
    ours = {"coef": fit.coef}
    if ordinary:
        ours |= {"se": fit.se, "loglik": pd.Series([fit.loglik], [""])}
    table = pd.concat(ours, names=["quantity", "term"]).rename("klncc").reset_index()
    table["R"] = np.concatenate([in_r[quantity] for quantity in ours])
    table["difference"] = table["klncc"] - table["R"]
    return table


def _refuse(reason: str) -> NoReturn:
    raise DataError(f"R cannot express this fit: {reason}.")


def _refuse_inexpressible(fit: Fit, plan: Transfer) -> None:
    loans = [loan for loan, eta in zip(plan.loans, fit._setting.eta, strict=True) if eta]
    lacks = any(lacking_columns(source, plan.target).any() for source in plan.members[1:])
    if not fit.converged:
        _refuse("it has no finite estimate to compare")
    if plan.firth:
        _refuse("coxph has no Firth penalty")
    if fit.lam and plan.is_task:
        _refuse("glmnet has no penalty that joins tasks")
    if fit.lam and plan.penalty.group is not None:
        _refuse("glmnet has no penalty_groups")
    if plan.deviation is not None:
        _refuse("neither coxph nor glmnet has Sources(deviation=)")
    if any(loan.external.method != "kl" for loan in loans):
        _refuse('only method="kl" can be written as weighted rows')
    if any(loan.adjusts for loan in loans) or (lacks and plan.absent == "adjust" and fit.tau < 1):
        _refuse('a lender lacks some columns, and only absent="zero" can be written as rows')


def _refuse_vast(fit: Fit, plan: Transfer) -> None:
    rows, target = sum(member.data.rows for member in plan.members), plan.target.data
    if any(fit._setting.eta):
        group, event = target.outcome[:2]
        events = 1 if target.matched else np.bincount(group, event)
        rows += 2 * int((np.bincount(group) * events).sum())
    if rows * max(len(plan.columns.names), 10) > MAX_CELLS:
        raise DataError(
            f"R would need up to {rows:,} dense rows of {len(plan.columns.names):,} columns, which "
            "is too many. Verify a fit to part of the data."
        )


def _tie_rule(fit: Fit, plan: Transfer, robust: bool) -> str:
    """The one rule that serves every data set. Without tied events, all the rules agree."""
    members = plan.members if fit.tau < 1 else plan.members[:1]
    rules = {member.data.ties for member in members if _has_ties(member.data)}
    if any(fit._setting.eta) and rules - {"breslow"}:
        _refuse('with tied events or several cases in a set, eta needs ties="breslow"')
    if len(rules) > 1:
        _refuse("its data sets have different rules for ties")
    weighted = len(members) > 1 or plan.target.data.outcome.weights is not None
    if rules == {"exact"} and (weighted or robust or fit.lam):
        _refuse("its exact likelihood for several cases takes no weights, clusters, tau or lam")
    return rules.pop() if rules else "breslow"


def _has_ties(data: Dataset) -> bool:
    group, event, time = data.outcome[:3]
    events = np.column_stack([group, group if time is None else time])[event]
    return len(np.unique(events, axis=0)) < len(events)


def _study(member: Member, width: int) -> dict[str, Any]:
    data, outcome = member.data, member.data.outcome
    x, varies = np.zeros((data.rows, width)), np.zeros(width)
    x[:, member.positions] = data.values(np.arange(data.width)).T
    varies[member.positions] = data.varies
    time = np.ones(data.rows) if outcome.time is None else outcome.time
    # Only the order of times matters. glmnet needs them positive, and can misplace a censored or
    # entering row that ties with an event, so those come just after it.
    event_times = np.unique(time[outcome.event])
    stop = np.searchsorted(event_times, time, "right") + 0.5 * ~outcome.event
    start: Any = np.zeros(data.rows)
    if outcome.entry is not None:
        start = np.searchsorted(event_times, outcome.entry, "right") + 0.25
    return {
        "x": x,
        "varies": varies,
        "start": start,
        "stop": stop,
        "event": outcome.event,
        "group": outcome.group,
        "weight": data.row_weights,
        "offset": np.zeros(data.rows) if outcome.offset is None else outcome.offset,
    }
