"""Eligibility, inclusion, redraws and raking, against slow twins and against repeated sampling."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import klncc
from klncc import _core
from klncc._data.cohort import Cohort
from klncc._data.frame import Frame
from klncc._design.raking import rake, share_out
from klncc._design.risk_sets import RiskSets
from tests.parent.samples import FOLLOW_UP, eligible, untidy

COHORT = untidy()
CASES = np.flatnonzero(COHORT["event"])
RULES = [{}, {"match": ["site"]}, {"match": ["site"], "caliper": {"u": 0.7, "z": 1.5}}]


def risk_sets(rule, cohort=COHORT):
    cases = np.flatnonzero(cohort["event"])
    return RiskSets.of(Cohort.read(Frame.of(cohort), **FOLLOW_UP, **rule), cases)


@pytest.mark.parametrize("rule", RULES)
def test_sums_are_products_with_the_matrix_of_eligibility(rule):
    rng, allowed, sets = np.random.default_rng(0), eligible(COHORT, CASES, **rule), risk_sets(rule)
    by_row, by_set = rng.normal(size=(3, len(COHORT))), rng.normal(size=(2, len(CASES)))
    assert_allclose(sets.sum_over_rows(by_row), by_row @ allowed.T, atol=1e-11)
    assert_allclose(sets.sum_over_sets(by_set), by_set @ allowed, atol=1e-11)


@pytest.mark.parametrize("rule", RULES)
def test_the_expected_mean_of_a_pair_is_exact(rule):
    score, values = COHORT["z"].to_numpy(), COHORT[["z", "s"]].to_numpy().T
    found = risk_sets(rule).redraw(score, values, np.ones(len(CASES), dtype=int)).means
    for k, (case, allowed) in enumerate(zip(CASES, eligible(COHORT, CASES, **rule), strict=True)):
        gaps = (values[:, [case]] - values[:, allowed]) / (1 + np.exp(score[case] - score[allowed]))
        assert_allclose(
            values[:, case] - found[:, k], gaps.sum(1) / max(allowed.sum(), 1), atol=1e-12
        )


def test_larger_sets_expect_what_all_their_draws_give(monkeypatch):
    monkeypatch.setattr("klncc._design.risk_sets._CONTROLS_DRAWN", 10**6)
    cohort = untidy(30)
    cases, score = np.flatnonzero(cohort["event"]), cohort["z"].to_numpy()
    values = cohort["s"].to_numpy()
    found = risk_sets({}, cohort).redraw(score, values[None], np.full(len(cases), 3))
    exact, influence = [], np.zeros((len(cases), len(cohort)))
    for k, (case, allowed) in enumerate(zip(cases, eligible(cohort, cases), strict=True)):
        draws = np.array([(case, *draw) for draw in combinations(np.flatnonzero(allowed), 3)])
        means = np.average(values[draws], 1, np.exp(score[draws]))
        exact.append(means.mean())
        others = (np.delete(draws, j, axis=1) for j in (1, 2, 3))
        moves = np.array([np.average(values[d], 1, np.exp(score[d])) - means for d in others])
        np.add.at(influence[k], draws[:, 1:].T, (moves - moves.mean()) / len(draws))
    assert_allclose(found.means[0], exact, atol=0.002)
    assert_allclose(found.influence[0], influence.sum(axis=0), atol=0.005)
    assert found.unshared.item() == pytest.approx((influence**2).sum(), rel=0.005)


@pytest.mark.filterwarnings("ignore:.*short of controls")
@pytest.mark.parametrize("options", [{}, RULES[2], {"case_fraction": 0.4}])
def test_weighted_totals_are_unbiased_and_have_the_stated_variance(options):
    rule = {name: value for name, value in options.items() if name != "case_fraction"}
    totals, variances, reachable = [], [], []
    for seed in range(250):
        sample = klncc.sample_ncc(COHORT, **FOLLOW_UP, controls=2, seed=seed, **options)
        drawn = klncc.NestedCaseControl(COHORT, sample, **FOLLOW_UP, **rule)._sample
        inclusion = drawn.inclusion.take(drawn.sampled)
        weights = 1 / inclusion.probability
        totals.append(weights.sum())
        reachable.append(np.count_nonzero(drawn.inclusion.probability))
        variances.append(weights @ (weights - 1) + inclusion.joint_covariance(weights[None])[0, 0])
    assert abs(np.mean(totals) - np.mean(reachable)) < 3.5 * np.std(totals) / np.sqrt(250)
    assert np.sqrt(np.mean(variances)) == pytest.approx(np.std(totals), rel=0.15)


def test_raking_gives_the_totals_or_nothing():
    rng = np.random.default_rng(0)
    weights, values = rng.uniform(1, 9, 50), np.r_[np.ones((1, 50)), 1e6 * rng.random((2, 50))]
    values = np.r_[values, values[1:2] * 2]
    totals = values @ weights * [1.1, 1.0, 1.2, 1.0]
    raked = rake(weights, values, totals)
    assert_allclose(values @ raked, totals, rtol=1e-9)
    slopes = np.linalg.lstsq(values[:3].T, np.log(raked / weights), rcond=None)[0]
    assert_allclose(weights * np.exp(slopes @ values[:3]), raked)
    assert rake(weights, values, totals * [1, 9, 1, 9]) is None


def test_guests_go_to_hosts_of_their_own_kind_where_there_are_any():
    guests = np.array([np.arange(300), np.arange(300) % 3, np.arange(300) % 2])
    hosts = np.array([np.arange(8), [0, 0, 1, 1] * 2, [0] * 4 + [1] * 4])
    chosen = share_out(guests, hosts)
    assert set(chosen) == set(range(8))
    assert (hosts[2, chosen] == guests[2]).all()
    assert (hosts[1, chosen] == guests[1])[guests[1] < 2].all()


@pytest.mark.parametrize(
    ("start", "cases", "message"),
    [
        ([0, 0], [], "case"),
        ([0, 1], [5], "no such row"),
        ([0, 2], [0, 1], "share"),
        ([], [], "start"),
    ],
)
def test_the_core_checks_its_sets(start, cases, message):
    with pytest.raises(ValueError, match=message):
        _core.RiskSets([1, 2], None, [1, 1], [0, 0], [], start, cases).sum_over_rows([[1], [1]])
