"""What results show, and that nothing can change them."""

import copy
import pickle
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import klncc
from tests.studies import KERNELS, close, model_of, only, simulate

DATA = simulate("sets")
EXTERNAL = klncc.External({"x0": 0.3, "x1": -0.25})
RESULTS = {
    "fit": lambda m: m.fit(),
    "borrowed": lambda m: m.fit(external=EXTERNAL, eta=1, sources=[model_of(DATA)], tau=0.5),
    "penalised": lambda m: m.fit(lam=0.05),
    "path": lambda m: m.fit_path(external=EXTERNAL, lam=[0.1, 0]),
    "cv": lambda m: m.fit_cv(external=EXTERNAL, eta=[0, 1], repeats=1),
    "check": lambda m: m.check_external(EXTERNAL),
    "multitask": lambda m: klncc.MultiTask({"a": m, "b": model_of(DATA)}).fit(lam=0.01),
}
TABLES = ("coef", "se", "cov", "grid", "scores", "folds", "coefficients")


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("kind", RESULTS)
def test_results_survive_pickling(kind, sparse):
    result = RESULTS[kind](model_of(simulate("efron"), sparse))
    fresh = pickle.dumps(result)
    text = result.summary()
    for twin in (pickle.loads(fresh), pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert twin.summary() == text
    assert pickle.loads(pickle.dumps(text))._repr_html_() == text._repr_html_()


def test_a_pickled_formula_model_still_knows_its_data_and_coding():
    frame = klncc.datasets.load_infert()
    formula = "case ~ factor(induced) + scale(spontaneous) + strata(stratum)"
    model = klncc.ConditionalLogit.from_formula(formula, frame)
    options = {"external": klncc.External({"age": 0.1, "induced2": 1}), "eta": 1}
    twin = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model)).fit(**options)))
    close(twin.predict(frame[:9]), model.fit(**options).predict(frame[:9]), 1e-12)


@pytest.mark.parametrize("kind", RESULTS)
def test_results_cannot_be_changed(kind):
    result = RESULTS[kind](model_of(simulate("efron")))
    with pytest.raises(AttributeError):
        result.lam = 1
    for name in (name for name in TABLES if hasattr(result, name) and kind != "penalised"):
        table = getattr(result, name)
        before = table.copy()
        table.iloc[0] = table.iloc[-1]
        table.index.name = "changed"
        assert getattr(result, name).equals(before)
        assert getattr(result, name).index.name == before.index.name


def test_renaming_a_tables_column_in_place_leaves_later_tables_alone():
    fit = model_of(DATA).fit()
    with suppress(ValueError):  # pandas 3 refuses
        fit.tidy().columns.array[0] = "changed"
    assert fit.tidy().columns[0] == "term"


@pytest.mark.parametrize("design", KERNELS)
def test_a_model_and_the_callers_arrays_are_independent(design):
    data = simulate(design)
    given = replace(copy.deepcopy(data), X=data.X.to_numpy().copy())
    model = model_of(given)
    before = model.fit()
    for make in RESULTS.values():
        make(model).summary()
    for name in ("X", "event", "strata", "weights", "offset"):
        np.testing.assert_array_equal(getattr(given, name), getattr(data, name))
        getattr(given, name)[:] = 0
    close(model.fit().coef, before.coef, 0)
    close(before.predict(), data.linear(before.coef))


def test_tidy():
    fit = model_of(DATA).fit()
    table, z = fit.tidy(exponentiate=True, level=0.9), fit.coef / fit.se
    assert list(table["term"]) == list(DATA.X)
    close(table["estimate"], np.exp(fit.coef))
    close(table[["std.error", "statistic"]].T, [fit.se, z])
    close(table["p.value"], 2 * norm.sf(abs(z)))
    close(table["conf.low"], np.exp(fit.coef - norm.ppf(0.95) * fit.se))


def test_a_row_of_a_path_is_the_fit_at_its_settings():
    model = model_of(DATA)
    path = model.fit_path(external=EXTERNAL, eta=[2, 0], lam=[0.02, 0], tol=1e-10)
    assert path.stopped is None
    assert path.grid[["eta", "lam"]].to_numpy().tolist() == [[2, 0.02], [2, 0], [0, 0.02], [0, 0]]
    for row, fit in enumerate(path):
        single = model.fit(external=EXTERNAL, eta=fit.eta, lam=fit.lam, tol=1e-10)
        close([fit.coef, path.coef.iloc[row], fit.se], [single.coef, single.coef, single.se])
        close(path.grid["loglik"][row], single.loglik)


