import contextlib
import copy
import datetime
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import klncc
from klncc import ConditionalLogit, CoxModel, DataError, External, Sources

GBSG = klncc.datasets.load_gbsg()
FORMULA = "Surv(rfstime, status) ~ ns(age, 3) + C(grade) + log(nodes) + strata(meno)"
PUBLISHED = External({"log(nodes)": 0.45})
OTHERS = pd.DataFrame({name: np.roll(GBSG[name], 7 * k) for k, name in enumerate(GBSG)})
OTHERS["rfstime"] += 0.5  # the very same follow-up times would show the same people
VERSION_1 = Path(__file__).with_name("fit_version_1.json")


def cohort(rows=slice(None), formula=FORMULA):
    return CoxModel.from_formula(formula, GBSG.iloc[rows])


def source():
    return cohort(slice(1, None, 2), FORMULA + " + hormon")


FITS = {
    "ordinary": lambda: cohort().fit(),
    "firth": lambda: cohort(slice(0, None, 4)).fit(firth=True),
    "borrowed": lambda: cohort().fit(external=PUBLISHED, eta=2, cov_type="exchangeable"),
    "several": lambda: cohort().fit(
        external={"a": PUBLISHED, 7: External({"grade2": 0.5})}, eta={"a": np.inf, 7: 1}
    ),
    "lasso": lambda: cohort().fit(lam=0.02, alpha=0.5),
    "sources": lambda: cohort(slice(0, None, 2)).fit(sources=[source()], tau=0.3),
    "deviations": lambda: cohort(slice(0, None, 2)).fit(
        sources=Sources([source()], deviation=0.1), tau=0.3, lam=0.002
    ),
    "task": lambda: klncc.MultiTask({"a": cohort(), "b": source()}).fit(lam=0.01)["a"],
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "fit.json"


def reloaded(fit, file, **options):
    fit.save(file, **options)
    return klncc.load(file)


@pytest.mark.parametrize("kind", FITS)
def test_a_loaded_fit_answers_as_the_original(kind, file):
    fit = FITS[kind]()
    loaded = reloaded(fit, file, baseline=True)
    for name in ("eta", "tau", "lam", "alpha", "loglik", "kkt", "converged", "aic"):
        np.testing.assert_equal(getattr(loaded, name), getattr(fit, name))
    new = GBSG.iloc[::-50]
    answers = [
        lambda f: f.coef.to_frame().assign(se=f.se),
        lambda f: f.cov,
        lambda f: f.conf_int(0.9),
        lambda f: f.tidy(exponentiate=True),
        lambda f: f.deviations,
        lambda f: f.predict(new).to_frame(),
        lambda f: f.score(cohort(slice(300))).to_frame(),
        lambda f: f.baseline_hazard(),
        lambda f: f.predict_risk(new, [365, 1000]),
        lambda f: CoxModel.from_formula(FORMULA, OTHERS).fit(external=f, eta=1).tidy(),
    ]
    if not fit.lam:
        answers.append(lambda f: pd.concat(f.risk_interval(new, [365, 1000])))
    for answer in answers:
        assert_frame_equal(answer(loaded), answer(fit), rtol=1e-13, atol=0)
    assert loaded.summary() == fit.summary()
    assert loaded._repr_html_() == fit._repr_html_()
    assert pickle.loads(pickle.dumps(loaded)).summary() == fit.summary()
    first = file.read_bytes()
    loaded.save(file, baseline=True)
    assert file.read_bytes() == first


def test_a_sample_keeps_its_probabilities_and_risks(file):
    wilms = klncc.datasets.load_wilms()
    ncc = klncc.sample_ncc(wilms, time="edrel", event="rel", controls=2, match=["study"], seed=1)
    formula = "case ~ factor(stage) + age + strata(set)"
    fit = ConditionalLogit.from_formula(formula, ncc, set_time="set_time", at_risk="at_risk").fit()
    loaded = reloaded(fit, file, baseline=True)
    assert_series_equal(loaded.predict(ncc, "probability"), fit.predict(ncc, "probability"))
    assert_frame_equal(loaded.predict_risk(ncc, [1000]), fit.predict_risk(ncc, [1000]))


@pytest.mark.parametrize(
    "labels",
    [
        ["é$", "Infinity"],
        [2**60, 2**60 + 1],
        [0.5, 1.5],
        [True, False],
        pd.to_datetime(["2020-01-01", "2021-06-01"]),
        pd.to_datetime(["2020-01-01", "2021-06-01"]).tz_localize("Europe/Oslo"),
        [datetime.date(2020, 1, 1), datetime.date(2021, 6, 1)],
    ],
)
@pytest.mark.parametrize("strata", ["site", "site, hormon"])
def test_strata_keep_their_labels(labels, strata, file):
    data = GBSG.assign(site=pd.Series(labels).take(GBSG["meno"]).array)
    fit = CoxModel.from_formula(f"Surv(rfstime, status) ~ age + strata({strata})", data).fit()
    loaded = reloaded(fit, file, baseline=True)
    assert_frame_equal(loaded.predict_risk(data, [900]), fit.predict_risk(data, [900]))


def test_nan_and_infinity_survive_in_strict_json(file):
    x = np.array([[1, 5], [0, 5]] * 3)
    with pytest.warns((klncc.ConvergenceWarning, klncc.DataWarning)):
        fit = ConditionalLogit(x, x[:, 0], [0, 0, 1, 1, 2, 2]).fit()
    loaded = reloaded(fit, file)
    json.loads(file.read_text(), parse_constant=pytest.fail)
    assert not loaded.converged
    np.testing.assert_equal(loaded.se.to_numpy(), [np.inf, np.nan])
    assert_series_equal(loaded.predict(x), fit.predict(x))
    assert "separation" in loaded.summary()


def test_by_default_nothing_grows_with_the_rows_or_names_one(file):
    data = GBSG.assign(site="ward-" + GBSG["meno"].astype(str), rfstime=GBSG["rfstime"] + 0.4375)
    data.index = "patient-" + data["pid"].astype(str)
    sizes = []
    for rows in (100, 686):
        model = CoxModel.from_formula("Surv(rfstime, status) ~ age + strata(site)", data[-rows:])
        loaded = reloaded(model.fit(), file)
        sizes.append(file.stat().st_size)
        assert not any(text in file.read_text() for text in ("ward-", "patient-", ".4375"))
    assert abs(sizes[1] - sizes[0]) < 50
    with pytest.raises(DataError, match="baseline=True"):
        loaded.predict_risk(data, [365])
    for needs_rows in (loaded.predict, loaded.residuals, loaded.tests):
        with pytest.raises(DataError, match="needs the data"):
            needs_rows()


def test_version_1_stays_readable():
    """The expected values are R's, from coxph and survfit with FORMULA on every eighth row."""
    fit = klncc.load(VERSION_1)
    new = pd.DataFrame({"age": [40, 65], "grade": [3, 1], "nodes": [8, 1], "meno": [0, 1]})
    np.testing.assert_allclose(
        fit.coef,
        [0.27442666, -1.04839493, -0.13803605, -0.16141259, -0.27415022, 0.75808575],
        atol=1e-7,
    )
    np.testing.assert_allclose(
        fit.se, [1.40770690, 2.17323356, 1.28232203, 0.57409244, 0.62657028, 0.21852241], atol=1e-7
    )
    np.testing.assert_allclose(
        fit.predict_risk(new, [730])[730], [0.36112963, 0.09002587], atol=1e-7
    )
    np.testing.assert_allclose(
        fit.risk_interval(new, [730]).upper[730], [0.71133490, 0.30145494], atol=1e-7
    )


def test_a_failed_save_leaves_the_old_file(file, monkeypatch):
    file.write_text("old")

    def disk_full(_):
        raise OSError("No space left")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        cohort().fit().save(file)
    assert file.read_text() == "old"
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes, and links need a privilege")
def test_saving_keeps_a_link_and_a_private_mode(file):
    file.touch(0o600)
    link = file.with_name("latest.json")
    link.symlink_to(file)
    cohort().fit().save(link)
    assert link.is_symlink()
    assert file.stat().st_mode & 0o777 == 0o600
    assert klncc.load(file).converged


def test_saving_over_a_read_only_file_leaves_no_draft(file):
    file.touch()
    file.chmod(0o444)
    with contextlib.suppress(PermissionError):  # Windows refuses, and other systems replace it.
        cohort().fit().save(file)
    assert list(file.parent.iterdir()) == [file]


def test_a_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(tmp_path))
    cohort().fit().save("~/fit.json")
    assert (tmp_path / "fit.json").exists()
    assert klncc.load("~/fit.json").converged


