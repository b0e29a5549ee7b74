"""A parent cohort together with lenders, penalties and folds; and the rates of its tests."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.cohorts import FOLLOW_UP, Scenario
from benchmarks.simulations.parent_cohort import METHODS, models

REPLICATES = 100
LENDERS = {"right": 1.0, "half strength": 0.5, "wrong sign": -1.0}
SOME_CASES = Scenario(people=3000, rate=0.13, controls=2, case_fraction=0.3)
SPARSE = {
    "lasso, 20 columns": Scenario(noise=17),
    "lasso, 20 columns, 30% of cases": Scenario(3000, 0.13, 2, 0.3, noise=17),
    "lasso, 200 columns": Scenario(people=2500, rate=0.05, noise=197),
}
TUNING = {"folds": 5, "repeats": 1}


def run(replicates: int) -> Iterator[str]:
    lent = mc.repeat(_with_lenders, replicates)
    alone, rows = lent["clogit", "no lender"][:, 0].mean(), []
    for name in dict.fromkeys(name for _, name in lent):
        means = (lent[method, name].mean(axis=0) for method in METHODS)
        rows.append([name, *(f"{error / alone:.2f}, {covers:.0%}" for error, covers in means)])
    yield mc.table(["30% of cases: squared error, coverage", *METHODS], rows)

    rows = []
    for name, scenario in SPARSE.items():
        errors = mc.repeat(partial(_with_lasso, scenario), replicates)
        rows.append([name, *(mc.mean(errors[m] / errors["clogit"].mean(), 2) for m in METHODS)])
    yield mc.table(["squared error", *METHODS], rows)

    rates = mc.repeat(_alarms, 5 * replicates)
    yield mc.table(["test", "% of studies"], ([k, mc.percent(v)] for k, v in rates.items()))
    scores = mc.repeat(_noise_concordance, replicates)
    yield mc.table(
        ["1,000 noise columns", "concordance"], ([k, mc.mean(v)] for k, v in scores.items())
    )


def _with_lenders(seed: int) -> dict[Any, Any]:
    results, truth = {}, np.array(SOME_CASES.truth)
    for method, model in models(SOME_CASES, seed).items():
        fits = {"no lender": model.fit()}
        for name, scale in LENDERS.items():
            lender = klncc.External(dict(zip(model.columns, scale * truth, strict=True)))
            fits[f"adaptive, {name}"] = model.fit(external=lender)
            fits[f"tuned KL, {name}"] = model.fit_cv(external=lender, **TUNING).best
        for name, fit in fits.items():
            lower, upper = fit.conf_int().to_numpy().T
            covers = (lower <= truth) & (truth <= upper)
            results[method, name] = [((fit.coef - truth) ** 2).sum(), covers.mean()]
    return results


def _with_lasso(scenario: Scenario, seed: int) -> dict[str, float]:
    truth, lam = np.r_[scenario.truth, np.zeros(scenario.noise)], np.geomspace(0.2, 0.001, 20)
    errors = {}
    for method, model in models(scenario, seed).items():
        # λ is for each row, and a weighted row stands for many.
        scaled = lam * (0.1 if method == "weighted" else 1)
        errors[method] = ((model.fit_cv(lam=scaled, **TUNING).best.coef - truth) ** 2).sum()
    return errors


def _alarms(seed: int) -> dict[str, bool]:
    """The samples have lost the column at_risk, which would settle the rule."""
    rng, results = np.random.default_rng(seed), {}
    cohort = Scenario(people=3000, rate=0.05).cohort(rng)
    # Matching on v takes part of the marker's effect out of the cheap columns' scores.
    cohort["v"] = cohort["x"] + 0.3 * cohort["u"]
    for name, caliper, unseen in (
        ("the rule is right", None, ["x"]),
        ("a caliper is left out", {"v": 0.2}, ["x"]),
        ("its column is not in the cohort either", {"v": 0.2}, ["x", "v"]),
    ):
        sample = klncc.sample_ncc(cohort, **FOLLOW_UP, controls=1, caliper=caliper, seed=seed)
        tables = cohort.drop(columns=unseen), sample[["id", "set", "case", "x"]]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                design = klncc.NestedCaseControl(*tables, **FOLLOW_UP, id="id")
                design.model("z1 + z2 + x", "s")
            results[f"alarm when {name}"] = False
        except (klncc.DataError, klncc.DataWarning):
            results[f"alarm when {name}"] = True
    design = Scenario(people=3000, rate=0.05).draw(seed)[2]
    tests = design.model("z1 + z2 + x", "s", method="weighted").fit().test_proportional_hazards()
    results["proportional hazards wrongly rejected at 5%"] = tests.loc["GLOBAL", "p_value"] < 0.05
    return results


def _noise_concordance(seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    cohort = {"time": rng.exponential(size=300), "event": rng.random(300) < 0.3}
    sample = klncc.sample_ncc(cohort, time="time", event="event", controls=3, seed=seed)
    genes = rng.normal(size=(300, 1000))[sample["cohort_row"]]
    results = {}
    for name, person in (("without id", None), ("with id", sample["cohort_row"])):
        model = klncc.ConditionalLogit(genes, sample["case"], sample["set"], id=person)
        cv = model.fit_cv(lam=1.0, alpha=0.0, criterion="concordance", **TUNING)
        results[name] = cv.scores["score"].iloc[0]
    return results
