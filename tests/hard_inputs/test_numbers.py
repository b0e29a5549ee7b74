"""Values that break naive arithmetic, and settings that make no sense."""

import numpy as np
import pandas as pd
import pytest

import klncc
from tests.hard_inputs.pairs import LN3, MODELS, SE, B, cox_arrays, estimates, matched_arrays
from tests.reference import Data, objective
from tests.studies import assert_optimal, close, model_of, simulate

every_model = pytest.mark.parametrize("build", MODELS)


def twice(frame):
    """The same estimate, from enough sets to cross-validate."""
    return pd.concat([frame, frame.assign(set=frame["set"] + 10)], ignore_index=True)


@every_model
@pytest.mark.parametrize(
    "column",
    [B["set"] * 0.1, B["x"], 3 * B["x"] + B["set"] * 0.1, B["set"] * 0.0],
    ids=["matched on", "copy", "combination", "zero"],
)
def test_a_column_with_no_information_of_its_own(build, column):
    model = build(B.assign(extra=column))
    with pytest.warns(klncc.DataWarning, match="'extra'"):
        found, fit = estimates(model), model.fit()
    close(found, np.tile([LN3, np.nan], (len(found), 1)))
    close(fit.se, [SE, np.nan])
    assert fit.tests()["df"].iloc[0] == 1


@every_model
def test_a_matched_on_column_is_zero_under_a_penalty(build):
    fit = build(B.assign(extra=B["set"])).fit(lam=0.01)
    close(fit.coef, [build(B).fit(lam=0.01).coef["x"], 0])


def test_a_column_that_varies_only_in_sets_without_contrast_has_no_estimate():
    idle = pd.DataFrame({"set": 5, "case": 0, "x": 0, "extra": [0, 1]})
    for build in MODELS:
        with pytest.warns(klncc.DataWarning, match="'extra'"):
            fit = build(pd.concat([B.assign(extra=0), idle], ignore_index=True)).fit()
        close(fit.coef, [LN3, np.nan])


@every_model
@pytest.mark.parametrize(
    ("change", "unit"),
    [
        ({"x": B["x"] + 1e6}, 1),
        ({"x": B["x"] + 1e6 * B["set"]}, 1),
        ({"x": B["x"] * 1e-8}, 1e8),
        ({"x": B["x"] * 1e12}, 1e-12),
        ({"offset": -800.0}, 1),
        ({"offset": 800.0 * B["set"]}, 1),
    ],
    ids=["shifted", "shifted by set", "tiny", "vast", "offset", "offset by set"],
)
def test_scale(build, change, unit):
    model = build(B.assign(**change))
    close(estimates(model) / unit, LN3)
    close(model.fit().se / unit, SE)
    close(model.fit().loglik, 3 * np.log(0.75) + np.log(0.25))


@every_model
def test_an_offset_that_the_coefficient_must_undo(build):
    close(build(B.assign(offset=30 * B["x"])).fit().coef, LN3 - 30)


