"""The result of `select_stable`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from klncc._data.column import Floats, Mask
from klncc._storage import stored
from klncc.results.summary import Reported, Summary


@stored("stability")
@dataclass(frozen=True, eq=False, repr=False)
class Stability(Reported):
    """How often each column is selected in half-samples, as `select_stable` returns it.

    Attributes
    ----------
    threshold
        The frequency at which a column counts as stable.
    per_sample
        The most columns, or groups, that one half-sample selects.
    bound
        On the expected number of false selections. NaN after borrowing: a lender is not
        resampled, so a column that it wrongly favours can be selected every time.

    Examples
    --------
    >>> import klncc
    >>> study = klncc.datasets.simulate_matched(200, coef=[0.8] + [0] * 29, seed=1)
    >>> klncc.ConditionalLogit(study.X, study.case, study.sets).select_stable().selected
    ['x0']
    """

    threshold: float
    _labels: pd.Index[Any]
    per_sample: int
    bound: float
    _lam: Floats
    _paths: Floats
    _coef: Floats
    _penalised: Mask

    @property
    def probability(self) -> pd.Series[float]:
        """The share of half-samples that select each column."""
        return pd.Series(self._paths[-1], self._labels, name="probability", copy=True)

    @property
    def paths(self) -> pd.DataFrame:
        """The share that have selected each column by the time λ has fallen to each value."""
        return pd.DataFrame(self._paths, pd.Index(self._lam, name="lam"), self._labels, copy=True)

    @property
    def selected(self) -> list[Hashable]:
        """The penalised columns whose probability reaches the threshold."""
        return list(self._labels[self._penalised & (self._paths[-1] >= self.threshold)])

    @property
    def coef(self) -> pd.Series[float]:
        """The coefficients, averaged over the half-samples in which they are finite."""
        return pd.Series(self._coef, self._labels, name="coef", copy=True)

    def summary(self) -> Summary:
        """The columns that are selected most often.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.

        Examples
        --------
        >>> import klncc
        >>> study = klncc.datasets.simulate_matched(200, coef=[0.8] + [0] * 29, seed=1)
        >>> print(klncc.ConditionalLogit(study.X, study.case, study.sets).select_stable().summary())
        Stability selection
        1 columns reach 0.75; at most 0.6 false selections are expected
        ...
        """
        table = pd.concat([self.probability, self.coef], axis=1)
        ranked = table.sort_values("probability", ascending=False, kind="stable")
        shown = ranked.head(len(self.selected) + 10)
        claim = f"at most {self.bound:.3g} false selections are expected"
        if np.isnan(self.bound):
            claim = "the lender is not resampled, so there is no bound on false selections"
        heading = f"{len(self.selected)} columns reach {self.threshold:g}; {claim}"
        return Summary("Stability selection", [heading], shown)

    def __repr__(self) -> str:
        return f"<Stability: {len(self.selected)} columns selected, bound {self.bound:.3g}>"
