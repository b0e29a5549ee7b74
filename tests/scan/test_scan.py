"""A scan gives each marker what a fit of its own gives. Those are compared with R elsewhere."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2, false_discovery_control

import klncc
from klncc._fitting import scan as scanning
from tests.studies import (
    DESIGNS,
    close,
    model_of,
    only,
    simulate,
    take,
    with_columns,
    without_entry,
)


@pytest.fixture
def solved(monkeypatch):
    """The markers that the core left for the solver."""
    calls, solve = [], scanning._solve
    monkeypatch.setattr(scanning, "_solve", lambda *given: calls.append(given) or solve(*given))
    return calls


@pytest.fixture(params=["core", "solver"])
def route(request, monkeypatch, solved):
    """Either the core fits every marker, or the solver does."""
    scan = scanning._core.scan

    def give_up(*given):
        *found, status = scan(*given)
        return *(values * np.nan for values in found[:3]), *found[3:], np.full_like(status, 2)

    if request.param == "solver":
        monkeypatch.setattr(scanning._core, "scan", give_up)
    yield
    assert bool(solved) == (request.param == "solver")


def markers_for(data, missing, count=6):
    """Normal, skewed, binary, related to the outcome, related to a covariate, and far from zero."""
    rng = np.random.default_rng(5)
    z = rng.normal(size=(len(data.event), count))
    z[:, 1], z[:, 2], z[:, 5] = np.exp(z[:, 1]), z[:, 2] > 0.3, 1e6 + 1e3 * z[:, 5]
    z[:, 3] += 0.8 * data.event
    z[:, 4] += 3 * data.X["x0"]
    z[:, 1:][rng.random((len(z), count - 1)) < missing] = np.nan
    return z


def alone(data, marker, cluster=None):
    """The fits without and with the marker on its rows, and the data of the second."""
    rows = np.flatnonzero(~np.isnan(marker))
    small = take(data, rows)
    large = with_columns(small, marker=marker[rows])
    options = {} if cluster is None else {"cluster": cluster[rows]}
    return model_of(small, **options).fit(), model_of(large, **options).fit(), large


def assert_like_fits(table, data, markers, cluster=None):
    for row, marker in zip(table.itertuples(), markers.T, strict=True):
        small, large, _ = alone(data, marker, cluster)
        estimate, se = large.coef["marker"], large.se["marker"]
        ratio = table.attrs["test"] == "lr"
        statistic = 2 * (large.loglik - small.loglik) if ratio else (estimate / se) ** 2
        close([row.estimate / se, row.se / se], [estimate / se, 1], 1e-6)
        close([row.statistic, row.p_value], [statistic, chi2.sf(statistic, 1)], 1e-6)
        assert (row.rows, row.status) == (np.count_nonzero(~np.isnan(marker)), "ok")


def clusters_of(data):
    return np.arange(len(data.event)) % 40 if data.time is not None else data.strata // 2


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("design", DESIGNS)
def test_each_marker_gets_its_own_fit(design, missing, route):
    data = simulate(design, rows=300)
    markers = markers_for(data, missing)
    for test in ("lr", "wald"):
        table = model_of(data).scan(markers, test=test)
        assert table.attrs["test"] == test
        assert_like_fits(table, data, markers)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("design", DESIGNS)
def test_clusters_give_robust_wald_tests(design, missing, route):
    data = simulate(design, rows=300)
    markers, cluster = markers_for(data, missing), clusters_of(data)
    table = model_of(data, cluster=cluster).scan(markers)
    assert table.attrs["test"] == "wald"
    assert_like_fits(table, data, markers, cluster)


@pytest.mark.parametrize("scale", [1e-6 / 3, 1 / 3, 1e6 / 3])
@pytest.mark.parametrize("design", ["exact", "efron"])
def test_sampling_weights_of_any_size_give_robust_wald_tests(design, scale, solved):
    data = simulate(design, rows=300)
    data = replace(data, weights=data.weights * scale)
    markers = markers_for(data, 0.1)
    assert_like_fits(model_of(data).scan(markers), data, markers)
    assert not solved


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_score_test_is_the_references(design, missing, route):
    data = simulate(design, rows=200)
    markers = markers_for(data, missing)
    table = model_of(data).scan(markers, test="score")
    for row, marker in zip(table.itertuples(), markers.T, strict=True):
        small, _, large = alone(data, marker - np.nanmean(marker))
        null = np.r_[small.coef, 0]
        variance = np.linalg.inv(large.information(null))[-1, -1]
        z = large.score(null)[-1] * np.sqrt(variance)
        close([row.estimate / row.se, row.se**2 / variance, row.statistic], [z, 1, z**2], 1e-6)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("design", ["sets", "sets-efron", 3, 40, 2000])
def test_score_tests_of_several_panels_of_markers(design, order, solved):
    data = (
        without_entry(1, design)
        if isinstance(design, int)
        else simulate(design, columns=19, rows=700)
    )
    markers = np.random.default_rng(0).normal(5, 1, (700, 1100)).copy(order)
    markers[::9, 500], markers[:, 501] = np.nan, 0.1 * data.strata
    table = model_of(data).scan(markers, test="score")
    assert table.status[501] == "constant"
    assert not solved
    for j in (0, 500, 1023, 1024, 1099):
        small, _, large = alone(data, markers[:, j])
        null = np.r_[small.coef, 0]
        variance = np.linalg.inv(large.information(null))[-1, -1]
        close([table.estimate[j], table.se[j] ** 2], [large.score(null)[-1] * variance, variance])


@pytest.mark.parametrize(("seed", "design", "test"), [(9, "sets", "lr"), (46, "efron", "score")])
def test_fits_that_move_far_in_a_tiny_study_are_as_exact(seed, design, test):
    data, rng = simulate(design, seed, columns=6, rows=40), np.random.default_rng(seed)
    markers = rng.normal(size=(40, 200)) + rng.uniform(0, 2, 200) * data.event[:, None]
    markers[rng.random(markers.shape) < 0.3 * (test == "score")] = np.nan
    table = model_of(data).scan(markers, test=test)
    null = scanning._fit_null(model_of(data)._study)
    for row in table[table.status == "ok"].itertuples():
        _, estimate, variance, _ = scanning._solve(null, markers[:, row.Index], test)
        close([row.estimate / row.se, row.se**2 / variance], [estimate / variance**0.5, 1], 1e-6)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("design", ["sets", "exact", "efron", "breslow"])
def test_the_robust_score_test_is_that_of_the_adjusted_marker(design, missing, route):
    data = simulate(design, rows=200)
    markers, cluster = markers_for(data, missing), clusters_of(data)
    table = model_of(data, cluster=cluster).scan(markers, test="score")
    for statistic, marker in zip(table.statistic, markers.T, strict=True):
        small, _, large = alone(data, marker - np.nanmean(marker))
        adjusted = large.X @ np.linalg.inv(large.information(np.r_[small.coef, 0]))[-1]
        lone = replace(large, X=adjusted.to_frame("x"), offset=small.predict().to_numpy())
        tests = model_of(lone, cluster=cluster[~np.isnan(marker)]).fit().tests()
        close(statistic, tests.statistic["robust score"], 1e-6)


@pytest.mark.parametrize("design", ["sets", "efron"])
def test_a_model_may_be_sparse_or_empty_or_have_aliased_columns(design, solved):
    data = simulate(design, rows=200)
    markers = markers_for(data, 0.1, count=20)
    aliased = with_columns(data, copy=2 * data.X["x0"], same=1.0)
    assert_like_fits(model_of(data, sparse=True).scan(markers), data, markers)
    assert_like_fits(model_of(aliased).scan(markers), data, markers)
    assert_like_fits(model_of(only(data)).scan(markers), only(data), markers)
    assert not solved


@pytest.mark.parametrize("test", ["lr", "score"])
@pytest.mark.parametrize("design", ["sets", "exact", "efron"])
def test_a_separated_covariate_takes_its_rows_out(design, test, solved):
    data = simulate(design, rows=300)
    rare = (np.arange(300) % 15 == 0) & (data.event == 0)
    markers = markers_for(data, 0.1)
    table = model_of(with_columns(data, rare=1.0 * rare)).scan(markers, test=test)
    assert not solved
    expected = model_of(take(data, np.flatnonzero(~rare))).scan(markers[~rare], test=test)
    close(table.iloc[:, :5], expected.iloc[:, :5], 1e-6)


@pytest.mark.filterwarnings("ignore::klncc.DataWarning", "ignore::klncc.ConvergenceWarning")
@pytest.mark.parametrize("seed", [101, 437, 490, 1113])
def test_a_marker_is_ok_only_if_its_own_fit_has_an_error(seed):
    # In so few rows a marker often completes a separation that a covariate began.
    rng, rows = np.random.default_rng(seed), np.arange(12)
    X = np.c_[rng.random(12) < 0.3, rng.normal(size=12)]
    markers = np.c_[np.exp(2 * rng.normal(size=(12, 24))), rng.random((12, 8)) < 0.15]
    outcome = {"time": rows, "event": rng.random(12) < 0.7, "strata": rows % 2}
    outcome["cluster"] = rows // 2 if seed % 2 else None
    table = klncc.CoxModel(X, **outcome).scan(markers)
    errors = [klncc.CoxModel(np.c_[X, marker], **outcome).fit().se.iloc[-1] for marker in markers.T]
    assert (table.status == "ok").tolist() == np.isfinite(errors).tolist()


@pytest.mark.parametrize("design", ["sets", "exact", "efron"])
def test_a_covariate_that_only_the_missing_values_separate(design):
    data = simulate(design, rows=300)
    rare = np.arange(300) % 20 == 0
    markers = markers_for(data, 0)
    markers[rare & (data.event == 1)] = np.nan
    table = model_of(with_columns(data, rare=1.0 * rare)).scan(markers)
    expected = model_of(take(data, np.flatnonzero(~rare))).scan(markers[~rare])
    close(table.iloc[:, :5], expected.iloc[:, :5], 1e-6)


def test_a_separated_row_stays_out_however_far_the_marker_moves_the_others():
    # The first column sets the last row apart. With the marker, the others are separated too.
    X = np.c_[
        [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0],
        [0.63, 1.02, -0.18, -1.59, -1.05, -0.12, 0.95, 0.41, -0.8, -0.58, 3.34, -0.51],
    ]
    marker = np.array([0.29, 0.15, 1.34, 53.3, 3.2, 3.03, 2.57, 7.8, 11.3, 48.4, 91.1, 4.6])
    rows = np.arange(12)
    outcome = {"time": rows + 1, "event": ~np.isin(rows, [3, 7, 10]), "strata": rows // 6}
    outcome["weights"] = [0.5, 2.9, 0.9, 0.7, 1.9, 1.9, 1.2, 2.0, 0.6, 0.5, 1.0, 2.7]
    with pytest.warns(klncc.ConvergenceWarning, match="separation"):
        assert klncc.CoxModel(np.c_[X, marker], **outcome).fit().se.iloc[-1] == np.inf
    assert klncc.CoxModel(X, **outcome).scan(marker).status[0] == "separated"


def test_a_score_test_has_no_answer_if_the_covariates_separate_all_the_markers_rows():
    data = simulate("pairs")
    data = with_columns(data, strong=np.where(data.strata < 40, 100.0, -1.0) * data.event)
    marker = np.where(data.strata < 40, markers_for(data, 0)[:, 0], np.nan)
    assert model_of(data).scan(marker, test="score").status.tolist() == ["collinear"]


@pytest.mark.parametrize("design", ["sets", "exact", "efron"])
def test_awkward_markers_get_a_status_and_spare_their_neighbours(design):
    data = simulate(design, rows=200)
    good, x = markers_for(data, 0)[:, 0], data.X
    carriers = (np.arange(200) % 25 == 0) & (data.event == 0)
    awkward = {
        "same": ("constant", np.full(200, 0.1)),
        "matched on": ("constant", 0.1 * data.strata),
        "same where present": ("constant", np.where(good > 0, 0.1, np.nan)),
        "empty": ("constant", np.full(200, np.nan)),
        "no cases": ("constant", np.where(data.event, np.nan, good)),
        "covariate": ("collinear", x["x1"]),
        "sum": ("collinear", 0.3 * x["x0"] - x["x2"] + 7),
        "sum where present": ("collinear", np.where(good > -1, x["x0"] + x["x3"], np.nan)),
        "log of zero": ("out of range", np.where(carriers, -np.inf, good)),
        "huge": ("out of range", 1e200 * good),
        "tiny": ("out of range", 1e-200 * good),
        "controls only": ("separated", carriers),
        "good": ("ok", good),
    }
    markers = pd.DataFrame({name: values for name, (_, values) in awkward.items()})
    table = model_of(data).scan(markers)
    assert table.status.to_dict() == {name: status for name, (status, _) in awkward.items()}
    assert table.iloc[:-2, :5].isna().all(axis=None)
    assert_like_fits(table.iloc[-1:], data, good[:, None])

    # In the limit the carriers are never the case, as if they were not there.
    gain = (
        model_of(take(data, np.flatnonzero(~carriers))).fit().loglik - model_of(data).fit().loglik
    )
    close(
        table.loc["controls only", ["estimate", "se", "statistic"]],
        [-np.inf, np.inf, 2 * gain],
        1e-6,
    )
    assert np.isnan(model_of(data).scan(markers, test="wald").p_value["controls only"])
    score = model_of(data).scan(markers, test="score")
    assert score.status.to_dict() == table.status.to_dict() | {"controls only": "ok"}
    # Without missing values beside them, they take the one pass.
    complete = markers.dropna(axis=1)
    assert model_of(data).scan(complete, test="score").status.equals(score.status[list(complete)])


@pytest.mark.parametrize("design", ["pairs", "exact", "efron"])
def test_markers_that_are_hard_to_fit_are_still_right(design):
    data = simulate(design, rows=300)
    z = np.random.default_rng(1).normal(size=(300, 24))
    z[:, :4] = np.exp(z[:, :4] * [2, 3, 4, 5])
    z[:, 4:8] += data.event[:, None] * [1, 1.5, 2, 2.5]
    z[:, 8:12] = data.X[["x0"]].to_numpy() + z[:, 8:12] * [1e-1, 1e-2, 1e-3, 1e-4]
    z[:, 12:16] = z[:, 12:16] > 1.4
    z[np.argmin(data.event), 16:20] = [1e2, -1e3, 1e4, -1e6]
    z[:, 20:][np.random.default_rng(2).random((300, 4)) < [0.3, 0.4, 0.5, 0.55]] = np.nan
    assert_like_fits(model_of(data).scan(z), data, z)


def test_a_marker_that_one_cluster_alone_determines_gets_no_robust_test():
    data = simulate("sets", rows=300)
    cluster = data.strata // 8
    markers = np.random.default_rng(0).normal(size=(len(cluster), 16)) * (cluster == 1)[:, None]
    elsewhere = replace(data, X=data.X.mul(cluster != 1, axis=0))
    table = model_of(elsewhere, cluster=cluster).scan(markers + elsewhere.X[["x0"]].to_numpy())
    assert table.p_value.isna().all()


def test_robust_errors_need_enough_clusters():
    data = simulate("efron", rows=300)
    cluster, marker = np.arange(300) % 30, markers_for(data, 0)[:, 0]
    table = model_of(data, cluster=cluster).scan(np.where(cluster < 5, marker, np.nan))
    assert table.status.tolist() == ["too few clusters"]
    with pytest.raises(klncc.DataError, match="there are 5 for 5"):
        model_of(data, cluster=cluster % 5).scan(marker)


def test_per_sd_is_the_scan_of_standardised_markers(route):
    data = simulate("sets", rows=200)
    markers = markers_for(data, 0.2)
    expected = model_of(data).scan(markers / np.nanstd(markers, axis=0, ddof=1))
    close(model_of(data).scan(markers, per_sd=True).iloc[:, :5], expected.iloc[:, :5], 1e-6)


def test_q_values_count_only_the_markers_that_were_tested():
    data = simulate("pairs", rows=200)
    markers = markers_for(data, 0, count=50)
    markers[:, 10:20], markers[:, 20] = 1, markers[:, 0]
    table = model_of(data).scan(markers)
    tested = table[table.status == "ok"]
    assert len(tested) == table.q_value.count() == 40
    close(tested.q_value, false_discovery_control(tested.p_value), 1e-12)


def test_a_model_of_all_the_markers_is_refused():
    data = simulate("pairs", columns=100)
    with pytest.raises(klncc.DataError, match="from the covariates alone"):
        model_of(data).scan(data.X)
