"""Journal tables. The ratios of the infertility study are those of R's clogit."""

import json

import numpy as np
import pandas as pd
import pytest

import klncc
from klncc import ConvergenceWarning, DataError, DataWarning
from klncc.results.rows import ratio_text

GBSG, INFERT = klncc.datasets.load_gbsg(), klncc.datasets.load_infert()


def cox(terms, data=GBSG, **columns):
    return klncc.CoxModel.from_formula(f"Surv(rfstime, status) ~ {terms}", data, **columns)


def matched(terms, data=INFERT):
    return klncc.ConditionalLogit.from_formula(f"case ~ {terms} + strata(stratum)", data)


def test_the_layout():
    crude = [matched("C(spontaneous)").fit(), matched("induced").fit()]
    fits = {"Crude": crude, "Adjusted": matched("C(spontaneous) + induced").fit()}
    labels = {"spontaneous": "Miscarriages", ("spontaneous", 2): "2 or more", "Total": "All"}
    table = klncc.table(fits, labels, trend=["spontaneous"])
    assert table.columns[2:].tolist() == [
        "Cases/controls",
        "Crude, OR (95% CI)",
        "Adjusted, OR (95% CI)",
    ]
    assert table.iloc[:, :3].to_numpy().tolist() == [
        ["All", "", "83/165"],
        ["Miscarriages", "0", "28/113"],
        ["", "1", "31/40"],
        ["", "2 or more", "24/12"],
        ["", "p for trend", ""],
        ["induced", "", ""],
    ]
    assert table.iloc[[1, 4, 5], 3].tolist() == ["1.00 (reference)", "<0.001", "1.08 (0.71–1.62)"]
    assert klncc.table(fits, terms=["induced", "spontaneous"])["Variable"][1] == "induced"


def test_fits_on_different_rows_have_their_own_counts():
    data = GBSG.assign(er=GBSG.er.mask(GBSG.index < 86))
    table = klncc.table({"A": cox("meno", data).fit(), "B": cox("meno + er", data.dropna()).fit()})
    assert table["A, Events/total"][0] == "299/686"
    assert table["B, Events/total"][0] == f"{GBSG.status[86:].sum()}/600"
    assert table.iloc[2].tolist()[:4] == ["er", "", "", ""]


def test_frequency_weights_are_repeated_rows():
    terms, times = "C(grade) + ns(age, knots=50)", 1 + GBSG.meno
    weighted = cox(terms, weights=times, ties="breslow").fit()
    repeated = cox(terms, GBSG.loc[GBSG.index.repeat(times)], ties="breslow").fit()
    assert klncc.table(weighted, trend=["grade"]).equals(klncc.table(repeated, trend=["grade"]))


def test_quantile_groups_keep_their_order_and_trend_under_any_reference():
    plain, middle = (
        klncc.table(cox(term).fit())
        for term in ("quantiles(age, 3)", 'relevel(quantiles(age, 3), "Q2")')
    )
    assert plain["Level"][1:].tolist() == [
        "Q1 (up to 48)",
        "Q2 (>48 to 59)",
        "Q3 (>59)",
        "p for trend",
    ]
    assert middle["Level"].equals(plain["Level"])
    assert middle.iloc[[2, 4], -1].tolist() == ["1.00 (reference)", plain.iloc[4, -1]]


def test_a_trend_without_the_rows_is_close_to_the_refit(tmp_path):
    fit = cox("quantiles(er, 4) + pgr + hormon * meno").fit()
    fit.save(tmp_path / "fit.json")
    ours, loaded = (klncc.table(f, trend="er") for f in (fit, klncc.load(tmp_path / "fit.json")))
    tests = ours["Level"].str.startswith("p ")
    assert ours["Level"][tests].tolist() == ["p for trend", "p for interaction"]
    assert ours[~tests].equals(loaded[~tests])
    assert loaded.iloc[:, -1][tests].map(float).tolist() == pytest.approx(
        ours.iloc[:, -1][tests].map(float).tolist(), abs=0.02
    )


def test_a_file_holds_no_small_count_and_no_extreme_value(tmp_path):
    data = GBSG.assign(rare=np.where(GBSG.index < 9, "a", "b"), age=GBSG.age + GBSG.pid / 9973)
    cox("rare + C(grade) + age", data).fit().save(tmp_path / "fit.json")
    margins = json.loads((tmp_path / "fit.json").read_text())["margins"]
    assert list(margins["counts"]) == ["C(grade)"]
    assert list(margins["values"]) == ["grade"]
    low, _, high = margins["spans"]["age"]
    assert min((data.age <= low).sum(), (data.age >= high).sum()) >= 5
    assert not np.isin(margins["spans"]["age"], data.age).any()


def test_one_persons_many_intervals_are_still_one_person(tmp_path):
    data = GBSG.assign(start=0.0, dose=GBSG.meno)[:200]
    steps = np.arange(20.0)
    person = data.iloc[[0] * 20].assign(start=steps, rfstime=steps + 1, status=0, age=120, dose=7)
    formula = "Surv(start, rfstime, status) ~ age + dose"
    klncc.CoxModel.from_formula(formula, pd.concat([data, person])).fit().save(tmp_path / "f.json")
    margins = json.loads((tmp_path / "f.json").read_text())["margins"]
    assert margins["spans"]["age"][2] < 80
    assert not margins["values"]


def test_what_has_no_ratio_says_so():
    data = INFERT.assign(rare=(INFERT.case == 1) & (INFERT.stratum < 6))
    with pytest.warns((ConvergenceWarning, DataWarning)):
        fit = matched("age + rare", data).fit()
    assert klncc.table(fit).iloc[1:, -1].tolist() == ["not estimable", "no finite estimate"]
    penalised = klncc.table(cox("nodes + ns(age, 2)").fit(lam=0.001))
    assert penalised["HR"][1:].tolist() == ["1.06", "not available", "not available"]


@pytest.mark.parametrize(
    ("ratios", "text"),
    [
        ((1.39, 1.23, 1.57), "1.39 (1.23–1.57)"),
        ((0.9978, 0.9967, 0.9989), "0.998 (0.997–0.999)"),
        ((0.03, 0.0004, 2.5), "0.03 (0.0004–2.50)"),
        ((5, 1e-44, 1e44), "5.00 (<0.0001–>9999)"),
    ],
)
def test_cells(ratios, text):
    assert ratio_text(*np.log(ratios), 2) == text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: klncc.table([f, f]), "a dict of those"),
        (lambda f: klncc.table({"Crude": [f, f]}), "Several fits under one heading"),
        (lambda f: klncc.table(f, terms=["agee"]), "Did you mean 'age'"),
        (lambda f: klncc.table(f, trend=["age"]), "A trend is for a factor"),
        (lambda f: klncc.table(f, {"grade": {1: "Low"}}), "dict of text"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(DataError, match=message):
        call(cox("age + C(grade)").fit())


def test_a_summary_has_short_lines_and_no_kkt():
    spline = "ns(age, knots=c(40.25, 50.25, 60.25), Boundary.knots=c(30.5, 70.5))"
    text = cox(f"{spline} * hormon + quantiles(pgr, 4, among=status == 0)").fit().summary()
    assert max(map(len, text.splitlines())) <= 100
    assert f"ns(age, …) is {spline}." in text
    assert "kkt" not in text
    assert "kkt" in cox("age + nodes + pgr").fit(lam=0.01, tol=0.01).summary()
