"""The default inference after borrowing: the target's own, with tails that lenders choose."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from klncc._borrowing.lacking import regress
from klncc._borrowing.way import Target, Way
from klncc._data.column import Floats
from klncc._inference.covariance import embed
from klncc._inference.intervals import Assistance
from klncc._inference.own_fit import OwnEstimate


def own_covariance(target: Target, own: OwnEstimate, coef: Floats) -> Floats:
    """By the fit's columns. NaN where the target's own estimate is not of what `coef` estimates."""
    study, cov = target.study, own.cov.copy()
    aliased = study.varies & ~own.known & ~np.isnan(coef[target.positions])
    if aliased.any() and own.known.any():
        # Some own estimates take in an aliased column, which the lender tells apart from them.
        slopes = regress(study, study.core, np.zeros(study.width), own.known, aliased)
        shares = np.abs(slopes) * study.largest_values[:, None] / study.largest_values[aliased]
        confounded = (shares > 1e-6).any(axis=1)
        cov[confounded] = cov[:, confounded] = np.nan
    return embed(cov, target.positions, len(coef))


def assistance(target: Target, own: OwnEstimate, ways: Sequence[Way]) -> Assistance:
    """Lenders count equally. Tuned weights would make the tails depend on the target's data."""
    width = target.study.width
    shifts, shared = [], []
    for lent in (lent for way in ways for lent in way.lent_estimates(own.known)):
        reduced = target.own.on(lent.columns).centred if lent.columns.any() else None
        if reduced is not None:
            known, slopes = reduced.known, _regression(own, reduced)
            shifts.append(slopes @ (lent.coef - reduced.coef)[known])
            shared.append(slopes @ reduced.cov[np.ix_(known, known)] @ slopes.T)
            if lent.influence is not None:
                # A score that is fitted to the target's rows shares some of their luck.
                moved = lent.influence().times(slopes @ np.eye(width)[known])
                shared[-1] -= own.influence.joined(moved).variance()[:width, width:]
    parts = (
        own.coef,
        np.mean(shifts or [np.zeros(width)], 0),
        np.mean(shared or [np.zeros((width, width))], 0),
    )
    return Assistance(*(embed(part, target.positions, len(target.columns.names)) for part in parts))


def _regression(own: OwnEstimate, reduced: OwnEstimate) -> Floats:
    """Of the own estimate's error on the reduced one's, as all columns × the reduced ones."""
    design, width = own.study.design, own.study.width
    if (own.known == reduced.known).all() or (design.units_stand_alone and not design.robust):
        return np.eye(width)[:, reduced.known]
    joint = own.influence.joined(reduced.influence.mapped(lambda m: m[reduced.known])).variance()
    unit = 1 / np.sqrt(joint.diagonal()[width:])
    inverse = np.linalg.pinv(joint[width:, width:] * np.outer(unit, unit), 1e-12, hermitian=True)
    return np.asarray(joint[:width, width:] * unit @ inverse * unit)
