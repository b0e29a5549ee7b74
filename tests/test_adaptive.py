"""The adaptive estimate, against worked examples, a slow twin and its own invariances."""

import math
import pickle
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import inv
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

import klncc
from klncc._borrowing.agreement import Prior, posterior
from tests.reference import objective
from tests.studies import DESIGNS, KERNELS, close, model_of, only, simulate, with_columns

COEF = pd.Series({"x0": 0.7, "x1": -0.6, "x2": -0.04, "x3": 1.0})
COV = np.diag([0.01, 0.04, 1e-4, 0.3]) + 5e-5
WILMS = klncc.datasets.load_wilms()
EARLIER, LATER = WILMS[WILMS.study == 3], WILMS[WILMS.study == 4].iloc[::3]


def cox(terms, frame=LATER):
    return klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {terms}", frame)


def test_the_worked_example_of_a_simpler_prior():
    slopes = [(0.5, 1, 0), (0.3, 1, 0.5), (0.2, 0, 1)]
    drifts = [(0.5, 0, 0), *((0.125, 0, tau) for tau in (0.05, 0.1, 0.2, 0.4))]
    worked = partial(posterior, prior=Prior(slopes, drifts, term_slope=0))
    own, lent = np.array([0.55, -0.35, 0.5]), np.array([0.5, -0.4, -0.3])
    V = np.array([[0.02, -0.005, 0], [-0.005, 0.02, -0.005], [0, -0.005, 0.02]])
    given, singly = (own, V, inv(V) / 100, lent), [[0], [1], [2]]
    found = worked(*given, V / 10, singly, with_cov=True)
    close([*found.coef, found.slope], [0.516635, -0.372942, 0.471920, 0.949670], 1e-6)
    close(np.sqrt(found.cov.diagonal()), [0.101731, 0.099601, 0.138746], 1e-6)
    close(found.discordant, [0.149372, 0.145202, 0.880161], 1e-6)
    close(worked(*given, 0 * V, singly).coef, [0.513631, -0.376438, 0.473382], 1e-6)
    close(worked(*given, V / 10, [[0, 1], [2]]).coef, [0.512209, -0.378621, 0.474710], 1e-6)


def twin(g, V, unit, lent, S, terms):
    """The posterior mean and covariance, with every Gaussian written out. `unit` is d·V."""
    parts = []
    alone = block_diag(*(inv(inv(unit)[np.ix_(t, t)]) for t in terms))
    slopes = [(0.5, 1, 0), (0.3, 1, 0.5), (0.2, 0, 1), (0.02, 0, 10)]
    drifts = [(0.5, 0), *((0.125, tau) for tau in (0.05, 0.1, 0.2, 0.4))]
    for (w, s, v), (u, tau) in product(slopes, drifts):

        def gaussian(chosen, w=w * u, s=s, v=v, tau=tau):
            C = V + tau**2 * (alone if tau < 0.2 else unit)
            C += (s**2 + v**2) * S + v**2 * np.outer(lent, lent)
            for t in chosen:
                C[np.ix_(t, t)] += 0.25 * alone[np.ix_(t, t)] + np.outer(lent[t], lent[t])
            w *= multivariate_normal(s * lent, C).pdf(g)
            w /= 2 ** len(chosen) * math.comb(len(terms), len(chosen))
            return w, g - V @ inv(C) @ (g - s * lent), V - V @ inv(C) @ V

        chosen = []
        parts.append(gaussian(chosen))
        for _ in terms[:6]:
            rest = [t for t in terms if t not in chosen]
            found = [gaussian([*chosen, t]) for t in rest]
            parts += found
            chosen.append(rest[np.argmax([w for w, _, _ in found])])
    w, means, covs = map(np.array, zip(*parts, strict=True))
    mean = np.average(means, 0, w)
    return mean, np.average(covs, 0, w) + np.cov(means.T, aweights=w, bias=True)


