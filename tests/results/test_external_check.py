from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import inv
from scipy.stats import chi2

import klncc
from tests.studies import KERNELS, close, model_of, only, simulate

TRUTH = pd.Series({"x0": 0.6, "x1": -0.7, "x2": 0.0, "x3": 1.5})
LARGE = model_of(simulate("pairs", rows=3000))


@pytest.mark.parametrize("design", KERNELS)
def test_the_slope_and_the_conflicts_by_algebra(design):
    data, coef, cov = simulate(design), TRUTH[["x3", "x0"]], np.array([[0.2, 0.01], [0.01, 0.03]])
    check = model_of(data).check_external(klncc.External(coef, cov))
    scored = replace(data, X=(data.X[coef.index] @ coef).to_frame())
    slope = scored.estimate()
    close([check.slope, check.slope_se], [slope[0], scored.information(slope)[0, 0] ** -0.5])

    reduced = only(data, *coef.index)
    difference = reduced.estimate() - coef
    variance = inv(reduced.information(reduced.estimate())) + cov
    statistic = difference @ inv(variance) @ difference
    close([check.statistic, check.df, check.p_value], [statistic, 2, chi2.sf(statistic, 2)])
    each = chi2.sf(difference**2 / variance.diagonal(), 1)
    close(check.coefficients.loc[coef.index, "p_value"], each)


def test_a_bare_score_gets_the_same_tests_as_its_coefficients():
    data = simulate("sets")
    named = model_of(data).check_external(klncc.External(TRUTH))
    bare = model_of(data).check_external(klncc.External(score=data.X @ TRUTH, covers="all"))
    close([bare.slope, bare.statistic], [named.slope, named.statistic])


@pytest.mark.parametrize(
    ("coef", "verdict"),
    [
        (TRUTH, "No conflict"),
        (-TRUTH, "signs flipped"),
        (TRUTH * [1, -1, 1, 1], "sign is opposite for 'x1'"),
        (TRUTH * [12, 1, 1, 1], "fourfold for 'x0'. Check the units"),
        (TRUTH * [1, 1, 1, 0.1], "fourfold for 'x3'. Check the units"),
        (np.exp(TRUTH), "log ratios"),
    ],
)
def test_common_slips_are_named(coef, verdict):
    check = LARGE.check_external(klncc.External(coef))
    assert verdict in " ".join(str(check.summary()).split())
    assert (check.p_value < 1e-6) == (verdict != "No conflict")


def wilms(terms):
    return klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {terms}", klncc.datasets.load_wilms())


@pytest.mark.filterwarnings("ignore::klncc.DataWarning")
def test_a_lender_with_none_of_the_columns_has_only_its_slope_checked():
    check = wilms("age").check_external(klncc.External({"histol": 2.0}))
    assert check.slope == pytest.approx(wilms("histol").fit().coef.iloc[0] / 2)


def test_numbers_in_a_name_may_be_spelt_as_r_rewrites_them():
    model = wilms("I(age/1e3) + I(stage^.5)")
    lender = klncc.External({"I(age/1000)": 7.0, "I(stage^0.5)": 1.0})
    assert model.fit(external=lender, eta=np.inf).coef.tolist() == pytest.approx([7, 1])
