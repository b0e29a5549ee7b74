"""The adaptive estimate from a lender that gives less, or gives it on the wrong scale."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.designs import (
    DESIGNS,
    TRUTH,
    Study,
    covered_and_width,
    lender_of,
    model_of,
    redrawn,
    simulate,
    squared_error,
)

REPLICATES = 300
LIMIT_EVENTS = 100_000


def run(replicates: int) -> Iterator[str]:
    draws = []
    for design in DESIGNS:
        # A model that is not the true one estimates its own large-sample limit.
        large = _misspecified(simulate(design, LIMIT_EVENTS, TRUTH, [0, 1]), [0, 2])
        limits = {name: model_of(study).fit().coef for name, (study, _) in large.items()}
        draws.append(mc.repeat(partial(_results, design, limits), replicates))
    yield mc.table(
        ["the lender gives", *(f"{d}: {m}" for d in DESIGNS for m in ("error", "covered, %"))],
        ([name, *(cell for d in draws for cell in _cells(d[name]))] for name in draws[0]),
    )


def _cells(values: mc.Floats) -> list[str]:
    return [mc.mean_ratio(values[:, 0], values[:, 1]), mc.percent(values[:, 2])]


def _misspecified(study: Study, seed: list[int]) -> dict[str, tuple[Study, mc.Floats]]:
    """Studies with their true scores, which the target's linear model cannot match."""
    X, omitted = study.X, np.random.default_rng([*seed, 1]).standard_normal(len(study.X))
    scores = {
        "nonlinear truth": X @ TRUTH + 0.5 * (np.abs(X[:, 0]) - 0.8) + 0.3 * X[:, 1] * X[:, 4],
        "omitted predictor": X @ TRUTH + 2 * omitted,
    }
    return {name: (redrawn(study, X, score, seed), score) for name, score in scores.items()}


def _results(design: str, limits: dict[str, Any], seed: int) -> dict[str, list[float]]:
    study = simulate(design, 100, TRUTH, seed)
    lent = model_of(lender_of(study, 1, seed)).fit()
    score, as_score = study.X @ lent.coef.to_numpy(), partial(klncc.External, covers="all")
    units = np.r_[100, np.ones(7)]
    externals = {
        "coefficients and covariance": klncc.External(lent.coef, lent.cov),
        "coefficients and standard errors": klncc.External(lent.coef, np.diag(lent.se**2)),
        "coefficients, or a linear score": klncc.External(lent.coef),
        "the score times 10, as points": as_score(score=10 * score),
        "the score's percentile": as_score(score=100 * rankdata(score) / len(score)),
        "a risk of about 5%, in percent": as_score(score=100 * expit(score - 3)),
        "that risk as a probability": as_score(score=expit(score - 3)),
        "one coefficient 12 times too large": klncc.External(lent.coef * np.r_[12, np.ones(7)]),
        "one and its error 100 times too large": klncc.External(
            lent.coef * units, lent.cov * np.outer(units, units)
        ),
    }
    results = _measured(study, externals, TRUTH)
    for name, (other, score) in _misspecified(study, [seed, 3]).items():
        lenders = {f"{name}: no lender": None, f"{name}: the true score": as_score(score=score)}
        results |= _measured(other, lenders, limits[name].to_numpy())
    return results


def _measured(
    study: Study, externals: Mapping[str, klncc.External | None], truth: mc.Floats
) -> dict[str, list[float]]:
    model = model_of(study)
    own = squared_error(model.fit().coef, truth)
    fits = {name: model.fit(external=external) for name, external in externals.items()}
    return {
        name: [squared_error(fit.coef, truth), own, covered_and_width(fit, truth)[0].mean()]
        for name, fit in fits.items()
    }
