from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import klncc
from tests.studies import DESIGNS, close, model_of, only, simulate, with_columns

DATA = simulate("sets")
FRAME = DATA.X.assign(case=DATA.event, set=DATA.strata, shift=DATA.offset)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_linear_predictions_are_uncentred_and_hold_the_offset(design, sparse):
    data, new = simulate(design), simulate(design, seed=1)
    fit = model_of(data, sparse).fit(lam=0.01)
    close(fit.predict(), data.linear(fit.coef))
    close(fit.predict(model_of(new)), new.linear(fit.coef))
    for X in (new.X.iloc[:, ::-1], new.X.to_numpy(), csr_array(new.X.to_numpy())):
        close(fit.predict(X, offset=new.offset), new.linear(fit.coef))
    close(fit.score(model_of(new))["loglik"], new.loglik(fit.coef))


def test_an_offset_is_never_left_out_silently():
    with pytest.raises(klncc.DataError, match="offset"):
        model_of(DATA).fit().predict(DATA.X)
    formula = "case ~ x0 + offset(shift) + strata(set)"
    fit = klncc.ConditionalLogit.from_formula(formula, FRAME).fit()
    close(fit.predict(FRAME), fit.coef["x0"] * FRAME["x0"] + FRAME["shift"])
    with pytest.raises(klncc.DataError, match="shift"):
        fit.predict(DATA.X)


def test_probabilities_within_sets():
    fit = model_of(DATA).fit()
    expected = DATA.expected(DATA.linear(fit.coef)) / DATA.weights
    close(fit.predict(kind="probability"), expected)
    far = DATA.offset + 5000 * DATA.strata
    close(fit.predict(DATA.X, "probability", sets=DATA.strata, offset=far), expected)


def test_a_missing_value_spoils_its_row_or_its_set_and_no_other():
    fit = klncc.ConditionalLogit.from_formula("case ~ x0 + x1 + strata(set)", FRAME).fit()
    new = FRAME.assign(x0=FRAME["x0"].mask(FRAME.index == 7))
    assert list(fit.predict(new).isna()) == list(new.index == 7)
    assert list(fit.predict(new, "probability").isna()) == list(new["set"] == new["set"][7])


def test_a_column_without_an_estimate_counts_as_zero():
    data = with_columns(DATA, copy=DATA.X["x0"])
    with pytest.warns(klncc.DataWarning, match="copy"):
        fit = model_of(data).fit()
    close(fit.predict(), DATA.linear(DATA.estimate()))


@pytest.mark.parametrize("as_array", [False, True])
def test_a_column_that_only_a_source_had_counts_when_the_new_data_has_it(as_array):
    target, new = with_columns(simulate("pairs"), x2=np.nan), simulate("pairs", seed=1)
    fit = model_of(target).fit(sources=[model_of(simulate("cohort"))], tau=0.5)
    given = (lambda X: X.to_numpy()) if as_array else (lambda X: X)
    close(fit.predict(given(new.X)), new.linear(fit.coef))
    without = with_columns(new, x2=0.0).linear(fit.coef)
    close(fit.predict(given(new.X.assign(x2=np.nan))), without)


def test_a_test_study_is_coded_as_the_training_data_was():
    formula = "case ~ scale(x0) + factor(x1) + strata(set)"
    fit = klncc.ConditionalLogit.from_formula(formula, FRAME).fit()
    new = FRAME.assign(x0=3 * FRAME["x0"] + 1)
    scaled = (new["x0"] - FRAME["x0"].mean()) / FRAME["x0"].std()
    data = replace(with_columns(only(DATA, "x0", "x1"), x0=scaled), weights=None, offset=None)
    close(fit.predict(new), data.linear(fit.coef))
    test = klncc.ConditionalLogit.from_formula(formula, new)
    close(fit.score(test)["loglik"], data.loglik(fit.coef))


def test_the_callers_index_comes_back():
    frame = FRAME.set_axis(pd.Index([f"p{i % 50}" for i in range(120)], name="person"))
    fit = klncc.ConditionalLogit.from_formula("case ~ x0 + strata(set)", frame).fit()
    for result in (fit.predict(), fit.predict(frame, "probability"), fit.residuals("score")):
        pd.testing.assert_index_equal(result.index, frame.index)


def test_an_offset_is_never_ignored():
    model = model_of(DATA)
    for rows in (None, model):
        with pytest.raises(klncc.DataError, match="offset= goes with new data"):
            model.fit().predict(rows, offset=DATA.offset)


def test_identical_rows_are_tied_in_the_concordance():
    for seed in range(20):  # which rows BLAS would round differently depends on its kernel
        rng = np.random.default_rng(seed)
        patterns, group = rng.normal(size=(10, 8)).round(1), rng.integers(10, size=79)
        time, event = rng.exponential(size=79), rng.random(79) < 0.7
        model = klncc.CoxModel(patterns[group], time, event)
        fit = model.fit(lam=1e-3, alpha=0)
        lp, pairs = (patterns @ fit.coef.to_numpy())[group], event[:, None] & (time[:, None] < time)
        right = (pairs * ((lp[:, None] > lp) + 0.5 * (lp[:, None] == lp))).sum() / pairs.sum()
        close(fit.score(model)["concordance"], right)
