"""Absolute risk from samples when death competes, and the test of proportional hazards in sets.

The hazards are constant, so the true risk over a time t is a(1 − exp(−(a + b)t))/(a + b).
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import klncc
from benchmarks.simulations import montecarlo as mc

REPLICATES = 400
PEOPLE, SUBCOHORT, HORIZON, LATE = 4000, 400, 0.8, 0.3
FOLLOW_UP: dict[str, Any] = {"time": "time", "event": "event", "id": "id"}
PERSON = pd.DataFrame({"z1": [1.0], "z2": [1], "x": [1.0], "u": [0.0]})
TERMS = "z1 + z2 + x"
METHODS = (
    "cohort",
    "clogit",
    "matched",
    "weighted",
    "case-cohort",
    "caliper on u",
    "caliper on z1",
)
QUESTIONS = {
    "ignored": "death ignored",
    "cohort": "death from the cohort",
    "late": f"the same, from time {LATE}",
    "both": "the marker affects both; death from a weighted fit",
}


def run(replicates: int) -> Iterator[str]:
    draws = mc.repeat(_study, replicates)
    truths = {
        "ignored": _truth(0, HORIZON),
        "cohort": _truth(0, HORIZON),
        "late": _truth(0, HORIZON - LATE),
        "both": _truth(0.3, HORIZON),
    }
    header = [f"{title} (true risk {truths[key]:.3f})" for key, title in QUESTIONS.items()]
    rows = ([m, *(_cell(draws[m, key], truths[key]) for key in QUESTIONS)] for m in METHODS)
    yield mc.table(["bias, SD, coverage", *header], rows)
    refused = np.isnan(draws["caliper on u", "cohort"][:, 0])
    yield f"Refused with a caliper on u: {refused.sum()} of {replicates}"
    sizes = ([m, mc.percent(draws[m, "p"] < 0.05)] for m in ("clogit", "matched"))
    yield mc.table(["proportional hazards", "rejected at 5%"], sizes)


def _hazards(people: pd.DataFrame, marker_on_death: float) -> mc.Floats:
    z1, z2, x = people[["z1", "z2", "x"]].to_numpy().T
    death = 0.25 * np.exp(0.6 * z1 + 0.3 * z2 + marker_on_death * x)
    return np.array([0.04 * np.exp(0.5 * (z1 + z2 + x)), death])


def _truth(marker_on_death: float, length: float) -> float:
    a, b = _hazards(PERSON, marker_on_death)[:, 0]
    return float(-np.expm1(-(a + b) * length) * a / (a + b))


def _cohort(rng: np.random.Generator, marker_on_death: float) -> pd.DataFrame:
    """u goes with the marker, but has no effect of its own."""
    z1, u, noise, error = rng.normal(size=(4, PEOPLE))
    x = 0.4 * z1 + 0.3 * u + np.sqrt(0.75) * noise
    columns = {"z1": z1, "z2": rng.integers(2, size=PEOPLE), "u": u, "x": x}
    cohort = pd.DataFrame(columns).assign(s=0.8 * x + 0.6 * error, id=np.arange(PEOPLE))
    events = rng.exponential(size=(2, PEOPLE)) / _hazards(cohort, marker_on_death)
    ends = np.vstack([np.minimum(rng.uniform(0.4, 1.6, PEOPLE), 1), events])
    cause, chosen = ends.argmin(axis=0), rng.permutation(PEOPLE) < SUBCOHORT
    return cohort.assign(time=ends.min(axis=0), event=cause == 1, death=cause == 2, chosen=chosen)


def _models(cohort: pd.DataFrame, seed: int) -> Iterator[tuple[str, Any, Any]]:
    """Each method's model of the event, and what builds its model of death with the marker."""
    known = cohort.drop(columns="x")

    def nested(caliper: dict[str, float] | None) -> tuple[pd.DataFrame, Any]:
        sample = klncc.sample_ncc(cohort, **FOLLOW_UP, caliper=caliper, controls=2, seed=seed)
        return sample, klncc.NestedCaseControl(known, sample, **FOLLOW_UP, caliper=caliper)

    def death(design: Any, terms: str = TERMS) -> Any:
        return partial(design.model, terms, "s", method="weighted", event="death")

    cox = partial(klncc.CoxModel.from_formula, data=cohort)
    yield (
        "cohort",
        cox(f"Surv(time, event) ~ {TERMS}"),
        partial(cox, f"Surv(time, death) ~ {TERMS}"),
    )
    sample, design = nested(None)
    plain = klncc.ConditionalLogit.from_formula(
        f"case ~ {TERMS} + strata(set)", sample, set_time="set_time", at_risk="at_risk"
    )
    yield "clogit", plain, death(design)
    yield "matched", design.model(TERMS, "s"), death(design)
    yield "weighted", design.model(TERMS, "s", method="weighted"), death(design)
    measured = cohort[cohort["chosen"] | cohort["event"]]
    design = klncc.CaseCohort(known, measured, **FOLLOW_UP, subcohort="chosen")
    yield "case-cohort", design.model(TERMS, "s"), death(design)
    design = nested({"u": 0.1})[1]
    yield "caliper on u", design.model(TERMS, "s"), death(design, f"{TERMS} + u")
    design, terms = nested({"z1": 0.1})[1], "ns(z1, df=3) + z2 + x"
    yield "caliper on z1", design.model(terms, "s", method="weighted"), death(design, terms)


def _study(seed: int) -> dict[Any, Any]:
    rng, found = np.random.default_rng([seed, 1]), {}
    cohort = _cohort(rng, 0)
    death = klncc.CoxModel.from_formula("Surv(time, death) ~ z1 + z2", cohort).fit()
    for method, model, _ in _models(cohort, seed):
        fit = model.fit()
        found[method, "ignored"] = _risk(fit)
        found[method, "cohort"] = _risk(fit, competing=death)
        found[method, "late"] = _risk(fit, competing=death, start=LATE)
        if method in ("clogit", "matched"):
            found[method, "p"] = fit.test_proportional_hazards()["p_value"]["GLOBAL"]
    for method, model, rival in _models(_cohort(rng, 0.3), seed):
        found[method, "both"] = _risk(model.fit(), competing=rival().fit())
    return found


def _risk(fit: Any, **asked: Any) -> Any:
    """With its limits. NaN if chance made the caliper's variable seem to predict the event."""
    try:
        limits = fit.risk_interval(PERSON, HORIZON, **asked)
    except klncc.DataError as error:
        if "caliper" not in str(error):
            raise
        return [np.nan] * 3
    return [each.iloc[0, 0] for each in (fit.predict_risk(PERSON, HORIZON, **asked), *limits)]


def _cell(draws: mc.Floats, truth: float) -> str:
    risk, lower, upper = draws[~np.isnan(draws[:, 0])].T
    covered = (lower <= truth) & (truth <= upper)
    return f"{risk.mean() - truth:+.3f}, {risk.std(ddof=1):.3f}, {covered.mean():.1%}"
