"""The core's problem for one weighting of the data, and the way back to the fit's coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from klncc import _core
from klncc._data.column import Array, Codes, Floats, Mask
from klncc._design.alignment import Aligned, in_place
from klncc._design.threads import thread_count
from klncc._solver.penalty import Penalty
from klncc._solver.solution import Solution, Solutions

MAX_DENSE_COLUMNS = 5000  # of a matrix with a row and a column for each
_FEW_COLUMNS = 10  # so many without information are reported as not estimable, and not refused


class Limits(NamedTuple):
    """When a path should end early."""

    saturation: bool = False
    most_active: int = -1  # penalised groups; −1 for any number


NO_LIMITS = Limits()


class Block(NamedTuple):
    """A weighted likelihood. Coefficient `coefficients[i]` multiplies its column `columns[i]`."""

    core: _core.Study
    weight: float
    coefficients: Codes
    columns: Codes

    @staticmethod
    def of(aligned: Aligned, weight: float) -> Block:
        return Block(aligned.study.core, weight, aligned.positions, in_place(aligned.study.width))

    def own(self, coef: Floats) -> Floats:
        """The coefficient of each of the block's columns."""
        width = len(self.core.summaries()[0])
        return np.bincount(self.columns, coef[self.coefficients], width).astype(np.float64)


@dataclass(eq=False)
class Problem:
    """Minimise the blocks' losses, less the linear terms, plus a penalty.

    Arrays have an entry for every coefficient. Those that are not `free` stay at `held`.
    """

    blocks: Sequence[Block]  # the target's first
    scale: Floats  # σ
    weight: Floats  # v Γ²
    group: Codes | None
    free: Mask
    entries: int  # of all the matrices
    size: float  # N
    linear_terms: Sequence[Floats] = ()  # each point of a path weighs them anew
    held: Floats | None = None  # NaN where a coefficient is neither free nor held
    sharing: Codes | int = 1  # how many coefficients share a column, and count as one in a group
    unknown: Mask | bool = False  # those that stay NaN even in a penalised fit
    order: Codes = field(init=False)  # the free coefficients as the core has them

    def __post_init__(self) -> None:
        self.order = self.free.nonzero()[0]
        self._is_whole = self.group is None and len(self.order) == len(self.free)
        if self.group is not None:
            # An unpenalised coefficient stands alone, and groups must be consecutive.
            key = np.where(self.weight > 0, self.group, -1)[self.order]
            self.order = self.order[np.argsort(key, kind="stable")]

    @staticmethod
    def of(target: Aligned, penalty: Penalty) -> Problem:
        """One study's loss, divided by its size."""
        (study, positions), width = target, len(penalty.factor)
        size, free, scale = study.design.size, study.varies, study.scales
        if positions is not in_place(width):
            free, scale = np.zeros(width, bool), np.ones(width)
            free[positions], scale[positions] = study.varies, study.scales
        if not penalty.standardize:
            scale = np.ones(width)
        weight = penalty.factor if np.count_nonzero(free) == width else penalty.factor * free
        blocks = [Block.of(target, 1 / size)]
        return Problem(blocks, scale, weight, penalty.group, free, study.entries, size)

    @property
    def threads(self) -> int:
        return thread_count(self.entries)

    @cached_property
    def core(self) -> _core.Problem:
        return _core.Problem(
            [self._core_block(block) for block in self.blocks],
            self._for_core(self.scale),
            [self._for_core(term) for term in self.linear_terms],
            *self._groups(),
        )

    def unpenalised(self, lam: float) -> int:
        """How many coefficients escape the penalty."""
        return (
            len(self.order) if lam == 0 else int(np.count_nonzero(self._for_core(self.weight) == 0))
        )

    def refusal(self, lam: float) -> str | None:
        """Why so many unpenalised columns cannot be fitted, if they can't."""
        if (count := self.unpenalised(lam)) <= _FEW_COLUMNS:
            return None
        contrasts = sum(block.core.contrasts() for block in self.blocks)
        if count > contrasts:
            reason = f"the data hold only {contrasts} independent comparisons"
        elif count > MAX_DENSE_COLUMNS:
            reason = f"the limit is {MAX_DENSE_COLUMNS}"
        else:
            return None
        return (
            f"{count} columns have no penalty, but {reason}. Use a penalty: lam=0.01 in fit, or "
            'lam="auto" in fit_path or fit_cv.'
        )

    def solve_path(
        self,
        points: list[list[float]],
        tol: float,
        start: Floats | None = None,
        limits: Limits = NO_LIMITS,
    ) -> tuple[Solutions, bool]:
        """A point is the lasso's and ridge's strengths, then the weights of the linear terms.

        Also returns whether `limits` ended the path.
        """
        start = None if start is None else self._for_core(np.where(np.isnan(start), 0, start))
        solved, status, kkt, loglik, diverging, ended = self.core.solve(
            points, tol, *limits, start, thread_count(self.entries)
        )
        coef = self._expand(solved, penalised=points[0][0] + points[0][1] > 0)
        if any(diverging):
            diverging = tuple(self.order[list(places)].tolist() or () for places in diverging)
        return Solutions(coef, status, kkt, loglik, diverging), ended

    def solve(self, tol: float, start: Floats | None = None) -> Solution:
        """With no penalty, and every linear term at full weight."""
        return self.solve_path([[0.0, 0.0] + [1.0] * len(self.linear_terms)], tol, start)[0][0]

    def _for_core(self, values: Array) -> Array:
        return values if self._is_whole else values[self.order]

    def _expand(self, solved: Floats, penalised: bool) -> Floats:
        """From the core's coefficients to the fit's, for each row of `solved`."""
        if self._is_whole:
            return solved
        rest = np.full(len(self.free), np.nan) if self.held is None else self.held
        if penalised:
            rest = np.where(self.unknown, np.nan, np.nan_to_num(rest))
        coef = np.tile(rest, (len(solved), 1))
        coef[:, self.order] = solved
        return coef

    def _core_block(self, block: Block) -> tuple[_core.Study, float, Codes]:
        core, column = block.core, block.columns
        if block.coefficients is not in_place(len(self.free)):
            column = np.full(len(self.free), -1)
            column[block.coefficients] = block.columns
        if self.held is not None:
            own = block.own(np.nan_to_num(self.held))
            moved, unmoved = core.linear(np.array([own, 0 * own]), self.threads)
            core = core.with_added_offset(moved - unmoved)
        return core, block.weight, self._for_core(column)

    def _groups(self) -> tuple[Codes, Floats, Floats]:
        """Where each group starts, its lasso weight, and each coefficient's ridge weight."""
        weight = self._for_core(self.weight)
        if self.group is None or not len(weight):
            return in_place(len(weight) + 1), weight, weight
        group = np.where(weight > 0, self.group[self.order], -1 - self.order)
        start = np.flatnonzero(np.r_[True, group[1:] != group[:-1], True])
        squares = (self.weight**2 / np.maximum(self.sharing, 1))[self.order]
        return start, np.sqrt(np.add.reduceat(squares, start[:-1])), weight
