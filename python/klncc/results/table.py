"""Several fits side by side, as a journal prints them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from klncc._data import settings
from klncc._data.column import Floats
from klncc._data.formula.syntax import function_of
from klncc._data.formula.terms import Term
from klncc._data.formula.variable import chooses_reference
from klncc._inference.intervals import normal_quantile
from klncc.errors import DataError
from klncc.results import rows as layout
from klncc.results.estimate import Estimate
from klncc.results.hypothesis import Tester
from klncc.results.rows import Fits, Labels, Namer
from klncc.results.term_names import is_quantiles
from klncc.results.terms import containing, is_curved, non_linear, overall, trend

_ABBREVIATIONS = {"odds ratio": "OR", "hazard ratio": "HR"}
_COUNTS = {"matched": "Cases/controls", "cohort": "Events/total"}


class _Cell(NamedTuple):
    variable: str
    level: str
    ratio: str
    counts: str = ""
    p_value: str = ""


_Key = tuple[str, tuple[str, ...] | str]  # the term, and its levels or the name of its test


def table(
    fits: Fits,
    labels: Labels | None = None,
    *,
    terms: Sequence[str] | None = None,
    trend: Sequence[str] | None = None,
    p_values: bool = False,
    level: float = 0.95,
    digits: int = 2,
) -> pd.DataFrame:
    """Lay out the ratios of one or more fits as a journal's table.

    A factor has a row for each level, with its counts. A spline has the p-values of `Fit.anova`
    in place of ratios, and an interaction has one below its ratios.

    Parameters
    ----------
    fits : Fit or dict
        The fits by heading, such as ``{"Crude": crude, "Adjusted": adjusted}``. A list of fits
        under one heading shows a separate model of each variable.
    labels : dict, optional
        Your text for a variable (``"stage"``), a term (``"log(pgr)"``), a level
        (``("stage", 2)``), or the table's own words (``"p for trend"``).
    terms : sequence of str, optional
        The terms or variables to show, in order. By default, all.
    trend : sequence of str, optional
        The factors to test for a trend. By default, those from ``quantiles()``. Levels are scored
        by their values if they are numbers, and otherwise 1, 2, 3 and so on.
    p_values : bool, default False
        Whether each fit has a column of p-values.
    level : float, default 0.95
        The intervals' confidence level.
    digits : int, default 2
        Decimal places. A cell gets more if it would otherwise hide its interval.

    Returns
    -------
    pandas.DataFrame
        Text in the columns ``Variable``, ``Level``, the counts, and one for each heading. If the
        fits' counts differ, each heading has its own. Export it without its index.

    Examples
    --------
    >>> import klncc
    >>> data = klncc.datasets.load_infert()
    >>> formula = "case ~ C(spontaneous) + strata(stratum)"
    >>> fit = klncc.ConditionalLogit.from_formula(formula, data).fit()
    >>> table = klncc.table({"Crude": fit}, {"spontaneous": "Miscarriages"})
    >>> table.columns.tolist()
    ['Variable', 'Level', 'Cases/controls', 'Crude, OR (95% CI)']
    >>> table.iloc[1].tolist()
    ['Miscarriages', '0', '28/113', '1.00 (reference)']
    """
    normal_quantile(level)
    named, namer = layout.named_fits(fits), Namer(labels)
    every = [estimate for estimates in named.values() for estimate in estimates]
    # Under separation, an ordinary fit still knows which of its ratios are finite.
    if any(not e.solution.converged and not np.isinf(e.se).any() for e in every):
        raise DataError("A fit did not converge, so it has no ratios. Use firth=True or a penalty.")
    shown = None if terms is None else layout.find_terms(terms, every, "terms")
    ordered = None if trend is None else layout.find_terms(trend, every, "trend")
    writer = _Writer(namer, ordered, level, settings.whole(digits, "digits", 1, 10))
    columns = {name: writer.column(estimates, shown) for name, estimates in named.items()}
    keys = _order(columns, shown)

    def cells(name: str, field: str) -> list[str]:
        return [getattr(columns[name].get(key), field, "") for key in keys]

    first = [next(column[key] for column in columns.values() if key in column) for key in keys]
    starts = [k == 0 or key[0] != keys[k - 1][0] for k, key in enumerate(keys)]
    variables = [cell.variable * start for cell, start in zip(first, starts, strict=True)]
    text = [(namer.text("Variable"), variables), (namer.text("Level"), [c.level for c in first])]
    counts = {name: cells(name, "counts") for name in named}
    found = [set(each) - {""} for each in zip(*counts.values(), strict=True)]
    shared = len({each.design for each in every}) == 1 and all(len(each) < 2 for each in found)
    if shared and any(found):
        text.append((namer.text(_COUNTS[every[0].design]), ["".join(each) for each in found]))
    for name, estimates in named.items():
        start = f"{name}, " * bool(name)
        if not shared and any(counts[name]):
            text.append((start + namer.text(_COUNTS[estimates[0].design]), counts[name]))
        text.append((start + namer.text(_measure(estimates, level)), cells(name, "ratio")))
        if settings.flag(p_values, "p_values"):
            text.append((start + namer.text("p"), cells(name, "p_value")))
    frame = pd.DataFrame(dict(enumerate(values for _, values in text)), dtype=object)
    return frame.set_axis([heading for heading, _ in text], axis=1)


def _order(columns: dict[str, dict[_Key, _Cell]], shown: list[str] | None) -> list[_Key]:
    """The total first, and each term's tests after its levels."""
    keys = layout.merged(columns.values())
    terms = list(dict.fromkeys(["", *(shown or ()), *(term for term, _ in keys)]))
    place = {term: k for k, term in enumerate(terms)}
    return sorted(keys, key=lambda key: (place[key[0]], isinstance(key[1], str)))


