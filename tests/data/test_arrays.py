"""The array form, and the checks that it shares with formulas."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from klncc._data import read_arrays
from klncc.errors import DataError, DataWarning

NAN = np.nan
X = np.array([[1.0, 5], [0, 6], [1, 0], [0, 8], [0, 9], [1, 4]])
CASE = np.array([1, 0, 1, 0, 1, 0])
SETS = np.array([7, 7, 3, 3, 5, 5])
FRAME = pd.DataFrame(X, columns=["a", "b"], index=list("uvwxyz"))


def read(x=X, case=CASE, group=SETS, **options):
    return read_arrays(x, case, group=group, matched=True, **options)


def read_cohort(time, **options):
    return read_arrays(X, CASE, group=None, time=time, matched=False, **options)


def changed(values, at, value):
    values = np.array(values, dtype=float)
    values[at] = value
    return values


@pytest.mark.parametrize(
    "x", [X, np.asfortranarray(X), X.astype("f4"), X[::-1, ::-1], X[:, 0], FRAME, FRAME.b]
)
def test_floats_are_not_copied(x):
    assert np.shares_memory(read(x).x, np.asarray(x))


def test_a_read_only_memory_map(tmp_path):
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert np.shares_memory(read(mapped).x, mapped)


@pytest.mark.parametrize(
    "x", [X.tolist(), X.astype(int), X.astype(">f8"), X.astype(object), FRAME.astype("Int64")]
)
def test_other_numbers_keep_their_values(x):
    assert_array_equal(read(x).x, X)


def test_huge_finite_values_are_not_taken_for_infinite():
    assert read(np.full((6, 2), 1e308)).rows.kept is None


def test_everything_else_is_copied():
    given = {
        "case": CASE == 1,
        "group": np.arange(6) // 2,
        "weights": np.ones(6),
        "offset": X[:, 0],
    }
    table = read(**given, at_risk=given["weights"] * 9)
    for kept in (table.event, table.group, table.weights, table.offset):
        assert not any(np.shares_memory(kept, values) for values in given.values())


def test_column_names():
    assert read().columns == read().terms == ("x0", "x1")
    assert read(FRAME).columns == ("a", "b")
    assert read(FRAME.b).columns == ("b",)


def test_sparse_input_is_made_canonical():
    given = sparse.coo_array(([1, 2, NAN, 5], ([0, 0, 3, 5], [1, 1, 0, 0])), shape=(6, 2))
    with pytest.warns(DataWarning, match="x0: 1"):
        x = read(given, missing="drop").x
    assert isinstance(x, sparse.csc_array)
    assert x.has_canonical_format
    assert_array_equal(x.toarray(), [[0, 3], [0, 0], [0, 0], [0, 0], [5, 0]])


@pytest.mark.parametrize("rows", [[0, 2, 5, 1, 3], [5, 0, 0, 1, 3]], ids=["zero", "disordered"])
def test_the_callers_sparse_matrix_is_left_as_it_was(rows):
    values = [1.0, 2.0, 3.0, 0.0, 4.0]
    given = sparse.csc_array((values, rows, [0, 3, 5]), shape=(6, 2))
    assert_array_equal(read(given).x.toarray(), given.toarray())
    assert (given.data.tolist(), given.indices.tolist()) == (values, rows)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([2, 0, 1]),
        np.array([127, -128, 0], dtype="i1"),
        np.array([5, -3, 0], dtype="i1"),
        np.array([2**62, -(2**62), 0]),
        np.array([2**53 + 2, 2**53, 2**53 + 1]),
        np.array([2**64 - 1, 2**64 - 3, 2**64 - 2], dtype="u8"),
        np.array([10**30 + 2, 10**30, 10**30 + 1]),
        np.array([2.5, 1.0, 1.5]),
        np.array(["c", "a", "b"]),
        pd.array(["c", "a", "b"], dtype="string"),
        pd.Categorical(["c", "a", "b"], ["a", "unused", "b", "c"]),
        pd.to_datetime(["2022-01-01", "2020-01-01", "2021-01-01"]),
    ],
)
def test_sets_are_numbered_by_sorted_label(labels):
    table = read(group=labels.repeat(2))
    assert table.group.dtype == np.int64
    assert_array_equal(table.group, [2, 2, 0, 0, 1, 1])
    assert list(table.group_labels) == sorted(labels.tolist())


def test_ordered_labels_far_apart():
    assert_array_equal(read(group=np.repeat([1, 10**6, 10**9], 2)).group, [0, 0, 1, 1, 2, 2])


@pytest.mark.parametrize(
    "labels",
    [
        [1, 1, 2, 2, 3, NAN],
        ["a", "a", "b", "b", "c", " "],
        ["a", "a", "b", "b", "c", NAN],
        [2**53, 2**53, 2**53 + 1, 2**53 + 1, 2**53 + 2, None],
        pd.Series([2**53, 2**53, 2**53 + 1, 2**53 + 1, 2**53 + 2, pd.NA], dtype="Int64"),
        np.ma.masked_equal([1, 1, 2, 2, 3, 9], 9),
        pd.Categorical([1, 1, 2, 2, 3, None]),
    ],
)
def test_a_missing_label_is_no_set(labels):
    with pytest.warns(DataWarning, match="sets: 1"):
        assert_array_equal(read(group=labels, missing="drop").group, [0, 0, 1, 1, 2])


@pytest.mark.parametrize(
    "case", [CASE == 1, CASE * 1.0, pd.array(CASE), pd.Categorical(CASE), CASE[:, None], [*CASE]]
)
def test_outcome_codings(case):
    assert_array_equal(read(case=case).event, CASE == 1)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"case": CASE + 1}, r"holds 1, 2.*\(case == 2\)"),
        ({"case": ["case", "control"] * 3}, "holds 'case', 'control'"),
        ({"case": CASE * 0}, "no cases"),
        ({"case": CASE[:5]}, "case has 5 values, but the data has 6 rows"),
        ({"case": X}, "case must hold one value for each row"),
        ({"group": None}, "sets is required"),
        ({"group": ["a", "A ", "b", "b", "c", "c"]}, "'A ' and 'a'"),
        ({"group": [1, "1", 2, 2, 3, 3]}, "1 and '1'"),
        ({"group": ["1", "1", "2", "2", "NA", "NA"]}, "'NA'.*missing value"),
        ({"group": ["a", "a", "b", "b", "nan", "nan"]}, "'nan'.*missing value"),
        ({"group": SETS + 2.0**53}, "as floats"),
        ({"x": changed(FRAME, (2, 1), np.inf)}, "'x1' is infinite in row 2"),
        ({"x": sparse.csr_array(changed(X, (2, 1), np.inf))}, "'x1' is infinite in row 2"),
        ({"x": FRAME.where(FRAME != 8)}, "'b' is missing in row 'x'"),
        ({"x": np.ma.masked_equal(X, 8)}, "'x1' is missing in row 3"),
        ({"x": FRAME.assign(b=list("pqpqpq"))}, "'b' holds text.*from_formula"),
        ({"x": FRAME.astype({"a": "category"})}, "'a' is categorical.*from_formula"),
        ({"x": FRAME.assign(b="1,5")}, "numbers as text, such as '1,5'"),
        ({"x": FRAME[["a", "a"]]}, "several columns named 'a'"),
        ({"x": X * 1j}, "complex"),
        ({"x": [[1, 2], [3]]}, "differ in length"),
        ({"x": X[:0], "case": [], "group": []}, "no rows"),
        ({"weights": [1, 1, -1, -1, 1, 1]}, "not negative.*row 2"),
        ({"weights": [1, 1, 1, 2, 1, 1]}, "set 3 has 1.0, 2.0"),
        ({"weights": [1, 1, 1, 0, 1, 1]}, "set 3 has"),
        ({"weights": np.zeros(6)}, "All the weights are zero"),
        ({"offset": changed(CASE, 4, -np.inf)}, "offset is infinite in row 4"),
        ({"missing": "omit"}, "missing must be one of"),
        ({"set_time": [1, 1, 2, 3, 4, 4]}, "set_time must be the same.*set 3"),
        ({"set_time": [1, 1, NAN, NAN, 4, 4]}, "set_time must be given"),
        ({"at_risk": [9, 9, 1, 1, 4, 4]}, "at_risk must count at least"),
        ({"case_fraction": 1.5}, "case_fraction must be above 0"),
        ({"risk_stratum": list("aaabbb")}, "set 3 has 'a', 'b'"),
    ],
)
def test_refusals(inputs, message):
    with pytest.raises(DataError, match=message):
        read(**inputs)


def test_series_are_aligned_with_a_frame():
    case = pd.Series(CASE, FRAME.index)
    assert_array_equal(read(FRAME, case[::-1]).event, CASE)
    with pytest.raises(DataError, match="index of case lacks"):
        read(FRAME, pd.Series(CASE))
    repeated = FRAME.set_axis([1, 1, 2, 2, 3, 3])
    assert_array_equal(read(repeated, case.set_axis(repeated.index)).event, CASE)
    with pytest.raises(DataError, match="labels repeat"):
        read(repeated, case.set_axis(repeated.index)[::-1])
    with pytest.raises(DataError, match="different orders"):
        read(X, case, pd.Series(SETS, FRAME.index)[::-1])


def test_dropped_rows_are_counted_and_lacking_columns_set_aside():
    x = FRAME.assign(a=changed(X[:, 0], [2, 3], NAN), m=NAN)
    with pytest.warns(DataWarning, match=r"Dropped 3 of 6 rows.*\(a: 2, case: 1\)") as caught:
        table = read(x, changed(CASE, 5, NAN), missing="drop")
    assert len(caught) == 1
    table = pickle.loads(pickle.dumps(dataclasses.replace(table, x=None)))
    assert (table.columns, table.lacking) == (("a", "b"), ("m",))
    assert (table.rows.size, table.n_missing, table.missing_counts) == (6, 3, {"a": 2, "case": 1})
    assert (list(table.index), list(table.rows.labels)) == (list("uvy"), list("uvwxyz"))
    assert (list(table.group), list(table.group_labels)) == ([1, 1, 0], [5, 7])
    assert read(FRAME.assign(m=NAN)).lacking == ("m",)


def test_rows_of_weight_zero_are_absent_whatever_they_hold():
    table = read(changed(X, 0, [NAN, np.inf]), changed(CASE, 1, 9), weights=[0, 0, 2, 2, 1, 1])
    assert_array_equal(table.x, X[2:])
    assert (table.n_missing, len(table.lost), list(table.group_labels)) == (0, 0, [3, 5])


def test_lost_cases_keep_what_absolute_risk_needs():
    # Set 7 loses both rows, set 3 its case's outcome, and set 5 only a control.
    with pytest.warns(DataWarning):
        table = read(
            changed(X, [0, 1, 5], NAN),
            changed(CASE, 2, NAN),
            weights=[2, 2, 3, 3, 4, 4],
            set_time=[1, 1, NAN, 6, 8, 8],
            risk_stratum=list("aabbbb"),
            case_fraction=0.5,
            caliper=None,
            missing="drop",
        )
    assert_array_equal(table.lost.group, [-1, 0])
    assert_array_equal(table.lost.weights, [2, 3])
    assert_array_equal(table.lost.extras["set_time"], [1, 6])
    assert_array_equal(table.lost.extras["risk_stratum"], [0, 1])
    assert list(table.risk_stratum_labels) == ["a", "b"]
    extras = {name: list(values) for name, values in table.extras.items()}
    assert extras == {"set_time": [6, 8], "risk_stratum": [1, 1], "case_fraction": [0.5, 0.5]}


def test_times_that_differ_by_rounding_are_tied():
    table = read_cohort([0.1 + 0.2, 0.3, 0.3001, 1, 2, 3], entry=[0, 0, 0, 0.1 + 0.2, 0, 0])
    assert_array_equal(table.time, [0.3, 0.3, 0.3001, 1, 2, 3])
    assert table.entry[3] == 0.3


def test_bad_times():
    with pytest.raises(DataError, match=r"row 1 enters at 0\.3 and leaves at 0\.3"):
        read_cohort([1, 0.1 + 0.2, 1, 1, 1, 1], entry=np.full(6, 0.3))
    with pytest.raises(DataError, match="time holds dates or durations"):
        read_cohort(np.arange(6).astype("timedelta64[D]"))
    with pytest.raises(DataError, match="time is infinite"):
        read_cohort(changed(SETS, 0, np.inf))


def test_later_inputs_are_aligned_with_the_complete_rows():
    table = read(FRAME, weights=[0, 0, 1, 1, 1, 1])
    score = pd.Series([NAN, 1, 2, 3, 4, 5], FRAME.index)
    for given in (score, score[::-1], score[:1:-1], score.to_numpy(), [2, 3, 4, 5]):
        assert_array_equal(table.align(given, "score"), [2, 3, 4, 5])
    assert_array_equal(table.align_labels(list("zzbaba"), "folds").codes, [1, 0, 1, 0])
    for given, message in [([1, 2], "2 values"), (score[:4], "lacks"), ([NAN] * 4, "row 'w'")]:
        with pytest.raises(DataError, match=message):
            table.align(given, "score")
    with pytest.raises(DataError, match="out of order"):
        read().align(pd.Series(CASE)[::-1], "score")


def test_merging_near_ties_moves_no_other_time():
    """Whole numbers have the same last bits, so all of them are suspected of moving."""
    whole = np.arange(1.0, 101)
    time = np.r_[whole, 7 - 1e-12, 50 + 1e-12]
    table = read_arrays(time, np.ones(102), group=None, time=time, matched=False)
    assert table.time.tolist() == [*np.where(whole == 7, 7 - 1e-12, whole), 7 - 1e-12, 50]
