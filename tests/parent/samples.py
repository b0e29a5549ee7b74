"""Samples of the Wilms cohort and of an untidy one, and who was eligible, found the slow way."""

from dataclasses import replace

import numpy as np
import pandas as pd

import klncc
from klncc._design.study import Study
from klncc._parent.weighted import with_leverage

WILMS = klncc.datasets.load_wilms().assign(age=lambda d: d["age"] / 12)
KNOWN = WILMS.drop(columns="histol")
RELAPSE = {"time": "edrel", "event": "rel"}
TERMS, SURROGATE = "C(stage) + age + C(histol)", "C(instit)"
SAMPLE = klncc.sample_ncc(WILMS, **RELAPSE, controls=1, seed=1)
SUBCOHORT = WILMS[WILMS["in.subcohort"] | (WILMS["rel"] == 1)]
FOLLOW_UP = {"time": "time", "event": "event", "entry": "entry"}


def nested(cohort=KNOWN, sample=SAMPLE, **rule):
    return klncc.NestedCaseControl(cohort, sample, **RELAPSE, **rule)


def case_cohort(cohort=KNOWN, sample=SUBCOHORT, **rule):
    rule = {"subcohort": "in.subcohort", "id": "seqno"} | rule
    return klncc.CaseCohort(cohort, sample, **RELAPSE, **rule)


def untidy(people=400, seed=0):
    """Late entry, ties and strata. `x` is the marker, and `s` its surrogate."""
    rng = np.random.default_rng(seed)
    z, noise, error, u = rng.normal(size=(4, people))
    x, entry = 0.4 * z + noise, rng.integers(0, 4, people) * 1.0
    lasts = np.ceil(rng.exponential(60, people) / np.exp(0.5 * z + 0.5 * x))
    ends = rng.integers(8, 25, people)
    columns = {"entry": entry, "time": entry + np.minimum(lasts, ends), "event": lasts <= ends}
    columns |= {"z": z, "x": x, "s": x + 0.6 * error, "u": u, "site": rng.integers(2, size=people)}
    return pd.DataFrame(columns).assign(id=lambda d: "p" + d.index.astype(str))


def eligible(cohort, cases, match=(), caliper=None):
    """Sets × rows, for sets of one case each."""
    column = {name: values.to_numpy() for name, values in cohort.items()}
    time = column["time"][cases, None]
    allowed = (column["entry"] < time) & (time <= column["time"])
    for name in match:
        allowed &= column[name] == column[name][cases, None]
    for name, half_width in (caliper or {}).items():
        allowed &= np.abs(column[name] - column[name][cases, None]) <= half_width
    allowed[np.arange(len(cases)), cases] = False
    return allowed


def simplified(model, variables=slice(0), joint=True, leverage=False):
    """The fit of a weighted model that rakes on only some variables, as other programs do."""
    study, design = model._study, model._study.design
    weights = design.sample
    kept = {name: getattr(weights, name)[variables] for name in ("auxiliary", "stands_for")}
    weights = replace(weights, **kept, leverage=0 * weights.leverage)
    if not joint:
        weights = replace(weights, inclusion=replace(weights.inclusion, risk_sets=None))
    design = design.weighted_by(weights)
    if leverage:
        design = with_leverage(Study(study.matrix(), design, study.coding), design)
    return _refit(model, design)


def with_independent_sets(model):
    """The fit of a matched model whose variance leaves out people's influence as controls."""
    return _refit(model, replace(model._study.design, influence=None))


def _refit(model, design):
    study = Study(model._study.matrix(), design, model._study.coding)
    return type(model)._restore(study, model._provenance, model._provenance.frame).fit()
