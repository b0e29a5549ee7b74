"""The target's columns that a lender lacks, and what its other columns say of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from klncc import _core
from klncc._borrowing.way import Setting, Target, Way
from klncc._data.column import Floats, Mask
from klncc._design.study import Study
from klncc._inference.influence import Influence
from klncc._inference.own_fit import OwnEstimate
from klncc._solver.problem import MAX_DENSE_COLUMNS
from klncc._solver.solution import Solution
from klncc.errors import DataError

Absent: TypeAlias = Literal["auto", "adjust", "zero"]
Rule: TypeAlias = Literal["adjust", "zero", "adjust unpenalised"]

# With fewer, zeros predict better in a penalised fit, and the adjusted objective can be unbounded.
EVENTS_PER_COLUMN = 5
_MINOR = 0.1  # the share of a lender's largest effect below which a column explains little


def settle_rule(absent: Absent, study: Study, penalised: bool) -> Rule:
    if absent != "auto":
        return absent
    scarce = study.design.events < EVENTS_PER_COLUMN * study.width
    return "adjust unpenalised" if penalised and scarce else "adjust"


class Lacking(NamedTuple):
    """Masks over the target's columns."""

    columns: Mask  # they vary in the target, and the lender lacks them
    adjusted: Mask  # those of them that are not read as having no effect
    regressors: Mask  # the lender's columns from which those are predicted

    @staticmethod
    def of(target: Target, has: Mask, rule: Rule, coef: Floats | float = 0.0) -> Lacking:
        """`coef` are the lender's coefficients, if it has any."""
        study = target.study
        lacks = ~has & study.varies
        if rule != "adjust unpenalised":
            return Lacking(lacks, lacks & (rule == "adjust"), has)
        unpenalised = target.penalty.factor[target.positions] == 0
        # A regression on many columns is noise, through which a penalty would reach the new ones.
        size, most = (
            np.abs(coef) * np.sqrt(study.variances),
            study.design.events // EVENTS_PER_COLUMN,
        )
        regressors = has & (has.sum() <= most)
        if size.any():
            regressors = size > max(np.sort(size)[-most - 1], _MINOR * size.max())
        return Lacking(lacks, lacks & unpenalised, regressors | (has & unpenalised))

    def linearised(self, target: Target, otherwise: Floats) -> Linearisation:
        """At the target's own fit or, if it has none, at the coefficients `otherwise`."""
        study, fits = (
            target.study,
            [target.own.on(self.regressors | m) for m in (self.adjusted, False)],
        )
        firth = not all(fit.ordinary and fit.ordinary.converged for fit in fits)
        own, reduced = (fit.firth if firth else fit.finite for fit in fits)
        at = otherwise if own is None else np.nan_to_num(own.coef)
        slopes = regress(study, study.core, at, self.regressors, self.adjusted)
        return Linearisation(self, slopes, (own, reduced) if own and reduced else None)

    def describe(self, target: Target) -> str:
        readings = {
            'absent="adjust" reads it as a reduced model': self.adjusted,
            'absent="zero" reads that as no effect': self.columns & ~self.adjusted,
        }
        return "".join(f". It lacks {target.named(m)}: {s}" for s, m in readings.items() if m.any())


class Linearisation(NamedTuple):
    """A reduced model's coefficients as β_o + Bβ_m − c.

    B carries the confounding by the adjusted columns. The shift c is what is left, the attenuation
    that comes of leaving a predictor out of a Cox or logistic model. The target measures both.
    """

    lacking: Lacking
    slopes: Floats  # B, as all the target's columns × the adjusted ones
    fits: tuple[OwnEstimate, OwnEstimate] | None  # with the adjusted columns, and without

    @property
    def shift(self) -> Floats:
        if self.fits is None:
            return np.zeros(len(self.slopes))
        own, reduced = (np.nan_to_num(fit.coef) for fit in self.fits)
        return self._kept(self._implied(own) - reduced)

    @property
    def influence(self) -> Influence | None:
        """Each row's part of the error in `shift`."""
        if self.fits is None:
            return None
        own, reduced = (fit.influence for fit in self.fits)
        return (own.mapped(self._implied) - reduced).mapped(self._kept)

    def _implied(self, own: Floats) -> Floats:
        return own + self.slopes @ own[self.lacking.adjusted]

    def _kept(self, shift: Floats) -> Floats:
        return np.asarray((shift.T * self.lacking.regressors).T)


def mark_separation(ways: Sequence[Way], setting: Setting, solution: Solution) -> Solution:
    """Without a penalty, a column that separates the target stays separated if no lender has it.

    Its slopes on a lender's columns can give the objective a minimum, but only by chance.
    """
    lacks = [way.adjusted for way in ways if way.lends(setting)]
    if setting.lam or not solution.converged or not lacks or not np.all(lacks, axis=0).any():
        return solution
    target = ways[0].target
    alone = target.own.on(np.asarray(np.all(lacks, axis=0))).ordinary
    if alone is None or alone.status != _core.Status.SEPARATED:
        return solution
    diverging = target.positions[list(alone.diverging)].tolist()
    return solution._replace(status=alone.status, diverging=diverging)


def regress(study: Study, core: _core.Study, coef: Floats, has: Mask, lacks: Mask) -> Floats:
    """B = H[o,o]⁺ H[o,m], with zero rows for the other columns. H is `core`'s, at `coef`."""
    count, columns = int(has.sum()), np.r_[np.flatnonzero(has), np.flatnonzero(lacks)]
    if len(columns) > MAX_DENSE_COLUMNS:
        raise DataError(
            f'absent="adjust" takes at most {MAX_DENSE_COLUMNS} columns, not {len(columns)}. '
            'Pass absent="zero", with a penalty such as lam=0.01.'
        )
    hessian = core.information(coef, columns, study.threads)
    # Scaled by the columns' spread, the cut-off for a zero eigenvalue is free of their units.
    unit = 1 / np.where(study.varies[has], study.largest_values[has], np.inf)[:, None]
    inverse = np.linalg.pinv(hessian[:count, :count] * unit * unit.T, 1e-13, hermitian=True)
    slopes = np.zeros((study.width, len(columns) - count))
    slopes[has] = unit * (inverse @ (unit * hessian[:count, count:]))
    return slopes
