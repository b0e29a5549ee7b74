"""Every way of holding the same markers gives the same scan."""

import time

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from distributed import Client, get_task_stream
from scipy import sparse

import klncc
from klncc._data import markers as reading
from klncc._fitting import scan as scanning
from tests.clusters import local_cluster
from tests.interrupts import ctrl_c_after
from tests.studies import close

DATA = klncc.datasets.simulate_matched(60, controls=2, columns=2, seed=1).frame
DATA = DATA.sample(frac=1, random_state=1).set_axis([f"p{i}" for i in range(180)])
GENOTYPES = np.random.default_rng(1).binomial(2, 0.3, (180, 75))
FRAME = pd.DataFrame(GENOTYPES, DATA.index).add_prefix("g")


def model_of(data=DATA):
    return klncc.ConditionalLogit.from_formula("case ~ x0 + x1 + strata(set)", data)


def assert_same(table, expected):
    close(table.iloc[:, :6], expected.iloc[:, :6], 1e-9)
    assert table.status.tolist() == expected.status.tolist()


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_ENTRIES", 1)
    monkeypatch.setattr(reading, "_BLOCKS_BETWEEN_RELEASES", 1)


@pytest.fixture(scope="module")
def expected():
    """One marker at a time, so that it owes nothing to how blocks and strips are read."""
    table = pd.concat([model_of().scan(column.astype(float)) for column in GENOTYPES.T])
    return table.assign(q_value=scanning.q_values(table.p_value.to_numpy()))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [*"bBhHiIlLqQefdg", ">i2", ">f8", "O"])
def test_arrays_of_any_type(dtype, order, expected):
    assert_same(model_of().scan(GENOTYPES.astype(dtype, order=order)), expected)


def test_score_tests_of_doubles_wherever_they_lie():
    doubles = GENOTYPES.astype(float)
    packed = np.zeros(len(doubles), [("flag", "i1"), ("values", "f8", doubles.shape[1:])])
    packed["values"] = doubles
    expected = model_of().scan(GENOTYPES.astype(np.int8), test="score")
    for markers in (doubles, doubles[::-1].copy()[::-1], packed["values"]):
        assert_same(model_of().scan(markers, test="score"), expected)


class OnDisk:
    """Like a data set of h5py or zarr, it can be sliced, and is too large to read whole."""

    shape = GENOTYPES.shape

    def __getitem__(self, part):
        assert GENOTYPES[part].size < GENOTYPES.size
        return GENOTYPES[part]


