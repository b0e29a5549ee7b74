"""Profile-likelihood intervals."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from klncc._core import Status
from klncc._data.column import Floats
from klncc._solver.problem import Problem, Solution

_LONGEST_REACH = 1e4  # a limit that would move a linear predictor further is infinite


def profile_limits(problem: Problem, tol: float, best: Solution, cov: Floats, z: float) -> Floats:
    """For each coefficient, where the deviance has risen by z² with the others refitted."""
    profile = _Profile(problem, tol, best, cov)
    limits = np.full((len(best.coef), 2), np.nan)
    for j in range(len(best.coef)):
        if not np.isnan(best.coef[j]):
            limits[j] = [best.coef[j] + s * profile.distance(j, s, z) for s in (-1, 1)]
    return limits


class _Profile:
    def __init__(self, problem: Problem, tol: float, best: Solution, cov: Floats) -> None:
        self._tol, self._best, self._cov = tol, best, cov
        self._problem = replace(problem, free=problem.free & ~np.isnan(best.coef))

    def distance(self, column: int, sign: int, z: float) -> float:
        """Newton's method on the root of the deviance, which is nearly linear, within a bracket."""
        unit, wald = (
            1 / self._problem.blocks[0].core.largest_values()[column],
            z * np.sqrt(self._cov.diagonal()[column]),
        )
        first = distance = min(wald, 8 * unit) if wald > 0 else 8 * unit
        inside, outside = 0.0, np.inf
        for _ in range(200):
            root, slope = self._root_deviance(column, sign * distance)
            if np.isnan(root):
                break
            inside, outside = (distance, outside) if root < z else (inside, distance)
            step = (z - root) / (sign * slope) if sign * slope > 0 else np.inf
            if abs(step) < 1e-5 * first or outside - inside < 1e-10 * first:
                return float(np.clip(distance + step, inside, outside))
            if inside > max(_LONGEST_REACH * unit, 1e3 * first):
                return np.inf
            useful = inside < distance + step < min(outside, 3 * distance)
            distance = distance + step if useful else min((inside + outside) / 2, 3 * distance)
        return np.nan

    def _root_deviance(self, column: int, move: float) -> tuple[float, float]:
        """With one coefficient held `move` from its estimate; and the derivative in `move`."""
        best, j = self._best, column
        held = np.full(len(best.coef), np.nan)
        held[j] = best.coef[j] + move
        problem = replace(self._problem, held=held, free=self._problem.free & np.isnan(held))
        # To first order, the others follow their regression on the one that is held.
        start = None if best.diverging else best.coef + move * self._cov[j] / self._cov[j, j]
        solution = problem.solve(self._tol, start)
        if solution.status == Status.NOT_CONVERGED:
            return np.nan, np.nan
        root = float(np.sqrt(max(2 * (best.loglik - solution.loglik), 0)))
        (block,) = problem.blocks
        coef = block.own(np.nan_to_num(solution.coef))
        return root, block.core.gradients(coef[None], problem.threads)[0, column] / max(root, 1e-9)
