"""Whether an external model agrees with the target, before anything is borrowed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from klncc._borrowing.binding import BoundExternal
from klncc._borrowing.way import Target
from klncc._data.column import listing
from klncc._inference.hypotheses import quadratic_form
from klncc._inference.intervals import normal_quantile
from klncc._inference.own_fit import OwnFit
from klncc._storage import stored
from klncc.errors import DataError
from klncc.results.summary import Reported, Summary

_Z = normal_quantile(0.95)


@stored("external check")
@dataclass(frozen=True, eq=False, repr=False)
class ExternalCheck(Reported):
    """An external model against the target's own data, as `check_external` returns it.

    Attributes
    ----------
    slope, slope_se
        The coefficient of the external score in the target: 1 if it is calibrated, 0 if it is
        useless, and negative if it points the wrong way.
    statistic, df, p_value
        The overall test of conflict, over all the columns that the external model has.

    Examples
    --------
    >>> import klncc
    >>> data, formula = klncc.datasets.load_wilms(), "Surv(edrel, rel) ~ stage + histol"
    >>> earlier = klncc.CoxModel.from_formula(formula, data[data.study == 3]).fit()
    >>> check = klncc.CoxModel.from_formula(formula, data[data.study == 4]).check_external(earlier)
    >>> round(check.slope, 1)
    0.8
    """

    slope: float
    slope_se: float
    statistic: float
    df: int
    p_value: float
    _table: pd.DataFrame

    @property
    def slope_interval(self) -> tuple[float, float]:
        """The slope's 95% limits."""
        return self.slope - _Z * self.slope_se, self.slope + _Z * self.slope_se

    @property
    def coefficients(self) -> pd.DataFrame:
        """The target's fit on the external model's own columns, and a test of each difference.

        The columns are ``internal``, ``external``, ``difference``, ``se`` and ``p_value``.
        """
        return self._table.copy()

    def summary(self) -> Summary:
        """The slope and the tests, with likely causes of any conflict.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.

        Examples
        --------
        >>> import klncc
        >>> data, formula = klncc.datasets.load_wilms(), "Surv(edrel, rel) ~ stage + histol"
        >>> earlier = klncc.CoxModel.from_formula(formula, data[data.study == 3]).fit()
        >>> model = klncc.CoxModel.from_formula(formula, data[data.study == 4])
        >>> print(model.check_external(earlier).summary())
        Check of the external model
        ...
        """
        lower, upper = self.slope_interval
        heading = [
            f"Calibration slope {self.slope:.3g} (95% interval {lower:.3g} to {upper:.3g})",
            f"Overall conflict {self.statistic:.4g} on {self.df} df, p = {self.p_value:.3g}",
        ]
        return Summary("Check of the external model", heading, self._table, self._verdicts())

    def __repr__(self) -> str:
        return str(self.summary())

    def _verdicts(self) -> list[str]:
        lower, upper = self.slope_interval
        notes = []
        if upper < 0:
            notes.append("The external score points the wrong way. Are its signs flipped?")
        elif upper < 0.5 or lower > 2:
            notes.append(
                f"The external score is much too {'strong' if upper < 1 else 'weak'} for these "
                "data. Check its units, and that it holds log ratios rather than ratios."
            )
        table = self._table[self._table["p_value"] < 0.05 / max(len(self._table), 1)]
        ratio = table["internal"] / table["external"]
        clear = table["internal"].abs() > _Z * table["se"]
        if len(flipped := table.index[(ratio < 0) & clear]):
            notes.append(f"The sign is opposite for {listing(flipped)}. Check the coding.")
        if len(scaled := table.index[((ratio.abs() > 4) | (ratio.abs() < 1 / 4))]):
            notes.append(f"The size differs over fourfold for {listing(scaled)}. Check the units.")
        if not notes and (
            np.isnan(self.slope_se) or (np.isnan(self.p_value) and lower <= 1 <= upper)
        ):
            notes.append("The data have too few events or clusters to test for conflict.")
        if not notes:
            conflict = self.p_value < 0.05 or not lower <= 1 <= upper
            notes.append(
                "The external model and the data disagree. Borrow adaptively, with no fixed eta."
                if conflict
                else "No conflict was found, though a small study can miss one."
            )
        return notes


def check_external(target: Target, external: BoundExternal) -> ExternalCheck:
    score = target.study.on_columns(external.score(target.study)[:, None])
    slope = OwnFit(score, target.tol).finite
    if slope is None or np.isnan(slope.coef[0]):
        raise DataError("The external score is constant within every set or stratum.")
    table, statistic, df = _conflicts(target, external)
    if not df:  # With no columns to test, only the slope can conflict.
        statistic, df = (slope.coef[0] - 1) ** 2 / slope.cov[0, 0], 1
    p_value, error = chdtrc(df, statistic), float(np.sqrt(slope.cov[0, 0]))
    return ExternalCheck(float(slope.coef[0]), error, float(statistic), df, float(p_value), table)


def _conflicts(target: Target, external: BoundExternal) -> tuple[pd.DataFrame, float, int]:
    """Fit the covered columns, with the rest of the external score as an offset."""
    study, columns = target.study, np.flatnonzero(external.covered)
    names = [study.coding.columns[j] for j in columns]
    covered = study.on_columns(study.matrix()[:, columns], external.omitted_score)
    own = OwnFit(covered, target.tol).finite
    internal = np.full(len(names), np.nan) if own is None else own.coef
    difference = internal - external.coef[columns]
    known = np.flatnonzero(~np.isnan(difference))
    error, statistic = np.full(len(names), np.nan), np.nan
    if own is not None:
        cov = own.cov + (0 if external.cov is None else external.cov[: len(names), : len(names)])
        error = np.sqrt(np.where(cov.diagonal() > 0, cov.diagonal(), np.nan))
        statistic = quadratic_form(difference[known], cov[np.ix_(known, known)])
    hidden = 0 if external.has_coefficients else np.nan
    table = {
        "internal": internal + hidden,
        "external": external.coef[columns] + hidden,
        "difference": difference,
        "se": error,
        "p_value": chdtrc(1, (difference / error) ** 2),
    }
    return pd.DataFrame(table, names), statistic, len(known)
