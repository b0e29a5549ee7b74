import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_val_score,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import klncc
from klncc.sklearn import ConditionalLogitEstimator, CoxEstimator

INFERT, GBSG = klncc.datasets.load_infert(), klncc.datasets.load_gbsg()
X, CASE, SETS = INFERT[["induced", "spontaneous"]], INFERT["case"], INFERT["stratum"]
PUBLISHED = klncc.External({"spontaneous": 1.2, "induced": 0.4})


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_the_published_values_through_a_clone():
    fitted = clone(ConditionalLogitEstimator(external=PUBLISHED, eta=1)).fit(X, CASE, SETS)
    assert_allclose(fitted.coef_, [0.83596986, 1.52044136], atol=1e-7)
    assert_allclose(fitted.predict(X), X @ fitted.coef_)


def test_every_form_of_a_survival_outcome():
    x = GBSG[["hormon", "grade"]].assign(nodes=np.log(GBSG["nodes"]))
    external = klncc.External({"hormon": -0.3, "grade": 0.3, "nodes": 0.45})
    estimator = CoxEstimator(external=external, eta=1, ties="breslow")
    time, event = GBSG["rfstime"], GBSG["status"]
    for y in (
        GBSG[["rfstime", "status"]],
        np.column_stack([0 * time, time, event]),
        np.rec.fromarrays([event == 1, time]),
        np.rec.fromarrays([time, event == 1]),
    ):
        assert_allclose(estimator.fit(x, y).coef_, [-0.33694021, 0.33727619, 0.49024698], atol=1e-7)
    with pytest.raises(klncc.DataError, match=r"\(time, event\)"):
        estimator.fit(x, time)


def test_a_search_over_a_pipeline_scores_each_fold_by_its_own_sets(routing):
    pipeline = make_pipeline(FunctionTransformer(), ConditionalLogitEstimator(external=PUBLISHED))
    grid = {"conditionallogitestimator__eta": [1, np.inf]}
    search = GridSearchCV(pipeline, grid, cv=GroupKFold(3), error_score="raise")
    search.fit(X, CASE, sets=SETS, groups=SETS)
    risk = np.exp(X @ [0.4, 1.2])
    deviance = -2 * np.log(risk / risk.groupby(SETS).transform("sum")).where(CASE == 1)
    for k, (_, test) in enumerate(GroupKFold(3).split(X, CASE, SETS)):
        assert_allclose(search.cv_results_[f"split{k}_test_score"][1], -deviance.iloc[test].mean())


def test_strata_and_weights_are_routed(routing):
    x, y = GBSG[["age", "nodes"]], GBSG[["rfstime", "status"]]
    weight, scaler = 1 + GBSG["hormon"], StandardScaler().set_fit_request(sample_weight=False)
    last = CoxEstimator(criterion="concordance").set_fit_request(sample_weight=True)
    pipeline = make_pipeline(scaler, last).fit(x, y, strata=GBSG["meno"], sample_weight=weight)
    direct = klncc.CoxModel(x, y["rfstime"], y["status"], strata=GBSG["meno"], weights=weight)
    assert_allclose(last.coef_ / scaler.scale_, direct.fit().coef)
    assert (cross_val_score(pipeline, x, y, cv=3, params={"strata": GBSG["meno"]}) > 0.55).all()


def test_sources_and_a_score_survive_folds(routing):
    other = klncc.ConditionalLogit(X.assign(age=np.arange(248) % 7), CASE, SETS)
    by_score = klncc.External(score=X @ [0.4, 1.2], covers="all")
    scores = [
        cross_val_score(
            ConditionalLogitEstimator(external=external, eta=1, sources=[other], tau=0.5),
            X,
            CASE,
            cv=GroupKFold(3),
            params={"sets": SETS, "groups": SETS},
            error_score="raise",
        )
        for external in (PUBLISHED, by_score)
    ]
    assert_allclose(*scores)


def test_rows_line_up_by_position():
    fitted = ConditionalLogitEstimator().fit(X, pd.Series(CASE.to_numpy(), CASE.index[::-1]), SETS)
    assert_allclose(fitted.coef_, [1.40901163, 1.98587552], atol=1e-7)


def test_forgotten_sets_are_an_error():
    with pytest.raises(klncc.DataError, match="enable_metadata_routing"):
        ConditionalLogitEstimator().fit(X, CASE)


PAIRS = INFERT[["case", "stratum"]]


