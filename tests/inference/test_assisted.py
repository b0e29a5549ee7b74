"""Assisted intervals and p-values, against worked examples and their definition."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import inv
from scipy.optimize import brentq
from scipy.stats import norm

import klncc
from klncc._inference.intervals import Contrasts
from tests.inference.test_covariance import unit_scores
from tests.studies import KERNELS, close, model_of, only, simulate

NEAR = {"x0": 0.7, "x1": -0.6, "x2": 0.0, "x3": 1.0}


def test_the_worked_example():
    own, lent = np.array([0.55, -0.35, 0.5]), np.array([0.5, -0.4, -0.3])
    V = np.array([[0.02, -0.005, 0], [-0.005, 0.02, -0.005], [0, -0.005, 0.02]])
    c = np.r_[np.eye(3), [[1, 1, 0]]]
    variance = (c @ V * c).sum(1)
    tests = Contrasts(c @ own, np.sqrt(variance), c @ own, c @ (lent - own), variance)
    close(tests.limits(0.95)[0], [0.306418, -0.593582, 0.156010, -0.098326], 1e-6)
    close(tests.limits(0.95)[1], [0.793582, -0.106418, 0.743582, 0.498326], 1e-6)
    close(tests.p_value, [0.000059, 0.007840, 0.001357, 0.146008], 1e-6)
    far = tests._replace(estimate=c @ [0.55, -0.35, -0.14])
    close([far.limits(0.95)[0][2], far.p_value[2]], [-0.14, 1])
    assert far.stretched(0.95).tolist() == [False, False, True, False]


@pytest.mark.parametrize("lender", [-3, -0.1, 0, 0.1, 3])
def test_the_level_is_exact_wherever_the_lender_lies(lender):
    own = norm.ppf((np.arange(100_000) + 0.5) / 100_000)
    lower, upper = Contrasts(own, 0 * own + 1, own, lender - own, 1.0).limits(0.95)
    close(((lower <= 0) & (upper >= 0)).mean(), 0.95, 2e-5)
    assert 0.878 < (upper - lower).min() / 3.919928 <= (upper - lower).max() / 3.919928 < 1.061


def by_definition(own, se, shift, rho, alpha=0.05):
    """The limits, and the p-value for zero."""

    def p(theta):
        a, z = np.clip(0.5 + 2 * (shift + rho * (own - theta)) / se, 0.15, 0.85), (own - theta) / se
        return min(norm.sf(z) / a, norm.cdf(z) / (1 - a))

    limits = [brentq(lambda t: p(t) - alpha, own, own + side * 5 * se) for side in (-1, 1)]
    return [*limits, p(0)]


def expected(data, lenders):
    """Each lender is its coefficients by name."""
    own, shifts, shared = model_of(data).fit(firth=True), [], []
    for lent in lenders:
        reduced = model_of(only(data, *lent)).fit(firth=True)
        A = np.eye(4)[:, [list(data.X).index(name) for name in lent]]
        if data.time is not None:
            U, G = unit_scores(data, own.coef), unit_scores(only(data, *lent), reduced.coef)
            A = own.cov.to_numpy() @ U.T @ G @ inv(G.T @ G) @ inv(reduced.cov)
        shifts.append(A @ (pd.Series(lent) - reduced.coef))
        shared.append(np.diag(A @ reduced.cov.to_numpy() @ A.T))
    rho = np.minimum(np.mean(shared, 0) / own.se**2, 1)
    return [*map(by_definition, own.coef, own.se, np.mean(shifts, 0), rho)]


def found(fit):
    return fit.tidy()[["conf.low", "conf.high", "p.value"]]


@pytest.mark.parametrize("known", [list(NEAR), ["x0", "x1"]])
@pytest.mark.parametrize("design", ["sets", "exact", "cohort"])
def test_no_weight_or_method_enters(design, known):
    data, lent = simulate(design), {name: NEAR[name] for name in known}
    answer = expected(data, [lent])
    score = klncc.External(score=data.X[known] @ pd.Series(lent), covers=known)
    for options in (
        {"external": klncc.External(lent), "eta": 0.01},
        {"external": klncc.External(lent, method="l2"), "eta": 1e-3},
        {"external": score, "eta": 0.02},
    ):
        close(found(model_of(data).fit(**options)), answer, 1e-6)


def test_lenders_count_equally_and_a_source_counts_by_its_own_fit():
    data, source = simulate("sets"), only(simulate("efron", 1), "x0", "x3")
    other = dict(zip(source.X, source.estimate(), strict=True))
    external = {"near": klncc.External(NEAR), "unused": klncc.External({"x0": -5})}
    fit = model_of(data).fit(
        external=external, eta={"near": 0.01, "unused": 0}, sources=[model_of(source)], tau=0.99
    )
    close(found(fit), expected(data, [NEAR, other]), 1e-6)


@pytest.mark.parametrize("design", KERNELS)
def test_tuning_never_chooses_the_kind_of_interval(design):
    data, wrong = simulate(design), {name: -9 * value for name, value in NEAR.items()}
    model, options = model_of(data), {"external": klncc.External(wrong), "repeats": 1}
    tuned = model.fit_cv(**options, eta=[0, 4]).best
    assert tuned.eta == 0
    close(tuned.conf_int(), model.fit(external=options["external"], eta=1e-9).conf_int(), 1e-6)
    for ordinary in (model.fit_cv(**options, eta=0).best, model.fit(external=tuned, eta=0)):
        close(found(ordinary), found(model.fit()))


def test_an_estimate_that_the_data_reject_is_marked_and_stays_inside():
    fit = model_of(simulate("sets")).fit(external=klncc.External(NEAR | {"x0": -2}), eta=50)
    row = fit.tidy().iloc[0]
    assert (row["conf.low"], row["p.value"]) == (row["estimate"], 1)
    assert [line[:2] for line in fit.summary().split("\n") if line.endswith("*")] == ["x0"]
    assert "own data reject this estimate" in fit.summary()


def test_a_lender_that_has_seen_the_target_does_not_choose_the_tails():
    model = model_of(simulate("cohort"))
    fit = model.fit(external=model.fit(), eta=1)
    close(fit.conf_int(), model.fit(firth=True).conf_int())
    assert "has seen the target's people" in fit.summary()


def test_the_scale_of_sampling_weights_does_not_bias_the_centre():
    data = simulate("efron")
    fit = model_of(replace(data, weights=data.weights / 1e3)).fit(external=klncc.External(NEAR))
    close(fit.tidy()["statistic"] * fit.se.to_numpy(), data.estimate())


def test_risk_limits_follow_the_gradient_of_the_log_hazard(tmp_path):
    data, step = simulate("cohort"), 1e-5
    fit, own = (
        model_of(data).fit(**o) for o in ({"external": klncc.External(NEAR)}, {"firth": True})
    )
    person = data.X[:1]

    def log_hazard(beta):
        lp = data.linear(beta)
        early = [term for term in data.terms if data.time[term.rows].min() <= 0.5]
        return np.log(sum(np.exp(-t.log_total(lp)) for t in early)) + person.to_numpy()[0] @ beta

    b = own.coef.to_numpy()
    c = (
        np.array([log_hazard(b + step * e) - log_hazard(b - step * e) for e in np.eye(4)])
        / 2
        / step
    )
    se = (
        np.log(-np.log1p(-own.risk_interval(person, 0.5).upper.iloc[0, 0])) - log_hazard(b)
    ) / norm.ppf(0.975)
    limits = by_definition(log_hazard(b), se, c @ (pd.Series(NEAR) - b), c @ own.cov @ c / se**2)
    fit.save(tmp_path / "fit.json", baseline=True)
    for each in (fit, klncc.load(tmp_path / "fit.json")):
        close(np.ravel(each.risk_interval(person, 0.5)), -np.expm1(-np.exp(limits[:2])), 1e-6)


@pytest.mark.parametrize("design", ["sets", "cohort"])
def test_a_score_that_is_fitted_to_the_target_is_not_taken_as_independent_of_it(design):
    """The score uses x3, which the model omits. Ignoring what they share covered 91% in cohorts."""
    data = simulate(design)
    shown = only(data, "x0", "x1", "x2")
    model = model_of(shown)
    external = klncc.External(score=data.X @ pd.Series(NEAR), covers="all")
    own, lent = model.fit(firth=True), model.fit(external=external, eta=np.inf).coef
    scores = unit_scores(shown, lent) - unit_scores(data, pd.Series(NEAR))[:, :3]
    steps = 1e-5 * np.eye(3)
    slope = [(unit_scores(shown, lent - h) - unit_scores(shown, lent + h)).sum(0) for h in steps]
    cross = (
        own.cov.to_numpy() @ unit_scores(shown, own.coef).T @ scores @ inv(np.array(slope) / 2e-5)
    )
    shared = model.fit(external=external, eta=0.1)._estimate.assistance.shared
    close(shared.diagonal(), own.se**2 - cross.diagonal(), 1e-6)
    assert np.abs(cross.diagonal() / own.se**2).max() > 0.02
