"""Every way of borrowing, on the same targets and lenders."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.designs import (
    LENDER_RATIO,
    TRUTH,
    model_of,
    published,
    small_matched,
    squared_error,
)
from klncc import datasets
from klncc.models import Model

REPLICATES = 100
LENDERS = {
    "same effects": TRUTH,
    "half strength": TRUTH / 2,
    "1.5 strength": TRUTH * 1.5,
    "one sign differs": np.r_[-TRUTH[0], TRUTH[1:]],
    "all signs differ": -TRUTH,
}
LAMBDAS = np.geomspace(0.03, 0.00003, 13)


def run(replicates: int) -> Iterator[str]:
    draws = mc.repeat(_errors, replicates)
    internal = draws.pop("internal")
    yield mc.table(
        ["method", *LENDERS],
        (
            [method, *(mc.mean_ratio(column, internal) for column in errors.T)]
            for method, errors in draws.items()
        ),
    )


def _errors(seed: int) -> dict[str, object]:
    study = small_matched(seed)
    model = model_of(study)
    size, stream = LENDER_RATIO * int(study.case.sum()), np.random.SeedSequence([seed, 1])
    lenders = [datasets.simulate_matched(size, coef=c, seed=stream) for c in LENDERS.values()]
    estimates = [_borrowed(model, model_of(lender)) for lender in lenders]
    ridge = model.fit_cv(lam="auto", alpha=0, repeats=1).best
    return {
        "internal": squared_error(model.fit().coef),
        "ridge, no borrowing": [squared_error(ridge.coef)] * len(LENDERS),
        **{method: [squared_error(e[method]) for e in estimates] for method in estimates[0]},
    }


def _borrowed(model: Model, lender: Model) -> dict[str, pd.Series]:
    fit = lender.fit()
    deviating = klncc.Sources([lender], "pooled", deviation=10.0)
    options = {
        "KL": {"external": fit},
        "l2": {"external": published(fit, method="l2")},
        "Mahalanobis": {"external": published(fit, method="mahalanobis")},
        "sources": {"sources": [lender]},
        "sources with deviations": {"sources": deviating, "tau": 0, "lam": LAMBDAS},
    }
    tasks = klncc.MultiTask({"target": model, "lender": lender})
    return {
        "adaptive": model.fit(external=fit).coef,
        **{name: model.fit_cv(**given, repeats=1).best.coef for name, given in options.items()},
        "multitask": tasks.fit_cv(lam=LAMBDAS, repeats=1).best.coef["target"],
    }
