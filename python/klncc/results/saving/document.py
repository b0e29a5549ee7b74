"""The file format, which docs/saving.md describes. A change of meaning needs a new version."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from klncc._borrowing.way import ADAPTIVE, Discord, Setting
from klncc._core import Status
from klncc._data import Coding
from klncc._data.column import Floats
from klncc._design.alignment import Columns
from klncc._inference.baseline import Baseline, Curve
from klncc._inference.intervals import Assistance
from klncc._solver.solution import Solution
from klncc._version import __version__
from klncc.errors import DataError
from klncc.results.estimate import Estimate
from klncc.results.report import Report
from klncc.results.saving.coding import read_coding, write_coding
from klncc.results.saving.format_1 import upgraded
from klncc.results.saving.reporting import read_reporting, write_reporting
from klncc.results.saving.values import Field, write_label, write_numbers

FORMAT, VERSION = "klncc.fit", 2
_STATUS = {status.name.lower().replace("_", " "): status for status in Status}
_LARGEST = sys.float_info.max


def baselines_of(estimate: Estimate) -> dict[str, Baseline]:
    """Assisted intervals are built on the target's own estimate, which has its own baseline."""
    if estimate.assistance is None:
        return {"baseline": estimate.hazard(for_intervals=estimate.cov is not None)}
    return {"baseline": estimate.hazard(), "own_baseline": estimate.hazard(for_intervals=True)}


def count_numbers(estimate: Estimate, baselines: dict[str, Baseline]) -> int:
    """In the parts that can be large."""
    curves = [curve for baseline in baselines.values() for curve in baseline.curves if curve]
    matrices = 1 + bool(estimate.assistance) + bool(estimate.imputations)
    cov = 0 if estimate.cov is None else estimate.cov.size * matrices
    return cov + sum(np.size(part) for curve in curves for part in curve)


def write(estimate: Estimate, baselines: dict[str, Baseline]) -> dict[str, Any]:
    assistance, discord = estimate.assistance, estimate.discord
    columns, setting, solution = estimate.columns, estimate.setting, estimate.solution
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"klncc {__version__}",
        "design": estimate.design,
        "effect": estimate.effect,
        "phases": 1 + estimate.two_phase,
        "columns": list(columns.names),
        "terms": list(columns.terms),
        "coef": write_numbers(estimate.coef),
        "uninformed": list(estimate.labels[estimate.uninformed]),
        "deviations": write_numbers(estimate.deviations),
        "cov": None if estimate.cov is None else write_numbers(estimate.cov),
        "externals": [*map(write_label, estimate.lenders)],
        "eta": [eta if isinstance(eta, str) else write_numbers(eta) for eta in estimate.eta],
        "tau": setting.tau,
        "lam": setting.lam,
        "alpha": setting.alpha,
        "status": next(word for word, status in _STATUS.items() if status == solution.status),
        "kkt": write_numbers(solution.kkt),
        "loglik": write_numbers(solution.loglik),
        "coding": write_coding(estimate.coding),
        "joint_coding": None if columns.coding == estimate.coding else write_coding(columns.coding),
        "report": _write_report(estimate.report),
        "assistance": assistance and _write_parts(assistance),
        "agreement": discord and _write_discord(discord),
        **write_reporting(estimate),
        **dict.fromkeys(("baseline", "own_baseline")),
        **{key: _write_baseline(baseline) for key, baseline in baselines.items()},
    }


def read(content: object) -> Estimate:
    saved = _in_this_format(content)
    names = saved.at("columns").names()
    saved.at("columns").require(names, "at least one name")
    solution, cov = _read_solution(saved, len(names)), _read_cov(saved.at("cov"), len(names))
    lenders = saved.at("externals").labels()
    own = _read_coding(saved.at("coding"), names)
    joint, baseline = saved.at("joint_coding"), saved.at("baseline")
    coding = own if joint.value is None else _read_coding(joint, names)
    joint.require(set(own.columns) <= set(coding.columns), "a coding of the target's columns too")
    assistance = _read_assistance(saved.at("assistance"), len(names))
    slopes, own_baseline = 0 if cov is None else len(own.columns), saved.at("own_baseline")
    saved.at("cov").require(cov is not None or not assistance, "a matrix")
    own_baseline.require(
        bool(own_baseline.value) == bool(assistance and baseline.value), "as saved"
    )
    return Estimate(
        Columns(names, tuple(saved.at("terms").words(len(names))), coding),
        own,
        saved.at("design").word("matched", "cohort"),
        saved.at("effect").word("odds ratio", "hazard ratio"),
        tuple(lenders),
        _read_setting(saved, len(lenders)),
        solution,
        cov,
        np.isin(names, saved.at("uninformed").words()),
        _read_report(saved.at("report"), len(names)),
        None if baseline.value is None else _read_baseline(baseline, 0 if assistance else slopes),
        assistance,
        None if own_baseline.value is None else _read_baseline(own_baseline, slopes),
        _read_discord(saved.at("agreement")),
        two_phase=saved.at("phases").number(1, 2) == 2,
        **read_reporting(saved, names, solution.coef[: len(names)], own),
    )


