"""A model's terms, sorted into those that the whole cohort has and the rest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from klncc._data.column import listing
from klncc._data.formula.parse import Formula, Product, expand_terms, parse_formula
from klncc._data.formula.syntax import Expression
from klncc._data.formula.tokens import quote
from klncc._data.frame import Frame
from klncc._data.rows import Rows
from klncc._parent.sample import Sample
from klncc.errors import DataError

# With so many gaps expected among the sampled and none found, a column was filled in for them.
_GAPS_EXPECTED = np.log(1e6)


class Terms(NamedTuple):
    text: str
    outcome: Sequence[str]  # the cohort's columns that go in Surv()
    formula: Formula
    names: list[str]  # of the variables that the model reads
    markers: list[str]  # those of them that the cohort lacks
    cheap: list[Product]
    surrogates: list[Product]
    outside_dot: list[str]

    @staticmethod
    def read(sample: Sample, terms: str, surrogates: str | None, outcome: Sequence[str]) -> Terms:
        cohort, own = sample.cohort, sample.frame
        added = [name for name in cohort.frame.names if own.find(name) is None]
        both = Frame({}, [*own.names, *added], Rows(0))
        text = _right_side(terms, "terms")
        formula = parse_formula(cox_formula(outcome, text), False)
        extra = [] if surrogates is None else _read_surrogates(sample, surrogates, outcome, both)
        special = _names(formula.roles[role] for role in ("group", "offset", "cluster"))
        design = (*outcome, *cohort.names.values(), *cohort.match, *sample.design_columns)
        places = {both.find(name): name for name in (*design, *_names(extra), *special)}
        outside = [name for j, name in places.items() if j is not None and formula.has_dot]
        expanded = expand_terms(formula, both, outside)
        names = list(dict.fromkeys([*_names(expanded), *special]))
        both.require(names)
        markers = [name for name in names if not is_cheap(sample, name)]
        lacked = set(markers)
        cheap = [term for term in expanded if lacked.isdisjoint(_names([term]))]
        extra = [term for term in extra if term not in cheap]
        return Terms(text, outcome, formula, names, markers, cheap, extra, outside)

    def cheap_arguments(self, role: str) -> list[Expression]:
        """Of the special terms with this role, such as offset()."""
        return [e for e in self.formula.roles[role] if set(e.names).isdisjoint(self.markers)]

    def describe(self) -> str:
        cheap, surrogates = (
            listing((":".join(e.label for e in term) for term in terms), 12) or "none"
            for terms in (self.cheap, self.surrogates)
        )
        return (
            f"Known for the whole cohort: {cheap}. Surrogates: {surrogates}. Known only for the "
            f"sample: {listing(self.markers, 12) or 'none'}."
        )


def cox_formula(outcome: Sequence[str], terms: str) -> str:
    return f"Surv({', '.join(map(quote, outcome))}) ~ {terms}"


def is_cheap(sample: Sample, name: str) -> bool:
    """Whether the cohort has it for most of the people who were not sampled, as for the rest."""
    cohort = sample.cohort
    if cohort.frame.find(name) is None:
        return False
    missing = cohort.frame.column(name).missing
    if missing is None:
        return True
    sampled = sample.sampled[cohort.person]
    rate = (missing if sampled.all() else missing[~sampled]).mean()
    return bool(rate < 0.5 and (missing[sampled].any() or rate * sampled.sum() < _GAPS_EXPECTED))


def _read_surrogates(
    sample: Sample, surrogates: str, outcome: Sequence[str], both: Frame
) -> list[Product]:
    formula = parse_formula(cox_formula(outcome, _right_side(surrogates, "surrogates")), False)
    if formula.has_dot or any(formula.roles[role] for role in ("group", "offset", "cluster")):
        raise DataError("surrogates takes named terms: no dot, strata(), offset() or cluster().")
    terms = list(expand_terms(formula, both, ()))
    if lacked := [name for name in _names(terms) if not is_cheap(sample, name)]:
        raise DataError(
            "A surrogate must be known for most of the cohort, whether sampled or not, but "
            f"{listing(lacked)} is not. Leave it out of surrogates."
        )
    return terms


def _right_side(terms: object, what: str) -> str:
    if not isinstance(terms, str) or "~" in (text := terms.strip().removeprefix("~")) or not text:
        raise DataError(
            f'{what} is the right side of a formula, such as "age + C(stage)", not {terms!r}. The '
            "design gives the outcome."
        )
    return text


def _names(terms: Iterable[Sequence[Expression]]) -> list[str]:
    return list(dict.fromkeys(name for term in terms for e in term for name in e.names))
