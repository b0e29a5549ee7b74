"""The part of `Fit` that reports its coefficients."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from klncc._data import settings
from klncc._data.column import Array, Floats
from klncc._data.output import new_table
from klncc._inference.covariance import embed
from klncc._inference.intervals import normal_quantile
from klncc._inference.profile import profile_limits
from klncc.errors import DataError
from klncc.results.analysis import Analysis
from klncc.results.estimate import Estimate
from klncc.results.report import PLAIN
from klncc.results.summary import Cells, Reported, Summary
from klncc.results.term_names import short_names

_STRETCHED = (
    "* The target's own data reject this estimate, so its interval was stretched to hold it. "
    "Borrow less."
)


@dataclass(frozen=True, eq=False, repr=False)
class Coefficients(Reported):
    _estimate: Estimate

    @property
    def coef(self) -> pd.Series[float]:
        """Log odds or hazard ratios, in your units. NaN where there is no estimate."""
        return self._series(self._estimate.coef, "coef")

    @property
    def se(self) -> pd.Series[float]:
        """Standard errors. NaN throughout for a penalised fit.

        After borrowing they are by default those of the target's own estimate, which the intervals
        and p-values are built from.
        """
        return self._series(self._estimate.se, "se")

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance that goes with `se`. NaN throughout for a penalised fit."""
        cov, labels = self._estimate.cov, self._estimate.labels
        cov = np.broadcast_to(np.nan, (len(labels),) * 2) if cov is None else cov.copy()
        return pd.DataFrame(cov, labels.view(), labels.view(), copy=False)

    def conf_int(
        self, level: float = 0.95, method: Literal["wald", "profile"] = "wald"
    ) -> pd.DataFrame:
        """Confidence limits for `coef`.

        Parameters
        ----------
        level
            The confidence level.
        method
            After borrowing, ``"wald"`` gives the kind of interval that ``cov_type`` chose.
            ``"profile"`` gives profile-likelihood limits, which are better near separation. They
            need a fit with no lender, no ``lam`` and no robust errors.

        Returns
        -------
        pandas.DataFrame
            ``lower`` and ``upper`` for each coefficient, on the log scale.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_infert()
        >>> fit = klncc.ConditionalLogit(data[["induced"]], data.case, data.stratum).fit()
        >>> fit.conf_int().round(2)
                 lower  upper
        induced  -0.34   0.48
        """
        z, estimate = normal_quantile(level), self._estimate
        if settings.choice(method, "method", ("wald", "profile")) == "wald":
            limits = np.column_stack(estimate.coefficients().limits(level))
        else:
            limits = self._profile_limits(z)
        return pd.DataFrame(limits, estimate.labels.view(), ["lower", "upper"])

    def tidy(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """A row for each coefficient, with the column names of R's broom.

        Parameters
        ----------
        exponentiate
            Whether the estimate and its limits are ratios, in place of their logs.
        level
            The confidence level.

        Returns
        -------
        pandas.DataFrame
            ``term``, ``estimate``, ``std.error``, ``statistic``, ``p.value``, ``conf.low`` and
            ``conf.high``. A penalised fit has only the first two. After borrowing, the error and
            the statistic are by default the target's own. A pooled fit adds ``df`` and ``fmi``.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_infert()
        >>> fit = klncc.ConditionalLogit(data[["induced"]], data.case, data.stratum).fit()
        >>> fit.tidy(exponentiate=True)[["term", "estimate", "p.value"]].round(2)
              term  estimate  p.value
        0  induced      1.08     0.73
        """
        columns = self._columns(settings.flag(exponentiate, "exponentiate"), level)
        # reticulate can't read pandas' own type of text.
        names = np.array(self._estimate.columns.names, dtype=object)
        terms = pd.Series(names, dtype=names.dtype, copy=False)
        return new_table({"term": terms, **columns})

    def summary(self) -> Summary:
        """The coefficients as odds or hazard ratios, with what was fitted and what it assumes.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_infert()
        >>> fit = klncc.ConditionalLogit(data[["induced"]], data.case, data.stratum).fit()
        >>> print(fit.summary())
        Conditional logistic regression, exact likelihood
        248 rows in 83 sets, 83 cases
        ...
        """
        estimate, report = self._estimate, self._estimate.report
        names, notes = short_names(estimate.columns)
        tidy = self._columns(exponentiate=True, level=0.95)
        columns: list[tuple[str, Array]] = [
            (name, coef) for name, (coef, _) in report.beside.items()
        ]
        columns += [("coef", estimate.coef), (estimate.effect, tidy["estimate"])]
        shown = np.flatnonzero((estimate.coef != 0) | (not estimate.setting.lam))
        if not estimate.setting.lam:
            if estimate.assistance is None:
                columns.insert(-1, ("se", tidy["std.error"]))
            else:
                columns.insert(1 + (PLAIN in report.beside), ("internal se", tidy["std.error"]))
            columns += [("lower 95%", tidy["conf.low"]), ("upper 95%", tidy["conf.high"])]
            columns.append(("p", tidy["p.value"]))
        if PLAIN in report.beside:
            with np.errstate(divide="ignore", invalid="ignore"):
                columns.append(("gain", ((report.beside[PLAIN][1] / estimate.se) ** 2).round(2)))
        if estimate.assistance and (stretched := estimate.coefficients().stretched(0.95)).any():
            columns.append(("", np.where(stretched, "*", "")))
            notes.append(_STRETCHED)
        cells = Cells([names[j] for j in shown], [(k, v[shown].tolist()) for k, v in columns])
        return Summary(report.title, report.heading, cells, [*notes, *report.notes])

    def _columns(self, exponentiate: bool, level: float) -> dict[str, Floats]:
        """Those of `tidy` that hold numbers."""
        estimate = self._estimate
        columns = {"estimate": estimate.coef.copy()}
        if not estimate.setting.lam:
            tests = estimate.coefficients()
            columns |= {"std.error": tests.se, "statistic": tests.statistic}
            columns["p.value"] = tests.p_value
            columns["conf.low"], columns["conf.high"] = tests.limits(level)
            if tests.df is not None and estimate.imputations:
                # The share of the variance that is due to imputing, allowing for few imputations.
                share = estimate.imputations.between.diagonal() / tests.se**2
                columns["df"] = np.where(np.isnan(share), np.nan, tests.df)
                columns["fmi"] = share + 2 * (1 - share) / (tests.df + 3)
        if exponentiate:
            with np.errstate(over="ignore"):
                for name in columns.keys() & {"estimate", "conf.low", "conf.high"}:
                    columns[name] = np.exp(columns[name])
        return columns

    def _series(self, values: Floats, name: str) -> pd.Series[float]:
        return pd.Series(values.copy(), self._estimate.labels.view(), name=name, copy=False)

    def _analysis(self, what: str) -> Analysis:
        if not isinstance(self._estimate, Analysis):
            raise DataError(
                f"{what} needs the data, which a saved fit doesn't hold, nor a pooled one. "
                "Fit again."
            )
        return self._estimate

    def _ordinary(self, what: str, firth: bool = False) -> Analysis:
        analysis = self._analysis(what)
        setting = analysis.setting
        if setting.lam or setting.borrows or (analysis.plan.firth and not firth):
            raise DataError(f"{what} is for an ordinary fit, with no borrowing and no penalty.")
        return analysis

    def _profile_limits(self, z: float) -> Floats:
        analysis = self._ordinary("A profile interval", firth=True)
        plan, target = analysis.plan, analysis.target
        if target.study.design.robust:
            raise DataError(
                "With clusters, non-integer weights or a parent cohort, a profile interval is not "
                'valid. Use method="wald", which is robust.'
            )
        problem = target.own.firth_problem if plan.firth else target.own.problem
        limits = profile_limits(problem, plan.tol, analysis.own, analysis.own_cov, z, plan.firth)
        return np.array([embed(side, target.positions, len(analysis.coef)) for side in limits.T]).T
