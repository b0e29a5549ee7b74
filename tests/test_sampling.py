import itertools
import time
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import klncc
from klncc import _core
from klncc.datasets import simulate_cohort
from klncc.errors import DataError, DataWarning
from klncc.sampling import sample_ncc
from tests.interrupts import ctrl_c_after

ignore_short_sets = pytest.mark.filterwarnings("ignore::klncc.errors.DataWarning")


def sample(cohort, **options):
    return sample_ncc(
        cohort, **{"time": "time", "event": "event", "controls": 2, "seed": 1} | options
    )


def members(ncc):
    return [list(rows) for _, rows in ncc.groupby("set")["cohort_row"]]


def table(**columns):
    return pd.DataFrame({"time": [1.0, 2.0, 3.0], "event": [1, 0, 0]} | columns)


def eligible(cohort, row, entry=None, match=(), caliper=()):
    """The definition of a risk set, by a scan of the whole cohort."""
    case = cohort.iloc[row]
    within = cohort["time"] >= case["time"]
    if entry:
        within &= cohort[entry] < case["time"]
    for name in match:
        within &= cohort[name] == case[name]
    for name in caliper:
        within &= abs(cohort[name] - case[name]) <= caliper[name]
    return set(np.flatnonzero(within))


@pytest.fixture(scope="module")
def cohort():
    study = simulate_cohort(
        1500, columns=3, strata=2, censoring=0.95, late_entry=0.5, distinct_times=60, seed=0
    )
    return study.frame.assign(age=lambda f: np.round(50 + 10 * f["x2"]), tall=lambda f: f["x1"] > 1)


DESIGNS = [
    {},
    {"entry": "entry"},
    {"match": ["stratum", "tall"]},
    {"caliper": {"age": 3}},
    {"caliper": {"age": 0}, "entry": "entry"},
    {"caliper": {"age": 8, "x0": 0.7, "x1": 1.5}, "match": ["stratum"], "entry": "entry"},
]


@ignore_short_sets
@pytest.mark.parametrize("controls", [3, "all"])
@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_sets_come_from_the_risk_sets(cohort, design, controls):
    ncc = sample(cohort, controls=controls, **design)
    cases = ncc[ncc["case"] == 1]
    assert sorted(cases["cohort_row"]) == list(np.flatnonzero(cohort["event"]))
    assert_array_equal(cases["set_time"], cases["time"])
    for rows, (_, case) in zip(members(ncc), cases.iterrows(), strict=True):
        risk_set = eligible(cohort, case["cohort_row"], **design)
        assert rows[0] == case["cohort_row"]
        assert set(rows) <= risk_set
        assert case["at_risk"] == len(risk_set)
        size = len(risk_set) if controls == "all" else min(controls + 1, len(risk_set))
        assert len(rows) == len(set(rows)) == size
    assert (ncc.groupby("set")[["set_time", "at_risk"]].nunique() == 1).all(axis=None)
    assert ncc[cohort.columns].equals(cohort.iloc[ncc["cohort_row"]].reset_index(drop=True))
    assert (ncc["caliper"] == ("caliper" in design)).all()


@pytest.mark.parametrize("caliper", [None, {"x": 0.3}, {"x": 0.3, "y": 0.4}], ids=str)
def test_each_eligible_control_is_equally_likely(caliper):
    # Every case enters just before its event, so all of them draw from the same 600 people.
    x, y = np.random.default_rng(0).random((2, 600))
    people = pd.DataFrame({"entry": 0, "time": 10_000, "event": 0, "x": x, "y": y})
    days = np.arange(5000)
    cases = pd.DataFrame({"entry": days, "time": days + 1, "event": 1, "x": 0.5, "y": 0.5})
    cohort = pd.concat([people, cases], ignore_index=True)
    ncc = sample(cohort, entry="entry", controls=3, caliper=caliper)
    counts = Counter(ncc.loc[ncc["case"] == 0, "cohort_row"])
    assert counts.keys() == eligible(cohort, 600, "entry", caliper=caliper or ()) - {600}
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


