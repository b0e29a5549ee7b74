"""A fit's ratios as the rows of a journal's table or figure, with their names and their text."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from klncc._data import match_names, suggestion
from klncc._data.formula.terms import Term
from klncc._data.formula.variable import Variable
from klncc._data.labels import level_text
from klncc.errors import DataError
from klncc.results.estimate import Estimate
from klncc.results.fit import Fit
from klncc.results.term_names import is_per_sd, is_quantiles, quantile_ranges, subject

Fits: TypeAlias = "Fit | Mapping[str, Fit | Sequence[Fit]]"
Labels: TypeAlias = Mapping[Hashable, str]
Key = TypeVar("Key", bound=Hashable)

_LARGEST_PRINTED = 1e4


class Row(NamedTuple):
    """Rows of different fits are the same row if they have the same `key`."""

    term: Term
    parts: tuple[int, ...]  # the level of each variable
    column: str | None  # None for a reference level

    @property
    def key(self) -> tuple[str, tuple[str, ...]]:
        levels = map(_level, self.term.variables, self.parts, self.term.full)
        return self.term.label, tuple(levels)


class Namer:
    """Text for terms and levels. The caller's labels come first."""

    def __init__(self, labels: Labels | None) -> None:
        if not isinstance(labels := {} if labels is None else labels, Mapping) or not all(
            isinstance(text, str) for text in labels.values()
        ):
            raise DataError(
                'labels must be a dict of text, as in {"sex": "Sex", ("sex", "f"): "Women"}.'
            )
        self._labels = {
            tuple(map(level_text, key)) if isinstance(key, tuple) else key: text
            for key, text in labels.items()
        }

    def text(self, default: str, *keys: Hashable) -> str:
        return next((self._labels[k] for k in (*keys, default) if k in self._labels), default)

    def term(self, term: Term) -> str:
        parts = (self.text(subject(variable), variable.label) for variable in term.variables)
        return self._labels.get(term.label, " × ".join(parts))

    def level(self, row: Row) -> str:
        parts = []
        for variable, k, text in zip(row.term.variables, row.parts, row.key[1], strict=True):
            level = level_text(variable.levels[k]) if variable.levels else text
            keys = ((name, level) for name in (variable.label, subject(variable)))
            parts.append(self.text(text, *keys))
        text = " × ".join(filter(None, parts))
        return text if row.column == row.term.label else self._labels.get(row.column, text)


def named_fits(fits: Fits) -> dict[str, list[Estimate]]:
    """Each heading's fits. A list stands for one model of each variable."""
    given = fits if isinstance(fits, Mapping) else {"": fits}
    found = {}
    for name, each in given.items():
        several = list(each) if isinstance(each, Sequence) and given is fits else [each]
        if not several or not all(isinstance(fit, Fit) for fit in several):
            raise DataError(
                "This takes the result of fit, or a dict of those such as "
                f'{{"Crude": crude, "Adjusted": adjusted}}, not a {type(each).__name__}.'
            )
        found[str(name)] = [fit._estimate for fit in several]  # type: ignore[union-attr]
    if not found:
        raise DataError("The dict of fits is empty. Give it at least one.")
    return found


def terms_of(
    estimates: Sequence[Estimate], wanted: set[str] | None = None
) -> Iterator[tuple[Estimate, Term]]:
    """The terms of the fits under one heading, or those that have a `wanted` label."""
    seen = set()
    for estimate in estimates:
        for term in estimate.columns.coding.as_terms():
            if wanted is not None and term.label not in wanted:
                continue
            if term.label in seen:
                raise DataError(
                    f"Several fits under one heading have the term {term.label}. Leave it out of "
                    "those that you show, or give each fit its own heading."
                )
            seen.add(term.label)
            yield estimate, term


def find_terms(names: str | Iterable[str], estimates: Iterable[Estimate], what: str) -> list[str]:
    """The labels of the terms that are named, in full or by their variables, in that order."""
    terms = {term.label: term for each in estimates for term in each.columns.coding.as_terms()}
    found = []
    for name in [names] if isinstance(names, str) else names:
        fits = [k for k, term in terms.items() if name == ":".join(map(subject, term.variables))]
        fits = fits or [k for k, term in terms.items() if _reads_only(term, name)]
        if not fits and (place := match_names([name], list(terms), what)[0]) is None:
            raise DataError(f"No fit has the term {name!r}. {suggestion(str(name), list(terms))}")
        found += fits or [list(terms)[place or 0]]
    return list(dict.fromkeys(found))


def has_basis(term: Term) -> bool:
    """The columns of a basis have no ratios that mean anything by themselves."""
    return any(variable.kind == "basis" for variable in term.variables)


def rows_of(term: Term) -> list[Row]:
    rows = [Row(term, parts, name) for name, parts in term.columns()]
    variable, *others = term.variables
    if others or len(rows) >= len(variable.levels):
        return rows
    rows.insert(0, Row(term, (0,), None))
    if is_quantiles(variable):
        rows.sort(key=lambda row: int(variable.levels[row.parts[0]][1:]))
    return rows


def merged(orders: Iterable[Iterable[tuple[str, Key]]]) -> list[tuple[str, Key]]:
    """Every (term, level) once, in the order first met, with each term's together."""
    by_term: dict[str, dict[Key, None]] = {}
    for order in orders:
        for term, level in order:
            by_term.setdefault(term, {})[level] = None
    return [(term, level) for term, levels in by_term.items() for level in levels]


def ratio_text(estimate: float, lower: float, upper: float, digits: int) -> str:
    """From logs. It adds digits to keep the limits apart, or a small ratio from printing as 0."""
    if np.isnan(estimate):
        return "not estimable"
    if np.isinf(lower) or np.isinf(upper):
        return "no finite estimate"
    ratios = np.exp(np.clip([estimate, lower, upper], -100, 100))
    for places in range(digits, digits + 5):
        texts = [_number(ratio, places, digits) for ratio in ratios]
        if (
            np.isnan(lower)
            or len(set(texts)) == 3
            or not 0.5 < ratios[0] < 2
            or estimate in (lower, upper)
        ):
            break
    return texts[0] if np.isnan(lower) else f"{texts[0]} ({texts[1]}–{texts[2]})"


def reference_text(digits: int) -> str:
    return f"{1:.{digits}f} (reference)"


def _number(ratio: float, places: int, digits: int) -> str:
    if ratio >= _LARGEST_PRINTED:
        return f">{_LARGEST_PRINTED - 1:.0f}"
    if ratio < 1 / _LARGEST_PRINTED:
        return f"<{1 / _LARGEST_PRINTED:g}"
    return f"{ratio:.1g}" if ratio < 10.0**-digits else f"{ratio:.{places}f}"


def _reads_only(term: Term, name: str) -> bool:
    return len(term.variables) == 1 and term.inputs == [name]


def _level(variable: Variable, k: int, full: bool) -> str:
    if variable.kind == "basis":
        return f"column {k + 1}"
    if variable.kind == "logical" and full:
        return str(bool(k))
    if variable.kind != "factor":
        return "per SD" * is_per_sd(variable)
    level = level_text(variable.levels[k])
    return f"{level} ({quantile_ranges(variable)[level]})" if is_quantiles(variable) else level
