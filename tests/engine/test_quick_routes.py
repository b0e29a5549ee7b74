"""The quick routes that the solver takes where they serve, and the hand-over where they don't."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import klncc
from tests.reference import Data, objective
from tests.studies import (
    DESIGNS,
    assert_optimal,
    close,
    model_of,
    only,
    simulate,
    with_columns,
    without_entry,
)


@pytest.mark.parametrize("columns", [5, 8, 23])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_information_in_eight_lanes(design, columns):
    data = simulate(design, columns=columns)
    beta = np.resize([0.4, -0.9, 0.03, 1.5], columns) / 2
    information = model_of(data)._study.information(beta, np.arange(columns))
    close(information, data.information(beta))


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("giant", [0, 5, 12, 40, 350, 600])
def test_a_huge_risk_that_enters_late_costs_earlier_risk_sets_no_digits(giant, ties):
    # Running sums serve the first two, the graph's plain sums the next three, and its shares 600.
    data = replace(simulate("efron"), ties=ties)
    late = data.entry >= np.sort(data.entry)[-4]
    data, beta = replace(data, offset=data.offset + giant * late), np.array([0.4, -0.9, 0.03, 1.5])
    study = model_of(data)._study
    close(study.loglik(beta), data.loglik(beta), 1e-12)
    close(-study.gradient(beta), data.score(beta), 1e-10)
    close(study.information(beta, np.arange(4)), data.information(beta), 1e-10)


@pytest.mark.parametrize("seed", range(20))
def test_running_sums_on_tiny_cohorts_full_of_ties(seed):
    # Entries fall on event times, and whole risk sets fail at once.
    rng = np.random.default_rng(seed)
    time, X = rng.integers(1, 6, 14), pd.DataFrame(rng.normal(size=(14, 2))).add_prefix("x")
    event, entry = np.r_[1, rng.integers(2, size=13)], rng.integers(0, time)
    data = Data(X, event, rng.integers(2, size=14), time, entry, ties="efron")
    study, beta = model_of(data)._study, np.array([0.5, -1.0])
    close(study.loglik(beta), data.loglik(beta), 1e-12)
    close(-study.gradient(beta), data.score(beta), 1e-12)
    close(study.information(beta, np.arange(2)), data.information(beta), 1e-12)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("times", [3, 40, 2000])
@pytest.mark.parametrize("seed", range(4))
def test_running_sums_without_late_entry(seed, times, ties):
    # Strata end inside the runs that the information takes, and ties have 2 to 100 events.
    data = without_entry(seed, times, ties)
    study, beta = model_of(data)._study, np.array([0.4, -0.9, 0.03, 1.5])
    close(study.loglik(beta), data.loglik(beta), 1e-12)
    close(-study.gradient(beta), data.score(beta), 1e-11)
    close(study.information(beta, np.arange(4)), data.information(beta), 1e-11)
    wide = with_columns(data, **{f"z{j}": np.sin(j * data.X["x0"]) for j in range(1, 15)})
    beta = np.r_[beta, np.full(14, 0.1)]
    close(model_of(wide)._study.information(beta, np.arange(18)), wide.information(beta), 1e-11)


@pytest.mark.parametrize("start", [0, -1e6, 2**30 - 20, 2**31, 1e14])
@pytest.mark.parametrize("step", [1, 1000])
def test_whole_times_are_kept_in_order_wherever_they_lie(start, step):
    data, beta = without_entry(1, 40), np.array([0.4, -0.9, 0.03, 1.5])
    ranks = np.unique(data.time, return_inverse=True)[1]
    study = model_of(replace(data, time=start + step * ranks.astype(float)))._study
    close(study.gradient(beta), -data.score(beta))


def test_times_that_differ_only_in_their_last_digits_are_kept_in_order():
    data = simulate("cohort")
    ranks = data.time.argsort().argsort()
    late, expected = replace(data, time=2.0**47 + ranks), model_of(replace(data, time=ranks)).fit()
    close(model_of(late).fit().coef, expected.coef, 1e-12)


@pytest.mark.parametrize("design", ["pairs", "sets"])
@pytest.mark.parametrize("strength", [200, 5000])
def test_a_control_whose_risk_would_overflow(design, strength):
    data, beta = simulate(design), strength * np.array([0.4, -0.9, 0.03, 1.5])
    study = model_of(data)._study
    close(study.loglik(beta), data.loglik(beta), 1e-12)
    close(-study.gradient(beta), data.score(beta), 1e-10)


def mostly_zero(design, columns=700, rows=600):
    """Enough entries for single precision, and too many columns for a Gram matrix to pay."""
    data = simulate(design, columns=columns, rows=rows)
    kept = np.random.default_rng(0).random((rows, columns)) < 0.08
    return replace(data, X=data.X.where(kept, 0))


@pytest.mark.parametrize("alpha", [1, 0.1, 0])
@pytest.mark.parametrize("design", ["pairs", "sets", "exact", "cohort", "efron"])
def test_descent_on_the_non_zeros(design, alpha):
    data = mostly_zero(design)
    model = model_of(data, sparse=True)
    path = model.fit_path(lam=np.geomspace(0.08, 0.008, 21) / max(alpha, 0.1), alpha=alpha)
    assert np.count_nonzero(path[-1].coef) > 120
    for fit in (path[12], path[-1], model.fit(lam=path[-1].lam, alpha=alpha)):
        assert fit.converged
        assert_optimal(fit.coef, objective(data, lam=fit.lam, alpha=alpha))


@pytest.mark.parametrize("spread", [0, 1e3])
def test_a_sparse_matrix_with_a_full_column_that_was_nearly_matched_on(spread):
    data = mostly_zero("sets")
    rng = np.random.default_rng(1)
    age = 50 + spread * rng.normal(size=600)[data.strata] + rng.normal(size=600) + data.event
    data = replace(data, X=data.X.assign(x0=age))
    factor = np.r_[0, np.ones(699)]
    fits = [model_of(data, s).fit(lam=0.01, penalty_factor=factor) for s in (True, False)]
    assert fits[0].converged
    close(fits[0].coef, fits[1].coef.to_numpy(), 1e-4)


@pytest.mark.parametrize("rows", [30, 400])  # The smaller one's likelihood is far from quadratic.
@pytest.mark.parametrize("design", ["sets", "cohort"])
def test_every_profile_limit_loses_half_the_quantile(design, rows):
    data = simulate(design, rows=rows)
    fit = model_of(data).fit()
    limits = fit.conf_int(0.99, method="profile")
    assert ((limits.lower < fit.coef) & (fit.coef < limits.upper)).all()
    for j, name in enumerate(data.X):
        for limit in limits.loc[name]:
            others = only(data, *data.X.columns.drop(name))
            rest = replace(others, offset=data.linear(limit * np.eye(4)[j]))
            close(2 * (fit.loglik - rest.loglik(rest.estimate())), chi2.ppf(0.99, 1), 1e-6)


@pytest.mark.parametrize("strength", [0, 1, 30])
@pytest.mark.parametrize("cases", [100, 200, 390])
def test_a_large_exact_sets_information_is_the_slope_of_its_score(cases, strength):
    # The score takes every count of cases, and the information only the likely ones.
    rng = np.random.default_rng(cases)
    X, beta = rng.normal(size=(400, 3)), strength * np.array([0.5, -1.0, 0.2])
    X = X[np.argsort(X[:, 0])]
    study = klncc.ConditionalLogit(X, rng.permutation(400) < cases, np.zeros(400))._study
    slopes = [
        (study.gradient(beta + h) - study.gradient(beta - h)) / 2e-4 for h in 1e-4 * np.eye(3)
    ]
    close(study.information(beta, np.arange(3)), slopes, 1e-6)
