"""A scan's p-values when no marker has an effect: how often they fall below small levels."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.stats import chi2

import klncc
from benchmarks.simulations import montecarlo as mc
from klncc import datasets

REPLICATES = 50
MARKERS = 10_000  # in each replicate
ROWS = 900
LEVELS = (1e-2, 1e-4)
TESTS = ("lr", "wald", "score")
COEF = [0.5, -0.5, 0.3, -0.3, 0.2, 0.0]

Model = klncc.ConditionalLogit | klncc.CoxModel


def _matched(seed: int) -> tuple[Model, mc.Floats]:
    study = datasets.simulate_matched(ROWS // 3, controls=2, coef=COEF, seed=seed)
    return klncc.ConditionalLogit(study.X, study.case, study.sets), study.X


def _cohort(seed: int, censoring: float, cluster_size: int = 0) -> tuple[Model, mc.Floats]:
    study = datasets.simulate_cohort(ROWS, censoring=censoring, coef=COEF, seed=seed)
    cluster = np.arange(ROWS) // cluster_size if cluster_size else None
    return klncc.CoxModel(study.X, study.time, study.event, cluster=cluster), study.X


def _normal(rng: np.random.Generator, X: mc.Floats) -> mc.Floats:
    """They go with a covariate that has an effect, so only an adjusted test is valid."""
    return rng.standard_normal((ROWS, MARKERS), np.float32) + X[:, :1].astype(np.float32) / 2


def _uniform(rng: np.random.Generator) -> mc.Floats:
    return rng.random((ROWS, MARKERS), np.float32)


DESIGNS = {
    "300 sets of 1:2": _matched,
    "cohort, 450 events": partial(_cohort, censoring=0.5),
    "cohort, 90 events": partial(_cohort, censoring=0.9),
    "450 events, 300 clusters": partial(_cohort, censoring=0.5, cluster_size=3),
}
KINDS: dict[str, Callable[[np.random.Generator, mc.Floats], mc.Floats]] = {
    "normal": _normal,
    "normal, 10% missing": lambda rng, X: np.where(_uniform(rng) < 0.1, np.nan, _normal(rng, X)),
    "log-normal": lambda rng, X: np.exp(_normal(rng, X)),
    "binary, 2% ones": lambda rng, _: _uniform(rng) < 0.02,
}


def run(replicates: int) -> Iterator[str]:
    rows = []
    for design in DESIGNS:
        for kind in KINDS:
            draws = mc.repeat(partial(_rejections, design, kind), replicates)
            keys = [(test, level) for test in TESTS for level in LEVELS]
            cells = [mc.mean(draws[key], 2) if key in draws else "" for key in keys]
            rows.append([design, kind, *cells])
    header = [f"{test}, {level:g}" for test in TESTS for level in LEVELS]
    yield mc.table(["design", "markers", *header], rows)


def _rejections(design: str, kind: str, seed: int) -> dict[tuple[str, float], float]:
    """The share of the markers that each test rejects, as a multiple of its level."""
    model, X = DESIGNS[design](seed)
    markers = KINDS[kind](np.random.default_rng([seed, 1]), X)
    fits = model.scan(markers)
    p_values = {
        "wald": chi2.sf((fits.estimate / fits.se) ** 2, 1),  # spares a second scan
        fits.attrs["test"]: fits.p_value,
        "score": model.scan(markers, test="score").p_value,
    }
    return {
        (test, level): np.mean(p < level) / level
        for test, p in p_values.items()
        for level in LEVELS
    }