def test_a_bad_destination_is_named(tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "fit.json"):
        with pytest.raises(DataError, match="folder that exists"):
            cohort().fit().save(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not complete JSON"),
        (b'{"format": "klncc.fit", "vers', "not complete JSON"),
        (pickle.dumps({"coef": 1}), "not complete JSON"),
        (b"[" * 200_000, "not complete JSON"),
        (b'{"format": "klncc.fit", "version": NaN}', "not complete JSON"),
        (b"[1, 2]", "not a file that Fit.save wrote"),
        (b'{"format": "klncc.fit", "version": 3}', "Upgrade klncc"),
        (b'{"format": "klncc.fit", "version": 2}', "damaged.*'columns'"),
        (b'{"format": "klncc.fit", "version": 1}', "damaged.*'design'"),
    ],
    ids=range(9),
)
def test_other_files_are_refused(content, message, file):
    file.write_bytes(content)
    with pytest.raises(DataError, match=f"fit.json.*{message}"):
        klncc.load(file)


def test_oversized_files_are_neither_read_nor_written(file, monkeypatch):
    with file.open("wb") as sparse:
        sparse.truncate(10**9)
    with pytest.raises(DataError, match="over 50 MB"):
        klncc.load(file)
    monkeypatch.setattr(klncc.results.saving, "MAX_BYTES", 10_000)
    with pytest.raises(DataError, match="Leave out the baseline"):
        cohort().fit().save(file, baseline=True)


