"""One fitted model."""

from __future__ import annotations

import os
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from klncc._borrowing.lacking import Absent
from klncc._data import settings
from klncc._storage import stored
from klncc.errors import DataError
from klncc.lenders import External, FittedExternal, Method
from klncc.results import saving
from klncc.results.agreement import Agreement
from klncc.results.contrast import Contrasting
from klncc.results.diagnostics import Diagnostics
from klncc.results.prediction import Prediction
from klncc.results.terms import TermTests


@stored("fit")
@dataclass(frozen=True, eq=False, repr=False)
class Fit(Contrasting, TermTests, Diagnostics, Prediction):
    """A fitted model, from `fit`, `load` or `pool`. It can be the ``external`` of another fit.

    Examples
    --------
    >>> import klncc
    >>> data = klncc.datasets.load_infert()
    >>> formula = "case ~ spontaneous + induced + strata(stratum)"
    >>> klncc.ConditionalLogit.from_formula(formula, data).fit().coef.round(3).to_dict()
    {'spontaneous': 1.986, 'induced': 1.409}
    """

    @property
    def eta(self) -> float | str | dict[Hashable, float | str]:
        """The external model's weight, or ``"adaptive"``. 0 without one; a dict for several."""
        etas = dict(zip(self._estimate.lenders, self._estimate.eta, strict=True))
        return etas.get(None, etas or 0.0)

    @property
    def tau(self) -> float:
        """How far the target is favoured over its sources: 1 without any."""
        tau = self._estimate.setting.tau
        return 1.0 if tau is None else tau

    @property
    def lam(self) -> float:
        """The penalty's strength."""
        return self._estimate.setting.lam

    @property
    def alpha(self) -> float:
        """The penalty's mix, from ridge (0) to lasso (1)."""
        return self._estimate.setting.alpha

    @property
    def loglik(self) -> float:
        """The target's plain log-likelihood, with no penalty and no borrowed term.

        NaN for a fit that borrows from its parent cohort, which has no likelihood.
        """
        return np.nan if self._estimate.two_phase else self._estimate.solution.loglik

    @property
    def converged(self) -> bool:
        """False under separation, or if the solver failed."""
        return self._estimate.solution.converged

    @property
    def kkt(self) -> float:
        """The largest violation of the optimality conditions, relative to the gradient at zero."""
        return self._estimate.solution.kkt

    @property
    def agreement(self) -> Agreement | None:
        """The external model's slope and its discordant terms, if the fit is adaptive."""
        discord = self._estimate.discord
        return discord and Agreement(discord)

    @property
    def deviations(self) -> pd.DataFrame:
        """Each source's δ under ``Sources(deviation=)``, in columns numbered from 1."""
        values = self._estimate.deviations
        return pd.DataFrame(values.T, self._estimate.labels.view(), range(1, len(values) + 1))

    def as_external(self, *, absent: Absent = "auto", method: Method = "kl") -> External:
        """The fit as a lender. You need this only to choose ``absent`` or ``method``.

        Parameters
        ----------
        absent, method
            As for `External`.

        Returns
        -------
        External
            It has this fit's ``coef`` and ``cov``, and remembers its levels and knots.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_wilms()
        >>> fit = klncc.CoxModel.from_formula("Surv(edrel, rel) ~ age + stage", data).fit()
        >>> fit.as_external(method="mahalanobis")
        <External: 2 coefficients, method='mahalanobis', absent='auto'>
        """
        estimate = self._estimate
        if not self.converged:
            raise DataError(
                "The external fit did not converge, so its coefficients mean nothing. Refit it "
                "with firth=True or a penalty."
            )
        known = ~np.isnan(estimate.coef) & ~estimate.uninformed
        if not known.any():
            raise DataError("The external fit has no coefficient to lend.")
        cov = None if estimate.cov is None else estimate.cov[np.ix_(known, known)]
        return FittedExternal(
            self.coef[known],
            cov if cov is not None and np.isfinite(cov).all() else None,
            absent=absent,
            method=method,
            coding=estimate.columns.coding,
            seen=estimate.seen,
        )

    def save(self, path: str | os.PathLike[str], *, baseline: bool = False) -> None:
        """Write the fit as JSON for `load`, without the data's rows.

        Parameters
        ----------
        path
            The file. It is replaced atomically.
        baseline
            Whether to add the baseline hazard, which absolute risk needs. It holds every event
            time, and can reveal covariates of single people, so share such a file as you would
            data.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_wilms()
        >>> klncc.CoxModel.from_formula("Surv(edrel, rel) ~ age", data).fit().save("fit.json")
        """
        estimate, baseline = self._estimate, settings.flag(baseline, "baseline")
        if estimate.unshareable:
            raise DataError(estimate.unshareable)
        saving.save(estimate, baseline, path)

    def __repr__(self) -> str:
        state = "" if self.converged else ", not converged"
        return (
            f"<Fit: {len(self._estimate.coef)} coefficients, eta={self.eta}, tau={self.tau:g}, "
            f"lam={self.lam:.4g}, loglik={self.loglik:.6g}{state}>"
        )


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a file that `Fit.save` wrote. No code in the file is run.

    Parameters
    ----------
    path
        The file, from this release of klncc or an earlier one.

    Returns
    -------
    Fit
        It predicts, reports and lends as it did, and refuses what needs the rows.

    Examples
    --------
    >>> import klncc
    >>> data = klncc.datasets.load_wilms()
    >>> klncc.CoxModel.from_formula("Surv(edrel, rel) ~ stage", data).fit().save("fit.json")
    >>> klncc.load("fit.json").coef.index.tolist()
    ['stage']
    """
    return Fit(saving.load(path))
