"""Untidy rows, labels, names and values, in every model and verb."""

import numpy as np
import pandas as pd
import pytest

import klncc
from tests.hard_inputs.pairs import FORMULAS, LN3, MODELS, SE, B, estimates, plus
from tests.studies import close

every_model = pytest.mark.parametrize("build", MODELS)
every_formula = pytest.mark.parametrize("build", FORMULAS)
ORDER = [5, 1, 7, 3, 4, 0, 6, 2]
STAGED = pd.DataFrame(
    {
        "set": np.repeat(np.arange(30), 3),
        "case": [1, 0, 0] * 30,
        "Age": np.random.default_rng(0).integers(1, 9, 90),
        "stage": np.random.default_rng(1).integers(1, 4, 90),
    }
)


def assert_is_b(model):
    close(estimates(model), LN3)
    close(model.fit().se, SE)


@every_model
@pytest.mark.parametrize("index", [ORDER, [0] * 8, list("hgfeabcd")])
def test_row_order(build, index):
    frame = B.iloc[ORDER].set_axis(index)
    model = build(frame)
    assert_is_b(model)
    fit = model.fit()
    assert list(fit.predict().index) == list(fit.residuals().index) == index
    close(fit.predict(), LN3 * frame["x"])
    close(fit.residuals(), frame["case"] - 0.25 - frame["x"] / 2)


@every_model
@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", "10", "9"],
        pd.Categorical(list("dcba"), list("abcdxyz")),
        pd.date_range("2020-01-01", periods=4),
        2**53 + np.arange(4),
        np.uint64(2**63) + np.arange(4, dtype=np.uint64),
        pd.array(2**53 + np.arange(4), "Int64"),
        [10**30 + k for k in range(4)],
        [0.1, 0.2, 0.3, 0.30000000000001],
    ],
    ids=["text", "categories", "dates", "int64", "uint64", "nullable", "vast", "floats"],
)
def test_set_labels(build, labels):
    assert_is_b(build(B.assign(set=pd.Series(labels).repeat(2).array)))


@every_model
@pytest.mark.parametrize("empty", [np.nan, None, pd.NA, "", " "])
def test_a_missing_label_is_no_set(build, empty):
    frame = plus(B, case=[1, 0], x=[0, 1])
    frame["set"] = pd.Series([*"aabbccdd", empty, empty], dtype=object)
    with pytest.warns(klncc.DataWarning, match="2 of 10"):
        model = build(frame, missing="drop")
    assert_is_b(model)


@every_model
@pytest.mark.parametrize("dtype", ["float64", "Float64", "Int64", "object"])
def test_missing_values(build, dtype):
    frame = plus(B, set=[5, 5, np.nan], case=[1, 0, np.nan], x=[np.nan, 1, np.nan])
    with pytest.warns(klncc.DataWarning, match="2 of 11"):
        model = build(frame.astype(dtype), missing="drop")
    assert_is_b(model)
    assert "2 rows dropped" in model.fit().summary()
    assert list(model.fit().predict().index) == [*range(8), 9]
    with pytest.raises(klncc.DataError, match="'x' is missing"):
        build(frame[:10].astype(dtype), missing="raise")


@every_model
def test_sets_with_no_contrast(build):
    model = build(plus(B, set=[5, 5, 6, 6, 7], case=[0, 0, 1, 1, 1], x=[0, 1, 1, 1, 1]))
    assert_is_b(model)
    if isinstance(model, klncc.ConditionalLogit):
        assert "3 sets have no contrast" in model.fit().summary()
        assert "1 with no case, 2 with no control" in model.fit().summary()


def test_an_exact_set_of_cases_alone_adds_nothing_whatever_it_holds():
    assert_is_b(MODELS[0](plus(B, set=[6, 6], case=[1, 1], x=[0, 1])))


@every_model
@pytest.mark.parametrize("dtype", [bool, float, "Int8", "boolean", object, "category"])
def test_outcome_codings(build, dtype):
    assert_is_b(build(B.astype({"case": dtype})))


@every_model
@pytest.mark.parametrize(
    ("values", "message"), [([2, 1], "1.*2.*=="), (["ill", "well"], "'ill'.*'well'.*==")]
)
def test_outcomes_that_do_not_say_which_is_the_case(build, values, message):
    with pytest.raises(klncc.DataError, match=message):
        build(B.assign(case=values * 4))


