import pickle

import numpy as np
import pandas as pd

import klncc
from klncc.datasets import simulate_matched

FORMULA = "case ~ x0 + x1 + x2 + strata(set)"


def build(frame, formula=FORMULA):
    return klncc.ConditionalLogit.from_formula(formula, frame)


def test_each_row_is_the_held_out_deviance_of_its_method():
    frame = simulate_matched(90, columns=3, seed=2).frame
    frame = frame.assign(fold=frame["set"] % 3, score=lambda d: 0.5 * d.x0 - 0.2 * d.x1)
    external = klncc.External(coef={"x0": 0.5, "x1": -0.2})
    table = build(frame).compare(external=external, eta=2, folds="fold")
    deviances = []
    for k in range(3):
        train, test = frame[frame["fold"] != k], frame[frame["fold"] == k]
        slope = build(train, "case ~ score + strata(set)").fit().coef["score"]
        scores = {
            "internal": build(train).fit().predict(test),
            "external": test["score"],
            "external recalibrated": slope * test["score"],
            "external + new columns": build(train, "case ~ score + x2 + strata(set)")
            .fit()
            .predict(test),
            "adaptive": build(train).fit(external=external).predict(test),
            "borrowed": build(train).fit(external=external, eta=2).predict(test),
        }
        risk = np.exp(pd.DataFrame(scores))
        chance = risk / risk.groupby(test["set"]).transform("sum")
        deviances.append(-2 * np.log(chance[test["case"] == 1]).mean())
    by_fold = pd.DataFrame(deviances)
    paired = by_fold.sub(by_fold["borrowed"], axis=0)
    rows = table.loc[by_fold.columns]
    np.testing.assert_allclose(rows["deviance"], by_fold.mean())
    np.testing.assert_allclose(rows["vs_borrowed"], paired.mean(), atol=1e-9)
    np.testing.assert_allclose(rows["vs_borrowed_se"], paired.sem(), atol=1e-9)
    assert list(table.index) == ["internal", "internal ridge", *by_fold.columns[1:]]


def test_it_ignores_row_order_and_threads(design):
    frame, build_model, external = design
    options = {"external": external, "eta": [0, 1, 8], "folds": 3}
    table = build_model(frame).compare(**options)
    assert table.notna().all(axis=None)
    other = build_model(frame.sample(frac=1, random_state=0)).compare(**options, n_jobs=2)
    pd.testing.assert_frame_equal(other, table, atol=1e-6)


def test_on_noise_nothing_beats_chance():
    """Tuning that saw the held-out sets would, with this many columns to choose from."""
    study = simulate_matched(60, controls=1, coef=np.zeros(150), seed=4)
    model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    external = klncc.External(coef={"x0": 0.1})
    table = model.compare(external=external, eta=[0, 1], lam="auto", folds=4)
    assert np.isnan(table.loc["internal", "deviance"])  # It has more columns than sets.
    assert (table["deviance"].dropna() > 2 * np.log(2) - 0.06).all()


def test_sources_alone_give_three_rows():
    target, source = (build(simulate_matched(50, columns=3, seed=k).frame) for k in (1, 2))
    table = target.compare(sources=[source], tau=[0, 1], folds=3, criterion="brier")
    assert list(table.index) == ["internal", "internal ridge", "borrowed"]
    np.testing.assert_allclose(
        table["vs_internal"], table["brier"] - table["brier"].iloc[0], atol=1e-12
    )
    assert list(target.compare(folds=3).index) == ["internal", "internal ridge"]


def test_under_a_penalty_the_rivals_have_it_too():
    frame = simulate_matched(90, columns=3, seed=2).frame
    frame = frame.assign(fold=frame["set"] % 3, score=lambda d: 0.5 * d.x0 - 0.2 * d.x1)
    external, penalty = klncc.External({"x0": 0.5, "x1": -0.2}), {"lam": 0.02}
    options = {**penalty, "penalty_factor": {"x0": 0}}
    table = build(frame).compare(external=external, eta=2, folds="fold", **options)
    deviances = []
    for k in range(3):
        train, test = frame[frame["fold"] != k], build(frame[frame["fold"] == k])
        updated = build(train, "case ~ score + x2 + strata(set)")
        fits = {
            "internal penalised": build(train).fit(**options),
            "unpenalised columns": build(train, "case ~ x0 + strata(set)").fit(),
            "external + new columns": updated.fit(**penalty, penalty_factor={"score": 0}),
            "adaptive": build(train).fit(external=external, **options),
        }
        deviances.append({name: fit.score(test)["deviance"] for name, fit in fits.items()})
    expected = pd.DataFrame(deviances).mean()
    np.testing.assert_allclose(table.loc[expected.index, "deviance"], expected, atol=1e-6)
    alone = build(frame).compare(folds="fold", **options)
    assert list(alone.index) == ["internal", "internal ridge", *expected.index[:2]]
    np.testing.assert_allclose(alone["vs_penalised"], table["vs_penalised"][:4])


def test_the_printed_table_shows_the_answer():
    study = simulate_matched(100, seed=1)
    model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    table = model.compare(external=klncc.External(study.external_coef()), eta=[0, 8], folds=4)
    with pd.option_context("display.max_columns", 2):
        text = str(table)
    assert f"{table.loc['borrowed', 'vs_internal']:.4g}" in text
    assert f"The best is {table['deviance'].idxmin()!r}. It beats 'internal' by" in text
    assert "within-set concordance" in text
    assert type(table[["concordance"]]) is pd.DataFrame
    assert str(pickle.loads(pickle.dumps(table))) == text


def test_a_win_over_an_overfitted_model_is_set_against_ridge():
    study = simulate_matched(20, columns=30, seed=1)
    model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    table = model.compare(external=klncc.External(study.external_coef()), eta=[1, 8], folds=3)
    best, text = table.loc[table["deviance"].idxmin()], " ".join(str(table).split())
    gain = table.loc["internal ridge", "deviance"] - best["deviance"]
    assert f"'internal ridge', which only shrinks, by {gain / best['vs_ridge_se']:.1f}" in text
    assert np.isnan(table.loc["adaptive", "deviance"])
    assert "could not be fitted" in text
