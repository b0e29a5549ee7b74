"""Samples as users hold them give one result, and those that break their rule are refused."""

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from numpy.testing import assert_allclose

import klncc
from klncc import DataError, DataWarning
from tests.parent.samples import (
    FOLLOW_UP,
    KNOWN,
    RELAPSE,
    SAMPLE,
    SURROGATE,
    TERMS,
    WILMS,
    case_cohort,
    eligible,
    nested,
    untidy,
)

BARE = SAMPLE[["seqno", "set", "case", "histol"]]
COHORT = untidy(1200)
both_methods = pytest.mark.parametrize("method", ["matched", "weighted"])


def results(design, method, terms=TERMS, surrogates=SURROGATE):
    fit = design.model(terms, surrogates, method=method).fit()
    return np.r_[fit.coef, fit.se]


def draw(cohort=COHORT, controls=1, **rule):
    return klncc.sample_ncc(cohort, **FOLLOW_UP, controls=controls, seed=1, **rule)


def design_of(sample, cohort=COHORT, **rule):
    return klncc.NestedCaseControl(cohort.drop(columns="x"), sample, **FOLLOW_UP, **rule)


FORMS = {
    "only an id, the set, the case and the marker": lambda: nested(sample=BARE, id="seqno"),
    "shuffled": lambda: nested(
        KNOWN.sample(frac=1, random_state=0), BARE.sample(frac=1, random_state=0), id="seqno"
    ),
    "ids as text in one table": lambda: nested(sample=BARE.astype({"seqno": str}), id="seqno"),
    "polars": lambda: nested(polars.from_pandas(KNOWN), polars.from_pandas(SAMPLE)),
    "arrow": lambda: nested(pyarrow.table(KNOWN), pyarrow.table(BARE), id="seqno"),
    "lists": lambda: nested(KNOWN.to_dict("list"), BARE.to_dict("list"), id="seqno"),
    "other names": lambda: nested(
        sample=BARE.set_axis(["SEQNO", "Pair no", "Fail", "histol"], axis=1),
        id="seqno",
        set="Pair no",
        case="Fail",
    ),
    "the marker in the cohort, for the sampled": lambda: nested(
        WILMS.assign(histol=WILMS["histol"].where(WILMS["seqno"].isin(BARE["seqno"]))),
        BARE.drop(columns="histol"),
        id="seqno",
    ),
}


@both_methods
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_tables_gives_one_result(form, method):
    assert_allclose(results(FORMS[form](), method), results(nested(), method), rtol=1e-8)


@both_methods
def test_empty_rows_of_a_spreadsheet_change_nothing(method):
    with pytest.warns(DataWarning, match="wholly empty"):
        design = nested(
            KNOWN.reindex(range(len(KNOWN) + 2)), SAMPLE.reindex(range(-1, len(SAMPLE)))
        )
    assert_allclose(results(design, method), results(nested(), method), rtol=1e-8)


@both_methods
@pytest.mark.parametrize("recorded", [True, False])
def test_splitting_follow_up_into_rows_changes_nothing(method, recorded):
    sample = draw(case_fraction=0.7, controls=2)
    whole = results(design_of(sample, id="id"), method, "z + x", "s")
    long = COHORT["time"] > 9
    early = COHORT.assign(time=COHORT["time"].clip(upper=9), event=COHORT["event"] & ~long)
    split = pd.concat([early, COHORT[long].assign(entry=9.0)], ignore_index=True)
    sample = sample[["id", "set", "case", "x", *["set_time", "at_risk"] * recorded]]
    design = design_of(sample, split, id="id")
    assert_allclose(results(design, method, "z + x", "s"), whole, rtol=1e-6)
    assert set(split.loc[design.inclusion.index, "id"]) == set(sample["id"])


@both_methods
def test_a_dot_is_every_column_but_the_designs(method):
    design = nested(KNOWN[["edrel", "rel", "seqno", "age", "instit"]], BARE, id="seqno")
    assert sorted(design.model(".", "instit", method=method).columns) == ["age", "histol"]


def test_a_sample_of_whole_risk_sets_is_the_cohort():
    cohort = untidy(150).assign(time=lambda d: d["time"] + d.index / 1000)
    cox = klncc.CoxModel.from_formula("Surv(entry, time, event) ~ z + x", cohort).fit()
    design = design_of(draw(cohort, "all"), cohort)
    assert_allclose(design.model("z + x").fit().coef, cox.coef, rtol=1e-7)
    assert_allclose(design.model("z + x", method="weighted").fit().coef, cox.coef, rtol=1e-7)


def test_missing_markers_leave_the_luck_and_the_cohorts_totals_as_they_were():
    design = nested(sample=SAMPLE.assign(histol=SAMPLE["histol"].mask(SAMPLE["seqno"] % 20 == 0)))
    with pytest.warns(DataWarning, match="Dropped"):
        matched, weighted = (design.model(TERMS, method=m) for m in ("matched", "weighted"))

    def luck(model):  # Its squared length does not depend on how the cheap columns are coded.
        values = model._study.design.luck
        return values.sum(1) @ np.linalg.solve(values @ values.T, values.sum(1))

    assert luck(matched) == pytest.approx(luck(nested().model(TERMS)))
    people = weighted._study.design
    assert people.weights[people.event].sum() == pytest.approx(571)
    assert people.weights.sum() == pytest.approx(4028)
    assert (1 / people.sample.probability[people.event]).sum() == pytest.approx(571)


