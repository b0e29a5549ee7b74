"""What klncc 0.1.0 stored still opens. Expected values are those that 0.1.0 itself gave."""

import gzip
import inspect
import json
import pickle
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import joblib
import pandas as pd
import pytest

import klncc
from klncc import DataError, DataWarning, _storage
from klncc.results.saving.format_1 import stand_in
from klncc.upgrade import convert
from tests.stored.observe import GBSG, NEW, observe

STORED = Path(__file__).parents[1] / "stored"
EXPECTED = json.loads((STORED / "expected.json").read_text())
FILES, PICKLES = (
    [name.removeprefix(folder) for name in EXPECTED if name.startswith(folder)]
    for folder in ("json/", "pickles/")
)
# Terms that 0.1.0 computed otherwise, with the values that it gave them.
CHANGED = {
    "changed_brackets": ("I(age * (grade * meno) %in% c(0, 1))", GBSG.age * GBSG.grade),
    "changed_undefined": ("is.na(gaps * hormon/meno)", GBSG.gaps.isna()),
    "changed_among": ("I(gaps %in% c(1, NA))", GBSG.gaps == 1),
}

# Renaming or removing a kind or a field needs a new VERSION, and a step in `_storage.restore`.
# A new kind, or a new field with a default, needs only its entry here.
VERSION = 1
FIELDS = """
adaptive: target model rule index alike informed
agreement: _discord
aligned study: study positions
analysis: call setting found
assistance: own shift shared
augmented design: group labels event ties weights offset cluster person plain_fit sampling score
    cheap luck host strength share origin remarks influence
baseline: labels curves centre origin
bound external: name covered coef omitted omitted_coef cov has_coefficients omitted_names
    recoded_terms only_errors
call: plan provenances seen cov_type is_task searched
case-cohort: sample
cells: rows columns
coding: columns terms layout strata offsets risk_strata matching array_offset
cohort: frame names time entry event person ids match stratum stratum_labels calipers
cohort design: group labels event ties weights offset cluster time entry person plain_fit
columns: names terms coding
comparison: table criterion within_sets
conditional logit: study table frame
cox model: study table frame
cross-validation: criterion best best_1se best_index best_1se_index _context _scores _splits
discord: slope terms probability
estimate: columns coding design effect lenders setting solution cov uninformed report baseline
    assistance own_baseline discord seen margins aliases imputations unshareable two_phase
expression: text names
external: coef cov score covers absent method
external check: slope slope_se statistic df p_value _table
fit: _estimate
fitted external: coef cov score covers absent method coding levels seen
frame: native keys rows
hazard curve: time hazard variance slope start end covariance
imputations: number between complete_df
inclusion: probability pool pool_factor person risk_sets set_factor
interval: lower upper
kl: target model rule index alike informed
l2: target model rule index alike informed
lost cases: group weights extras
mahalanobis: target model rule index alike informed
margins: total units counts values spans rare
matched design: group labels event ties weights offset cluster sampling person plain_fit
multitask: models
multitask fit: lam alpha converged kkt _context _solution
nested case-control: sample
nested sample: cohort frame person sampled design_columns names in_set group labels case rows
    counted
path: stopped _context _settings _solutions
penalty: factor group standardize
plain fit: description columns coef se
provenance: coding rows frame follow_up lacking n_missing missing_counts unnamed
report: title heading beside notes firth robust statistics
risk sets: time entry stratum calipers cases case_set
risk-set sampling: columns strata lost follow_up
risks: table note
rows: size labels kept
sample: cohort frame person sampled design_columns
seen: studies
setting: eta tau alpha lam
simulated cohort: X coef time event entry strata hazard _simulate
simulated sets: X coef case sets _simulate
simulation recipe: design options
solution: status coef kkt loglik diverging
source terms: target sources weighting rule deviation
sources: models weighting absent deviation
stability: threshold _labels per_sample bound _lam _paths _coef _penalised
study: x design coding
subcohort sample: cohort frame person sampled design_columns subcohort stratum
summary: title heading table notes
target: study positions columns penalty tol
target context: plan provenances seen cov_type is_task searched
target plan: target ways firth
tasks context: plan provenances
tasks plan: columns penalty tol targets names
term: variables full
validation: horizon competing _tables _heading _notes
variable: expression state kind levels width
weighted design: group labels event ties weights offset cluster person plain_fit time entry sample
    origin remarks
weights: inclusion members people probability auxiliary stands_for leverage
"""


