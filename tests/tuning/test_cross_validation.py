import pickle

import numpy as np
import pandas as pd
import pytest

import klncc
from klncc.datasets import simulate_cohort, simulate_matched


def matched(sets=60, **options):
    study = simulate_matched(sets, **{"columns": 4, "seed": 5} | options)
    return klncc.ConditionalLogit(study.X, study.case, study.sets), study


def lender(coef):
    return klncc.External(coef={f"x{j}": value for j, value in enumerate(coef)})


def held_out_deviance(frame, build, fold, **options):
    """The slow way: a new model for each training set, and the plain likelihood of the rest."""
    loglik = 0
    for label in fold.unique():
        fit = build(frame[fold != label]).fit(**options)
        if "time" in frame:
            loglik += fit.score(build(frame))["loglik"] - fit.loglik
        else:
            loglik += fit.score(build(frame[fold == label]))["loglik"]
    return -2 * loglik / frame["event" if "time" in frame else "case"].sum()


def other_people(frame):
    noise = np.random.default_rng(0).normal(0, 0.3, (4, len(frame)))
    moved = {f"x{j}": frame[f"x{j}"] + noise[j] for j in range(4)}
    return frame.assign(**moved, **{k: frame[k] * 1.1 for k in ("entry", "time") if k in frame})


