"""Large inputs are never copied whole or made dense, and the ways round that give the same answers.

Memory is the rise of the resident size, which other processes' load does not change.
"""

import gc
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import klncc
from klncc._design import study as studies
from klncc._inference import baseline, risk
from tests.studies import COHORTS, DESIGNS, KERNELS, close, model_of, simulate, with_columns


def peak_bytes(call):
    def read(key):
        lines = Path("/proc/self/status").read_text().splitlines()
        return next(1024 * int(line.split()[1]) for line in lines if line.startswith(key))

    gc.collect()
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        pytest.skip("needs Linux, to reset the peak")
    if "libasan" in Path("/proc/self/maps").read_text():
        pytest.skip("the sanitizer holds on to freed memory")
    before = read("VmRSS")
    call()
    return read("VmHWM") - before


ROWS, COLUMNS = 40_000, 400  # 2 MB as it is, and 128 MB if dense


@pytest.fixture(scope="module")
def sparse_x():
    rng = np.random.default_rng(0)
    places = np.arange(ROWS).repeat(4), rng.integers(COLUMNS, size=4 * ROWS)
    return sparse.csr_array((rng.random(4 * ROWS), places), (ROWS, COLUMNS))


@pytest.fixture(scope="module")
def weighted_fit(sparse_x):
    """Each row is a unit of its own, so even the units' scores would be as large as a dense X."""
    rng = np.random.default_rng(1)
    time, weights = rng.exponential(size=ROWS), 1 + rng.random(ROWS)
    return klncc.CoxModel(sparse_x, np.minimum(time, 0.1), time < 0.1, weights=weights).fit()


CALLS = {
    "robust errors": lambda fit, _: fit.se,
    "proportional hazards": lambda fit, _: fit.test_proportional_hazards(),
    "schoenfeld": lambda fit, _: fit.residuals("schoenfeld"),
    "risk intervals": lambda fit, X: fit.risk_interval(X, 0.05),
}


@pytest.mark.parametrize("call", CALLS)
def test_inference_never_makes_a_sparse_matrix_dense(call, weighted_fit, sparse_x):
    assert peak_bytes(lambda: CALLS[call](weighted_fit, sparse_x)) < 0.75 * ROWS * COLUMNS * 8


def test_nor_do_the_robust_errors_of_matched_sets(sparse_x):
    sets = np.arange(ROWS) // 2
    fit = klncc.ConditionalLogit(sparse_x, np.arange(ROWS) % 2, sets, cluster=sets).fit()
    assert peak_bytes(lambda: fit.se) < 0.75 * ROWS * COLUMNS * 8


def test_nor_does_a_ridge_path_when_few_rows_have_any_entry():
    rng, filled, width = np.random.default_rng(0), 300, 1500
    top = rng.normal(size=(filled, width)) * (rng.random((filled, width)) < 0.1)
    X = sparse.vstack([sparse.csr_array(top), sparse.csr_array((ROWS - filled, width))])
    model = klncc.CoxModel(X, rng.random(ROWS), rng.random(ROWS) < 0.3)
    path = partial(model.fit_path, lam=np.geomspace(10, 1, 8), alpha=0)
    assert peak_bytes(path) < 0.5 * ROWS * filled * 8


def lenders(width, score):
    """Those whose intervals need the scores of several fits at once."""
    coef = pd.Series(np.cos(np.arange(width - 2)) / 10).add_prefix("x")
    reduced = klncc.External(coef, np.eye(len(coef)) / 100)
    exchangeable = {"eta": 1, "cov_type": "exchangeable"}
    return {
        "adaptive": {"external": reduced},
        "score": {"external": klncc.External(score=score, covers=list(coef.index)), "eta": 1},
        "kl": {"external": reduced, **exchangeable},
        "l2": {"external": klncc.External(coef, method="l2"), **exchangeable},
    }


@pytest.mark.parametrize("lender", ["adaptive", "score", "kl", "l2"])
def test_nor_do_intervals_after_borrowing(lender, sparse_x, monkeypatch):
    monkeypatch.setattr(studies, "_BLOCK_ENTRIES", 1)  # so that a narrower matrix can show it
    time, width = np.random.default_rng(1).exponential(size=ROWS), 120
    model = klncc.CoxModel(sparse_x[:, :width], np.minimum(time, 0.1), time < 0.1)
    options = lenders(width, np.sin(np.arange(ROWS)) / 10)[lender]
    tracemalloc.start()  # It counts arrays, and not the core's fixed room for each row.
    try:
        model.fit(**options).conf_int()
        assert tracemalloc.get_traced_memory()[1] < 0.5 * ROWS * width * 8
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_borrowed_intervals_are_the_same_if_sparse(design, clustered, monkeypatch):
    data = simulate(design, rows=300, columns=7)
    cluster = np.arange(len(data.event)) % 40 if data.time is not None else data.strata // 2
    models = [model_of(data, s, cluster=cluster if clustered else None) for s in (False, True)]
    monkeypatch.setattr(studies, "_BLOCK_ENTRIES", 1)
    for options in lenders(7, np.tanh(data.X["x0"].to_numpy())).values():
        dense, found = (model.fit(**options) for model in models)
        close(found.conf_int(), dense.conf_int(), 1e-6)
        close(found.cov, dense.cov, 1e-6)


