"""The target's columns that a lender lacks, and what its other columns say of them."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from klncc import _core
from klncc._borrowing.way import Target
from klncc._data.column import Floats, Mask
from klncc._design.study import Study
from klncc._solver.problem import MAX_DENSE_COLUMNS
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

    def slopes(self, study: Study, coef: Floats, core: _core.Study | None = None) -> Floats:
        """B = H[o,o]⁺ H[o,m], as all columns × the adjusted ones. H is `core`'s, at `coef`."""
        has, columns = self.regressors, np.flatnonzero(self.regressors)
        count, columns = len(columns), np.r_[columns, np.flatnonzero(self.adjusted)]
        if len(columns) > MAX_DENSE_COLUMNS:
            raise DataError(
                f'absent="adjust" takes at most {MAX_DENSE_COLUMNS} columns, not {len(columns)}. '
                'Pass absent="zero", with a penalty such as lam=0.01.'
            )
        hessian = (core or study.core).information(coef, columns, study.threads)
        # Scaled by the columns' spread, the cut-off for a zero eigenvalue is free of their units.
        unit = 1 / np.where(study.varies[has], study.largest_values[has], np.inf)[:, None]
        inverse = np.linalg.pinv(hessian[:count, :count] * unit * unit.T, 1e-13, hermitian=True)
        slopes = np.zeros((study.width, len(columns) - count))
        slopes[has] = unit * (inverse @ (unit * hessian[:count, count:]))
        return slopes

    def describe(self, target: Target) -> str:
        readings = {
            'absent="adjust" reads it as a reduced model': self.adjusted,
            'absent="zero" reads that as no effect': self.columns & ~self.adjusted,
        }
        return "".join(f". It lacks {target.named(m)}: {s}" for s, m in readings.items() if m.any())
