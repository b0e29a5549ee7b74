"""Borrowing by KL divergence. All that a fit sees of it is the linear term κ X'(ξ̃ − ξ)."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from klncc import _core
from klncc._borrowing.external import ExternalTerm
from klncc._borrowing.way import Axis, Noise, Setting
from klncc._data.column import Floats
from klncc._inference.residuals import centred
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
        own, total = eta[self.index], sum(eta[k] for k in self.alike)
        return [1.0 if own == math.inf else own / (1 + total)]

    def add_to(self, problem: Problem, setting: Setting) -> Problem:
        term = self.target.spread_out(problem.blocks[0].weight * self._term, len(problem.free))
        return replace(problem, linear_terms=[*problem.linear_terms, term])

    def noise(self, problem: Problem, setting: Setting, coef: Floats) -> Noise:
        """The term cancels part of the target's own score, and brings in the model's error."""
        study, model, width = self.target.study, self.model, len(coef)
        weight = problem.blocks[0].weight * self.linear_weights(setting.eta)[0]
        carried = weight * self.target.spread_out(self._carried(np.eye(study.width)), width)
        if model.cov is None:
            return Noise(np.zeros((width, width)), -carried)
        x = centred(study, np.arange(study.width))
        moved = self._core.times_curvature(model.coef, np.r_[x[model.covered], model.omitted], None)
        slope = carried @ (x @ moved.T)
        return Noise(slope @ model.cov @ slope.T, -carried)

    @cached_property
    def _core(self) -> _core.Study:
        """At the external coefficients, its linear predictor is the external score."""
        core, extra = self.target.study.core, self.model.omitted_score
        return core if extra is None else core.with_added_offset(extra)

    @cached_property
    def _term(self) -> Floats:
        gradient = self._core.gradients(self.model.coef[None], self.target.study.threads)[0]
        return self._carried(gradient)

    def _carried(self, values: Floats) -> Floats:
        """Replace the adjusted columns' entries by what the others imply."""
        if self.lacking.adjusted.any():
            slopes = self.lacking.slopes(self.target.study, self.model.coef, self._core)
            values[self.lacking.adjusted] = slopes.T @ values
        return values