FORMS = {
    "reversed strides": lambda: GENOTYPES[::-1, ::-1].copy()[::-1, ::-1],
    "lists": GENOTYPES.tolist,
    "on disk": OnDisk,
    "csr": lambda: sparse.csr_matrix(GENOTYPES),
    "csc": lambda: sparse.csc_array(GENOTYPES.astype(np.int8)),
    "coo": lambda: sparse.coo_array(GENOTYPES.astype(float)),
    "pandas": lambda: FRAME,
    "shuffled pandas": lambda: FRAME.sample(frac=1, random_state=2),
    "pandas with more people": lambda: pd.concat([FRAME.iloc[:5].add_prefix("q", axis=0), FRAME]),
    "nullable pandas": lambda: FRAME.astype("Int8"),
    "mixed pandas": lambda: FRAME.astype({"g0": "int8", "g1": "float32", "g40": "uint64"}),
    "polars": lambda: pl.DataFrame(FRAME.to_dict("list")),
    "arrow": lambda: pa.table(FRAME.to_dict("list")),
    "dict": lambda: FRAME.to_dict("list"),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms(form, expected):
    table = model_of().scan(FORMS[form]())
    assert_same(table, expected)
    assert table.index.tolist() in (list(FRAME), list(range(75)))


def test_booleans():
    assert_same(model_of().scan(GENOTYPES > 0), model_of().scan(1.0 * (GENOTYPES > 0)))


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_a_memory_map_is_read_and_left_as_it_was(mode, tmp_path, expected):
    np.save(tmp_path / "g.npy", GENOTYPES.astype(np.int8) * (mode == "r"))
    mapped = np.load(tmp_path / "g.npy", mmap_mode=mode)
    if mode != "r":
        mapped[:] = GENOTYPES
    assert_same(model_of().scan(mapped), expected)
    assert (mapped == GENOTYPES).all()


def test_every_kind_of_missing_value():
    gaps = np.random.default_rng(2).random(GENOTYPES.shape) < 0.1
    with_nan = np.where(gaps, np.nan, GENOTYPES)
    expected = model_of().scan(with_nan)
    assert expected.rows.tolist() == (~gaps).sum(axis=0).tolist()
    from_r = np.where(gaps, -(2**31), GENOTYPES).astype(np.int32)
    for markers in (
        np.ma.masked_array(GENOTYPES, gaps),
        from_r,
        sparse.csc_array(from_r),
        sparse.csc_array(with_nan),
        FRAME.astype("Int8").mask(gaps),
        pl.from_numpy(with_nan).fill_nan(None),
    ):
        assert_same(model_of().scan(markers), expected)


def test_rows_that_the_model_dropped_are_dropped_from_the_markers():
    lost = (DATA.case == 0).to_numpy() & (np.arange(180) % 7 == 0)
    with pytest.warns(klncc.DataWarning):
        model = model_of(DATA.assign(x0=DATA.x0.mask(lost)).join(FRAME))
    expected = model_of(DATA[~lost]).scan(GENOTYPES[~lost])
    for markers in (GENOTYPES, GENOTYPES[~lost], FRAME, FRAME[~lost], FRAME.columns, list(FRAME)):
        assert_same(model.scan(markers), expected)
    assert_same(model.scan(FRAME.columns[::-1]), expected[::-1])
    assert model.scan("g3").index.tolist() == model.scan(FRAME["g3"]).index.tolist() == ["g3"]


@pytest.mark.parametrize(
    ("markers", "options", "message"),
    [
        (GENOTYPES.T, {}, "Transpose it"),
        (GENOTYPES[1:], {}, "has 179 values, but the data has 180 rows"),
        (GENOTYPES[:, :0], {}, "no markers"),
        ([], {}, "no markers"),
        (GENOTYPES[..., None], {}, "must be a table, a matrix or a list of names"),
        (None, {}, "not a NoneType"),
        (FRAME.reset_index(drop=True), {}, "lacks the data's rows"),
        (FRAME.assign(g70="<LOD"), {}, "The marker 'g70' holds text"),
        (FRAME.rename(columns={"g70": "g0"}), {}, "several columns named 'g0'"),
        (["x2"], {}, "no column 'x2'"),
        (GENOTYPES, {"test": "t"}, "test must be"),
        (GENOTYPES, {"n_jobs": 0}, "n_jobs must not be 0"),
    ],
)
def test_refusals(markers, options, message):
    with pytest.raises(klncc.DataError, match=message):
        model_of().scan(markers, **options)


def test_names_need_a_formula():
    with pytest.raises(klncc.DataError, match="Pass the columns themselves"):
        klncc.ConditionalLogit(DATA[["x0"]], DATA.case, DATA.set).scan(["x1"])


def test_threads_change_nothing():
    pd.testing.assert_frame_equal(
        model_of().scan(FRAME, n_jobs=2), model_of().scan(FRAME), check_exact=True
    )


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_blocks_run_on_a_dask_cluster(expected):
    cluster = local_cluster(workers=1, threads=2)
    with cluster, Client(cluster), get_task_stream() as tasks, joblib.parallel_config("dask"):
        assert_same(model_of().scan(FRAME), expected)
    assert tasks.data


def test_ctrl_c_stops_a_scan_inside_its_block(monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_ENTRIES", 2**40)
    study = klncc.datasets.simulate_matched(5000, columns=1, seed=1)
    model = klncc.ConditionalLogit(np.empty((len(study.X), 0)), study.case, study.sets)
    endless = np.broadcast_to(study.X, (len(study.X), 200_000))  # a minute's work
    start = time.process_time()
    with ctrl_c_after(0.2), pytest.raises(KeyboardInterrupt):
        model.scan(endless)
    assert time.process_time() - start < 3