@pytest.mark.parametrize("known", [[0, 1, 2, 3], [0, 2]])
@pytest.mark.parametrize("design", DESIGNS)
def test_it_is_the_posterior_mean_given_firths_fit(design, known):
    data, lent, S = simulate(design), COEF.iloc[known], COV[np.ix_(known, known)]
    own, reduced = (model_of(d).fit(firth=True) for d in (data, only(data, *lent.index)))
    g, V = reduced.coef.to_numpy(), reduced.cov.to_numpy()
    mean, cov = twin(
        g, V, data.observed.sum() * V, lent.to_numpy(), S, [[k] for k in range(len(g))]
    )
    fit = model_of(data).fit(external=klncc.External(lent, S), cov_type="exchangeable")
    coef, expected = own.coef.to_numpy().copy(), own.cov.to_numpy().copy()
    coef[known] += mean - g
    expected[np.ix_(known, known)] += cov - V
    assert fit.eta == "adaptive"
    close(fit.coef, coef, 1e-6)
    close(fit.loglik, data.loglik(coef), 1e-6)
    assert np.linalg.eigvalsh(fit.cov)[0] > -1e-12
    if np.linalg.eigvalsh(expected)[0] > 0:
        close(fit.cov, expected, 1e-6)


def test_a_factor_or_a_spline_is_one_term_and_standard_errors_take_the_targets_correlations():
    terms = "C(stage) + ns(age, knots=40, Boundary.knots=c(0, 200)) + histol"
    lender, own = cox(terms, EARLIER).fit(), cox(terms).fit(firth=True)
    V, ratio = own.cov.to_numpy(), (lender.se / own.se).to_numpy()
    given = own.coef.to_numpy(), V, LATER.rel.sum() * V, lender.coef.to_numpy()
    paper = klncc.External.from_ratios(np.exp(pd.concat([lender.coef, lender.conf_int()], axis=1)))
    for external, S in ((lender, lender.cov.to_numpy()), (paper, V * np.outer(ratio, ratio))):
        fit = cox(terms).fit(external=external)
        close(fit.coef, twin(*given, S, [[0, 1, 2], [3, 4], [5]])[0], 1e-6)
        assert fit.agreement.discordant.index.tolist() == terms.split(" + ")


def test_units_and_reference_levels_change_nothing():
    lender = cox("C(stage) + age", EARLIER).fit()
    fits = [
        cox(terms).fit(external=lender)
        for terms in ("C(stage) + age", "C(stage, Treatment(3)) + age", "C(stage) + scale(age)")
    ]
    scaled = cox("C(stage) + scale(age)", EARLIER).fit()
    fits[2] = cox("C(stage) + scale(age)").fit(external=scaled)
    for fit in fits[1:]:
        close(np.diff(fit.predict()), np.diff(fits[0].predict()), 1e-6)
        close(fit.agreement.discordant, fits[0].agreement.discordant, 1e-6)


@pytest.mark.parametrize("options", [{}, {"lam": 0.01}], ids=str)
def test_a_score_lends_as_its_coefficients_do(options):
    frame = LATER.assign(risk=0.4 * LATER.stage + 0.01 * LATER.age + 7)
    model, covers = cox("stage + age + histol", frame), ["stage", "age"]
    expected = model.fit(external=klncc.External({"stage": 0.4, "age": 0.01}), **options)
    for score in ("risk", frame["risk"]):
        fit = model.fit(external=klncc.External(score=score, covers=covers), **options)
        close(fit.coef, expected.coef, 1e-6)
    with pytest.raises(klncc.DataError, match="only a model built from a formula"):
        model_of(simulate("sets")).fit(external=klncc.External(score="risk", covers="all"))


def test_a_lender_too_large_to_weigh_is_refused():
    lender = klncc.External({"x0": 1e7, "x1": 1e7})
    with pytest.raises(klncc.DataError, match=r"'x0'.*'x1' in the external model is over 100,000"):
        model_of(simulate("sets")).fit(external=lender)


@pytest.mark.parametrize("factor", [12, 100, -1e4])
@pytest.mark.parametrize("with_errors", [False, True])
def test_a_term_in_the_wrong_units_is_set_aside_and_the_rest_still_lend(factor, with_errors):
    truth, errors = np.array([0.5, -0.5, 0.4, -0.4, 0.3, -0.3, 0.2, 0]), np.zeros(2)
    units = pd.Series([factor, *[1] * 7]).add_prefix("x")
    external = klncc.External(truth * units, np.diag((0.04 * units) ** 2) if with_errors else None)
    for seed in range(20):
        study = klncc.datasets.simulate_matched(200, coef=truth, seed=seed)
        model = klncc.ConditionalLogit(study.X, study.case, study.sets)
        fit = model.fit(external=external)
        assert fit.agreement.discordant["x0"] > 0.9
        errors += [np.square(each.coef - truth).sum() for each in (fit, model.fit())]
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize("scale", [0.05, 1e3])
def test_the_slope_undoes_a_scale_that_is_far_off(scale):
    study = klncc.datasets.simulate_matched(400, coef=[0.5, -0.5, 0.4, -0.4, 0.3, -0.3], seed=1)
    model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    fit = model.fit(external=klncc.External(study.external_coef(scale)))
    assert fit.agreement.slope * scale == pytest.approx(1, abs=0.2)


