"""Nested case-control samples from the Wilms tumour data, against their whole cohort."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.designs import published
from klncc import datasets

REPLICATES = 1000
MARKER = "histol"  # central histology, which study 3 is taken not to have
KNOWN = "instit + C(stage) + age"
RULES = ("zero", "adjust")
WEIGHTS: dict[str, Any] = {"adaptive": "adaptive", "KL, η = 1": 1, "KL, η = 4": 4}
SETS = 100
DAYS = 3 * 365
CHILDREN = pd.DataFrame(
    {"histol": [1, 1, 2], "instit": [1, 1, 2], "stage": [1, 3, 4], "age": [24, 48, 60]},
    index=[
        "favourable, stage 1, 2 years old",
        "favourable, stage 3, 4 years old",
        "unfavourable, stage 4, 5 years old",
    ],
)


def run(replicates: int) -> Iterator[str]:
    wilms = datasets.load_wilms()
    yield _marker_table(wilms, replicates)
    yield _risk_table(wilms, replicates)


def _marker_table(wilms: pd.DataFrame, replicates: int) -> str:
    target = wilms[wilms["study"] == 4]
    lender = klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {KNOWN}", wilms[wilms["study"] == 3])
    externals = [published(lender.fit(), absent=rule) for rule in RULES]
    # Some samples are separated. Their huge ratios stay in, which is why the table has medians.
    with np.errstate(over="ignore"):
        draws = mc.repeat(partial(_marker_ratios, target, externals), replicates)
    rows = [[name, *map(mc.median, ratios.T)] for name, ratios in draws.items()]
    cohort = _cohort_model(target)
    pooled = [cohort.fit(sources=klncc.Sources([lender], absent=rule), tau=0) for rule in RULES]
    rows.append(["source, τ = 0", *(f"{_ratio(fit):.2f}" for fit in (cohort.fit(), *pooled))])
    return mc.table(["lender", "the target's own fit", *RULES], rows)


def _marker_ratios(
    cohort: pd.DataFrame, externals: list[klncc.External], seed: int
) -> dict[str, list[float]]:
    model = _sample_model(cohort, seed, case_fraction=SETS / cohort["rel"].sum())
    own = _ratio(model.fit())
    return {
        name: [own, *(_ratio(model.fit(external=external, eta=eta)) for external in externals)]
        for name, eta in WEIGHTS.items()
    }


def _risk_table(wilms: pd.DataFrame, replicates: int) -> str:
    whole = _risks(_cohort_model(wilms).fit())
    draws = mc.repeat(lambda seed: _risks(_sample_model(wilms, seed).fit()), replicates)
    return mc.table(
        ["3-year risk of relapse", "cohort", "mean of the samples", "difference, %"],
        (
            [child, f"{risk:.4f}", mc.mean(draws[child], 4), mc.percent(draws[child] / risk - 1)]
            for child, risk in whole.items()
        ),
    )


def _cohort_model(cohort: pd.DataFrame) -> klncc.CoxModel:
    return klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {MARKER} + {KNOWN}", cohort)


def _sample_model(cohort: pd.DataFrame, seed: int, **options: Any) -> klncc.ConditionalLogit:
    sample = klncc.sample_ncc(cohort, time="edrel", event="rel", controls=2, seed=seed, **options)
    return klncc.ConditionalLogit.from_formula(
        f"case ~ {MARKER} + {KNOWN} + strata(set)", sample, set_time="set_time", at_risk="at_risk"
    )


def _ratio(fit: klncc.Fit) -> float:
    return float(np.exp(fit.coef[MARKER]))


def _risks(fit: klncc.Fit) -> dict[str, float]:
    return fit.predict_risk(CHILDREN, [DAYS]).iloc[:, 0].to_dict()
