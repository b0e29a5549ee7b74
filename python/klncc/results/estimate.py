"""A fitted model as plain data, which can be saved, loaded and lent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from klncc._borrowing.way import ADAPTIVE, Discord, Setting
from klncc._data import Coding
from klncc._data.column import Codes, Floats, Mask
from klncc._design.alignment import Columns
from klncc._design.design import Effect
from klncc._design.overlap import Seen
from klncc._inference.baseline import Baseline
from klncc._inference.intervals import Assistance, Contrasts
from klncc._inference.rubin import Imputations
from klncc._solver.solution import Solution
from klncc._storage import stored
from klncc.errors import DataError
from klncc.results.margins import Margins
from klncc.results.report import Report

Map = Callable[[Floats], Floats]

_ALIASED = 1e-6  # the relative error with which a contrast may follow the columns' dependence


@stored("estimate")
@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A file or a pickle of it holds nothing about single rows, unless it has a `baseline`."""

    columns: Columns  # of the target and its sources
    coding: Coding  # of the target
    design: Literal["matched", "cohort"]
    effect: Effect
    lenders: tuple[Any, ...]  # the external models' names
    setting: Setting
    solution: Solution
    cov: Floats | None
    uninformed: Mask  # the zeros of a penalised fit that stand for no information
    report: Report
    baseline: Baseline | None
    assistance: Assistance | None = None  # With it, `cov` is of the target's own estimate.
    own_baseline: Baseline | None = None  # at that estimate
    discord: Discord | None = None
    seen: Seen = field(default_factory=Seen)  # the studies that it has learned from
    margins: Margins | None = None
    # Each column with no estimate, as a combination of all the columns. NaN where a file hid it.
    aliases: Floats | None = None
    imputations: Imputations | None = None
    unshareable: str | None = None  # why a file of it would identify people
    two_phase: bool = False  # whether it borrows from a parent cohort, and so has no likelihood

    @property
    def coef(self) -> Floats:
        return self.solution.coef[: len(self.columns.names)]

    @property
    def se(self) -> Floats:
        if self.cov is None:
            return np.full(len(self.coef), np.nan)
        return np.sqrt(np.maximum(self.cov.diagonal(), 0))

    @property
    def deviations(self) -> Floats:
        """Sources × columns."""
        width = len(self.columns.names)
        added = self.solution.coef[width:] if self.setting.tau is not None else np.zeros(0)
        return np.nan_to_num(added.reshape(len(added) // max(width, 1), width))

    @property
    def eta(self) -> list[float | str]:
        return ["adaptive" if eta == ADAPTIVE else eta for eta in self.setting.eta]

    @property
    def tested(self) -> Floats:
        """The estimate that `cov` belongs to, and that joint tests are centred on."""
        return self.coef if self.assistance is None else self.assistance.own

    def coefficients(self) -> Contrasts:
        """Each coefficient, with the fit's own kind of interval."""
        return self._inference(self.coef, self.se, lambda vector: vector, np.diagonal)

    def ratios(self, beside: Contrasts | None = None) -> Contrasts:
        """Those coefficients that are their column's log ratio, with the others held equal.

        One that takes in an aliased column is not: it may compare a level with another reference.
        """
        found, mixed = beside or self.coefficients(), (self._slopes != 0).any(axis=0)
        blank = np.where(mixed | (self.uninformed & (beside is None)), np.nan, 0)
        return found._replace(estimate=found.estimate + blank, se=found.se + blank)

    def contrasts(self, weights: Floats, offset: Floats | float = 0.0) -> Contrasts:
        """Each row of `weights` times the coefficients, plus `offset`. NaN if not estimable."""
        offset = np.where(self.unmet(weights).any(axis=1), np.nan, offset)
        weights = np.where(np.isnan(self.coef), 0, weights)

        def times(vector: Floats) -> Floats:
            return np.where(weights == 0, 0, weights * vector).sum(axis=1)

        def form(matrix: Floats) -> Floats:
            known = np.isfinite(matrix.diagonal())
            variance = (weights @ np.where(np.outer(known, known), matrix, 0) * weights).sum(axis=1)
            # A coefficient's variance that is infinite or unknown passes to those that use it.
            return np.asarray(
                variance + np.where(weights != 0, matrix.diagonal(), 0)[:, ~known].sum(axis=1)
            )

        variance = np.nan if self.cov is None else form(self.cov)
        se = np.sqrt(np.maximum(variance, 0)) + 0 * offset
        found = self._inference(times(self.coef) + offset, se, times, form)
        return found if found.own is None else found._replace(own=found.own + offset)

    def unmet(self, weights: Floats) -> Mask:
        """For each contrast, the columns with no estimate that stop it from being estimated."""
        unknown, unmet = np.isnan(self.coef), np.zeros(weights.shape, dtype=bool)
        slopes, own = self._slopes, weights[:, unknown]
        implied = weights @ np.nan_to_num(slopes).T
        size = np.abs(weights) @ np.abs(np.nan_to_num(slopes)).T
        hidden = (weights != 0) @ np.isnan(slopes).T
        unmet[:, unknown] = hidden | (np.abs(own - implied) > _ALIASED * size)
        return np.asarray(unmet | (self.uninformed & (weights != 0)))

    def identified(self, directions: Floats) -> Floats:
        """Coefficient vectors, as columns, that predict alike and use only estimated columns."""
        unknown = np.isnan(self.coef)
        moved = np.where(unknown[:, None], 0, directions)
        for slopes, share in zip(self._slopes, directions[unknown], strict=True):
            moved[:, share != 0] += np.outer(slopes, share[share != 0])
        return moved

    def places(self, names: Sequence[str]) -> Codes:
        return np.asarray(self.labels.get_indexer(pd.Index(names, dtype=object)), dtype=np.int64)

    @property
    def _slopes(self) -> Floats:
        shape = np.count_nonzero(np.isnan(self.coef)), len(self.coef)
        return np.zeros(shape) if self.aliases is None else self.aliases

    def _inference(self, estimate: Floats, se: Floats, times: Map, form: Map) -> Contrasts:
        """`times` and `form` take a vector and a covariance from coefficients to contrasts."""
        pooled = self.imputations
        df = None if pooled is None else pooled.degrees_of_freedom(form(pooled.between), se**2)
        if self.assistance is None:
            return Contrasts(estimate, se, df=df)
        own, shift, shared = self.assistance
        return Contrasts(estimate, se, times(own), times(shift), form(shared), df)

    @cached_property
    def labels(self) -> pd.Index[Any]:
        return self.columns.labels()

    def hazard(self, for_intervals: bool = False) -> Baseline:
        """`for_intervals` gives the baseline, with its slopes, that intervals are built on."""
        if self.imputations is not None:
            raise DataError("A pooled fit has no absolute risk. Average the single fits' risks.")
        if self.baseline is None:
            raise DataError("Absolute risk needs a fit that was saved with baseline=True.")
        return self.own_baseline if for_intervals and self.own_baseline else self.baseline
