"""A formula's parts: the response, the special terms, and the covariate terms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import TypeAlias

from klncc._data.formula.algebra import Expansion
from klncc._data.formula.functions import SUMMARIES, check_calls
from klncc._data.formula.syntax import (
    Call,
    Constant,
    Expression,
    Node,
    arguments_of,
    column_expression,
    expression_of,
    function_of,
    names_in,
    parse,
    text_of,
    walk,
)
from klncc._data.formula.tokens import Token, tokenise
from klncc._data.formula.variable import settle_pi
from klncc._data.frame import Frame
from klncc.errors import DataError, warn

Product: TypeAlias = tuple[Expression, ...]

_SPECIALS = {"strata": "group", "offset": "offset", "cluster": "cluster"}
# Stands for the dot's columns until the data is known, and for a dot that has none.
_DOT = Expression(".", Call("."), ())


@dataclass(frozen=True, eq=False)
class Formula:
    """What can be known of a formula without its data."""

    roles: Mapping[str, tuple[Expression, ...]]  # event, time, entry, group, offset, cluster
    strata_terms: tuple[Product, ...]  # they have no columns, but decide how others are coded
    variables: tuple[Expression, ...]  # of the right side
    powers: tuple[str, ...]
    text: str
    right: Node

    @property
    def has_dot(self) -> bool:
        return _DOT in self.variables


def parse_formula(formula: str, matched: bool) -> Formula:
    if not isinstance(formula, str):
        raise DataError(f"The formula must be a string, not a {type(formula).__name__}.")
    return _parse(formula, matched)


def expand_terms(formula: Formula, frame: Frame, reserved: Sequence[str]) -> tuple[Product, ...]:
    """The covariate terms in R's order. A dot is every column that is not `reserved`."""
    names = [name for variable in formula.variables for name in settle_pi(variable, frame).names]
    frame.require(chain(reserved, names))
    dot: tuple[str, ...] = ()
    if formula.has_dot:
        skipped = {frame.position(name) for name in reserved}
        # The formula's own spelling, so that `. - age` removes a column headed "Age".
        spelt = {frame.position(name): name for name in names}
        dot = tuple(spelt.get(j, name) for j, name in enumerate(frame.names) if j not in skipped)
    for power in formula.powers:
        warn(f"In a formula, ^ only crosses terms. For a power, write I({power}).")
    terms = _covariate_terms(formula, dot)
    return tuple(tuple(settle_pi(variable, frame) for variable in term) for term in terms)


@lru_cache(maxsize=256)
def _parse(formula: str, matched: bool) -> Formula:
    tokens = tokenise(formula)
    if (sides := _sides(tokens)) is None:
        example = "case ~ age + strata(set)" if matched else "Surv(time, event) ~ age"
        raise DataError(f"The formula needs one ~ between two sides, as in {example!r}.")
    roles = _response(sides[0], tokens, matched)
    roles.update((role, []) for role in _SPECIALS.values())
    right = Expansion(sides[1], tokens, [_DOT])
    for term in right.terms:
        for variable in term:
            if role := _role(variable):
                _refuse_interaction(term, variable, role)
                roles[role] += _arguments(variable, role)
    for expression in chain(*roles.values(), (v for v in right.variables if not _role(v))):
        check_calls(expression)
    if matched and not roles["group"]:
        raise DataError("The formula must name the matched sets. Add + strata(set) to it.")
    return Formula(
        {role: tuple(dict.fromkeys(expressions)) for role, expressions in roles.items()},
        tuple(term for term in right.terms if all(_role(v) == "group" for v in term)),
        right.variables,
        tuple(right.powers),
        formula,
        sides[1],
    )


@lru_cache(maxsize=64)
def _covariate_terms(formula: Formula, dot: tuple[str, ...]) -> tuple[Product, ...]:
    tokens = tokenise(formula.text)
    right = Expansion(formula.right, tokens, [*map(column_expression, dot)] or [_DOT])
    terms = tuple(t for t in right.terms if _DOT not in t and not all(map(_role, t)))
    _refuse_outcome(formula.roles, [*chain(*terms), *formula.roles["offset"]])
    return terms


