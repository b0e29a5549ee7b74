"""Tests of terms and of nested fits, where R has no answer: by algebra, and by their refusals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import klncc
from klncc import ConvergenceWarning, DataError, DataWarning

GBSG, INFERT = klncc.datasets.load_gbsg(), klncc.datasets.load_infert()
LENDER = klncc.External({"age": -0.01, "C(grade)[T.2]": 0.5, "C(grade)[T.3]": 0.9})


def cox(terms, data=GBSG, **columns):
    return klncc.CoxModel.from_formula(f"Surv(rfstime, status) ~ {terms}", data, **columns)


def matched(terms, data=INFERT):
    return klncc.ConditionalLogit.from_formula(f"case ~ {terms} + strata(stratum)", data)


def reloaded(fit, folder):
    fit.save(folder / "fit.json")
    return klncc.load(folder / "fit.json")


def test_a_lone_term_has_the_global_likelihood_ratio():
    for firth in (False, True):
        fit = matched("C(spontaneous)").fit(firth=firth)
        assert_allclose(fit.anova().iloc[0, :3].astype(float), fit.tests().loc["likelihood ratio"])


def test_a_matched_on_term_has_no_degrees_of_freedom():
    with pytest.warns(DataWarning, match="Cannot estimate 'age'"):
        fit = matched("induced * age").fit()
    for test in ("lr", "wald"):
        table = fit.anova(test)
        assert table["df"].tolist() == [1, 0, 1]
        assert table["p_value"].isna().tolist() == [False, True, False]


def test_under_separation_only_the_likelihood_ratio_is_left():
    data = INFERT.assign(rare=(INFERT.case == 1) & (INFERT.stratum < 6))
    with pytest.warns(ConvergenceWarning):
        fit = matched("induced + rare", data).fit()
    # The five sets are predicted perfectly, and the rest is the fit without them.
    small, rest = matched("induced").fit(), matched("induced", INFERT[INFERT.stratum > 5]).fit()
    expected = 2 * (rest.loglik - small.loglik)
    assert fit.anova().loc["rare", "statistic"] == pytest.approx(expected, abs=1e-5)
    assert klncc.anova(small, fit)["statistic"].item() == pytest.approx(expected, abs=1e-5)
    assert fit.anova("wald")["p_value"].isna().tolist() == [False, True]


def test_firths_ratio_keeps_the_larger_models_penalty():
    x = np.eye(3)[INFERT.spontaneous][:, 1:]

    def loss(coef):
        risk = np.exp(x @ coef)
        p = risk / np.bincount(INFERT.stratum, risk)[INFERT.stratum]
        means = np.array([np.bincount(INFERT.stratum, p * column) for column in x.T])
        information = (x.T * p) @ x - means @ means.T
        return -np.log(p[INFERT.case == 1]).sum() - np.linalg.slogdet(information)[1] / 2

    line = minimize(lambda b: loss(b * [1, 2]), [0.0]).fun
    small, large = (matched(t).fit(firth=True) for t in ("spontaneous", "C(spontaneous)"))
    table = klncc.anova(small, large)
    assert table["test"].item() == "penalised likelihood ratio"
    assert table["statistic"].item() == pytest.approx(2 * (line - minimize(loss, [0, 0]).fun), 1e-5)


@pytest.mark.parametrize("terms", ["age + ns(age, 3)", "ns(age, 4, intercept=TRUE)"])
@pytest.mark.parametrize("test", ["lr", "wald"])
def test_non_linearity_does_not_depend_on_the_coding(terms, test):
    with pytest.warns(DataWarning, match="Cannot estimate"):
        found = cox(terms).fit().anova(test).iloc[-1]
    expected = cox("ns(age, 3)").fit().anova(test).iloc[-1]
    assert (found["df"], found["statistic"]) == (2, pytest.approx(expected["statistic"]))


def test_a_borrowed_fit_tests_the_targets_own_estimate(tmp_path):
    model = cox("age + C(grade)")
    own = model.fit(firth=True).anova("wald")
    for fit in (model.fit(external=LENDER), model.fit(external=LENDER, eta=100)):
        for table in (fit.anova(), reloaded(fit, tmp_path).anova()):
            assert_allclose(table["statistic"], own["statistic"])
            assert set(table["test"]) == {"Wald, of the target's own estimate"}
        assert_allclose(klncc.anova(cox("age").fit(), fit)["statistic"], own["statistic"].iloc[1])
    with pytest.raises(DataError, match="because the fit borrows"):
        fit.anova("lr")


def test_a_loaded_fit_has_the_wald_tests(tmp_path):
    small, large = cox("hormon").fit(), cox("ns(log(nodes), 3) * hormon").fit()
    assert reloaded(large, tmp_path).anova().equals(large.anova("wald"))
    found = klncc.anova(reloaded(small, tmp_path), reloaded(large, tmp_path))
    assert_allclose(found["statistic"], klncc.anova(small, large, test="wald")["statistic"])


def test_tests_are_free_of_units():
    data = GBSG.assign(age=GBSG.age * 1e9, size=GBSG["size"] / 1e9)
    for test in ("lr", "wald"):
        found, expected = (
            klncc.anova(
                cox("age + size", d).fit(), cox("ns(age, 3) + size + I(size^2)", d).fit(), test=test
            )
            for d in (data, GBSG)
        )
        assert_allclose(found[["statistic", "df"]], expected[["statistic", "df"]])


def test_arrays_have_a_term_for_each_column():
    fit = klncc.CoxModel(GBSG[["age", "nodes"]], GBSG.rfstime, GBSG.status).fit()
    assert_allclose(fit.anova()["statistic"], cox("age + nodes").fit().anova()["statistic"])


GAPS = GBSG.assign(er=GBSG.er.mask(GBSG.index < 30))


@pytest.mark.parametrize(
    ("small", "large", "message"),
    [
        (cox("age", GAPS), cox("age + er", GAPS.dropna()), "different rows: 686 rows.*against 656"),
        (cox("age", GBSG[1:]), cox("age + er", GBSG.drop(2)), "different (rows|outcomes|times)"),
        (cox("age", weights=1 + GBSG.meno), cox("age + er"), "different weights"),
        (cox("age", ties="breslow"), cox("age + er"), "rules for ties"),
        (cox("age + offset(meno)"), cox("age + er"), "different offsets"),
        (cox("ns(age, 3)"), cox("ns(age, 4)"), "not nested.*ns.age, 3"),
        (cox("age", GBSG.assign(age=GBSG.age // 10)), cox("age + er"), "not nested"),
        (cox("age + er"), cox("age"), "smaller one first"),
        (cox("age"), cox("scale(age)"), "nothing to test"),
    ],
)
def test_fits_that_do_not_compare_are_refused(small, large, message):
    with pytest.raises(DataError, match=message):
        klncc.anova(small.fit(), large.fit())


def test_invalid_tests_are_refused():
    with pytest.raises(DataError, match="penalised fit has no valid tests"):
        cox("age").fit(lam=0.01).anova()
    with pytest.raises(DataError, match="robust errors"):
        cox("age", cluster="size").fit().anova("lr")
    with pytest.raises(DataError, match="two fits"):
        klncc.anova(cox("age"), cox("age + er"))
