"""Results as plain values under R's names, from which the R package makes its objects."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from klncc._data.column import listing
from klncc._from_r.spelling import Spelling
from klncc._from_r.values import Held, report, sent, unwrapped
from klncc.errors import DataError
from klncc.results.analysis import Analysis
from klncc.results.estimate import Estimate

Plain = dict[str, Any]


def part(result: Held, which: str | int) -> Held:
    """One fit of a path, or a chosen fit of a cross-validation."""
    whole = result.value
    return replace(result, value=getattr(whole, which) if isinstance(which, str) else whole[which])


def task(result: Held, name: str) -> Held:
    return replace(result, value=result.value[name])


def describe_fit(fit: Held) -> Plain:
    """All that R's printing and accessors need, so that they work without Python."""
    value, estimate, spelling = fit.value, fit.value._estimate, spelling_of(fit)
    described, agreement = estimate.report, value.agreement
    rows, events = _counts(estimate)
    notes = [*described.notes]
    if estimate.assistance and estimate.coefficients().stretched(0.95).any():
        notes += [note for note in value.summary()._parts[3] if note.startswith("*")]
    return {
        "names": [*map(spelling.column, estimate.columns.names)],
        "table": sent(value._columns(False, 0.95)),
        "var": None if estimate.cov is None else estimate.cov.copy(),
        "own": estimate.assistance and estimate.assistance.own.copy(),
        "beside": sent({name: coef for name, (coef, _) in described.beside.items()}),
        "design": estimate.design,
        "effect": estimate.effect,
        "heading": [*map(spelling.text, (described.title, *described.heading))],
        "notes": [*map(spelling.text, dict.fromkeys(notes))],
        "eta": value.eta,
        "tau": value.tau,
        "lambda": value.lam,
        "alpha": value.alpha,
        "loglik": value.loglik,
        "ordinary": not (estimate.setting.lam or estimate.setting.borrows),
        "converged": bool(value.converged),
        "n": rows,
        "nevent": events,
        "agreement": agreement
        and {"slope": agreement.slope, "discordant": _named(agreement.discordant, spelling)},
    }


def _counts(estimate: Estimate) -> tuple[int | None, int | None]:
    if isinstance(estimate, Analysis):
        event = estimate.call.plan.target.study.design.event
        return len(event), int(np.count_nonzero(event))
    if estimate.margins is None:
        return None, None
    return int(estimate.margins.total.sum()), int(estimate.margins.total[0])


def coefficients(fit: Held) -> Any:
    return fit.value._estimate.coef.copy()


def tidy(fit: Held, level: float) -> Plain:
    return sent(fit.value._columns(False, level))


def limits(fit: Held, level: float, method: str) -> Any:
    return fit.value.conf_int(level, method).to_numpy(copy=True)


def proportional_hazards(fit: Held, transform: str) -> Plain:
    return report(fit.value.test_proportional_hazards(transform), "term", fit.spelling.term)


def predict(fit: Held, data: pd.DataFrame | None, kind: str) -> Any:
    return fit.value.predict(data, kind).to_numpy(copy=True)


def residuals(fit: Held, kind: str) -> Plain:
    found = fit.value.residuals(kind)
    values, times = found.to_numpy(copy=True), None
    if kind == "schoenfeld":  # R lists the events by stratum and time
        design = fit.value._estimate.call.plan.target.study.design
        times = getattr(design, "time", np.ones(len(design.event)))[design.event]
        order = np.lexsort((times, design.group[design.event]))
        values, times = values[order], times[order]
    names = [*map(spelling_of(fit).column, getattr(found, "columns", ()))]
    return {"values": values, "names": names, "times": times}


def baseline(fit: Held) -> Plain:
    return sent(fit.value.baseline_hazard())


def risk(fit: Held, data: pd.DataFrame, times: Any, level: float | None, options: Any) -> Plain:
    """A row for each person and time, with the time varying fastest."""
    options = unwrapped(options)
    tables = {"risk": fit.value.predict_risk(data, times, **options)}
    if level is not None:
        sides = fit.value.risk_interval(data, times, level, **options)
        tables |= dict(zip(("conf.low", "conf.high"), sides, strict=True))
    found = tables["risk"].columns.to_numpy()
    places = {"row": np.arange(len(data)).repeat(len(found)) + 1, "time": np.tile(found, len(data))}
    return sent(places | {name: table.to_numpy().ravel() for name, table in tables.items()})


def save(fit: Held, path: str, baseline: bool) -> None:
    coding, spelling = fit.value._estimate.columns.coding, fit.spelling
    variables = [*coding.variables, *coding.offsets, *coding.strata, *coding.risk_strata]
    if only_in_r := [
        spelling.term(v.label)
        for v in variables
        if not fit.reads.keys().isdisjoint(v.expression.names)
    ]:
        raise DataError(
            f"Only R can compute {listing(only_in_r)}, so Python could not predict from the file. "
            "Compute it as a column, and refit. To keep the fit for R alone, use saveRDS()."
        )
    fit.value.save(path, baseline=baseline)


def describe_path(path: Held) -> Plain:
    coef = path.value.coef
    spelling = path.spelling.with_columns(path.value._context.plan.columns.coding)
    return {
        "grid": report(path.value.grid),
        "coefficients": coef.to_numpy(copy=True),
        "names": [*map(spelling.column, coef.columns)],
        "stopped": path.value.stopped and spelling.text(path.value.stopped),
    }


def describe_cv(cv: Held) -> Plain:
    value = cv.value
    return {
        "scores": report(value.scores),
        "criterion": value.criterion,
        "heading": value.summary()._parts[1][0],
        "index": np.array([value.best_index, value.best_1se_index]) + 1.0,
        "folds": value.folds.to_numpy(np.float64) + 1,
    }


def describe_comparison(comparison: Held) -> Plain:
    table = comparison.value
    return {"table": report(table, "rival"), "text": _text(comparison)}


def describe_check(check: Held) -> Plain:
    value = check.value
    return {
        "slope": value.slope,
        "slope.se": value.slope_se,
        "statistic": value.statistic,
        "df": value.df,
        "p.value": value.p_value,
        "coefficients": report(value.coefficients, "term", check.spelling.column),
        "heading": [*value.summary()._parts[1]],
        "notes": [*map(check.spelling.text, value.summary()._parts[3])],
    }


def describe_stability(stability: Held) -> Plain:
    value, spelling = stability.value, stability.spelling
    table = pd.DataFrame({"probability": value.probability, "estimate": value.coef})
    table["selected"] = table.index.isin(value.selected)
    return {"table": report(table, "term", spelling.column), "bound": value.bound}


def spelling_of(fit: Held) -> Spelling:
    return fit.spelling.with_columns(fit.value._estimate.columns.coding)


def _text(result: Held) -> str:
    return result.spelling.text(repr(result.value))


def _named(values: pd.Series[float], spelling: Spelling) -> dict[str, float]:
    return {spelling.term(str(name)): float(value) for name, value in values.items()}


CALLS: tuple[Callable[..., Any], ...] = (
    *(part, task, describe_fit, coefficients, tidy, limits, proportional_hazards),
    *(predict, residuals, baseline, risk, save),
    *(describe_path, describe_cv, describe_comparison, describe_check, describe_stability),
)