@pytest.mark.parametrize(
    "y",
    [
        PAIRS,
        PAIRS.to_numpy(),
        PAIRS.to_records(index=False),
        pd.DataFrame({"case": CASE == 1, "set": "set " + SETS.astype(str)}),
        pd.DataFrame({"case": CASE.astype(float), "set": SETS + 2**60}),
    ],
)
def test_a_plain_search_takes_the_sets_from_y(y):
    pipeline = make_pipeline(FunctionTransformer(), ConditionalLogitEstimator(external=PUBLISHED))
    grid = {"conditionallogitestimator__eta": [1, np.inf]}
    search = GridSearchCV(pipeline, grid, cv=GroupKFold(3), return_train_score=True)
    search.fit(X, y, groups=SETS)
    risk = np.exp(X @ [0.4, 1.2])
    deviance = -2 * np.log(risk / risk.groupby(SETS).transform("sum")).where(CASE == 1)
    for k, split in enumerate(GroupKFold(3).split(X, CASE, SETS)):
        for name, rows in zip(("train", "test"), split, strict=True):
            score = search.cv_results_[f"split{k}_{name}_score"][1]
            assert_allclose(score, -deviance.iloc[rows].mean())


# With warnings as errors, scikit-learn's own warning of a failed score would stop the search.
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("estimator", "y", "metadata", "message"),
    [
        (ConditionalLogitEstimator(), CASE, "sets", r"\(case, set\)"),
        (CoxEstimator(), INFERT[["age", "case"]], "strata", "needs strata"),
    ],
)
def test_a_search_that_cannot_score_stops(estimator, y, metadata, message, piped):
    prefix = f"{type(estimator).__name__.lower()}__" if piped else ""
    estimator = make_pipeline(FunctionTransformer(), estimator) if piped else estimator
    params = {prefix + metadata: SETS}
    search = GridSearchCV(estimator, {f"{prefix}lam": [1, 0]}, cv=GroupKFold(3))
    with pytest.raises(ValueError, match=message):
        search.fit(X, y, groups=SETS, **params)
    with pytest.raises(ValueError, match=message):
        cross_val_score(estimator, X, y, groups=SETS, cv=GroupKFold(3), params=params)


@pytest.mark.filterwarnings("ignore")
def test_a_fold_with_no_events_stops_a_search():
    data = GBSG.sort_values("status")
    with pytest.raises(ValueError, match="DataError"):
        GridSearchCV(CoxEstimator(), {"lam": [1, 0]}).fit(
            data[["age"]], data[["rfstime", "status"]]
        )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("column", ["stratum", "pooled.stratum"])
@pytest.mark.parametrize("cv", [5, KFold(2, shuffle=True, random_state=0)])
def test_a_search_that_cuts_sets_stops(column, cv):
    data = INFERT.sort_values(column)
    search = GridSearchCV(ConditionalLogitEstimator(), {"lam": [1, 0]}, cv=cv)
    with pytest.raises(ValueError, match="cut matched sets"):
        search.fit(data[X.columns], data[["case", column]])
    with (
        sklearn.config_context(enable_metadata_routing=True),
        pytest.raises(ValueError, match="cut matched sets"),
    ):
        search.fit(data[X.columns], data["case"], sets=data[column])


@pytest.mark.filterwarnings("ignore::klncc.DataWarning")
def test_a_split_by_rows_is_refused_but_another_study_may_reuse_labels():
    x_train, x_test, y_train, y_test = train_test_split(X, PAIRS, random_state=0)
    with pytest.raises(klncc.DataError, match="cut matched sets"):
        ConditionalLogitEstimator().fit(x_train, y_train).score(x_test, y_test)
    fitted = ConditionalLogitEstimator().fit(X, PAIRS)
    other = PAIRS[1:]  # its first set has lost its case
    assert fitted.score(X[1:], other) == fitted.score(X[1:], other + np.array([0, 1000]))


def test_sets_are_given_once():
    with pytest.raises(klncc.DataError, match="only the cases"):
        ConditionalLogitEstimator().fit(X, PAIRS, SETS)


# scikit-learn's checks make a plain vector y and no metadata, so these turn that into a study.
class OneSet(ConditionalLogitEstimator):
    def _outcome(self, y, sets):
        y = np.asarray(y, dtype=float)
        return [y > y.min(), np.zeros(len(y))]


class Uncensored(CoxEstimator):
    def _model(self, x, y, groups, **options):
        y = np.asarray(y, dtype=float)
        return super()._model(x, np.column_stack([y + 1, np.ones(len(y))]), groups, **options)


def not_applicable(estimator):
    checks = {}
    if isinstance(estimator, OneSet):
        for name in (
            "_equivalence_on_dense_data",
            "_equivalence_on_sparse_data",
            "s_not_overwritten",
        ):
            checks[f"check_sample_weight{name}"] = "weights belong to whole sets"
    return checks


@pytest.mark.filterwarnings("ignore::klncc.DataWarning")
@parametrize_with_checks(
    [kind(lam=0.1, alpha=0.5, ties="breslow", tol=1e-11) for kind in (OneSet, Uncensored)],
    expected_failed_checks=not_applicable,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_stratified_fit_is_not_scored_without_its_strata():
    cohort = klncc.datasets.simulate_cohort(100, strata=2, columns=2, seed=1)
    y = np.c_[cohort.time, cohort.event]
    estimator = CoxEstimator().fit(cohort.X, y, strata=cohort.strata)
    with pytest.raises(klncc.DataError, match="needs strata"):
        estimator.score(cohort.X, y)
