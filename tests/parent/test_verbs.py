"""A model that borrows from its cohort is an ordinary model: each verb works, or says why not."""

import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import klncc
from klncc import DataError, plot
from klncc._inference import two_phase_baseline
from tests.parent.samples import RELAPSE, SURROGATE, TERMS, WILMS, nested, with_independent_sets

matplotlib.use("agg")

LATER, EARLIER = WILMS[WILMS["study"] == 4], WILMS[WILMS["study"] == 3]
SAMPLE = klncc.sample_ncc(LATER, **RELAPSE, controls=2, case_fraction=0.7, seed=1)
DESIGN = nested(LATER.drop(columns="histol"), SAMPLE)
MODELS = {m: DESIGN.model(TERMS, SURROGATE, method=m) for m in ("matched", "weighted")}
SOURCE = klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {TERMS}", EARLIER)
REDUCED = klncc.CoxModel.from_formula("Surv(edrel, rel) ~ C(stage) + age", EARLIER)
NEW = pd.DataFrame({"stage": [1, 4], "age": [2.0, 6.0], "histol": [1, 2]})
QUICK = {"folds": 3, "repeats": 1}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


def test_the_linear_term_is_in_the_likelihood_and_its_gradient():
    study = MODELS["matched"]._study
    plain = klncc.ConditionalLogit.from_formula(f"case ~ {TERMS} + strata(set)", SAMPLE)._study
    x, coef = study.values(np.arange(5)), np.linspace(0.1, 0.9, 5)
    term = study.design.strength * study.design.predicted_luck(x).sum(axis=1)
    assert np.abs(term).min() > 0.1
    assert_allclose(study.gradient(coef), plain.gradient(coef) + term)
    assert study.loglik(coef) == pytest.approx(plain.loglik(coef) - term @ coef)


def test_the_folds_share_out_the_luck_and_the_cohorts_totals():
    for name, total in (("matched", lambda d: d.luck.sum(1)), ("weighted", raked_totals)):
        design = MODELS[name]._study.design
        parts = [total(design.take(np.flatnonzero(design.units % 2 == k))) for k in (0, 1)]
        assert_allclose(sum(parts), total(design), atol=1e-6)


def raked_totals(design):
    return design.sample.auxiliary @ design.sample.values


def test_the_summary_shows_the_plain_fit_and_the_gain(model):
    plain = klncc.ConditionalLogit.from_formula(f"case ~ {TERMS} + strata(set)", SAMPLE).fit()
    fit = model.fit()
    summary = fit.summary()
    row = next(line for line in summary.splitlines() if line.startswith("age")).split()
    assert float(row[1]) == pytest.approx(plain.coef["age"], rel=1e-3)
    assert float(row[-1]) == pytest.approx((plain.se / fit.se)["age"] ** 2, abs=0.006)
    assert "Surrogates: 'C(instit)'" in summary
    assert "'histol'" in summary


@pytest.mark.parametrize("lender", [SOURCE, REDUCED])
@pytest.mark.parametrize("cov_type", ["bias-aware", "exchangeable"])
@pytest.mark.parametrize("way", ["adaptive", "kl", "l2", "mahalanobis", "sources"])
def test_every_way_of_borrowing(model, way, cov_type, lender):
    if way == "sources":
        options, none = {"sources": [lender], "tau": 0.5}, {"sources": [lender], "tau": 1}
    else:
        external = lender.fit().as_external(**{} if way == "adaptive" else {"method": way})
        options = {"external": external, "eta": "adaptive" if way == "adaptive" else 1.0}
        none = options | {"eta": 0}
    own, fit = model.fit(), model.fit(**options, cov_type=cov_type)
    assert_allclose(model.fit(**none).coef, own.coef, atol=1e-6)
    assert 1e-3 < np.abs((fit.coef - own.coef) / own.se).max() < 4
    ratio = np.diff(fit.conf_int()).ravel() / np.diff(own.conf_int()).ravel()
    assert (ratio < 1.4).all()
    assert ratio.min() < (1.1 if cov_type == "bias-aware" else 0.95)
    (lower, upper), risk = fit.risk_interval(NEW, 1500), fit.predict_risk(NEW, 1500)
    assert ((lower <= risk) & (risk <= upper) & (lower < upper)).all(axis=None)
    assert "plain" in fit.summary()


