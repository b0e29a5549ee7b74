"""Columns that are nearly collinear, or in wildly different units."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

import klncc
from klncc.datasets import simulate_matched
from tests.reference import objective
from tests.studies import assert_optimal, close, model_of, simulate, with_columns

CASE, SETS = np.arange(2000) % 4 == 0, np.arange(2000) // 4


def chain(seed, gap):
    """x1 is nearly x0, x2 nearly their difference, and so on: no pivot shows that x3 is lost."""
    X = np.random.default_rng(seed).normal(size=(2000, 8))
    X[:, 1:4] = X[:, :3] + gap * X[:, 1:4]
    return X


def powers(seed, degree):
    return np.random.default_rng(seed).normal(60, 5, (2000, 1)) ** np.arange(1, degree + 1)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("make", "level"), [(chain, 1e-3), (chain, 1e-4), (powers, 8), (powers, 11)]
)
def test_noise_in_nearly_collinear_columns_is_not_separation(make, level, seed):
    X = make(seed, level)
    with pytest.warns(UserWarning, match="estim") as record:
        fit = klncc.ConditionalLogit(X, CASE, SETS).fit()
    assert fit.converged
    assert not any("separation" in str(warning.message) for warning in record)
    kept = X[:, fit.coef.notna()]
    basis = np.linalg.qr(kept - kept.mean(axis=0))[0]
    close(fit.loglik, klncc.ConditionalLogit(basis, CASE, SETS).fit().loglik, 1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_a_path_goes_on_when_its_unpenalised_columns_are_nearly_collinear(seed):
    model = klncc.ConditionalLogit(chain(seed, 1e-3), CASE, SETS)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*estim")
        path = model.fit_path(lam=[0.01, 0.001], penalty_factor=[0] * 5 + [1] * 3)
    assert path.grid["converged"].tolist() == [True, True]


def raw_fit(unit, others=1.0):
    study = simulate_matched(600, columns=40, effects=10, correlation=0.9, seed=1)
    units = np.r_[unit, np.full(39, others)]
    model = klncc.ConditionalLogit(study.X * units, study.case, study.sets)
    fit = model.fit(lam=0.002 * others, standardize=False, penalty_factor=[0] + [1] * 39)
    return fit.coef * units


@pytest.mark.parametrize(
    ("unit", "others"), [(1e4, 1), (3e6, 1), (1e-6, 1), (1e-9, 1e-9), (1e9, 1e9)]
)
def test_the_units_of_an_unpenalised_column_change_no_other_coefficient(unit, others):
    close(raw_fit(unit, others), raw_fit(1), 1e-5)


@pytest.mark.parametrize(("unit", "others"), [(1e12, 1), (1e-8, 1), (1e-17, 1e-17)])
def test_units_too_far_apart_for_a_raw_penalty_are_refused(unit, others):
    with pytest.raises(klncc.DataError, match="standardize=False"):
        raw_fit(unit, others)


@pytest.mark.parametrize(("rows", "matched"), [(20_000, False), (200_000, True)])
def test_sparse_columns_that_add_up_to_a_constant_are_aliased(rows, matched):
    rng = np.random.default_rng(rows + 100)
    entries = np.ones(5 * rows), rng.integers(0, 100, 5 * rows), np.arange(0, 5 * rows + 1, 5)
    X, row = csr_array(entries, (rows, 100)), np.arange(rows)
    outcome = (row % 4 == 0, row // 4) if matched else (rng.exponential(size=rows), row % 2)
    model = klncc.ConditionalLogit if matched else klncc.CoxModel
    with pytest.warns(klncc.DataWarning, match="x99"):
        fit = model(X, *outcome).fit()
    close(fit.coef, np.r_[model(X[:, :99], *outcome).fit().coef, np.nan], 1e-7)


@pytest.mark.parametrize("matched", [False, True])
def test_a_year_and_its_square_in_a_sparse_matrix_are_not_aliased(matched):
    rng = np.random.default_rng(0)
    year = rng.integers(2015, 2021, 2000)
    # The last two are full in some matched sets and not in others.
    others = (rng.random((2000, 2)) < 0.8) * rng.uniform([1, -3], [1, -1], (2000, 2))
    X, shifted = np.c_[year, year**2, others], np.c_[year - 2018, (year - 2018) ** 2, others]
    outcome = (CASE, SETS) if matched else (rng.exponential(size=2000), CASE)
    model = klncc.ConditionalLogit if matched else klncc.CoxModel
    fit, expected = model(csr_array(X), *outcome).fit(), model(shifted, *outcome).fit()
    close(fit.coef[1:], expected.coef[1:].to_numpy(), 1e-7)
    close(fit.loglik, expected.loglik, 1e-7)
    close(fit.predict(), X @ fit.coef.to_numpy(), 1e-7)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_column_of_almost_weightless_rows_does_not_loosen_the_tolerance(sparse):
    data = simulate("sets", columns=12, rows=300)
    light = data.strata < 10
    data = replace(data, weights=np.where(light, 1e-24, 1.0))
    data = with_columns(data, x11=data.X["x11"] * light)
    assert_optimal(model_of(data, sparse).fit(lam=0.003).coef, objective(data, lam=0.003))
