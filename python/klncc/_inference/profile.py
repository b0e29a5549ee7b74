"""Profile-likelihood intervals."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from klncc._core import Status
from klncc._data.column import Codes, Floats
from klncc._solver.problem import Problem
from klncc._solver.solution import Solution
from klncc.errors import ConvergenceWarning, warn

# Under separation, a limit that would move a linear predictor further than this is infinite.
_LONGEST_MOVE = 1e4
_LONGEST_FIRST_MOVE = 8  # Wald's limit is the first guess, unless it moves one further than this
_MOST_STEPS = 200
# Steps with the estimate's own information, whose lengths are in standard errors.
_SHORTEST_STEP = 1e-8
_SLOWEST_RATE = 0.7  # a limit whose steps shrink no faster is left to the refits


def profile_limits(
    problem: Problem, tol: float, best: Solution, cov: Floats, z: float, firth: bool
) -> Floats:
    """For each coefficient, where the deviance has risen by z² with the others refitted.

    Firth's likelihood can have several maxima, and the values that pass may then form several
    intervals. The limits span them all.
    """
    limits = np.full((len(best.coef), 2), np.nan)
    known = np.flatnonzero(~np.isnan(best.coef))
    if best.converged and not firth:
        limits[known] = _all_at_once(problem, best, cov, known, z)
    if left := np.argwhere(np.isnan(limits[known])).tolist():
        profile = _Profile(problem, tol, best, cov)
        for k, side in left:
            j, sign = int(known[k]), 2 * side - 1
            limits[j, side] = best.coef[j] + sign * profile.distance(j, sign, z)
    return limits


def _all_at_once(problem: Problem, best: Solution, cov: Floats, known: Codes, z: float) -> Floats:
    """The limits of a concave likelihood that is nearly quadratic, and NaN for any others.

    At a limit the deviance has risen by z², and only that coefficient has a slope. As in Venzon and
    Moolgavkar's method, each step solves these equations for a quadratic model. Here all the models
    share the estimate's information, so a step costs one pass over the data for every 16 limits.
    """
    core, threads = problem.blocks[0].core, problem.threads
    cov = cov[np.ix_(known, known)]
    held, sign = np.repeat(np.arange(len(known)), 2), np.tile([-1.0, 1.0], len(known))
    coef = np.tile(np.nan_to_num(best.coef), (len(held), 1))
    gradient, rise = np.zeros((len(held), len(known))), np.zeros(len(held))
    limits, moving, last = np.full(len(held), np.nan), np.arange(len(held)), np.array(np.inf)
    while True:
        j, downhill = held[moving], gradient @ cov
        room = z * z - rise + (gradient * downhill).sum(axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            slope = sign[moving] * np.sqrt(room / cov[j, j])
            step = slope[:, None] * cov[j] - downhill
            gradient[np.arange(len(j)), j] -= slope
            length = np.sqrt(np.abs((gradient * step).sum(axis=1)))
        coef[np.ix_(moving, known)] += step
        done = length < _SHORTEST_STEP
        limits[moving[done]] = coef[moving[done], known[j[done]]]
        going = ~done & (length < _SLOWEST_RATE * last)
        if not going.any():
            return limits.reshape(-1, 2)
        moving, last = moving[going], length[going]
        gradient = core.gradients(coef[moving], threads)[:, known]
        rise = 2 * (core.losses(coef[moving], threads)[:, 0] + best.loglik)


class _Profile:
    def __init__(self, problem: Problem, tol: float, best: Solution, cov: Floats) -> None:
        self._tol, self._best, self._cov = tol, best, cov
        self._problem = problem = replace(problem, free=problem.free & ~np.isnan(best.coef))
        self._largest_values = problem.blocks[0].core.summaries()[1]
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