def old_pickle(name):
    return STORED / "pickles" / f"{name}.pkl.gz"


def converted(path, folder):
    convert(path, folder / "new.pkl")
    return pickle.loads((folder / "new.pkl").read_bytes())


def leaves(value, place=""):
    if not isinstance(value, dict | list):
        return {place: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: v for key, item in items for at, v in leaves(item, f"{place}/{key}").items()}


def assert_same(found, expected):
    assert leaves(found) == {
        at: pytest.approx(v, rel=1e-7, abs=1e-10, nan_ok=True) if isinstance(v, float) else v
        for at, v in leaves(expected).items()
    }


def lasting(seen):
    """A fit with its rows works out its summary, and its intervals after borrowing, as today."""
    if not isinstance(seen, dict):
        return seen
    seen = {key: lasting(value) for key, value in seen.items()}
    if seen.get("type") == "MultiTaskFit":
        seen["summary"] = re.sub(r"; kkt \S+", "", seen["summary"])
    if seen.get("type") == "Stability":  # 0.1.0 left the order of ties to the processor
        ties = groupby(seen["summary"].splitlines(), key=lambda line: line.split()[-2:-1])
        seen["summary"] = [sorted(lines) for _, lines in ties]
    if seen.get("type") == "Fit" and seen["fitted"] != "refused":
        seen["summary"] = seen["summary"].splitlines()[:2]
        if seen["eta"] or seen["tau"] < 1:
            seen |= dict.fromkeys(("se", "cov", "conf_int", "risk_interval"))
    return seen


@pytest.mark.parametrize("name", [name for name in FILES if name not in CHANGED])
def test_a_file_of_format_1_gives_what_it_gave(name, tmp_path):
    fit, expected = klncc.load(STORED / "json" / f"{name}.json"), EXPECTED[f"json/{name}"]
    assert_same(observe(fit), expected)
    fit.save(tmp_path / "again.json", baseline=expected["baseline"] != "refused")
    assert_same(observe(klncc.load(tmp_path / "again.json")), expected)


@pytest.mark.parametrize("name", [name for name in PICKLES if "changed" not in name])
def test_a_converted_pickle_gives_what_it_gave(name, tmp_path):
    expected = EXPECTED[f"pickles/{name}"]
    found = observe(converted(old_pickle(name), tmp_path))
    if name == "stability_borrowing":  # its bound was never valid
        expected = expected | {"bound": float("nan"), "summary": found["summary"]}
        assert "no bound" in found["summary"]
    assert_same(lasting(found), lasting(expected))


@pytest.mark.parametrize("name", ["several.joblib", "several.zip"])
def test_joblib_and_pandas_files_convert_and_keep_what_was_shared(name, tmp_path):
    convert(STORED / name, tmp_path / name)
    several = (joblib.load if name.endswith("joblib") else pd.read_pickle)(tmp_path / name)
    assert_same(lasting(observe(several)), lasting(EXPECTED["pickles/several"]))
    assert several["best"] is several["cv"].best


def test_every_pickle_in_a_file_is_converted(tmp_path):
    names = ["external", "check", "summary"]
    (tmp_path / "old.gz").write_bytes(b"".join(old_pickle(name).read_bytes() for name in names))
    convert(tmp_path / "old.gz", tmp_path / "new")
    with (tmp_path / "new").open("rb") as file:
        for name in names:
            assert_same(observe(pickle.load(file)), EXPECTED[f"pickles/{name}"])


