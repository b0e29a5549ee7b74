"""The right side of a formula multiplied out into terms, by R's rules and in R's order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from klncc._data.formula.syntax import (
    SYMBOLS,
    Call,
    Constant,
    Expression,
    Node,
    expression_of,
    text_of,
)
from klncc._data.formula.tokens import Token
from klncc.errors import DataError

MAX_PRODUCTS = 100_000
MAX_ORDER = 20

# An ordered set of terms, each a set of the variables' numbers.
Terms: TypeAlias = dict[frozenset[int], None]

_OPERATORS = ("+", "-", ":", "*", "/", "%in%", "^")


class Expansion:
    """`terms` are sorted by degree. Each has its variables in the order of their first mention."""

    def __init__(self, tree: Node, tokens: Sequence[Token], dot: Sequence[Expression]) -> None:
        self._tokens, self._dot = tokens, dot
        self._numbers: dict[Expression, int] = {}
        self.powers: list[str] = []  # such as x^2, which is only x
        terms = sorted(self._expand(tree), key=len)
        self.variables = tuple(self._numbers)
        self.terms = tuple(tuple(self.variables[k] for k in sorted(term)) for term in terms)

    def _expand(self, node: Node) -> Terms:
        # A sum of thousands of terms is as deep on its left, so that side is walked in a loop.
        steps = []
        while isinstance(node, Call) and node.function in _OPERATORS and len(node.arguments) == 2:
            steps.append(node)
            node = node.arguments[0]
        terms = self._operand(node)
        for step in reversed(steps):
            symbol, right = step.function, step.arguments[1]
            if symbol == "^":
                terms = self._power(terms, step)
            else:
                _refuse_minus_after(symbol, right)
                terms = _combine(symbol, terms, self._expand(right))
        return terms

    def _operand(self, node: Node) -> Terms:
        match node:
            case Call("(" | "+", (inner,)):
                return self._expand(inner)
            case Call("-", (inner,)):
                self._expand(inner)  # its variables are mentioned all the same
                return {}
            case Call("."):
                return self._singles(self._dot)
            case Constant(value) if type(value) is int and value in (0, 1):
                return {}  # no likelihood here can see an intercept
            case Constant():
                raise _not_a_term(text_of(node, self._tokens))
            case Call(symbol) if symbol in SYMBOLS:
                raise _not_a_term(symbol)
        return self._singles([expression_of(node, self._tokens)])

    def _singles(self, variables: Sequence[Expression]) -> Terms:
        numbers = (self._numbers.setdefault(v, len(self._numbers)) for v in variables)
        return dict.fromkeys(frozenset([number]) for number in numbers)

    def _power(self, base: Terms, node: Call) -> Terms:
        order = text_of(node.arguments[1], self._tokens)
        if not (order.isdecimal() and len(order) < 10 and 1 <= int(order) <= MAX_ORDER):
            raise DataError(
                f"Between terms, ^ takes one order of interaction from 1 to {MAX_ORDER}, not "
                f"{order}. Lower it or, for a power, write I(x^{order})."
            )
        _refuse_too_many(len(base) ** int(order))
        if len(base) == 1 and node.arguments[0] != Call("."):
            self.powers.append(text_of(node, self._tokens))
        terms = base
        for _ in range(1, int(order)):
            terms = _products(base, terms)
        return terms


def _combine(symbol: str, left: Terms, right: Terms) -> Terms:
    """Apply an operator. `left` is used up."""
    if symbol == "+":
        left |= right
        return left
    if symbol == "-":
        for term in right:
            left.pop(term, None)
        return left
    if not left or not right:
        # R reads (a - a) * b as nothing but b * (a - a) as b, and nobody means either.
        raise DataError(
            f"One side of {symbol} has no terms, as in (a - a) * b, -a * b or 1 * b. Remove that "
            "side, or put arithmetic in I(), as in I(-a)."
        )
    if symbol == "/":
        return left | _products(_all_of(left), right)
    if symbol == "%in%":
        return _products(left, _all_of(right))
    return _products(left, right) if symbol == ":" else left | right | _products(left, right)


def _products(left: Terms, right: Terms) -> Terms:
    _refuse_too_many(len(left) * len(right))
    return dict.fromkeys(a | b for a in left for b in right)


def _all_of(terms: Terms) -> Terms:
    return {frozenset[int]().union(*terms): None}


def _refuse_too_many(products: int) -> None:
    if products > MAX_PRODUCTS:
        raise DataError(
            f"The formula multiplies out to more than {MAX_PRODUCTS:,} products. Use fewer "
            "interactions, or build the columns yourself and pass them as X."
        )


def _refuse_minus_after(symbol: str, right: Node) -> None:
    match right:
        case Call("-", (operand,)) if not isinstance(operand, Constant):
            raise DataError(
                f"The formula has a minus straight after {symbol}, where it removes nothing. To "
                "remove a term, write a - b. To change a sign, write I(-b)."
            )


def _not_a_term(text: str) -> DataError:
    return DataError(
        f"{text} cannot stand between a formula's terms. Put arithmetic and comparisons in I(), "
        "as in I(age > 50), and unusual column names in `backticks`."
    )