def _in_this_format(content: object) -> Field:
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise DataError("it is not a file that Fit.save wrote.")
    version = Field(content).at("version")
    version.require(type(version.value) is int and version.value > 0, "a whole number from 1")
    if version.value > VERSION:
        raise DataError(
            f"it has format version {version.value}, and this klncc reads up to {VERSION}. "
            "Upgrade klncc."
        )
    return upgraded(Field(content)) if version.value == 1 else Field(content)


def _read_solution(saved: Field, width: int) -> Solution:
    deviations = [row.numbers(width) for row in saved.at("deviations").items()]
    coef = np.concatenate([saved.at("coef").numbers(width), *deviations])
    saved.at("coef").require(not np.isinf(coef).any(), "finite or NaN")
    status = _STATUS[saved.at("status").word(*_STATUS)]
    return Solution(coef, status, saved.at("kkt").number(), saved.at("loglik").number(), ())


def _read_cov(saved: Field, width: int) -> Floats | None:
    if saved.value is None:
        return None
    cov = saved.matrix(width, width)
    saved.require(np.allclose(cov, cov.T, atol=0, equal_nan=True), "symmetric")
    return cov


def _read_setting(saved: Field, externals: int) -> Setting:
    return Setting(
        tuple(
            ADAPTIVE if eta.value == "adaptive" else eta.number(0, math.inf)
            for eta in saved.at("eta").items(externals)
        ),
        None if saved.at("tau").value is None else saved.at("tau").number(0, 1),
        saved.at("alpha").number(0, 1),
        saved.at("lam").number(0, _LARGEST),
    )


def _read_coding(saved: Field, names: tuple[str, ...]) -> Coding:
    coding = read_coding(saved)
    saved.require(coding.columns and set(coding.columns) <= set(names), "a coding of the columns")
    return coding


def _write_parts(value: Assistance | Curve) -> dict[str, Any]:
    return dict(zip(value._fields, map(write_numbers, value), strict=True))


def _read_assistance(saved: Field, width: int) -> Assistance | None:
    if saved.value is None:
        return None
    own, shift = (saved.at(key).numbers(width) for key in ("own", "shift"))
    return Assistance(own, shift, saved.at("shared").matrix(width, width))


def _write_discord(discord: Discord) -> dict[str, Any]:
    slope, probability = map(write_numbers, (discord.slope, discord.probability))
    return {"slope": slope, "terms": list(discord.terms), "discordant": probability}


def _read_discord(saved: Field) -> Discord | None:
    if saved.value is None:
        return None
    terms = saved.at("terms").names()
    return Discord(saved.at("slope").number(), terms, saved.at("discordant").numbers(len(terms)))


def _write_report(report: Report) -> dict[str, Any]:
    beside = [
        {"name": name, "coef": write_numbers(coef), "se": write_numbers(se)}
        for name, (coef, se) in report.beside.items()
    ]
    return report._asdict() | {"beside": beside}


def _read_report(saved: Field, width: int) -> Report:
    beside = {
        column.at("name").word(): (column.at("coef").numbers(width), column.at("se").numbers(width))
        for column in saved.at("beside").items()
    }
    state: dict[str, Any] = {name: saved.at(name).words() for name in ("heading", "notes")}
    if "statistics" in saved.value:
        state["statistics"] = saved.at("statistics").words()
        for name in ("firth", "robust"):
            state[name] = saved.at(name).value
            saved.at(name).require(type(state[name]) is bool, "true or false")
    return Report._restore(title=saved.at("title").word(), beside=beside, **state)


def _write_baseline(baseline: Baseline) -> dict[str, Any]:
    return {
        "strata": [*map(write_label, baseline.labels)],
        "curves": [None if curve is None else _write_parts(curve) for curve in baseline.curves],
        "centre": write_numbers(baseline.centre),
        "origin": write_numbers(baseline.origin),
    }


def _read_baseline(saved: Field, width: int) -> Baseline:
    strata = saved.at("strata").labels()
    curves = [
        None if curve.value is None else _read_curve(curve, width)
        for curve in saved.at("curves").items(len(strata))
    ]
    saved.at("curves").require(any(curves), "at least one curve")
    centre = saved.at("centre").number(-_LARGEST, _LARGEST)
    return Baseline(strata, curves, centre, saved.at("origin").numbers(width))


def _read_curve(saved: Field, width: int) -> Curve:
    time = saved.at("time").numbers()
    saved.at("time").require(np.isfinite(time).all() and (time[1:] > time[:-1]).all(), "rising")
    sums = {part: saved.at(part).numbers(len(time) + 1) for part in ("hazard", "variance")}
    for part, values in sums.items():
        least = values[:-1] if part == "hazard" else 0  # With two phases a variance can fall.
        saved.at(part).require(values[0] == 0 and (values[1:] >= least).all(), "cumulative")
    slope = saved.at("slope").matrix(width, len(time) + 1)
    start, end = (saved.at(key).number(-math.inf, _LARGEST) for key in ("start", "end"))
    segments = len([*saved.at("covariance").items()])
    saved.at("covariance").require(segments <= len(time), "no larger than the number of times")
    covariance = saved.at("covariance").matrix(segments, segments)
    return Curve(time, sums["hazard"], sums["variance"], slope, start, end, covariance)
