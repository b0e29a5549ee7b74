"""The two ways in: arrays, and a formula with its data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from klncc._data import sampled
from klncc._data.coding import Coding
from klncc._data.column import Column, Mask
from klncc._data.formula.parse import expand_terms, parse_formula
from klncc._data.formula.syntax import Expression, column_expression
from klncc._data.formula.terms import build_matrix, code_terms, column_names
from klncc._data.formula.variable import Variable, learn
from klncc._data.frame import Frame, require_frame
from klncc._data.inputs import Inputs, read_extra
from klncc._data.matching_mark import noting_silence
from klncc._data.matrix import (
    as_mask,
    is_finite,
    missing_by_column,
    read_matrix,
    refuse_infinite,
    submatrix,
)
from klncc._data.names import fold
from klncc._data.rows import refuse_reordered
from klncc._data.table import Table
from klncc.errors import DataError

_FOUND = (sampled.RISK_STRATUM, "case_fraction", "caliper")  # beside at_risk, without being named


def read_arrays(
    X: Any,
    event: Any,
    *,
    group: Any,
    time: Any = None,
    entry: Any = None,
    weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    id: Any = None,
    missing: str = "raise",
    matched: bool,
    **extras: Any,
) -> Table:
    """Check a matrix of covariates and the columns that go with it."""
    x, names, rows, unnamed = read_matrix(X)
    given = (
        ("event", "case" if matched else "event", event),
        ("group", "sets" if matched else "strata", group),
        ("time", "time", time),
        ("entry", "entry", entry),
        ("weights", "weights", weights),
        ("offset", "offset", offset),
        ("cluster", "cluster", cluster),
        ("id", "id", id),
    )
    columns_by_role = {role: {what: rows.read(v, what)} for role, what, v in given if v is not None}
    for role, what, _ in (given[0], given[1 if matched else 2]):
        if role not in columns_by_role:
            raise DataError(f"{what} is required. Give one value for each row.")
    if rows.labels is None:
        refuse_reordered([(what, v) for _, what, v in given if hasattr(v, "index")])
    extras = noting_silence(extras)
    read = {k: {k: read_extra(v, k, rows)} for k, v in extras.items() if v is not None}
    inputs = Inputs(rows, matched, columns_by_role, read)

    finite = is_finite(x)
    gaps = {} if finite else {j: as_mask(at, rows.size) for j, at in missing_by_column(x).items()}
    present = inputs.present() if gaps else None
    empty = {j for j, gap in gaps.items() if (gap if present is None else gap[present]).all()}
    fields = inputs.complete({names[j]: gap for j, gap in gaps.items() if j not in empty}, missing)
    used = [j for j in range(len(names)) if j not in empty] if empty else None
    columns = names if used is None else tuple(names[j] for j in used)
    x = submatrix(x, fields["rows"].kept, used)
    if not finite:
        refuse_infinite(x, columns, fields["rows"])
    coding = Coding(columns, layout=names, array_offset=offset is not None)
    lacking = tuple(names[j] for j in sorted(empty))
    return Table(x=x, coding=coding, lacking=lacking, unnamed=unnamed, **fields)


def read_formula(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    missing: str = "drop",
    matched: bool,
    outside_dot: Any = (),
    **extras: Any,
) -> Table:
    """Check the data that an R-style formula asks for, and build its matrix.

    `extras` are `id` and the inputs for absolute risk. One that is None is not looked for.
    `outside_dot` names columns that a dot must leave out.
    """
    parsed = parse_formula(formula, matched)
    frame = require_frame(data).snapshot()
    if matched:
        extras = sampled.found_arguments(frame, parsed.roles["group"], extras) | extras
    if extras.get("at_risk") is not None:
        recorded = sampled.recorded_columns(frame, extras["at_risk"])
        found = {role: recorded[role] for role in _FOUND if role in recorded}
        extras = noting_silence(found | extras)
    if cluster is not None and parsed.roles["cluster"]:
        raise DataError("cluster is given both in the formula and as an argument. Keep one.")
    person = extras.pop("id", None)
    arguments = {"weights": weights, "offset": offset, "cluster": cluster, "id": person, **extras}
    inputs = Inputs(frame.rows, matched, {}, {})
    variables: defaultdict[str, list[Variable]] = defaultdict(list)
    for role, values in arguments.items():
        if values is not None:
            names = _column_names(role, values, frame)
            variables[role] = [Variable(column_expression(name)) for name in names]
            columns = _read_argument(role, values, names, frame, scalar=role in extras)
            (inputs.extras if role in extras else inputs.roles)[role] = columns
    present = inputs.present()
    for role, expressions in parsed.roles.items():
        for expression in expressions:
            variable, column = learn(expression, frame, present)
            variables[role].append(variable)
            _add_input(inputs.roles.setdefault(role, {}), role, expression.label, column)

    reserved = [name for role in variables.values() for v in role for name in v.expression.names]
    reserved += [name for name in outside_dot if frame.find(name) is not None]
    if matched and parsed.has_dot:
        written = (*reserved, *(name for v in parsed.variables for name in v.names))
        reserved += sampled.not_covariates(frame, inputs.event(present), written)
    terms, lacking = _split_lacking(expand_terms(parsed, frame, reserved), frame, present)
    covariates = {e: learn(e, frame, present) for e in dict.fromkeys(chain(*terms))}
    gaps = {e.label: c.missing for e, (_, c) in covariates.items() if c.missing is not None}
    fields = inputs.complete(gaps, missing)
    coded, values = code_terms(terms, covariates, fields["rows"], parsed.strata_terms)
    x = build_matrix(coded, values, fields["rows"])
    coding = Coding(
        column_names(coded),
        terms=coded,
        strata=tuple(variables["group"]),
        offsets=tuple(variables["offset"]),
        risk_strata=tuple(variables[sampled.RISK_STRATUM if matched else "group"]),
        matching=_matching(variables[sampled.RISK_STRATUM], frame, fields),
        array_offset=offset is not None and not isinstance(offset, str),
    )
    frame = frame.on(fields["rows"])
    if isinstance(set_time := extras.get("set_time"), str):
        for _, exit_time in islice(sampled.exit_times(frame, set_time, fields["event"]), 1):
            fields["extras"][sampled.EXIT_TIME] = exit_time.copy()
    known = fields.get("extras", {})
    if {"set_time", "at_risk"} <= known.keys() and sampled.RISK_STRATUM not in known:
        mixed = sampled.looks_matched(frame, fields["group"], known["set_time"], known["at_risk"])
        known[sampled.LOOKS_MATCHED] = np.full(frame.rows.n_kept, mixed)
    response = () if matched else (*variables["time"], *variables["event"])
    follow_up = tuple(name for variable in response for name in variable.expression.names)
    return Table(x=x, coding=coding, lacking=lacking, frame=frame, follow_up=follow_up, **fields)


def _matching(strata: list[Variable], frame: Frame, fields: dict[str, Any]) -> tuple[Variable, ...]:
    """The columns from which new rows can work out a sample's column of risk strata."""
    if len(strata) != 1 or not fold(strata[0].label).endswith(sampled.RISK_STRATUM):
        return ()
    names = sampled.matching_columns(frame, strata[0].label, fields["risk_stratum_labels"])
    return tuple(Variable(column_expression(name)) for name in names)


