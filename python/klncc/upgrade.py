"""Convert a pickle that klncc 0.1.0 wrote: ``python -m klncc.upgrade OLD NEW``.

The file is read with inert stand-ins for the classes of 0.1.0. As it is written again, each
stand-in gives way to today's object, so the container around them can be anything that pickles.
Objects are made from the plain state of `_storage`, and their data is not checked again.
"""

from __future__ import annotations

import argparse
import ast
import io
import operator
import os
import pickle
import shutil
import sys
import warnings
from collections import namedtuple
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import joblib
import numpy as np
from pandas.io.common import get_handle  # type: ignore[import-not-found]

from klncc._storage import restore
from klncc.errors import DataError
from klncc.results.path import settings_table
from klncc.results.saving import format_1

# The classes in the pickles of 0.1.0, by module. A named tuple has its fields after a colon.
_CLASSES = {
    "_data.coding": ["Coding"],
    "_data.column": ["Column: values missing levels categorical"],
    "_data.formula.design": ["Term"],
    "_data.formula.syntax": ["Expression"],
    "_data.formula.variable": ["Variable"],
    "_data.frame": ["Frame"],
    "_data.lender": ["Coefficients"],
    "_data.rows": ["Rows: size labels kept"],
    "_data.sets": ["LostCases"],
    "_data.table": ["Table"],
    "_engine.dataset": [
        "Dataset: x outcome ties",
        "Outcome: group event time entry weights offset",
    ],
    "_engine.external": ["BoundExternal"],
    "_engine.fingerprint": ["Fingerprint: outcome columns"],
    "_engine.grid": ["Grid", "Setting: eta tau alpha lam"],
    "_engine.penalty": ["Penalty: factor group standardize"],
    "_engine.plan": ["Columns: names terms coding", "Member: data positions table"],
    "_engine.solve": ["Solution: coef status kkt loglik diverging"],
    "_engine.transfer": ["Transfer"],
    "_inference.baseline": [
        "Baseline: labels curves centre origin horizon",
        "Curve: time hazard variance slope",
    ],
    "_inference.covariance": ["Estimate: coef cov firth"],
    "_tuning.search": ["Search"],
    "_tuning.stability": ["Stability"],
    "datasets._studies": ["Cohort", "MatchedStudy"],
    "lenders": ["External", "FittedExternal", "Sources"],
    "models": ["ConditionalLogit", "CoxModel"],
    "multitask": ["MultiTask", "MultiTaskFit", "Tasks"],
    "results.absolute_risk": ["Interval: lower upper"],
    "results.cross_validation": ["CrossValidation"],
    "results.external_check": ["ExternalCheck"],
    "results.fit": ["Fit"],
    "results.path": ["Path"],
    "results.report": ["Report: title heading beside notes"],
    "results.summary": ["Summary"],
}


