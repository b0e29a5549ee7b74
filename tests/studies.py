"""Small untidy studies of every design, as the reference and as klncc take them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

import klncc
from tests.reference import Data

MATCHED = ["pairs", "sets", "exact", "sets-efron", "sets-breslow"]
COHORTS = ["cohort", "efron", "breslow"]
DESIGNS = MATCHED + COHORTS
# One for each likelihood in the core.
KERNELS = ["sets", "exact", "efron"]


def simulate(design, seed=0, columns=4, rows=120):
    """Shuffled rows, and columns x0, x1, ... that are correlated and in different units.

    "pairs" and "cohort" are plain. The others have weights and offsets, sets of mixed sizes or
    strata, and (but for "sets") tied cases. "efron" and "breslow" also have late entry.
    """
    rng = np.random.default_rng([seed, DESIGNS.index(design)])
    z = rng.normal(size=(rows, columns)) + 0.6 * rng.normal(size=(rows, 1))
    z[:, 1::3] = z[:, 1::3] > 0.3
    risk = z[:, :4] @ np.array([0.6, -0.7, 0.0, 0.3])[:columns]
    X = pd.DataFrame(z * np.resize([1.0, 1.0, 10.0, 0.2], columns)).add_prefix("x")
    data = (_matched if design in MATCHED else _cohort)(design, X, risk, rng)
    return take(data, rng.permutation(rows))


def _matched(design, X, risk, rng):
    rows = len(X)
    sizes = np.full(rows, 2) if design == "pairs" else rng.integers(2, 7, rows)
    sets = np.repeat(np.arange(rows), sizes)[:rows]
    rank = pd.Series(risk + rng.gumbel(size=rows)).groupby(sets).rank(ascending=False).to_numpy()
    cases = 1 if design in ("pairs", "sets") else rng.integers(1, np.minimum(sizes, 4))[sets]
    data = Data(X, (rank <= cases).astype(int), sets, ties=design.partition("-")[2] or "exact")
    if design == "pairs":
        return data
    return replace(data, weights=rng.integers(1, 4, rows)[sets], offset=rng.normal(0, 0.3, rows))


def _cohort(design, X, risk, rng):
    rows = len(X)
    time, event = rng.exponential(np.exp(-risk)), (rng.random(rows) < 0.6).astype(int)
    if design == "cohort":
        return Data(X, event, time=time, ties="efron")
    time = np.ceil(4 * np.minimum(time, 3))
    entry = np.floor(time * rng.random(rows)) * (rng.random(rows) < 0.5)
    weights, offset = rng.integers(1, 4, rows), rng.normal(0, 0.3, rows)
    return Data(X, event, rng.integers(3, size=rows), time, entry, weights, offset, design)


def without_entry(seed, times, ties="efron"):
    """A cohort in three strata with so many distinct times. Odd seeds have weights."""
    data, rng = simulate("efron", seed, rows=700), np.random.default_rng(seed)
    time, weights = rng.integers(1, times + 1, 700), data.weights if seed % 2 else None
    return replace(data, time=time, entry=None, weights=weights, ties=ties)


def take(data, rows):
    names = ("event", "strata", "time", "entry", "weights", "offset")
    taken = {name: getattr(data, name)[rows] for name in names if getattr(data, name) is not None}
    return replace(data, X=data.X.iloc[rows].reset_index(drop=True), **taken)


def only(data, *names):
    return replace(data, X=data.X[list(names)])


def with_columns(data, **columns):
    return replace(data, X=data.X.assign(**columns))


def model_of(data, sparse=False, **options):
    X = csc_array(data.X.to_numpy()) if sparse else data.X
    options = {"weights": data.weights, "offset": data.offset, "ties": data.ties, **options}
    if data.time is None:
        return klncc.ConditionalLogit(X, data.event, data.strata, **options)
    return klncc.CoxModel(X, data.time, data.event, data.entry, data.strata, **options)


def external_of(model):
    given = ("coef", "cov", "score", "covers", "absent", "method")
    return klncc.External(**{name: getattr(model, name) for name in given})


def assert_optimal(coef, problem, tol=1e-6):
    assert problem.residual(np.nan_to_num(np.asarray(coef, float))) <= tol


def close(actual, expected, tol=1e-8):
    np.testing.assert_allclose(np.asarray(actual, float), expected, rtol=tol, atol=tol)
