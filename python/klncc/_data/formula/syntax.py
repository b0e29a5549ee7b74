"""Syntax trees of R expressions, parsed by precedence climbing. Nothing here runs them."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NoReturn, TypeAlias

from klncc._data.formula.tokens import Token, quote, tokenise, write
from klncc._storage import stored
from klncc.errors import DataError

MAX_DEPTH = 100
# It chooses the rows that a transform learns from, so only training data needs its columns.
AMONG = "among"

# R's operators, from the loosest to the tightest. A prefix `~` is NumPy's negation.
_COMPARISON = 5
_INFIX = {"~": 1, "|": 2, "&": 3, "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, "%%": 8, ":": 9}
_INFIX |= {"^": 11, **dict.fromkeys(("<", ">", "<=", ">=", "==", "!="), _COMPARISON)}
_PREFIX = {"!": 4, "+": 10, "-": 10, "~": 10}
SYMBOLS = frozenset({*_INFIX, *_PREFIX, "(", "."})

# T and F are columns, as time often is, except as the value of an argument that takes no column.
_SWITCHES = {"center", "include.lowest", "intercept", "na.rm", "raw", "right", "scale"}
_SWITCHES |= {"drop", "lex.order"}
_END = Token("symbol", "")


@dataclass(frozen=True)
class _Spanned:
    span: tuple[int, int] = field(default=(0, 0), compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Name(_Spanned):
    name: str


@dataclass(frozen=True)
class Constant(_Spanned):
    value: Any


@dataclass(frozen=True)
class Call(_Spanned):
    """As in R, an operator is a call of its symbol, and so are a bracket and the dot."""

    function: str
    arguments: tuple[Node, ...] = ()
    options: tuple[tuple[str, Node], ...] = ()  # the named arguments


Node: TypeAlias = Name | Constant | Call


@stored("expression")
@dataclass(frozen=True)
class Expression:
    """A variable or a call."""

    text: str
    tree: Node = field(compare=False, repr=False)
    names: tuple[str, ...]  # the columns that it reads

    @property
    def label(self) -> str:
        """The text, but a plain column goes without backticks."""
        return self.tree.name if isinstance(self.tree, Name) else self.text

    @property
    def pi_is_number(self) -> bool:
        return "pi" not in self.names and "pi" in names_in(self.tree)

    def with_pi_as_number(self) -> Expression:
        return replace(self, names=tuple(name for name in self.names if name != "pi"))

    def _state(self) -> dict[str, Any]:
        return {"text": self.text, "names": self.names}

    @staticmethod
    def _restore(text: str, names: tuple[str, ...]) -> Expression:
        if names and text == quote(names[0]):
            return column_expression(names[0])
        return replace(parse_expression(text), names=names)


def column_expression(name: str) -> Expression:
    return Expression(quote(name), Name(name), (name,))


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Expression:
    tokens = tokenise(text)
    return expression_of(parse(tokens), tokens)


def parse(tokens: Sequence[Token]) -> Node:
    parser = _Parser(tokens)
    tree = parser.expression(0)
    parser.expect(_END.text)
    return tree


def expression_of(node: Node, tokens: Sequence[Token]) -> Expression:
    """A part of the tree that was parsed from `tokens`, as an expression by itself."""
    text = text_of(node, tokens)
    tree = _without_brackets(node, text, 0)
    return Expression(text, tree, names_in(tree))


def text_of(node: Node, tokens: Sequence[Token]) -> str:
    return write(tokens[slice(*node.span)])


def first_argument(expression: Expression) -> Expression:
    """What a call is applied to. An expression that has no such thing stands for itself."""
    arguments = arguments_of(expression) if function_of(expression.tree) else []
    return arguments[0] if arguments else expression


def arguments_of(expression: Expression) -> list[Expression]:
    """A call's unnamed arguments. It is parsed again, for spans that refer to its own text."""
    tokens = tokenise(expression.text)
    call = parse(tokens)
    while isinstance(call, Call) and call.function == "(":
        call = call.arguments[0]
    return (
        [expression_of(node, tokens) for node in call.arguments] if isinstance(call, Call) else []
    )


def function_of(tree: Node) -> str | None:
    return tree.function if isinstance(tree, Call) and tree.function not in SYMBOLS else None


def walk(node: Node, skip: Container[str] = ()) -> Iterator[Node]:
    """The node and all below it, apart from what is inside the functions, or AMONG, in `skip`."""
    yield node
    if isinstance(node, Call) and node.function not in skip:
        options = (value for name, value in node.options if name != AMONG or name not in skip)
        for child in (*node.arguments, *options):
            yield from walk(child, skip)


