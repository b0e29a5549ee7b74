"""Values for the Wilms cohort from multipleNCC, survey, survival and a slow reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import klncc
from tests.parent.samples import (
    FOLLOW_UP,
    RELAPSE,
    SAMPLE,
    SURROGATE,
    TERMS,
    WILMS,
    case_cohort,
    eligible,
    nested,
    simplified,
    untidy,
    with_independent_sets,
)

WEIGHTED = nested().model(TERMS, SURROGATE, method="weighted")
CASE_COHORT = case_cohort().model(TERMS, SURROGATE)
ONE_AND_DFBETA = slice(-2)


def same(ours, theirs):
    assert_allclose(ours, theirs, rtol=0, atol=6e-7)


def test_inclusion_probabilities():
    design = nested()
    assert SAMPLE["cohort_row"].sum() == 2185062
    assert design.inclusion.index.tolist() == sorted(set(SAMPLE["cohort_row"]))
    same((1 / design.inclusion).sum(), 3920.419356)
    everyone = design._sample.inclusion.probability
    same(everyone.sum(), 1059.522412)
    assert np.count_nonzero(everyone == 0) == 5


def test_samuelsens_weights():
    fit = simplified(WEIGHTED)
    same(fit.coef, [0.778216, 0.833050, 1.112085, 0.063838, 1.569695])
    assert_allclose(fit.se, [0.179866, 0.176806, 0.214150, 0.023990, 0.158295], atol=1.5e-6)
    same(simplified(WEIGHTED, joint=False).se, [0.179805, 0.176750, 0.214082, 0.023981, 0.158354])
    total = np.ones((1, 1050))
    weights = fit._estimate.call.plan.target.study.design.sample
    assert np.sqrt(weights.sampling_variance(total)) == pytest.approx(64.3, abs=0.05)


def test_leverage_widens_the_errors_of_samuelsens_weights():
    plain = simplified(WEIGHTED, leverage=True)
    same(plain.se, [0.183221, 0.179973, 0.221287, 0.024805, 0.163793])


def test_raked_weights():
    same(
        simplified(WEIGHTED, ONE_AND_DFBETA).coef,
        [0.610100, 0.767519, 1.050717, 0.077503, 1.541116],
    )
    fit = WEIGHTED.fit()
    same(fit.coef, [0.605263, 0.765871, 1.050823, 0.078003, 1.544863])
    same(fit.se, [0.140620, 0.129655, 0.170672, 0.017956, 0.147272])


def test_the_matched_estimator_is_within_its_redraws_error_of_the_exact_one():
    model = nested().model(TERMS, SURROGATE)
    assert model._study.design.strength == pytest.approx(0.868607, abs=0.002)
    assert_allclose(
        model.fit().coef, [0.645251, 0.618330, 1.027736, 0.101720, 1.717950], atol=0.004
    )
    assert_allclose(
        with_independent_sets(model).se,
        [0.139473, 0.133306, 0.153438, 0.018605, 0.174210],
        rtol=0.002,
    )


def test_the_matched_estimator_with_every_control_drawn(monkeypatch):
    monkeypatch.setattr("klncc._design.risk_sets._CONTROLS_DRAWN", len(WILMS))
    model = nested().model(TERMS, SURROGATE)
    same(model._study.design.strength, 0.868607)
    same(model.fit().coef, [0.645251, 0.618330, 1.027736, 0.101720, 1.717950])
    same(with_independent_sets(model).se, [0.139473, 0.133306, 0.153438, 0.018605, 0.174210])


@pytest.mark.parametrize("case_fraction", [1, 0.6])
def test_the_matched_variance_counts_peoples_influence_as_controls(case_fraction):
    """Every pair of a case and a possible control is written out, in risk sets of under 64."""
    cohort, rule = untidy(100), FOLLOW_UP | {"match": "site"}
    sample = klncc.sample_ncc(cohort, **rule, controls=1, case_fraction=case_fraction, seed=1)
    design = klncc.NestedCaseControl(cohort.drop(columns="x"), sample, **rule)
    model = design.model("z + x", "s")
    fit, share = model.fit(), model._study.design.strength
    working = klncc.CoxModel.from_formula("Surv(entry, time, event) ~ z + s + strata(site)", cohort)
    w, gamma = cohort[["z", "s"]].to_numpy(), working.fit().coef.to_numpy()
    cases = np.flatnonzero(cohort["event"])
    allowed = eligible(cohort, cases, ["site"])
    assert 0 < allowed.sum(axis=1).min() < allowed.sum(axis=1).max() <= 64
    chance = (allowed / allowed.sum(axis=1, keepdims=True))[..., None]
    v = (w[cases, None] - w) * expit((w - w[cases, None]) @ gamma)[..., None]
    e = (chance * v).sum(axis=1)

    case, control = (sample["cohort_row"].to_numpy()[k::2] for k in (0, 1))
    own, f = np.searchsorted(cases, case), len(case) / len(cases)
    x, beta = cohort[["z", "x"]].to_numpy(), fit.coef.to_numpy()
    dx, dw = x[case] - x[control], w[case] - w[control]
    spread, fitted = (expit(d) * expit(-d) for d in (dw @ gamma, dx @ beta))
    slopes = share * np.linalg.solve(dw.T * spread @ dw, dw.T * spread @ dx)
    parts = f * (e - e.mean(axis=0)) @ slopes
    parts[own] += dx * expit(-dx @ beta)[:, None] - (v[own, control] - e.mean(axis=0)) @ slopes
    terms = f * chance * (v - e[:, None]) @ slopes
    influence = terms.sum(axis=0)
    parts, others = parts + influence[cases], np.delete(influence, cases, axis=0)
    meat = parts.T @ parts + others.T @ others - np.einsum("kij,kil->jl", terms, terms)
    bread = np.linalg.inv(dx.T * fitted @ dx)
    assert_allclose(fit.cov, bread @ meat @ bread, rtol=1e-5)
    assert not np.allclose(fit.cov, with_independent_sets(model).cov, rtol=0.01, atol=0)


def test_case_cohort():
    fit, raked = simplified(CASE_COHORT), simplified(CASE_COHORT, ONE_AND_DFBETA)
    same(fit.coef, [0.692656, 0.626852, 1.299512, 0.046090, 1.458293])
    same(fit.se, [0.162792, 0.168226, 0.188975, 0.023016, 0.145481])
    same(raked.coef, [0.642283, 0.800250, 1.248883, 0.056011, 1.518465])
    same(raked.se, [0.137470, 0.135385, 0.162860, 0.018700, 0.134767])


def test_some_of_the_cases_matched_on_trial():
    rule = {"controls": 2, "case_fraction": 0.35, "match": "study", "seed": 1}
    design = nested(sample=klncc.sample_ncc(WILMS, **RELAPSE, **rule), match="study")
    assert len(design.inclusion) == 566
    same(design._sample.inclusion.probability.sum(), 569.003971)
    same(simplified(design.model(TERMS, method="weighted")).coef.iloc[-1], 1.768104)
    same(simplified(design.model(TERMS, method="weighted"), leverage=True).se.iloc[-1], 0.213224)
