"""The core's problem for one weighting of the data, and the way back to the fit's coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from klncc import _core
from klncc._data.column import Codes, Floats, Mask
from klncc._engine.borrowing import MAX_DENSE_COLUMNS
from klncc._engine.threads import thread_count


class Block(NamedTuple):
    """A weighted likelihood. Coefficient `coefficients[i]` multiplies its column `columns[i]`."""

    study: _core.Study
    weight: float
    coefficients: Codes
    columns: Codes

    def own(self, coef: Floats) -> Floats:
        """The coefficient of each of the study's columns."""
        width = len(self.study.largest_values())
        return np.bincount(self.columns, coef[self.coefficients], width).astype(np.float64)


@dataclass(eq=False)
class Objective:
    """Arrays have an entry for every coefficient. Those that are not `free` stay at `held`."""

    blocks: Sequence[Block]
    scale: Floats  # σ
    weight: Floats  # v Γ²
    group: Codes | None
    free: Mask
    entries: int  # of all the matrices
    tilts: Sequence[Floats] = ()
    held: Floats | None = None  # NaN where a coefficient is neither free nor held
    sharing: Codes | int = 1  # how many coefficients share a column, and count as one in a group
    unknown: Mask | bool = False  # those that stay NaN even in a penalised fit
    order: Codes = field(init=False)  # the free coefficients as the core has them

    def __post_init__(self) -> None:
        self.order = self.free.nonzero()[0]
        if self.group is not None:
            # An unpenalised coefficient stands alone, and groups must be consecutive.
            self.group = np.where(self.weight > 0, self.group, -1 - np.arange(len(self.free)))
            key = np.where(self.group < 0, -1, self.group)[self.order]
            self.order = self.order[np.argsort(key, kind="stable")]

    @property
    def threads(self) -> int:
        return thread_count(self.entries)

    @cached_property
    def problem(self) -> _core.Problem:
        tilts = np.array([tilt[self.order] for tilt in self.tilts])
        return _core.Problem(
            [self._core_block(block) for block in self.blocks],
            self.scale[self.order],
            tilts.reshape(len(self.tilts), len(self.order)),
            *self._groups(),
        )

    def unpenalised(self, lam: float) -> int:
        """How many coefficients escape the penalty."""
        return len(self.order) if lam == 0 else int(np.count_nonzero(self.weight[self.order] == 0))

    def refusal(self, lam: float) -> str | None:
        """Why so many unpenalised columns cannot be fitted, if they can't."""
        count = self.unpenalised(lam)
        contrasts = sum(block.study.contrasts() for block in self.blocks)
        if count > max(contrasts, 10):  # A few are simply reported as not estimable.
            problem = f"the data hold only {contrasts} independent comparisons"
        elif count > MAX_DENSE_COLUMNS:
            problem = f"the limit is {MAX_DENSE_COLUMNS}"
        else:
            return None
        return (
            f"{count} columns have no penalty, but {problem}. Use a penalty: lam=0.01 in fit, or "
            'lam="auto" in fit_path or fit_cv.'
        )

    def expand(self, solved: Floats, penalised: bool) -> Floats:
        """From the core's coefficients to the fit's, for each row of `solved`."""
        if self.group is None and len(self.order) == len(self.free):
            return solved
        rest = np.full(len(self.free), np.nan) if self.held is None else self.held
        coef = np.tile(
            np.where(self.unknown, np.nan, np.nan_to_num(rest)) if penalised else rest,
            (len(solved), 1),
        )
        coef[:, self.order] = solved
        return coef

    def _core_block(self, block: Block) -> tuple[_core.Study, float, Codes]:
        column = np.full(len(self.free), -1)
        column[block.coefficients] = block.columns
        study = block.study
        if self.held is not None:
            own = block.own(np.nan_to_num(self.held))
            moved, unmoved = study.linear(np.array([own, 0 * own]), self.threads)
            study = study.with_added_offset(moved - unmoved)
        return study, block.weight, column[self.order]

    def _groups(self) -> tuple[Codes, Floats, Floats]:
        """Where each group starts, its lasso weight, and each coefficient's ridge weight."""
        weight = self.weight[self.order]
        if self.group is None or not len(weight):
            return np.arange(len(weight) + 1), weight, weight
        group = self.group[self.order]
        start = np.flatnonzero(np.r_[True, group[1:] != group[:-1], True])
        squares = (self.weight**2 / np.maximum(self.sharing, 1))[self.order]
        return start, np.sqrt(np.add.reduceat(squares, start[:-1])), weight
