"""Borrowing by KL divergence. All that a fit sees of it is the linear term κ X'(ξ̃ − ξ)."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from klncc._borrowing.external import ExternalTerm
from klncc._borrowing.lacking import regress
from klncc._borrowing.way import Axis, Noise, Setting
from klncc._data.column import Floats
from klncc._inference.own_fit import OwnFit
from klncc._solver.problem import Problem
from klncc._storage import stored


@stored("kl")
class KL(ExternalTerm):
    method = "kl"
    weight_is_linear = True

    @property
    def auto_weights(self) -> Axis:
        # A coarser start than 1/64 does harm when the external model is bad.
        return (0.0, *(2.0**k for k in range(-6, 7)), math.inf)

    @property
    def may_be_unbounded(self) -> bool:
        return bool(self.lacking.adjusted.any())

    def linear_weights(self, eta: Axis) -> list[float]:
        """κ = η/(1 + Σ η), over the models that lend by KL."""
        own, total = eta[self.index], sum([eta[k] for k in self.alike])
        return [1.0 if own == math.inf else own / (1 + total)]

    def add_to(self, problem: Problem, setting: Setting) -> Problem:
        term = self.target.spread_out(problem.blocks[0].weight * self._term, len(problem.free))
        return replace(problem, linear_terms=[*problem.linear_terms, term])

    def noise(self, problem: Problem, setting: Setting, coef: Floats) -> Noise:
        """The term cancels part of the target's own score, and brings in the model's error."""
        study, model, width = self.target.study, self.model, len(coef)
        weight = problem.blocks[0].weight * self.linear_weights(setting.eta)[0]
        carried = weight * self.target.spread_out(self._carried(np.eye(study.width)), width)
        noise = Noise(0.0, -carried)
        if model.cov is not None:
            slope = carried @ self.slope
            noise = noise._replace(variance=slope @ model.cov @ slope.T)
        if weight and self.lacking.adjusted.any() and (reduced := self._reduced_fit.finite):
            noise = Noise(noise.variance, by_row=reduced.scores.times(-carried))
        return noise

    @property
    def _reduced_fit(self) -> OwnFit:
        """The target on the model's columns, with the rest of its score as an offset."""
        own, study, offset = self.target.own, self.target.study, self.model.omitted_score
        if offset is not None:
            own = OwnFit(study.on_columns(study.matrix(), offset), own.tol)
        return own.on(self.model.covered)

    @cached_property
    def _term(self) -> Floats:
        return self._carried(self.gradient)

    def _carried(self, values: Floats) -> Floats:
        """Replace the adjusted columns' entries by what the others imply."""
        _, adjusted, regressors = self.lacking
        if adjusted.any():
            slopes = regress(self.target.study, self.core, self.model.coef, regressors, adjusted)
            values[adjusted] = slopes.T @ values
        return values
