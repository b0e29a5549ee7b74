"""The targets and lenders that the studies share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import klncc
from benchmarks.simulations.montecarlo import Floats
from klncc import datasets
from klncc.models import Model

Study = datasets.MatchedStudy | datasets.Cohort

TRUTH = np.array([0.5, -0.5, 0.4, -0.4, 0.3, -0.3, 0.2, 0.0])
LENDER_RATIO = 10  # a lender's size over its target's
# A lender's coefficients, as a multiple of the target's.
AGREEMENT = {"right": 1.0, "half-strength": 0.5, "sign-flipped": -1.0}
DESIGNS = ("matched sets", "cohort")


def simulate(design: str, events: int, coef: Floats, seed: Any) -> Study:
    """Sets of 1:4, or a cohort that has as many events on average."""
    stream = np.random.SeedSequence(seed)
    if design == "cohort":
        return datasets.simulate_cohort(2 * events, coef=coef, seed=stream)
    return datasets.simulate_matched(events, coef=coef, seed=stream)


def small_matched(seed: int) -> datasets.MatchedStudy:
    return datasets.simulate_matched(100, coef=TRUTH, seed=seed)


def redrawn(study: Study, X: Floats, linear: Floats, seed: Any, waits: Any = None) -> Study:
    """The study with other columns, and outcomes at the rates exp(linear).

    Each row waits an exponential time, `waits` at rate 1. A set's case is its first row to fail.
    """
    rng = np.random.default_rng(seed)
    time = (rng.exponential(size=len(X)) if waits is None else waits) / np.exp(linear)
    if isinstance(study, datasets.Cohort):
        end = rng.exponential(size=len(X))
        return replace(study, X=X, time=np.minimum(time, end), event=(time < end).astype(int))
    by_set = time.reshape(study.case.sum(), -1)
    return replace(study, X=X, case=(by_set == by_set.min(1, keepdims=True)).ravel().astype(int))


def model_of(study: Study, names: Sequence[str] | None = None, **options: Any) -> Model:
    """Given `names`, the model has only that many of the leading columns, under those names."""
    X = study.X if names is None else pd.DataFrame(study.X[:, : len(names)], columns=names)
    if isinstance(study, datasets.MatchedStudy):
        return klncc.ConditionalLogit(X, study.case, study.sets, **options)
    return klncc.CoxModel(X, study.time, study.event, strata=study.strata, **options)


def own_fit(model: Model) -> klncc.Fit:
    """The ordinary fit, or Firth's where that is infinite."""
    fit = model.fit()
    return fit if fit.converged else model.fit(firth=True)


def lender_of(study: Study, scale: float, seed: int) -> Study:
    """A larger, independent study of the same design, with `scale` times its coefficients."""
    size = study.case.sum() if isinstance(study, datasets.MatchedStudy) else len(study.X)
    return study.source(LENDER_RATIO * int(size), scale, seed=seed)


def published(fit: klncc.Fit, **options: str) -> klncc.External:
    return klncc.External(fit.coef, fit.cov, **options)


def squared_error(coef: pd.Series, truth: Any = TRUTH) -> float:
    return float(np.sum((coef.fillna(0).to_numpy() - truth) ** 2))


def covered_and_width(fit: klncc.Fit, truth: Any = TRUTH) -> list[Any]:
    lower, upper = fit.conf_int().to_numpy().T
    return [(lower <= truth) & (upper >= truth), upper - lower]
