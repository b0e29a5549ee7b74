"""Risk and its validation in a 1:1 sample of flchain, against dense sums over people × times.

The fixed numbers were computed separately, by running sums. They check the dense ones, which then
check klncc where its choices differ. For the first, riskRegression's CSC gives 0.222491 (0.012222),
with a first-order product of the steps.
"""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import root
from scipy.special import expit, ndtri

import klncc
from klncc._validation.measures import Judged
from klncc._validation.outcomes import Outcomes
from klncc._validation.population import SampledPopulation
from r_validation.test_parent_cohort import flchain
from tests.parent.samples import eligible, simplified

HORIZON, MAN = 3650, {"age": [75], "male": [1], "marker": [1.5]}
CHEAP, FULL = ["age", "male"], ["age", "male", "marker"]
RULE = {"time": "futime", "event": "event"}


def same(ours, theirs):
    assert_allclose(ours, theirs, rtol=0, atol=6e-7)


@pytest.fixture
def cohort(r):
    data = flchain(r).assign(entry=0, time=lambda d: d["futime"])
    linear = -3.7 + 0.09 * (data["age"] - 65) + 0.3 * data["male"]
    return data.assign(risk=expit(linear + 0.8 * data["marker"]))


@pytest.fixture
def design(cohort):
    sample = klncc.sample_ncc(cohort, **RULE, controls=1, seed=1)
    design = klncc.NestedCaseControl(cohort.drop(columns=["marker", "risk"]), sample, **RULE)
    same(design._sample.inclusion.probability.sum(), 1269.585193)
    return design


class Cause:
    """A Breslow fit, and the man's hazard steps under it."""

    def __init__(self, data, event, columns, w=None):
        x, time, died = data[columns].to_numpy(float), data["time"].to_numpy(), data[event] == 1
        self.fit = klncc.CoxModel(data[columns], time, died, weights=w, ties="breslow").fit()
        x = x - [MAN[name][0] for name in columns]
        w, risk = np.ones(len(x)) if w is None else w, np.exp(x @ self.fit.coef.to_numpy())
        self.times = np.unique(time[died])
        at_risk = (time[:, None] >= self.times) * risk[:, None]
        counted = (time[:, None] == self.times) * died.to_numpy()[:, None]
        self.total = w @ at_risk
        self.steps, self.means = w @ counted / self.total, (w * x.T) @ at_risk / self.total
        expected = at_risk * self.steps
        self.martingale = counted - expected
        gaps = [x[:, [j]] - self.means[j] for j in range(len(columns))]
        by_person = np.array([[(a * b * expected).sum(axis=1) for a in gaps] for b in gaps])
        self.inverse = np.linalg.inv(by_person @ w)
        self.dfbeta = self.inverse @ [(gap * self.martingale).sum(axis=1) for gap in gaps]
        self.leverage = (w * np.einsum("jk,jki->i", self.inverse, by_person)).clip(max=0.5)

    def influence(self, slopes):
        """Each person's, on a function with these slopes in the steps."""
        return (
            self.martingale @ (slopes / self.total)
            - self.means @ (slopes * self.steps) @ self.dfbeta
        )

    def model_variance(self, slopes):
        by_coef = self.means @ (slopes * self.steps)
        return slopes**2 @ (self.steps / self.total) + by_coef @ self.inverse @ by_coef


def incidence(first, second):
    """The risk, and its slopes in each cause's steps, by a complex step."""
    times = np.union1d(first.times, second.times)
    places = [np.eye(len(times))[np.searchsorted(times, c.times)] for c in (first, second)]
    a, b = first.steps @ places[0], second.steps @ places[1]

    def risk(a, b):
        h = a + b
        return (np.exp(h - h.cumsum(axis=-1)) * a / h * -np.expm1(-h)) @ (times <= HORIZON)

    moved = risk(a + 1e-20j * places[0], b), risk(a, b + 1e-20j * places[1])
    return risk(a, b), *(each.imag / 1e-20 for each in moved)


def two_phase_variance(cohort, design, w, variables, leverage, derivatives):
    """`variables` are those that were raked on, as people × variables."""
    people, pi = design.inclusion.index.to_numpy(), design.inclusion.to_numpy()
    allowed, root_w = eligible(cohort, np.flatnonzero(cohort["event"])), np.sqrt(w)
    slopes = np.linalg.lstsq(variables * root_w[:, None], derivatives * root_w, rcond=None)[0]
    errors = w * pi * (derivatives - variables @ slopes) / (1 - leverage)
    a, factor = (1 - pi) * errors / pi**2, 1 / (allowed.sum(axis=1) - 1) ** 2
    together = factor @ ((allowed[:, people] @ a) ** 2 - allowed[:, people] @ a**2)
    return w @ derivatives**2 + a @ errors - together