def without_among(node: Node) -> Node:
    if not isinstance(node, Call):
        return node
    options = tuple((name, without_among(v)) for name, v in node.options if name != AMONG)
    return replace(node, arguments=tuple(map(without_among, node.arguments)), options=options)


def names_in(tree: Node, skip: Iterable[str] = ()) -> tuple[str, ...]:
    """The columns from which a row's own value is computed."""
    nodes = walk(tree, {AMONG, *skip})
    return tuple(dict.fromkeys(node.name for node in nodes if isinstance(node, Name)))


class _Parser:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = [*tokens, _END, _END]
        self.position = self.depth = 0

    def expression(self, floor: int) -> Node:
        """An operand, with every operator after it that binds more tightly than `floor`."""
        self.depth += 1
        if self.depth > 2 * MAX_DEPTH + 2:  # an operation and its bracket are one level
            raise _too_deep(write(self.tokens))
        start, left, previous = self.position, self._operand(), ""
        while (level := _INFIX.get(symbol := self._next().text, 0)) > floor:
            if level == _INFIX.get(previous) == _COMPARISON:
                self._fail("For a range, write a < x & x < b.")
            self.position += 1
            right = self.expression(level - (symbol == "^"))  # powers group from the right
            # A long list of alternatives is one call, so it does not count as nested.
            joins = symbol == previous and symbol in ("&", "|")
            operands = left.arguments if joins and isinstance(left, Call) else (left,)
            left, previous = Call(symbol, (*operands, right), span=(start, self.position)), symbol
        self.depth -= 1
        return left

    def expect(self, symbol: str) -> None:
        if self._next() is _END and symbol:
            raise DataError(f"A bracket is not closed in {write(self.tokens)[:200]!r}.")
        if not self._accept(symbol):
            self._fail()

    def _operand(self) -> Node:
        start, token = self.position, self._next()
        if token.kind == "symbol" and token.text not in (*_PREFIX, "(", "[", "."):
            self._fail()
        self.position += 1
        node: Node
        if token.kind == "constant":
            node = Constant(token.value)
        elif token.kind == "name":
            node = self._call(token.text, ")") if self._accept("(") else Name(token.value)
        elif token.text in _PREFIX:
            negates = token.text == "~"
            node = Call("!" if negates else token.text, (self.expression(_PREFIX[token.text]),))
        elif token.text == ".":
            node = Call(".")
        else:  # a bracket, or else a list or tuple of Python's
            node = self._call("c", ")" if token.text == "(" else "]")
            is_one = len(node.arguments) == 1 and self.tokens[self.position - 2].text != ","
            if token.text == "(" and is_one and not node.options:
                node = Call("(", node.arguments)
        return replace(node, span=(start, self.position))

    def _call(self, function: str, closing: str) -> Call:
        arguments, options = [], []
        while self._next().text not in (closing, _END.text):
            name = self._next()
            if name.kind == "name" and self.tokens[self.position + 1].text == "=":
                self.position += 2
                value = self.expression(0)
                if name.text in _SWITCHES and isinstance(value, Name) and value.name in ("T", "F"):
                    value = Constant(value.name == "T")
                options.append((name.text, value))
            else:
                arguments.append(self.expression(0))
            if not self._accept(","):
                break
        self.expect(closing)
        return Call(function, tuple(arguments), tuple(options))

    def _next(self) -> Token:
        return self.tokens[self.position]

    def _accept(self, symbol: str) -> bool:
        found = self._next().text == symbol
        self.position += found
        return found

    def _fail(self, advice: str = "") -> NoReturn:
        near = write(self.tokens[max(self.position - 4, 0) : self.position + 3])
        advice = advice or (
            "Check its brackets and operators, and put a column name that has spaces in "
            "`backticks`."
        )
        raise DataError(f"Cannot read the formula near {near[:200]!r}. {advice}")


def _without_brackets(node: Node, text: str, depth: int) -> Node:
    """The shape of the tree already says what the brackets did."""
    if depth > MAX_DEPTH:
        raise _too_deep(text)
    if not isinstance(node, Call):
        return node
    if node.function in (".", "~"):
        raise DataError(
            f"Cannot read {text[:200]!r}: {node.function} cannot be part of a variable."
        )
    if node.function == "(":
        return _without_brackets(node.arguments[0], text, depth)
    return Call(
        node.function,
        tuple(_without_brackets(child, text, depth + 1) for child in node.arguments),
        tuple((name, _without_brackets(child, text, depth + 1)) for name, child in node.options),
    )


def _too_deep(text: str) -> DataError:
    return DataError(
        f"{text[:40]}... nests more than {MAX_DEPTH} operations. Compute it as a column."
    )
