"""How the core stores a matrix, and how many lanes it works on, must never show in a result."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import klncc
from tests.reference import Data, objective
from tests.studies import assert_optimal, close, model_of, simulate, take, without_entry


def single_cases(sizes, columns, idle=0):
    """The case may be any row of its set. The first `idle` sets have none."""
    rng = np.random.default_rng(columns)
    sets = np.repeat(np.arange(len(sizes)), sizes)
    event = np.zeros(len(sets), dtype=int)
    event[(np.cumsum(sizes) - 1 - rng.integers(sizes))[idle:]] = 1
    X = pd.DataFrame(rng.normal(size=(len(sets), columns)) + sets[:, None]).add_prefix("x")
    weights, offset = rng.integers(1, 4, len(sizes))[sets], rng.normal(size=len(sets))
    return Data(X, event, sets, weights=weights, offset=offset)


SIZES = {
    "pairs": [2] * 70,
    "across tiles": [31, 32, 5, 29, 2, 32, 30, 7, 1, 3],
    "one too large to anchor at its case": [3, 33, 4, 80, 2],
    "several segments": [4] * 1500,
}


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("columns", [3, 8, 13, 35])
@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_sets_with_one_case(sizes, columns, order):
    data = single_cases(sizes, columns, idle=columns % 2)
    X, beta = np.array(data.X, order=order), np.resize([0.4, -0.3, 0.1], columns)
    study = klncc.ConditionalLogit(X, data.event, data.strata, data.weights, data.offset)._study
    close(study.matrix(), X, 1e-12)
    close(study.loglik(beta), data.loglik(beta), 1e-9)
    close(-study.gradient(beta), data.score(beta), 1e-6)
    close(study.information(beta, np.arange(columns)), data.information(beta), 1e-8)
    rows = np.flatnonzero(data.strata != 1)
    close(study.take(rows).matrix(), X[rows], 1e-12)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("sets", [1001, 1024])
def test_a_matrix_too_large_for_the_cache_is_given_back(sets, order):
    data = single_cases([2] * sets, 123)
    X = np.array(data.X, order=order)
    close(klncc.ConditionalLogit(X, data.event, data.strata)._study.matrix(), X, 1e-12)


@pytest.mark.parametrize("dtype", ["i1", "u2", "f4", "i4", "i8"])
@pytest.mark.parametrize("columns", [5, 16, 35])
@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_narrow_numbers_are_given_back_with_every_digit(sizes, columns, dtype):
    data = single_cases(sizes, columns)
    X = np.random.default_rng(0).integers(2**30, size=data.X.shape).astype(dtype)
    study = klncc.ConditionalLogit(X, data.event, data.strata)._study
    rows = np.flatnonzero(data.strata != 1)
    np.testing.assert_array_equal(study.matrix(), X)
    np.testing.assert_array_equal(study.take(rows).matrix(), X[rows])


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("columns", [20, 50, 128, 131])
@pytest.mark.parametrize("seed", range(2))
def test_thirty_copies_of_a_cohort_have_thirty_times_its_information(seed, columns, ties):
    X = pd.DataFrame(np.random.default_rng(seed).normal(size=(700, columns))).add_prefix("x")
    data = replace(without_entry(seed, 40, ties), X=X)
    copies, beta = take(data, np.tile(np.arange(700), 30)), np.resize([0.1, -0.2], columns)
    if ties == "efron":  # Its rule counts the tied rows, so each copy needs strata of its own.
        copies = replace(copies, strata=copies.strata + 3 * np.repeat(np.arange(30), 700))
    information = model_of(copies)._study.information(beta, np.arange(columns))
    close(information / 30, data.information(beta), 1e-10)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_indicators_that_fill_some_sets(weighted, shuffled):
    data, rng = single_cases([2, 3, 5] * 100, 6), np.random.default_rng(0)
    ones = (rng.random(data.X.shape) < 0.1) | (rng.random((300, 6)) < 0.2)[data.strata]
    ones[:, :2] &= data.event[:, None] == np.arange(2)  # These two fill no set.
    data = replace(data, X=data.X * 0 + ones * [1, -2.5, 1, 1, 3, -1])
    data = data if weighted else replace(data, weights=None)
    data = take(data, rng.permutation(1000)) if shuffled else data
    model = model_of(data, sparse=True)
    close(model._study.matrix().toarray(), data.X)
    assert_optimal(model.fit(lam=0.01).coef, objective(data, lam=0.01))


@pytest.mark.parametrize("design", ["sets", "efron"])
def test_a_sparse_model_keeps_its_own_exact_copy(design):
    data = simulate(design, columns=6)
    X = data.X.to_numpy() * (np.random.default_rng(0).random((120, 6)) < 0.3)
    X[:, 0] = (2000 + data.X["x0"]) * (data.strata % 2)  # Anchored in the groups that it fills.
    given = sparse.csc_array(X)
    if design == "sets":
        model = klncc.ConditionalLogit(given, data.event, data.strata)
    else:
        model = klncc.CoxModel(given, data.time, data.event, strata=data.strata)
    given.data[:], given.indices[:] = 7, 0
    np.testing.assert_array_equal(model._study.matrix().toarray(), X)
    beta = np.array([0.5, 0, -1, 0, 0, 2])
    close(model._study.times(beta), X @ beta, 1e-13)


@pytest.mark.parametrize("points", [3, 7, 9, 12, 13, 28])
@pytest.mark.parametrize(("design", "columns"), [("sets", 27), ("cohort", 27), ("pairs", 200)])
def test_every_point_of_a_batch_of_any_width(design, columns, points):
    data = simulate(design, columns=columns, rows=300)
    path = model_of(data).fit_path(lam=np.geomspace(0.03, 0.012, points))
    assert len(path) == points
    for fit in path:
        assert_optimal(fit.coef, objective(data, lam=fit.lam))


@pytest.mark.parametrize("design", ["pairs", "cohort"])
def test_sparse_indicators_beside_other_columns(design):
    data, rng = simulate(design, columns=700, rows=600), np.random.default_rng(0)
    values = np.where(np.arange(700) % 3, rng.choice([1, -2.5], 700), data.X)
    data = replace(data, X=data.X * 0 + values * (rng.random(values.shape) < 0.08))
    model = model_of(data, sparse=True)
    path = model.fit_path(lam=np.geomspace(0.05, 0.008, 21))
    assert np.count_nonzero(path[-1].coef) > 120
    for fit in (path[4], path[-1], model.fit(lam=0.008)):
        assert_optimal(fit.coef, objective(data, lam=fit.lam))


@pytest.mark.parametrize("seed", range(4))
def test_a_weak_lasso_that_all_but_fits_every_event(seed):
    data = simulate("cohort", seed, columns=400, rows=60)
    fit = model_of(data).fit(lam=1e-3)
    assert fit.converged
    assert_optimal(fit.coef, objective(data, lam=1e-3))
