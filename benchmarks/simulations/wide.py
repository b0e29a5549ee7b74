"""The wide form of adaptive borrowing, against KL with a penalty, on 300 columns."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.designs import DESIGNS, lender_of, model_of, simulate, squared_error
from klncc.models import Model

REPLICATES = 30
COLUMNS, EVENTS, SPACING = 300, 150, 20
SHARED = 200  # the columns of a lender that lacks the rest
LAMBDAS = np.geomspace(0.12, 0.003, 12)
ETAS = (0, 0.25, 1, 4, 16)


def run(replicates: int) -> Iterator[str]:
    draws = [mc.repeat(partial(_errors, design), replicates) for design in DESIGNS]
    yield mc.table(
        [
            "lender",
            *(f"{d}: {m}" for d in DESIGNS for m in ("tuned KL", "wide form", "their ratio")),
        ],
        ([name, *(cell for d in draws for cell in _cells(*d[name].T))] for name in draws[0]),
    )


def _cells(own: mc.Floats, kl: mc.Floats, wide: mc.Floats) -> list[str]:
    return [mc.mean_ratio(kl, own), mc.mean_ratio(wide, own), mc.mean_ratio(wide, kl)]


def _errors(design: str, seed: int) -> dict[str, list[float]]:
    rng, truth = np.random.default_rng([seed, 1]), np.zeros(COLUMNS)
    effects = np.arange(0, COLUMNS, SPACING)
    truth[effects] = rng.uniform(0.2, 0.45, len(effects)) * rng.choice([-1, 1], len(effects))
    study = simulate(design, EVENTS, truth, seed)
    model, right, half = model_of(study), lender_of(study, 1, seed), lender_of(study, 0.5, seed)
    lent, weak, reduced = (
        _tuned(lender, LAMBDAS / 3, alpha=1)
        for lender in (model_of(right), model_of(half), model_of(right, study.columns[:SHARED]))
    )
    lenders = {
        "right": lent,
        "half strength": weak,
        "3 signs wrong": lent.mask(np.isin(range(COLUMNS), effects[:3]), -lent),
        "every sign wrong": -lent,
        "unrelated": pd.Series(rng.permutation(lent.to_numpy()), lent.index),
        f"lacks {COLUMNS - SHARED} columns": reduced,
    }

    def error(**options: Any) -> float:
        return squared_error(_tuned(model, LAMBDAS, alpha=0.9, **options), truth)

    own = error()
    return {
        name: [own, *(error(external=klncc.External(coef), eta=eta) for eta in (ETAS, "adaptive"))]
        for name, coef in lenders.items()
    }


def _tuned(model: Model, lam: mc.Floats, **options: Any) -> pd.Series:
    return model.fit_cv(lam=lam, repeats=1, **options).best.coef