def test_each_pair_of_controls_is_equally_likely():
    cohort = pd.DataFrame({"time": [1, 2, 3, 4, 5, 6] * 3000, "event": [1, 0, 0, 0, 0, 0] * 3000})
    ncc = sample(cohort.assign(family=np.arange(len(cohort)) // 6), match="family")
    counts = Counter(map(tuple, ncc["time"].to_numpy().reshape(-1, 3)[:, 1:]))
    assert counts.keys() == set(itertools.combinations(range(2, 7), 2))
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


def test_each_case_is_equally_likely_to_be_sampled():
    cohort = pd.DataFrame({"time": range(1, 13), "event": [1] * 10 + [0] * 2})
    samples = pd.concat(sample(cohort, case_fraction=0.33, seed=seed) for seed in range(300))
    counts = samples.loc[samples["case"] == 1, "cohort_row"].value_counts()
    assert (len(counts), counts.sum()) == (10, 3 * 300)
    assert stats.chisquare(counts).pvalue > 0.001
    assert (samples["case_fraction"] == 0.3).all()
    assert (samples["at_risk"] == 13 - samples["set_time"]).all()


def test_a_seed_gives_the_sample_that_splitmix64_defines():
    # Its second and third outputs from seed 0, by Floyd's algorithm. The first chooses the case.
    outputs = [0x6E789E6AA1B965F4, 0x06C45D188009454F]
    cohort = pd.DataFrame({"time": range(1, 1002), "event": [1] + [0] * 1000})
    controls = sorted([1 + outputs[0] % 999, 1 + outputs[1] % 1000])
    assert members(sample(cohort, seed=0)) == [[0, *controls]]
    assert members(sample(cohort, seed=None)) != members(sample(cohort, seed=None))


def test_a_later_case_is_a_control_and_a_short_set_is_reported():
    with pytest.warns(DataWarning, match="1 of 2 sets") as caught:
        ncc = sample(table(event=[1, 1, 0]))
    assert len(caught) == 1
    assert members(ncc) == [[0, 1, 2], [1, 2]]
    assert list(ncc["case"]) == [1, 0, 0, 1, 0]
    assert list(ncc["at_risk"]) == [3, 3, 3, 2, 2]


def test_a_case_with_no_control_stays_as_a_single_row():
    with pytest.warns(DataWarning, match="2 of 3 sets.*1 .* no control") as caught:
        assert members(sample(table(event=[1, 1, 1]))) == [[0, 1, 2], [1, 2], [2]]
    assert len(caught) == 1


def test_times_that_differ_by_rounding_are_tied():
    ncc = sample(table(time=[0.1 + 0.2, 0.3, 0.3], event=[1, 1, 0]))
    assert members(ncc) == [[0, 1, 2], [1, 0, 2]]
    assert ncc["set_time"].nunique() == 1


def test_entry_at_an_event_time_is_not_at_risk():
    assert members(sample(table(entry=[0, 1, 0]), entry="entry", controls="all")) == [[0, 2]]


def test_a_caliper_includes_its_ends_despite_rounding():
    ncc = sample(table(dose=[0.1, 0.8, 0.800001]), caliper={"dose": 0.7}, controls="all")
    assert members(ncc) == [[0, 1]]


def test_a_caliper_on_dates():
    cohort = table(born=pd.to_datetime(["1950-03-01", "1950-01-29", "1950-03-31"]))
    ncc = sample(cohort, caliper={"born": pd.Timedelta(days=30)}, controls="all")
    assert members(ncc) == [[0, 2]]
    with pytest.raises(DataError, match=r"born.*Timedelta"):
        sample(cohort, caliper={"born": 30})


def test_a_person_serves_with_the_row_that_covers_the_time():
    cohort = pd.DataFrame(
        [("a", 0, 5, 0), ("a", 5, 9, 1), ("b", 6, 12, 0), ("b", 0, 6, 0), ("c", 0, 5, 1)],
        columns=["id", "entry", "time", "event"],
    )
    assert members(sample(cohort, entry="entry", id="id", controls="all")) == [[4, 0, 3], [1, 2]]
    with pytest.raises(DataError, match=r"'b'.*overlap"):
        sample(cohort.assign(entry=[0, 5, 5, 0, 0]), entry="entry", id="id")
    with pytest.raises(DataError, match=r"'a'.*entry="):
        sample(cohort, id="id")


@ignore_short_sets
def test_the_matching_stratum_is_labelled():
    big = 2**53
    cohort = table(event=[1, 1, 1], site=[big, big + 1, big], sex=["f", "m", "m"])
    assert "risk_stratum" not in sample(cohort)
    ncc = sample(cohort, match="site")
    assert sorted(members(ncc)) == [[0, 2], [1], [2]]
    assert_array_equal(ncc["risk_stratum"], ncc["site"])
    ncc = sample(cohort, match=["site", "sex"]).sort_values("cohort_row")
    assert list(ncc["risk_stratum"])[1:] == [f"site={big + 1}, sex=m", f"site={big}, sex=m"]


@ignore_short_sets
def test_distinct_strata_never_share_a_label():
    cohort = table(event=[1, 1, 1], a=["x, b=y", "x", "x"], b=["z", "y, b=z", "z"])
    assert sample(cohort, match=["a", "b"])["risk_stratum"].nunique() == 3


def test_a_clash_of_names_needs_a_prefix():
    cohort = table(case=["x", "y", "z"])
    with pytest.raises(DataError, match=r"'case'.*prefix="):
        sample(cohort)
    ncc = sample(cohort, prefix="ncc_")
    assert (list(ncc["case"]), list(ncc["ncc_case"])) == (["x", "y", "z"], [1, 0, 0])


def test_rows_are_positions_and_the_cohort_is_unchanged():
    cohort = table(stage=pd.Categorical(["b", None, "a"], ["b", "a"])).set_axis([7, 7, 0])
    before = cohort.copy()
    ncc = sample(cohort)
    assert members(ncc) == [[0, 1, 2]]
    assert ncc["stage"].dtype == cohort["stage"].dtype
    assert cohort.equals(before)


@ignore_short_sets
@pytest.mark.parametrize("match", [["stratum"], ["stratum", "tall"]], ids=str)
@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_tables_give_the_same_sample_in_their_own_kind(cohort, convert, match):
    ncc = sample(convert(cohort), match=match)
    assert type(ncc) is type(convert(cohort))
    assert ncc.to_pandas().to_dict("list") == sample(cohort, match=match).to_dict("list")


def test_a_dict_of_columns_gives_a_data_frame():
    assert sample(table().to_dict("list")).equals(sample(table()))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"time": "tiem"}, "tiem"),
        ({}, {"time": [1, 2, 3]}, "by its name"),
        ({}, {"prefix": None}, "prefix"),
        ({"time": [], "event": []}, {}, "no rows"),
        ({}, {"controls": 0}, "controls"),
        ({}, {"controls": 1.5}, "controls"),
        ({}, {"case_fraction": 0}, "case_fraction"),
        ({}, {"case_fraction": np.nan}, "case_fraction"),
        ({}, {"seed": -1}, "seed"),
        ({}, {"seed": 2**64}, "seed"),
        ({}, {"caliper": 2}, "caliper"),
        ({"age": [1, 2, 3]}, {"caliper": {"age": -1}}, "age"),
        ({"age": [1, np.nan, 3]}, {"caliper": {"age": 1}}, "age"),
        ({"age": ["1", "<2", "3"]}, {"caliper": {"age": 1}}, "age"),
        ({"sex": ["f", None, "m"]}, {"match": "sex"}, "sex"),
        ({"who": [1, None, 3]}, {"id": "who"}, "who"),
        ({"time": [1, np.nan, 3]}, {}, "time"),
        ({"time": [1, np.inf, 3]}, {}, "time"),
        ({"event": [1, 2, 1]}, {}, "event"),
        ({"event": [1, None, 0]}, {}, "event"),
        ({"event": [0, 0, 0]}, {}, "event"),
        ({"start": [0, 2, 0]}, {"entry": "start"}, "[Rr]ow 1"),
    ],
)
def test_bad_input_is_named(columns, options, message):
    with pytest.raises(DataError, match=message):
        sample(table(**columns), **options)