@pytest.mark.parametrize("name", CHANGED)
@pytest.mark.parametrize("form", ["json", "pickle"])
def test_a_term_that_changed_its_meaning_never_predicts_other_numbers(name, form, tmp_path):
    term, values = CHANGED[name]
    with pytest.warns(DataWarning, match="otherwise than R"):
        fit = (
            klncc.load(STORED / "json" / f"{name}.json")
            if form == "json"
            else converted(old_pickle(f"fit_{name}"), tmp_path)
        )
    fit.save(tmp_path / "again.json")
    expected = EXPECTED[f"json/{name}"]
    for each in (fit, klncc.load(tmp_path / "again.json")):
        assert_same(observe(each)["coef"], expected["coef"])
        with pytest.raises(DataError, match="has no column"):
            each.predict(NEW)
        assert_same(each.predict(NEW.assign(**{term: values})).tolist(), expected["predict"][2:])
    today = klncc.CoxModel.from_formula(f"Surv(rfstime, status) ~ nodes + {term}", GBSG[::8]).fit()
    assert today.coef.iloc[1] != pytest.approx(fit.coef.iloc[1], rel=0.01)


@pytest.mark.parametrize(
    "text", ["is.na(x)", "is.na(x - y)", "I((a * b) %in% 1:2)", "I(a * (b + c) %% 2)", "log(a/b)"]
)
def test_similar_terms_kept_their_meaning(text):
    assert stand_in(text) is None


@pytest.mark.parametrize("name", PICKLES)
def test_an_unconverted_pickle_names_the_command(name):
    content = gzip.decompress(old_pickle(name).read_bytes())
    with pytest.raises(DataError, match=r"python -m klncc\.upgrade OLD NEW"):
        pickle.loads(content)


class Subclass(klncc.External):
    pass


def test_a_subclass_of_today_is_not_taken_for_an_old_pickle():
    assert pickle.loads(pickle.dumps(Subclass({"age": 1}))).coef == {"age": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "cut short"),
        (gzip.decompress(old_pickle("cv").read_bytes())[:-200], "cut short"),
        (b"id,age\n1,40\n", "Cannot read"),
        ((STORED / "json" / "kl.json").read_bytes(), "klncc.load opens"),
        (b"cnowhere\nThing\n.", "needs code that is not here.*nowhere"),
        (b"cklncc._data.table\nTable\n)\x81.", "private Table"),
    ],
    ids=["empty", "cut", "text", "json", "foreign", "private"],
)
def test_a_bad_file_is_explained_and_nothing_is_written(content, cause, tmp_path):
    (old := tmp_path / "old").write_bytes(content)
    with pytest.raises(DataError, match=cause):
        convert(old, tmp_path / "new")
    assert (list(tmp_path.iterdir()), old.read_bytes()) == ([old], content)
    assert sys.modules["klncc.models"].CoxModel is klncc.CoxModel


def test_the_command_converts_and_never_overwrites(tmp_path):
    new = tmp_path / "new.pkl"
    command = [sys.executable, "-W", "error", "-m", "klncc.upgrade"]
    subprocess.run([*command, old_pickle("fit_firth"), new], check=True, capture_output=True)
    content = new.read_bytes()
    assert_same(observe(pickle.loads(content))["coef"], EXPECTED["pickles/fit_firth"]["coef"])
    again = subprocess.run([*command, new, new], capture_output=True, text=True)
    assert (again.returncode, new.read_bytes()) == (1, content)
    assert again.stderr.startswith("Cannot write")


def fields_of(cls):
    names = []
    for each in inspect.signature(getattr(cls, "_restore", cls)).parameters.values():
        names += cls._fields if each.kind is each.VAR_KEYWORD else [each.name]
    return set(names)


def test_stored_kinds_and_fields_change_only_on_purpose():
    rows = (row.split(":") for row in FIELDS.replace("\n    ", " ").strip().splitlines())
    pinned = {kind: set(names.split()) for kind, names in rows}
    assert {kind: fields_of(cls) for kind, cls in _storage.KINDS.items()} == pinned
    assert _storage.VERSION == VERSION
