"""The part of `Fit` that predicts for new rows: relative and absolute risk."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from klncc._data import Coding, settings
from klncc._design.study import Observed
from klncc._fitting.scoring import score_study
from klncc._storage import stored
from klncc._types import ColumnLike, MatrixLike, TableLike
from klncc.errors import DataError
from klncc.results.coefficients import Coefficients
from klncc.results.encoding import Encoded, encode, within_sets
from klncc.results.risks import People, Question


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
        start: float | ColumnLike | None = None,
        competing: Prediction | TableLike | None = None,
        strata: ColumnLike | None = None,
        offset: ColumnLike | None = None,
    ) -> pd.DataFrame:
        """The chance of the event by each time.

        A matched model must have been built with ``set_time``, ``at_risk`` and ``case_fraction``.

        Parameters
        ----------
        new_data
            The people's covariates. Columns that only a source has do not count, since the
            target's baseline already holds their average effect.
        times
            One time or several.
        start
            A time at which the people are known to be event-free, such as their present age: one
            for all, one for each, or a column's name. The risk is then from ``start`` to each time.
        competing
            What can come first and rule the event out, such as death from other causes. It is a
            `Fit` of that event on the same time scale, or a table of its rates with the columns
            ``start``, ``stop`` and ``rate``. Without it the risk is too high, as if nobody died.
        strata, offset
            Those of the new rows, for a model built from arrays. A formula's model reads them
            from the table.

        Returns
        -------
        pandas.DataFrame
            Rows × times. NaN at a time outside the follow-up of the row's stratum, or before its
            ``start``.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_wilms()
        >>> fit = klncc.CoxModel.from_formula("Surv(edrel, rel) ~ C(histol)", data).fit()
        >>> fit.predict_risk({"histol": [1, 2]}, 1826)[1826].round(2).tolist()
        [0.11, 0.45]
        """
        question = self._question(new_data, times, start, competing, strata, offset)
        risk = question.risk()
        question.warn_outside_follow_up()
        return question.frame(risk)

    def risk_interval(
        self,
        new_data: MatrixLike | Observed,
        times: ArrayLike,
        level: float = 0.95,
        *,
        start: float | ColumnLike | None = None,
        competing: Prediction | TableLike | None = None,
        strata: ColumnLike | None = None,
        offset: ColumnLike | None = None,
    ) -> Interval:
        """Pointwise limits for `predict_risk`, on the log-log scale, for a fit with no ``lam``.

        After borrowing they are of the same kind as `conf_int`'s. They allow for the error of a
        ``competing`` fit, and take a table's rates as known.

        Parameters
        ----------
        new_data, times, start, competing, strata, offset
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
        question = self._question(new_data, times, start, competing, strata, offset)
        limits = question.limits(level)
        question.warn_outside_follow_up()
        return Interval(*map(question.frame, limits))

    def _encode(self, data: Any, offset: Any, union: Coding) -> Encoded:
        if data is None:
            data = self._analysis("Predicting for the target's own rows").call.observed[0]
        return encode(data, self._estimate.coding, union, offset)

    def _question(
        self, data: Any, times: Any, start: Any, competing: Any, strata: Any, offset: Any
    ) -> Question:
        estimate = self._estimate
        estimate.hazard()  # A fit that has no risks says so before the rows are read.
        end = settings.grid(times, "times")[None]
        people = People(estimate, self._encode(data, offset, estimate.coding), strata)
        rival = competing._estimate if isinstance(competing, Prediction) else competing
        return Question.of(people, data, rival, start, end)
