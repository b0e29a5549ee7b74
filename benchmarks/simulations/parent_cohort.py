"""Borrowing from the cohort that a sample came from: precision, bias and coverage."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.cohorts import Scenario

REPLICATES = 300
RARE = Scenario()
SCENARIOS = {
    "rare events, 1:1": RARE,
    "1:4": Scenario(controls=4),
    "50 sets, 1:2": Scenario(people=1300, controls=2),
    "common events": Scenario(people=1000, rate=0.28),
    "30% of cases, 1:2": Scenario(people=4000, rate=0.13, controls=2, case_fraction=0.3),
    "strong marker": Scenario(people=2000, rate=0.045, strong=True),
    "4 strata": Scenario(strata=4, late_entry=True),
    "10 strata, 1:2": Scenario(strata=10, late_entry=True, controls=2),
    "100 strata": Scenario(strata=100, rate=0.022),
    "caliper": Scenario(caliper=True, rate=0.025),
    "assays batched by set": Scenario(batches=True),
    "10% of markers missing": Scenario(missing="by chance"),
    "markers missing with high z1": Scenario(missing="with high z1"),
    "10% of rows dropped": Scenario(missing="unrecorded"),
    "surrogate missing with high z1": Scenario(gaps=True),
    "tied cases share a set": Scenario(tied=True),
    "several rows a person": Scenario(people=3000, rate=0.05, split=True),
    "60 clusters, half the cases": Scenario(
        people=3000, rate=0.1, strata=60, clusters=True, case_fraction=0.5
    ),
    "half the cohort in a stratum with no event": Scenario(people=6000, rate=0.05, eventless=0.5),
    "case-cohort": Scenario(subcohort=200),
    "second endpoint, 1:2": Scenario(controls=2, second=True),
}
WITH_RISK = ("rare events, 1:1", "30% of cases, 1:2", "several rows a person", "case-cohort")
METHODS = ("clogit", "matched", "weighted")
COLUMNS = {"z1": "a cheap column", "x": "the marker"}
PERSON, HORIZON = pd.DataFrame({"z1": [1.0], "z2": [1], "x": [1.0]}), 0.8


def run(replicates: int) -> Iterator[str]:
    many = mc.repeat(partial(_estimates, RARE, False), 5 * replicates)
    ratios = (
        [
            title,
            *(mc.variance_ratio(many[m][:, 0, j], many["clogit"][:, 0, j]) for m in METHODS[1:]),
        ]
        for j, title in enumerate(COLUMNS.values())
    )
    yield mc.table([f"variance over clogit's, {5 * replicates:,} studies", *METHODS[1:]], ratios)
    draws = {
        name: mc.repeat(partial(_estimates, scenario, name in WITH_RISK), replicates)
        for name, scenario in SCENARIOS.items()
    }
    for j, title in enumerate(COLUMNS.values()):
        rows = ([name, *_cells(SCENARIOS[name], found, j)] for name, found in draws.items())
        yield mc.table([f"{title}: variance, bias, coverage", *METHODS], rows)
    covered = [_covers(SCENARIOS[name], found, "matched") for name, found in draws.items()]
    by_replicate = np.mean([each for each in covered if each is not None], axis=(0, 2))
    yield f"Mean coverage of the matched estimator: {mc.percent(by_replicate)}"
    rows = ([name, *_risk_cells(SCENARIOS[name], draws[name])] for name in WITH_RISK)
    yield mc.table(["absolute risk: variance, bias, coverage", *METHODS], rows)


def models(scenario: Scenario, seed: int) -> dict[str, Any]:
    """Those of the methods that the design allows."""
    cohort, sample, design = scenario.draw(seed)
    terms = scenario.terms + " + cluster(site)" * scenario.clusters
    if scenario.second:  # The rival is a fresh sample for that endpoint.
        sample = scenario.sample(cohort.assign(event=cohort["second"]), np.random.default_rng(seed))
    found = {"clogit": klncc.ConditionalLogit.from_formula(f"case ~ {terms} + strata(set)", sample)}
    if not (scenario.subcohort or scenario.second):
        found["matched"] = design.model(terms, "s")
    if scenario.batches:
        terms = terms.replace("x", "x_once")
    if scenario.strata <= 10:  # With many more, it is refused.
        event = "second" if scenario.second else None
        found["weighted"] = design.model(terms, "s", method="weighted", event=event)
    return found


def _estimates(scenario: Scenario, with_risk: bool, seed: int) -> dict[Any, Any]:
    results: dict[Any, Any] = {}
    for method, model in models(scenario, seed).items():
        fit = model.fit()
        results[method] = np.array([fit.coef, fit.se])[:, [0, 2]]
        if with_risk:
            risks = (fit.predict_risk(PERSON, HORIZON), *fit.risk_interval(PERSON, HORIZON))
            results[method, "risk"] = [risk.iloc[0, 0] for risk in risks]
    return results


def _errors(scenario: Scenario, draws: mc.Draws, method: str) -> mc.Floats:
    """Where coefficients differ among clusters, the target is conditional logit's mean."""
    truth = draws["clogit"][:, 0].mean(axis=0) if scenario.clusters else scenario.truth[::2]
    return draws[method][:, 0] - truth


def _covers(scenario: Scenario, draws: mc.Draws, method: str) -> mc.Floats | None:
    if method not in draws:
        return None
    return 1.0 * (np.abs(_errors(scenario, draws, method)) <= 1.959964 * draws[method][:, 1])


def _cells(scenario: Scenario, draws: mc.Draws, j: int) -> Iterator[str]:
    for method in METHODS:
        if (covers := _covers(scenario, draws, method)) is None:
            yield ""
        else:
            errors = _errors(scenario, draws, method)[:, j]
            yield _cell(errors, draws["clogit"][:, 0, j], covers[:, j], digits=2)


def _risk_cells(scenario: Scenario, draws: mc.Draws) -> Iterator[str]:
    truth = -np.expm1(-scenario.rate * HORIZON * np.exp(sum(scenario.truth)))
    for method in METHODS:
        if method not in draws:
            yield ""
        else:
            risk, lower, upper = draws[method, "risk"].T
            covers = (lower <= truth) & (truth <= upper)
            yield _cell(risk - truth, draws["clogit", "risk"][:, 0], covers, digits=3)


def _cell(errors: mc.Floats, rival: mc.Floats, covers: Any, digits: int) -> str:
    return f"{errors.var() / rival.var():.2f}, {errors.mean():+.{digits}f}, {covers.mean():.0%}"
