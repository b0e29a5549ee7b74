"""Real cohorts that lend to nested case-control samples of other real cohorts."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.designs import own_fit, published
from klncc import datasets

REPLICATES = 100
SETS = 100
WILMS = "instit + C(stage) + age"
BREAST = (
    "age + meno + I(size > 20) + I(size > 50) + I(grade == 3) + log(nodes) + log1p(pgr)"
    " + log1p(er) + hormon"
)


def run(replicates: int) -> Iterator[str]:
    rows = []
    for name, (lender, lent_terms, target, terms) in _pairs().items():
        external = published(_cox(lent_terms, lender).fit())
        whole = _cox(terms, target).fit()
        draws = mc.repeat(partial(_results, external, target, terms, whole), replicates)
        own, *borrowed = draws["error"].T
        errors = [mc.mean_ratio(each, own) for each in borrowed]
        rows.append(
            [
                name,
                *errors,
                *(mc.mean(gain, 1) for gain in draws["gain"].T),
                mc.mean(draws["width"], 2),
            ]
        )
    methods = ("tuned KL", "adaptive")
    measures = (f"{m}: {method}" for m in ("error", "held out") for method in methods)
    yield mc.table(["lender → target", *measures, "width"], rows)


def _pairs() -> dict[str, tuple[pd.DataFrame, str, pd.DataFrame, str]]:
    wilms = datasets.load_wilms().rename(columns={"edrel": "time", "rel": "event"})
    third, fourth = (wilms[wilms["study"] == k] for k in (3, 4))
    gbsg = datasets.load_gbsg().rename(columns={"rfstime": "time", "status": "event"})
    # The trial took only women with positive nodes, and its outcome is recurrence or death.
    bank = datasets.load_rotterdam().query("nodes > 0")
    bank = bank.assign(
        time=np.where(bank["recur"], bank["rtime"], bank["dtime"]),
        event=bank["recur"] | bank["death"],
        size=bank["size"].map({"<=20": 20, "20-50": 50, ">50": 51}).astype(int),
    )
    full = f"{WILMS} + histol"
    return {
        "Wilms 3 → 4": (third, full, fourth, full),
        "the same, lacking central histology": (third, WILMS, fourth, full),
        "Rotterdam → GBSG": (bank, BREAST, gbsg, BREAST),
        "GBSG → Rotterdam": (gbsg, BREAST, bank, BREAST),
    }


def _cox(terms: str, cohort: pd.DataFrame) -> klncc.CoxModel:
    return klncc.CoxModel.from_formula(f"Surv(time, event) ~ {terms}", cohort)


def _results(
    external: klncc.External, target: pd.DataFrame, terms: str, whole: klncc.Fit, seed: int
) -> dict[str, Any]:
    half = target.sample(frac=0.5, random_state=seed)
    rest, fraction = target.drop(half.index), min(SETS / half["event"].sum(), 1)
    sample = klncc.sample_ncc(
        half, time="time", event="event", controls=4, case_fraction=fraction, seed=seed
    )
    model = klncc.ConditionalLogit.from_formula(f"case ~ {terms} + strata(set)", sample)
    fits = (
        own_fit(model),
        model.fit_cv(external=external, repeats=5).best,
        model.fit(external=external),
    )
    test = _cox(terms, rest)
    held_out = np.array([fit.score(test)["loglik"] for fit in fits]) * 100 / rest["event"].sum()
    own, _, adaptive = (np.diff(fit.conf_int()) for fit in fits)
    return {
        "error": [(((fit.coef - whole.coef) / whole.se) ** 2).sum() for fit in fits],
        "gain": held_out[1:] - held_out[0],
        "width": np.mean(adaptive / own),
    }
