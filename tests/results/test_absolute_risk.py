import io
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import klncc
from tests.studies import close, model_of, simulate

# The four pairs give exp(beta) = 3, so each has a total risk of 4. The last case has no control.
SAMPLE = pd.DataFrame(
    {
        "set": [1, 1, 2, 2, 3, 3, 4, 4, 5],
        "case": [1, 0, 1, 0, 1, 0, 1, 0, 1],
        "x": [1, 0, 1, 0, 1, 0, 0, 1, 1.0],
        "set_time": [1, 1, 2, 2, 3, 3, 4, 4, 5],
        "at_risk": [100, 100, 50, 50, 20, 20, 10, 10, 1],
        "case_fraction": 1.0,
    }
)
JUMPS = np.array([1 / (50 * 4), 1 / (25 * 4), 1 / (10 * 4), 1 / (5 * 4), 1 / (1 * 3)])
NEW = pd.DataFrame({"x": [0, 1]}, index=["unexposed", "exposed"])


def matched(sample, terms="x"):
    return klncc.ConditionalLogit.from_formula(
        f"case ~ {terms} + strata(set)", sample, set_time="set_time", at_risk="at_risk"
    )


def risks(jumps):
    return 1 - np.exp(-np.outer([1, 3], np.cumsum(jumps)))


def test_langholz_borgan_by_hand_with_a_set_that_has_no_control():
    fit = matched(SAMPLE).fit()
    close(fit.baseline_hazard()["hazard"], np.cumsum(JUMPS))
    risk = fit.predict_risk(NEW, [1, 2.5, 3, 4, 5])
    close(risk, risks(JUMPS))
    assert list(risk.index) == list(NEW.index)
    close(fit.predict_risk(NEW, [5, 0.5]), np.c_[risks(JUMPS)[:, -1], [0, 0]])


def test_the_interval_by_hand():
    # At time 2, log hazard has variance sum(jump²)/hazard² + (x - 3/4)² var(beta).
    hazard = JUMPS[:2].sum()
    error = np.sqrt((JUMPS[:2] ** 2).sum() / hazard**2 + (NEW["x"] - 0.75) ** 2 * 4 / 3)
    lower, upper = matched(SAMPLE).fit().risk_interval(NEW, [2])
    for limit, z in [(lower, -1.959963984540054), (upper, 1.959963984540054)]:
        close(limit[2], 1 - np.exp(-hazard * np.array([1, 3]) * np.exp(z * error)))


def test_cases_that_were_not_sampled_are_made_up_for():
    fit = matched(SAMPLE.assign(case_fraction=0.5)).fit()
    close(fit.predict_risk(NEW, range(1, 6)), risks(2 * JUMPS))


def test_a_case_that_was_lost_to_a_missing_marker_is_made_up_for():
    lost = pd.DataFrame({"set": 6, "case": [1, 0], "x": [np.nan, 1], "set_time": 2, "at_risk": 50})
    sample = pd.concat([SAMPLE, lost.assign(case_fraction=1)], ignore_index=True)
    with pytest.warns(klncc.DataWarning, match="Dropped 1"):
        model = matched(sample)
    for fit in (model.fit(), matched(sample.dropna()).fit()):
        close(fit.predict_risk(NEW, range(1, 6)), risks(6 / 5 * JUMPS))


def test_a_lost_control_leaves_the_others_to_stand_for_the_risk_set():
    sample = pd.concat([SAMPLE, SAMPLE.iloc[[1]].assign(x=np.nan)], ignore_index=True)
    with pytest.warns(klncc.DataWarning):
        model = matched(sample)
    close(model.fit().predict_risk(NEW, range(1, 6)), risks(JUMPS))


def test_each_matching_stratum_has_its_own_baseline():
    fit = matched(SAMPLE.assign(risk_stratum=list("aabbaabba"))).fit()
    for stratum, own in [("a", [1, 0, 1, 0, 1]), ("b", [0, 1, 0, 1, 0])]:
        close(fit.predict_risk(NEW.assign(risk_stratum=stratum), range(1, 6)), risks(own * JUMPS))
    with pytest.raises(klncc.DataError, match="'c'"):
        fit.predict_risk(NEW.assign(risk_stratum="c"), [1])


def test_refusals_say_what_is_missing():
    with pytest.raises(klncc.DataError, match="caliper"):
        matched(SAMPLE.assign(caliper=True)).fit().predict_risk(NEW, [1])
    bare = SAMPLE[["case", "x", "set"]]
    plain = klncc.ConditionalLogit.from_formula("case ~ x + strata(set)", bare).fit()
    with pytest.raises(klncc.DataError, match="set_time= and at_risk="):
        plain.predict_risk(NEW, [1])
    with pytest.raises(klncc.DataError, match="penalised"):
        matched(SAMPLE).fit(lam=0.01).risk_interval(NEW, [1])


