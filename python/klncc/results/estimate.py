"""A fitted model as plain data, which can be saved, loaded and lent."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from klncc._borrowing.way import ADAPTIVE, Discord, Setting
from klncc._data import Coding
from klncc._data.column import Floats, Mask
from klncc._design.alignment import Columns
from klncc._design.design import Effect
from klncc._inference.baseline import Baseline
from klncc._inference.intervals import Assistance, Contrasts
from klncc._solver.problem import Solution
from klncc._storage import stored
from klncc.errors import DataError


@stored("report")
class Report(NamedTuple):
    """What a summary says beside the coefficients."""

    title: str
    heading: list[str]
    beside: dict[str, tuple[Floats, Floats]]  # internal and external coefficients, with errors
    notes: list[str]


@stored("estimate")
@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """It holds nothing about single rows, unless it has a `baseline`."""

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

    def coefficients(self) -> Contrasts:
        """Each coefficient, with the fit's own kind of interval."""
        if self.assistance is None:
            return Contrasts(self.coef, self.se)
        own, shift, shared = self.assistance
        return Contrasts(self.coef, self.se, own, shift, shared.diagonal())

    @cached_property
    def labels(self) -> pd.Index[Any]:
        return self.columns.labels()

    def hazard(self, for_intervals: bool = False) -> Baseline:
        """`for_intervals` gives the baseline, with its slopes, that intervals are built on."""
        if self.baseline is None:
            raise DataError("Absolute risk needs a fit that was saved with baseline=True.")
        return self.own_baseline if for_intervals and self.own_baseline else self.baseline
