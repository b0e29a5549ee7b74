"""The formula's functions that give several columns, which files from R can hold."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import klncc

WILMS = klncc.datasets.load_wilms()


def fit(terms, data=WILMS):
    return klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {terms}", data).fit()


def test_contrasts_recode_the_same_effects():
    effects = np.r_[0, fit("C(stage)").coef]
    polynomial = np.array([[-3, -1, 1, 3], [1, -1, -1, 1], [-1, 3, -3, 1]]) / np.sqrt(
        [[20], [4], [20]]
    )
    ordered = fit("contrasts(stage, 1:4)")
    assert_allclose(ordered.coef, polynomial @ effects, atol=1e-6)
    assert ordered.anova()["df"].tolist() == [3]
    summed = fit("contrasts(stage, 1:4, c(1, 0, 0, 0, 1, 0, 0, 0, 1, -1, -1, -1))")
    assert_allclose(summed.coef, (effects - effects.mean())[:3], atol=1e-6)


def test_cbind_is_one_term():
    both = fit("cbind(age, stage)")
    assert_allclose(both.coef, fit("age + stage").coef)
    assert both.anova()["df"].tolist() == [2]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("contrasts(stage, 1:3)", "undefined in row"),
        ("contrasts(stage, c(1, 1, 2, 3, 4))", "all different"),
        ("contrasts(stage, 1:4, c(1, 2, 3))", "as many numbers"),
    ],
)
def test_contrasts_that_do_not_fit_the_levels_are_refused(term, message):
    with pytest.raises(klncc.DataError, match=message):
        fit(term)