@pytest.mark.parametrize("shift", [0, 1e4])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_a_cohort_uses_the_estimator_of_its_tie_rule(ties, shift):
    data = simulate(ties)
    fit = model_of(replace(data, X=data.X + shift)).fit()
    lp, times = data.linear(fit.coef), [1, 3.5, 8]
    hazard = np.zeros((3, 3))
    for term in data.terms:
        when, stratum = data.time[term.rows].min(), data.strata[term.rows[0]]
        hazard[stratum] += term.mass * np.exp(-term.log_total(lp)) * (when <= np.array(times))
    risk = fit.predict_risk(data.X + shift, times, strata=data.strata, offset=data.offset)
    close(risk, 1 - np.exp(-np.exp(lp)[:, None] * hazard[data.strata]))


def test_samples_of_the_wilms_cohort_recover_its_risk():
    cohort, terms = klncc.datasets.load_wilms(), "histol + stage"
    truth = klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {terms}", cohort).fit()
    options = {"time": "edrel", "event": "rel", "controls": 4}
    found = [
        matched(klncc.sample_ncc(cohort, **options, case_fraction=0.6, seed=seed), terms)
        .fit()
        .predict_risk(cohort, [1096])
        for seed in range(10)
    ]
    expected = truth.predict_risk(cohort, [1096]).to_numpy().mean()
    assert np.mean(found) == pytest.approx(expected, rel=0.05)


WILMS = klncc.datasets.load_wilms()


