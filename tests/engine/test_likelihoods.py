"""Each likelihood and its derivatives, against the twin and against differences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import klncc
from tests.reference import Data
from tests.studies import DESIGNS, close, model_of, simulate

BETA = np.array([0.4, -0.9, 0.03, 1.5])
PUBLISHED = {"x0": 0.3, "x1": -0.2, "x2": 0.02, "x3": 2.0}


def differences(function, at, step=1e-5):
    return (
        np.array([function(at + h) - function(at - h) for h in step * np.eye(len(at))]) / 2 / step
    )


@pytest.mark.parametrize("design", DESIGNS)
def test_the_twins_derivatives_are_derivatives(design):
    data = simulate(design)
    close(data.score(BETA), differences(data.loglik, BETA), 1e-6)
    close(data.information(BETA), -differences(data.score, BETA), 1e-6)


@pytest.mark.parametrize("strength", [0, 1, 15])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_value_gradient_and_curvature(design, sparse, strength):
    data, beta = simulate(design), strength * BETA
    study = model_of(data, sparse)._study.core
    close(-study.losses(beta[None], 1)[0, 0], data.loglik(beta), 1e-11)
    close(-study.gradients(beta[None], 1)[0], data.score(beta), 1e-10)
    close(study.information(beta, np.arange(4), 1), data.information(beta))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_ordinary_fit(design, sparse):
    data = simulate(design)
    fit, beta = model_of(data, sparse).fit(), data.estimate()
    close(fit.coef, beta)
    close(fit.cov, np.linalg.inv(data.information(beta)))
    close([fit.loglik, fit.loglik_null], [data.loglik(beta), data.loglik(0 * beta)])


@pytest.mark.parametrize("design", DESIGNS)
def test_an_infinite_eta_returns_the_external_model(design):
    data, beta = simulate(design), list(PUBLISHED.values())
    score = klncc.External(score=data.X.to_numpy() @ beta, covers="all")
    for external, eta in [(klncc.External(PUBLISHED), np.inf), (score, np.inf), (score, 1e12)]:
        fit = model_of(data).fit(external=external, eta=eta)
        close(fit.coef, beta)
        close(fit.loglik, data.loglik(beta))


def whole_risk_sets(cohort):
    """A set for each stratum and event time, with everyone who is at risk then."""
    terms = {(cohort.strata[i], cohort.time[i]) for i in np.flatnonzero(cohort.event)}
    sets = [
        (np.flatnonzero((cohort.strata == s) & (cohort.entry < t) & (t <= cohort.time)), t)
        for s, t in sorted(terms)
    ]
    rows = np.concatenate([members for members, _ in sets])
    label = np.repeat(np.arange(len(sets)), [len(members) for members, _ in sets])
    case = cohort.event[rows] * (cohort.time[rows] == np.array([t for _, t in sets])[label])
    X = pd.DataFrame(cohort.X.to_numpy()[rows]).add_prefix("x")
    return Data(X, case, label, offset=cohort.offset[rows], ties=cohort.ties)


@pytest.mark.parametrize("covered", [4, 2])
@pytest.mark.parametrize("eta", [0, 0.5, 8])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_whole_risk_sets_give_the_cox_fit(ties, eta, covered):
    cohort = replace(simulate(ties), weights=None)
    options = {"external": klncc.External(dict(list(PUBLISHED.items())[:covered])), "eta": eta}
    cox, matched = (model_of(data).fit(**options) for data in (cohort, whole_risk_sets(cohort)))
    close(matched.coef, cox.coef)
    close(matched.cov, cox.cov)
    close(matched.loglik, cox.loglik)


@pytest.mark.parametrize("eta", [0, 2])
def test_a_sample_of_all_controls_gives_breslows_fit(eta):
    cohort = simulate("breslow")
    frame = cohort.X.assign(t=cohort.time, d=cohort.event, start=cohort.entry, site=cohort.strata)
    frame = frame[frame["t"] < frame.groupby("site")["t"].transform("max")].copy()
    frame.loc[frame["t"] == frame.groupby("site")["t"].transform("max"), "d"] = 0
    sample = klncc.sample_ncc(
        frame, time="t", event="d", entry="start", match="site", controls="all"
    )
    terms, options = "x0 + x1 + x2 + x3", {"external": klncc.External(PUBLISHED), "eta": eta}
    formula = f"Surv(start, t, d) ~ {terms} + strata(site)"
    cox = klncc.CoxModel.from_formula(formula, frame, ties="breslow").fit(**options)
    matched = klncc.ConditionalLogit.from_formula(f"case ~ {terms} + strata(set)", sample)
    close(matched.fit(**options).coef, cox.coef)


def test_splitting_follow_up_changes_nothing():
    data = simulate("efron")
    cut = (data.entry + data.time) / 2
    twice = {name: np.tile(getattr(data, name), 2) for name in ("strata", "weights", "offset")}
    split = replace(
        data,
        X=pd.concat([data.X, data.X], ignore_index=True),
        event=np.r_[0 * data.event, data.event],
        entry=np.r_[data.entry, cut],
        time=np.r_[cut, data.time],
        **twice,
    )
    options = {"external": klncc.External({"x0": 1, "x1": 0}), "eta": 2}
    close(model_of(split).fit(**options).coef, model_of(data).fit(**options).coef)
