"""The coverage, width and power of 95% intervals after borrowing."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.designs import (
    AGREEMENT,
    DESIGNS,
    TRUTH,
    covered_and_width,
    lender_of,
    model_of,
    published,
    redrawn,
    simulate,
)
from klncc import datasets

REPLICATES = 1000
OWN = "no lender"
POWER = {OWN: OWN, "right": "right, adaptive", "sign-flipped": "sign-flipped, adaptive"}
TESTED = [0, 2, 4, 6, 7]
PERSON = pd.DataFrame([np.sign(TRUTH) / 2], columns=[f"x{j}" for j in range(len(TRUTH))])


def run(replicates: int) -> Iterator[str]:
    draws = [mc.repeat(partial(_draw, design), replicates) for design in DESIGNS]
    for kind in ("default", "exchangeable", "clusters", "risk"):
        measures = ("lowest, %", "mean, %", "width")[kind == "risk" :]
        yield mc.table(
            [kind, *(f"{design}: {measure}" for design in DESIGNS for measure in measures)],
            (
                [
                    name,
                    *(
                        c
                        for d in draws
                        for c in _cells(d[kind, name], d[kind, OWN])[-len(measures) :]
                    ),
                ]
                for group, name in draws[0]
                if group == kind
            ),
        )
    yield mc.table(
        ["power, %", *(f"{coef:g}" for coef in TRUTH[TESTED])],
        (
            [f"{design}, {name}", *map(mc.percent, d["power", name].T)]
            for design, d in zip(DESIGNS, draws, strict=True)
            for name in POWER
        ),
    )


def _cells(values: mc.Floats, own: mc.Floats) -> list[str]:
    covered, width = values[:, 0], values[:, 1]
    return [
        mc.percent(covered[:, np.argmin(covered.mean(axis=0))]),
        mc.percent(covered.mean(axis=1)),
        mc.mean((width / own[:, 1]).mean(axis=1)),
    ]


def _draw(design: str, seed: int) -> dict[tuple[str, str], Any]:
    study = simulate(design, 100, TRUTH, seed)
    model, count = model_of(study), len(AGREEMENT) + 1
    *others, second = (
        model_of(lender_of(study, scale, count * seed + k))
        for k, scale in enumerate([*AGREEMENT.values(), 1])
    )
    sources = dict(zip(AGREEMENT, others, strict=True))
    externals = {name: published(source.fit()) for name, source in sources.items()}
    right, half, flipped = externals.values()
    both = {"a": 1, "b": 1}

    def tuned(**options: Any) -> klncc.Fit:
        # One split costs a twentieth of the default, which pays for enough replicates.
        return model.fit_cv(**options, repeats=1).best

    default = {
        OWN: model.fit(),
        **{f"{name}, adaptive": model.fit(external=each) for name, each in externals.items()},
        "right, η tuned": tuned(external=right),
        "sign-flipped, η tuned": tuned(external=flipped),
        "sign-flipped, η = 4": model.fit(external=flipped, eta=4),
        "two right, η = 1": model.fit(
            external={"a": right, "b": published(second.fit())}, eta=both
        ),
        "right and sign-flipped, η = 1": model.fit(external={"a": right, "b": flipped}, eta=both),
        "right source, τ = 0": model.fit(sources=[sources["right"]], tau=0),
        "sign-flipped source, τ tuned": tuned(
            sources=[sources["sign-flipped"]], tau=[0, 0.9, 0.99, 1]
        ),
    }
    narrow = partial(model.fit, cov_type="exchangeable")
    exchangeable = {
        OWN: default[OWN],
        "right, adaptive": narrow(external=right),
        "half-strength, adaptive": narrow(external=half),
        "right, η = 4": narrow(external=right, eta=4),
        "right, η tuned": narrow(external=right, eta=default["right, η tuned"].eta),
        "half-strength, η = 4": narrow(external=half, eta=4),
        "right source, τ = 0": narrow(sources=[sources["right"]], tau=0),
    }
    groups = {"default": default, "exchangeable": exchangeable}
    groups["clusters"] = _with_each(_clustered(design, seed), externals)
    risk_model, time = (model, 0.2) if design == "cohort" else (_sampled(seed), 0.02)
    return {
        **{(k, n): covered_and_width(fit) for k, fits in groups.items() for n, fit in fits.items()},
        **{("risk", n): _risk(fit, time) for n, fit in _with_each(risk_model, externals).items()},
        **{("power", n): default[k].tidy()["p.value"][TESTED] < 0.05 for n, k in POWER.items()},
    }


def _with_each(model: klncc.models.Model, externals: dict[str, Any]) -> dict[str, klncc.Fit]:
    return {OWN: model.fit()} | {n: model.fit(external=each) for n, each in externals.items()}


def _clustered(design: str, seed: int) -> klncc.models.Model:
    """Each row of the first half has a twin in the second, with correlated columns and waits."""
    study = simulate(design, 200, TRUTH, [seed, 1])
    noise = np.random.default_rng([seed, 2]).standard_normal(len(study.X))
    first, second = np.split(np.c_[study.X, noise], 2)
    both = np.r_[first, 0.8 * first + 0.6 * second]
    X, waits = both[:, :-1], -log_ndtr(both[:, -1])
    unit = study.sets if isinstance(study, datasets.MatchedStudy) else np.arange(len(X))
    cluster = np.tile(unit[: len(first)], 2)
    return model_of(redrawn(study, X, X @ TRUTH, [seed, 3], waits), cluster=cluster)


def _sampled(seed: int) -> klncc.ConditionalLogit:
    cohort = datasets.simulate_cohort(2000, censoring=0.95, coef=TRUTH, seed=seed)
    sample = klncc.sample_ncc(cohort.frame, time="time", event="event", controls=4, seed=seed)
    recorded = sample.filter(["set_time", "at_risk", "case_fraction"])
    return klncc.ConditionalLogit(sample[cohort.columns], sample["case"], sample["set"], **recorded)


def _risk(fit: klncc.Fit, time: float) -> list[list[Any]]:
    """The width is on the scale of the log cumulative hazard, whose baseline rate is 1."""
    lower, upper = (np.log(-np.log1p(-r.iat[0, 0])) for r in fit.risk_interval(PERSON, [time]))
    return [[lower <= np.log(time) + PERSON.iloc[0] @ TRUTH <= upper], [upper - lower]]
