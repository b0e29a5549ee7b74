"""Firth's likelihood can have several maxima. Fits and profiles must follow the highest."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import chi2

import klncc
from klncc import _core
from klncc._inference.profile import profile_limits
from klncc._solver.problem import Block, Problem
from tests.reference import Data
from tests.studies import DESIGNS, close, model_of, simulate

DROP = chi2.ppf(0.95, 1) / 2


class Choices:
    """A likelihood as choices among alternatives, each given by its x less the chosen one's."""

    def __init__(self, differences, possible=True):
        self.x, self.log_possible = differences, np.where(possible, 0, -np.inf)

    def firth(self, betas):
        """ℓ + ½ log det H at each row of `betas`."""
        lp = np.einsum("sak,bk->bsa", self.x, np.atleast_2d(betas)) + self.log_possible
        log_totals = logsumexp(lp, axis=2, keepdims=True)
        chance = np.exp(lp - log_totals)
        centred = self.x - np.einsum("bsa,sak->bsk", chance, self.x)[:, :, None]
        information = np.einsum("bsa,bsaj,bsak->bjk", chance, centred, centred)
        determinant = np.maximum(np.linalg.det(information), 1e-300)
        return np.log(determinant) / 2 - log_totals.sum(axis=(1, 2))

    def highest(self, first=None):
        """The best of a grid over all scales, polished. `first` holds the first coefficient."""
        held = [] if first is None else [first]
        axis = np.outer([-1, 1], np.geomspace(1e-4, 10, 25)).ravel()
        grid = np.array(list(product(axis, repeat=self.x.shape[2] - len(held))))
        values = self.firth([[*held, *point] for point in grid])
        found = [
            minimize(lambda b: -self.firth([*held, *b])[0], start, method="Nelder-Mead").fun
            for start in grid[np.argsort(-values)[:3]]
        ]
        return -min(found)