def _measure(estimates: Sequence[Estimate], level: float) -> str:
    if len({(each.design, each.effect) for each in estimates}) > 1:
        raise DataError("The fits under one heading differ in their design. Give each its own.")
    interval = f" ({100 * level:g}% CI)" * any(each.cov is not None for each in estimates)
    return _ABBREVIATIONS[estimates[0].effect] + interval


class _Writer(NamedTuple):
    namer: Namer
    ordered: list[str] | None  # the terms to test for a trend
    level: float
    digits: int

    def column(self, estimates: Sequence[Estimate], shown: list[str] | None) -> dict[_Key, _Cell]:
        cells: dict[_Key, _Cell] = {}
        totals = {_counts(each, each.margins and each.margins.total) for each in estimates}
        if len(totals) == 1 and (total := totals.pop()):
            cells["", ""] = _Cell(self.namer.text("Total"), "", "", total)
        for estimate, term in layout.terms_of(estimates, None if shown is None else set(shown)):
            name = self.namer.term(term)
            cells.update(() if layout.has_basis(term) else self._ratios(estimate, term, name))
            for test, p in self._tests(estimate, term):
                text = _p_text(p) or "not available"
                cells[term.label, test] = _Cell(name, self.namer.text(test), text)
        return cells

    def _ratios(self, estimate: Estimate, term: Term, name: str) -> Iterator[tuple[_Key, _Cell]]:
        found = estimate.ratios().take(estimate.places(term.names))
        place = {column: k for k, column in enumerate(term.names)}
        logs = np.c_[found.estimate, np.transpose(found.limits(self.level))]
        p_values = found.p_value
        counts = estimate.margins.counts.get(term.label) if estimate.margins else None
        for row in layout.rows_of(term):
            ratio, p = self.namer.text(layout.reference_text(self.digits)), ""
            if row.column is not None:
                middle, lower, upper = logs[k := place[row.column]]
                ratio = layout.ratio_text(middle, lower, upper, self.digits)
                p = _p_text(p_values[k])
            count = _counts(estimate, None if counts is None else counts[row.parts[0]])
            yield row.key, _Cell(name, self.namer.level(row), ratio, count, p)

    def _tests(self, estimate: Estimate, term: Term) -> Iterator[tuple[str, float]]:
        tests, product = {}, len(term.variables) > 1
        if product or layout.has_basis(term):
            pure = product and _has_margins(estimate, term)
            tests["p for interaction" if pure else "p overall"] = overall
        if is_curved(term):
            tests["p for non-linearity"] = non_linear
        possible = estimate.cov is not None
        for name, test in tests.items():
            yield name, test(estimate, Tester(estimate), term).p_value if possible else np.nan
        if self._wants_trend(estimate, term):
            yield "p for trend", trend(estimate, term, _scores(term)) if possible else np.nan

    def _wants_trend(self, estimate: Estimate, term: Term) -> bool:
        alone = len(term.variables) == 1 and not containing(estimate, term)
        if self.ordered is None:
            return alone and estimate.cov is not None and is_quantiles(term.variables[0])
        if term.label in self.ordered and not (alone and len(term.variables[0].levels) > 1):
            raise DataError(
                f"A trend is for a factor that is in no interaction, unlike {term.label}."
            )
        return term.label in self.ordered


def _has_margins(estimate: Estimate, term: Term) -> bool:
    """Without the terms below it, a product holds main effects too, and is no pure interaction."""
    coding, own = estimate.columns.coding, set(term.variables)
    present = [set(each.variables) for each in coding.as_terms()]
    stratifying = {v for v in own if function_of(v.expression.tree) == "strata"}
    return all(own - {v} in present or own - {v} <= stratifying for v in own)


def _scores(term: Term) -> Floats:
    """Of the levels after the reference, less the reference's."""
    (variable,) = term.variables
    scores: Sequence[float] = range(len(variable.levels))
    if is_quantiles(variable):
        scores = [int(level[1:]) for level in variable.levels]
    elif not any(isinstance(level, str) for level in variable.levels):
        scores = variable.levels
    elif chooses_reference(variable.expression.tree):
        raise DataError(
            f"{term.label} has lost the order of its levels, which a trend needs. Give the levels "
            "as numbers, or keep the lowest as the reference."
        )
    return np.array(scores[1:], dtype=np.float64) - scores[0]


def _counts(estimate: Estimate, pair: Floats | None) -> str:
    if pair is None:
        return ""
    return f"{pair[0]:.0f}/{pair[1] if estimate.design == 'matched' else pair.sum():.0f}"


def _p_text(p: float) -> str:
    if np.isnan(p):
        return ""
    return "<0.001" if p < 0.001 else ">0.99" if p > 0.995 else f"{p:.{3 if p < 0.1 else 2}f}"
