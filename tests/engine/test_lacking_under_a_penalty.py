"""With few events for each column, a marker that escapes the penalty still keeps its effect."""

import numpy as np
import pandas as pd
import pytest

import klncc

UNPENALISED = {"lam": 0.08, "penalty_factor": {"x0": 0, "x1": 0}}


def lenders(study):
    known = [name for name in study.columns if name != "x1"]
    reduced = study.source(1500, seed=2)
    source = pd.DataFrame(reduced.X, columns=study.columns)[known]
    dense = pd.Series(np.random.default_rng(0).normal(0, 0.01, len(known)), known)
    return {
        "one column": {"external": klncc.External({"x0": 0.5}), "eta": 4},
        "every other column": {"external": klncc.External({**dense, "x0": 0.5}), "eta": 4},
        "a score": {"external": klncc.External(score=0.5 * study.X[:, 0], covers=known), "eta": 4},
        "l2": {"external": klncc.External({**dense, "x0": 0.5}, method="l2"), "eta": 1},
        "source": {
            "sources": klncc.Sources(
                [klncc.ConditionalLogit(source, reduced.case, reduced.sets)], "pooled"
            ),
            "tau": 0.3,
        },
    }


@pytest.mark.parametrize("lender", ["one column", "every other column", "a score", "l2", "source"])
@pytest.mark.parametrize("columns", [40, 600])
def test_an_unpenalised_column_that_the_lender_lacks_is_adjusted(lender, columns):
    coef = [0.5, 0.5] + [0] * (columns - 2)
    study = klncc.datasets.simulate_matched(150, controls=2, coef=coef, correlation=0, seed=1)
    model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    fit = model.fit(**lenders(study)[lender], **UNPENALISED)
    assert fit.coef["x1"] == pytest.approx(model.fit(**UNPENALISED).coef["x1"], abs=0.06)
    assert """It lacks 'x1': absent="adjust\"""" in " ".join(fit.summary().split())


@pytest.mark.parametrize("factor", [0, 1])
def test_a_useless_marker_does_not_stand_in_for_a_sources_penalised_columns(factor):
    rng = np.random.default_rng(0)

    def study(sets, columns):
        known, other, noise = rng.normal(size=(3, 3 * sets))
        X = pd.DataFrame({"known": known, "other": other, "marker": 0.6 * known + 0.8 * noise})
        utility = (0.5 * known + 0.5 * other + rng.gumbel(size=3 * sets)).reshape(sets, 3)
        case = (utility == utility.max(axis=1, keepdims=True)).ravel()
        return klncc.ConditionalLogit(X[columns], case, np.arange(3 * sets) // 3)

    source, target = study(10_000, ["known", "other"]), study(1000, ["known", "other", "marker"])
    options = {"sources": [source], "tau": 0.5, "penalty_factor": {"marker": factor}}
    path = target.fit_path(lam=[0.01, 0], **options)
    assert abs(path[0].coef["marker"]) < 0.15  # its standard error is 0.05
    assert path[0].coef["known"] > 0.3
    for fit in (path[0], path[1]):
        np.testing.assert_allclose(fit.coef, target.fit(lam=fit.lam, **options).coef, atol=1e-5)


def test_an_automatic_path_ends_just_short_of_having_no_optimum():
    study = klncc.datasets.simulate_matched(60, controls=2, columns=140, effects=10, seed=1)
    model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    lender = klncc.External(pd.Series(study.coef[:70]).add_prefix("x"), absent="adjust")
    path = model.fit_path(external=lender, eta=16, lam="auto")
    lam = path.grid["lam"].to_numpy()
    every = lam[0] * (lam[1] / lam[0]) ** np.arange(100)
    with pytest.warns(klncc.ConvergenceWarning):
        whole = model.fit_path(external=lender, eta=16, lam=every)
    assert "no finite optimum" in whole.stopped
    assert "saturated" in path.stopped
    assert 0 <= whole.grid["converged"].sum() - len(path) <= 2
    assert np.abs(whole.coef.iloc[: len(path) - 5] - path.coef.iloc[:-5]).max(axis=None) < 1e-3