@pytest.mark.parametrize("cov_type", ["bias-aware", "exchangeable"])
@pytest.mark.parametrize("method", MODELS)
def test_a_lender_with_a_column_that_the_model_lacks(method, cov_type):
    model = DESIGN.model("C(stage) + C(histol)", SURROGATE, method=method)
    own, fit = model.fit(), model.fit(external=SOURCE.fit(), eta=1, cov_type=cov_type)
    assert (np.diff(fit.conf_int()) < 1.1 * np.diff(own.conf_int())).all()


def test_kl_at_full_weight_leaves_nothing_of_the_linear_term(model):
    lender = SOURCE.fit()
    assert_allclose(model.fit(external=lender, eta=1e9).coef, lender.coef, atol=1e-6)


def test_a_lasso_fit_is_optimal_for_the_whole_objective(model):
    study, lam = model._study, 0.03 if isinstance(model, klncc.ConditionalLogit) else 0.01
    coef = model.fit(lam=lam, standardize=False, tol=1e-10).coef.to_numpy()
    slope = study.gradient(coef) / study.design.size
    assert 0 < np.count_nonzero(coef) < 5
    assert_allclose(slope[coef != 0], -lam * np.sign(coef[coef != 0]), rtol=1e-6)
    assert (np.abs(slope[coef == 0]) <= lam).all()


def test_tuning_and_selection(model):
    lender = REDUCED.fit()
    assert model.fit_cv(lam="auto", **QUICK).best.coef.iloc[-1] > 0.8
    assert model.fit_cv(external=lender, criterion="concordance", **QUICK).best.converged
    assert model.fit_cv(external=lender, eta="adaptive", lam="auto", **QUICK).best.converged
    assert model.fit_cv(sources=[SOURCE], folds=SAMPLE_FOLDS[model]).best.converged
    assert "C(histol)[T.2]" in model.select_stable(pairs=5, false_selections=2).selected
    table = model.compare(external=lender, folds=3)
    assert np.isfinite(table["deviance"]).all()
    assert table.loc["internal", "deviance"] < table.loc["external", "deviance"]
    assert 0.3 < model.check_external(SOURCE.fit()).slope < 1.3
    tasks = klncc.MultiTask({"later": model, "earlier": SOURCE}).fit()
    assert_allclose(tasks["later"].coef, model.fit().coef, atol=1e-5)


SAMPLE_FOLDS = {MODELS["matched"]: SAMPLE["set"] % 3, MODELS["weighted"]: LATER["seqno"] % 3}


@pytest.mark.parametrize("method", MODELS)
def test_more_markers_than_sets(method):
    genes = np.random.default_rng(0).normal(size=(len(LATER), 300))[SAMPLE["cohort_row"]]
    sample = SAMPLE[["seqno", "set", "case", "histol"]].join(pd.DataFrame(genes).add_prefix("g"))
    design = nested(LATER[["seqno", "edrel", "rel", "age", "instit"]], sample, id="seqno")
    best = design.model(".", "instit", method=method).fit_cv(lam="auto", **QUICK).best
    assert best.coef.abs().idxmax() == "histol"


@pytest.mark.parametrize("method", MODELS)
def test_more_cheap_columns_than_the_sample_can_weigh(method):
    genes = pd.DataFrame(np.random.default_rng(0).normal(size=(len(LATER), 60)), LATER.index)
    design = nested(LATER.drop(columns="histol").join(genes.add_prefix("g")), SAMPLE)
    fit = design.model(TERMS, " + ".join(f"g{j}" for j in genes), method=method).fit()
    assert "only their ridge-penalised score" in " ".join(fit.summary().split())


def test_the_parent_cohort_is_no_external_model(model):
    parent = klncc.CoxModel.from_formula("Surv(edrel, rel) ~ C(stage) + age", LATER).fit()
    plain = klncc.ConditionalLogit.from_formula(f"case ~ {TERMS} + strata(set)", SAMPLE)
    for target in (plain, model):
        with pytest.raises(DataError, match="NestedCaseControl"):
            target.fit(external=parent)


