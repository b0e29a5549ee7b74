import numpy as np
import pandas as pd
import pytest

import klncc
from klncc.datasets import simulate_cohort, simulate_matched

COEF = np.r_[1.0, np.zeros(29), -1.0, np.zeros(29)]


def model(design="sets"):
    if design == "cohort":
        cohort = simulate_cohort(400, coef=COEF, seed=1)
        return klncc.CoxModel(cohort.X, cohort.time, cohort.event)
    study = simulate_matched(200, coef=COEF, seed=1)
    return klncc.ConditionalLogit(study.X, study.case, study.sets)


@pytest.mark.parametrize("design", ["sets", "cohort"])
def test_it_finds_the_true_columns_within_its_bound(design):
    result = model(design).select_stable(pairs=20)
    assert result.selected == ["x0", "x30"]
    # q = ⌊√(1 × (2 × 0.75 − 1) × 60)⌋, and the bound is q² / 30.
    assert (result.per_sample, result.bound) == (5, pytest.approx(25 / 30))
    assert result.probability.sum() <= 5
    assert (result.paths.diff().dropna() >= 0).all(axis=None)
    assert 0.3 < result.coef["x0"] < 1.1
    assert -1.1 < result.coef["x30"] < -0.3


def test_the_two_halves_of_a_pair_share_no_set():
    """A column that varies in one set alone can be selected in only one half of each pair."""
    study = simulate_matched(12, controls=30, coef=np.zeros(3), seed=2)
    marker = (study.sets == 0) * study.case
    rare = klncc.ConditionalLogit(np.c_[marker, study.X], study.case, study.sets)
    result = rare.select_stable(pairs=10, false_selections=50, penalty_factor={"x0": 0.2})
    assert result.probability["x0"] == 0.5


def test_groups_are_selected_whole_and_threads_change_nothing():
    options = {"pairs": 6, "penalty_groups": np.arange(60) // 3, "penalty_factor": {"x59": 0}}
    result = model().select_stable(**options)
    assert result.selected == ["x0", "x1", "x2", "x30", "x31", "x32"]
    pd.testing.assert_frame_equal(model().select_stable(**options, n_jobs=2).paths, result.paths)


def test_tasks_select_together():
    result = klncc.MultiTask({"a": model(), "b": model("cohort")}).select_stable(pairs=6)
    assert result.selected == [("a", "x0"), ("a", "x30"), ("b", "x0"), ("b", "x30")]


@pytest.mark.parametrize("options", [{"threshold": 0.5}, {"pairs": 0}, {"lam": 1}, {"alpha": 0}])
def test_bad_settings_are_named(options):
    with pytest.raises(klncc.DataError, match=next(iter(options))):
        model().select_stable(**options)


def test_no_bound_is_claimed_that_a_lender_can_break():
    wrong = klncc.External(dict.fromkeys(model().columns, 0.0) | {"x20": 0.8})
    result = model().select_stable(external=wrong, eta=1, pairs=10)
    assert "x20" in result.selected
    assert np.isnan(result.bound)
    assert "no bound" in result.summary()


def test_separated_halves_do_not_enter_the_coefficients():
    """Of 8 pairs that differ in x0, 2 go against it, so some halves have none that do."""
    study = simulate_matched(80, controls=1, coef=[0.8, 0, 0], seed=1)
    exposed = (study.sets < 8) & (study.case == (study.sets >= 2))
    pairs = klncc.ConditionalLogit(np.c_[exposed, study.X], study.case, study.sets)
    coef = pairs.select_stable(penalty_factor={"x0": 0}).coef["x0"]
    assert 0 < coef < np.log(6) + 0.5


def test_the_summary_lists_tied_columns_in_their_own_order():
    study = klncc.datasets.simulate_matched(200, coef=[1.5] + [0] * 39, seed=1)
    result = klncc.ConditionalLogit(study.X, study.case, study.sets).select_stable(pairs=2)
    shown = [line.split()[0] for line in str(result.summary()).splitlines() if line[:1] == "x"]
    probability = result.probability
    assert probability[shown].nunique() < len(shown)
    assert shown == sorted(probability.index, key=lambda name: -probability[name])[: len(shown)]
