"""One variable of a formula: evaluating it, and what it keeps of the training data."""

from __future__ import annotations

import inspect
import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np

from klncc._data.column import Column, Floats, Mask, holds_numbers_as_text, listing, not_numbers
from klncc._data.formula.factors import MAX_LEVELS
from klncc._data.formula.functions import TRANSFORMS, find_function, parameter
from klncc._data.formula.memory import Memory, State
from klncc._data.formula.operators import Value, apply_operator, texts_among
from klncc._data.formula.syntax import (
    AMONG,
    SYMBOLS,
    Constant,
    Expression,
    Name,
    Node,
    function_of,
    names_in,
    walk,
)
from klncc._data.frame import Frame, require_frame
from klncc._data.labels import check_spelling, factorise, level_text, plain_level
from klncc._storage import stored
from klncc.errors import DataError

Kind: TypeAlias = Literal["number", "logical", "factor", "basis"]

_signature = lru_cache(inspect.signature)


@stored("variable")
@dataclass(frozen=True)
class Variable:
    """An expression with its learned state, and the kind of columns that it gives."""

    expression: Expression
    state: State = ()
    kind: Kind = "number"
    levels: tuple[Any, ...] = ()  # of a factor, the reference first
    width: int = 1  # of a basis

    @property
    def label(self) -> str:
        return self.expression.label

    def evaluate(self, frame: Frame) -> Column:
        """The values on new data, with the training state."""
        return _evaluate(self.expression, frame, Memory(self.state))

    def straight_line(self) -> Floats:
        """The coefficients with which a basis is linear in its first argument."""
        memory = Memory(self.state)
        _evaluate(
            self.expression, require_frame(dict.fromkeys(self.expression.names, math.nan)), memory
        )
        return memory.line

    def encode(self, frame: Frame) -> Column:
        """Like `evaluate`, checked against the training kind, with a factor's training codes."""
        column = self.evaluate(frame)
        if self.kind == "factor":
            return self._training_codes(column)
        if column.levels is not None:
            raise not_numbers(column, repr(self.label))
        if self.kind == "logical":
            found = factorise(column, self.label).labels
            if not set(found) <= {0, 1}:
                raise DataError(f"{self.label!r} must be True or False, not {listing(found)}.")
        return column

    def _training_codes(self, column: Column) -> Column:
        codes, found = factorise(column, self.label)
        place = {level_text(level): k for k, level in enumerate(self.levels)}
        texts = texts_among(found, self.levels)
        if unseen := [level for level, t in zip(found, texts, strict=True) if t not in place]:
            raise DataError(
                f"{self.label!r} has the level {listing(unseen)}, which the model never saw. It "
                f"knows {listing(self.levels, 12)}. Recode those rows, or leave them out."
            )
        recode = np.array([*(place[text] for text in texts), -1])
        return Column(recode[codes], column.missing, self.levels)


def learn(expression: Expression, frame: Frame, present: Mask | None) -> tuple[Variable, Column]:
    """Evaluate an expression on training data, of which the `present` rows count."""
    memory, expression = Memory(None, present), settle_pi(expression, frame)
    column = _evaluate(expression, frame, memory)
    return Variable(expression, tuple(memory.learned)), column


def settle_pi(expression: Expression, frame: Frame) -> Expression:
    """As in R, `pi` is the number unless the training data has a column of that name."""
    if "pi" not in expression.names or len(expression.names) == 1 or "pi" in frame.names:
        return expression
    if (column := frame.find("pi")) is not None:
        raise DataError(
            f"In {expression.text}, pi could be the number or the column "
            f"{frame.names[column]!r}. Write base::pi for the number, or the column's exact name."
        )
    return expression.with_pi_as_number()


def as_covariate(variable: Variable, column: Column) -> tuple[Variable, Column]:
    """Settle a variable's kind and levels, from its values on the complete rows."""
    if column.values.ndim == 2:
        return replace(variable, kind="basis", width=column.values.shape[1]), column
    if column.levels is None:
        return replace(variable, kind="logical") if column.is_logical else variable, column
    codes, levels = factorise(column, variable.label)
    _check_factor(variable, Column(codes, None, levels, column.categorical))
    if chooses_reference(variable.expression.tree) and levels[0] != column.levels[0]:
        raise DataError(
            f"No complete row has the reference level {column.levels[0]!r} of "
            f"{variable.label!r}. Choose one of {listing(levels)}."
        )
    levels = tuple(map(plain_level, levels))
    return replace(variable, kind="factor", levels=levels), Column(codes, None, levels)


def chooses_reference(tree: Node) -> bool:
    calls = [function_of(node) for node in walk(tree)]
    return calls[0] == "relevel" or (
        calls[0] == "C" and ("Treatment" in calls or "contr.treatment" in calls)
    )


def _check_factor(variable: Variable, column: Column) -> None:
    what, levels = repr(variable.label), column.levels or ()
    is_words = all(isinstance(v, str) for v in levels) and not holds_numbers_as_text(column)
    if not (column.categorical or is_words):
        advice = f"If it is a factor, write C({variable.expression.text})."
        raise DataError(f"{not_numbers(column, what)} {advice}")
    if len(levels) > min(MAX_LEVELS, max(30, len(column.values) // 2)):
        raise DataError(
            f"{what} has {len(levels):,} levels in {len(column.values):,} rows, such as "
            f"{listing(levels[:2])}, so it looks like an identifier or a measurement. Leave it "
            "out, make it numbers, merge its levels, or use strata()."
        )
    check_spelling(levels, what, declared=column.categorical)


def _evaluate(expression: Expression, frame: Frame, memory: Memory) -> Column:
    if isinstance(expression.tree, Name):
        return frame.column(expression.tree.name)

    def interpret(node: Node) -> Value:
        if isinstance(node, Constant):
            return node.value
        if isinstance(node, Name):
            return frame.column(node.name) if node.name in expression.names else math.pi
        if node.function in SYMBOLS:
            return apply_operator(node.function, *map(interpret, node.arguments))
        function = find_function(node.function)
        # A saved state lists what the named arguments learned before what the others did.
        given = dict(node.options)
        among = given.pop(AMONG, None)
        options = {parameter(name): interpret(value) for name, value in given.items()}
        arguments = [memory] * (node.function in TRANSFORMS) + [*map(interpret, node.arguments)]
        try:
            _signature(function).bind(*arguments, **options)
        except TypeError as error:
            raise DataError(f"{node.function}() was given the wrong arguments ({error}).") from None
        if among is None or memory.replaying:
            return function(*arguments, **options)
        with memory.among(_chosen_rows(among, frame, memory)):
            return function(*arguments, **options)

    try:
        # What is not finite is reported later, and only for the rows that are used.
        with np.errstate(all="ignore"):
            value = interpret(expression.tree)
        if not isinstance(value, Column):
            raise DataError("it does not depend on the data.")
    except DataError as error:
        raise DataError(f"Cannot compute {expression.text}: {error}") from None
    return value


def _chosen_rows(condition: Node, frame: Frame, memory: Memory) -> Mask:
    """A row whose condition is missing is not chosen."""
    expression = settle_pi(Expression("among=", condition, names_in(condition)), frame)
    column = _evaluate(expression, frame, memory.evaluating_among())
    known = np.ones(len(column.values), dtype=bool) if column.missing is None else ~column.missing
    values = column.values
    if column.levels is not None or values.ndim > 1 or not np.isin(values[known], (0, 1)).all():
        raise DataError("among= must be a condition, such as among=case == 0.")
    chosen: Mask = known & (values == 1)
    return chosen