def test_an_outcome_can_be_a_comparison():
    frame = B.assign(status=B["case"] + 1, t=1)
    assert_is_b(klncc.ConditionalLogit.from_formula("(status == 2) ~ x + strata(set)", frame))
    assert_is_b(klncc.CoxModel.from_formula("Surv(t, status == 2) ~ x + strata(set)", frame))


@every_model
@pytest.mark.parametrize(
    ("values", "shown"), [(["1,5", "2,5"] * 4, "1,5"), ([*"1234567", "<0.1"], "<0.1")]
)
def test_numbers_held_as_text(build, values, shown):
    with pytest.raises(klncc.DataError, match=f"dose.*{shown}"):
        build(B.assign(dose=values))


@every_formula
def test_levels_typed_two_ways(build):
    with pytest.raises(klncc.DataError, match=r"'Yes'.*'yes '"):
        build(B.assign(x=["Yes", "No", "yes ", "No", "Yes", "No", "No", "Yes"]))


@every_formula
@pytest.mark.parametrize(
    ("terms", "by_hand"),
    [
        ("I(Age^2)", lambda a, s: [a * a]),
        ("factor(stage)", lambda a, s: [s == 2, s == 3]),
        ("Age*stage", lambda a, s: [a, s, a * s]),
        ("(Age + stage)^2", lambda a, s: [a, s, a * s]),
    ],
)
def test_rs_formula_habits(build, terms, by_hand):
    X = np.column_stack(by_hand(STAGED["Age"], STAGED["stage"]))
    expected = klncc.ConditionalLogit(X, STAGED["case"], STAGED["set"]).fit().coef
    close(build(STAGED, terms).fit().coef, expected)


@every_formula
@pytest.mark.parametrize("name", ["body mass", "ph.ecog", "âge", "lambda"])
def test_column_names(build, name):
    frame = B.rename(columns={"x": name})
    model = build(frame, f"`{name}`" if " " in name else name)
    assert_is_b(model)
    fit = model.fit(external=klncc.External({name: 2}), eta=np.inf, penalty_factor={name: 0}, lam=1)
    close(fit.predict(frame), 2 * B["x"], 1e-6)


@every_formula
@pytest.mark.parametrize("level", ["stage{}", "factor(stage){}", "C(stage)[T.{}]"])
def test_names_in_another_order_and_spelling(build, level):
    coef = {level.format(3): 0.3, "age": 0.1, level.format(2): 0.2}
    fit = build(STAGED, "Age + C(stage)").fit(external=klncc.External(coef), eta=np.inf)
    close(fit.coef, [0.1, 0.2, 0.3])


@every_model
def test_a_name_that_fits_two_columns_lists_them(build):
    model = build(STAGED.rename(columns={"stage": "AGE"}))
    with pytest.raises(klncc.DataError, match=r"'Age'.*'AGE'"):
        model.fit(external=klncc.External({"age": 1}), eta=1)


@every_model
def test_a_score_is_matched_by_index_also_after_rows_were_dropped(build):
    frame = plus(B, set=[1], case=[0], x=[np.nan]).set_axis(list("abcdefghi")).iloc[[8, *ORDER]]
    with pytest.warns(klncc.DataWarning):
        model = build(frame, missing="drop")
    for score in (2 * frame["x"].sort_index(), 2 * frame["x"].to_numpy()):
        close(model.fit(external=klncc.External(score=score, covers="all"), eta=np.inf).coef, 2)


@every_formula
def test_new_data_has_the_training_coding(build):
    fit = build(STAGED, "C(stage)").fit()
    close(fit.predict(pd.DataFrame({"stage": [3, 3.0]})), fit.coef.iloc[1])
    with pytest.raises(klncc.DataError, match="4"):
        fit.predict(pd.DataFrame({"stage": [1, 4]}))


@every_model
def test_probabilities_for_a_new_pair(build):
    new = pd.DataFrame({"x": [1, 0]})
    close(build(B).fit().predict(new, "probability", sets=["z", "z"]), [0.75, 0.25])


@every_formula
@pytest.mark.parametrize("lam", [0, "auto"])
def test_a_rare_level_that_a_training_fold_lacks(build, lam):
    frame = STAGED.assign(stage=STAGED["stage"].mask(STAGED.index.isin([0, 4]), 4))
    options = {"external": klncc.External({"Age": 0.1}), "eta": [0, 1], "lam": lam}
    cv = build(frame, "Age + C(stage)").fit_cv(**options, folds=frame["set"] // 6)
    assert cv.scores["score"].notna().all()
    assert cv.best.converged