def words(result):
    return " ".join(str(result.summary()).split())


def test_the_summary_of_an_ordinary_fit():
    formula = "case ~ spontaneous + induced + strata(stratum)"
    text = words(klncc.ConditionalLogit.from_formula(formula, klncc.datasets.load_infert()).fit())
    assert "248 rows in 83 sets, 83 cases" in text
    assert "odds ratio" in text
    assert "spontaneous 1.986 0.3524 7.285 3.651 14.54" in text  # as R prints them
    assert "Likelihood ratio test 53.15 on 2 df" in text


def test_sets_sampled_from_risk_sets_give_hazard_ratios(tmp_path):
    wilms = klncc.datasets.load_wilms()
    ncc = klncc.sample_ncc(wilms, time="edrel", event="rel", controls=1, seed=1)
    fit = klncc.ConditionalLogit.from_formula(
        "case ~ age + strata(set)", ncc, set_time="set_time", at_risk="at_risk"
    ).fit()
    fit.save(tmp_path / "fit.json")
    for text in words(fit), words(klncc.load(tmp_path / "fit.json")):
        assert "se hazard ratio lower" in text
        assert "odds" not in text


@pytest.mark.parametrize("verb", ["fit", "fit_path", "fit_cv", "select_stable"])
def test_a_mistyped_keyword_is_named(verb):
    matched = model_of(DATA)
    for model in matched, model_of(simulate("cohort")), klncc.MultiTask({"a": matched}):
        with pytest.raises(TypeError, match=rf"\.{verb}\(\) .* 'lamda'"):
            getattr(model, verb)(lamda=1)
        unbound = getattr(type(model), verb)
        assert pickle.loads(pickle.dumps(unbound)) is unbound


def test_the_summary_of_a_borrowed_fit():
    data = simulate("efron")
    source = model_of(only(DATA, "x0", "x1", "x2"))
    fit = model_of(data).fit(external=EXTERNAL, eta=1, sources=[source], tau=0.5)
    text = words(fit)
    own = model_of(data).fit(firth=True)
    assert f"x1 {own.coef['x1']:.4g} {own.se['x1']:.4g} -0.25 {fit.coef['x1']:.4g}" in text
    assert """lacks 'x2', 'x3': absent="adjust\"""" in text
    assert """lacks 'x3': absent="adjust\"""" in text
    assert "hazard ratio" in text
    assert "valid whether or not the lender is right" in text
    assert " df" not in text
    assert "only if" in words(model_of(data).fit(external=EXTERNAL, eta=1, cov_type="exchangeable"))


def test_the_summary_of_a_penalised_fit_has_no_intervals():
    text = words(model_of(DATA).fit(lam=0.05))
    assert "95%" not in text
    assert "no Wald intervals" in text


@pytest.mark.parametrize("kind", ["fit", "borrowed", "multitask"])
def test_names_stay_text_in_html(kind):
    data = simulate("efron")
    X = pd.concat([data.X, (data.X["x0"] ** 2).rename("<script>")], axis=1)
    html = RESULTS[kind](model_of(replace(data, X=X)))._repr_html_()
    assert "<script>" not in html
    assert "&lt;script&gt;" in html


def test_a_path_takes_one_row_at_a_time():
    with pytest.raises(TypeError, match="slice"):
        model_of(simulate("pairs")).fit_path(lam=[0.1, 0.01])[:1]


def test_a_model_with_no_columns(tmp_path):
    frame = pd.DataFrame({"time": [1, 2, 3], "event": 1})
    fit = klncc.CoxModel.from_formula("Surv(time, event) ~ 1", frame).fit()
    close(fit.baseline_hazard()["hazard"], np.cumsum([1 / 3, 1 / 2, 1]))
    assert fit.deviations.empty
    with pytest.raises(klncc.DataError, match="no columns"):
        fit.save(tmp_path / "fit.json")
    with pytest.raises(klncc.DataError, match="no coefficient to lend"):
        fit.as_external()


def test_a_column_named_global_keeps_its_test_of_proportional_hazards():
    wilms = klncc.datasets.load_wilms()
    X = wilms[["age", "stage"]]
    plain, renamed = (
        klncc.CoxModel(x, wilms["edrel"], wilms["rel"]).fit().test_proportional_hazards()
        for x in (X, X.rename(columns={"age": "GLOBAL"}))
    )
    assert list(renamed.index) == ["`GLOBAL`", "stage", "GLOBAL"]
    close(renamed, plain)
