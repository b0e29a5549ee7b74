"""The names, constants and symbols of a formula, and how they are written back."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from klncc._data.names import PACKAGE_PREFIX
from klncc.errors import DataError

_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.\u0300-\u036f]*"
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?
      | (?P<name>{_NAME}(?:::{_NAME})?)
      | `(?P<quoted>(?:[^`\\]|\\.)+)`
      | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<symbol>%in%|%%|\*\*|[<>=!]=|[-+*/^:~<>=!&|(),\[\]])
    )""",
    re.VERBOSE | re.DOTALL,
)
_CONSTANTS = {"TRUE": True, "True": True, "FALSE": False, "False": False, "NA": math.nan}
_CONSTANTS |= {"Inf": math.inf, "np.inf": math.inf, "np.nan": math.nan}
_CONSTANTS |= {"base::pi": math.pi, "np.pi": math.pi}  # a bare `pi` may be a column
_SPACED = frozenset({"+", "-", "*", "<", ">", "<=", ">=", "==", "!=", "&", "|", "%in%"})


class Token(NamedTuple):
    kind: Literal["name", "constant", "symbol"]
    text: str  # as it is written back
    value: Any = None


def tokenise(text: str) -> list[Token]:
    tokens, position, end = [], 0, len(text.rstrip())
    while position < end:
        match = _TOKEN.match(text, position)
        if match is None:
            raise DataError(
                f"Cannot read the formula from {text[position:].strip()[:30]!r} on. Put a column "
                "name with unusual characters in `backticks`. If it is an operator that formulas "
                "lack, compute the values as a column."
            )
        kind = str(match.lastgroup)
        tokens.append(_token(kind, match[kind]))
        position = match.end()
    return tokens


def write(tokens: Sequence[Token]) -> str:
    """The tokens with uniform spacing, so that names do not depend on how they were typed.

    Saved files hold these texts, and the column names that are made from them.
    """
    pieces, after_operand = [], False
    for token in tokens:
        if token.text in _SPACED and after_operand:
            pieces.append(f" {token.text} ")
        elif token.kind != "symbol" and after_operand:
            pieces.append(f" {token.text}")
        else:
            pieces.append(", " if token.text == "," else token.text)
        after_operand = token.kind != "symbol" or token.text in (")", "]")
    return "".join(pieces)


def _token(kind: str, text: str) -> Token:
    if kind == "number":
        whole = text.isdigit() and len(text) < 20 and int(text) < 2**63
        return Token("constant", text, int(text) if whole else float(text))
    if kind == "string":
        return Token("constant", text, _unescape(text[1:-1]))
    if kind == "symbol":
        return Token("symbol", "^" if text == "**" else text)
    if kind == "quoted":
        return Token("name", quote(_unescape(text)), _unescape(text))
    text = text if text in _CONSTANTS else PACKAGE_PREFIX.sub("", text)
    if text in _CONSTANTS:
        return Token("constant", text, _CONSTANTS[text])
    return Token("symbol", ".") if text == "." else Token("name", text, text)


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)


def quote(name: str) -> str:
    if re.fullmatch(_NAME, name) and name not in _CONSTANTS and name != ".":
        return name
    return "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"