def test_a_sample_too_large_to_hold_is_refused():
    cohort = pd.DataFrame({"time": np.arange(1, 50_001), "event": 1})
    with pytest.raises(DataError, match="1,250,025,000 rows"):
        sample(cohort, controls="all")


CORE_ARGUMENTS = {
    "time": [1.0, 2.0],
    "entry": None,
    "event": [1, 0],
    "stratum": [0, 0],
    "calipers": [],
    "cases": 1,
    "controls": 1,
    "seed": 0,
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": [], "event": [], "stratum": []}, "rows"),
        ({"time": [[1.0, 2.0]]}, "one-dimensional"),
        ({"time": [np.nan, 2.0]}, "finite"),
        ({"event": [1]}, "lengths"),
        ({"entry": [0.0]}, "lengths"),
        ({"entry": [1.0, 0.0]}, "before"),
        ({"entry": [np.nan, 0.0]}, "before"),
        ({"stratum": [0, 2]}, "codes"),
        ({"calipers": [([0.0], 1.0)]}, "lengths"),
        ({"calipers": [([0.0, np.nan], 1.0)]}, "finite"),
        ({"calipers": [([0.0, 0.0], np.nan)]}, "half-widths"),
        ({"cases": 2}, "more cases"),
    ],
)
def test_the_core_checks_its_own_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        _core.sample_risk_sets(**CORE_ARGUMENTS | change)


