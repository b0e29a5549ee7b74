"""What each way of borrowing must reduce to at its ends, and the rules for absent columns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import klncc
from tests.reference import Data, Model, objective
from tests.studies import KERNELS, assert_optimal, close, model_of, only, simulate, with_columns

PUBLISHED = {"x0": 0.3, "x1": -0.2, "x2": 0.02, "x3": 2.0}
COV = np.diag([0.01, 0.04, 1e-4, 0.3]) + 5e-5


@pytest.mark.parametrize("design", KERNELS)
def test_pooling_at_tau_zero_is_the_stratified_fit(design):
    a, b = simulate(design), simulate(design, seed=1, rows=200)
    b = replace(b, strata=b.strata + 1000)
    given = ("event", "strata", "time", "entry", "weights", "offset")
    joined = {n: np.r_[getattr(a, n), getattr(b, n)] for n in given if getattr(a, n) is not None}
    both = Data(pd.concat([a.X, b.X], ignore_index=True), ties=a.ties, **joined)
    sources = klncc.Sources([model_of(b)], weighting="pooled")
    fit = model_of(a).fit(sources=sources, tau=0, cov_type="exchangeable")
    close(fit.coef, both.estimate())
    close(fit.cov, np.linalg.inv(both.information(fit.coef)))


@pytest.mark.parametrize(("weighting", "lam"), [("pooled", 0), ("pooled", 0.02), ("share", 0)])
def test_tau_one_is_the_targets_own_fit(weighting, lam):
    model = model_of(simulate("sets"))
    sources = klncc.Sources([model_of(only(simulate("efron"), "x0", "x2"))], weighting=weighting)
    fit, own = model.fit(sources=sources, tau=1, lam=lam, tol=1e-10), model.fit(lam=lam, tol=1e-10)
    close(fit.coef, own.coef)
    close(fit.se, own.se)


def test_a_column_of_an_unused_source_has_no_estimate():
    model, source = model_of(only(simulate("sets"), "x0", "x1")), model_of(simulate("efron"))
    with pytest.warns(klncc.DataWarning, match="x2.*x3"):
        fit = model.fit(sources=[source], tau=1)
    close(fit.coef, [*model.fit().coef, np.nan, np.nan])
    assert list(model.fit(sources=[source], tau=1, lam=0.01).coef[2:]) == [0, 0]


@pytest.mark.parametrize("design", KERNELS)
def test_the_limits_of_deviations(design):
    model, source = model_of(simulate(design)), model_of(simulate("breslow", seed=1))

    def coef(deviation, lam):
        sources = klncc.Sources([source], deviation=deviation)
        return model.fit(sources=sources, tau=0.2, lam=lam, tol=1e-10).coef

    close(coef(1e6, 0.01), coef(None, 0.01))
    close(coef(np.inf, 0.01), coef(None, 0.01))
    with pytest.warns(klncc.DataWarning, match="nothing is borrowed"):
        close(coef(1, 0), model.fit().coef)
    # Free deviations leave the target alone with its own weight, c = s / N.
    share = simulate(design).size / (simulate(design).size + simulate("breslow", seed=1).size)
    weight = (1 - 0.8 * (1 - share)) * share
    sources = klncc.Sources([source], deviation=0)
    free = model.fit(sources=sources, tau=0.2, lam=0.01 * weight, standardize=False, tol=1e-10)
    close(free.coef, model.fit(lam=0.01, standardize=False, tol=1e-10).coef, 1e-7)


@pytest.mark.parametrize("method", ["kl", "l2", "mahalanobis"])
@pytest.mark.parametrize("design", KERNELS)
def test_the_limits_of_eta(design, method):
    data = simulate(design)
    external = klncc.External(PUBLISHED, COV, method=method)
    path = model_of(data).fit_path(external=external, eta=[0, 1e10, np.inf])
    close(path.coef, [data.estimate(), *2 * [list(PUBLISHED.values())]], 1e-7)


@pytest.mark.parametrize("lam", [0, 0.01])
def test_an_infinite_pull_holds_its_columns_and_fits_the_rest(lam):
    data, held = simulate("efron"), {"x0": 0.3, "x3": 2.0}
    external = klncc.External(held, method="l2", absent="zero")
    fit = model_of(data).fit(external=external, eta=np.inf, lam=lam)
    rest = replace(only(data, "x1", "x2"), offset=Model(held).linear(data))
    assert fit.coef[list(held)].to_dict() == held
    assert_optimal(fit.coef[["x1", "x2"]], objective(rest, lam=lam))
    close(fit.loglik, data.loglik(fit.coef))


def test_mahalanobis_at_eta_one_is_a_fixed_effect_synthesis():
    model, other = (model_of(simulate("pairs", seed, rows=6000)) for seed in (0, 1))
    own, theirs = model.fit(), other.fit()
    precisions = [np.linalg.inv(fit.cov) for fit in (own, theirs)]
    cov = np.linalg.inv(sum(precisions))
    pooled = cov @ (precisions[0] @ own.coef + precisions[1] @ theirs.coef)
    external = theirs.as_external(method="mahalanobis")
    fit = model.fit(external=external, eta=1, cov_type="exchangeable")
    assert np.abs((fit.coef - pooled) / fit.se).max() < 0.05
    np.testing.assert_allclose(fit.se, np.sqrt(cov.diagonal()), rtol=0.03)


def test_two_copies_of_a_model_add_their_etas():
    model, external = model_of(simulate("exact")), klncc.External({"x0": 1, "x2": 0})
    twice = model.fit(external={"a": external, "b": external}, eta={"b": 0.5, "a": 2})
    close(twice.coef, model.fit(external=external, eta=2.5).coef)
    assert twice.eta == {"a": 2, "b": 0.5}


def test_borrowing_from_ones_own_fit_changes_nothing():
    model = model_of(simulate("efron"))
    close(model.fit(external=model.fit(), eta=5).coef, model.fit().coef)


@pytest.mark.parametrize(
    ("rows", "lam", "rule"),
    [(38, 0.02, "zero"), (38, 0, "adjust"), (40, 0.02, "adjust")],
)
def test_auto_takes_zeros_under_a_penalty_with_under_five_events_a_column(rows, lam, rule):
    data, source = simulate("pairs", 2, rows=rows), only(simulate("cohort"), "x0", "x1")
    coef = {"x0": 0.8, "x1": -0.5}
    lenders = {"external": klncc.External(coef), "eta": 2, "sources": [model_of(source)], "tau": 0}
    fit = model_of(data).fit(**lenders, lam=lam)
    twins = {"externals": [Model(coef, absent=rule)], "etas": [2], "sources": [source]}
    assert_optimal(fit.coef, objective(data, **twins, absent=rule, lam=lam))
    assert str(fit.summary()).count(f'absent="{rule}"') == 2


def test_auto_is_decided_once_for_a_whole_path():
    data, lender = simulate("pairs", 2, rows=38), Model({"x0": 0.8, "x1": -0.5})
    path = model_of(data).fit_path(external=klncc.External(lender.coef), eta=2, lam=[0.02, 0])
    assert_optimal(path[1].coef, objective(data, externals=[lender], etas=[2]))


def test_a_separated_target_adjusts_its_sources_at_firths_fit():
    target, source = simulate("pairs"), only(simulate("cohort"), "x0", "x1")
    target = with_columns(target, x1=target.event * (target.strata < 5))
    fit = model_of(target).fit(sources=[model_of(source)], tau=0)
    b, g = (model_of(d).fit(firth=True).coef.to_numpy() for d in (target, only(target, "x0", "x1")))
    H = target.information(b)
    B, X = np.linalg.solve(H[:2, :2], H[:2, 2:]), source.X.to_numpy()
    source = with_columns(source, x2=X @ B[:, 0], x3=X @ B[:, 1])
    source = replace(source, offset=-X @ (b[:2] + B @ b[2:] - g))
    close(fit.coef, objective(target, sources=[source]).minimise())


def marker_study(seed, sets):
    """1:2 sets in which an old and a new marker, correlated 0.6, both have the effect 0.5."""
    rng = np.random.default_rng(seed)
    X = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], (sets, 3))
    case = (X.sum(axis=2) / 2 + rng.gumbel(size=(sets, 3))).argmax(axis=1)[:, None] == np.arange(3)
    X = pd.DataFrame(X.reshape(-1, 2), columns=["old", "new"])
    return Data(X, case.ravel(), np.repeat(np.arange(sets), 3))


@pytest.mark.parametrize("method", ["kl", "l2", "mahalanobis", "source"])
def test_adjusting_centres_a_new_marker_on_the_truth_and_zeros_do_not(method):
    reduced = model_of(only(marker_study(0, 20_000), "old"))
    published = reduced.fit()

    def average(absent):
        if method == "source":
            lender = {"sources": klncc.Sources([reduced], absent=absent), "tau": 0.9}
        else:
            lender = {"external": published.as_external(method=method, absent=absent), "eta": 4}
        fits = (model_of(marker_study(seed, 600)).fit(**lender) for seed in range(1, 21))
        return np.mean([fit.coef["new"] for fit in fits])

    # The average has a standard error of 0.016.
    assert average("adjust") == pytest.approx(0.5, abs=0.04)
    assert average("zero") < 0.45
