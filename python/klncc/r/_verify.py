"""Refitting the user's own model in R."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
import pandas as pd

from klncc._borrowing.sources import SourceTerms
from klncc._data.column import Floats
from klncc._design.alignment import Aligned
from klncc._design.design import Design
from klncc.errors import DataError
from klncc.r._session import call, session, to_python
from klncc.results.analysis import Analysis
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
    analysis = fit._analysis("A check in R")
    plan, setting, design = (
        analysis.call.plan,
        analysis.setting,
        analysis.call.plan.target.study.design,
    )
    sources = next((way for way in plan.ways if isinstance(way, SourceTerms)), None)
    _refuse_inexpressible(analysis, sources)
    _refuse_vast(analysis)
    ordinary = not (fit.lam or setting.borrows or analysis.assistance)
    penalty = {"lam": fit.lam, "alpha": fit.alpha, **plan.penalty._asdict()}
    robust = ordinary and design.robust
    arguments = {
        "ties": _tie_rule(analysis, robust),
        "studies": [_study(aligned, len(plan.columns.names)) for aligned in plan.studies],
        "eta": np.array(setting.eta),
        "scores": [term.model.score(plan.target.study) for term in plan.externals],
        "tau": fit.tau,
        "pooled": sources is not None and sources.weighting == "pooled",
        "penalty": penalty if fit.lam and plan.penalty.factor.any() else None,
        "cluster": design.units if robust else None,
        "matched": design.kind == "matched",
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


def _refuse_inexpressible(analysis: Analysis, sources: SourceTerms | None) -> None:
    plan, setting = analysis.call.plan, analysis.setting
    terms = [term for term in plan.externals if setting.eta[term.index]]
    lacking = [term.lacking for term in terms]
    if not analysis.solution.converged:
        _refuse("it has no finite estimate to compare")
    if any(study.design.two_phase for study, _ in plan.studies):
        _refuse("coxph cannot borrow from a parent cohort")
    if plan.firth:
        _refuse("coxph has no Firth penalty")
    if setting.lam and analysis.call.is_task:
        _refuse("glmnet has no penalty that joins tasks")
    if setting.lam and plan.penalty.group is not None:
        _refuse("glmnet has no penalty_groups")
    if sources is not None and sources.deviation is not None:
        _refuse("neither coxph nor glmnet has Sources(deviation=)")
    if not all(term.weight_is_linear for term in terms):
        _refuse('only method="kl" can be written as weighted rows')
    lacking += sources.lacking if sources is not None and setting.tau != 1 else []
    if any(each.adjusted.any() for each in lacking):
        _refuse('a lender lacks some columns, and only absent="zero" can be written as rows')


def _refuse_vast(analysis: Analysis) -> None:
    plan, design = analysis.call.plan, analysis.call.plan.target.study.design
    rows = sum(study.rows for study, _ in plan.studies)
    if any(analysis.setting.eta):
        events = 1 if design.units_stand_alone else np.bincount(design.group, design.event)
        rows += 2 * int((np.bincount(design.group) * events).sum())
    if rows * max(len(plan.columns.names), 10) > MAX_CELLS:
        raise DataError(
            f"R would need up to {rows:,} dense rows of {len(plan.columns.names):,} columns, which "
            "is too many. Verify a fit to part of the data."
        )


def _tie_rule(analysis: Analysis, robust: bool) -> str:
    """The one rule that serves every data set. Without tied events, all the rules agree."""
    setting, designs = analysis.setting, [study.design for study, _ in analysis.studies]
    rules: set[str] = {design.ties for design in designs if _has_ties(design)}
    if any(setting.eta) and rules - {"breslow"}:
        _refuse('with tied events or several cases in a set, eta needs ties="breslow"')
    if len(rules) > 1:
        _refuse("its data sets have different rules for ties")
    weighted = len(designs) > 1 or designs[0].weights is not None
    if rules == {"exact"} and (weighted or robust or setting.lam):
        _refuse("its exact likelihood for several cases takes no weights, clusters, tau or lam")
    return rules.pop() if rules else "breslow"


def _times(design: Design) -> Floats:
    """To R, a matched set is a stratum whose rows all leave at one time."""
    return getattr(design, "time", np.ones(len(design.event)))


def _has_ties(design: Design) -> bool:
    events = np.column_stack([design.group, _times(design)])[design.event]
    return len(np.unique(events, axis=0)) < len(events)


def _study(aligned: Aligned, width: int) -> dict[str, Any]:
    (study, positions), design = aligned, aligned.study.design
    x, varies = np.zeros((study.rows, width)), np.zeros(width)
    x[:, positions], varies[positions] = study.values(np.arange(study.width)).T, study.varies
    # Only the order of times matters. glmnet needs them positive, and can misplace a censored or
    # entering row that ties with an event, so those come just after it.
    event_times = np.unique(_times(design)[design.event])
    start: Any = np.zeros(study.rows)
    if (entry := getattr(design, "entry", None)) is not None:
        start = np.searchsorted(event_times, entry, "right") + 0.25
    return {
        "x": x,
        "varies": varies,
        "start": start,
        "stop": np.searchsorted(event_times, _times(design), "right") + 0.5 * ~design.event,
        "event": design.event,
        "group": design.group,
        "weight": design.row_weights,
        "offset": np.zeros(study.rows) if design.offset is None else design.offset,
    }
