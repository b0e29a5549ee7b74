"""The names of external coefficients."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from klncc._data import match_names, read_formula, suggestion
from klncc.errors import DataError, DataWarning

SPELLINGS = {
    "age": ["Age", " age "],
    "C(stage)[T.2]": ["stage2", "factor(stage)2", "as.factor(stage)2", "C(stage)[T.2.0]"],
    "C(grade, Treatment(2))[T.3]": ['relevel(factor(grade), ref = "2")3'],
    "smoker": ["smokerTRUE", "smoker[T.True]"],
    "I(x^2)": ["I(x ** 2)"],
    "log(nodes)": ["np.log(nodes)"],
    "age:sex[T.m]": ["sexm:age"],
    "ns(age, df=3)[1]": ["ns(age, 3)1", "ns(age, df = 3)1"],
    "ns(bmi, 1)[1]": ["ns(bmi, 1)"],
    "band[T.[2,4]]": ["band[2,4]"],
    "my age": ["`my age`"],
    "snp[T.Aa]": ["snpAa"],
    "snp[T.aa]": ["snpaa"],
    "x:strata(s)[T.2]": ["x:strata(s)s=2", "strata(s)s=2:x"],
    "x:strata(a, b)[1, m]": ["x:strata(a, b)a=1, b=m"],
    "x:strata(age >= 60)[T.TRUE]": ["x:strata(age >= 60)age >= 60=TRUE "],
    "interaction(a, b)[T.1.0]": ["interaction(a, b)1.0"],
    "interaction(a, b)[T.1.1]": ["interaction(a, b)1.1"],
}
COLUMNS = list(SPELLINGS)
DATA = pd.DataFrame(
    {
        "case": [1, 0, 1, 0],
        "set": [1, 1, 2, 2],
        "age": [30, 40, 50, 60],
        "AGE": [1, 1, 1, 0],
        "stage": [1, 2, 3, 2],
        "sex": list("fmmf"),
        "x1": [0, 1, 2, 2],
        "smoker": [True, False, False, True],
        "gap": [1, None, 1, 1],
    }
)
TABLE = read_formula("case ~ age + strata(set)", DATA, matched=True)


@pytest.mark.parametrize(("column", "name"), [(c, n) for c in COLUMNS for n in SPELLINGS[c]])
def test_spellings(column, name):
    assert match_names([name], COLUMNS, "coef") == [COLUMNS.index(column)]


def test_other_names_do_not_match():
    names = ["stage", "stage3", "smokerFALSE", "ns(age, 4)1", "nodes"]
    assert match_names(names, COLUMNS, "coef") == [None] * 5
    assert suggestion("smokr", COLUMNS).startswith("Did you mean 'smoker'")


def test_ambiguity_is_refused():
    assert match_names(["Age"], ["age", "Age"], "coef") == [1]
    with pytest.raises(DataError, match="any of 'age', 'Age'"):
        match_names(["AGE"], ["age", "Age"], "coef")
    with pytest.raises(DataError, match="'age' and 'Age' in coef both mean"):
        match_names(["age", "Age"], COLUMNS, "coef")


def test_a_variable_of_the_data_is_not_taken_for_a_misspelling():
    assert TABLE.match_names(["AGE", "Age"], "coef") == [None, 0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("stage", [1, 2, 3, 2]),
        ("log(stage)", np.log([1, 2, 3, 2])),
        ("stage2", [0, 1, 0, 1]),
        ("C(stage)[T.2]", [0, 1, 0, 1]),
        ("factor(stage)3", [0, 0, 1, 0]),
        ("sexm:age", [0, 40, 50, 0]),
        ("smokerTRUE", [1, 0, 0, 1]),
        ("I(age > 45)TRUE", [0, 0, 1, 1]),
        ("cut(age, c(0, 45, 99))(45,99]", [0, 0, 1, 1]),
        ("poly(stage, 2, raw = TRUE)2", [1, 4, 9, 4]),
    ],
)
def test_columns_outside_the_formula(name, expected):
    assert_allclose(TABLE.omitted_column(name), expected)


@pytest.mark.parametrize(
    "name", ["bmi", "log(bmi)", "age:bmi", "sexual", "x12", "stage9", "", "(("]
)
def test_names_that_fit_nothing(name):
    assert TABLE.omitted_column(name) is None


@pytest.mark.parametrize(
    ("name", "message"),
    [("gap", "missing in row 1"), ("sex", "several columns"), ("ns(age, 2)1", "knots")],
)
def test_unusable_omitted_columns(name, message):
    with pytest.raises(DataError, match=message):
        TABLE.omitted_column(name)


def test_an_explicit_level_that_nobody_has_is_zero():
    with pytest.warns(DataWarning, match="No row has the level '4'"):
        assert not TABLE.omitted_column("C(stage)[T.4]").any()