def pairs(differences):
    """Matched pairs, from case minus control."""
    rows = np.stack([differences, 0 * differences], axis=1)[:, :, None]
    count = len(differences)
    model = klncc.ConditionalLogit(rows.reshape(-1, 1), [1, 0] * count, np.arange(2 * count) // 2)
    return model, Choices(rows - rows[:, :1])


def skewed_study(design, seed):
    """Two log-normal markers, whose largest values are hundreds of times their medians."""
    rng = np.random.default_rng(seed)
    X = np.exp(2.5 * rng.normal(size=(32, 2)))
    score = X @ [1, -0.3] + rng.gumbel(size=32)
    if design == "cohort":
        time, event = np.argsort(np.argsort(-score)) + 1, rng.random(32) < 0.5
        choices = Choices(X - X[event, None], time >= time[event, None])
        return klncc.CoxModel(X, time, event), choices
    size, cases = {"pairs": (2, 1), "1:3": (4, 1), "2:2": (4, 2)}[design]
    order = np.lexsort([-score, np.arange(32) // size])
    sets = X[order].reshape(-1, size, 2)
    sums = np.stack([sets[:, rows].sum(axis=1) for rows in combinations(range(size), cases)], 1)
    model = klncc.ConditionalLogit(X[order], np.arange(32) % size < cases, np.arange(32) // size)
    return model, Choices(sums - sums[:, :1])


@pytest.mark.parametrize("outliers", [[400], [1e4], [400] * 3, [40, 400, 4000]], ids=str)
def test_outliers_on_the_expected_side_do_not_hold_the_estimate_at_zero(outliers):
    # Without them the odds are (18 + ½)/(2 + ½) for a difference of 2, and there they add nothing.
    model, _ = pairs(np.array([2.0] * 18 + [-2.0] * 2 + outliers))
    fit = model.fit(firth=True)
    assert fit.converged
    close(fit.coef, np.log(18.5 / 2.5) / 2)


def test_the_maximum_near_zero_wins_where_it_is_the_higher():
    model, choices = pairs(np.array([2.0] * 6 + [-2.0] * 2 + [400]))
    grid = np.linspace(-0.1, 1, 11001)
    best = grid[choices.firth(grid[:, None]).argmax()]
    assert best < 0.01
    close(model.fit(firth=True).coef, best, 1e-4)


@pytest.mark.parametrize(
    ("exposed_cases", "outlier", "intervals"),
    [(14, 400, 2), (18, 400, 1), (18, 1e4, 2), (30, 1e7, 2)],
)
def test_profile_limits_span_every_value_that_passes(exposed_cases, outlier, intervals):
    model, choices = pairs(np.array([2.0] * exposed_cases + [-2.0] * 2 + [outlier]))
    grid = np.sort(np.outer([-1, 1], np.geomspace(1e-10, 5, 20001)).ravel())
    values = choices.firth(grid[:, None])
    passes = values > values.max() - DROP
    assert np.count_nonzero(np.diff(passes)) == 2 * intervals
    limits = model.fit(firth=True).conf_int(method="profile")
    np.testing.assert_allclose(limits, [grid[passes][[0, -1]]], rtol=2e-3)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("design", ["pairs", "1:3", "2:2", "cohort"])
def test_skewed_markers_against_a_global_search(design, seed):
    model, choices = skewed_study(design, seed)
    fit = model.fit(firth=True)
    top = choices.firth(fit.coef)[0]
    assert fit.converged
    assert top > choices.highest() - 1e-6
    for limit in fit.conf_int(method="profile").iloc[0]:
        assert choices.highest(first=limit) == pytest.approx(top - DROP, abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_many_skewed_markers_that_separate_the_cases(seed):
    X = np.exp(1.3 * np.random.default_rng(seed).normal(size=(60, 5, 30)))
    X = np.take_along_axis(X, np.argsort(-X[:, :, :8].sum(axis=2))[:, :, None], axis=1)
    rows = np.arange(300)
    fit = klncc.ConditionalLogit(X.reshape(300, 30), rows % 5 == 0, rows // 5).fit(firth=True)
    choices, coef, steps = Choices(X - X[:, :1]), fit.coef.to_numpy(), 1e-6 * np.eye(30)
    assert fit.converged
    assert np.abs(choices.firth(coef + steps) - choices.firth(coef - steps)).max() / 2e-6 < 1e-6


def test_a_rare_exposure_in_ten_sets_has_both_profile_limits():
    rng = np.random.default_rng(538)
    rng.integers(3, size=2)  # skips to the study whose upper limit is far out
    exposed = rng.random(30) < rng.choice([0.05, 0.15])
    X = np.c_[exposed, rng.normal(60, 10, 30).round(), np.exp(rng.normal(size=30)).round(1)]
    rng.integers(1, 4)
    score = (X @ [rng.choice([0, 1.5, 3]), 0.05, 0.3] + rng.gumbel(size=30)).reshape(10, 3)
    case = (score == score.max(axis=1, keepdims=True)).ravel()
    fit = klncc.ConditionalLogit(X, case, np.arange(30) // 3).fit(firth=True)
    choices = Choices(X.reshape(10, 3, 3) - X[case, None])
    limits = fit.conf_int(method="profile")
    assert np.isfinite(limits).all(axis=None)
    for limit in limits.iloc[0]:
        close(choices.highest(first=limit), choices.firth(fit.coef)[0] - DROP, 1e-4)


def test_a_profile_goes_on_past_refits_that_beat_the_estimate():
    model, _ = pairs(np.array([2.0] * 18 + [-2.0] * 2))
    usual = model.fit(firth=True).conf_int(method="profile")
    study = _core.Study.dense(
        np.array([[2.0], [0]] * 18 + [[0], [2]] * 2),
        _core.Outcome(
            np.arange(40) // 2, [True, False] * 20, None, None, None, None, _core.Ties.EXACT
        ),
        1,
    )
    one, first = np.ones(1), np.arange(1)
    block = Block(study.with_firth_penalty(first), 1.0, first, first)
    problem = Problem([block], one, one, None, one > 0, entries=40, size=40)
    # As if the search had stopped short, so that the refits near it are all better.
    top = problem.solve(1e-9)
    claimed = top._replace(coef=top.coef - 0.3, loglik=top.loglik - 0.5)
    limits = profile_limits(
        problem, 1e-9, claimed, np.array([[1e-4]]), np.sqrt(2 * (DROP - 0.5)), True
    )
    close(limits, usual, 1e-6)


def test_an_outlier_does_not_make_an_ordinary_profile_limit_infinite():
    usual = [2.0] * 18 + [-2.0] * 2
    plain, extreme = (pairs(np.array(d))[0].fit() for d in (usual, [*usual, 1e6]))
    close(extreme.conf_int(method="profile"), plain.conf_int(method="profile"), 1e-6)


@pytest.mark.parametrize("columns", [1, 3, 19])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_penalised_likelihood_is_flat_at_the_estimate(design, columns):
    data = simulate(design, columns=columns)
    coef = model_of(data).fit(firth=True).coef.to_numpy()
    step = 1e-4 * np.random.default_rng(0).normal(size=columns) / data.X.std().to_numpy()
    ahead, behind = (
        data.loglik(beta) + np.linalg.slogdet(data.information(beta))[1] / 2
        for beta in (coef + step, coef - step)
    )
    assert abs(ahead - behind) < 1e-8


def test_a_maximum_near_zero_is_found_though_the_fit_starts_at_the_ordinary_estimate():
    X = pd.DataFrame(
        {
            "a": [-1.45, -1.35, -1.2, -0.84, 0.49, 0.98, -1.73, -2.0, 0.53, -0.48],
            "b": [0.02, -0.99, -0.34, -0.98, -0.35, 0.29, -0.91, -0.4, -0.19, 2.09],
            "c": [-1.51, -30, -2.19, -1.72, -0.72, 1.07, 1.49, 0.43, 0.75, -0.58],
            "d": [0, 0, 0, 0, 1.0, 0, 0, 0, 0, 1],
        }
    )
    time = np.array([6, 8, 7, 5, 4, 1, 10, 9, 2, 3])
    data = Data(X, 1 - np.isin(time, [2, 9]), time=time, ties="efron")

    def loss(beta):
        return -data.loglik(beta) - np.linalg.slogdet(data.information(beta))[1] / 2

    starts = np.random.default_rng(0).normal(0, 0.5, (8, 4)) * [1, 1, 0.1, 1]
    lowest = min(minimize(loss, start).fun for start in starts)
    assert loss(model_of(data).fit(firth=True).coef.to_numpy()) <= lowest + 1e-8
