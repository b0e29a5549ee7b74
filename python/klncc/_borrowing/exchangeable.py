"""The covariance of a borrowed fit, if the lenders' populations have the target's coefficients."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from klncc._borrowing.way import Setting, Target, Way
from klncc._core import invert
from klncc._data.column import Floats
from klncc._inference.covariance import embed, has_enough_units, score_covariance
from klncc._inference.influence import Influence
from klncc._inference.residuals import Scores
from klncc._solver.problem import Problem


def exchangeable_covariance(
    target: Target, ways: Sequence[Way], problem: Problem, setting: Setting, coef: Floats
) -> Floats:
    """The sandwich for the estimating equation, with each lender's error carried through."""
    known, coef = np.flatnonzero(problem.free & ~np.isnan(coef)), np.nan_to_num(coef)
    bread = np.zeros((len(coef), len(coef)))
    for block in problem.blocks:
        information = block.core.information(block.own(coef), block.columns, problem.threads)
        bread[np.ix_(block.coefficients, block.coefficients)] += block.weight * information
    study, noises = target.study, [way.noise(problem, setting, coef) for way in ways]
    on_score = target.spread_out(problem.blocks[0].weight * np.eye(study.width), len(coef))
    on_score += sum(noise.on_score for noise in noises)
    at, columns = coef[target.positions], np.arange(study.width)
    if by_row := [noise.by_row for noise in noises if noise.by_row is not None]:
        # A reduced model is not the true one, so its score has no variance but the empirical one.
        own = target.own.finite
        scores = (
            own.scores
            if own and own.known[study.varies].all()
            else Influence.of(Scores(study, at, columns))
        )
        meat = sum(by_row, scores.times(on_score)).variance()
        meat *= 1 if has_enough_units(study.design, study.width) else np.nan
    else:
        meat = on_score @ score_covariance(study, at, columns) @ on_score.T
    meat += sum(noise.variance for noise in noises)
    inverse = invert(bread[np.ix_(known, known)])
    return embed(inverse @ meat[np.ix_(known, known)] @ inverse, known, len(coef))