@every_model
def test_overshoot(build):
    row = np.arange(200)
    frame = pd.DataFrame({"set": row // 100, "case": np.isin(row, [0, 101]), "x": row % 100 == 0})
    close(build(frame).fit().coef, np.log(99))
    close(estimates(build(twice(frame))), np.log(99))


@every_model
def test_separation(build):
    model = build(B[:6])
    with pytest.warns(klncc.ConvergenceWarning, match="separation.*'x'"):
        fit = model.fit()
    assert not fit.converged
    close(fit.tests()["statistic"]["likelihood ratio"], 4.158883, 1e-6)
    close(fit.conf_int(method="profile"), [[0.108764, np.inf]], 1e-6)
    with pytest.warns(klncc.ConvergenceWarning, match="separation.*'x'"):
        assert list(model.fit_path(lam=[0.1, 0]).grid["converged"]) == [True, False]


@every_model
def test_separation_in_cross_validation(build):
    model = build(B[:6])
    with pytest.raises(klncc.DataError, match="separation"):
        model.fit_cv(lam=[0], folds=3, repeats=1)


@every_model
def test_firth_under_separation(build):
    close(build(B[:6]).fit(firth=True).coef, np.log(7))


@every_model
def test_weights(build):
    model = build(B.assign(weights=2))
    close(estimates(model), LN3)
    close(model.fit().se, 0.81649658)


def test_weights_that_differ_within_a_set():
    with pytest.raises(klncc.DataError, match="weights"):
        matched_arrays(B.assign(weights=np.arange(1, 9)))


@pytest.mark.parametrize(
    ("build", "ties", "expected"),
    [
        (matched_arrays, "exact", 0.549306),
        *((build, "efron", 0.458145) for build in (matched_arrays, cox_arrays)),
        *((build, "breslow", 0.405465) for build in (matched_arrays, cox_arrays)),
    ],
)
def test_several_cases(build, ties, expected):
    frame = pd.DataFrame({"set": 1, "case": [1, 1, 0, 0, 0], "x": [1, 0, 1, 0, 0]})
    close(build(frame, ties=ties).fit().coef, expected, 1e-6)
    close(estimates(build(twice(frame), ties=ties)), expected, 1e-6)


def test_a_huge_set():
    from scipy.stats.contingency import odds_ratio

    case = np.repeat([1, 0], 2000)
    x = np.repeat([1, 0, 1, 0], [1200, 800, 900, 1100])
    fit = klncc.ConditionalLogit(x[:, None], case, np.zeros(4000)).fit()
    assert fit.loglik_null == pytest.approx(-2768.21584, abs=1e-5)
    close(np.exp(fit.coef), odds_ratio([[1200, 800], [900, 1100]]).statistic)


def cohort(time, event, x, **others):
    return Data(
        pd.DataFrame({"x": x}), np.array(event), time=np.array(time), ties="efron", **others
    )


def test_times_that_differ_by_rounding_are_tied():
    rest = {"event": [1, 1, 1, 0], "x": [1.0, 0, 1, 0]}
    fit = model_of(cohort([0.1 + 0.2, 0.3, 1, 1], **rest)).fit()
    close(fit.coef, cohort([0.3, 0.3, 1, 1], **rest).estimate())


def test_entry_at_exit_names_the_row():
    X = pd.DataFrame({"x": [1, 0, 1]}, index=["ann", "bo", "cy"])
    with pytest.raises(klncc.DataError, match="bo"):
        klncc.CoxModel(X, [1, 2, 3], [1, 1, 0], entry=[0, 2, 0])


def test_a_row_that_enters_at_an_event_is_not_at_risk_for_it():
    """B's pairs follow one another, each entering when the last has its event."""
    model = klncc.CoxModel(B[["x"]], B["set"], B["case"], entry=B["set"] - 1)
    close(estimates(model), LN3)
    close(model.fit().se, SE)


@pytest.mark.parametrize("risk", [40, 600])
@pytest.mark.parametrize("when", [(-1, 0), (4, 5)], ids=["first", "last"])
def test_a_huge_risk_that_leaves_takes_no_digits_with_it(when, risk):
    entry, time = np.r_[B["set"] - 1, when[0]], np.r_[B["set"], when[1]]
    offset = np.r_[np.zeros(8), risk]
    X, event = np.r_[B["x"], 1][:, None], np.r_[B["case"], 1]
    fit = klncc.CoxModel(X, time, event, entry, offset=offset).fit()
    close([fit.coef.iloc[0], fit.se.iloc[0]], [LN3, SE], 1e-9)


@pytest.mark.parametrize("design", ["pairs", "cohort"])
def test_saturation_leaves_the_valid_part_of_a_path(design):
    data = simulate(design, columns=50, rows=20)
    path = model_of(data).fit_path(lam="auto")
    assert len(path) == 100 or "saturated" in path.stopped
    lambdas = path[0].lam * np.logspace(0, -8, 30)
    explicit = model_of(data).fit_path(lam=lambdas)
    for fit in (path[-1], *explicit):
        assert_optimal(fit.coef, objective(data, lam=fit.lam))
    with pytest.warns(klncc.ConvergenceWarning, match="2 of 3 points"):
        assert "penalty" in model_of(data).fit_path(lam=[0.1, 0.01, 0]).stopped


def test_sampling_a_short_set():
    frame = pd.DataFrame({"time": [1, 2, 3], "event": [1, 1, 0]})
    with pytest.warns(klncc.DataWarning, match="1"):
        sample = klncc.sample_ncc(frame, time="time", event="event", controls=2, seed=0)
    assert sample.groupby("set")["cohort_row"].agg(set).tolist() == [{0, 1, 2}, {1, 2}]


@pytest.mark.parametrize("verb", ["fit", "fit_path", "fit_cv", "compare"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, value) for name in ("eta", "lam", "tau", "alpha") for value in (-1, np.nan, "1")),
        ("lam", np.inf),
        ("lam", []),
        ("tau", 1.1),
        ("alpha", 1.1),
        ("tol", 0),
        ("standardize", "no"),
        ("penalty_factor", [1, 1]),
        ("penalty_factor", [-1]),
        ("penalty_factor", {"y": 1}),
        ("penalty_groups", [0, 1]),
        ("penalty_groups", "term"),
    ],
)
def test_bad_settings_name_the_argument(verb, name, value):
    lenders = {"external": klncc.External({"x": 1}), "sources": [cox_arrays(B)]}
    with pytest.raises(klncc.DataError, match=name):
        getattr(matched_arrays(B), verb)(**{**lenders, "eta": 1, "tau": 0, name: value})


