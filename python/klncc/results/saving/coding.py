"""A coding as plain JSON, and the checks on one that is read back."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast, get_args

import numpy as np

from klncc._data import Coding
from klncc._data.formula.factors import MAX_LEVELS
from klncc._data.formula.syntax import parse_expression
from klncc._data.formula.terms import Term, refuse_enormous
from klncc._data.formula.variable import Kind, Variable
from klncc._data.frame import require_frame
from klncc._data.labels import level_text
from klncc.errors import DataError
from klncc.results.saving.values import Field

_ROLES = ("strata", "offsets", "risk_strata", "matching")


def write_coding(coding: Coding) -> dict[str, Any]:
    """Terms refer to variables by position."""
    variables = [] if coding.terms is None else coding.variables
    position = {variable: k for k, variable in enumerate(variables)}
    terms = [
        {"variables": [position[v] for v in term.variables], "full": list(term.full)}
        for term in coding.terms or ()
    ]
    return {
        "columns": list(coding.columns),
        "layout": list(coding.layout),
        "variables": [*map(_write_variable, variables)],
        "terms": None if coding.terms is None else terms,
        **{role: [*map(_write_variable, getattr(coding, role))] for role in _ROLES},
        "array_offset": coding.array_offset,
    }


def read_coding(saved: Field) -> Coding:
    """Its expressions can reach only the functions that formulas have."""
    columns, layout = saved.at("columns").names(), saved.at("layout").names()
    terms = None
    if saved.at("terms").value is None:
        saved.at("columns").require(set(columns) <= set(layout), "among those of the layout")
    else:
        variables = _read_variables(saved.at("variables"))
        terms = tuple(_read_term(term, variables) for term in saved.at("terms").items())
        with _as_damage(saved.at("terms")):
            refuse_enormous(terms, 0)
        made = {name for term in terms for name in term.names}
        saved.at("columns").require(set(columns) == made, "those of the terms")
    roles: dict[str, Any] = {role: _read_variables(saved.at(role)) for role in _ROLES}
    array_offset = saved.at("array_offset").value
    saved.at("array_offset").require(type(array_offset) is bool, "true or false")
    return Coding(columns, terms, layout, array_offset=array_offset, **roles)


def _write_variable(variable: Variable) -> dict[str, Any]:
    return {
        "expression": variable.expression.text,
        "state": [list(numbers) for numbers in variable.state],
        "kind": variable.kind,
        "levels": list(variable.levels),
        "width": variable.width,
        **({"pi_is_number": True} if variable.expression.pi_is_number else {}),
    }


def _read_variables(saved: Field) -> tuple[Variable, ...]:
    return tuple(map(_read_variable, saved.items()))


def _read_variable(saved: Field) -> Variable:
    text = saved.at("expression").word()
    state = tuple(tuple(numbers.numbers().tolist()) for numbers in saved.at("state").items())
    saved.at("state").require(all(np.isfinite(numbers).all() for numbers in state), "finite")
    kind = cast(Kind, saved.at("kind").word(*get_args(Kind)))
    levels = saved.at("levels").list_of("a list of labels", str, int, float, bool)
    distinct = len({*map(level_text, levels)}) == len(levels)
    saved.at("levels").require(distinct and (kind == "factor") == bool(levels), "a factor's levels")
    width = saved.at("width").value
    saved.at("width").require(type(width) is int and 0 < width <= MAX_LEVELS, "a count of columns")
    with _as_damage(saved):
        expression = parse_expression(text)
        if saved.value.get("pi_is_number") is True:
            expression = expression.with_pi_as_number()
        variable = Variable(expression, state, kind, levels, width)
        # A trial on one empty row checks the functions, their arguments and the state.
        trial = variable.evaluate(require_frame(dict.fromkeys(variable.expression.names, math.nan)))
    shape = (width,) if kind == "basis" else ()
    saved.at("width").require(trial.values.shape[1:] == shape, "that of the expression")
    return variable


def _read_term(saved: Field, variables: tuple[Variable, ...]) -> Term:
    positions = saved.at("variables").list_of("a list of positions", int)
    full = saved.at("full").list_of("a list of booleans", bool)
    known = all(0 <= k < len(variables) for k in positions)
    saved.require(known and 0 < len(positions) == len(full), "a product of the variables")
    return Term(tuple(variables[k] for k in positions), full)


@contextmanager
def _as_damage(saved: Field) -> Iterator[None]:
    """What a formula would have refused cannot have been saved."""
    try:
        yield
    except DataError as error:
        saved.require(False, f"what a formula can give ({error})")
