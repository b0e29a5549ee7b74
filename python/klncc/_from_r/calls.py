"""The one entry point of the R package, and the calls that make models and fit them."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from klncc._from_r import borrowing, designs, formula, reporting, results
from klncc._from_r.spelling import Spelling
from klncc._from_r.values import (
    Held,
    joint_reads,
    joint_spelling,
    received,
    report,
    unwrapped,
)
from klncc._version import __version__
from klncc.errors import ConvergenceWarning, DataError, DataWarning
from klncc.lenders import Sources
from klncc.multitask import MultiTask
from klncc.results.fit import load

_CLASSES: dict[type[Warning], str] = {
    DataWarning: "klncc_data_warning",
    ConvergenceWarning: "klncc_convergence_warning",
}


def run(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The value, the error and the warnings of a call, for R to raise as its own conditions."""
    value = error = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = _CALLS[name](**received(arguments or {}))
        except (DataError, OSError) as refusal:
            error = str(refusal)
    if error is None and not caught:
        return {"value": value}
    spelling = joint_spelling([value, arguments])
    found = {spelling.text(str(each.message)): each.category for each in caught}
    return {
        "value": value,
        "error": error and spelling.text(error),
        "warnings": list(found),
        "classes": [_CLASSES.get(category, "klncc_warning") for category in found.values()],
    }


def about() -> dict[str, str]:
    """The release, and the folder of the R code that reads R's fits."""
    return {"version": __version__, "r_code": str(files("klncc") / "r")}


def respell(text: str) -> str:
    return Spelling().text(text)


def computed_columns(model: Held) -> list[str]:
    return list(model.reads)


def verb(model: Held, name: str, options: dict[str, Any]) -> Held:
    """Call `fit`, `fit_cv` or another of a model's verbs."""
    options = dict(options or {})
    spelling = joint_spelling([model, options.get("sources")])
    reads = joint_reads([model, options.get("sources")])
    for option in options.keys() & {"penalty_factor", "penalty_groups"}:
        options[option] = spelling.from_r(options[option])
    options = unwrapped(options)
    if "sources" in options:
        options["sources"] = Sources(**options["sources"])
    return Held(getattr(model.value, name)(**options), spelling, reads)


def multitask(models: dict[str, Held]) -> Held:
    return Held(MultiTask(unwrapped(models)), joint_spelling(models), joint_reads(models))


def scan(model: Held, markers: Any, names: list[str], options: dict[str, Any]) -> dict[str, Any]:
    """`markers` is R's matrix, whose memory is read in place."""
    table = model.value.scan(markers, **options)
    return report(table.set_axis(pd.Index(names, dtype=object)), "marker")


def load_fit(content: bytearray, name: str) -> Held:
    """`content` is that of the file `name`."""
    with TemporaryDirectory() as folder:
        (path := Path(folder, "fit.json")).write_bytes(content)
        try:
            fit = load(path)
        except DataError as error:
            raise DataError(str(error).replace(repr(str(path)), repr(name))) from None
    return Held(fit, results.spelling_of(Held(fit)))


_FUNCTIONS: tuple[Callable[..., Any], ...] = (
    *(about, formula.build_model, respell, computed_columns, verb, multitask, scan, load_fit),
    *(borrowing.from_values, borrowing.from_glmnet, borrowing.from_coxph, borrowing.from_fit),
    *designs.CALLS,
    *results.CALLS,
    *reporting.CALLS,
)
_CALLS = {function.__name__: function for function in _FUNCTIONS}