def _sides(tokens: Sequence[Token]) -> tuple[Node, Node] | None:
    if Token("symbol", "~") in tokens[1:-1]:
        match parse(tokens):
            case Call("~", (Call("~"), _)):
                return None
            case Call("~", (left, right)):
                return left, right
    return None


def _response(node: Node, tokens: Sequence[Token], matched: bool) -> dict[str, list[Expression]]:
    is_surv = function_of(node) == "Surv"
    if matched and is_surv:
        raise DataError("Matched sets have no Surv(): write case ~ ..., or use CoxModel.")
    if matched:
        return {"event": [expression_of(node, tokens)]}
    call = node if is_surv and isinstance(node, Call) else Call("Surv")
    named, unnamed = dict(call.options), list(call.arguments)
    repeated = len(named) < len(call.options)
    kind = named.pop("type", None)
    slots = [named.pop(slot, None) for slot in ("time", "time2", "event")]
    slots = [unnamed.pop(0) if slot is None and unnamed else slot for slot in slots]
    given = [expression_of(slot, tokens) for slot in slots if slot]
    roles = {2: ("time", "event"), 3: ("entry", "time", "event")}.get(len(given))
    known = kind in (None, Constant("right" if len(given) == 2 else "counting"))
    if roles is None or slots[0] is None or named or unnamed or repeated or not known:
        raise DataError(
            "The response must be Surv(time, event) or Surv(entry, time, event), "
            f"not {text_of(node, tokens)}."
        )
    return {role: [expression] for role, expression in zip(roles, given, strict=True)}


def _role(expression: Expression) -> str | None:
    return _SPECIALS.get(function_of(expression.tree) or "")


def _refuse_interaction(term: Product, special: Expression, role: str) -> None:
    if len(term) > 1 and role != "group":
        raise DataError(
            f"{':'.join(v.text for v in term)}: {role}() cannot be in an interaction. Add "
            f"{special.text} as a term by itself."
        )


def _arguments(special: Expression, role: str) -> list[Expression]:
    match special.tree:
        case Call(function, _, ((option, _), *_)):
            raise DataError(
                f"{special.text}: {option}= is not supported. Give {function}() only variables, "
                "without names."
            )
    arguments = arguments_of(special)
    if not arguments or (role != "group" and len(arguments) > 1):
        raise DataError(f"{special.text} has the wrong number of variables.")
    return arguments


def _refuse_outcome(roles: Mapping[str, Product], predictors: Sequence[Expression]) -> None:
    """No row may be predicted from its own outcome. A summary of all rows gives none away."""
    readers = {name: v for v in predictors for name in names_in(v.tree, skip=SUMMARIES)}
    known = {name for entry in roles.get("entry", ()) for name in entry.names}
    for time in roles.get("time", ()):
        if known != set(time.names):  # the exit of Surv(year, year + 1, event) is no news
            advice = (
                "For an effect that changes with time, split the follow-up into (start, stop] "
                "rows and use the start."
            )
            _refuse_read(_revealing(time.tree, known), readers, "exit time", advice)
        known.update(time.names)
    (event,) = roles["event"]
    _refuse_read(_revealing(event.tree, known), readers, "outcome", "Remove it there.")


def _refuse_read(
    groups: Iterator[Sequence[str]], readers: Mapping[str, Expression], what: str, advice: str
) -> None:
    for names in groups:
        if names and all(name in readers for name in names):
            raise DataError(
                f"{names[0]!r} gives the {what}, so it cannot also be on the right side of the "
                f"formula, as in {readers[names[0]].text}. {advice}"
            )


def _revealing(tree: Node, known: set[str]) -> Iterator[Sequence[str]]:
    """The groups of columns that together give an outcome away.

    The `known` columns are no part of one, nor is an origin, such as `born` in `exit - born`.
    """
    if isinstance(tree, Call) and tree.function == "|":  # either event of a composite is enough
        for event in tree.arguments:
            yield from _revealing(event, known)
        return
    differences = (n for n in walk(tree) if isinstance(n, Call) and n.function == "-")
    known = known.union(*(names_in(n.arguments[-1]) for n in differences))
    yield [name for name in names_in(tree) if name not in known] or names_in(tree)
