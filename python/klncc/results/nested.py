"""Testing one fit within another."""

from __future__ import annotations

import numpy as np
import pandas as pd

from klncc._data.column import Floats, listing
from klncc._inference.nesting import regress
from klncc.errors import DataError
from klncc.results.analysis import Analysis
from klncc.results.estimate import Estimate
from klncc.results.fit import Fit
from klncc.results.hypothesis import Method, Tester

_PARTS = {"event": "outcomes", "group": "sets or strata", "time": "times", "entry": "entry times"}
_PARTS |= {"weights": "weights", "offset": "offsets", "ties": "rules for ties"}


def anova(small: Fit, large: Fit, *, test: Method = "auto") -> pd.DataFrame:
    """Test whether the larger of two nested models fits better.

    The fits must have the same rows. The smaller model need not leave out whole terms: ``age`` is
    within ``ns(age, 3)``, and ``stage`` within ``C(stage)``. Saved and pooled fits have no rows to
    check that on, so there every term of ``small`` must be a term of ``large``.

    Parameters
    ----------
    small, large : Fit
        Fits with no penalty. The kind of test is that of ``large``.
    test : {"auto", "lr", "wald"}, default "auto"
        As for `Fit.anova`.

    Returns
    -------
    pandas.DataFrame
        One row with the columns of `Fit.anova`, named by the terms that ``large`` adds.

    Examples
    --------
    >>> import klncc
    >>> data = klncc.datasets.load_gbsg()
    >>> line = klncc.CoxModel.from_formula("Surv(rfstime, status) ~ age", data).fit()
    >>> curve = klncc.CoxModel.from_formula("Surv(rfstime, status) ~ ns(age, 3)", data).fit()
    >>> klncc.anova(line, curve)[["df", "test"]]
                df              test
    ns(age, 3)   2  likelihood ratio
    """
    if not (isinstance(small, Fit) and isinstance(large, Fit)):
        raise DataError("anova takes two fits, as fit() returns them. For one, call fit.anova().")
    inner, outer = small._estimate, large._estimate
    if inner.setting.lam:
        raise DataError("A penalised fit has no valid tests of its terms. Fit with lam=0.")
    tester = Tester(outer, test)
    _refuse_other_rows(inner, outer)
    directions, outside = _within(inner, outer)
    if outside and not _within(outer, inner)[1]:
        raise DataError("The first fit is the larger one. Pass the smaller one first.")
    if outside:
        raise DataError(
            f"The models are not nested: the larger one cannot give {listing(outside)}. Add that "
            "to it with the same values, knots or cut-points, or compare the fits' aic."
        )
    outcome = tester.directions(directions, np.ones(len(outer.coef), dtype=bool))
    if not outcome.df:
        raise DataError("The larger model estimates nothing more, so there is nothing to test.")
    added = dict.fromkeys(term for term in outer.columns.terms if term not in inner.columns.terms)
    return tester.table({" + ".join(added): outcome})


def _refuse_other_rows(inner: Estimate, outer: Estimate) -> None:
    sizes = inner.report.size, outer.report.size
    if sizes[0] != sizes[1]:
        raise DataError(
            f"The fits have different rows: {sizes[0]}, against {sizes[1]}. Drop the incomplete "
            "rows first, as with data.dropna(subset=[...]), and fit both to that."
        )
    if not (isinstance(inner, Analysis) and isinstance(outer, Analysis)):
        return
    designs = [each.target.study.design for each in (inner, outer)]
    for part, what in _PARTS.items():
        if part == "weights" and outer.two_phase:
            continue  # Each model rakes its own, and the test is Wald's, of the larger fit alone.
        if not np.array_equal(*(getattr(design, part, None) for design in designs)):  # type: ignore[arg-type]
            raise DataError(
                f"The fits have different {what}, so their likelihoods do not compare. Fit both "
                "in the same way, to the same rows in the same order."
            )


def _within(inner: Estimate, outer: Estimate) -> tuple[Floats, list[str]]:
    """The inner fit's columns as combinations of the outer's, and the terms that are none."""
    directions = np.zeros((len(outer.coef), len(inner.coef)))
    found = np.isnan(inner.coef)
    for term in set(inner.columns.coding.as_terms()) & set(outer.columns.coding.as_terms()):
        directions[outer.places(term.names), inner.places(term.names)] = 1
        found[inner.places(term.names)] = True
    if isinstance(inner, Analysis) and isinstance(outer, Analysis):
        (study, places), (larger, positions) = (e.target.aligned for e in (inner, outer))
        known = np.flatnonzero(~np.isnan(outer.tested[positions]) & larger.varies)
        slopes, found[places] = regress(larger, known, study.values(np.arange(study.width)))
        directions[:, places[study.varies]] = 0
        directions[np.ix_(positions[known], places)] = slopes
    directions = outer.identified(directions[:, ~np.isnan(inner.coef)])
    found[~np.isnan(inner.coef)] &= ~np.isnan(directions).any(axis=0)
    terms = (term for term, has in zip(inner.columns.terms, found, strict=True) if not has)
    return directions, list(dict.fromkeys(terms))