def test_a_residual_for_every_entry_takes_little_more_than_its_own_room(weighted_fit):
    assert peak_bytes(lambda: weighted_fit.residuals("dfbeta")) < 1.75 * ROWS * COLUMNS * 8


@pytest.fixture(scope="module")
def genotypes():
    return np.random.default_rng(0).integers(0, 3, (2000, 8000), dtype=np.int8)


def pairs(X):
    return klncc.ConditionalLogit(X, np.arange(len(X)) % 2, np.arange(len(X)) // 2)


FORMS = {
    "int8": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": pl.from_numpy,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_model_makes_one_working_copy_and_predict_makes_none(form, genotypes):
    X, doubles, models = FORMS[form](genotypes), genotypes.size * 8, []
    assert peak_bytes(lambda: models.append(pairs(X))) < 1.4 * doubles
    fit = models[0].fit(lam=1, alpha=0)
    assert peak_bytes(lambda: fit.predict(X)) < 0.3 * doubles
    assert peak_bytes(fit.predict) < 0.3 * doubles
    close(fit.predict(), genotypes @ fit.coef.to_numpy(), 1e-10)


def test_the_folds_of_a_wide_matrix_are_not_copies(genotypes):
    model = pairs(genotypes)
    assert (
        peak_bytes(lambda: model.fit_cv(lam=[0.05, 0.04], folds=3, repeats=1)) < genotypes.size * 3
    )


@pytest.mark.parametrize("form", ["array", "frame", "sparse"])
def test_a_scan_never_copies_its_markers(form, genotypes):
    X = np.tile(genotypes * (genotypes == 2) * (np.arange(2000) % 9 == 0)[:, None], 4)
    markers = {"array": np.asarray, "frame": pd.DataFrame, "sparse": sparse.csc_array}[form](X)
    assert peak_bytes(lambda: pairs(genotypes[:, :2]).scan(markers, test="score")) < X.size / 2


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int64])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("design", ["sets", "efron"])
def test_integers_give_the_fit_of_their_floats(design, order, dtype):
    data = simulate(design, rows=400, columns=21)
    X = np.array(abs(data.X * 3 / data.X.std()) // 1, order=order).astype(dtype)
    fits = [model_of(replace(data, X=x)).fit() for x in (X, 1.0 * X)]
    np.testing.assert_array_equal(fits[0].coef, fits[1].coef)


def diagnostics(data, sparse):
    cluster = np.arange(len(data.event)) % 40 if data.time is not None else data.strata // 2
    with pytest.warns(klncc.DataWarning, match="Cannot estimate 'x2'"):
        fit = model_of(data, sparse, cluster=cluster).fit()
    results = [fit.cov, fit.tests(), fit.predict()]
    results += [fit.residuals(kind) for kind in ("score", "dfbeta", "schoenfeld")]
    if data.time is not None:
        new = model_of(data, sparse)
        results += [fit.test_proportional_hazards(), *fit.risk_interval(new, np.median(data.time))]
    return results


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_a_few_columns_at_a_time_give_what_all_at_once_do(design, sparse, monkeypatch):
    data = simulate(design, rows=300, columns=10)
    data = with_columns(data, x2=2 * data.X["x1"])
    expected = diagnostics(data, sparse=False)
    monkeypatch.setattr(studies, "_BLOCK_ENTRIES", 1)
    for module in (baseline, risk):
        monkeypatch.setattr(module, "_AT_ONCE", 500)
    for found, wanted in zip(diagnostics(data, sparse), expected, strict=True):
        close(found, wanted, 1e-7)


@pytest.mark.parametrize("criterion", ["deviance", "concordance"])
@pytest.mark.parametrize("design", [*KERNELS, "pairs", "sets-efron", COHORTS[0]])
def test_folds_that_share_their_rows_score_as_copies_do(design, criterion, monkeypatch):
    data = simulate(design, rows=120, columns=150)
    data = with_columns(data, x7=1.0 * (np.arange(120) == 0), x8=1e6 + data.X["x8"])
    external = klncc.External({"x0": 0.5, "x1": -0.5}, absent="zero")

    def tuned():
        options = {"eta": [0, 1], "lam": [0.2, 0.1, 0.05], "tol": 1e-9, "repeats": 1}
        return model_of(data).fit_cv(external=external, criterion=criterion, **options).scores

    on_rows, shared = klncc._core.Study.on_rows, []

    def noted(whole, rows, outcome, shares, threads):
        shared.append(shares)
        return on_rows(whole, rows, outcome, shares, threads)

    monkeypatch.setattr(klncc._core.Study, "on_rows", staticmethod(noted))
    expected, copies = tuned(), len(shared)
    monkeypatch.setattr(studies, "_LARGEST_COPIED", 0)
    pd.testing.assert_frame_equal(tuned(), expected, rtol=1e-6)
    assert shared == [False] * copies + [True] * copies != []
