"""One adjusted test for each of many markers. The core fits most, and the solver the rest."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from scipy.special import erfc

from klncc import _core
from klncc._core import Status
from klncc._data.column import Array, Codes, Floats
from klncc._data.markers import Markers, read_block
from klncc._data.output import new_table
from klncc._design.study import Study
from klncc._fitting.parallel import Runner
from klncc._inference.covariance import ordinary_covariance
from klncc._inference.own_fit import OwnFit
from klncc._inference.residuals import score_residuals
from klncc._solver.solution import Solution
from klncc.errors import DataError

Test: TypeAlias = Literal["lr", "wald", "score"]  # in the order of the core's ScanTest

# The first two are numbered as in the core's ScanStatus. Its third is a marker left for the solver.
STATUSES = (
    "ok",
    "constant",
    "collinear",
    "separated",
    "out of range",
    "too few clusters",
    "not converged",
)
_LEFT_FOR_SOLVER = 2
_STATUS_TYPE = pd.CategoricalDtype(pd.Index(STATUSES))

_TOL = 1e-8
_LOST = 1e-6  # of its information, less than which is left to a direction that runs to infinity
_DEPENDENT = 1e-11  # of its information, less than which is left to a collinear marker


class NullFit(NamedTuple):
    """The model without a marker. It is all that a parallel task is sent, beside its block."""

    study: Study
    coef: Floats
    directions: Floats
    ray: Floats  # the part of `coef` that separation sends to infinity; or empty

    @staticmethod
    def of(study: Study, solution: Solution) -> NullFit:
        """The directions span what can be estimated, and their information is the identity.

        Under separation, the rows that are told apart have dropped out of the likelihood, and the
        directions that did it have nothing more to say. The fit goes on along those, so that
        few markers' effects can bring the rows back.
        """
        known, coef = np.flatnonzero(~np.isnan(solution.coef)), np.nan_to_num(solution.coef)
        directions, ray = np.zeros((len(known), study.width)), np.zeros(0)
        if len(known):
            information = study.information(coef, known)
            separated = solution.status == Status.SEPARATED
            full = (
                study.information(0 * coef, known) if separated else np.diag(information.diagonal())
            )
            values, vectors = eigh(information, full)
            kept = values > (_LOST if separated else 0)
            directions = directions[kept]
            directions[:, known] = (vectors[:, kept] / np.sqrt(values[kept])).T
            if not kept.all():
                ray, lost = np.zeros(study.width), vectors[:, ~kept]
                ray[known] = lost @ (lost.T @ full @ coef[known])
                further = coef + ray / 2
                coef = further if study.loglik(further) >= study.loglik(coef) else coef
        return NullFit(study, coef, directions, ray)


class Found(NamedTuple):
    """What the solver finds for one marker."""

    status: str
    estimate: float = np.nan
    variance: float = np.nan
    statistic: float = np.nan


def scan(study: Study, markers: Markers, test: Test, per_sd: bool, runner: Runner) -> pd.DataFrame:
    null = _fit_null(study)
    # With robust errors the likelihood ratio has no known distribution.
    test = "wald" if test == "lr" and study.design.robust else test
    tasks = ((null, block, markers.rows, test, per_sd) for block in markers.blocks())
    parts = runner.map(_scan_block, tasks, len(markers.starts))
    estimate, se, statistic, rows, status = map(np.concatenate, zip(*parts, strict=True))
    p_value = erfc(np.sqrt(statistic / 2))
    columns = {
        "estimate": estimate,
        "se": se,
        "statistic": statistic,
        "p_value": p_value,
        "q_value": q_values(p_value),
        "rows": rows,
        "status": pd.Categorical.from_codes(status, dtype=_STATUS_TYPE),
    }
    table = new_table(columns, markers.labels.set_names("marker"))
    table.attrs = {"test": test, "effect": study.design.effect, "per_sd": per_sd}
    return table


def q_values(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's, among the p-values that are not NaN."""
    tested = np.flatnonzero(~np.isnan(p_values))
    falling = tested[np.argsort(p_values[tested])[::-1]]
    q, bounds = p_values.copy(), p_values[falling]
    bounds *= len(tested) / np.arange(len(tested), 0, -1.0)
    q[falling] = np.minimum.accumulate(bounds, out=bounds)
    return q


