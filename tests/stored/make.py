"""Write the files of this folder. Run it with klncc 0.1.0 (commit 04bd1de) installed:

    python tests/stored/make.py [FOLDER]

The committed files come from Python 3.10, NumPy 1.26, pandas 2.1, SciPy 1.11 and scikit-learn 1.6,
since newer libraries read the pickles of older ones, but not the reverse.
"""

import gzip
import json
import pickle
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from observe import GBSG, INFERT, NEW, X, observe, outcome
from scipy.sparse import csc_array

import klncc
from klncc import ConditionalLogit, CoxModel, External, MultiTask, Sources
from klncc.sklearn import ConditionalLogitEstimator, CoxEstimator

assert not hasattr(klncc, "_storage"), "These files must be written by klncc 0.1.0."
warnings.simplefilter("ignore")
FOLDER = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent)
OWN, OTHER, THIRD = GBSG[::8], GBSG[1::8], GBSG[2::8]
TERMS = "ns(age, 2) + C(grade) + log(nodes)"


def cox(terms=TERMS, data=OWN, **options):
    return CoxModel.from_formula(f"Surv(rfstime, status) ~ {terms}", data, **options)


def matched(terms="spontaneous + C(induced)", **options):
    return ConditionalLogit.from_formula(f"case ~ {terms} + strata(stratum)", INFERT, **options)


def nested(sample, **options):
    options |= {"set_time": "set_time", "at_risk": "at_risk"}
    return ConditionalLogit.from_formula("case ~ age + log(nodes) + strata(set)", sample, **options)


def sampled(**options):
    return klncc.sample_ncc(OWN, time="rfstime", event="status", controls=2, seed=1, **options)


x, pairs = OWN[X].to_numpy(float), INFERT[["spontaneous", "induced"]].to_numpy(float)
gappy = sampled(match="meno")
gappy.loc[gappy.index[:4], "age"] = np.nan
bare = sampled()[["case", "set", "set_time", "at_risk", "age", "nodes"]]
MODELS = {
    "cox_formula": cox(TERMS + " + strata(meno) + offset(size/100)"),
    "cox_arrays": CoxModel(x, OWN.rfstime, OWN.status, OWN.rfstime / 9, OWN.meno, ties="breslow"),
    "cox_sparse": CoxModel(csc_array(x), OWN.rfstime, OWN.status),
    "cox_robust": cox(data=OWN.assign(w=OWN.age / 50), weights="w", cluster="size"),
    "cox_lacking": cox("age + hormon + nodes", OWN.assign(hormon=np.nan)),
    "matched_formula": matched("spontaneous * C(induced > 0) + offset(induced/5)"),
    "matched_arrays": ConditionalLogit(pairs, INFERT.case, INFERT.stratum, ties="efron"),
    "matched_sparse": ConditionalLogit(csc_array(pairs), INFERT.case, INFERT.stratum),
    "nested": nested(gappy),
    # Today's checks refuse these two.
    "nested_without_case_fraction": nested(bare),
    "clusters_across_sets": ConditionalLogit(
        pairs, INFERT.case, INFERT.stratum, cluster=np.arange(len(pairs)) % 11, ties="efron"
    ),
}

target, lender = cox(), cox(data=OTHER).fit()
published = External({"log(nodes)": 0.45, "hormon": -0.3})
ridge = External({"log(nodes)": 0.45}, method="l2")
ratios = External.from_ratios({"log(nodes)": (1.6, 1.3, 1.9)}, method="mahalanobis")
wider = Sources([cox(TERMS + " + hormon", OTHER), cox("log(nodes)", THIRD)], deviation=2)
tasks = MultiTask({"a": target, "b": cox(TERMS + " + hormon", OTHER[OTHER.grade > 1])})
FITS = {name: model.fit() for name, model in MODELS.items()} | {
    "penalised": cox(TERMS + " + I(0 * age)").fit(lam=0.02, alpha=0.5, penalty_groups="terms"),
    "firth": matched().fit(firth=True),
    "separated": matched("spontaneous + I(case * (stratum < 4))").fit(),
    "kl": target.fit(external=lender, eta=1),
    "kl_several": target.fit(external={"a": lender, "b": published}, eta={"a": 1, "b": 0.5}),
    "kl_penalised": target.fit(external=published, eta=2, lam=0.01),
    "l2": target.fit(external=ridge, eta=1),
    "mahalanobis": target.fit(external=ratios, eta=1),
    "exchangeable": target.fit(external=lender, eta=1, cov_type="exchangeable"),
    "sources": target.fit(sources=[cox(data=OTHER)], tau=0.5),
    "deviations": target.fit(sources=wider, tau=0.5, lam=0.005),
    "task": tasks.fit(lam=0.01)["b"],
    # What today's formulas refuse, or read as another reference level.
    "references": cox(
        'relevel(unused, 2) + C(arm, contr.treatment("yes")) + ns(age, df=4, knots=c(50))'
    ).fit(),
}
# Terms that today's formulas compute otherwise.
CHANGED = {
    "brackets": "I(age * (grade * meno) %in% c(0, 1))",
    "undefined": "is.na(gaps * hormon/meno)",
    "among": "I(gaps %in% c(1, NA))",
}
FITS |= {f"changed_{name}": cox(f"nodes + {term}").fit() for name, term in CHANGED.items()}

