"""klncc at its defaults. Building the model is part of every time."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

import klncc
from benchmarks.tools.protocol import column_names, serve


def build(data):
    if "time" not in data:
        return klncc.ConditionalLogit(data["X"], data["event"], data["strata"])
    strata = data["strata"] if data["strata"].any() else None
    return klncc.CoxModel(
        data["X"], data["time"], data["event"], entry=data.get("entry"), strata=strata
    )


def lender(data, eta):
    if not data["eta"].any():
        return {}
    coef = dict(zip(column_names(data), data["external"], strict=True))
    return {"external": klncc.External(coef=coef), "eta": eta}


def as_frame(data):
    outcome = {name: data[name] for name in ("entry", "time", "event", "strata") if name in data}
    return pd.DataFrame(data["X"], columns=column_names(data)).assign(**outcome)


def fit(data):
    def call():
        result = build(data).fit()
        return {"coef": result.coef, "se": result.se}

    return call


def estimate(data):
    """A fit without standard errors, which after borrowing cost a second fit."""

    def call():
        result = build(data).fit(**lender(data, data["eta"][0]))
        return {"coef": result.coef, "eta": data["eta"]}

    return call


def formula(data):
    frame = as_frame(data)
    model, response = klncc.ConditionalLogit, "event"
    if "time" in data:
        model = klncc.CoxModel
        response = "Surv(entry, time, event)" if "entry" in data else "Surv(time, event)"
    terms = column_names(data) + ["strata(strata)"] * bool(data["strata"].any())
    text = f"{response} ~ {' + '.join(terms)}"

    def call():
        result = model.from_formula(text, frame).fit()
        return {"coef": result.coef, "se": result.se}

    return call


def path(data):
    def call():
        result = build(data).fit_path(
            lam=data["lam"], alpha=data["alpha"], **lender(data, data["eta"])
        )
        return {"coef": result.coef, "lam": result.grid["lam"], "eta": data["eta"]}

    return call


def eta_grid(data):
    def call():
        result = build(data).fit_path(**lender(data, data["eta"]))
        return {"coef": result.coef, "eta": result.grid["eta"]}

    return call


def cross_validation(data):
    settings = {"lam": data["lam"], "folds": 5, "repeats": 1, "n_jobs": int(data["threads"])}

    def call():
        best = build(data).fit_cv(**settings, **lender(data, data["eta"])).best
        return {"coef": best.coef, "lam": best.lam, "eta": best.eta}

    return call


def external(data, lacking=0, **options):
    coef = list(zip(column_names(data), data["external"], strict=True))
    return klncc.External(coef=dict(coef[: len(coef) - lacking]), **options)


def adjusted(data, absent):
    model = external(data, lacking=data["X"].shape[1] // 2, absent=absent)
    return build(data).fit_cv(external=model, lam="auto", repeats=1)


# Calls that no peer has. Only their time is kept.
CALLS = {
    "choose_eta": lambda data: build(data).fit_cv(external=external(data)),
    "compare": lambda data: build(data).compare(external=external(data)),
    "tidy": lambda data: build(data).fit().tidy(),
    "summary": lambda data: build(data).fit().summary(),
    "firth": lambda data: build(data).fit(firth=True).se,
    "profile": lambda data: build(data).fit().conf_int(method="profile"),
    "absent_adjust": partial(adjusted, absent="adjust"),
    "absent_zero": partial(adjusted, absent="zero"),
}


def time_only(function, data):
    def call():
        function(data)
        return {}

    return call


def sample(data):
    cohort = as_frame(data)
    entry = "entry" if "entry" in data else None

    def call():
        ncc = klncc.sample_ncc(cohort, time="time", event="event", entry=entry, controls=4, seed=1)
        return {"sampled": len(ncc)}

    return call


def markers(data):
    return data["markers"].reshape(len(data["event"]), -1)


def scan(data):
    return time_only(lambda x: build(data).scan(x), markers(data))


def score_scan(form, data):
    return time_only(lambda x: build(data).scan(x, test="score"), form(markers(data)))


def read_once(form, data):
    return time_only(lambda x: x.sum(axis=0), form(markers(data)))


MARKER_FORMS = {
    "bytes": lambda x: np.add(x > 0, x > 1, dtype=np.int8),
    "columns": np.asfortranarray,
    "rows": np.ascontiguousarray,
}


def memory(data):
    """The rise in peak resident memory over a first path. Needs Linux."""

    def peak():
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak of reading the data.
    before = peak()
    result = path(data)()
    rise = peak() - before
    return lambda: {**result, "bytes": rise}


if __name__ == "__main__":
    tasks = [fit, estimate, formula, path, eta_grid, cross_validation, sample, scan, memory]
    serve(
        f"NumPy {np.__version__}, SciPy {scipy.__version__}",
        {task.__name__: task for task in tasks}
        | {name: partial(time_only, call) for name, call in CALLS.items()}
        | {f"score_{name}": partial(score_scan, form) for name, form in MARKER_FORMS.items()}
        | {f"read_{name}": partial(read_once, form) for name, form in MARKER_FORMS.items()},
    )
