"""The wide form of adaptive borrowing, against KL with a penalty, on 300 columns."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.designs import (
    DESIGNS,
    Study,
    lender_of,
    model_of,
    simulate,
    squared_error,
)
from klncc.models import Model

REPLICATES = 30
COLUMNS, EVENTS = 300, 150
EFFECTS = np.arange(0, COLUMNS, 20)  # the columns that have one
SHARED = 200  # the columns of a lender that lacks the rest
LAMBDAS = np.geomspace(0.12, 0.003, 12)
ETAS = (0, 0.25, 1, 4, 16)
STRENGTHS = {"right": 1, "half strength": 0.5}
PARTS = (
    "the wide form",
    "the same, with the best λ in hindsight",
    "the lender times its fitted slope",
    "the lender times the best slope in hindsight",
    "the lender as it is",
)


def run(replicates: int) -> Iterator[str]:
    draws = [mc.repeat(partial(_errors, design), replicates) for design in DESIGNS]
    yield mc.table(
        [
            "lender",
            *(f"{d}: {m}" for d in DESIGNS for m in ("tuned KL", "wide form", "their ratio")),
        ],
        ([name, *(cell for d in draws for cell in _cells(*d[name].T))] for name in draws[0]),
    )
    parts = [mc.repeat(partial(_parts, design), replicates) for design in DESIGNS]
    yield mc.table(
        ["over tuned KL, at the default grids", *(f"{d}: {n}" for d in DESIGNS for n in STRENGTHS)],
        (
            [part, *(mc.mean_ratio(*p[name][:, [k + 1, 0]].T) for p in parts for name in STRENGTHS)]
            for k, part in enumerate(PARTS)
        ),
    )


def _cells(own: mc.Floats, kl: mc.Floats, wide: mc.Floats) -> list[str]:
    return [mc.mean_ratio(kl, own), mc.mean_ratio(wide, own), mc.mean_ratio(wide, kl)]


def _target(design: str, seed: int) -> tuple[Study, np.random.Generator]:
    rng, truth = np.random.default_rng([seed, 1]), np.zeros(COLUMNS)
    truth[EFFECTS] = rng.uniform(0.2, 0.45, len(EFFECTS)) * rng.choice([-1, 1], len(EFFECTS))
    return simulate(design, EVENTS, truth, seed), rng


def _parts(design: str, seed: int) -> dict[str, list[float]]:
    """Tuned KL's error, and then those of `PARTS`."""
    study, _ = _target(design, seed)
    model, truth, errors = model_of(study), study.coef, {}
    for name, strength in STRENGTHS.items():
        lent = _tuned(model_of(lender_of(study, strength, seed)), LAMBDAS / 3, alpha=1)
        options: dict[str, Any] = {"external": klncc.External(lent), "alpha": 0.9, "lam": "auto"}
        kl, wide = (_tuned(model, **options, eta=eta) for eta in ("auto", "adaptive"))
        path = model.fit_path(**options, eta="adaptive").coef
        luckiest = min(
            (coef for _, coef in path.iterrows()), key=partial(squared_error, truth=truth)
        )
        found = kl, wide, luckiest, path.iloc[0], lent * (lent @ truth) / (lent @ lent), lent
        errors[name] = [squared_error(coef, truth) for coef in found]
    return errors


def _errors(design: str, seed: int) -> dict[str, list[float]]:
    study, rng = _target(design, seed)
    model, right, half = model_of(study), lender_of(study, 1, seed), lender_of(study, 0.5, seed)
    lent, weak, reduced = (
        _tuned(lender, LAMBDAS / 3, alpha=1)
        for lender in (model_of(right), model_of(half), model_of(right, study.columns[:SHARED]))
    )
    lenders = {
        "right": lent,
        "half strength": weak,
        "3 signs wrong": lent.mask(np.isin(range(COLUMNS), EFFECTS[:3]), -lent),
        "every sign wrong": -lent,
        "unrelated": pd.Series(rng.permutation(lent.to_numpy()), lent.index),
        f"lacks {COLUMNS - SHARED} columns": reduced,
    }

    def error(**options: Any) -> float:
        return squared_error(_tuned(model, LAMBDAS, alpha=0.9, **options), study.coef)

    own = error()
    return {
        name: [own, *(error(external=klncc.External(coef), eta=eta) for eta in (ETAS, "adaptive"))]
        for name, coef in lenders.items()
    }


def _tuned(model: Model, lam: Any, **options: Any) -> pd.Series:
    return model.fit_cv(lam=lam, repeats=1, **options).best.coef