def _fit_null(study: Study) -> NullFit:
    if study.design.two_phase:
        raise DataError(
            "A model that borrows from its parent cohort cannot be scanned, because what it "
            "borrows depends on the marker. Scan the sample by itself, and then fit the markers "
            "that you choose with design.model(). For matched sets that is "
            "ConditionalLogit.from_formula(...).scan(...). For a case-cohort sample it is a "
            "CoxModel with the weights 1 / design.inclusion, and each person as a cluster."
        )
    solution = OwnFit(study, _TOL).ordinary
    if solution is None or solution.status == Status.NOT_CONVERGED:
        raise DataError(
            f"A scan adjusts each marker for all the model's {study.width} columns, which cannot "
            "be fitted without a penalty. Build the model from the covariates alone, and pass the "
            "markers to scan."
        )
    if _too_few_units(study, solution):
        raise DataError(
            "Robust errors need many more independent units than coefficients, but there are "
            f"{len(np.unique(study.design.units))} for {study.width + 1}. Check cluster=."
        )
    return NullFit.of(study, solution)


def _too_few_units(study: Study, without: Solution) -> bool:
    coefficients = int(np.count_nonzero(~np.isnan(without.coef))) + 1
    return study.design.robust and len(np.unique(study.design.units)) <= coefficients


def _scan_block(
    null: NullFit, block: Any, rows: Codes, test: Test, per_sd: bool
) -> tuple[Array, ...]:
    x, design = read_block(block), null.study.design
    units = np.unique(design.units, return_inverse=True)[1] if design.robust else None
    weight = float(design.row_weights[design.event].mean())
    model = (null.study.core, null.coef, null.directions, null.ray, units, weight)
    found = _core.scan(*model, x, rows, get_args(Test).index(test), per_sd)
    estimate, variance, statistic, spread, used, status = found
    for j in np.flatnonzero(status == _LEFT_FOR_SOLVER).tolist():
        name, estimate[j], variance[j], statistic[j] = _solve(null, x[rows, j].astype(float), test)
        status[j] = STATUSES.index(name)
    unit = spread if per_sd else 1
    return estimate * unit, np.sqrt(variance) * unit, statistic, used, status.astype(np.int8)


def _solve(null: NullFit, marker: Floats, test: Test) -> Found:
    present = np.flatnonzero(~np.isnan(marker))
    marker, complete = marker[present], len(present) == len(marker)
    if not 1e-100 < np.abs(marker).max() < 1e100:
        return Found("out of range")
    study = (null.study if complete else null.study.take(present)).with_columns(marker[:, None])
    last = np.array([study.width - 1])
    size = study.largest_values[-1] ** 2 * study.core.weighted_events() / study.rows
    if not size or study.information(np.zeros(study.width), last)[0, 0] <= _DEPENDENT * size:
        return Found("constant")
    own = OwnFit(study, _TOL)
    without = own.on(np.arange(study.width) < last).ordinary
    full = without if test == "score" else own.ordinary
    if without is None or full is None:
        return Found("collinear")
    if Status.NOT_CONVERGED in (without.status, full.status):
        return Found("not converged")
    if _too_few_units(study, without):
        return Found("too few clusters")
    if test == "score":
        return _score_test(NullFit.of(study, without), size)
    estimate, ratio = full.coef[-1], max(2 * (full.loglik - without.loglik), 0)
    if np.isnan(estimate):
        return Found("collinear")
    if last[0] in full.diverging:
        return Found(
            "separated", np.copysign(np.inf, estimate), np.inf, ratio if test == "lr" else np.nan
        )
    variance = ordinary_covariance(study, full)[-1, -1]
    if not variance > 0:
        return Found("collinear")
    return Found("ok", estimate, variance, ratio if test == "lr" else estimate**2 / variance)


def _score_test(null: NullFit, size: float) -> Found:
    """For the study's last column, whose information would be about `size` with no covariates."""
    study, coef, directions, _ = null
    columns = np.arange(study.width)
    information = study.information(coef, columns)
    adjusted = (columns == columns[-1]) - information[-1] @ directions.T @ directions
    own = adjusted @ information @ adjusted
    if own <= _DEPENDENT * max(information[-1, -1], size):
        return Found("collinear")
    score, variance = -study.gradient(coef) @ adjusted, own
    if study.design.robust:
        scores = adjusted[None] @ score_residuals(study, coef, columns)
        variance = study.design.variance_of_total(scores)[0, 0]
    return Found("ok", score / own, variance / own**2, score**2 / variance)
