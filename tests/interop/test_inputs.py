"""However the same numbers are held, they give the same fit and the same predictions."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import klncc

MATCHED = klncc.datasets.simulate_matched(80, cases=[1, 2], columns=5, seed=1)
COHORT = klncc.datasets.simulate_cohort(300, strata=2, late_entry=0.3, columns=5, seed=1)
EXTERNAL = klncc.External({"x0": 0.3, "x1": -0.2, "x3": 0.1})
OPTIONS = {
    "ordinary": {},
    "borrowed": {"external": EXTERNAL, "eta": 2},
    "net": {"external": EXTERNAL, "eta": 1, "lam": 0.01, "alpha": 0.5, "tol": 1e-11},
}


def named(x):
    return {f"x{j}": column for j, column in enumerate(x.T.copy())}


def read_only(x, _):
    x = x.copy()
    x.flags.writeable = False
    return x


def mapped(x, folder):
    np.save(folder / "x.npy", x)
    return np.load(folder / "x.npy", mmap_mode="r")


HOLDERS = {
    "pandas": lambda x, _: pd.DataFrame(named(x)),
    "pandas on arrow": lambda x, _: pd.DataFrame(named(x)).astype("float64[pyarrow]"),
    "polars": lambda x, _: pl.DataFrame(named(x)),
    "arrow in chunks": lambda x, _: pa.concat_tables(
        [pa.table(named(x[:7])), pa.table(named(x[7:]))]
    ),
    "float32": lambda x, _: x.astype(np.float32),
    "fortran": lambda x, _: np.asfortranarray(x),
    "fortran float32": lambda x, _: np.asfortranarray(x, np.float32),
    "backwards": lambda x, _: np.repeat(x[::-1], 2, axis=1)[::-1, ::2],
    "big-endian": lambda x, _: x.astype(">f8"),
    "read-only": read_only,
    "memory-mapped": mapped,
    "csr": lambda x, _: sparse.csr_matrix(x),
    "csc": lambda x, _: sparse.csc_array(x),
    "coo float32": lambda x, _: sparse.coo_array(x.astype(np.float32)),
}


def build(study, x):
    if study is MATCHED:
        return klncc.ConditionalLogit(x, study.case, study.sets)
    return klncc.CoxModel(x, study.time, study.event, study.entry, study.strata)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i1", "u2", "i8"])
@pytest.mark.parametrize("columns", [3, 8, 13, 16, 35])
def test_columns_are_read_whole_from_rows_that_are_partly_in_order(columns, dtype):
    rng = np.random.default_rng(columns)
    x = rng.integers(0, 100, (301, columns))
    sets = np.repeat(np.arange(43), 7)
    moved = rng.choice(len(sets), 20, replace=False)
    sets[moved] = sets[moved[::-1]]
    case = ~pd.Series(sets).duplicated().to_numpy()
    model = klncc.ConditionalLogit(x.astype(dtype, order="F"), case, sets)
    assert (model._study.matrix() == x).all()


@pytest.mark.parametrize("dtype", ["f8", "f4", "i1", "i8"])
@pytest.mark.parametrize("columns", [2, 8, 17, 140])
@pytest.mark.parametrize("sizes", [[301], [200, 3, 97, 1], [5] * 8], ids=["one", "mixed", "small"])
def test_columns_are_put_in_order_of_time(sizes, columns, dtype):
    rng, rows = np.random.default_rng(columns), sum(sizes)
    x = rng.integers(0, 100, (rows, columns))
    strata = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    time, weights = rng.uniform(1, 2, (2, rows))
    for held in (x.astype(dtype, order="F"), x[::-1, ::-1].astype(dtype, order="F")[::-1, ::-1]):
        study = klncc.CoxModel(held, time, time < 1.7, strata=strata, weights=weights)._study
        assert (study.matrix() == x).all()
        assert_allclose(study.variances, np.diag(np.cov(x.T, aweights=weights, ddof=0)), 1e-12)


def exact_in_float32(study):
    return np.where(study.X > 0, study.X, 0).astype(np.float32).astype(np.float64)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("study", [MATCHED, COHORT], ids=["matched", "cohort"])
def test_fits_and_predictions(study, options, holder, tmp_path):
    x = exact_in_float32(study)
    held = HOLDERS[holder](x, tmp_path)
    expected, fit = (build(study, given).fit(**OPTIONS[options]) for given in (x, held))
    assert_allclose(fit.coef, expected.coef, atol=1e-9)
    assert_allclose(fit.se, expected.se, atol=1e-9)
    assert_allclose(fit.predict(held), x @ expected.coef, atol=1e-9)
    if study is COHORT:
        risk = fit.predict_risk(held, [0.3], strata=study.strata)
        assert_allclose(risk, expected.predict_risk(x, [0.3], strata=study.strata), atol=1e-9)


@pytest.mark.parametrize("holder", ["polars", "float32", "memory-mapped", "csr"])
def test_cross_validation(holder, tmp_path):
    x = exact_in_float32(MATCHED)
    options = {"lam": [0.03, 0.003], "folds": MATCHED.sets % 3, "tol": 1e-11}
    held = HOLDERS[holder](x, tmp_path)
    expected, cv = (build(MATCHED, given).fit_cv(**options) for given in (x, held))
    assert_allclose(cv.scores["score"], expected.scores["score"], atol=1e-9)


def as_polars(data):
    """Of polars' two kinds of factor, only Enum has an order of levels."""
    return pl.from_pandas(data).cast({"size": pl.Enum(list(data["size"].cat.categories))})


@pytest.mark.parametrize("convert", [as_polars, pa.Table.from_pandas])
def test_formulas_with_factors_and_gaps(convert):
    data = klncc.datasets.load_rotterdam()[::5].reset_index(drop=True)
    data["arm"] = np.where(data["hormon"], "tamoxifen", "none")
    data.loc[3, "age"] = data.loc[8, "arm"] = None
    formula = "Surv(dtime, death) ~ size + arm + ns(age, 2) + strata(meno)"
    with pytest.warns(klncc.DataWarning, match="2"):
        expected, fit = (
            klncc.CoxModel.from_formula(formula, given).fit() for given in (data, convert(data))
        )
    pd.testing.assert_frame_equal(fit.tidy(), expected.tidy())
    pd.testing.assert_series_equal(fit.predict(convert(data)), expected.predict(data))


WIDE = """
import resource, numpy as np, klncc
from scipy.sparse import coo_array
rng, rows, columns, entries = np.random.default_rng(0), 100_000, 50_000, 5_000_000
places = [rng.integers(size, size=entries, dtype=np.int32) for size in (rows, columns)]
x = coo_array((rng.normal(size=entries), places), (rows, columns)).tocsc()
del places
utility = (x[:, :20] @ np.full(20, 2.0) + rng.gumbel(size=rows)).reshape(-1, 5)
case = (utility == utility.max(axis=1, keepdims=True)).ravel()
model = klncc.ConditionalLogit(x, case, np.arange(rows) // 5)
path = model.fit_path(lam=np.geomspace(0.008, 0.005, 4))
print(np.count_nonzero(path[3].coef[:20]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss has other units elsewhere")
def test_a_sparse_lasso_path_takes_under_a_gigabyte():
    """Dense, its matrix would take 40 GB."""
    found, kilobytes = map(int, subprocess.check_output([sys.executable, "-c", WIDE]).split())
    assert found >= 15
    assert kilobytes < 1_000_000