(FOLDER / "json").mkdir(parents=True, exist_ok=True)
(FOLDER / "pickles").mkdir(exist_ok=True)
expected = {}


def keep(name, value):
    content = pickle.dumps(value)
    (FOLDER / "pickles" / f"{name}.pkl.gz").write_bytes(gzip.compress(content, mtime=0))
    expected[f"pickles/{name}"] = observe(pickle.loads(content))


for name, fit in FITS.items():
    keep(f"fit_{name}", fit)
    path = FOLDER / "json" / f"{name}.json"
    if outcome(lambda: fit.save(path, baseline=name != "l2")) == "refused":  # noqa: B023
        fit.save(path)
    expected[f"json/{name}"] = observe(klncc.load(path))
for name, model in MODELS.items():
    keep(f"model_{name}", model)
for name in ("cox_formula", "nested", "kl", "firth"):
    observe(FITS[name])
    keep(f"used_{name}", FITS[name])
for name in ("cox_formula", "nested", "matched_arrays", "kl_several", "deviations", "penalised"):
    keep(f"loaded_{name}", klncc.load(FOLDER / "json" / f"{name}.json"))

cv = target.fit_cv(external={"a": lender}, eta=[0, 1], lam=[0.1, 0.01], repeats=2)
y = OWN[["rfstime", "status"]]
OTHERS = {
    "external": published,
    # These ways have since come to adjust differently, so only "zero" can lend the same numbers.
    "external_l2": External(ridge.coef, method="l2", absent="zero"),
    "external_ratios": External(ratios.coef, ratios.cov, method="mahalanobis", absent="zero"),
    "sources": Sources(wider.models, weighting="pooled", absent="zero", deviation=2),
    "external_score": External(score=np.log(OWN.nodes) / 2, covers="nodes"),
    "external_fitted": lender.as_external(absent="zero"),
    "external_loaded": klncc.load(FOLDER / "json" / "cox_arrays.json").as_external(),
    "multitask": tasks,
    "multitask_fit": tasks.fit(lam=0.01),
    "multitask_path": tasks.fit_path(lam=[0.1, 0.01]),
    "multitask_cv": tasks.fit_cv(lam=[0.1, 0.01], repeats=1),
    "path": matched().fit_path(lam=[0.1, 0.01, 0]),
    "path_borrowing": target.fit_path(external=ridge, eta=[0, 1], sources=wider.models, tau=0.5),
    "cv": cv,
    "cv_matched": matched().fit_cv(lam=[0.1, 0.01], criterion="concordance", repeats=1),
    "stability": target.select_stable(pairs=3),
    "stability_borrowing": target.select_stable(external=lender, eta=1, pairs=3),
    "check": target.check_external(lender),
    "summary": lender.summary(),
    "interval": lender.risk_interval(NEW, [500, 1000]),
    "simulated_sets": klncc.datasets.simulate_matched(5, controls=2, columns=2, seed=1),
    "simulated_cohort": klncc.datasets.simulate_cohort(9, strata=2, columns=2, seed=1),
    "estimator_cox": CoxEstimator(external=External({"age": 0.01}), eta=1).fit(OWN[X], y),
    "estimator_matched": ConditionalLogitEstimator(lam=0.01).fit(
        pairs, INFERT.case, INFERT.stratum
    ),
}
for name, value in OTHERS.items():
    keep(name, value)

table = pd.DataFrame({"fit": [lender, FITS["firth"]]})
several = {"cv": cv, "best": cv.best, "more": [(target, published.coef), table], "seed": 1}
keep("several", several)
joblib.dump(several, FOLDER / "several.joblib", compress=3)
pd.to_pickle(several, FOLDER / "several.zip")
lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in expected.items())
(FOLDER / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
