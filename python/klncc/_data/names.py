"""Matching the names that people and R write to a model's columns."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from klncc._data.column import listing
from klncc.errors import DataError

# R users qualify the functions of these packages, as in `splines::ns`. It changes no meaning.
PACKAGE_PREFIX = re.compile(r"(?<![\w.])(?:base|splines|stats|survival)::")
_INVISIBLE = re.compile(r"[\s\x00-\x1f\xad\u200b\u200e\u200f\u2060\ufeff]")
FACTOR_CALLS = ("C", "factor", "as.factor", "relevel")
_FACTOR_CALL = re.compile(rf"(?<![\w.])(?:{'|'.join(map(re.escape, FACTOR_CALLS))})\(")
# R has no brackets around a level, no ".0" on a whole one, and no number on a lone basis column.
_BRACKETS = re.compile(r"(?<=,1\))\[1\]|\[(?:T\.)?|\]")
_WHOLE_LEVEL = re.compile(r"(?<=\d)\.0(?=\])")
# R rewrites the numbers in a call: 1e3 as 1000, and .5 as 0.5.
_DECIMAL = re.compile(r"(?<=[-+*/^(,=<>])(?:\d*\.\d+|\d+(?=e))(?:e[-+]?\d+)?(?=[-+*/^),<>&|])")
_IGNORED = re.compile(r"`|(?<![\w.])np\.|(?<=,)(?:df|degree)=(?=\d+\))")


def fold(name: str) -> str:
    """The name without letter case, spaces, invisible marks or variant forms of a letter."""
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", name)).casefold()


def suggestion(name: str, candidates: Sequence[str]) -> str:
    """A sentence that offers the nearest names, or else the first few."""
    folded = {fold(candidate): candidate for candidate in candidates}
    close = [folded[key] for key in difflib.get_close_matches(fold(name), folded, 3, 0.5)]
    return f"Did you mean {listing(close)}?" if close else f"The names are {listing(candidates)}."


def match_names(names: Iterable[object], columns: Sequence[str], what: str) -> list[int | None]:
    """Each name's position in `columns`, or None where no column fits.

    An exact match wins. Otherwise the one column that fits is taken, allowing first for R's
    spellings (`stage2`, `factor(stage)2`, `xTRUE`, `b:a`) and then for letter case too.
    """
    written = [str(name) for name in names]
    exact = {column: j for j, column in enumerate(columns)}
    found = [exact.get(name) for name in written]
    for ignore_case in (False, True):
        if None not in found:
            break
        fits = defaultdict(list)
        for j, column in enumerate(columns):
            fits[_spelling(column, ignore_case)].append(j)
        for i, name in enumerate(written):
            if found[i] is None:
                found[i] = _only(fits[_spelling(name, ignore_case)], name, columns, what)
    _refuse_shared(written, found, columns, what)
    return found


def outside_brackets(text: str, start: int = 0) -> Iterator[tuple[int, str]]:
    """The characters, with positions, that no bracket opened from `start` on encloses."""
    depth = 0
    for position in range(start, len(text)):
        character = text[position]
        if character in "([":
            depth += 1
        elif character in ")]" and depth:
            depth -= 1
        elif not depth:
            yield position, character


def _spelling(name: str, ignore_case: bool) -> tuple[str, ...]:
    """What all the spellings of one column have in common."""
    text = PACKAGE_PREFIX.sub("", _INVISIBLE.sub("", name))
    text = _IGNORED.sub("", text).replace("**", "^").replace("'", '"')
    text = _DECIMAL.sub(lambda number: f"{float(number[0]):.15g}", text)
    text = ":".join(map(_plain_level, split_outside_brackets(_without_factor_calls(text), ":")))
    text = re.sub(r"(?<=.)(?:TRUE|True)(?=:|$)", "", text).replace("FALSE", "False")
    return tuple(sorted((text.casefold() if ignore_case else text).split(":")))


def split_outside_brackets(text: str, separator: str) -> list[str]:
    cuts = [k for k, character in outside_brackets(text) if character == separator]
    return [text[a + 1 : b] for a, b in pairwise([-1, *cuts, len(text)])]


def _plain_level(text: str) -> str:
    """One variable of a product, with its level written straight after it."""
    if text.startswith("strata("):  # R writes the level 2 of strata(s) as s=2
        start = len("strata(")
        end = next((k for k, c in outside_brackets(text, start) if c == ")"), len(text))
        level = text[end + 1 :]
        for argument in split_outside_brackets(text[start:end], ","):
            level = re.sub(rf"(^|,){re.escape(argument)}=", r"\1", level, count=1)
        text = text[: end + 1] + level
    if not text.startswith("interaction("):  # whose level 1.0 is a 1 and a 0
        text = _WHOLE_LEVEL.sub("", text)
    return _BRACKETS.sub("", text)


def _without_factor_calls(text: str) -> str:
    """Replace each call such as `factor(stage, levels)` with its first argument."""
    while call := _FACTOR_CALL.search(text):
        marks = [(k, c) for k, c in outside_brackets(text, call.end()) if c in ",)"]
        close = next((k for k, c in marks if c == ")"), None)
        if close is None:
            break
        text = text[: call.start()] + text[call.end() : marks[0][0]] + text[close + 1 :]
    return text


def _only(fits: list[int], name: str, columns: Sequence[str], what: str) -> int | None:
    if len(fits) > 1:
        choices = listing(columns[j] for j in fits)
        raise DataError(f"{name!r} in {what} could mean any of {choices}. Use the exact name.")
    return fits[0] if fits else None


def _refuse_shared(
    names: list[str], found: list[int | None], columns: Sequence[str], what: str
) -> None:
    taken: dict[int, int] = {}
    for i, j in enumerate(found):
        if j is not None and taken.setdefault(j, i) != i:
            raise DataError(
                f"{names[taken[j]]!r} and {names[i]!r} in {what} both mean the column "
                f"{columns[j]!r}. Keep one of them."
            )
