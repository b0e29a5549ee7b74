"""Parameter transfer: a quadratic prior ½η‖S(β − β̃)‖², which the core sees as least squares."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import scipy

from klncc import _core
from klncc._borrowing.external import ExternalTerm
from klncc._borrowing.lacking import Linearisation
from klncc._borrowing.way import Axis, Noise, Setting
from klncc._data.column import Floats, Mask, listing
from klncc._solver.problem import Block, Problem
from klncc._storage import stored
from klncc.errors import DataError

MAX_ETA = 1e9  # A stronger prior on some coefficients would leave the others too few digits.


class QuadraticPrior(ExternalTerm):
    needs_coefficients = True
    largest_finite = 1e12
    least_power: ClassVar[int]  # of 2, in the automatic grid

    @abstractmethod
    def _whitener(self, problem: Problem) -> scipy.sparse.csc_array[np.float64]:
        """S, over the columns that have a prior."""

    @property
    def auto_weights(self) -> Axis:
        """η must be finite if the prior may have to adjust for lacking columns."""
        finite = (0.0, *(2.0**k for k in range(self.least_power, 7)))
        return (*finite, math.inf) if self.rule == "zero" or self.model.covered.all() else finite

    def check(self, weights: Axis, has_sources: bool) -> None:
        model, intro = self.model, f"method={self.method!r} pulls the model's own coefficients"
        if model.recoded_terms:
            raise DataError(
                f"{intro}, but the external fit has {listing(model.recoded_terms)} in a coding "
                "that this model lacks. Give both the same knots, centres and reference levels, "
                'or use method="kl".'
            )
        if model.omitted_names:
            raise DataError(
                f"{intro}, and {model.omitted_names[0]!r} is not one of them. Add it to the "
                'formula, or use method="kl".'
            )
        left_to_data = has_sources or not model.covered.all()
        if left_to_data and any(MAX_ETA < eta < math.inf for eta in weights):
            raise DataError(
                f"With method={self.method!r}, eta must be infinite or at most {MAX_ETA:g}."
            )

    def add_to(self, problem: Problem, setting: Setting) -> Problem:
        eta, free = setting.eta[self.index], problem.free.copy()
        if eta == 0 or not self._with_prior.any():
            return problem
        if eta < math.inf:
            block = self._block(problem, eta)
            free[block.coefficients] = True
            if problem.held is not None:
                free &= np.isnan(problem.held)
            return replace(problem, blocks=[*problem.blocks, block], free=free)
        if self.lacking.adjusted.any():
            raise DataError(
                f"eta must be finite for {self.model.label}, which lacks some columns and lends "
                f"by method={self.method!r}. Use a large eta, such as 1e6."
            )
        held = np.full(len(free), np.nan)
        held[self.target.positions[self._with_prior]] = self.model.coef[self._with_prior]
        return replace(problem, held=held, free=free & np.isnan(held))

    def noise(self, problem: Problem, setting: Setting, coef: Floats) -> Noise:
        """The prior's gradient moves with its centre as it does with the coefficients."""
        eta, slope = setting.eta[self.index], np.zeros((len(coef), self._with_prior.sum()))
        if not eta or not slope.size:
            return Noise(0.0)
        block = self._block(problem, eta)
        curvature = block.core.information(np.zeros(len(block.columns)), block.columns, 1)
        slope[block.coefficients] = eta * curvature[:, : slope.shape[1]]
        variance = 0.0 if self.model.cov is None else slope @ self._cov @ slope.T
        moves = self._linearised.influence if self.lacking.adjusted.any() else None
        return Noise(variance, by_row=moves and moves.mapped(lambda m: slope @ m[self._with_prior]))

    @property
    def _with_prior(self) -> Mask:
        return self.model.covered & self.informed

    @property
    def _cov(self) -> Floats:
        kept = self._with_prior[self.model.covered]
        return np.asarray(self.model.cov)[np.ix_(kept, kept)]

    @cached_property
    def _linearised(self) -> Linearisation:
        return self.lacking.linearised(self.target, self.model.coef)

    def _block(self, problem: Problem, eta: float) -> Block:
        """Its columns are those with a prior, and then the adjusted ones."""
        rows, positions = self._whitener(problem), self.target.positions
        goal = np.asarray(rows @ self.model.coef[self._with_prior])
        if self.lacking.adjusted.any():
            goal += rows @ self._linearised.shift[self._with_prior]
            implied = scipy.sparse.csc_array(rows @ self._linearised.slopes[self._with_prior])
            rows = scipy.sparse.csc_array(scipy.sparse.hstack([rows, implied], format="csc"))
        core = _core.Study.least_squares(rows.indptr, rows.indices, rows.data, goal)
        coefficients = np.r_[positions[self._with_prior], positions[self.lacking.adjusted]]
        return Block(core, eta, coefficients, np.arange(len(coefficients)))


@stored("l2")
class Ridge(QuadraticPrior):
    method = "l2"
    least_power = -10

    def _whitener(self, problem: Problem) -> scipy.sparse.csc_array[np.float64]:
        return scipy.sparse.csc_array(
            scipy.sparse.diags(problem.scale[self.target.positions[self._with_prior]])
        )


@stored("mahalanobis")
class Mahalanobis(QuadraticPrior):
    method = "mahalanobis"
    needs_cov = True
    least_power = -8

    def _whitener(self, problem: Problem) -> scipy.sparse.csc_array[np.float64]:
        try:
            root = np.linalg.cholesky(self._cov)
        except np.linalg.LinAlgError:
            raise DataError('method="mahalanobis" needs a cov that is not singular.') from None
        return scipy.sparse.csc_array(np.linalg.inv(root) / np.sqrt(problem.size))
