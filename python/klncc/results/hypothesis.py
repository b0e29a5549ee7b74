"""Testing a smaller model within a fit, by the likelihood ratio if that is valid, else by Wald."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from klncc._core import invert
from klncc._data import settings
from klncc._data.column import Floats, Mask
from klncc._inference.hypotheses import quadratic_form
from klncc._inference.nesting import Refits, complement
from klncc.errors import DataError
from klncc.results.analysis import Analysis
from klncc.results.estimate import Estimate

Method: TypeAlias = Literal["auto", "lr", "wald"]


class Outcome(NamedTuple):
    statistic: float
    df: int
    denominator_df: float = np.inf  # If it is finite, the statistic is F.

    @property
    def p_value(self) -> float:
        if self.denominator_df == np.inf:
            return float(chdtrc(self.df, self.statistic))
        return float(fdtrc(self.df, self.denominator_df, self.statistic))


class Tester:
    """Masks and directions are by the fit's columns. A test ignores those outside `large`."""

    def __init__(self, estimate: Estimate, method: Method = "auto") -> None:
        settings.choice(method, "test", get_args(Method))
        if estimate.setting.lam:
            raise DataError("A penalised fit has no valid tests of its terms. Fit with lam=0.")
        obstacle = no_likelihood_ratio(estimate)
        if obstacle and method == "lr":
            raise DataError(
                f'There is no likelihood-ratio test, because {obstacle}. Use test="wald".'
            )
        self._estimate, self._refits = estimate, None
        self.known: Mask = ~np.isnan(estimate.tested)
        if isinstance(estimate, Analysis) and not obstacle and method != "wald":
            plan = estimate.plan
            self._refits = Refits(plan.target.own, plan.firth)
            self._positions = plan.target.positions
            self.name = "penalised likelihood ratio" if plan.firth else "likelihood ratio"
        elif estimate.cov is None:
            raise DataError(
                "The fit has no covariance to test with: it is too wide, or did not converge."
            )
        else:
            self.name = "pooled Wald (F)" if estimate.imputations else "Wald"
            self.name += ", of the target's own estimate" * bool(estimate.assistance)

    def columns(self, tested: Mask, large: Mask) -> Outcome:
        """Test that some coefficients are zero."""
        if self._refits is not None:
            return Outcome(
                *self._refits.ratio((large & ~tested)[self._positions], large[self._positions])
            )
        places = np.flatnonzero(tested & self.known)
        return self._wald((places[:, None] == np.arange(len(large))).astype(np.float64), large)

    def directions(self, small: Floats, large: Mask) -> Outcome:
        """Test that the coefficients are a combination of the columns of `small`."""
        small, kept = self._estimate.identified(small), large & self.known
        if np.isnan(small[kept]).any():
            return Outcome(np.nan, 0)
        se = self._estimate.se[kept]
        contrasts = complement(small[kept], np.where(np.isfinite(se) & (se > 0), se, 1))
        if self._refits is not None and len(contrasts):
            own = np.flatnonzero(self.known[self._positions])
            return Outcome(
                *self._refits.ratio_of_contrasts(own, contrasts, large[self._positions[own]])
            )
        weights = np.zeros((len(contrasts), len(large)))
        weights[:, kept] = contrasts
        return self._wald(weights, large)

    def table(self, outcomes: Mapping[str, Outcome]) -> pd.DataFrame:
        rows = [(each.statistic, each.df, each.p_value, self.name) for each in outcomes.values()]
        table = pd.DataFrame(rows, list(outcomes), ["statistic", "df", "p_value", "test"])
        if self._estimate.imputations:
            table.insert(2, "denominator_df", [each.denominator_df for each in outcomes.values()])
        return table

    def _wald(self, weights: Floats, large: Mask) -> Outcome:
        estimate, count = self._estimate, len(weights)
        used = np.flatnonzero(weights.any(axis=0) | (self.known & ~large))
        if not count or estimate.cov is None:
            return Outcome(np.nan, count, np.nan)
        cov, weights, out = estimate.cov[np.ix_(used, used)], weights[:, used], ~large[used]
        values, others = estimate.tested[used], cov[np.ix_(out, out)]
        if not np.isfinite(cov).all() or np.isnan(quadratic_form(values[out], others)):
            return Outcome(np.nan, count, np.nan)
        # Taking out its regression on the other terms gives the estimate of a model without them.
        weights[:, out] = -weights @ cov[:, out] @ invert(others)
        values, cov = weights @ values, weights @ cov @ weights.T
        if (pooled := estimate.imputations) is None:
            return Outcome(quadratic_form(values, cov), count)
        between = weights @ pooled.between[np.ix_(used, used)] @ weights.T
        statistic, denominator = pooled.joint_test(values, between, cov)
        return Outcome(statistic, count, denominator)


def no_likelihood_ratio(estimate: Estimate) -> str | None:
    """Why twice the rise in the log-likelihood is unknown or is not χ², if so."""
    if not isinstance(estimate, Analysis):
        return "a saved or pooled fit has no data to refit"
    if estimate.two_phase:
        return "a fit that borrows from its parent cohort has no likelihood"
    if estimate.setting.borrows or estimate.assistance:
        return "the fit borrows"
    return "the fit has robust errors" if estimate.target.study.design.robust else None
