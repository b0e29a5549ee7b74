"""The two covariances that allow for borrowing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from klncc._borrowing.lacking import Lacking
from klncc._borrowing.way import Setting, Target, Way
from klncc._data.column import Floats
from klncc._inference.covariance import embed, invert, score_covariance
from klncc._solver.problem import Problem

CovType: TypeAlias = Literal["bias-aware", "exchangeable"]


def bias_aware_covariance(target: Target, coef: Floats) -> Floats | None:
    """V₀ + dd', which counts the whole move away from the target's own fit as possible bias."""
    own, study = target.own.finite, target.study
    if own is None:
        return None
    move, estimated = coef[target.positions] - own.coef, ~np.isnan(own.coef)
    aliased = study.varies & ~estimated & ~np.isnan(coef[target.positions])
    if aliased.any() and estimated.any():
        # Some own estimates take in an aliased column, which the lender tells apart from them.
        slopes = Lacking(aliased, aliased, estimated).slopes(study, np.zeros(study.width))
        shares = np.abs(slopes) * study.largest_values[:, None] / study.largest_values[aliased]
        move[(shares > 1e-6).any(axis=1)] = np.nan
    return embed(own.cov + move[:, None] * move, target.positions, len(coef))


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
    score = score_covariance(study, coef[target.positions], np.arange(study.width))
    meat = on_score @ score @ on_score.T + sum(noise.variance for noise in noises)
    inverse = invert(bread[np.ix_(known, known)])
    return embed(inverse @ meat[np.ix_(known, known)] @ inverse, known, len(coef))
