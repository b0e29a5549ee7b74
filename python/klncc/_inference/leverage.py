"""Each row's share of a cohort's information."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from klncc._core import invert
from klncc._data.column import Floats
from klncc._design.cohort import CohortDesign
from klncc._design.study import Study
from klncc._inference.residuals import centred
from klncc._solver.solution import Solution


def leverage(study: Study, design: CohortDesign, solution: Solution) -> Floats:
    """w exp(lp) Σ (x − x̄)' H⁻¹ (x − x̄) dΛ over the time at risk, which adds up to the columns."""
    design, coef = replace(design, ties="breslow"), np.nan_to_num(solution.coef)
    study = Study(study.matrix(), design, study.coding)
    columns = np.setdiff1d(np.flatnonzero(~np.isnan(solution.coef)), solution.diverging).astype(int)
    linear = study.core.linear(coef[None], study.threads)[0]
    x, inverse = centred(study, columns), invert(study.information(coef, columns))
    steps = design.baseline_steps(study.core, linear := linear - linear.max(), x)
    squares = (steps.means * (inverse @ steps.means)).sum(axis=0)
    moments = np.vstack([np.ones(len(squares)), squares, steps.means]) * steps.hazard
    sums = design.sum_while_at_risk(steps, moments)
    spread = (inverse @ x * (x * sums[0] - 2 * sums[2:])).sum(axis=0) + sums[1]
    return np.asarray(np.nan_to_num(design.row_weights * np.exp(linear) * spread))