def test_scores_equal_those_of_separate_fits_on_the_training_rows(design):
    frame, build, external = design
    source = build(other_people(frame).iloc[: len(frame) // 2].assign(x0=lambda d: d.x0 * 2))
    options = {"external": external, "sources": [source], "tol": 1e-10}
    grid = {"eta": [0, 2], "tau": [0.3, 1], "lam": [0, 0.02], "alpha": [0.5]}
    cv = build(frame).fit_cv(**options, **grid, folds=3, repeats=1)
    assert len(cv.scores) == 8
    for row in cv.scores.itertuples():
        setting = {name: getattr(row, name) for name in grid}
        expected = held_out_deviance(frame, build, cv.folds[0], **options, **setting)
        assert row.score == pytest.approx(expected, abs=1e-7)
    chosen = cv.scores.loc[cv.scores["score"].idxmin(), list(grid)].to_dict()
    pd.testing.assert_series_equal(cv.best.coef, build(frame).fit(**options, **chosen).coef)


@pytest.mark.parametrize("criterion", ["concordance", "brier"])
def test_the_other_criteria_and_their_errors_by_hand(criterion):
    model, study = matched(controls=2)
    cv = model.fit_cv(criterion=criterion, folds=4, repeats=1)
    by_fold = []
    for label in range(4):
        out = (cv.folds[0] == label).to_numpy()
        fit = klncc.ConditionalLogit(study.X[~out], study.case[~out], study.sets[~out]).fit()
        risk, case = (
            np.exp(study.X[out] @ fit.coef).reshape(-1, 3),
            study.case[out].reshape(-1, 3) == 1,
        )
        brier = ((risk / risk.sum(axis=1, keepdims=True) - case) ** 2).sum(axis=1).mean()
        by_fold.append(brier if criterion == "brier" else (risk[case][:, None] > risk).sum() / 30)
    assert cv.scores["score"][0] == pytest.approx(np.mean(by_fold))
    assert cv.scores["se"][0] == pytest.approx(np.std(by_fold, ddof=1) / 2)


def test_concordance_is_maximised():
    model, study = matched(150)
    cv = model.fit_cv(external=lender(-study.coef), eta=[0, np.inf], criterion="concordance")
    assert cv.best.eta == 0
    assert cv.scores["score"][0] > 0.5 > cv.scores["score"][1]


def test_the_answer_ignores_row_order_and_threads(design):
    frame, build, external = design
    options = {"external": external, "lam": "auto", "eta": [0, 1, 4], "repeats": 1}
    first = build(frame).fit_cv(**options)
    pd.testing.assert_frame_equal(
        build(frame).fit_cv(**options, n_jobs=2).scores, first.scores, check_exact=True
    )
    shuffled = build(frame.sample(frac=1, random_state=1)).fit_cv(**options)
    pd.testing.assert_frame_equal(shuffled.folds.sort_index(), first.folds)
    pd.testing.assert_frame_equal(shuffled.scores, first.scores, rtol=1e-5)
    assert shuffled.best_index == first.best_index
    assert not build(frame).fit_cv(**options, seed=1).folds.equals(first.folds)


def test_folds_keep_sets_whole_balance_events_and_can_be_passed_back(design):
    frame, build, external = design
    cv = build(frame).fit_cv(external=external, repeats=3)
    for _, fold in cv.folds.items():
        assert np.ptp(frame["event" if "time" in frame else "case"].groupby(fold).sum()) <= 2
        assert "set" not in frame or (fold.groupby(frame["set"]).nunique() == 1).all()
    again = build(frame).fit_cv(external=external, folds=cv.folds.iloc[::-1])
    pd.testing.assert_frame_equal(again.scores, cv.scores)


def test_a_cohorts_clusters_stay_together():
    cohort = simulate_cohort(200, columns=2, seed=1)
    person = np.arange(200) // 4
    model = klncc.CoxModel(cohort.X, cohort.time, cohort.event, cluster=person)
    assert (model.fit_cv(repeats=2).folds.groupby(person).nunique() == 1).all(axis=None)
    with pytest.raises(klncc.DataError, match="splits the cluster"):
        model.fit_cv(folds=np.arange(200) % 3)


def test_the_automatic_grids_span_their_ranges():
    model, study = matched()
    etas = set(model.fit_cv(external=lender(study.coef), repeats=1).scores["eta"])
    assert etas >= {0, np.inf, *(2.0**k for k in range(-6, 7))}
    taus = model.fit_cv(sources=[matched(seed=6)[0]], repeats=1).scores["tau"]
    assert (taus.min(), taus.max()) == (0, 1)


def test_a_small_problem_repeats_its_split():
    model, study = matched()
    assert model.fit_cv(external=lender(study.coef)).folds.shape[1] == 20


def test_useless_sources_drive_tau_up_and_good_ones_do_not():
    coef = np.array([0.8, -0.8, 0.8, 0.0])
    target = matched(80, columns=None, coef=coef)[0]
    good, bad = (matched(400, columns=None, coef=sign * coef, seed=9)[0] for sign in (1, -1))
    assert target.fit_cv(sources=[bad], repeats=3).best.tau > 0.99
    assert target.fit_cv(sources=[good], repeats=3).best.tau < 0.99


def test_a_separated_candidate_never_wins():
    model = klncc.ConditionalLogit([1, 0] * 10, [1, 0] * 10, np.repeat(range(10), 2))
    cv = model.fit_cv(external=lender([1.0]))
    assert cv.scores["score"].idxmin() == 0  # Every held-out pair rewards the infinite estimate.
    assert cv.scores["separated_folds"][0] == cv.folds.shape[1] * 5
    assert (cv.best.eta, cv.best.converged) == (1 / 64, True)
    with pytest.raises(klncc.DataError, match="separation"):
        model.fit_cv()


def test_one_standard_error_picks_the_simplest_close_candidate():
    model, study = matched(100, columns=12, effects=3)
    for options, name in (({"lam": "auto"}, "lam"), ({"external": lender(study.coef / 2)}, "eta")):
        cv = model.fit_cv(**options, repeats=2)
        best = cv.scores.loc[cv.best_index]
        close = cv.scores[cv.scores["score"] <= best["score"] + best["se"]]
        assert getattr(cv.best_1se, name) == close[name].max() > best[name]


def test_several_external_models_are_tuned_without_the_product_grid():
    model, study = matched(150)
    lenders = {"bad": lender(-3 * study.coef), "good": lender(study.coef)}
    axis = [0, 0.25, 1, 4, 16, 64, np.inf]
    cv = model.fit_cv(external=lenders, eta=dict.fromkeys(lenders, axis), repeats=2)
    assert len(cv.scores) < len(axis) ** 2 - 1
    assert cv.best.eta["good"] > 8 * cv.best.eta["bad"]
    assert {"eta_bad", "eta_good"} <= set(cv.scores)


@pytest.mark.parametrize("method", ["l2", "mahalanobis"])
def test_parameter_transfer_groups_and_deviations_can_be_tuned(design, method):
    frame, build, external = design
    pull = klncc.External(coef=external.coef, cov=np.eye(3) / 50, method=method)
    sources = klncc.Sources([build(other_people(frame).assign(x1=lambda d: -d.x1))], deviation=2)
    options = {"external": pull, "sources": sources, "penalty_groups": [0, 0, 1, 1], "tol": 1e-9}
    cv = build(frame).fit_cv(
        **options, eta=[0.1, 1], tau=0.5, lam=[0.02, 0.005], folds=3, repeats=1
    )
    expected = held_out_deviance(frame, build, cv.folds[0], **options, eta=1, tau=0.5, lam=0.005)
    assert cv.scores["score"].iloc[-1] == pytest.approx(expected, abs=1e-7)


def test_multitask_holds_out_part_of_every_task():
    studies = {name: matched(40, seed=seed)[1] for seed, name in enumerate("ab")}

    def models(keep):
        return {
            name: klncc.ConditionalLogit(s.X[keep(name)], s.case[keep(name)], s.sets[keep(name)])
            for name, s in studies.items()
        }

    tasks = klncc.MultiTask(models(lambda _: slice(None)))
    cv = tasks.fit_cv(lam=[0.03], folds=2, repeats=1, tol=1e-9)
    folds, loglik = cv.folds[0], 0
    for k in (0, 1):
        fit = klncc.MultiTask(models(lambda name, k=k: folds[name].to_numpy() != k)).fit(
            lam=0.03, tol=1e-9
        )
        tests = models(lambda name, k=k: folds[name].to_numpy() == k)
        loglik += sum(fit[name].score(test)["loglik"] for name, test in tests.items())
    assert cv.scores["score"][0] == pytest.approx(-2 * loglik / 80)
    pd.testing.assert_frame_equal(
        tasks.fit_cv(lam=[0.03], folds=cv.folds, tol=1e-9).scores, cv.scores
    )


def test_the_result_pickles():
    model, study = matched()
    cv = model.fit_cv(external=lender(study.coef), repeats=1)
    copy = pickle.loads(pickle.dumps(cv))
    pd.testing.assert_frame_equal(copy.scores, cv.scores)
    pd.testing.assert_series_equal(copy.best.se, cv.best.se)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds"),
        ({"folds": 61}, "fewer folds"),
        ({"folds": np.arange(300) % 2}, "splits set 0"),
        ({"folds": np.zeros(300)}, "at least two"),
        ({"folds": np.arange(7)}, "7 values"),
        ({"folds": np.arange(300) // 100, "repeats": 3}, "cannot be repeated"),
        ({"folds": np.zeros((300, 0))}, "no columns"),
        ({"repeats": 0}, "repeats"),
        ({"criterion": "auc"}, "criterion"),
        ({"seed": -1}, "seed"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(klncc.DataError, match=message):
        matched()[0].fit_cv(**options)


def test_automatic_lambdas_reach_the_weak_penalties_of_every_eta_and_tau():
    model, study = matched(60)
    pull = klncc.External(lender(study.coef).coef, method="l2")
    own = model.fit().coef
    by_eta = model.fit_path(external=pull, eta=[0, 64], lam="auto")
    by_tau = model.fit_path(sources=[matched(6000, seed=1)[0]], tau=[1, 0], lam="auto")
    for path in (by_eta, by_tau):
        assert (path.grid["nonzero"][[0, 100]] == 0).all()
        np.testing.assert_allclose(path[99].coef, own, atol=0.01)


def test_the_automatic_eta_of_a_pull_reaches_infinity_where_it_can():
    model, study = matched()
    for coef, last in ((lender(study.coef).coef, np.inf), ({"x0": 0.3}, 64)):
        cv = model.fit_cv(external=klncc.External(coef, method="l2"), repeats=1)
        assert cv.scores["eta"].max() == last


def test_separate_solves_are_repeated_less_than_one_path():
    model, _ = matched(40)
    sources = [matched(4000, seed=1)[0]]
    path = model.fit_cv(sources=sources, tau=0, lam=np.geomspace(0.1, 0.01, 13))
    assert model.fit_cv(sources=sources).folds.shape[1] < path.folds.shape[1] / 2


def test_a_ragged_grid_is_not_one_number():
    with pytest.raises(klncc.DataError, match="one number for lam"):
        matched()[0].fit(lam=[[1], [1, 2]])


def test_the_one_error_rule_for_eta_uses_paired_differences():
    frame = klncc.datasets.simulate_matched(150, columns=4, seed=1).frame
    frame, etas = frame.assign(fold=frame["set"] % 5), [0, 0.25, 0.5, 1, 2, 4, 16]
    external = klncc.External({"x0": 0.5, "x1": 0.1, "x2": -0.1, "x3": 0.1})

    def build(rows):
        return klncc.ConditionalLogit.from_formula("case ~ x0 + x1 + x2 + x3 + strata(set)", rows)

    paths = [build(frame[frame.fold != k]).fit_path(external=external, eta=etas) for k in range(5)]
    deviance = pd.DataFrame(
        [fit.score(build(frame[frame.fold == k]))["deviance"] for fit in paths[k]] for k in range(5)
    )
    best = deviance.mean().idxmin()
    gaps = deviance.sub(deviance[best], axis=0)
    paired = etas[max(np.flatnonzero(gaps.mean() <= gaps.sem()))]
    assert paired < etas[max(np.flatnonzero(gaps.mean() <= deviance[best].sem()))]
    assert build(frame).fit_cv(external=external, eta=etas, folds="fold").best_1se.eta == paired


@pytest.mark.parametrize(("sets", "repeats"), [(199, 5), (200, 1)])
def test_a_small_study_gets_five_repeats_however_large_its_grid(sets, repeats):
    study = klncc.datasets.simulate_matched(sets, controls=1, columns=2, seed=1)
    model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    cv = model.fit_cv(external=klncc.External({"x0": 1, "x1": 0}), eta=np.linspace(0, 9, 10_000))
    assert cv.folds.shape[1] == repeats
