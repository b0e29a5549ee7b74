"""The part of `Fit` that tests its terms, and the tests of a term's shape."""

from __future__ import annotations

import numpy as np
import pandas as pd

from klncc._core import invert
from klncc._data.column import Floats, Mask
from klncc._data.formula.matrices import is_matrix
from klncc._data.formula.terms import Term
from klncc._inference.covariance import ordinary_covariance
from klncc._inference.hypotheses import quadratic_form
from klncc._inference.intervals import Contrasts
from klncc._inference.own_fit import OwnFit
from klncc.results.analysis import Analysis
from klncc.results.coefficients import Coefficients
from klncc.results.estimate import Estimate
from klncc.results.hypothesis import Method, Outcome, Tester


class TermTests(Coefficients):
    def anova(self, test: Method = "auto") -> pd.DataFrame:
        """Test each term, given all the others but the interactions that contain it.

        These are the type II tests of R's ``car::Anova``. A spline or a polynomial has a second
        row, which tests it against a straight line.

        Parameters
        ----------
        test
            ``"lr"`` refits for likelihood ratios. They need the data, and are not valid after
            borrowing or with robust errors. ``"auto"`` then uses ``"wald"``.

        Returns
        -------
        pandas.DataFrame
            ``statistic``, ``df``, ``p_value``, and the ``test`` that was used. After borrowing,
            it is by default of the target's own estimate. A pooled fit has F tests, with a
            ``denominator_df``. A term that cannot be estimated has ``df`` 0.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_gbsg()
        >>> formula = "Surv(rfstime, status) ~ ns(age, 3) + C(grade)"
        >>> klncc.CoxModel.from_formula(formula, data).fit().anova()["df"].to_dict()
        {'ns(age, 3)': 3, 'ns(age, 3), non-linear': 2, 'C(grade)': 2}
        """
        estimate, outcomes = self._estimate, {}
        tester = Tester(estimate, test)
        for term in estimate.columns.coding.as_terms():
            outcomes[term.label] = overall(estimate, tester, term)
            if is_curved(term):
                outcomes[f"{term.label}, non-linear"] = non_linear(estimate, tester, term)
        return tester.table(outcomes)


def is_curved(term: Term) -> bool:
    variable, *others = term.variables
    return not others and variable.width > 1 and not is_matrix(variable.expression)


def overall(estimate: Estimate, tester: Tester, term: Term) -> Outcome:
    return tester.columns(_mask(estimate, [term]), ~_mask(estimate, containing(estimate, term)))


def non_linear(estimate: Estimate, tester: Tester, term: Term) -> Outcome:
    small = _restricted(estimate, term, term.variables[0].straight_line())
    large = ~_mask(estimate, containing(estimate, term))
    # The other columns that have no estimate add nothing to the smaller model.
    return tester.directions(
        small[:, np.r_[True, (large & tester.known)[~_mask(estimate, [term])]]], large
    )


def trend(estimate: Estimate, term: Term, scores: Floats) -> float:
    """The p-value for the slope over a factor's levels. `scores` leaves out the reference's 0."""
    if isinstance(estimate, Analysis) and not (estimate.setting.borrows or estimate.assistance):
        return _refitted_trend(estimate, _restricted(estimate, term, scores))
    # Generalised least squares on the levels' estimates is that slope, to first order.
    places = estimate.places(term.names)
    known = ~np.isnan(estimate.tested[places])
    places, scores = places[known], scores[known]
    if estimate.cov is None or not len(places):
        return np.nan
    if np.isnan(quadratic_form(scores, cov := estimate.cov[np.ix_(places, places)])):
        return np.nan
    weights = np.zeros((1, len(estimate.coef)))
    weights[0, places] = invert(cov) @ scores
    return float(estimate.contrasts(weights).p_value[0])


def containing(estimate: Estimate, term: Term) -> list[Term]:
    """The interactions that have all of a term's variables, and more."""
    own, terms = set(term.variables), estimate.columns.coding.terms or ()
    return [
        other for other in terms if len(other.variables) > len(own) and own < {*other.variables}
    ]


def _refitted_trend(analysis: Analysis, directions: Floats) -> float:
    plan = analysis.plan
    study, positions = plan.target.aligned
    # The score comes last, so that it is the column to be left out if the others determine it.
    own = OwnFit(study.on_columns(study.times(directions[positions, ::-1])), plan.tol)
    solution = own.firth_problem.solve(plan.tol) if plan.firth else own.ordinary
    if solution is None:
        return np.nan
    se = np.sqrt(ordinary_covariance(own.study, solution).diagonal()[-1:])
    return float(Contrasts(solution.coef[-1:], se).p_value[0])


def _restricted(estimate: Estimate, term: Term, shape: Floats) -> Floats:
    """Directions that span the model in which the term has this shape. That one is the first."""
    first = np.zeros(len(estimate.coef))
    first[estimate.places(term.names)] = shape
    return np.asarray(np.c_[first, np.eye(len(first))[:, ~_mask(estimate, [term])]])


def _mask(estimate: Estimate, terms: list[Term]) -> Mask:
    mask = np.zeros(len(estimate.coef), dtype=bool)
    mask[estimate.places([name for term in terms for name in term.names])] = True
    return mask