def test_copies_in_a_cluster_count_once():
    data = simulate("cohort")
    rows = np.repeat(np.arange(120), 8)
    fits = [
        klncc.CoxModel(
            data.X.iloc[r].reset_index(drop=True), data.time[r], data.event[r], ties="breslow", **o
        ).fit(external=klncc.External(COEF))
        for r, o in ((rows, {}), (rows, {"cluster": rows}), (rows[::8], {"cluster": rows[::8]}))
    ]
    naive, clustered, once = (fit.agreement.discordant for fit in fits)
    assert np.abs(clustered - once).max() < 0.05 < np.abs(naive - once).max()


@pytest.mark.parametrize("options", [{}, {"lam": 0.02}], ids=str)
def test_a_reversed_outcome_is_flagged_and_repaired(options):
    study = klncc.datasets.simulate_matched(300, coef=[0.5, -0.5, 0.4, -0.4, 0.3], seed=1)
    model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    with pytest.warns(klncc.DataWarning, match="likely reversed"):
        fit = model.fit(external=klncc.External(study.external_coef(-1)), **options)
    assert fit.agreement.slope == pytest.approx(-1, abs=0.25)
    close(fit.coef, study.coef, 0.1)
    assert "likely reversed" in fit.summary()


@pytest.mark.parametrize("options", [{}, {"lam": 0.05}], ids=str)
def test_a_slope_that_is_negative_by_chance_raises_no_alarm(options):
    external, slopes = klncc.External({"x0": 0.5, "x1": 0.4, "x2": 0.3, "x3": -0.4}), []
    for seed in range(12):
        study = klncc.datasets.simulate_matched(100, coef=[0] * 4, seed=seed)
        fit = klncc.ConditionalLogit(study.X, study.case, study.sets).fit(
            external=external, **options
        )
        assert "reversed" not in fit.summary()
        slopes.append(fit.agreement.slope)
    assert min(slopes) < 0


def test_the_wide_form_borrows_only_for_penalised_columns():
    model, options = model_of(simulate("sets")), {"external": klncc.External(COEF[:2]), "lam": 0.02}
    fit = model.fit(**options, penalty_factor={"x0": 0})
    assert fit.agreement.discordant.index.tolist() == ["x1"]
    options["penalty_factor"] = {"x0": 0, "x1": 0}
    with pytest.raises(klncc.DataError, match="penalty_factor of 0"):
        model.fit(**options)
    assert "adaptive" not in model.compare(**options, eta=1, folds=2).index


