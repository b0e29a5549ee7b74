"""What other programs write for a missing value never becomes a level, a set or a number."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import klncc
from tests.hard_inputs.pairs import LN3, MODELS, B, plus
from tests.studies import close

WILMS = klncc.datasets.load_wilms()[::10].reset_index(drop=True)
R_NA = -(2**31)
USES = ["s", "C(s)", "age + strata(s)", "age + cluster(s)", 'I(s == "a")', 'I(s %in% c("a"))']


def cox(terms, labels, hold=np.asarray):
    column = hold(np.resize(np.array(labels, dtype=object), len(WILMS)))
    return klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {terms}", WILMS.assign(s=column))


@pytest.mark.parametrize("terms", USES)
@pytest.mark.parametrize(
    "code",
    [
        "NA",
        " NA",
        "<NA>",
        "N/A",
        "NULL",
        r"\N",
        ".",
        "?",
        ".a",
        ".Z",
        "._",
        "#N/A",
        "#NULL!",
        "#DIV/0!",
        "#NAME?",
        "#WERT!",
        "#NV",
        "####",
        "Err:502",
        b"NA",
    ],
)
def test_a_code_among_words(terms, code):
    with pytest.raises(klncc.DataError, match="looks like a missing value"):
        cox(terms, ["a", "b", code])


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2", "None"],
        ["1", "2", "--"],
        [1, 2, "a"],
        ["AA", "AG", "GG", "NA"],
        [*(f"S{k}" for k in range(30)), "unknown"],
        [*(f"S{k}" for k in range(30)), "None"],
    ],
)
def test_a_code_that_its_neighbours_give_away(labels):
    with pytest.raises(klncc.DataError, match=f"'{labels[-1]}', which looks like a missing"):
        cox("age + strata(s)", labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["None", "Mild", "Severe"],
        ["None", "1-2", "3+"],
        ["null", "present"],
        ["+", "-"],
        ["Na", "K"],
        ["NA", "EU", "APAC"],
        ["#1", "#2", "#A"],
        ["1", "2", "unknown"],
        ["1", "2", "X"],
        [".5", "1.5"],
    ],
)
def test_honest_labels(labels):
    assert len(cox("C(s)", labels).columns) == len(labels) - 1


@pytest.mark.parametrize("terms", USES)
def test_declared_levels_may_look_missing_but_not_be_errors(terms):
    assert len(cox(terms, ["a", "b", "NA", "."], pd.Categorical).columns) in (1, 3)
    with pytest.raises(klncc.DataError, match="#NULL!"):
        cox(terms, ["a", "b", "#NULL!"], pd.Categorical)


def test_a_readers_dictionary_declares_nothing():
    labels = ["a", "b", "NA", "a"]
    data = {"case": [1, 0, 1, 0], "set": [1, 1, 2, 2]}
    formula = "case ~ s + strata(set)"
    encoded = pa.array(labels).dictionary_encode()
    for column in (encoded, pl.Series(labels, dtype=pl.Categorical)):
        with pytest.raises(klncc.DataError, match="'NA', which looks like a missing"):
            klncc.ConditionalLogit.from_formula(formula, {**data, "s": column})
    numbers = pa.array(["0.1", "0.2", " ", "0.3"]).dictionary_encode()
    with pytest.warns(klncc.DataWarning), pytest.raises(klncc.DataError, match="numbers as text"):
        klncc.ConditionalLogit.from_formula(formula, {**data, "s": numbers})
    unused = {**data, "s": encoded.take([0, 1, 1, 0])}
    assert klncc.ConditionalLogit.from_formula(formula, unused).columns == ["s[T.b]"]


def test_rs_file_read_by_polars():
    histology = WILMS["histol"].map({1: "fav", 2: "unfav"}).mask(WILMS.index % 10 == 0)
    text = WILMS.assign(h=histology).to_csv(index=False, na_rep="NA")
    with pytest.raises(klncc.DataError, match=r"'NA'.*null_values="):
        klncc.CoxModel.from_formula("Surv(edrel, rel) ~ h", pl.read_csv(io.StringIO(text)))


@pytest.mark.parametrize("build", MODELS)
@pytest.mark.parametrize("name", ["set", "case", "x"])
@pytest.mark.parametrize(
    ("code", "dtype"),
    [
        *((R_NA, t) for t in ("int32", "int64", "Int32", "int32[pyarrow]", object)),
        (-(2**63), "int64"),
    ],
)
def test_integer_codes_are_missing(build, name, code, dtype):
    frame = plus(B, **{"set": [1, 1], "case": [0, 0], "x": [1, 1], name: [0, 0]}).astype(int)
    frame[name] = pd.Series([*frame[name][:8], code, code], dtype=dtype)
    with pytest.warns(klncc.DataWarning, match="2 of 10"):
        close(build(frame, missing="drop").fit().coef, LN3)


@pytest.mark.parametrize(
    "hold",
    [
        np.asarray,
        np.ndarray.tolist,
        sparse.csr_array,
        pd.DataFrame,
        lambda x: pd.DataFrame(x).assign(other=0.5),
        pl.from_numpy,
        lambda x: pa.table({"x": x[:, 0]}),
        lambda x: {"x": x[:, 0]},
    ],
)
def test_rs_na_in_an_integer_matrix(hold):
    x = np.int32([*B["x"][:7], R_NA])[:, None]
    with pytest.raises(klncc.DataError, match="missing in row 7"):
        klncc.ConditionalLogit(hold(x), B["case"], B["set"])


class Capsule:
    """R's memory, as reticulate 1.46 lends it for a logical matrix of one column."""

    def __init__(self, values):
        self.integers = np.int32(values)
        layout = {"typestr": "|b1", "shape": (len(values), 1), "strides": (4, 4 * len(values))}
        self.__array_interface__ = self.integers.__array_interface__ | layout

    def __repr__(self):
        return '<capsule object "r_object" at 0x0>'


def test_rs_na_in_a_logical_matrix():
    complete, gap = (np.asarray(Capsule([*B["x"][:7], last])) for last in (1, R_NA))
    close(klncc.ConditionalLogit(complete, B["case"], B["set"]).fit().coef, LN3)
    for x, case in [(gap, B["case"]), (complete, gap[:, 0])]:
        with pytest.raises(klncc.DataError, match="missing in row 7"):
            klncc.ConditionalLogit(x, case, B["set"])


def test_rs_na_in_new_data():
    fit = klncc.ConditionalLogit(B[["x"]], B["case"], B["set"]).fit()
    for new in (np.int32([[1], [R_NA]]), {"x": [1.0, R_NA]}, pd.DataFrame({"x": [1, R_NA]})):
        np.testing.assert_allclose(fit.predict(new), [LN3, np.nan])


@pytest.mark.parametrize("build", MODELS)
@pytest.mark.parametrize("name", ["set", "case", "x"])
def test_statas_missing_objects(build, name):
    file = io.BytesIO()
    frame = plus(B, **{"set": [1], "case": [0], "x": [1], name: [np.nan]})
    frame.set_axis(list("abc"), axis=1).to_stata(file, write_index=False)
    file.seek(0)
    frame = pd.read_stata(file, convert_missing=True).set_axis(frame.columns, axis=1)
    with pytest.warns(klncc.DataWarning, match="1 of 9"):
        close(build(frame, missing="drop").fit().coef, LN3)
