"""Profile-likelihood intervals."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from klncc._core import Status
from klncc._data.column import Floats
from klncc._solver.problem import Problem, Solution
from klncc.errors import ConvergenceWarning, warn

# Under separation, a limit that would move a linear predictor further than this is infinite.
_LONGEST_MOVE = 1e4
_LONGEST_FIRST_MOVE = 8  # Wald's limit is the first guess, unless it moves one further than this
_MOST_STEPS = 200


def profile_limits(problem: Problem, tol: float, best: Solution, cov: Floats, z: float) -> Floats:
    """For each coefficient, where the deviance has risen by z² with the others refitted.

    Firth's likelihood can have several maxima, and the values that pass may then form several
    intervals. The limits span them all.
    """
    profile = _Profile(problem, tol, best, cov)
    limits = np.full((len(best.coef), 2), np.nan)
    for j in range(len(best.coef)):
        if not np.isnan(best.coef[j]):
            limits[j] = [best.coef[j] + s * profile.distance(j, s, z) for s in (-1, 1)]
    return limits


class _Profile:
    def __init__(self, problem: Problem, tol: float, best: Solution, cov: Floats) -> None:
        self._tol, self._best, self._cov = tol, best, cov
        self._problem = problem = replace(problem, free=problem.free & ~np.isnan(best.coef))
        self._largest_values = problem.blocks[0].core.largest_values()
        self._maxima = [(best.coef, best.loglik)]
        for free, loglik in problem.core.other_optima(tol, problem.threads):
            coef = best.coef.copy()
            coef[problem.order] = free
            self._maxima.append((coef, loglik))

    def distance(self, j: int, sign: int, z: float) -> float:
        """Newton's method on the root of the deviance, which is nearly linear, within a bracket."""
        best = self._best
        unit, wald = 1 / self._largest_values[j], z * np.sqrt(self._cov[j, j])
        first = min(wald if wald > 0 else np.inf, _LONGEST_FIRST_MOVE * unit)
        # Past the furthest maximum that passes, the profile crosses the limit only once.
        passing = [coef for coef, loglik in self._maxima if 2 * (best.loglik - loglik) < z * z]
        passed = max(passing, key=lambda coef: sign * coef[j])
        low, high = sign * (passed[j] - best.coef[j]), np.inf
        distance = low + first
        # The others follow their regression on the one that is held, and later their last move.
        trend = None if best.diverging else self._cov[j] / self._cov[j, j]
        for _ in range(_MOST_STEPS):
            move = sign * (distance - low)
            start = None if trend is None else passed + move * trend
            solution = self._refit(j, best.coef[j] + sign * distance, start)
            if solution.status == Status.NOT_CONVERGED:
                distance = (low + distance) / 2  # A shorter move has a better start.
                continue
            root = float(np.sqrt(max(2 * (best.loglik - solution.loglik), 0)))
            if root < z:
                trend = None if trend is None or not move else (solution.coef - passed) / move
                low, passed = distance, solution.coef
            else:
                high = distance
            # A refit that is no worse than the estimate gives no slope to follow.
            slope = sign * self._gradient(solution, j) / root if root else 0.0
            step = (z - root) / slope if slope > 0 else np.inf
            if (slope > 0 and abs(z - root) < 1e-5 * z) or high - low < 1e-10 * distance:
                return float(np.clip(distance + step, low, high))
            if best.diverging and low > _LONGEST_MOVE * unit:
                return np.inf
            useful = low < distance + step < min(high, 3 * distance)
            distance = distance + step if useful else min((low + high) / 2, 3 * distance)
        warn('A profile limit did not converge, and is NaN. Use method="wald".', ConvergenceWarning)
        return np.nan

    def _refit(self, j: int, value: float, start: Floats | None) -> Solution:
        """The best fit with coefficient j held at `value`."""
        held = np.full(len(self._best.coef), np.nan)
        held[j] = value
        problem = replace(self._problem, held=held, free=self._problem.free & np.isnan(held))
        return problem.solve(self._tol, start)

    def _gradient(self, solution: Solution, j: int) -> float:
        (block,) = self._problem.blocks
        coef = block.own(np.nan_to_num(solution.coef))
        return float(block.core.gradients(coef[None], self._problem.threads)[0, j])
