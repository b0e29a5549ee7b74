"""Standard errors and tests, against algebra on the twin's derivatives."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.linalg import inv
from scipy.stats import chi2

import klncc
from tests.reference import Model, objective, reduction, shares
from tests.studies import (
    DESIGNS,
    KERNELS,
    close,
    external_of,
    model_of,
    only,
    simulate,
    with_columns,
)

FULL = {"x0": 0.3, "x1": -0.2, "x2": 0.02, "x3": 2.0}
COV = np.diag([0.01, 0.04, 1e-4, 0.3]) + 5e-5


def lenders(kind):
    if kind == "source":
        return {"sources": [model_of(only(simulate("breslow", 1), "x0", "x1"))], "tau": 0.3}
    return {"external": klncc.External(FULL, COV, method=kind), "eta": 2}


@pytest.mark.parametrize("kind", ["kl", "l2", "mahalanobis", "source"])
@pytest.mark.parametrize("design", KERNELS)
def test_by_default_the_covariance_is_the_targets_own(design, kind):
    data = simulate(design)
    fit, own = model_of(data).fit(**lenders(kind)), model_of(data).fit(firth=True).coef
    close(fit.cov, inv(data.information(own)))


def test_a_column_that_the_target_cannot_identify_has_no_interval():
    target = model_of(with_columns(only(simulate("sets"), "x0", "x1", "x2"), x1=1.0))
    fit = target.fit(sources=[model_of(simulate("efron"))], tau=0.5)
    assert fit.coef.notna().all()
    assert list(fit.conf_int()["lower"].isna()) == [False, True, False, True]


def test_a_separated_target_is_measured_from_firths_fit():
    data = simulate("pairs")
    model = model_of(with_columns(data, x1=data.event * (data.strata < 5)))
    fit, firth = model.fit(external=klncc.External(FULL), eta=1), model.fit(firth=True)
    assert fit.converged
    close(fit.cov, firth.cov)


@pytest.mark.parametrize("design", KERNELS)
def test_exchangeable_with_a_known_external_model(design):
    data = simulate(design)
    fit = model_of(data).fit(external=klncc.External(FULL), eta=3, cov_type="exchangeable")
    close(fit.cov, inv(data.information(fit.coef)) / 16)


@pytest.mark.parametrize("design", KERNELS)
def test_exchangeable_carries_the_external_covariance_through(design):
    data, kappa, absent = simulate(design), 0.75, "zero"
    lender = Model({"x2": 0.02, "x0": 0.3}, cov=COV[np.ix_([2, 0], [2, 0])], absent=absent)
    fit = model_of(data).fit(external=external_of(lender), eta=3, cov_type="exchangeable")
    # The fit solves X'E(beta) = X'xi + kappa P X'(pseudo-events - xi).
    P = np.eye(4)
    H, kept = data.information(fit.coef), np.eye(4) - kappa * P
    slope = kappa * P @ data.information([0.3, 0, 0.02, 0])[:, [2, 0]]
    close(fit.cov, inv(H) @ (kept @ H @ kept.T + slope @ lender.cov @ slope.T) @ inv(H))


@pytest.mark.parametrize("method", ["l2", "mahalanobis"])
def test_exchangeable_after_a_pull(method):
    data, lender = simulate("exact"), Model(FULL, cov=COV, method=method)
    fit = model_of(data).fit(external=external_of(lender), eta=0.5, cov_type="exchangeable")
    pull = objective(data, externals=[lender], etas=[0.5]).quadratic * data.size
    H = data.information(fit.coef)
    close(fit.cov, inv(H + pull) @ (H + pull @ COV @ pull) @ inv(H + pull))


@pytest.mark.parametrize(("method", "eta"), [("kl", np.inf), ("l2", np.inf), ("l2", 1e9)])
def test_exchangeable_at_an_infinite_eta_is_the_external_covariance(method, eta):
    external = klncc.External(FULL, COV, method=method)
    fit = model_of(simulate("sets")).fit(external=external, eta=eta, cov_type="exchangeable")
    close(fit.cov, COV, 1e-7)


@pytest.mark.parametrize("weighting", ["share", "pooled"])
def test_exchangeable_with_sources(weighting):
    datasets = [simulate("sets"), simulate("efron"), simulate("exact")]
    sources = klncc.Sources([model_of(data) for data in datasets[1:]], weighting)
    fit = model_of(datasets[0]).fit(sources=sources, tau=0.4, cov_type="exchangeable")
    c, _ = shares(datasets, 0.4, weighting)
    H = np.array([data.information(fit.coef) for data in datasets])
    bread = inv(np.tensordot(c, H, 1))
    close(fit.cov, bread @ np.tensordot(c**2, H, 1) @ bread)


def test_a_penalised_fit_has_no_wald_inference():
    fit = model_of(simulate("sets")).fit(lam=0.01)
    assert fit.se.isna().all()
    assert fit.conf_int().isna().all(axis=None)
    assert list(fit.tidy()) == ["term", "estimate"]


@pytest.mark.parametrize("design", ["sets", "exact", "sets-efron", "breslow"])
def test_robust_errors_are_the_infinitesimal_jackknife(design):
    data = simulate(design, rows=60)
    cluster = data.strata // 2 if data.time is None else np.arange(60) // 3
    fit = model_of(data, cluster=cluster).fit()

    def influence(unit, step=1e-5):
        up, down = (data.weights * (1 + h * (cluster == unit)) for h in (step, -step))
        scores = [replace(data, weights=w).score(fit.coef) for w in (up, down)]
        return np.linalg.solve(data.information(fit.coef), scores[0] - scores[1]) / 2 / step

    moves = np.array([influence(unit) for unit in np.unique(cluster)])
    close(fit.cov, moves.T @ moves, 1e-6)


@pytest.mark.parametrize("design", KERNELS)
def test_fractional_weights_give_errors_that_ignore_their_scale(design):
    data = simulate(design)
    small, large = (model_of(replace(data, weights=data.weights * k)).fit() for k in (0.1, 10.1))
    close(small.cov, large.cov)


@pytest.mark.parametrize("design", DESIGNS)
def test_global_tests_aic_and_residuals(design):
    data = simulate(design)
    fit, beta, zero = model_of(data).fit(), data.estimate(), np.zeros(4)
    statistics = [
        2 * (data.loglik(beta) - data.loglik(zero)),
        beta @ data.information(beta) @ beta,
        data.score(zero) @ inv(data.information(zero)) @ data.score(zero),
    ]
    close(fit.tests()["statistic"], statistics)
    close(fit.tests()["p_value"], chi2.sf(statistics, 4))
    close(fit.aic, 8 - 2 * data.loglik(beta))
    close(fit.residuals(), data.event - data.expected(data.linear(beta)) / data.row_weights)
    close(fit.residuals("dfbeta").sum(), 0)


@pytest.mark.parametrize("design", KERNELS)
def test_profile_limits_lose_half_the_chi_squared_quantile(design):
    data = simulate(design)
    fit = model_of(data).fit()
    for limit in fit.conf_int(0.9, method="profile").loc["x1"]:
        rest = replace(only(data, "x0", "x2", "x3"), offset=data.linear([0, limit, 0, 0]))
        close(2 * (fit.loglik - rest.loglik(rest.estimate())), chi2.ppf(0.9, 1), 1e-6)


def test_columns_that_only_the_lender_tells_apart_get_no_interval():
    source, data = simulate("sets", 1), simulate("sets")
    model = model_of(with_columns(data, x3=2 * data.X["x0"]))
    fit = model.fit(sources=[model_of(source)], tau=0)
    assert fit.coef.notna().all()
    assert fit.se.isna().tolist() == [True, False, False, True]


def test_a_profile_at_the_end_of_a_path_with_deviations():
    model, sources = model_of(simulate("pairs")), [model_of(simulate("pairs", 1))]
    with pytest.warns(klncc.DataWarning, match="nothing is borrowed"):
        fit = model.fit(sources=klncc.Sources(sources, deviation=1), tau=1)
    close(fit.conf_int(method="profile"), model.fit().conf_int(method="profile"), 1e-6)


@pytest.mark.parametrize("kind", [None, "kl", "mahalanobis", "source"])
@pytest.mark.parametrize("cov_type", ["bias-aware", "exchangeable"])
@pytest.mark.parametrize("clusters", [1, 4])
def test_too_few_clusters_give_no_errors(clusters, cov_type, kind):
    data = simulate("cohort")
    model = model_of(data, cluster=np.arange(len(data.X)) % clusters)
    fit = model.fit(**lenders(kind), cov_type=cov_type) if kind else model.fit()
    with pytest.warns(klncc.DataWarning, match=f"there are {clusters} for"):
        table, _ = fit.tidy(), fit.summary()
    assert table["estimate"].notna().all()
    assert table[["std.error", "p.value", "conf.low", "conf.high"]].isna().all(axis=None)


@pytest.mark.filterwarnings("ignore:Robust errors need")
def test_too_few_clusters_neither_weigh_nor_judge_a_lender():
    data = klncc.datasets.load_wilms().assign(one=1, two=lambda d: d.seqno % 2)
    lender = klncc.External({"stage": 0.3})

    def model(cluster):
        formula = "Surv(edrel, rel) ~ stage + histol"
        return klncc.CoxModel.from_formula(formula, data, cluster=cluster)

    with pytest.raises(klncc.DataError, match="too few clusters"):
        model("one").fit(external=lender, eta="adaptive")
    assert "too few events or clusters" in model("one").check_external(lender).summary()
    fit = model("two").fit(external=lender, eta="adaptive", cov_type="exchangeable")
    assert fit.se.isna().all()


def test_a_coefficient_that_one_cluster_determines_has_no_error():
    data = klncc.datasets.load_infert().assign(site=lambda d: d.stratum % 4)
    data = data.assign(here=data.induced * (data.site == 0), there=data.induced * (data.site > 0))
    formula = "case ~ here + there + strata(stratum) + cluster(site)"
    fit = klncc.ConditionalLogit.from_formula(formula, data).fit()
    assert fit.se.isna().tolist() == [True, False]


WILMS = klncc.datasets.load_wilms()


def test_no_test_comes_from_a_singular_covariance():
    formula = "Surv(edrel, rel) ~ age + stage + histol + cluster(study)"
    with pytest.warns(klncc.DataWarning, match="independent units"):
        tests = klncc.CoxModel.from_formula(formula, WILMS).fit().tests()
    assert tests.loc[["wald", "robust score"], ["statistic", "p_value"]].isna().all(axis=None)


def test_a_robust_summary_prints_only_the_tests_that_stay_valid():
    model = klncc.CoxModel(WILMS[["age"]], WILMS.edrel, WILMS.rel, weights=WILMS.stage / 3)
    tests = [line.split(" test")[0] for line in model.fit().summary().split("\n") if " df" in line]
    assert tests == ["Wald", "Robust score"]
    assert list(model.fit().tests().dropna().index) == ["wald", "robust score"]


def test_clusters_that_cut_across_sets_are_refused():
    sample = klncc.sample_ncc(WILMS, time="edrel", event="rel", controls=1, seed=1)
    with pytest.raises(klncc.DataError, match="spans several clusters"):
        klncc.ConditionalLogit.from_formula("case ~ age + strata(set)", sample, cluster="seqno")


def test_a_source_that_lacks_a_column_keeps_its_clusters():
    """Ten copies of each person, as one cluster, hold what one copy with the weight ten does."""
    target, source = (klncc.datasets.simulate_cohort(n, columns=2, seed=n) for n in (100, 300))
    model, person = klncc.CoxModel(target.X, target.time, target.event), np.arange(3000) // 10

    def errors(rows, **options):
        x = np.c_[source.X[rows, 0], np.full(len(rows), np.nan)]
        lender = klncc.CoxModel(x, source.time[rows], source.event[rows], ties="breslow", **options)
        return model.fit(sources=[lender], tau=0, cov_type="exchangeable").se

    once = np.arange(300)
    close(errors(person, cluster=person), errors(once, cluster=once, weights=0 * once + 10), 1e-6)
    assert errors(person, cluster=person)["x0"] > 1.2 * errors(person)["x0"]


def unit_scores(data, beta, step=1e-6):
    """The derivative of the score in the weight of each set, or of each row of a cohort."""
    unit = data.strata if data.time is None else np.arange(len(data.X))

    def score(k, h):
        return replace(data, weights=data.row_weights * (1 + h * (unit == k))).score(beta)

    return np.array([(score(k, step) - score(k, -step)) / (2 * step) for k in np.unique(unit)])


@pytest.mark.parametrize("method", ["kl", "l2", "mahalanobis", "source"])
@pytest.mark.parametrize("design", ["sets", "cohort"])
def test_exchangeable_with_lacking_columns_is_the_sandwich_of_both_fits(design, method):
    data, known, o = simulate(design, rows=60), ["x0", "x2"], [0, 2]
    reduced, source = only(data, *known), only(simulate("cohort", 1), *known)
    b, g, cov = data.estimate(), reduced.estimate(), COV[np.ix_(o, o)]
    lender = Model({"x0": 0.3, "x2": 0.02}, cov=cov, method=method, absent="adjust")
    lent = {"sources": klncc.Sources([model_of(source)], "pooled"), "tau": 0}
    lent = lent if method == "source" else {"external": external_of(lender), "eta": 3}
    fit = model_of(data).fit(**lent, cov_type="exchangeable")
    H, U, G = data.information(fit.coef), unit_scores(data, b), unit_scores(reduced, g)
    if method == "kl":
        M = 0.75 * reduction(data, lender.linear(data), known, list(FULL))
        bread, rows, slope = H, U - G @ M, M.T @ reduced.information([0.3, 0.02])
    else:
        M = reduction(data, data.linear(b), known, list(FULL))
        pull = 3 * (inv(cov) if method == "mahalanobis" else np.diag([*map(data.variance, known)]))
        pull *= data.size if method == "l2" else 1
        if method == "source":
            pull = source.information(M @ (fit.coef - b) + g)
            cov = inv(pull)
        error_in_c = U @ inv(data.information(b)) @ M.T - G @ inv(reduced.information(g))
        bread, rows, slope = H + M.T @ pull @ M, U + error_in_c @ pull @ M, M.T @ pull
    close(fit.cov, inv(bread) @ (rows.T @ rows + slope @ cov @ slope.T) @ inv(bread), 1e-6)
