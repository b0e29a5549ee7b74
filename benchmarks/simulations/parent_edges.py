"""Where a parent cohort's methods reach their limits: a wrong model, and counter-matching."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.cohorts import FOLLOW_UP, Scenario, counter_matched
from benchmarks.simulations.parent_cohort import HORIZON, METHODS, PERSON

REPLICATES = 400
DEATH: dict[str, Any] = {"time": "dtime", "event": "death"}
WRONG_MODELS = {
    "nodes, every case": ("nodes", 1.0),
    "nodes, 30% of cases": ("nodes", 0.3),
    "log(nodes + 1), 30% of cases": ("log_nodes", 0.3),
}
RARE, HIGH = Scenario(), 0.7  # Counter-matching is on whether the surrogate is above this.


def run(replicates: int) -> Iterator[str]:
    data = klncc.datasets.load_rotterdam()
    logs = {"log_nodes": "nodes", "marker": "pgr", "surrogate": "er"}
    data = data[["dtime", "death", "age", "nodes"]].assign(
        **{name: np.log1p(data[column]) for name, column in logs.items()}
    )
    rows = []
    for name, (nodes, case_fraction) in WRONG_MODELS.items():
        columns = ["age", nodes, "marker"]
        terms = " + ".join(columns)
        cox = klncc.CoxModel.from_formula(f"Surv(dtime, death) ~ {terms}", data).fit()
        limits = dict.fromkeys(METHODS, _limit_of_pairs(data, columns))
        limits["weighted"] = cox.coef.to_numpy()
        draws = mc.repeat(partial(_bootstrapped, data, terms, case_fraction), replicates)
        covers = (_covers(draws[m], limits[m]).mean(axis=0) for m in METHODS)
        rows.append([name, *(", ".join(f"{share:.0%}" for share in each) for each in covers)])
    yield mc.table(["coverage for age, nodes and the marker", *METHODS], rows)

    draws, rows = mc.repeat(_counter_matched, replicates), []
    truth = np.array([*RARE.truth[::2], -np.expm1(-RARE.rate * HORIZON * np.exp(sum(RARE.truth)))])
    for name in ("random controls", "with the offset", "without it"):
        errors, covers = draws[name][:, 0] - truth, _covers(draws[name], truth).mean(axis=0)
        ratios = errors.var(axis=0) / draws["random controls"][:, 0].var(axis=0)
        cells = zip(ratios, errors.mean(axis=0), covers, strict=True)
        rows.append([name, *(f"{v:.2f}, {b:+.3f}, {c:.0%}" for v, b, c in cells)])
    yield mc.table(["variance, bias, coverage", "a cheap column", "the marker", "risk"], rows)
    alarms = ([name, mc.percent(found)] for name, found in draws.items() if found.ndim == 1)
    yield mc.table(["alarm from NestedCaseControl", "% of studies"], alarms)


def _limit_of_pairs(data: pd.DataFrame, columns: list[str]) -> mc.Floats:
    """Conditional logit's at 1:1: Newton's method, on every case with every possible control."""
    x, time, cases = data[columns].to_numpy(float), data["dtime"].to_numpy(), data["death"] == 1
    at_risk = time >= time[cases, None]
    case, control = at_risk.nonzero()
    gaps, weights = x[cases][case] - x[control], 1 / at_risk.sum(axis=1)[case]
    coef = np.zeros(len(columns))
    for _ in range(8):
        miss = expit(-gaps @ coef)
        coef += np.linalg.solve(
            gaps.T * (weights * miss * (1 - miss)) @ gaps, weights * miss @ gaps
        )
    return coef


def _bootstrapped(
    data: pd.DataFrame, terms: str, case_fraction: float, seed: int
) -> dict[str, mc.Floats]:
    cohort = data.sample(frac=1, replace=True, random_state=seed, ignore_index=True)
    sample = klncc.sample_ncc(cohort, **DEATH, controls=1, case_fraction=case_fraction, seed=seed)
    design = klncc.NestedCaseControl(cohort.drop(columns="marker"), sample, **DEATH)
    models: dict[str, Any] = {
        "clogit": klncc.ConditionalLogit.from_formula(f"case ~ {terms} + strata(set)", sample),
        "matched": design.model(terms, "surrogate"),
        "weighted": design.model(terms, "surrogate", method="weighted"),
    }
    return {method: _with_limits(model.fit()) for method, model in models.items()}


def _counter_matched(seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    cohort = RARE.cohort(rng)
    random, counter = RARE.sample(cohort, rng), counter_matched(cohort, cohort["s"] > HIGH, 1, rng)
    record: dict[str, Any] = {"set_time": "set_time", "at_risk": "at_risk"}
    record |= {"case_fraction": 1, "caliper": False}
    found: dict[str, Any] = {}
    for name, sample in (
        ("random controls", random.assign(weight=1.0)),
        ("with the offset", counter),
        ("without it", counter.assign(weight=1.0)),
    ):
        formula = f"case ~ {RARE.terms} + offset(log(weight)) + strata(set)"
        fit = klncc.ConditionalLogit.from_formula(formula, sample, **record).fit()
        asked = PERSON.assign(weight=1.0), HORIZON
        risks = [risk.iloc[0, 0] for risk in (fit.predict_risk(*asked), *fit.risk_interval(*asked))]
        found[name] = np.c_[_with_limits(fit)[:, ::2], risks]
    for name, sample, unseen in (
        ("an ordinary sample", random.assign(weight=1.0), ["x"]),
        ("counter-matched", counter, ["x"]),
        ("counter-matched on a column that the cohort lacks", counter, ["x", "s"]),
    ):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                design = klncc.NestedCaseControl(
                    cohort.drop(columns=unseen), sample, **FOLLOW_UP, id="id"
                )
                design.model(f"{RARE.terms} + offset(log(weight))")
            found[name] = False
        except (klncc.DataError, klncc.DataWarning):
            found[name] = True
    return found


def _with_limits(fit: klncc.Fit) -> mc.Floats:
    return np.vstack([fit.coef, fit.conf_int().T])


def _covers(draws: mc.Floats, truth: mc.Floats) -> Any:
    return (draws[:, 1] <= truth) & (truth <= draws[:, 2])
