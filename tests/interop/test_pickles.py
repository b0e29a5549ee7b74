"""A pickle holds versioned plain state, and nothing that the fit did not use."""

import io
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest

import klncc
from klncc import _storage
from klncc._fitting.parallel import Runner

WILMS = klncc.datasets.load_wilms().iloc[::4]
NAMED = WILMS.assign(name=[f"Patient-{k}" for k in range(len(WILMS))], fold=WILMS.seqno % 3)
EARLIER, LATER = NAMED[NAMED.study == 3], NAMED[NAMED.study == 4]


def cox(frame=LATER, terms="scale(age) + C(stage)"):
    return klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {terms}", frame)


def nested():
    sample = klncc.sample_ncc(LATER, time="edrel", event="rel", controls=2, seed=1)
    formula = "case ~ age + strata(set)"
    return klncc.ConditionalLogit.from_formula(
        formula, sample, set_time="set_time", at_risk="at_risk"
    )


def tasks():
    return klncc.MultiTask({3: cox(EARLIER), 4: cox()})


RESULTS = {
    "fit": lambda: cox().fit(),
    "polars": lambda: cox(pl.from_pandas(LATER)).fit(firth=True),
    "nested": lambda: nested().fit(external=klncc.External({"age": 0.01, "stage": 0.3}), eta=1),
    "borrowed": lambda: cox().fit(external=cox(EARLIER).fit(), eta=1),
    "l2": lambda: cox().fit(external=klncc.External({"stage2": 1}, method="l2"), eta=1),
    "sources": lambda: cox().fit(sources=[cox(EARLIER)], tau=0.5),
    "path": lambda: cox().fit_path(lam=[0.1, 0.01]),
    "cv": lambda: cox().fit_cv(lam=[0.1, 0.01], folds="fold"),
    "stability": lambda: cox().select_stable(pairs=2),
    "check": lambda: cox().check_external(cox(EARLIER).fit()),
    "tasks": lambda: tasks().fit(lam=0.01),
}
OTHERS = {
    "model": cox,
    "matched": nested,
    "multitask": tasks,
    "external": lambda: klncc.External.from_ratios({"age": (2, 1, 4)}),
    "fitted external": lambda: cox().fit().as_external(),
    "sources object": lambda: klncc.Sources([cox()]),
    "summary": lambda: cox().fit().summary(),
    "interval": lambda: cox().fit().risk_interval(LATER[:2], 365),
    "simulated sets": lambda: klncc.datasets.simulate_matched(5, seed=1),
    "simulated cohort": lambda: klncc.datasets.simulate_cohort(9, seed=1),
}


class Recording(pickle.Unpickler):
    def find_class(self, module, name):
        self.names.add(f"{module}.{name}")
        return super().find_class(module, name)


@pytest.mark.parametrize("name", RESULTS | OTHERS)
def test_a_pickle_names_one_function_of_klncc(name):
    original = (RESULTS | OTHERS)[name]()
    reader = Recording(io.BytesIO(pickle.dumps(original)))
    reader.names = set()
    copy = reader.load()
    assert {name for name in reader.names if "klncc" in name} == {"klncc._storage.restore"}
    assert (type(copy), repr(copy)) == (type(original), repr(original))
    assert name not in RESULTS or copy.summary() == original.summary()


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_holds_no_column_that_it_did_not_use(name):
    assert b"Patient" not in pickle.dumps(RESULTS[name]())


def test_a_pickled_lender_holds_none_of_its_rows():
    assert len(pickle.dumps(cox(klncc.datasets.load_wilms()).fit().as_external())) < 3000


def test_a_pickled_model_can_still_read_any_column():
    model, options = cox(), {"external": klncc.External({"histol": 1.5}), "eta": 1}
    with pytest.warns(klncc.DataWarning, match="Nothing is borrowed"):
        fits = [each.fit(**options) for each in (model, pickle.loads(pickle.dumps(model)))]
    pd.testing.assert_series_equal(*(fit.coef for fit in fits))


