"""`validate`, against a slow reference that compares every pair of people."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit

import klncc
from klncc import DataError, DataWarning, validate
from tests.parent.samples import KNOWN, RELAPSE, SAMPLE, TERMS, WILMS, case_cohort, nested

HORIZON = 6
OUTCOME = {"time": "time", "event": "event"}
MODELS = {"cheap": "cheap", "full": "full"}
RELAPSES = f"Surv(edrel, rel) ~ {TERMS}"


def cohort(people=400, seed=0, noise=0):
    """Times tie, and so do the cheap risks."""
    rng = np.random.default_rng(seed)
    z, x = rng.normal(size=(2, people))
    ends = rng.exponential([[25], [30], [20]], (3, people)) / np.exp([0.6 * (z + x), 0 * z, 0 * z])
    columns = {"time": np.ceil(4 * ends.min(axis=0)) / 4 - 0.1, "z": z, "x": x}
    columns |= {"event": ends.argmin(axis=0) == 0, "died": ends.argmin(axis=0) == 1}
    columns |= {"cheap": expit(0.6 * z.round() - 1.3), "full": expit(0.6 * (z + x) - 1.4)}
    return pd.DataFrame(columns | {f"g{j}": rng.normal(size=people) for j in range(noise)})


def censoring_weights(d):
    ended, uncensored, before = (d.event | d.died).to_numpy(), 1.0, {}
    for moment in sorted(set(d.time[d.time <= HORIZON])):
        before[moment], now = uncensored, (d.time == moment).to_numpy()
        uncensored *= 1 - (now & ~ended).sum() / ((d.time > moment) | now & ~ended).sum()
    return np.where(d.time > HORIZON, 1 / uncensored, ended / d.time.map(before))


def measures(d, name, weights, uncensored):
    risk, y = d[name].to_numpy(), (d.event & (d.time <= HORIZON)).to_numpy()
    v = weights * uncensored
    wins = np.sign(risk[y, None] - risk[~y]) / 2 + 0.5
    return np.array(
        [
            v[y] @ wins @ v[~y] / v[y].sum() / v[~y].sum(),
            np.average((y - risk) ** 2, weights=v),
            np.average(y, weights=v) / np.average(risk, weights=weights),
            np.average((risk >= 0.2) * np.where(y, 1, -0.25), weights=v),
        ]
    )


def influences(d, name):
    uncensored, nudges = censoring_weights(d), 1e-5 * np.eye(len(d))
    moved = [[measures(d, name, 1 + s * nudge, uncensored) for nudge in nudges] for s in (1, -1)]
    return np.subtract(*moved) / 2e-5


@pytest.fixture(scope="module")
def judged():
    d = cohort()
    return d, validate(MODELS, d, HORIZON, **OUTCOME, competing_event="died")


def test_measures_and_errors(judged):
    d, result = judged
    names = ["auc", "brier", "observed_expected"]
    values = {m: measures(d, m, np.ones(len(d)), censoring_weights(d)) for m in MODELS}
    moves = {m: influences(d, m) for m in MODELS}
    benefit = result.net_benefit.query("threshold == 0.2").set_index("model")
    for m in MODELS:
        row, se = result.table.loc[m], np.linalg.norm(moves[m], axis=0)
        assert_allclose([*row[names], benefit.net_benefit[m]], values[m], rtol=1e-12)
        assert_allclose([row[f"{name}_se"] for name in names], se[:3], rtol=1e-6)
        assert_allclose(benefit.upper[m] - benefit.net_benefit[m], 1.959964 * se[3], rtol=1e-6)

    gap, se = (
        values["full"] - values["cheap"],
        np.linalg.norm(moves["full"] - moves["cheap"], axis=0),
    )
    row, gain = result.differences.loc["full"], benefit.loc["full"]
    assert_allclose([row.auc, row.brier, gain.gain], gap[[0, 1, 3]], rtol=1e-10)
    assert_allclose([row.auc_se, row.brier_se], se[:2], rtol=1e-6)
    assert_allclose(gain.gain - gain.gain_lower, 1.959964 * se[3], rtol=1e-6)


def test_curves(judged):
    d, result = judged
    v, y = censoring_weights(d), d.event & (d.time <= HORIZON)
    tenth = pd.qcut(d.full, 10, labels=False)
    calibration = result.calibration.query("model == 'full'")
    assert_allclose(calibration.predicted, d.full.groupby(tenth).mean())
    assert_allclose(calibration.observed, np.bincount(tenth, v * y) / np.bincount(tenth, v))
    assert (calibration.lower <= calibration.observed).all()
    assert (calibration.observed < calibration.upper).all()

    for row in result.roc.query("model == 'cheap'").itertuples():
        positive = d.cheap >= row.threshold
        assert_allclose(row.sensitivity, np.average(positive[y], weights=v[y]), atol=1e-12)
        assert_allclose(row.specificity, np.average(~positive[~y], weights=v[~y]), atol=1e-12)

    benefit, observed = result.net_benefit, np.average(y, weights=v)
    odds = benefit.threshold / (1 - benefit.threshold)
    assert_allclose(benefit.treat_all, observed - (1 - observed) * odds, atol=1e-12)


def test_late_entry_counts_from_entry(judged):
    d, result = judged
    aged = d.assign(entry=50.3 + d.z, time=50.3 + d.z + d.time)
    # Rounding breaks ties between censoring and events, so this cohort has none.
    aged["time"] += 0.01 * ~(d.event | d.died)
    late = validate(MODELS, aged, HORIZON, **OUTCOME, entry="entry", competing_event="died")
    assert_frame_equal(late.table, result.table)


def test_follow_up_that_ends_at_the_horizon():
    d = cohort().assign(
        time=lambda d: d.time.clip(upper=HORIZON), event=lambda d: d.event & (d.time < HORIZON)
    )
    expected = validate(MODELS, cohort(), HORIZON, **OUTCOME).table
    assert_frame_equal(validate(MODELS, d, HORIZON, **OUTCOME).table, expected)


def test_a_sample_of_everyone_is_the_cohort(judged):
    d, result = judged
    d = d.assign(chosen=True, id=d.index)
    design = klncc.CaseCohort(d, d, **OUTCOME, subcohort="chosen", id="id")
    sampled = validate(MODELS, design, HORIZON, competing_event="died")
    for name in ("auc", "brier", "observed_expected"):
        columns = [name, f"{name}_se"]
        assert_frame_equal(sampled.table[columns], result.table[columns], rtol=1e-8)


@pytest.mark.parametrize("design", [nested(), case_cohort()], ids=["nested", "case-cohort"])
def test_a_sample_stands_for_its_cohort(design):
    published = klncc.CoxModel.from_formula(RELAPSES, WILMS).fit()
    risk = published.predict_risk(WILMS, 1096)[1096]
    whole = validate({"m": "risk"}, WILMS.assign(risk=risk), 1096, **RELAPSE).table.loc["m"]
    row = validate({"m": published}, design, 1096).table.loc["m"]
    for name in ("auc", "brier", "observed_expected"):
        assert row[f"{name}_lower"] < whole[name] < row[f"{name}_upper"]


def test_a_curves_errors_in_a_sample_are_those_of_one_measure():
    """If everyone is treated, net benefit is a line in the observed risk."""
    design = nested(KNOWN.assign(flat=0.5))
    result = validate({"flat": "flat"}, design, 1096)
    se = result.table["observed_expected_se"].iloc[0] * 0.5 * (1 + 1 / 99)
    row = result.net_benefit.iloc[0]
    assert_allclose(row["upper"] - row["net_benefit"], 1.959964 * se, rtol=1e-6)


@pytest.mark.parametrize("folds", [2, 10])
@pytest.mark.parametrize("kind", ["cohort", "clogit", "matched", "weighted"])
def test_refits_keep_the_cohorts_baseline(kind, folds):
    """A fit is calibrated on its own people, whichever rows a fold takes from it."""
    terms = "age"  # a weak predictor, whose own error hardly moves the mean risk
    if kind == "cohort":
        model = klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {terms}", KNOWN)
    elif kind == "clogit":
        known = {name: name for name in ("set_time", "at_risk")}
        model = klncc.ConditionalLogit.from_formula(
            f"case ~ {terms} + strata(set)", SAMPLE, **known
        )
    else:
        model = nested().model(terms, method=kind)
    row = validate({"m": model.fit()}, nested(), 1096, folds=folds).table.loc["m"]
    assert row["refitted"]
    assert abs(row["observed_expected"] - 1) < 0.06


@pytest.mark.parametrize("change", ["none", "shuffled", "subset", "renumbered subset"])
def test_noise_earns_no_credit_on_its_own_people(change):
    d = cohort(300, noise=30)
    fit = klncc.CoxModel(d.filter(regex=r"g\d"), d.time, d.event).fit()
    d = d.assign(own=fit.predict_risk(d, HORIZON)[HORIZON])
    if change != "none":
        d = d.sample(frac=0.7 if "subset" in change else 1, random_state=1)
        d = d if change == "subset" else d.reset_index(drop=True)
    result = validate({"own": "own", "held out": fit}, d, HORIZON, **OUTCOME)
    assert result.table["refitted"].tolist() == [False, True]
    assert result.table["auc_lower"]["own"] > 0.5 > result.table["auc_lower"]["held out"]
    assert "refitted in 10 folds" in str(result)


def test_leaving_one_out():
    d = cohort(60)
    formula = "Surv(time, event) ~ z + x"

    def fit(rows):
        return klncc.CoxModel.from_formula(formula, rows).fit()

    d["loo"] = [fit(d.drop(i)).predict_risk(d.loc[[i]], HORIZON).iloc[0, 0] for i in d.index]
    table = validate({"loo": "loo", "fit": fit(d)}, d, HORIZON, **OUTCOME, folds=60).table
    assert_allclose(*table.drop(columns="refitted").to_numpy(), rtol=1e-6)


def test_refits_keep_lenders_and_competing_events():
    d, lender = cohort(), klncc.External({"z": 2.0, "x": -2.0})
    fit = klncc.CoxModel.from_formula("Surv(time, event) ~ z + x", d).fit(external=lender, eta=1e4)
    deaths = klncc.CoxModel.from_formula("Surv(time, died) ~ z", d).fit()
    options = {**OUTCOME, "competing_event": "died"}
    models = {"lent": "lent", "fit": fit}
    d["lent"] = expit(d.z - d.x)
    allowed = validate(models, d, HORIZON, **options, competing=deaths)
    assert abs(allowed.differences["auc"]["fit"]) < 0.01
    ignored = validate(models, d, HORIZON, **options)
    assert ignored.table["observed_expected"]["fit"] < allowed.table["observed_expected"]["fit"]
    assert "Pass competing=" in str(ignored)


def test_people_with_no_risk_are_left_out_of_every_model(judged):
    d = judged[0].assign(full=lambda d: d.full.mask(d.index < 5))
    with pytest.warns(DataWarning, match=r"Left out 5 of 400 people with no risk \(full: 5\)"):
        table = validate(MODELS, d, HORIZON, **OUTCOME, competing_event="died").table
    expected = measures(d[5:], "cheap", np.ones(395), censoring_weights(d)[5:])
    assert_allclose(table.loc["cheap", ["auc", "brier"]].astype(float), expected[:2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": {}}, "dict of fits or column names"),
        ({"models": ["full"]}, "dict of fits or column names"),
        ({"models": {"m": "absent"}}, "absent"),
        ({"models": {"m": "time"}}, "Divide percentages by 100"),
        ({"horizon": 1e4}, "must lie between the first event"),
        ({"horizon": 0.01}, "must lie between the first event"),
        ({"horizon": -1}, "horizon"),
        ({"time": None}, "pass time= and event="),
        ({"competing": pd.DataFrame()}, "needs competing_event="),
        ({"competing_event": "event"}, "the event itself"),
        ({"folds": 1}, "folds"),
        ({"data": SAMPLE}, "This table is a sample"),
        ({"data": nested()}, "Leave those arguments out"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(DataError, match=message):
        validate(**{"models": MODELS, "data": cohort(), "horizon": HORIZON, **OUTCOME} | change)


def test_a_doubt_about_the_new_rows_is_told():
    old, new = cohort(seed=1), cohort(seed=2)
    old["site"] = np.where(old.z > 0, "north", "south")
    new["site"] = pd.Categorical(np.select([new.z > 1, new.z > 0], ["North", "north"], "south"))
    fit = klncc.CoxModel.from_formula('Surv(time, event) ~ x + I(site == "north")', old).fit()
    with pytest.warns(DataWarning, match="one label typed two ways"):
        validate({"fit": fit}, new, HORIZON, **OUTCOME)


def test_a_source_that_holds_these_people_is_refused():
    d, formula = cohort(), "Surv(time, event) ~ z + x"
    sources = klncc.Sources([klncc.CoxModel.from_formula(formula, d)])
    fit = klncc.CoxModel.from_formula(formula, cohort(seed=1)).fit(sources=sources, tau=0.5)
    with pytest.raises(DataError, match="has seen these people"):
        validate({"m": fit}, d, HORIZON, **OUTCOME)


def test_a_result_pickles_and_plots(judged):
    result = pickle.loads(pickle.dumps(judged[1]))
    assert str(result) == str(judged[1])
    figure = pytest.importorskip("matplotlib.figure").Figure()
    curves = {
        klncc.plot.calibration: result.calibration[["model", "observed"]],
        klncc.plot.roc: result.roc[["model", "sensitivity"]],
        klncc.plot.decision_curve: result.net_benefit[["model", "net_benefit"]],
    }
    for draw, table in curves.items():
        ax = draw(result, ax=figure.add_subplot())
        assert_allclose(ax.lines[1].get_ydata(), table[table["model"] == "full"].iloc[:, 1])
        assert "Competing events are allowed for" in ax.get_title()
