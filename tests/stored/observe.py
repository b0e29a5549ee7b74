"""What a user can see of a stored object, as plain JSON. It runs on 0.1.0 and on today's klncc."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

import klncc

GBSG = klncc.datasets.load_gbsg().drop(columns=["pid", "pgr", "er"], errors="ignore")
GBSG = GBSG.assign(
    arm=np.where(GBSG.hormon, "yes", "no"),
    unused=pd.Categorical(GBSG.grade, [0, 1, 2, 3]),
    gaps=GBSG.grade.where(GBSG.age % 3 > 0),
)
INFERT = klncc.datasets.load_infert().query("stratum <= 30")
INFERT = INFERT[["case", "stratum", "spontaneous", "induced"]]
NEW = GBSG[3::110].assign(risk_stratum=lambda table: table.meno)
X = ["age", "nodes", "hormon"]
TIMES = [500, 1000]


def observe(value):
    """A dict of what each public call gives. Warnings are for other tests."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", klncc.DataWarning)
        warnings.simplefilter("ignore", klncc.ConvergenceWarning)
        return {"type": "mapping" if isinstance(value, Mapping) else type(value).__name__} | {
            name: outcome(call) for name, call in _calls(value).items()
        }


def outcome(call):
    try:
        return _plain(call())
    except klncc.DataError:
        return "refused"


def _plain(value):
    if isinstance(value, pd.Series):
        value = value.to_frame()
    if isinstance(value, pd.DataFrame):
        labels = [" ".join(map(str, axis)) for axis in value.axes]
        return [*labels, *map(_plain, value.to_numpy().ravel().tolist())]
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [*map(_plain, value)]
    value = value.item() if isinstance(value, np.generic) else value
    return float(f"{value:.11g}") if isinstance(value, float) else value


def _attributes(value, names):
    return {name: lambda name=name: getattr(value, name) for name in names.split()}


def _borrowing(**options):
    formula = "Surv(rfstime, status) ~ ns(age, 2) + C(grade) + log(nodes)"
    return klncc.CoxModel.from_formula(formula, GBSG[::8]).fit(tol=1e-11, **options).coef


def _lend(lender, names):
    """A target with the lender's own variables borrows from it."""
    if names[0] == "x0":
        x, _ = _new_rows(names, GBSG[4::8])
        cohort = (
            GBSG[4::8] if len(names) == len(X) else INFERT.assign(rfstime=1, status=INFERT.case)
        )
        model = klncc.CoxModel(x, cohort.rfstime, cohort.status)
    elif names[0] == "spontaneous":
        model = klncc.ConditionalLogit.from_formula("case ~ spontaneous + strata(stratum)", INFERT)
    else:
        model = klncc.CoxModel.from_formula("Surv(rfstime, status) ~ age + log(nodes)", GBSG[4::8])
    return model.fit(external=lender, eta=1, tol=1e-11).coef


def _new_rows(names, cohort=NEW):
    """Rows to predict for, and the keywords that their risks need."""
    if names[0] != "x0":
        return (INFERT[:4] if names[0] == "spontaneous" else cohort), {}
    if len(names) == len(X):
        return cohort[X].to_numpy(float), {"strata": cohort.meno.to_numpy()}
    return INFERT[["spontaneous", "induced"]].to_numpy(float)[: 4 if cohort is NEW else None], {}


def _of_fit(fit):
    names = list(fit.coef.index)
    new, strata = _new_rows(names)
    return _attributes(fit, "coef se cov deviations eta tau lam alpha loglik converged") | {
        "conf_int": fit.conf_int,
        "summary": lambda: str(fit.summary()),
        "predict": lambda: fit.predict(new),
        "fitted": lambda: fit.predict()[::20],
        "residuals": lambda: fit.residuals()[::20],
        "baseline": lambda: fit.baseline_hazard()[::10],
        "risk": lambda: fit.predict_risk(new, TIMES, **strata),
        "risk_interval": lambda: fit.risk_interval(new, TIMES, **strata),
        "lending": lambda: _lend(fit, names),
    }


def _calls(value):
    kind = type(value).__name__
    if isinstance(value, Mapping):
        return {str(key): lambda item=item: observe(item) for key, item in value.items()}
    if kind in ("list", "tuple", "DataFrame"):
        items = value.to_numpy().ravel() if kind == "DataFrame" else value
        return _calls(dict(enumerate(items)))
    if kind == "Fit":
        return _of_fit(value)
    if kind in ("ConditionalLogit", "CoxModel"):
        return _attributes(value, "columns ties") | {"fit": lambda: observe(value.fit(tol=1e-11))}
    if kind in ("External", "FittedExternal"):
        by_position = value.coef is not None and "x0" in value.coef
        return _attributes(value, "coef cov covers absent method") | {
            "lending": lambda: (
                _lend(value, list(value.coef)) if by_position else _borrowing(external=value, eta=1)
            )
        }
    if kind.endswith("Estimator"):
        new = NEW[X] if kind == "CoxEstimator" else _new_rows(["x0", "x1"])[0]
        return _attributes(value, "coef_ lam eta") | {"predict": lambda: value.predict(new)}
    if kind in ("MatchedStudy", "Cohort"):
        return _attributes(value, "frame coef") | {"source": lambda: value.source(6, seed=2).frame}
    calls = {
        "Sources": {"lending": lambda: _borrowing(sources=value, tau=0.5, lam=0.005)},
        "MultiTask": {"fit": lambda: value.fit(lam=0.01, tol=1e-11).coef},
        "MultiTaskFit": _attributes(value, "coef lam alpha loglik converged")
        | {"task": lambda: observe(value["b"])},
        "Path": _attributes(value, "coef grid stopped") | {"last": lambda: observe(value[-1])},
        "CrossValidation": _attributes(value, "scores folds criterion best_index best_1se_index")
        | {"best": lambda: observe(value.best), "best_1se": lambda: value.best_1se.coef},
        "Stability": _attributes(value, "probability coef selected bound per_sample")
        | {"paths": lambda: value.paths[::10]},
        "ExternalCheck": _attributes(value, "slope slope_se statistic df p_value coefficients"),
        "Summary": {"text": lambda: str(value)},
        "Interval": _attributes(value, "lower upper"),
    }.get(kind, {"value": lambda: value})
    return calls | ({"summary": lambda: str(value.summary())} if hasattr(value, "summary") else {})
