"""id=: no fold is fitted on a person whom it is scored on."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import klncc
from klncc import DataError

RNG = np.random.default_rng(0)
COHORT = pd.DataFrame({"time": RNG.exponential(size=200), "event": RNG.random(200) < 0.4})
COHORT["x"] = RNG.normal(size=200)
COHORT.loc[COHORT["time"].nlargest(3).index, "event"] = False
SAMPLE = klncc.sample_ncc(COHORT, time="time", event="event", controls=2, seed=0)
SPLIT = pd.concat(
    [
        COHORT.assign(start=0.0, time=COHORT["time"] / 2, event=False),
        COHORT.assign(start=COHORT["time"] / 2),
    ]
).reset_index(names="id")
COX = "Surv(start, time, event) ~ x"


def matched(sample=SAMPLE, **columns):
    return klncc.ConditionalLogit.from_formula("case ~ x + strata(set)", sample, **columns)


def test_a_training_fold_has_no_row_of_a_held_out_person():
    fold, total = SAMPLE["set"] % 4, 0.0
    for k in range(4):
        held_out = SAMPLE[fold == k]
        training = SAMPLE[~SAMPLE["cohort_row"].isin(held_out["cohort_row"])]
        total -= 2 * matched(training).fit().score(matched(held_out))["loglik"]
    arrays = klncc.ConditionalLogit(
        SAMPLE[["x"]], SAMPLE["case"], SAMPLE["set"], id=SAMPLE["cohort_row"]
    )
    found, ignored = (
        [
            model.fit_cv(lam=[0, 1], folds=fold).scores.set_index("lam").loc[0, "score"]
            for model in models
        ]
        for models in ((matched(), arrays), (matched(id=None),))
    )
    assert_allclose(found, total / SAMPLE["case"].sum())
    assert abs(ignored[0] - found[0]) > 1e-4


def test_id_changes_no_matched_fit():
    assert_allclose(matched().fit().se, matched(id=None).fit().se)


def test_a_sample_gives_its_own_columns_only_for_its_own_sets():
    assert matched().fit().predict_risk({"x": [0.0]}, 1.0).notna().all(axis=None)
    pooled = SAMPLE.assign(pair=SAMPLE["set"] // 2)
    fit = klncc.ConditionalLogit.from_formula("case ~ x + strata(pair)", pooled).fit()
    assert "odds ratio" in fit.summary()


def test_whole_risk_sets_leave_nobody_to_fit_on():
    dense = klncc.sample_ncc(COHORT, time="time", event="event", controls="all")
    with pytest.raises(DataError, match="nobody is left"):
        matched(dense).fit_cv(lam="auto")


def test_a_cohorts_folds_keep_a_persons_rows_together():
    model = klncc.CoxModel.from_formula(COX, SPLIT, id="id")
    folds = model.fit_cv(lam="auto", repeats=1).folds
    assert (folds.groupby(SPLIT["id"]).nunique() == 1).all(axis=None)
    assert_allclose(model.fit().se, klncc.CoxModel.from_formula(COX, SPLIT).fit().se)
    with pytest.raises(DataError, match="splits the person"):
        model.fit_cv(lam="auto", folds=np.arange(len(SPLIT)) % 3)
    with pytest.raises(DataError, match="several clusters"):
        klncc.CoxModel.from_formula(COX, SPLIT, id="id", cluster=np.arange(len(SPLIT)) % 3)