@pytest.mark.parametrize("code", ["open('ran', 'w')", "__import__('os').mkdir('ran')", "np.save"])
def test_a_stored_expression_runs_no_code(code, file, monkeypatch):
    monkeypatch.chdir(file.parent)
    saved = json.loads(VERSION_1.read_text())
    saved["coding"]["strata"][0]["expression"] = f"I({code}(age))"
    file.write_text(json.dumps(saved))
    with pytest.raises(DataError):
        klncc.load(file)
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    ("key", "value"),
    [("coef", [1.0]), ("coef", ["1"] * 6), ("lam", -1), ("tau", "NaN"), ("cov", [[1.0]] * 6)],
)
def test_a_wrong_field_is_named(key, value, file):
    file.write_text(json.dumps({**json.loads(VERSION_1.read_text()), key: value}))
    with pytest.raises(DataError, match=f"damaged: {key}"):
        klncc.load(file)


def places(node, path=()):
    keys = node if isinstance(node, dict) else range(len(node))[:1]
    for key in keys:
        yield (*path, key)
        if isinstance(node[key], dict | list):
            yield from places(node[key], (*path, key))


def test_damage_anywhere_gives_a_data_error_or_a_usable_fit(file):
    intact, refused = json.loads(VERSION_1.read_text()), []
    for *parents, key in places(intact):
        for wrong in (None, "x", 10**400, [], {}, [[None]]):
            saved = node = copy.deepcopy(intact)
            for parent in parents:
                node = node[parent]
            node[key] = wrong
            file.write_text(json.dumps(saved))
            try:
                fit = klncc.load(file)
                fit.summary()
                fit.risk_interval(GBSG[:2], [365])
                refused.append(False)
            except DataError:
                refused.append(True)
    assert np.mean(refused) > 0.8
