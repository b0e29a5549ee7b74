"""Columns in the types that other libraries and programs give them.

Values marked R are from survival 3.5-3.
"""

import tracemalloc
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import klncc
from klncc._data import settings
from klncc._data.column import read_column
from klncc._data.matrix import read_matrix
from tests.studies import close

INFERT, WILMS = klncc.datasets.load_infert(), klncc.datasets.load_wilms()
TENTHS = np.float32([0.1, 0.2, 0.3, 0.1])


def clogit(terms, data):
    return klncc.ConditionalLogit.from_formula(f"case ~ {terms} + strata(stratum)", data).fit()


def cox(terms, data):
    return klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {terms}", data)


def per_row(values):
    column = read_column(values, "x")
    found = [v if column.levels is None else column.levels[v] for v in column.values.tolist()]
    gaps = np.zeros(len(found), bool) if column.missing is None else column.missing
    return [None if gap else value for value, gap in zip(found, gaps, strict=True)]


@pytest.mark.parametrize(
    "values",
    [
        TENTHS,
        TENTHS.astype(">f4"),
        TENTHS.astype(np.float16),
        list(TENTHS),
        TENTHS.astype(float),
        TENTHS.astype(object),
        pd.Series(list(TENTHS), dtype=object),
        pd.Series(TENTHS, dtype="Float32"),
        pd.Series(TENTHS, dtype="float32[pyarrow]"),
        pd.Series(TENTHS, dtype="Sparse[float32]"),
        pd.array(TENTHS),
        pd.Categorical(TENTHS),
        pl.Series(TENTHS),
        pa.array(TENTHS),
        pa.array(TENTHS.astype(np.float16)),
        pa.array(TENTHS).dictionary_encode(),
    ],
)
def test_a_narrow_float_is_its_printed_value(values):
    assert per_row(values) == [0.1, 0.2, 0.3, 0.1]


@pytest.mark.parametrize(
    "values",
    [[float(TENTHS[0]), 0.2], [float(TENTHS[0]), 1 + 2**-20], [2.0**30 + 128], [123457.0, 0.5]],
)
def test_other_float64_values_are_left_alone(values):
    assert per_row(np.array(values)) == values


def test_a_widened_float32_may_have_gaps():
    assert per_row(np.array([TENTHS[0], np.nan, -(2.0**31)])) == [0.1, None, None]


def test_the_zero_of_a_sas_transport_file():
    """pandas.read_sas gives this number for 0."""
    data = INFERT[["case", "induced", "stratum"]].astype(float).replace(0, 5.397605346934028e-79)
    close(clogit("I(induced > 0)", data).coef, 0.0897184919, 1e-7)  # R


def test_any_float32_is_read_as_numpy_prints_it():
    rng = np.random.default_rng(0)
    anything = rng.integers(0, 0x7F000000, 20_000, dtype=np.uint32).view(np.float32)
    edges = np.float32([*(2.0 ** np.arange(-60, 40)), *(10.0 ** np.arange(-20, 20))])
    beside = [np.nextafter(edges, np.float32(towards)) for towards in (0, np.inf)]
    others = np.float32([*rng.normal(size=20_000), 0, np.inf])
    values = np.concatenate([anything, edges, *beside, others])
    assert_array_equal(read_column(values, "x").values, values.astype(str).astype(float))


@pytest.mark.parametrize(
    "term", ["cut(dose, c(0, 0.2, 1))", "I(dose %in% c(0.3))", "I(dose > 0.2)", "I(dose == 0.3)"]
)
def test_float32_in_cuts_and_comparisons(term):
    data = INFERT.assign(dose=TENTHS[INFERT["spontaneous"]])
    close(clogit(term, data).coef, 1.75483653, 1e-7)  # R: I(spontaneous == 2)


def test_float32_levels_are_those_of_float64():
    dose = (INFERT["spontaneous"] + 1) / 10
    fit = clogit("factor(dose)", INFERT.assign(dose=dose.astype("float32")))
    assert list(fit.coef.index) == ["factor(dose)[T.0.2]", "factor(dose)[T.0.3]"]
    close(fit.predict({"dose": [0.2, 0.3]}), fit.coef)


@pytest.mark.parametrize("held", [np.float32, np.float64])
@pytest.mark.parametrize("asked", [np.float32, np.float64])
def test_float32_times_at_the_horizon(held, asked):
    data = pd.DataFrame({"t": held([0.1, 0.7, 0.8, 0.9]), "e": 1})
    fit = klncc.CoxModel.from_formula("Surv(t, e) ~ 1", data).fit()
    risk = fit.predict_risk(data.head(1), asked([0.1, 0.7]))
    close(risk.to_numpy()[0], 1 - np.exp([-1 / 4, -1 / 4 - 1 / 3]))  # Nelson-Aalen


def test_float32_calipers_include_their_ends():
    cohort = {"t": [1, 2, 2], "e": [1, 0, 0], "dose": np.float32([0.1, 0.8, 0.9])}
    options = {"time": "t", "event": "e", "controls": "all", "caliper": {"dose": np.float32(0.7)}}
    assert list(klncc.sample_ncc(cohort, **options)["cohort_row"]) == [0, 1]


