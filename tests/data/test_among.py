"""Quantile groups, and transforms that learn from chosen rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import klncc
from klncc import DataError
from klncc._data import read_formula

# The controls have x = 1 to 9, whose quartiles are 3, 5 and 7.
DATA = pd.DataFrame(
    {
        "case": [1, 0, 0, 0] * 3,
        "set": np.repeat([1, 2, 3], 4),
        "x": [3, 1, 2, 3, 7.5, 4, 5, 6, 40, 7, 8, 9],
        "old": [0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, None],
    }
)


def read(term, data=DATA):
    return read_formula(f"case ~ {term} + strata(set)", data, matched=True)


def test_the_controls_quartiles_are_kept_for_data_without_an_outcome():
    table = read("quantiles(x, 4, among=case == 0)")
    assert table.coding.inputs == ["x"]
    assert_array_equal(table.x @ [1, 2, 3], [0, 0, 0, 0, 3, 1, 1, 2, 3, 2, 3, 3])
    new = table.coding.encode({"x": [-99, 3, 3.01, 7, 1e9, None]}).x
    assert_array_equal(new @ [1, 2, 3], [0, 0, 1, 2, 3, np.nan])


def test_only_the_call_that_has_among_is_restricted():
    controls = DATA.x[DATA.case == 0]
    assert_allclose(read("scale(x, among=case == 0)").x[:, 0], (DATA.x - 5) / controls.std())
    found = read("I(median(x, among=!case) + mean(x) * x)").x[:, 0]
    assert_allclose(found, 5 + DATA.x.mean() * DATA.x)


def test_a_missing_condition_chooses_no_row_and_drops_none():
    assert_allclose(read("center(x, among=old)").x[:, 0], DATA.x - DATA.x[4:11].mean())


def test_what_the_condition_learns_is_not_replayed(tmp_path):
    formula = "case ~ scale(x, among=set < median(set) + 1) + strata(set)"
    klncc.ConditionalLogit.from_formula(formula, DATA).fit(firth=True).save(tmp_path / "fit.json")
    fit, first = klncc.load(tmp_path / "fit.json"), DATA.x[:8]
    assert_allclose(fit.predict({"x": [9]}), fit.coef * (9 - first.mean()) / first.std())


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("quantiles(old, 4)", "too many tied values"),
        ("quantiles(log(x - 2), 2)", "undefined"),
        ("quantiles(x, 1)", "number of groups"),
        ("quantiles(x, 4, among=case == 2)", "no row meets"),
        ("quantiles(x, 4, among=set)", "must be a condition"),
        ("quantiles(x, 4, among=cases == 0)", "no column 'cases'"),
        ("quantiles(x, 4, among=system(x))", "no function system"),
        ("quantiles(x + case, 4, among=case == 0)", "gives the outcome"),
        ("scale(x, 0, 2, among=case == 0)", "has no effect"),
        ("log(x, among=case == 0)", "among"),
    ],
)
def test_refusals(term, message):
    with pytest.raises(DataError, match=message):
        read(term)


def test_a_typed_in_lender_has_cut_points_of_its_own():
    model = klncc.ConditionalLogit.from_formula("case ~ quantiles(x, 2) + strata(set)", DATA)
    with pytest.raises(DataError, match="from this model's data"):
        model.fit(external=klncc.External({"quantiles(x, 2)[T.Q2]": 1.0}), eta=1)
