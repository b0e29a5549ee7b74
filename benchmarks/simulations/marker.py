"""A strong new marker that the lender lacks, under every method."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.designs import (
    DESIGNS,
    LENDER_RATIO,
    Study,
    covered_and_width,
    lender_of,
    model_of,
    own_fit,
    published,
    redrawn,
    simulate,
)
from klncc.models import Model

REPLICATES = 500
COEF = np.array([0.5, 1.5])
COLUMNS = ["known", "marker"]
CARRIERS, VARIANT = 0.02, -1.5  # a protective variant, of which most targets have no case
OWN = "no borrowing"


def run(replicates: int) -> Iterator[str]:
    for design in DESIGNS:
        draws = mc.repeat(partial(_estimates, design), replicates)
        means = [*COLUMNS, *(f"zero: {column}" for column in COLUMNS)]
        intervals = (f"{kind}: {m}" for kind in ("default", "exchangeable") for m in ("%", "width"))
        yield mc.table(
            [design, *means, *intervals, "exchangeable, marker: %"],
            ([name, *_cells(values, draws[OWN])] for name, values in draws.items()),
        )
    separated = [mc.repeat(partial(_separated, d), max(replicates // 2, 2)) for d in DESIGNS]
    yield mc.table(
        ["with a rare variant", *(f"{d}: {c}" for d in DESIGNS for c in (*COLUMNS, "finite, %"))],
        ([name, *(c for d in separated for c in _finite_cells(d[name]))] for name in separated[0]),
    )


def _finite_cells(values: mc.Floats) -> list[str]:
    return [mc.mean(values[:, 0]), mc.mean(values[:, 1]), mc.percent(values[:, 2])]


def _cells(values: mc.Floats, own: mc.Floats) -> list[str]:
    """The second axis has the two rules' estimates, then each kind's coverage and width."""
    cells = [*map(mc.mean, values[:, :2].reshape(len(values), -1).T)]
    for k in (2, 4):
        cells += [mc.percent(values[:, k, 0]), mc.mean(values[:, k + 1, 0] / own[:, k + 1, 0], 2)]
    return [*cells, mc.percent(values[:, 4, 1])]


def _methods(source: Model, reduced: klncc.Fit, absent: Any) -> dict[str, dict[str, Any]]:
    def by(method: str, eta: object) -> dict[str, Any]:
        return {"external": published(reduced, method=method, absent=absent), "eta": eta}

    return {
        "adaptive": by("kl", "adaptive"),
        "KL, η = 4": by("kl", 4),
        "l2, η = 1": by("l2", 1),
        "Mahalanobis, η = 1": by("mahalanobis", 1),
        "source, τ = 0": {"sources": klncc.Sources([source], absent=absent), "tau": 0},
    }


def _estimates(design: str, seed: int) -> dict[str, list[Any]]:
    study = simulate(design, 400, COEF, seed)
    model, source = model_of(study, COLUMNS), model_of(lender_of(study, 1.0, seed), ["known"])
    reduced, results = source.fit(), {}
    adjusted, zero = (_methods(source, reduced, absent) for absent in ("auto", "zero"))
    for name in (OWN, *adjusted):
        fit, narrow = (
            model.fit(**adjusted.get(name, {}), cov_type=kind)
            for kind in ("bias-aware", "exchangeable")
        )
        intervals = *covered_and_width(fit, COEF), *covered_and_width(narrow, COEF)
        results[name] = [fit.coef, model.fit(**zero.get(name, {})).coef, *intervals]
    return results


def _separated(design: str, seed: int) -> dict[str, Any]:
    model = model_of(_with_variant(design, 100, [seed, 1]), [*COLUMNS, "variant"])
    lender = _with_variant(design, LENDER_RATIO * 100, [seed, 2])
    source = model_of(replace(lender, X=lender.X[:, [0, 2]]), ["known", "variant"])
    methods = _methods(source, own_fit(source), "auto")
    fits = {name: model.fit(**given) for name, given in {OWN: {}, **methods}.items()}
    return {name: [*fit.coef[COLUMNS], fit.converged] for name, fit in fits.items()}


def _with_variant(design: str, events: int, seed: list[int]) -> Study:
    study = simulate(design, events, COEF, seed)
    X = np.c_[study.X, np.random.default_rng([*seed, 1]).random(len(study.X)) < CARRIERS]
    return redrawn(study, X, X @ np.r_[COEF, VARIANT], [*seed, 2])