@every_model
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [np.inf, *B["x"][1:]]}, "'x'.*infinite"),
        ({"case": 0}, "no (cases|events)"),
        ({"weights": -1}, "weights"),
        ({"offset": np.inf}, "offset"),
    ],
)
def test_bad_data_names_the_argument(build, change, message):
    with pytest.raises(klncc.DataError, match=message):
        build(B.assign(**change))


def test_sets_of_one_row_throughout():
    with pytest.raises(klncc.DataError, match="nothing to compare"):
        matched_arrays(B.assign(set=np.arange(8)))


def test_wrong_lengths():
    with pytest.raises(klncc.DataError, match="sets"):
        klncc.ConditionalLogit(B[["x"]], B["case"], [1, 1])
    with pytest.raises(klncc.DataError, match="time"):
        klncc.CoxModel(B[["x"]], [1, 2], B["case"])


@pytest.mark.parametrize("design", ["cohort", "efron", "breslow", "sets-efron"])
def test_the_size_of_the_weights_does_not_end_a_path(design):
    data = simulate(design)
    weights = np.ones(len(data.event)) if data.weights is None else data.weights
    paths = [model_of(data, weights=weights * k).fit_path(lam="auto") for k in (1, 1e-4, 1e4)]
    assert [len(path) for path in paths] == [100] * 3
    close(paths[1].coef, paths[0].coef, 1e-5)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("weight", [1e-3, 1, 50])
def test_a_cohorts_path_ends_at_a_hundredth_of_its_deviance(weight, ties):
    time = np.repeat(np.arange(1, 4), 5)
    X = pd.DataFrame({"x": 1.0 * (time == 1), "y": 1.0 * (time == 2)})
    data = Data(X, np.ones(15, int), time=time, weights=np.full(15, weight), ties=ties)
    path, perfect = model_of(data).fit_path(lam="auto"), data.loglik(np.array([80.0, 40.0]))
    left = (perfect - path.grid["loglik"].to_numpy()) / (perfect - data.loglik(np.zeros(2)))
    assert left[-1] < 0.01 <= left[-2]
