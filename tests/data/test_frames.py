"""Every kind of frame gives the same table."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from klncc._data import read_arrays, read_formula
from klncc.errors import DataError, DataWarning

BIG = 2**53
COLUMNS = {
    "case": [True, False, True, False, None, False, True, False],
    "set": [BIG, BIG, BIG + 1, BIG + 1, 3, None, 4, 4],
    "a": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, np.nan, None],
    "f": ["v", "u", "u", "v", "u", None, "u", "v"],
}
FRAMES = {
    "dict": dict,
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "nullable": lambda columns: pd.DataFrame({k: pd.array(v) for k, v in columns.items()}),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "Arrow": pa.table,
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_formula(make):
    with pytest.warns(DataWarning, match="Dropped 4 of 8"):
        table = read_formula("case ~ a + f + strata(set)", make(COLUMNS), matched=True)
    table = pickle.loads(pickle.dumps(table))
    assert_array_equal(table.x, [[1, 1], [2, 0], [3, 0], [4, 1]])
    assert list(table.group_labels) == [BIG, BIG + 1]
    assert table.missing_counts == {"case": 1, "set": 1, "a": 2, "f": 1}
    assert_array_equal(table.omitted_column("I(2 * a)"), [2, 4, 6, 8])


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_arrays(make):
    data, x = make(COLUMNS), make({"a": COLUMNS["a"]})
    with pytest.warns(DataWarning, match="Dropped 4 of 8"):
        table = read_arrays(x, data["case"], group=data["set"], matched=True, missing="drop")
    assert table.columns == ("a",)
    assert_array_equal(table.x[:, 0], [1, 2, 3, 4])
    assert_array_equal(table.group, [0, 0, 1, 1])


def test_declared_level_order_is_kept():
    base = {"case": [1, 0], "set": [1, 1]}
    enum = pl.Series(["u", "v"], dtype=pl.Enum(["z", "v", "u"]))
    dictionary = pa.DictionaryArray.from_arrays([2, 1], ["z", "v", "u"])
    for data in (pl.DataFrame({**base, "f": enum}), pa.table({**base, "f": dictionary})):
        assert read_formula("case ~ f + strata(set)", data, matched=True).columns == ("f[T.u]",)


def test_a_polars_frame_is_a_snapshot():
    data = pl.DataFrame({"case": [1, 0], "set": [1, 1], "a": [1.0, 2.0]})
    table = read_formula("case ~ strata(set)", data, matched=True)
    data[0, "a"] = 9.0
    assert_array_equal(table.omitted_column("a"), [1, 2])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pl.LazyFrame(COLUMNS), "collect"),
        (np.ones((2, 2)), "named columns"),
        (pd.DataFrame([[1, 1, 1, 1]], columns=["case", "set", "a", "a"]), "several columns"),
        (pa.table([[1], [1]], names=["a", "a"]), "same name"),
        ({"case": [1, 0], "set": [1, 1], "a": [1]}, "'a' has 1 values"),
    ],
)
def test_unusable_frames(data, message):
    with pytest.raises(DataError, match=message):
        read_formula("case ~ a + strata(set)", data, matched=True)


def test_polars_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
from klncc._data import read_formula
assert not {"polars", "scipy.interpolate"} & set(sys.modules)
import polars as pl
data = pl.DataFrame({"y": [True, False], "s": ["a", "a"], "f": ["u", "v"], "k": [1, 2]})
data = data.cast({"f": pl.Categorical})
assert read_formula("y ~ f + k + strata(s)", data, matched=True).columns == ("f[T.v]", "k")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