def risk_and_error(fit, competing):
    risk = fit.predict_risk(MAN, HORIZON, competing=competing).iloc[0, 0]
    limits = fit.risk_interval(MAN, HORIZON, competing=competing)
    lower, upper = (np.log(-np.log1p(-limit.iloc[0, 0])) for limit in limits)
    return risk, (upper - lower) / 2 / ndtri(0.975) * (risk - 1) * np.log1p(-risk)


@pytest.mark.parametrize(
    ("columns", "sandwich"), [(CHEAP, [0.222402, 0.012257]), (FULL, [0.214175, 0.011829])]
)
def test_risk_in_the_cohort(cohort, columns, sandwich):
    """klncc's errors come from the model, as survfit's do."""
    first, second = Cause(cohort, "event", FULL), Cause(cohort, "other", columns)
    risk, ours, theirs = incidence(first, second)
    same([risk, np.linalg.norm(first.influence(ours) + second.influence(theirs))], sandwich)
    error = np.sqrt(first.model_variance(ours) + second.model_variance(theirs))
    assert_allclose(risk_and_error(first.fit, second.fit), [risk, error], rtol=1e-6)


@pytest.mark.parametrize(
    ("raked", "sandwich"), [(False, [0.183940, 0.019757]), (True, [0.206644, 0.014190])]
)
def test_risk_in_the_sample(cohort, design, raked, sandwich):
    """klncc takes the two fits as independent, and the competing one's errors from its model."""
    model = design.model(" + ".join(FULL), "log(creatinine)", method="weighted", ties="breslow")
    fit = model.fit() if raked else simplified(model, leverage=True)
    weights = fit._estimate.target.study.design.sample
    people, w = weights.people, weights.values
    first, second = Cause(cohort.iloc[people], "event", FULL, w), Cause(cohort, "other", CHEAP)
    risk, ours, theirs = incidence(first, second)
    own, other = first.influence(ours), second.influence(theirs)
    variance = two_phase_variance(cohort, design, w, weights.auxiliary.T, first.leverage, own)
    same([risk, np.sqrt(variance + 2 * (w * own) @ other[people] + other @ other)], sandwich)
    found = risk_and_error(fit, second.fit)
    same(found[0], risk)
    # Within each of 16 segments of the baseline, the covariance of its steps is approximate.
    assert found[1] == pytest.approx(np.sqrt(variance + second.model_variance(theirs)), rel=0.005)


def test_validation_in_the_cohort(cohort):
    table = klncc.validate({"": "risk"}, cohort, HORIZON, **RULE, competing_event="other").table
    same(table.iloc[0][["auc", "auc_se"]].tolist(), [0.823064, 0.009255])
    same(table.iloc[0][["brier", "brier_se"]].tolist(), [0.069388, 0.002373])
    ratio, error = table.iloc[0][["observed_expected", "observed_expected_se"]]
    same([np.log(ratio), error / ratio], [-0.084036, 0.037384])


def test_validation_in_the_sample(cohort, design):
    """klncc also rakes on the competing events, and corrects the errors for leverage."""
    people, sample = design.inclusion.index.to_numpy(), design._sample
    time, event, other = (cohort[name].to_numpy() for name in ("time", "event", "other"))
    outcomes = Outcomes.at(HORIZON, time, event == 1, other == 1)
    risk = cohort["risk"].to_numpy()[people]
    basic = outcomes._replace(competing=np.zeros(len(cohort), dtype=bool))
    population = SampledPopulation(basic, sample.inclusion, sample.sampled, people, None)
    population._sample = replace(population._sample, leverage=np.zeros(len(people)))
    row, names = Judged(risk, population).row(), ["auc", "auc_se", "brier", "brier_se"]
    same([row[name] for name in names], [0.786974, 0.038469, 0.090188, 0.019878])

    y, competing, c = outcomes
    variables = np.c_[np.ones(len(y)), c * y, c * ~y, c * competing]
    totals, variables, y, c = variables.sum(axis=0), variables[people], y[people], c[people]

    def raked(slopes):
        return np.exp(variables @ slopes) / design.inclusion.to_numpy()

    w = raked(root(lambda slopes: raked(slopes) @ variables / totals - 1, np.zeros(4), tol=1e-12).x)
    leverage = w * (variables @ np.linalg.inv(variables.T * w @ variables) * variables).sum(axis=1)
    pairs = np.outer(c * y, c * ~y)
    ordered = pairs * (np.sign(risk[:, None] - risk) + 1) / 2
    auc, brier = w @ ordered @ w / (w @ pairs @ w), np.average((y - risk) ** 2, weights=w * c)
    gaps, expected = (ordered - auc * pairs) / (w @ pairs @ w), []
    for value, derivatives in (
        (auc, gaps @ w + w @ gaps),
        (brier, c * ((y - risk) ** 2 - brier) / (w @ c)),
    ):
        parts = w, variables, leverage.clip(max=0.5), derivatives
        expected += [value, np.sqrt(two_phase_variance(cohort, design, *parts))]
    table = klncc.validate({"": "risk"}, design, HORIZON, competing_event="other").table
    same(table.iloc[0][names].tolist(), expected)