def drawn(cohort=WILMS, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a few sets are short of controls
        return klncc.sample_ncc(cohort, time="edrel", event="rel", controls=3, seed=1, **options)


def test_at_risk_needs_the_case_fraction_however_the_table_was_made():
    sample = drawn(case_fraction=0.3).merge(WILMS[["seqno"]], on="seqno")
    close(matched(sample, "histol").fit().predict_risk({"histol": [1]}, 1000), [[0.1]], 1e-3)
    with pytest.raises(klncc.DataError, match="also needs case_fraction="):
        matched(sample.drop(columns="case_fraction"), "histol").fit().predict_risk(WILMS, 1000)


@pytest.mark.parametrize(
    "design", [{"match": "study"}, {"match": "stage"}, {"caliper": {"age": 6}}], ids=str
)
def test_a_sample_that_has_lost_its_matching_gives_no_risk(design):
    sample = drawn(**design).drop(columns=["risk_stratum", "caliper"], errors="ignore")
    sample["case_fraction"] = 1.0  # as other programs' samples, it has no mark
    with pytest.raises(klncc.DataError, match="not drawn from one population"):
        matched(sample, "histol").fit().predict_risk(WILMS, 1000)


def from_arrays(sample, *names, **options):
    columns = {name: sample[name].to_numpy() for name in ("set_time", "at_risk", *names)}
    return klncc.ConditionalLogit(sample[["age"]], sample.case, sample.set, **columns, **options)


@pytest.mark.parametrize("fraction", [1, 0.015])
@pytest.mark.parametrize(
    ("design", "kept", "message"),
    [
        ({"match": "arm"}, ["caliper"], "drawn with match="),
        ({"caliper": {"age": 120}}, [], "within a caliper"),
        ({"match": "arm", "caliper": {"age": 120}}, ["risk_stratum"], "within a caliper"),
    ],
    ids=str,
)
def test_matching_that_at_risk_does_not_show_is_never_lost(design, kept, message, fraction):
    sample = drawn(WILMS.assign(arm=WILMS.seqno % 2), case_fraction=fraction, **design)
    sample = sample[["case", "set", "age", "set_time", "at_risk", "case_fraction", *kept]]
    # R and Excel write 15 digits.
    sample = pd.read_csv(io.StringIO(sample.to_csv(index=False, float_format="%.15g")))
    for model in (matched(sample, "age"), from_arrays(sample, "case_fraction", *kept)):
        with pytest.raises(klncc.DataError, match=message):
            model.fit().baseline_hazard()
    with pytest.raises(klncc.DataError, match="also pass caliper=False"):
        from_arrays(sample, case_fraction=fraction).fit().baseline_hazard()


@pytest.mark.parametrize("match", [(), "study"])
def test_the_mark_of_matching_changes_no_risk(match):
    sample, kept = drawn(match=match, case_fraction=0.3), ["risk_stratum"] * bool(match)
    fraction = sample.case.sum() / WILMS.rel.sum()
    assert sample.case_fraction.to_numpy() == pytest.approx(fraction, abs=1e-9)
    recorded = from_arrays(sample, "case_fraction", *kept)
    typed = from_arrays(sample, *kept, case_fraction=fraction, caliper=False)
    close(*(model.fit().baseline_hazard()["hazard"] for model in (recorded, typed)), 1e-8)


@pytest.mark.parametrize("match", ["study", ["instit", "study"], ["centre", "study"]], ids=str)
def test_new_rows_find_their_stratum_from_the_matching_columns(match, tmp_path):
    cohort = WILMS.assign(centre=np.where(WILMS.instit == 1, "a, b=c", "it's"))
    sample = drawn(cohort, match=match)
    fit = matched(sample, "age").fit()
    fit.save(tmp_path / "fit.json", baseline=True)
    expected = fit.predict_risk(sample[["age"]], 365, strata=sample["risk_stratum"])
    for each in (fit, klncc.load(tmp_path / "fit.json")):
        close(each.predict_risk(sample[cohort.columns], 365), expected)
    assert expected.notna().all(axis=None)


@pytest.mark.parametrize("unit", [1, 365])
def test_lost_strata_of_equal_size_are_found_from_the_matching_column(unit):
    cohort = WILMS.assign(arm=np.arange(len(WILMS)) % 2, edrel=np.ceil(WILMS.edrel / unit))
    sample = drawn(cohort, match="arm").drop(columns="risk_stratum").assign(case_fraction=1.0)
    sample["set"] = np.random.default_rng(0).permutation(len(sample))[sample["set"]]
    with pytest.raises(klncc.DataError, match="not drawn from one population"):
        matched(sample, "histol").fit().predict_risk(WILMS, 1000)
    assert matched(sample.assign(risk_stratum=1), "histol").fit().baseline_hazard().size


@pytest.mark.parametrize("entry", [0, 300 * (WILMS.seqno % 20), 9000 * (WILMS.seqno % 60)])
def test_one_population_is_not_taken_for_several(entry):
    cohort = WILMS.assign(start=entry, edrel=WILMS.edrel + entry)
    sample, rng = drawn(cohort, entry="start"), np.random.default_rng(0)
    number = rng.permutation(len(sample))[sample["set"]]
    sample = sample.assign(set_time=np.ceil(sample.set_time / 30) * 30)
    untidy = sample.assign(set=number, batch=number % 3, weight=sample.at_risk / 4)
    risks = [matched(s, "histol").fit().predict_risk(cohort[:3], 900) for s in (sample, untidy)]
    close(risks[0], risks[1].to_numpy())


def test_the_dot_takes_in_no_other_form_of_the_outcome():
    sample = drawn(WILMS[["edrel", "rel", "age"]].assign(years=(WILMS.edrel / 365.25).round(2)))
    assert list(matched(sample, ".").fit().coef.index) == ["age"]
    for status in (sample.rel + 1, sample.rel.map({0: "well", 1: "relapsed"})):
        with pytest.raises(klncc.DataError, match="Write - status"):
            matched(sample.assign(status=status), ".")


def test_risk_is_unknown_past_a_stratums_own_follow_up():
    cohort, short = WILMS.copy(), WILMS.study == 4
    cohort.loc[short & (cohort.edrel > 180), "rel"] = 0
    cohort.loc[short, "edrel"] = cohort.edrel.clip(upper=180)
    sample = drawn(cohort, match="study")
    for model in (
        klncc.CoxModel.from_formula("Surv(edrel, rel) ~ age + strata(study)", cohort),
        matched(sample, "age"),
        matched(sample.drop(columns="edrel"), "age"),
    ):
        risk = model.fit().predict_risk({"age": [40, 40], "study": [3, 4]}, [180, 1825])
        assert risk.isna().to_numpy().tolist() == [[False, False], [False, True]]
    with pytest.warns(klncc.DataWarning, match="by 9000 is unknown"):
        assert model.fit().risk_interval(cohort, 9000).upper.isna().all(axis=None)


def test_risk_is_unknown_before_anyone_is_at_risk():
    start = 50 + WILMS.age / 12
    cohort = WILMS.assign(start=start, edrel=start + WILMS.edrel / 365)
    whole = klncc.CoxModel.from_formula("Surv(start, edrel, rel) ~ histol", cohort)
    for model in (whole, matched(drawn(cohort, entry="start"), "histol")):
        assert model.fit().predict_risk(cohort[:1], [10, 55]).isna().iloc[0].tolist() == [1, 0]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_baseline_hazard_that_a_double_cannot_hold_is_refused(sign):
    rng = np.random.default_rng(0)
    year = rng.integers(2015, 2021, 300)
    fit = klncc.CoxModel(year, rng.exponential(np.exp(sign * (year - 2018))), year > 0).fit()
    with pytest.raises(klncc.DataError, match="Centre the columns"):
        fit.baseline_hazard()
    assert 0 < fit.predict_risk([[2018]], 1).iloc[0, 0] < 1