def convert(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> None:
    """Write a pickle of klncc 0.1.0 as one of today. Reading it runs code, as any pickle can.

    Parameters
    ----------
    old
        A file from ``pickle.dump``, ``joblib.dump`` or ``pandas.to_pickle``. It is not changed.
    new
        A file that does not exist yet. It is compressed if its name ends as ``.gz`` does.
    """
    old, new = Path(old).expanduser(), Path(new).expanduser()
    if os.path.lexists(new) or not new.parent.is_dir():
        raise DataError(f"Cannot write {str(new)!r}. Name a new file, in a folder that exists.")
    values = _read(old)
    try:
        with TemporaryDirectory(dir=new.parent) as folder:
            draft = Path(folder, new.name)
            with get_handle(draft, "wb", compression="infer", is_text=False) as opened:
                for content in map(pickle.dumps, values):
                    pickle.loads(content)  # what cannot be opened is not written
                    opened.handle.write(content)
            shutil.copymode(old, draft)
            draft.rename(new)
    except Exception as error:
        raise DataError(f"Cannot convert {str(old)!r}: {error}") from error


def _read(path: Path) -> list[Any]:
    """Every pickle in the file: a program may have dumped several, one after another."""
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            stream = io.BufferedReader(io.BytesIO(opened.handle.read()))
        if stream.peek(1).startswith(b"{"):
            raise DataError("it is JSON, which klncc.load opens as it is.")
        with _classes_of_0_1(), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of NumPy's old module names
            values = [joblib.load(stream)]
            while stream.peek(1):
                values.append(joblib.load(stream))
        return values
    except (DataError, OSError) as error:
        cause = str(error)
    except (ImportError, AttributeError) as error:
        cause = (
            f"it needs code that is not here ({error}). Install that package or, for a class of "
            "your own, call klncc.upgrade.convert(old, new) in the program that defines it."
        )
    except Exception as error:
        cause = (
            f"it is cut short, is no pickle, or needs newer libraries ({error!r}). Copy it again, "
            "or convert it beside the NumPy and pandas that wrote it."
        )
    raise DataError(f"Cannot read {str(path)!r}: {cause}")


class _Old:
    """A stand-in, which has the attributes of an object of 0.1.0 and none of its methods."""

    def __init__(self, *_: Any) -> None:
        pass

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        if type(self).__name__ not in _CONVERTERS:
            raise DataError(
                f"it holds klncc's private {type(self).__name__} by itself, as a subclass of a "
                "model does. Fit that model again."
            )
        return operator.getitem, ([_new(self)], 0)


class _OldText(_Old, str):
    def __new__(cls, *_: Any) -> _OldText:
        return str.__new__(cls)


@contextmanager
def _classes_of_0_1() -> Iterator[None]:
    """Modules are swapped, since joblib reads arrays of objects with an unpickler of its own."""
    with suppress(ImportError):
        import_module("klncc.sklearn")  # or it would be imported with the stand-ins
    names = {f"klncc.{name}": classes for name, classes in _CLASSES.items()}
    # Formulas held Python's syntax trees, whose old pickles later Pythons cannot read.
    names["ast"] = [kind.__name__ for kind in (*ast.expr.__subclasses__(), ast.keyword)]
    real = {name: sys.modules[name] for name in names if name in sys.modules}
    try:
        for module, classes in names.items():
            sys.modules[module] = ModuleType(module)
            contents = vars(sys.modules[module])
            contents.update(vars(real[module]) if module in real else {})
            for name, _, fields in (each.partition(":") for each in classes):
                base = _OldText if name == "Summary" else _Old
                bases = (base, namedtuple(name, fields)) if fields else (base,)
                contents[name] = type(name, bases, {})
        yield
    finally:
        for module in names:
            sys.modules.pop(module, None)
        sys.modules.update(real)


def _make(kind: str, /, **state: Any) -> Any:
    return restore(1, kind, state)


def _pick(old: Any, names: str) -> dict[str, Any]:
    return {name: getattr(old, name) for name in names.split()}


def _once(old: Any, make: Callable[[], Any]) -> Any:
    """What was shared stays shared."""
    if "converted" not in vars(old):
        old.converted = make()
    return old.converted


def _new(old: Any) -> Any:
    return None if old is None else _once(old, lambda: _CONVERTERS[type(old).__name__](old))


def _each(olds: Any) -> tuple[Any, ...]:
    return tuple(map(_new, olds))


def _variable(old: Any) -> Any:
    expression = _make("expression", **_pick(old.expression, "text names"))
    state = _pick(old, "state kind levels width")
    if column := format_1.stand_in(expression.text):
        expression, state["state"] = column, ()
    return _make("variable", expression=expression, **state)


def _coding(old: Any, matched: bool) -> Any:
    return _make(
        "coding",
        **_pick(old, "columns layout array_offset"),
        terms=old.terms and _each(old.terms),
        strata=_each(old.strata),
        offsets=_each(old.offsets),
        risk_strata=_each(old.risk_strata if matched else old.strata),
    )


def _columns(old: Any, matched: bool) -> Any:
    return _make("columns", names=old.names, terms=old.terms, coding=_coding(old.coding, matched))


def _provenance(table: Any) -> Any:
    coding, frame = _coding(table.coding, table.time is None), table.frame
    rows = _make("rows", **table.rows._asdict())
    frame = frame and _make("frame", native=frame._native, keys=frame._keys, rows=rows)
    if frame and any(frame.find(name) is None for name in coding.inputs):
        frame = None  # a term has changed its meaning, so the table no longer gives the matrix
    state = _pick(table, "lacking n_missing missing_counts unnamed")
    return _make("provenance", coding=coding, rows=rows, frame=frame, **state)


def _design(table: Any, ties: str) -> Any:
    state = _pick(table, "group event weights offset cluster")
    state.update(labels=table.group_labels, ties=ties)
    if table.time is not None:
        return _make("cohort design", time=table.time, entry=table.entry, **state)
    columns = dict(table.extras)
    if {"set_time", "at_risk"} <= columns.keys():
        # 0.1.0 took every case to have a set, and follow-up to reach this far past the last one.
        times = columns["set_time"][table.event]
        columns.setdefault("case_fraction", np.ones(len(table.event)))
        columns["exit_time"] = np.full(len(table.event), times.max() + np.ptp(times) / 2)
    lost = _make("lost cases", **_pick(table.lost, "group weights extras"))
    strata = table.risk_stratum_labels or [None]
    sampling = _make("risk-set sampling", columns=columns, strata=strata, lost=lost)
    return _make("matched design", sampling=sampling, **state)


def _study(data: Any, table: Any) -> Any:
    coding = _coding(table.coding, table.time is None)
    return _once(
        data, lambda: _make("study", x=data.x, design=_design(table, data.ties), coding=coding)
    )


def _model(data: Any, table: Any) -> Any:
    kind, new = "conditional logit" if table.time is None else "cox model", _provenance(table)
    return _make(kind, study=_study(data, table), table=new, frame=new.frame)


def _multitask(old: Any) -> Any:
    models = (_model(data, table) for data, _, table in old._members)
    return _make("multitask", models=dict(zip(old._names, models, strict=True)))


def _external(old: Any, kind: str = "external", **more: Any) -> Any:
    coef = None if old.coef is None else old.coef._values
    return _make(kind, coef=coef, **_pick(old, "cov score covers absent method"), **more)


def _plan_parts(old: Any) -> tuple[list[Any], list[Any], dict[str, Any]]:
    """The aligned studies, their provenances, and the settings that every plan has."""
    studies = [
        _make("aligned study", study=_study(data, table), positions=positions)
        for data, positions, table in old.members
    ]
    columns = _columns(old.columns, old.members[0].table.time is None)
    penalty = _make("penalty", **old.penalty._asdict())
    provenances = [_provenance(member.table) for member in old.members]
    return studies, provenances, {"columns": columns, "penalty": penalty, "tol": old.tol}


def _tasks_context(old: Any) -> Any:
    studies, provenances, shared = _plan_parts(old)
    plan = _make("tasks plan", targets=studies, names=old.names, **shared)
    return _make("tasks context", plan=plan, provenances=provenances)


def _target_context(old: Any) -> Any:
    (own, *sources), provenances, shared = _plan_parts(old)
    target, ways = _make("target", study=own.study, positions=own.positions, **shared), []
    if sources:
        how = {"rule": old.absent, **_pick(old, "weighting deviation")}
        ways.append(_make("source terms", target=target, sources=tuple(sources), **how))
    varying = np.concatenate([positions[study.varies] for study, positions in (own, *sources)])
    for index, lender in enumerate(old.externals):
        model = _make(
            "bound external",
            **_pick(lender, "name covered coef cov has_coefficients"),
            omitted=lender.outside,
            omitted_coef=lender.outside_coef,
        )
        alike = tuple(k for k, other in enumerate(old.externals) if other.method == lender.method)
        how = {"rule": lender.absent, "index": index, "alike": alike}
        informed = np.isin(own.positions, varying)
        ways.append(_make(lender.method, target=target, model=model, informed=informed, **how))
    return _make(
        "target context",
        plan=_make("target plan", target=target, ways=tuple(ways), firth=old.firth),
        provenances=provenances,
        seen=tuple(_make("seen") for _ in old.externals),
        **_pick(old, "cov_type is_task"),
    )


def _solution(old: Any) -> Any:
    status = ("CONVERGED", "SEPARATED", "NOT_CONVERGED")[old.status]
    return _make("solution", **old._asdict() | {"status": status})


def _fit(old: Any) -> Any:
    setting, solution = _new(old._setting), _new(old._solution)
    if old._plan is not None:
        estimate = _make("analysis", call=_new(old._plan), setting=setting, found=solution)
        return _make("fit", _estimate=estimate)
    report, design = old._report, "matched" if old._matched else "cohort"
    beside = {name: (coef, coef * np.nan) for name, coef in report.beside.items()}
    estimate = _make(
        "estimate",
        columns=_columns(old._columns, old._matched),
        coding=_coding(old._own_coding, old._matched),
        design=design,
        effect=format_1.effect(design, report.notes),
        lenders=old._lenders,
        setting=setting,
        solution=solution,
        cov=old._cov,
        uninformed=old._uninformed,
        report=_make("report", **report._asdict() | {"beside": beside}),
        baseline=_new(getattr(old, "_baseline", None)),
    )
    return _make("fit", _estimate=estimate)


def _baseline(old: Any) -> Any:
    span = {"start": -np.inf, "end": old.horizon}
    curves = [curve and _make("hazard curve", **curve._asdict(), **span) for curve in old.curves]
    return _make("baseline", curves=curves, **_pick(old, "labels centre origin"))


def _path(old: Any) -> Any:
    points = {"_settings": _each(old._settings), "_solutions": _each(old._solutions)}
    return _make("path", stopped=old.stopped, _context=_new(old._plan), **points)


def _cross_validation(old: Any) -> Any:
    search, context = old._search, _new(old._search.plan)
    scores = settings_table(context.plan, _each(search.candidates))
    scores.update(score=search.mean, se=search.error, separated_folds=search.separated_folds)
    return _make(
        "cross-validation",
        **_pick(old, "criterion best_index best_1se_index"),
        best=_new(old.best),
        best_1se=_new(old.best_1se),
        _context=context,
        _scores=scores,
        _splits=search.splits,
    )


def _multitask_fit(old: Any) -> Any:
    state = _pick(old, "lam alpha converged kkt")
    return _make("multitask fit", _context=_new(old._plan), _solution=_new(old._solution), **state)


def _stability(old: Any) -> Any:
    state = _pick(old, "threshold per_sample _labels _lam _paths _coef _penalised")
    return _make("stability", bound=np.nan if old._borrows else old.bound, **state)


def _summary(old: Any) -> Any:
    title, heading, table, notes = old._parts
    return _make("summary", title=title, heading=heading, table=table, notes=notes)


def _simulated(old: Any, kind: str, design: str) -> Any:
    recipe = _make("simulation recipe", design=design, options=old._simulate.keywords)
    return _make(kind, **vars(old) | {"_simulate": recipe})


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "Baseline": _baseline,
    "Cohort": lambda old: _simulated(old, "simulated cohort", "cohort"),
    "Coefficients": lambda old: old._values,
    "ConditionalLogit": lambda old: _model(old._data, old._table),
    "CoxModel": lambda old: _model(old._data, old._table),
    "CrossValidation": _cross_validation,
    "External": _external,
    "ExternalCheck": lambda old: _make("external check", **vars(old)),
    "Fit": _fit,
    # A lender's strata are never read, so its design does not matter.
    "FittedExternal": lambda old: _external(
        old, "fitted external", coding=_coding(old.coding, matched=True)
    ),
    "Interval": lambda old: _make("interval", **old._asdict()),
    "MatchedStudy": lambda old: _simulated(old, "simulated sets", "matched"),
    "MultiTask": _multitask,
    "MultiTaskFit": _multitask_fit,
    "Path": _path,
    "Setting": lambda old: _make("setting", **old._asdict()),
    "Solution": _solution,
    "Sources": lambda old: _make("sources", **vars(old) | {"models": _each(old.models)}),
    "Stability": _stability,
    "Summary": _summary,
    "Tasks": _tasks_context,
    "Term": lambda old: _make("term", variables=_each(old.variables), full=old.full),
    "Transfer": _target_context,
    "Variable": _variable,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m klncc.upgrade",
        description="Convert a pickle that klncc 0.1.0 wrote. Reading a pickle can run any code, "
        "so convert only files that you trust.",
    )
    parser.add_argument("old", metavar="OLD", help="the pickle, which is not changed")
    parser.add_argument("new", metavar="NEW", help="the file to write, which must not exist")
    arguments = parser.parse_args()
    try:
        convert(arguments.old, arguments.new)
    except DataError as error:
        sys.exit(str(error))
    print(f"Wrote {arguments.new}. It opens with pickle, joblib or pandas.")


if __name__ == "__main__":
    main()