def test_the_summary_and_a_saved_file_name_the_discordant_term(tmp_path):
    study = klncc.datasets.simulate_matched(400, coef=[0.5, -0.5, 0.5, 0.4], seed=1)
    model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    fit = model.fit(external=klncc.External({"x0": 0.5, "x1": -0.5, "x2": 0.5, "x3": -0.4}))
    assert "discordant terms 'x3'" in fit.summary()
    fit.save(tmp_path / "fit.json")
    for copy in (klncc.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert (copy.eta, copy.agreement.slope) == ("adaptive", fit.agreement.slope)
        assert copy.summary() == fit.summary()
        pd.testing.assert_series_equal(copy.agreement.discordant, fit.agreement.discordant)
        pd.testing.assert_frame_equal(copy.tidy(), fit.tidy())
    assert model.fit().agreement is None


def test_separation_needs_no_branch_and_inestimable_columns_are_left_out():
    data = simulate("pairs")
    separated = with_columns(data, x1=data.event * (data.strata < 5))
    assert model_of(separated).fit(external=klncc.External(COEF)).coef.abs().max() < 5
    expected = model_of(only(data, "x0", "x1", "x2")).fit(
        external=klncc.External({"x0": 0.7 + 2 * 1.0, "x1": -0.6, "x2": -0.04})
    )
    with pytest.warns(klncc.DataWarning, match="Cannot estimate 'x3'"):
        fit = model_of(with_columns(data, x3=2 * data.X.x0)).fit(external=klncc.External(COEF))
    close(fit.coef[:3], expected.coef, 1e-6)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("design", KERNELS)
def test_the_wide_form_penalises_departures_from_a_free_slope(design, sparse):
    data, lent = simulate(design), COEF[:3]
    options = {"lam": 0.03, "alpha": 0.8}
    fit = model_of(data, sparse).fit(external=klncc.External(lent), **options)
    departure = fit.coef - fit.agreement.slope * lent.reindex(COEF.index).fillna(0)
    wider = with_columns(data, score=data.X[lent.index] @ lent)
    problem = objective(wider, **options, penalty_factor=[1, 1, 1, 1, 0])
    assert problem.residual(np.r_[departure, fit.agreement.slope]) < 1e-6
    close(fit.agreement.discordant, departure[:3] != 0)
    close(fit.loglik, data.loglik(fit.coef))


def test_every_verb_takes_the_wide_form():
    study = klncc.datasets.simulate_matched(60, columns=200, seed=1)
    model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    options = {"external": klncc.External(study.external_coef(0.5)), "eta": "adaptive"}
    path, cv = model.fit_path(**options, lam="auto"), model.fit_cv(**options, lam="auto")
    assert set(path.grid["eta"]) == set(cv.scores["eta"]) == {"adaptive"}
    close(path[0].coef, path[0].agreement.slope * 0.5 * study.coef)
    close(path[20].coef, model.fit(**options, lam=path[20].lam).coef, 1e-4)
    assert np.square(cv.best.coef - study.coef).sum() < 0.2 * np.square(study.coef).sum()
    score = klncc.External(score=study.X @ study.coef, covers="all")
    assert model.fit(external=score, lam=0.1).converged
    with pytest.raises(klncc.DataError, match='eta="adaptive", lam="auto"'):
        model.fit(**options)


def test_a_path_can_end_at_the_unpenalised_estimate():
    model, external = model_of(simulate("sets")), klncc.External(COEF)
    path = model.fit_path(external=external, eta="adaptive", lam=[0.1, 0])
    close(path.coef, [model.fit(external=external, lam=lam).coef for lam in (0.1, 0)], 1e-6)
    assert path[1].deviations.shape == (4, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"external": {"a": klncc.External(COEF), "b": klncc.External(COEF)}}, "fit_cv"),
        ({"external": klncc.External(COEF, method="l2"), "eta": "adaptive"}, "default method"),
        ({"external": klncc.External(COEF), "sources": [model_of(simulate("pairs"))]}, "fit_cv"),
        ({"eta": "adaptive"}, "Pass one as external="),
        ({"external": model_of(simulate("sets")).fit()}, "own rows"),
        ({"external": klncc.External(score=np.arange(120.0), covers=[])}, "nothing to borrow"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(klncc.DataError, match=message):
        model_of(simulate("sets")).fit(**options)


@pytest.mark.parametrize("method", ["kl", "l2", "mahalanobis", "source"])
def test_no_lender_bounds_a_separated_column_that_it_lacks(method):
    study = klncc.datasets.simulate_matched(100, coef=[0.5, 1], seed=1)
    controls = (study.case == 0) & (np.arange(500) % 60 == 0)
    X = study.frame[study.columns].assign(x2=controls.astype(float))
    model = klncc.ConditionalLogit(X, study.case, study.sets)
    other = study.source(1000, seed=2)
    source = klncc.ConditionalLogit(other.frame[["x0"]], other.case, other.sets)
    lent, options = source.fit(), {"sources": [source], "tau": 0}
    if method != "source":
        options = {"external": klncc.External(lent.coef, lent.cov, method=method), "eta": 1}
    with pytest.warns(klncc.ConvergenceWarning, match="'x2' runs to infinity"):
        assert not model.fit(**options).converged
    assert model.fit(**options, lam=0.01, alpha=0).converged
    close(model.fit(external=lent).coef["x2"], model.fit(firth=True).coef["x2"])