def test_a_signal_stops_the_core():
    # So many calipers leave the search nothing to prune, which makes this about a minute's work.
    time_, *columns = np.random.default_rng(0).random((13, 100_000))
    ones, calipers = np.ones(len(time_), int), [(column, 0.6) for column in columns]
    start = time.process_time()
    with ctrl_c_after(0.2), pytest.raises(KeyboardInterrupt):
        _core.sample_risk_sets(time_, None, ones, ones, calipers, len(time_), 1, 0)
    assert time.process_time() - start < 1.2


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_wholly_empty_rows_are_dropped_and_counted(kind):
    columns = {
        "time": [None, 1.0, None, 2.0, 3.0],
        "event": [None, 1, None, 0, 0],
        "site": [None, "a", "", "a", "a"],
    }
    with pytest.warns(DataWarning, match="Dropped 2 of 5 rows"):
        ncc = sample(kind(columns), match="site")
    assert sorted(zip(ncc["cohort_row"], ncc["time"], strict=True)) == [(1, 1), (3, 2), (4, 3)]
    assert list(ncc["at_risk"]) == [3, 3, 3]
    with pytest.raises(DataError, match="'time' is missing in row 0"):
        sample(kind(columns | {"age": [50, 51, 52, 53, 54]}))
    with pytest.raises(DataError, match="Every row"):
        sample(kind({"time": [np.nan], "event": [np.nan]}))


@pytest.mark.parametrize("prefix", ["", "ncc_"])
@pytest.mark.parametrize("design", [{}, {"match": "study", "case_fraction": 0.5}], ids=str)
def test_a_dot_leaves_out_the_added_columns_and_the_cohorts_outcome(prefix, design):
    cohort = klncc.datasets.load_wilms()[["edrel", "rel", "age", "study", "in.subcohort"]]
    drawn = klncc.sample_ncc(
        cohort, time="edrel", event="rel", controls=2, seed=1, prefix=prefix, **design
    )
    drawn = pd.DataFrame(drawn.sample(frac=1, random_state=0).to_dict("list"))

    def columns(terms, table=drawn):
        formula = f"{prefix}case ~ {terms} + strata({prefix}set)"
        return klncc.ConditionalLogit.from_formula(formula, table).columns

    assert columns(".") == ["age", "study", "in.subcohort"]
    assert columns(". - study + edrel") == ["age", "in.subcohort", "edrel"]
    with pytest.raises(klncc.DataError, match=r"'rel', 'treated'.* may take in"):
        columns(".", drawn.assign(treated=drawn.rel | (drawn.age > 50)))
    with pytest.raises(klncc.DataError, match="Write - rel"):
        columns(".", drawn.drop(columns="edrel"))
    assert columns(". - rel", drawn.drop(columns="edrel")) == ["age", "study", "in.subcohort"]
