"""The part of `Fit` that predicts for new rows: relative and absolute risk."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from klncc._data import Coding, settings
from klncc._data.column import Codes, Floats
from klncc._design.study import Observed
from klncc._fitting.scoring import score_study
from klncc._inference import risk
from klncc._inference.intervals import Contrasts
from klncc._storage import stored
from klncc._types import ColumnLike, MatrixLike
from klncc.errors import DataError
from klncc.results.coefficients import Coefficients
from klncc.results.encoding import Encoded, encode, within_sets


@stored("interval")
class Interval(NamedTuple):
    """Lower and upper limits, each as rows × times."""

    lower: pd.DataFrame
    upper: pd.DataFrame


class Prediction(Coefficients):
    def predict(
        self,
        data: MatrixLike | Observed | None = None,
        kind: Literal["linear", "probability"] = "linear",
        *,
        sets: ColumnLike | None = None,
        offset: ColumnLike | None = None,
    ) -> pd.Series[float]:
        """Predict relative risk.

        Parameters
        ----------
        data
            A table, an array or a model. By default, the target's own rows.
        kind
            ``"linear"`` is Xβ plus the offset, uncentred. ``"probability"`` is each row's chance
            of being the one case of its set.
        sets, offset
            Those of the new rows, for a model built from arrays. A formula's model reads them
            from the table.

        Returns
        -------
        pandas.Series
            With the index of ``data``. NaN for a row with a missing value.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_wilms()
        >>> fit = klncc.CoxModel.from_formula("Surv(edrel, rel) ~ C(histol)", data).fit()
        >>> fit.predict({"histol": [1, 2]}).round(2).tolist()
        [0.0, 1.63]
        """
        settings.choice(kind, "kind", ("linear", "probability"))
        estimate = self._estimate
        new = self._encode(data, offset, estimate.columns.coding)
        values = new.linear(estimate.columns, estimate.coef)
        if kind == "probability":
            if estimate.design == "cohort" and sets is None:
                raise DataError("A cohort has no sets. Pass sets=, or use predict_risk.")
            values = within_sets(values, new.labelled(sets, "sets", new.groups))
        return pd.Series(values, new.rows.kept_index(), name=kind)

    def score(self, test_model: Observed) -> pd.Series[float]:
        """Measure how well the fit predicts another study.

        Parameters
        ----------
        test_model
            The test study, as a `ConditionalLogit` or a `CoxModel`.

        Returns
        -------
        pandas.Series
            The criteria of `fit_cv`, and ``loglik``.

        Examples
        --------
        >>> import klncc
        >>> data, formula = klncc.datasets.load_wilms(), "Surv(edrel, rel) ~ stage + histol"
        >>> fit = klncc.CoxModel.from_formula(formula, data[data.study == 3]).fit()
        >>> test = klncc.CoxModel.from_formula(formula, data[data.study == 4])
        >>> print(fit.score(test)["concordance"].round(1))
        0.7
        """
        if not isinstance(test_model, Observed):
            raise DataError("score takes the test study as a ConditionalLogit or a CoxModel.")
        columns = self._estimate.columns
        new = self._encode(test_model, None, columns.coding)._replace(offset=None)
        linear = new.linear(columns, self._estimate.coef)
        if np.isnan(linear).any():
            raise DataError(
                f"The fit needs a variable that is missing in {new.rows.first(np.isnan(linear))} "
                "of the test study. Give the test model the fit's formula."
            )
        return pd.Series(score_study(test_model._study, linear), name="score")

    def baseline_hazard(self) -> pd.DataFrame:
        """The cumulative hazard at a linear predictor of zero.

        Returns
        -------
        pandas.DataFrame
            Each event ``time``, the ``hazard`` just after it, and the ``stratum`` if there are any.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_wilms()
        >>> fit = klncc.CoxModel.from_formula("Surv(edrel, rel) ~ C(histol)", data).fit()
        >>> fit.baseline_hazard().columns.tolist()
        ['time', 'hazard']
        """
        baseline = self._estimate.hazard()
        curves = [(s, c) for s, c in zip(baseline.labels, baseline.curves, strict=True) if c]
        with np.errstate(over="ignore"):
            hazard = np.concatenate([c.hazard[1:] for _, c in curves]) * np.exp(-baseline.centre)
        if not ((hazard > np.finfo(float).tiny) & (hazard < np.inf)).all():
            raise DataError(
                f"The data's linear predictor is about {baseline.centre:.4g}, so the hazard at "
                "zero is too extreme to hold. Centre the columns, or use predict_risk."
            )
        time = np.concatenate([c.time for _, c in curves])
        table = pd.DataFrame({"time": time, "hazard": hazard})
        if baseline.labels != [None]:
            table.insert(0, "stratum", pd.Series([s for s, c in curves for _ in c.time]))
        return table

    def predict_risk(
        self,
        new_data: MatrixLike | Observed,
        times: ArrayLike,
        *,
        strata: ColumnLike | None = None,
        offset: ColumnLike | None = None,
    ) -> pd.DataFrame:
        """The chance of the event by each time. Competing risks are ignored.

        A matched model must have been built with ``set_time``, ``at_risk`` and ``case_fraction``.

        Parameters
        ----------
        new_data
            The people's covariates. Columns that only a source has do not count, since the
            target's baseline already holds their average effect.
        times
            One time or several.
        strata, offset
            Those of the new rows, for a model built from arrays. A formula's model reads them
            from the table.

        Returns
        -------
        pandas.DataFrame
            Rows × times. NaN at a time outside the follow-up of the row's stratum.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_wilms()
        >>> fit = klncc.CoxModel.from_formula("Surv(edrel, rel) ~ C(histol)", data).fit()
        >>> fit.predict_risk({"histol": [1, 2]}, 1826)[1826].round(2).tolist()
        [0.11, 0.45]
        """
        new, _, times, hazard = self._hazard(new_data, times, strata, offset)
        return _as_risk(hazard, new, times)

    def risk_interval(
        self,
        new_data: MatrixLike | Observed,
        times: ArrayLike,
        level: float = 0.95,
        *,
        strata: ColumnLike | None = None,
        offset: ColumnLike | None = None,
    ) -> Interval:
        """Pointwise limits for `predict_risk`, on the log-log scale, for a fit with no ``lam``.

        After borrowing they are of the same kind as `conf_int`'s.

        Parameters
        ----------
        new_data, times, strata, offset
            As for `predict_risk`.
        level
            The confidence level.

        Returns
        -------
        Interval
            The pair ``(lower, upper)``, each as rows × times.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_wilms()
        >>> fit = klncc.CoxModel.from_formula("Surv(edrel, rel) ~ C(histol)", data).fit()
        >>> lower, upper = fit.risk_interval({"histol": [2]}, 1826)
        >>> print(lower.iloc[0, 0].round(1), upper.iloc[0, 0].round(1))
        0.4 0.5
        """
        estimate = self._estimate
        if estimate.cov is None:
            raise DataError("Risk intervals need standard errors, which a penalised fit lacks.")
        new, stratum, times, hazard = self._hazard(new_data, times, strata, offset)
        places, baseline = estimate.labels.get_indexer(pd.Index(new.names)), estimate.hazard(True)
        known = ~np.isnan(estimate.coef[places])
        gradient = risk.Gradient(baseline, new.x, stratum, times)

        def among_new(matrix: Floats) -> Floats:
            return np.where(np.outer(known, known), matrix[np.ix_(places, places)], 0)

        variance = gradient.form(among_new(estimate.cov)) + gradient.baseline_variance()
        with np.errstate(divide="ignore", over="ignore"):
            se = np.where(hazard == 0, 0, np.sqrt(np.maximum(variance, 0)))
            contrasts = Contrasts(np.log(hazard), se)
            if estimate.assistance is not None:
                own, shift, shared = estimate.assistance
                hazard = risk.cumulative_hazard(
                    baseline, new.linear(estimate.columns, own), stratum, times
                )
                shift = gradient.times(np.where(known, shift[places], 0))
                contrasts = Contrasts(
                    contrasts.estimate, se, np.log(hazard), shift, gradient.form(among_new(shared))
                )
            return Interval(
                *(_as_risk(np.exp(side), new, times) for side in contrasts.limits(level))
            )

    def _encode(self, data: Any, offset: Any, union: Coding) -> Encoded:
        if data is None:
            data = self._analysis("Predicting for the target's own rows").call.observed[0]
        return encode(data, self._estimate.coding, union, offset)

    def _hazard(
        self, data: Any, times: Any, strata: Any, offset: Any
    ) -> tuple[Encoded, Codes, Floats, Floats]:
        estimate, baseline = self._estimate, self._estimate.hazard()
        times = settings.grid(times, "times")
        new = self._encode(data, offset, estimate.coding)
        linear = new.linear(estimate.columns, estimate.coef)
        stratum = np.zeros(len(linear), dtype=np.int64)
        if baseline.labels != [None]:
            stratum = risk.stratum_codes(baseline, new.labelled(strata, "strata", new.risk_strata))
        risk.warn_past_follow_up(baseline, times)
        return new, stratum, times, risk.cumulative_hazard(baseline, linear, stratum, times)


def _as_risk(hazard: Floats, new: Encoded, times: Floats) -> pd.DataFrame:
    return pd.DataFrame(-np.expm1(-hazard), new.rows.kept_index(), pd.Index(times, name="time"))