def test_no_result_gives_the_objective_as_a_log_likelihood(model):
    fit, path = model.fit(), model.fit_path(lam=[0.1, 0.01])
    tasks = klncc.MultiTask({"later": model, "earlier": SOURCE}).fit()
    found = [fit.loglik, fit.loglik_null, path[0].loglik, *path.grid["loglik"], tasks.loglik]
    assert np.isnan([*found, tasks["later"].loglik]).all()
    assert tasks["earlier"].loglik == pytest.approx(SOURCE.fit().loglik)


def test_diagnostics(model):
    fit, design = model.fit(), model._study.design
    assert np.isnan(fit.aic)
    assert fit.test_proportional_hazards()["p_value"].between(0, 1).all()
    assert fit.tests()["p_value"].isna().tolist() == [True, False, True, False]
    assert fit.residuals() @ design.row_weights == pytest.approx(0, abs=1e-8)
    assert fit.residuals()[design.event].between(-20, 1).all()
    for kind in ("score", "dfbeta", "schoenfeld"):
        assert np.isfinite(fit.residuals(kind)).all(axis=None)
    assert (np.abs(model.fit(firth=True).coef - fit.coef) < 0.3 * fit.se).all()
    assert 0.6 < SOURCE.fit().score(model)["concordance"] < 0.8
    with pytest.raises(DataError, match="parent cohort"):
        fit.conf_int(method="profile")


@pytest.mark.parametrize("method", MODELS)
def test_term_tests_contrasts_and_pooling_use_the_designs_covariance(method):
    fit = MODELS[method].fit()
    small = DESIGN.model("C(stage) + age", method=method).fit()
    wald = (fit.coef / fit.se).iloc[-1] ** 2
    assert fit.anova()["statistic"].iloc[-1] == pytest.approx(wald)
    assert klncc.anova(small, fit)["statistic"].iloc[0] == pytest.approx(wald)
    assert fit.contrast(NEW[:1].assign(histol=2), NEW[:1])["se"].iloc[0] == pytest.approx(
        fit.se.iloc[-1]
    )
    assert_allclose(klncc.pool([fit, fit]).se, fit.se)
    assert len(klncc.table({"adjusted": fit})) > 5
    with pytest.raises(DataError, match="has no likelihood"):
        fit.anova(test="lr")
    with pytest.raises(DataError, match="cannot be scanned"):
        MODELS[method].scan(np.ones((len(fit.predict()), 1)))


def test_dfbeta_gives_the_covariance_of_independent_sets_when_every_case_has_one():
    model = nested().model(TERMS, SURROGATE)
    by_set = model.fit().residuals("dfbeta").groupby(model._study.design.group).sum()
    assert_allclose(by_set.T @ by_set, with_independent_sets(model).cov)


def test_the_weighted_test_of_proportional_hazards_is_less_sure_than_the_cohorts():
    whole = klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {TERMS}", LATER).fit()
    ours, theirs = (f.test_proportional_hazards() for f in (MODELS["weighted"].fit(), whole))
    assert 0.2 < ours.loc["GLOBAL", "statistic"] / theirs.loc["GLOBAL", "statistic"] < 1


def test_absolute_risk_is_near_the_cohorts_and_less_sure(model):
    whole = klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {TERMS}", LATER).fit()
    lower, upper = model.fit().risk_interval(NEW, [400, 3000])
    truth, (least, most) = (
        whole.predict_risk(NEW, [400, 3000]),
        whole.risk_interval(NEW, [400, 3000]),
    )
    assert ((lower < truth) & (truth < upper) & (upper - lower > most - least)).all(axis=None)


def log_hazard_error(fit, row, time):
    lower, upper = (np.log(-np.log1p(-side.iloc[0, 0])) for side in fit.risk_interval(row, time))
    return (upper - lower) / 2 / 1.959963984540054


