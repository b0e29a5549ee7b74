"""New data, saved codings, and coding several data sets alike."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from klncc._data import Coding, harmonise, read_arrays, read_formula
from klncc.errors import DataError, DataWarning
from klncc.results.saving.coding import read_coding, write_coding
from klncc.results.saving.values import Field

NAN = np.nan
DATA = pd.DataFrame(
    {
        "case": [1, 0] * 3,
        "set": list("aabbcc"),
        "age": [20.0, 30, 40, 50, 60, 70],
        "stage": [1, 2, 3, 1, 2, 3],
        "sex": list("fmmffm"),
    }
)


def read(terms, data=DATA, **options):
    return read_formula(f"case ~ {terms} + strata(set)", data, matched=True, **options)


def arrays(x, **options):
    return read_arrays(x, DATA.case.to_numpy(), group=list("aabbcc"), matched=True, **options)


def reloaded(coding):
    return read_coding(Field(json.loads(json.dumps(write_coding(coding), allow_nan=False))))


def test_new_rows_get_the_training_coding():
    coding = read("age + C(stage) + offset(age / 10)").coding
    data = pd.DataFrame({"stage": [3.0, NAN], "age": [5, 6], "set": ["b", None]}, index=[9, 4])
    new = coding.encode(data)
    assert_array_equal(new.x, [[5, 0, 1], [NAN] * 3])
    assert_array_equal(new.offset, [0.5, 0.6])
    assert (list(new.index), new.groups.per_row(), new.array_offset) == ([9, 4], ["b", None], False)


def test_a_subset_of_columns_needs_only_its_variables():
    coding = read("age + C(stage)", offset=np.ones(6)).coding
    new = coding.encode({"stage": [2]}, columns=["C(stage)[T.3]", "C(stage)[T.2]"])
    assert_array_equal(new.x, [[0, 1]])
    assert (new.offset, new.array_offset) == (None, True)
    with pytest.raises(DataError, match="needs the column 'set'"):
        _ = new.groups.per_row()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"age": 1, "stage": 4}, "level 4, which the model never saw"),
        ({"age": "1,5", "stage": 1}, "numbers as text"),
        ({"age": np.inf, "stage": 1}, "infinite"),
        ({"age": 1}, "no column 'stage'"),
        (np.ones((1, 3)), "named columns"),
    ],
)
def test_bad_new_data(data, message):
    with pytest.raises(DataError, match=message):
        read("age + C(stage)").coding.encode(data)


def test_the_array_form_matches_frames_by_name_and_arrays_by_position():
    coding = arrays(DATA.assign(m=NAN)[["age", "m", "stage"]]).coding
    assert_array_equal(coding.encode(DATA[["stage", "sex", "age"]][:1]).x, [[20, 1]])
    assert_array_equal(coding.encode([[20, NAN, 1]]).x, [[20, 1]])
    with pytest.raises(DataError, match="has 2 columns, but the model has 3"):
        coding.encode([[20, 1]])


def test_json_round_trip_is_exact():
    data = DATA.assign(half=DATA.stage / 2, old=DATA.age > 45, band=pd.cut(DATA.age, 2))
    terms = "ns(age, 3) * sex + C(half) + C(old) + old:poly(age, 2) + band + offset(scale(age))"
    for table in (read(terms, data), arrays(DATA[["age", "stage"]])):
        loaded = reloaded(table.coding)
        assert repr(loaded) == repr(table.coding)
        assert_array_equal(loaded.encode(data).x, table.x)


def damaged_copies(value):
    """Every copy of a JSON value with one part replaced by something of another kind."""
    yield {"unexpected": 1}
    if isinstance(value, dict):
        for key in value:
            yield {k: v for k, v in value.items() if k != key}
            yield from ({**value, key: part} for part in damaged_copies(value[key]))
    elif isinstance(value, list):
        for k, item in enumerate(value):
            yield from ([*value[:k], part, *value[k + 1 :]] for part in damaged_copies(item))


def test_any_damaged_part_is_refused():
    for saved in damaged_copies(write_coding(read("bs(age, 4) * sex").coding)):
        with pytest.raises(DataError, match="damaged"):
            read_coding(Field(saved))


@pytest.mark.parametrize(
    "change",
    [
        {"expression": "eval('1')"},
        {"expression": "age.__class__()"},
        {"state": []},
        {"state": [[70, 20], [45]]},
        {"state": [[20, 10**400], [45]]},
        {"width": 3},
    ],
)
def test_a_tampered_variable_is_refused(change):
    saved = write_coding(read("bs(age, 4)").coding)
    saved["variables"][0].update(change)
    with pytest.raises(DataError, match="damaged"):
        read_coding(Field(saved))


def test_tables_that_agree_are_left_alone():
    tables = [read("age + sex"), read("sex + stage"), arrays(DATA[["age"]])]
    tables = [dataclasses.replace(table, x=None) for table in tables]
    assert all(new is old for new, old in zip(harmonise(tables), tables, strict=True))


def test_a_source_takes_the_targets_reference_and_absent_levels_are_zero():
    target = read("C(stage, Treatment(2))")
    source = read("stage", DATA.assign(stage=pd.Categorical([1, 2] * 3)))
    same, recoded = harmonise([target, dataclasses.replace(source, x=None)])
    assert same is target
    assert recoded.columns == target.columns
    assert_array_equal(recoded.x, [[1, 0], [0, 0]] * 3)


def test_levels_of_a_source_add_columns_to_all():
    source = read("factor(stage):age + age", DATA.assign(stage=[0, 1] * 3))
    target, source = harmonise([read("age + age:C(stage)"), source])
    assert target.columns == source.columns
    assert target.columns[1:] == tuple(f"age:C(stage)[T.{level}]" for level in (2, 3, 0))
    assert not target.x[:, 3].any()
    assert_array_equal(source.x[:, 3], [20, 0, 40, 0, 60, 0])


def test_a_source_takes_the_targets_centre_and_knots():
    target = read("scale(age) + ns(age, df=2)")
    source = read("scale(age) + ns(age, 2)", DATA.assign(age=[20.0, 30, 40, 20, 30, 40]))
    assert_allclose(harmonise([target, source])[1].x, target.x[[0, 1, 2, 0, 1, 2]])


@pytest.mark.parametrize(
    ("target", "source", "change", "message"),
    [
        ("stage", "C(stage)", {}, r"numeric term 'stage'.*factor 'C\(stage\)'"),
        ("age", "scale(age)", {}, r"'age'.*'scale\(age\)'"),
        ("cut(age, c(0, 45, 99))", "cut(age, c(0, 55, 99))", {}, "same name, type and form"),
        ("age", "Age", {}, "'age'.*'Age'"),
        ("sex", "sex", {"sex": list("FMMFFM")}, "'f' and 'F'"),
        ("age * sex", "age:sex", {}, "'age:sex' is coded differently"),
    ],
)
def test_what_cannot_be_recoded_is_refused(target, source, change, message):
    with pytest.raises(DataError, match=message):
        harmonise([read(target), read(source, DATA.assign(**change))])


def test_arrays_with_nearly_the_same_names_are_refused():
    with pytest.raises(DataError, match="'age' and another has 'Age '"):
        harmonise([arrays(DATA.age), arrays(DATA.age.rename("Age "))])


def test_factors_with_no_common_level_warn():
    with pytest.warns(DataWarning, match="share no level of 'sex'"):
        harmonise([read("sex"), read("sex", DATA.assign(sex=["female", "male"] * 3))])


def test_the_union_codes_all_columns_with_the_targets_first():
    tables = harmonise([read("sex"), arrays(DATA[["age"]]), read("C(stage) + sex")])
    union = Coding.union([table.coding for table in tables])
    assert union.columns == ("sex[T.m]", "age", "C(stage)[T.2]", "C(stage)[T.3]")
    loaded = reloaded(union)
    assert_array_equal(loaded.encode(DATA[1:3]).x, [[1, 30, 1, 0], [1, 40, 0, 1]])


def test_a_union_of_dummies_made_by_hand_and_a_factor():
    dummies = arrays(pd.DataFrame({"C(stage)[T.2]": DATA.stage == 2, "age": DATA.age}))
    union = Coding.union([read("C(stage)").coding, dummies.coding])
    assert_array_equal(union.encode(DATA[1:2]).x, [[1, 0, 30]])


def test_strata_survive_saving():
    table = read("sex + strata(factor(stage), age > median(age))", risk_stratum=["set"])
    new = reloaded(table.coding).encode(DATA[4:])
    assert new.groups.per_row() == [(2, True, "c"), (3, True, "c")]
    assert new.risk_strata.per_row() == ["c", "c"]
