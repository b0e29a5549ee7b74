"""What a model can borrow from: a published model, or other data sets."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from klncc._borrowing import METHODS
from klncc._borrowing.binding import BoundExternal, bind_coefficients, bind_score
from klncc._borrowing.lacking import Absent
from klncc._borrowing.sources import Weighting
from klncc._data import Coding, Provenance, settings
from klncc._data.lender import read_coefficients, read_covariance, read_covers, read_ratios
from klncc._data.reference import refuse_unseen_references
from klncc._design.overlap import Seen
from klncc._design.study import Observed
from klncc._inference.intervals import normal_quantile
from klncc._storage import fields_of, stored
from klncc._types import ColumnLike
from klncc.errors import DataError

Method: TypeAlias = Literal["kl", "l2", "mahalanobis"]
Named: TypeAlias = "Mapping[str, float] | pd.Series[float]"


@stored("external")
@dataclass(frozen=True, eq=False, repr=False)
class External:
    """A model fitted elsewhere, given by its coefficients or by its risk score for each row.

    Parameters
    ----------
    coef
        Log odds or log hazard ratios by name, as a dict or a Series. A 0 means "no effect"; a
        column that is not named is one that the model lacks. It is kept as a read-only mapping.
    cov
        The covariance of ``coef``: a DataFrame matched by name, or an array in ``coef``'s order.
    score
        In place of ``coef``: a risk score on the log scale for each of the target's rows, or the
        name of the column that holds it in the data of the target's formula.
    covers
        Required with ``score``: the target's columns, terms or variables that it is built on, or
        ``"all"``.
    absent
        How to treat the columns that this model lacks. ``"adjust"`` reads it as a reduced model,
        ``"zero"`` pulls them towards no effect, and ``"auto"`` adjusts. In a penalised fit
        with fewer than five events per column, ``"auto"`` adjusts only the unpenalised columns.
    method
        ``"kl"`` pulls the fit's probabilities towards this model's. ``"l2"`` and
        ``"mahalanobis"`` pull its coefficients; the latter weighs them by ``cov``.

    Examples
    --------
    >>> import klncc
    >>> klncc.External({"age": 0.01, "C(stage)[T.2]": 0.7})
    <External: 2 coefficients, method='kl', absent='auto'>
    """

    coef: Named | None = None
    cov: pd.DataFrame | ArrayLike | None = None
    score: str | ColumnLike | None = None
    covers: str | Sequence[str] | None = None
    absent: Absent = "auto"
    method: Method = "kl"

    def __post_init__(self) -> None:
        settings.choice(self.absent, "absent", get_args(Absent))
        way = METHODS[settings.choice(self.method, "method", list(METHODS))]
        if (self.coef is None) == (self.score is None):
            raise DataError("Give an external model either coef or score, and not both.")
        if way.needs_cov and self.cov is None:
            raise DataError(f'method="{self.method}" needs the external covariance, cov.')
        checked: dict[str, Any]
        if self.coef is None:
            if way.needs_coefficients or self.cov is not None:
                raise DataError('A score has no coefficients, so it takes method="kl" and no cov.')
            checked = {"score": copy.deepcopy(self.score), "covers": read_covers(self.covers)}
        elif self.covers is not None:
            raise DataError("covers goes with score. Named coefficients say what they cover.")
        else:
            coef = read_coefficients(self.coef)
            cov = None if self.cov is None else read_covariance(self.cov, list(coef))
            checked = {"coef": coef, "cov": cov}
        vars(self).update(checked)

    @classmethod
    def from_ratios(
        cls,
        ratios: Named | Mapping[str, Sequence[float]] | pd.DataFrame,
        lower: Named | None = None,
        upper: Named | None = None,
        *,
        level: float = 0.95,
        absent: Absent = "auto",
        method: Method = "kl",
    ) -> External:
        """A model as a paper prints it: odds or hazard ratios, with their confidence limits.

        Parameters
        ----------
        ratios
            ``{name: ratio}``, ``{name: (ratio, lower, upper)}``, or a DataFrame with those three
            columns. A reference level has the ratio 1 and no limits.
        lower, upper
            The limits by name, if ``ratios`` has none.
        level
            The confidence level of the limits.
        absent, method
            As for the class.

        Returns
        -------
        External
            Papers give no correlations, so its covariance is diagonal.

        Examples
        --------
        >>> import klncc
        >>> round(klncc.External.from_ratios({"smoker": (2.0, 1.6, 2.5)}).coef["smoker"], 3)
        0.693
        """
        names, values = read_ratios(ratios, lower, upper)
        logs, z = np.log(values), normal_quantile(level)
        cov = np.diag(((logs[:, 2] - logs[:, 1]) / (2 * z)) ** 2) if logs.shape[1] == 3 else None
        return cls(dict(zip(names, logs[:, 0], strict=True)), cov, absent=absent, method=method)

    def _bind(self, name: Any, table: Provenance, coding: Coding | None = None) -> BoundExternal:
        if self.coef is None:
            return bind_score(name, self.score, self.covers, table)
        cov = None if self.cov is None else np.asarray(self.cov)
        return bind_coefficients(name, dict(self.coef), cov, coding, table)

    def _seen(self) -> Seen:
        return Seen()

    def _state(self) -> dict[str, Any]:
        return fields_of(self) | {"coef": None if self.coef is None else dict(self.coef)}

    def __repr__(self) -> str:
        what = "a score" if self.coef is None else f"{len(self.coef)} coefficients"
        return f"<External: {what}, method={self.method!r}, absent={self.absent!r}>"


@stored("fitted external")
@dataclass(frozen=True, eq=False, repr=False)
class FittedExternal(External):
    """A model that klncc has fitted or translated, whose `coding` says what its names mean."""

    coding: Coding | None = None
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by factor, if no coding
    seen: Seen = field(default_factory=Seen)

    def _bind(self, name: Any, table: Provenance, coding: Coding | None = None) -> BoundExternal:
        refuse_unseen_references(self.levels, table)
        return super()._bind(name, table, self.coding)

    def _seen(self) -> Seen:
        return self.seen


@stored("sources")
@dataclass(frozen=True, eq=False)
class Sources:
    """Other data sets that share the target's coefficients, and keep their own sets or strata.

    Parameters
    ----------
    models
        A model for each data set. Designs and columns may differ; columns are aligned by name.
    weighting
        ``"share"`` weighs each likelihood by its share of the rows, as published. With
        ``"pooled"``, τ = 0 is the ordinary stratified likelihood and τ = 1 the target's own fit.
    absent
        How to treat the target's columns that a source lacks; see `External`.
    deviation
        Lets each source's coefficients deviate from the target's, at this multiple of the penalty.

    Examples
    --------
    >>> import klncc
    >>> data, formula = klncc.datasets.load_wilms(), "Surv(edrel, rel) ~ stage + histol"
    >>> earlier, later = (klncc.CoxModel.from_formula(formula, d) for _, d in data.groupby("study"))
    >>> later.fit(sources=klncc.Sources([earlier], weighting="pooled"), tau=0.5).tau
    0.5
    """

    models: Sequence[Observed]
    weighting: Weighting = "share"
    absent: Absent = "auto"
    deviation: float | None = None

    def __post_init__(self) -> None:
        given: Any = self.models.values() if isinstance(self.models, Mapping) else self.models
        models = tuple(given) if isinstance(given, Iterable) else (given,)
        if not models or not all(isinstance(model, Observed) for model in models):
            raise DataError("sources must be one or more ConditionalLogit or CoxModel objects.")
        settings.choice(self.weighting, "weighting", get_args(Weighting))
        settings.choice(self.absent, "absent", get_args(Absent))
        ratio = math.inf if self.deviation is None else self.deviation
        ratio = settings.number(ratio, "deviation", 0, infinite=True)
        vars(self).update(models=models, deviation=None if ratio == math.inf else ratio)