def _column_names(role: str, values: Any, frame: Frame) -> list[str]:
    """The columns that an argument names, if it names any. Risk strata may cross several."""
    if isinstance(values, str):
        return [values]
    several = role == sampled.RISK_STRATUM and isinstance(values, list | tuple)
    return list(values) if several and all(v in frame.names for v in values) else []


def _read_argument(
    role: str, values: Any, names: list[str], frame: Frame, scalar: bool
) -> dict[str, Column]:
    if names:
        return {name: frame.column(name) for name in names}
    return {role: read_extra(values, role, frame.rows) if scalar else frame.rows.read(values, role)}


def _add_input(columns: dict[str, Column], role: str, label: str, column: Column) -> None:
    if label in columns:
        raise DataError(f"{label!r} is given as the {role} twice. Keep one.")
    if column.values.ndim != 1:
        raise DataError(f"{label} gives several columns, so it can only be a covariate.")
    columns[label] = column


def _split_lacking(
    terms: Sequence[tuple[Expression, ...]], frame: Frame, present: Mask | None
) -> tuple[list[tuple[Expression, ...]], tuple[str, ...]]:
    """Set aside the terms that need a wholly missing column, and name them."""
    names = {name for expression in chain(*terms) for name in expression.names}
    rows = None if present is None or not present.any() else np.flatnonzero(present)
    empty = {name for name in names if frame.column(name).take(rows).is_empty}
    usable, lacking = [], []
    for term in terms:
        if all(empty.isdisjoint(expression.names) for expression in term):
            usable.append(term)
        else:
            lacking.append(":".join(expression.label for expression in term))
    return usable, tuple(lacking)