def test_the_matched_risk_interval_counts_the_covariance_of_the_baseline_with_the_luck():
    model = nested().model(TERMS, SURROGATE)
    fit, design, x = model.fit(), model._study.design, model._study.matrix().reshape(-1, 2, 5)
    risk, person, columns = (
        np.exp(x @ fit.coef.to_numpy()),
        np.array([0, 0, 1, 6, 1]),
        design.sampling.columns,
    )
    steps = (columns["set_time"][::2] <= 700) * 2 / (columns["at_risk"][::2] * risk.sum(1))
    slope = steps @ (person - np.einsum("kij,ki->kj", x, risk / risk.sum(1)[:, None]))
    influence = steps + fit.residuals("dfbeta").groupby(design.group).sum().to_numpy() @ slope
    as_controls = slope @ (fit.cov - with_independent_sets(model).cov) @ slope
    error = np.sqrt(influence @ influence + as_controls) / steps.sum()
    assert log_hazard_error(fit, NEW[1:], 700) == pytest.approx(error, rel=1e-3)


def test_the_weighted_risk_interval_follows_the_derivatives_by_the_weights():
    model = DESIGN.model(TERMS, SURROGATE, method="weighted", ties="breslow")
    design, x = model._study.design, model._study.matrix()

    def log_hazard(weights):
        fit = klncc.CoxModel(x, design.time, design.event, weights=weights, ties="breslow").fit()
        return np.log(-np.log1p(-fit.predict_risk(np.array([[0, 0, 1, 6, 1]]), 700).iloc[0, 0]))

    moved = [log_hazard(design.weights + step) for step in 1e-4 * np.eye(len(x))]
    derivatives = (np.array([moved]) - log_hazard(design.weights)) / 1e-4
    error = np.sqrt(design.sample.variance(derivatives)[0, 0])
    assert log_hazard_error(model.fit(), NEW[1:], 700) == pytest.approx(error, rel=1e-4)


def test_interpolated_errors_are_close_to_exact_ones(model, monkeypatch):
    times = np.linspace(30, 1500, 50)
    exact = model.fit().risk_interval(NEW, times)
    monkeypatch.setattr(two_phase_baseline, "_MOST_EXACT", 0)
    assert_allclose(model.fit().risk_interval(NEW, times), exact, rtol=0.01)


@pytest.mark.parametrize("method", MODELS)
def test_risk_in_matched_strata(method):
    sample = klncc.sample_ncc(WILMS, **RELAPSE, controls=2, match=["study", "instit"], seed=1)
    design = nested(sample=sample, match=["study", "instit"])
    fit, new = (
        design.model("age + histol", method=method).fit(),
        NEW.assign(study=[3, 4], instit=[1, 2]),
    )
    formula = "Surv(edrel, rel) ~ age + histol + strata(study, instit)"
    truth = klncc.CoxModel.from_formula(formula, WILMS).fit().predict_risk(new, 2000)
    lower, upper = fit.risk_interval(new, 2000)
    assert ((lower < truth) & (truth < upper) & (upper < 2 * lower)).all(axis=None)


@pytest.mark.parametrize("lends", [False, True])
def test_saving_and_pickling(model, lends, tmp_path):
    options = {"external": REDUCED.fit()} if lends else {}
    fit = model.fit(**options)
    fit.save(tmp_path / "fit.json", baseline=True)
    copies = [klncc.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))]
    for copy in (*copies, pickle.loads(pickle.dumps(model)).fit(**options)):
        assert copy.summary() == fit.summary()
        assert np.isnan(copy.aic)
        assert_allclose(copy.risk_interval(NEW, 1500), fit.risk_interval(NEW, 1500))
    assert_allclose(pickle.loads(pickle.dumps(DESIGN)).inclusion, DESIGN.inclusion)


def test_plots(model):
    legend = plot.forest(model.fit()).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["sample alone", "with its cohort"]
    assert plot.risk_curves(model.fit(), NEW).lines
    assert plot.cv_curve(model.fit_cv(lam="auto", **QUICK)).lines
    assert plot.coef_path(model.fit_path(lam="auto")).lines
    pyplot.close("all")