def test_a_stratum_without_events_does_not_distort_the_weights():
    idle = KNOWN.assign(rel=0, site=1)
    design = nested(pd.concat([KNOWN.assign(site=0), idle]), match="site")
    assert_allclose(results(design, "weighted"), results(nested(), "weighted"), rtol=0.003)


@both_methods
def test_gaps_in_a_surrogate_are_filled_in(method):
    gaps = KNOWN.assign(instit=KNOWN["instit"].mask(KNOWN["seqno"] % 10 == 0))
    designs = (nested(gaps), SURROGATE), (nested(), SURROGATE), (nested(), None)
    some, every, none = (results(design, method, TERMS, s)[-1] for design, s in designs)
    assert abs(some - every) < none - some


def test_a_column_that_was_completed_only_for_the_sample_is_a_marker():
    known = WILMS["seqno"].isin(SAMPLE["seqno"]) | (WILMS["seqno"] % 5 > 0)
    design = nested(WILMS.assign(histol=WILMS["histol"].where(known)))
    assert_allclose(results(design, "matched"), results(nested(), "matched"))


def test_a_second_endpoint_takes_its_cases_from_either_table():
    cohort = COHORT.assign(other=~COHORT["event"] & (COHORT["u"] > 1))
    sample = draw(cohort, 2)[["id", "set", "case", "x"]]
    extra = cohort.loc[cohort["other"] & ~cohort["id"].isin(sample["id"]), ["id", "x"]]
    measured = cohort["x"].where(cohort["other"] | cohort["id"].isin(sample["id"]))
    designs = [
        design_of(pd.concat([sample, extra]), cohort, id="id"),
        klncc.NestedCaseControl(cohort.assign(x=measured), sample, **FOLLOW_UP, id="id"),
    ]
    models = [design.model("z + x", method="weighted", event="other") for design in designs]
    assert_allclose(models[0].fit().coef, models[1].fit().coef)
    weights = models[0]._study.design
    assert weights.events == cohort["other"].sum()
    assert_allclose(weights.sample.probability[weights.event], 1)


def changed(row, **values):
    sample = BARE.copy()
    sample.loc[row, list(values)] = list(values.values())
    return sample


EARLY = WILMS.loc[WILMS["edrel"].idxmin(), "seqno"]
BROKEN = {
    r"set 500, the control \(id \d+\) had left": changed(1001, seqno=EARLY),
    r"set 3, the case \(id 1\) has no event": changed(6, seqno=1),
    r"set 3, the control .* is there twice": changed(7, seqno=BARE.loc[6, "seqno"]),
    r"set 3, the control .* has no case": BARE.drop(index=6),
    "is the case of another set": pd.concat([BARE, BARE[:2].assign(set=-1)]),
    "differs in time from another": BARE.assign(set=BARE["set"].replace(300, 1)),
    "99999, which the cohort lacks": changed(7, seqno=99999),
    "set or case is missing in the sample's row 7": BARE.assign(
        set=BARE["set"].mask(BARE.index == 7)
    ),
    "no column 'case'. Name its column with case=": BARE.drop(columns="case"),
    "names the person in both": BARE.drop(columns="seqno"),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_set_is_named(message):
    with pytest.raises(DataError, match=message):
        nested(sample=BROKEN[message], id="seqno")


def test_a_wrong_link_is_refused():
    with pytest.raises(DataError, match="Nothing ties the sample"):
        nested(sample=BARE)
    with pytest.raises(DataError, match="count from 0 to 99"):
        nested(KNOWN[:100])
    with pytest.raises(DataError, match=r"has no event .* cohort_row counts"):
        nested(KNOWN.sort_values("age"))


@pytest.mark.filterwarnings("ignore:.*short of controls")
@pytest.mark.parametrize(
    ("drawn", "stated", "recorded", "message"),
    [
        ({"match": "site"}, {}, True, "was drawn from .* but this cohort and rule give it"),
        ({"match": "site"}, {}, False, "has its case's value of 'site'.* match="),
        ({"caliper": {"u": 0.5}}, {}, False, "within 0.49. of its case in 'u'.* caliper="),
        ({}, {"match": "site"}, False, "differs from the case in 'site'"),
        ({}, {"caliper": {"u": 0.5}}, False, "outside the caliper for 'u'"),
    ],
)
def test_another_rule_is_refused(drawn, stated, recorded, message):
    sample = draw(**drawn)
    with pytest.raises(DataError, match=message):
        design_of(sample if recorded else sample[["id", "set", "case", "x"]], id="id", **stated)


def test_a_control_who_enters_at_the_cases_time_is_explained():
    sample = draw(COHORT.assign(entry=COHORT["entry"] - 0.5), 4)
    with pytest.raises(DataError, match=r"just at the case's time.*subtract a little"):
        design_of(sample)


@pytest.mark.parametrize(("barred", "message"), [("cases", "barred"), ("repeats", "never reused")])
def test_a_sample_that_barred_some_controls_is_refused(barred, message):
    rng, cases, rows = np.random.default_rng(0), np.flatnonzero(COHORT["event"]), []
    free = ~COHORT["event"].to_numpy() if barred == "cases" else np.ones(len(COHORT), dtype=bool)
    cases = cases[np.argsort(-COHORT["time"].to_numpy()[cases])]
    for case, allowed in zip(cases, eligible(COHORT, cases), strict=True):
        rows += [case, rng.choice(np.flatnonzero(allowed & free))]
        free[rows[-1]] = barred == "cases"
    sample = COHORT.iloc[rows].assign(set=np.arange(len(rows)) // 2, case=[1, 0] * len(cases))
    with pytest.raises(DataError, match=message):
        design_of(sample, id="id")


@both_methods
def test_cases_that_were_not_chosen_at_random_raise_a_warning(method):
    late = SAMPLE.loc[(SAMPLE["case"] == 1) & (SAMPLE["age"] > 3), "set"]
    with pytest.warns(DataWarning, match="further from the cohort's than chance"):
        nested(sample=SAMPLE[SAMPLE["set"].isin(late)]).model(TERMS, method=method)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"terms": "case ~ age"}, "right side of a formula"),
        ({"terms": "age + edrel"}, "gives the exit time"),
        ({"terms": "agee"}, "no column 'agee'"),
        ({"terms": "age + strata(study)"}, "take no strata"),
        ({"surrogates": "histol"}, "surrogate must be known"),
        ({"surrogates": "rel"}, "gives the outcome"),
        ({"surrogates": "."}, "named terms"),
        ({"method": "ipw"}, "method"),
        ({"event": "in.subcohort"}, 'another endpoint needs method="weighted"'),
        ({"terms": "age + cluster(study)", "method": "weighted"}, "no cluster"),
        ({"terms": "age + set", "method": "weighted"}, "'set' differs between the sample's rows"),
        ({"terms": "histol + strata(age)", "method": "weighted"}, "badly biased"),
    ],
)
def test_a_model_that_cannot_be_built_says_why(arguments, message):
    with pytest.raises(DataError, match=message):
        nested().model(**{"terms": TERMS} | arguments)


