"""Far more columns than rows: coarse screening under a lasso, and the row space under ridge."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from klncc._design import study
from tests.reference import Model, objective
from tests.studies import DESIGNS, assert_optimal, close, external_of, model_of, simulate, take

LAMBDAS = np.geomspace(30, 0.03, 20)


def check_path(data, lam, *, sparse=False, external=None, **options):
    lent = {} if external is None else {"external": external_of(external), "eta": 1.5}
    path = model_of(data, sparse).fit_path(lam=lam, **lent, **options)
    assert len(path) == len(lam)
    lenders = {} if external is None else {"externals": [external], "etas": [1.5]}
    for fit in (path[k] for k in (0, len(lam) // 2, len(lam) - 1)):
        assert_optimal(fit.coef, objective(data, lam=fit.lam, **lenders, **options))
    return path


@pytest.mark.parametrize("groups", [None, np.arange(900) // 3], ids=["lasso", "groups"])
@pytest.mark.parametrize("seed", range(3))
def test_a_column_that_16_bits_round_to_nothing_still_enters(seed, groups):
    # A pair with no case has no effect on the fit, but sets the size of every column's steps.
    data = simulate("pairs", seed, columns=900, rows=100)
    idle = data.strata == data.strata[0]
    X = data.X / data.X.std()
    X.iloc[0, ::2] = 1e6
    data = replace(data, X=X, event=data.event * ~idle)
    grouped = {} if groups is None else {"penalty_groups": groups}
    path = check_path(data, np.geomspace(0.2, 0.02, 40), standardize=False, **grouped)
    assert path.coef.iloc[-1, ::2].any()


@pytest.mark.parametrize("seed", range(3))
def test_the_same_in_a_fold_that_shares_its_rows_and_lacks_the_large_values(seed, monkeypatch):
    data = simulate("pairs", seed, columns=900, rows=100)
    X = data.X / data.X.std()
    X.iloc[0, ::2] = 1e6
    model = model_of(replace(data, X=X, event=data.event * (data.strata != data.strata[0])))
    options = {"lam": np.geomspace(0.2, 0.02, 40), "standardize": False, "folds": data.strata % 3}
    copied = model.fit_cv(**options).scores
    monkeypatch.setattr(study, "_LARGEST_COPIED", 0)
    pd.testing.assert_frame_equal(model.fit_cv(**options).scores, copied, rtol=1e-3)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_wide_lasso_path_is_optimal(design):
    check_path(simulate(design, columns=700, rows=80), np.geomspace(0.3, 0.04, 35))


@pytest.mark.parametrize("design", DESIGNS)
def test_a_wide_ridge_path_is_optimal(design):
    check_path(simulate(design, columns=300, rows=70), LAMBDAS, alpha=0)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("design", ["sets", "efron"])
def test_wide_ridge_with_a_lender_free_columns_and_repeated_rows(design, sparse):
    data = simulate(design, columns=300, rows=70)
    if design == "efron":
        data = take(data, np.r_[:70, :10])
    factor = np.r_[0, 0, np.linspace(0.2, 5, 298)]
    external = Model(dict(zip(data.X, np.resize([0.05, 0, -0.002, 0.1], 300), strict=True)))
    check_path(data, LAMBDAS, sparse=sparse, external=external, alpha=0, penalty_factor=factor)


def test_a_wide_ridge_path_equals_its_single_fits():
    # A single fit never leaves the columns' own space.
    model = model_of(simulate("cohort", columns=400, rows=90))
    path = model.fit_path(lam=LAMBDAS, alpha=0, tol=1e-10)
    close(path.coef.iloc[-1], model.fit(lam=LAMBDAS[-1], alpha=0, tol=1e-10).coef, 1e-6)