def test_parallel_tasks_hold_neither_the_table_nor_its_index(monkeypatch):
    sent, run = [], Runner.map

    def record(self, function, tasks):
        sent.append(pickle.dumps(tasks))
        return run(self, function, tasks)

    monkeypatch.setattr(Runner, "map", record)
    model, lender = cox(LATER.set_index("name", drop=False)), cox(EARLIER)
    with joblib.parallel_config(backend="sequential"):
        model.fit_cv(sources=[lender], tau=[0, 1], repeats=1)
        model.compare(external=lender.fit(), eta=[0, 1], folds=2)
        model.select_stable(pairs=1)
    assert sent
    assert not any(b"Patient" in each for each in sent)


def test_a_pickle_from_a_later_release_says_so(monkeypatch):
    monkeypatch.setattr(_storage, "VERSION", _storage.VERSION + 1)
    content = pickle.dumps(klncc.External({"age": 1}))
    monkeypatch.undo()
    with pytest.raises(klncc.DataError, match="Upgrade klncc"):
        pickle.loads(content)


def test_a_saved_file_holds_no_identifiers(tmp_path):
    infert = klncc.datasets.load_infert()
    infert = infert.assign(family=[f"Family-{k}" for k in infert.stratum])
    model = klncc.ConditionalLogit.from_formula("case ~ induced + family + strata(stratum)", infert)
    with pytest.raises(klncc.DataError, match=r"'family'.* would identify them"):
        model.fit(lam=0.01).save(tmp_path / "fit.json")
    assert not list(tmp_path.iterdir())
    few_rare = LATER.assign(site=[f"site {k if k < 3 else 3 + k % 8}" for k in range(len(LATER))])
    cox(few_rare, "site").fit(lam=0.01).save(tmp_path / "fit.json")


@pytest.mark.parametrize("form", ["table", "standardised", "sparse", "formula"])
def test_a_saved_file_holds_no_dummies_of_an_identifier(form, tmp_path):
    rows = LATER[:120].reset_index(drop=True)
    people = pd.get_dummies(pd.Series([f"Family_{k // 2}" for k in range(120)]), drop_first=True)
    markers = pd.DataFrame(np.random.default_rng(0).random((120, 60)) < 1 / 60).add_prefix("rs")

    def save(dummies):
        X = dummies.loc[:, dummies.any()].astype(float).assign(age=rows.age)
        if form == "formula":
            table = pd.concat([dummies, rows[["age", "edrel", "rel"]]], axis=1)
            model = klncc.CoxModel.from_formula("Surv(edrel, rel) ~ .", table)
        else:
            X = (X - X.mean()) / X.std() if form == "standardised" else X
            X = X.astype(pd.SparseDtype(float, 0)) if form == "sparse" else X
            model = klncc.CoxModel(X, rows.edrel, rows.rel)
        model.fit(lam=0.1).save(tmp_path / "fit.json")

    with pytest.raises(klncc.DataError, match=r"'Family_1.* would identify them"):
        save(people)
    assert not list(tmp_path.iterdir())
    save(markers.loc[:, markers.any()])  # rare variants are as rare, but name nobody


def test_a_result_holds_none_of_the_tables_attrs():
    table = LATER.copy()
    table.attrs["names"] = "Patient"
    assert b"Patient" not in pickle.dumps(cox(table).fit())


def test_identifiers_are_judged_by_people_and_not_by_rows_or_hospitals(tmp_path):
    rows = LATER[:60].assign(person=[f"Patient {k}" for k in range(60)])
    split = pd.concat([rows.assign(start=k, stop=k + 1, rel=rows.rel * (k == 5)) for k in range(6)])
    fit = klncc.CoxModel.from_formula("Surv(start, stop, rel) ~ person", split).fit(lam=0.1)
    with pytest.raises(klncc.DataError, match="would identify them"):
        fit.save(tmp_path / "fit.json")
    hospital = np.arange(len(LATER)) % 30
    fit = cox(
        LATER.assign(hospital=hospital, region=hospital % 10), "C(region) + cluster(hospital)"
    ).fit()
    fit.save(tmp_path / "fit.json")
    pd.testing.assert_series_equal(klncc.load(tmp_path / "fit.json").coef, fit.coef)