@pytest.mark.filterwarnings("ignore:.*short of controls")
def test_a_weighted_fit_must_adjust_for_a_caliper():
    design = design_of(draw(caliper={"u": 0.5}), caliper={"u": 0.5})
    with pytest.raises(DataError, match="undoes the matching on 'u'"):
        design.model("z + x", method="weighted")
    with pytest.warns(DataWarning, match="flexible"):
        design.model("z + x + u", method="weighted")
    assert design.model("z + x + ns(u, df=4)", method="weighted").fit().converged


def test_few_controls_in_a_stratum_raise_a_warning():
    design = nested(KNOWN.assign(site=KNOWN["seqno"] % 14))
    with pytest.warns(DataWarning, match="overstate"):
        design.model("age + histol + strata(site)", method="weighted")


def test_nothing_is_borrowed_under_separation_or_without_a_cheap_column():
    sample = SAMPLE.assign(rare=(SAMPLE["case"] == 1) & (SAMPLE["set"] < 4))
    with pytest.warns(DataWarning, match="separation, so nothing is borrowed"):
        model = nested(sample=sample).model("age + rare")
    plain = klncc.ConditionalLogit.from_formula("case ~ age + rare + strata(set)", sample)
    assert_allclose(model.fit(firth=True).coef, plain.fit(firth=True).coef)
    with pytest.warns(DataWarning, match="No term or surrogate"):
        assert nested().model("histol").fit().coef.iloc[0] > 1


def test_weights_that_cannot_be_raked_are_left_as_they_are(monkeypatch):
    monkeypatch.setattr("klncc._design.raking._MOST_STEPS", 1)
    with pytest.warns(DataWarning, match="without raking"):
        fit = case_cohort().model(TERMS).fit()
    assert fit.coef.iloc[-1] == pytest.approx(1.458293, abs=1e-6)


def test_a_case_cohort_sample_is_checked():
    with pytest.raises(DataError, match="id 1, who is neither a case nor in the subcohort"):
        case_cohort(sample=WILMS)
    with pytest.raises(DataError, match="fewer than two non-cases in the stratum"):
        case_cohort(strata="age")
    with pytest.raises(DataError, match='only method="weighted"'):
        case_cohort().model(TERMS, method="matched")
    flagged_in_sample = case_cohort(KNOWN.drop(columns="in.subcohort"))
    assert_allclose(flagged_in_sample.inclusion, case_cohort().inclusion)


def test_a_design_keeps_its_own_copy_of_the_tables():
    cohort, sample = KNOWN.copy(), SAMPLE.copy()
    design = klncc.NestedCaseControl(cohort, sample, **RELAPSE)
    cohort.loc[:, "age"], sample.loc[:, "histol"] = 0.0, 1
    assert_allclose(results(design, "matched"), results(nested(), "matched"))
