"""The part of `Fit` that checks an ordinary fit."""

from __future__ import annotations

from typing import Literal, get_args

import numpy as np
import pandas as pd

from klncc._core import invert
from klncc._data import settings
from klncc._data.column import Codes, Floats
from klncc._inference import residuals
from klncc._inference.hypotheses import TimeTransform, chi_squared_table, proportional_hazards_test
from klncc.results.coefficients import Coefficients

ResidualKind = Literal["martingale", "score", "dfbeta", "schoenfeld"]


class Diagnostics(Coefficients):
    @property
    def loglik_null(self) -> float:
        """The log-likelihood with every coefficient at zero. NaN where `loglik` is."""
        study = self._analysis("loglik_null").target.study
        return np.nan if study.design.two_phase else study.loglik(np.zeros(study.width))

    @property
    def aic(self) -> float:
        """Akaike's criterion, for an ordinary fit. NaN after borrowing or a penalty."""
        estimate = self._estimate
        if estimate.setting.lam or estimate.setting.borrows or estimate.two_phase:
            return np.nan
        return 2 * (int(np.count_nonzero(~np.isnan(estimate.coef))) - estimate.solution.loglik)

    def tests(self) -> pd.DataFrame:
        """Test that every coefficient is zero, in a fit with no lender and no ``lam``.

        Returns
        -------
        pandas.DataFrame
            ``statistic``, ``df`` and ``p_value`` of the likelihood-ratio, Wald and score tests.
            Robust errors add the robust score test. Only that and Wald's are then valid, so the
            other two are NaN. Firth's likelihood ratio is the penalised one.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_wilms()
        >>> klncc.CoxModel.from_formula("Surv(edrel, rel) ~ age", data).fit().tests().index.tolist()
        ['likelihood ratio', 'wald', 'score']
        """
        return chi_squared_table(self._ordinary("A global test", firth=True).tests())

    def residuals(self, kind: ResidualKind = "martingale") -> pd.Series[float] | pd.DataFrame:
        """Residuals as R defines them, in your rows' order and with your index.

        Parameters
        ----------
        kind
            Martingale and score residuals are unweighted, and dfbeta is weighted. Schoenfeld
            residuals have a row for each event. dfbeta needs a fit with no lender and no ``lam``.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            A Series of martingale residuals, or else a column for each coefficient.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_wilms()
        >>> fit = klncc.CoxModel.from_formula("Surv(edrel, rel) ~ age + stage", data).fit()
        >>> fit.residuals("schoenfeld").shape
        (571, 2)
        """
        settings.choice(kind, "kind", get_args(ResidualKind))
        dfbeta = kind == "dfbeta"
        analysis = self._ordinary("dfbeta", firth=True) if dfbeta else self._analysis("A residual")
        study, positions = analysis.target.aligned
        coef, index = analysis.known_coef, analysis.call.provenances[0].index
        if kind == "martingale":
            return pd.Series(residuals.martingale_residuals(study, coef), index, name=kind)
        columns = np.flatnonzero(~np.isnan(analysis.own.coef))
        rows = np.flatnonzero(study.design.event) if kind == "schoenfeld" else slice(study.rows)

        def of_columns(block: Codes) -> Floats:
            if kind != "schoenfeld":
                return residuals.score_residuals(study, coef, block, weighted=dfbeta)[:, rows]
            x = residuals.centred(study, block)
            return residuals.schoenfeld_residuals(study, coef, x)[:, rows]

        values = residuals.by_blocks(study, columns, of_columns)
        if dfbeta:
            inverse = invert(study.information(coef, columns))
            for part in np.array_split(values, len(study.blocks(columns)), axis=1):
                part[:] = inverse @ part
        return pd.DataFrame(values.T, index[rows], analysis.labels[positions[columns]], copy=False)

    def test_proportional_hazards(self, transform: TimeTransform = "km") -> pd.DataFrame:
        """Test whether effects change with time, as R's ``cox.zph`` does.

        Matched sets need ``set_time``, or a design.

        Parameters
        ----------
        transform
            The scale of time: ``"km"``, ``"rank"``, ``"identity"`` or ``"log"``. For matched
            sets the first two are both the rank of the set's time among the cases'.

        Returns
        -------
        pandas.DataFrame
            ``statistic``, ``df`` and ``p_value`` of a score test for each term, and in the row
            ``GLOBAL`` for all together. A term that is itself named GLOBAL is shown in backticks.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_wilms()
        >>> fit = klncc.CoxModel.from_formula("Surv(edrel, rel) ~ age + C(stage)", data).fit()
        >>> fit.test_proportional_hazards()["df"].to_dict()
        {'age': 1, 'C(stage)': 3, 'GLOBAL': 4}
        """
        settings.choice(transform, "transform", get_args(TimeTransform))
        analysis = self._ordinary("The proportional-hazards test")
        study = analysis.target.study
        return proportional_hazards_test(study, analysis.own.coef, transform)