def test_float32_settings():
    assert settings.number(np.float32(0.1), "tau", 0, 0.1) == 0.1
    for values in (TENTHS, list(TENTHS), pd.Series(TENTHS), [TENTHS[0], 0.2, 0.3, 0.1]):
        assert list(settings.grid(values, "times", 0, 0.3)) == [0.1, 0.2, 0.3, 0.1]


def test_float32_identifiers_that_may_have_merged_are_refused():
    with pytest.raises(klncc.DataError, match="as floats"):
        clogit("induced", INFERT.assign(stratum=np.float32(INFERT["stratum"] + 2**24)))


def test_a_float32_matrix_is_not_copied():
    x = np.full((1000, 100), 0.1, dtype=np.float32)
    assert read_matrix(x).x is x
    assert np.shares_memory(read_matrix(pd.DataFrame(x, copy=False)).x, x)
    frame = pl.from_numpy(x)
    tracemalloc.start()
    read_matrix(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * x.nbytes  # one matrix of float64, and no column beside it


def test_a_float16_matrix_is_its_printed_values():
    x = np.float16([[0.1, 0.3]])
    for given in (x, pd.DataFrame(x)):
        assert read_matrix(given).x.tolist() == [[0.1, 0.3]]


@pytest.mark.parametrize("hold", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_bytes_are_text(hold):
    data = {**INFERT, "ind": hold([b"Y" if v else b"N" for v in INFERT["induced"]])}
    close(clogit("ind", data).coef, 0.0897184919, 1e-7)  # R: I(induced > 0)
    close(clogit('I(ind == "Y" | spontaneous > 0)', data).coef, 2.25378929, 1e-7)  # R
    assert per_row(hold([b"\xc3\xa9", b"  "])) == ["é", None]
    with pytest.raises(klncc.DataError, match="encoding="):
        per_row(hold([b"\xe9"]))


def test_an_arrow_dictionary_is_a_factor_with_its_order():
    grade = pd.Categorical(WILMS["histol"].map({1: "low", 2: "high"}), ["low", "high"])
    table = pa.Table.from_pandas(WILMS.assign(stage=WILMS["stage"].astype("category"), g=grade))
    for data in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert cox("stage + g", data).columns == [*(f"stage[T.{k}]" for k in "234"), "g[T.high]"]


@pytest.mark.parametrize("labels", [["b", "a"], [2, 1], [date(2020, 1, 2), date(2020, 1, 1)]])
def test_arrow_chunks_may_have_their_own_dictionaries(labels):
    chunks = [pa.array(part).dictionary_encode() for part in (labels[:1], [None, *labels[::-1]])]
    assert per_row(pa.chunked_array(chunks)) == [labels[0], None, *labels[::-1]]


def test_a_measurement_with_a_value_label_is_no_factor():
    """pandas reads a top-coded age from Stata or SPSS like this."""
    months = WILMS["age"].clip(upper=60).astype("category").cat.rename_categories({60: "60+"})
    data = WILMS.assign(months=months, few=pd.Categorical(WILMS["stage"].replace(4, "4+")))
    with pytest.raises(klncc.DataError, match=r"months.*'60\+'.*convert_categoricals"):
        cox("months", data)
    assert len(cox("C(months)", data).columns) == 60
    assert len(cox("few", data).columns) == 3


def test_floats_that_print_alike_are_one_level():
    dose = np.where(WILMS["study"] == 3, WILMS["stage"] * 0.1, WILMS["stage"] / 10)
    model = cox("factor(dose)", WILMS.assign(dose=dose))
    assert model.columns == [f"factor(dose)[T.0.{k}]" for k in "234"]
    close(model.fit().coef, cox("factor(stage)", WILMS).fit().coef)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, dict])
def test_a_model_keeps_its_own_copy_of_memory_that_a_frame_borrowed(make):
    columns = {name: WILMS[name].to_numpy(float, copy=True) for name in WILMS}
    model, lender = cox("stage", make(columns)), klncc.External({"stage": 0.4, "age": 0.05})
    columns["age"][:] = 0
    expected = cox("stage", WILMS).fit(external=lender, eta=1).coef
    close(model.fit(external=lender, eta=1).coef, expected)


@pytest.mark.parametrize(
    "pair",
    [("East", "East."), ("East", "East,"), ("East", "Ea\0st"), ("7", "7.0"), ("7", "007")],
    ids=str,
)
def test_one_label_typed_two_ways(pair):
    with pytest.raises(klncc.DataError, match="typed two ways"):
        cox("age + strata(s)", WILMS.assign(s=np.resize(pair, len(WILMS))))


@pytest.mark.parametrize("labels", [["250", "250.0", "250.1"], ["1.1", "1.10"], ["A", "A'"]])
def test_labels_that_only_resemble_each_other(labels):
    data = WILMS.assign(s=np.resize(labels, len(WILMS)))
    assert len(cox("C(s)", data).columns) == len(labels) - 1


@pytest.mark.parametrize("values", [["Dead", "Alive"], [0, 1, 9]])
def test_the_hint_does_not_guess_which_value_is_the_event(values):
    data = WILMS.assign(rel=pd.Categorical(np.resize(values, len(WILMS)), values))
    with pytest.raises(klncc.DataError, match=r"\(rel == \.\.\.\)"):
        cox("age", data)
