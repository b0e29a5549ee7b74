"""The covariance of an ordinary fit, and the two kinds that allow for borrowing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from klncc._data.column import Codes, Floats
from klncc._engine.borrowing import Loan, projection
from klncc._engine.grid import Setting
from klncc._engine.objective import Block
from klncc._engine.plan import Member
from klncc._engine.solve import CONVERGED, Solution, solve_one
from klncc._engine.transfer import ORDINARY, Transfer
from klncc._inference.residuals import score_residuals, sum_by
from klncc.errors import warn


class Estimate(NamedTuple):
    """Coefficients and their covariance, by the plan's columns. NaN where there is none."""

    coef: Floats
    cov: Floats
    firth: bool = False


def invert(matrix: Floats) -> Floats:
    """The inverse of an information matrix, whose columns may be in any units."""
    unit = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    scale = unit[:, None] * unit
    try:
        return np.linalg.inv(matrix * scale) * scale
    except np.linalg.LinAlgError:
        return np.full_like(matrix, np.nan)


def robust_units(member: Member) -> Codes | None:
    """The independent units, if errors are to be robust: with clusters or non-integer weights.

    A matched set is one unit. Its rows' scores are negatively correlated, and taking them one by
    one, as R does unless told `cluster=`, would halve the variance for pairs.
    """
    data, _, table = member
    if table is not None and table.cluster is not None:
        return table.cluster
    weights = data.outcome.weights
    if weights is None or (weights == np.floor(weights)).all():
        return None
    return data.outcome.group if data.matched else np.arange(data.rows)


def score_covariance(member: Member, coef: Floats, columns: Codes) -> Floats:
    """The variance of the score of `columns`, at the member's own coefficients `coef`."""
    data, units = member.data, robust_units(member)
    if units is None:
        return data.study.information(coef, columns, data.threads)
    group = data.outcome.group
    if data.matched and len(np.unique(units * (group.max() + 1) + group)) > group.max() + 1:
        warn(
            "Some sets span several clusters. The robust errors equal R's, but are too small "
            "unless every set lies within one cluster."
        )
    if (count := len(np.unique(units))) <= len(columns):
        warn(
            "Robust errors need many more independent units than coefficients, but there are "
            f"{count} for {len(columns)}. The errors are too small: check cluster=."
        )
    totals = sum_by(units, score_residuals(data, coef, columns, weighted=True))
    return totals @ totals.T


def ordinary_covariance(plan: Transfer, solution: Solution) -> Floats:
    """As R gives it. A coefficient that runs to infinity has infinite variance."""
    data, positions, _ = member = plan.target
    own = solution.coef[positions]
    known = own == own
    columns, coef = known.nonzero()[0], np.where(known, own, 0)
    inverse = invert(data.study.information(coef, columns, data.threads))
    if robust_units(member) is not None:
        inverse = inverse @ score_covariance(member, coef, columns) @ inverse
    cov = _embed(inverse, positions[columns], len(plan.columns.names))
    for j in solution.diverging:
        cov[j, :] = cov[:, j] = np.nan
        cov[j, j] = np.inf
    return cov


def own_estimate(plan: Transfer) -> Estimate | None:
    """The target's own fit, or Firth's under separation. None if it has too many columns."""
    solution = plan.own_solution
    if solution is None:
        return None
    firth = solution.status != CONVERGED
    if firth:
        solution = solve_one(plan.alone(firth=True).objective(ORDINARY), plan.tol)
    if solution.status != CONVERGED:
        return None
    return Estimate(solution.coef, ordinary_covariance(plan, solution), firth)


def bias_aware_covariance(plan: Transfer, coef: Floats, own: Estimate) -> Floats:
    """V₀ + dd', which counts the whole move away from the target's own fit as possible bias."""
    move = coef - own.coef
    move[_confounded(plan, coef, own)] = np.nan
    return own.cov + move[:, None] * move


def _confounded(plan: Transfer, coef: Floats, own: Estimate) -> Codes:
    """Columns whose own estimates take in an aliased column that the lender tells apart."""
    data, positions, _ = plan.target
    estimated = ~np.isnan(own.coef[positions])
    aliased = data.varies & ~estimated & ~np.isnan(coef[positions])
    if not aliased.any() or not estimated.any():
        return positions[:0]
    slopes = projection(data, data.study, np.zeros(data.width), estimated, aliased)
    shares = np.abs(slopes) * data.largest_values[estimated, None] / data.largest_values[aliased]
    return np.asarray(positions[estimated][(shares > 1e-6).any(axis=1)])


def exchangeable_covariance(plan: Transfer, setting: Setting, solution: Solution) -> Floats:
    """The sandwich for the estimating equation, with the external covariance carried through."""
    # An infinite pull on the coefficients is the limit of a strong one.
    etas = (
        eta if e.method == "kl" else min(eta, 1e12)
        for e, eta in zip(plan.externals, setting.eta, strict=True)
    )
    setting = setting._replace(eta=tuple(etas))
    objective = plan.objective(setting)
    coef = np.nan_to_num(solution.coef)
    bread, meat = np.zeros((2, plan.width, plan.width))
    for block in objective.blocks:
        information = block.study.information(block.own(coef), block.columns, objective.threads)
        bread[np.ix_(block.coefficients, block.coefficients)] += block.weight * information
    members = [plan.target, *plan.adjusted_sources]
    weights, _ = plan.shares(setting.tau)
    lending = (member for member, weight in zip(members, weights, strict=True) if weight > 0)
    for k, (member, block) in enumerate(zip(lending, objective.blocks, strict=False)):
        variance = score_covariance(member, block.own(coef), block.columns)
        if k == 0:
            variance = _after_tilts(variance, plan, setting)
        meat[np.ix_(block.coefficients, block.coefficients)] += block.weight**2 * variance
    for loan, eta in zip(plan.loans, setting.eta, strict=True):
        if loan.external.method != "kl" and eta > 0 and loan.pulled.any():
            _add_pull_variance(meat, loan, plan.prior_block(loan, eta, objective.scale))
    known = np.flatnonzero(objective.free & ~np.isnan(solution.coef))
    inverse = invert(bread[np.ix_(known, known)])
    cov = _embed(inverse @ meat[np.ix_(known, known)] @ inverse, known, plan.width)
    return cov[: len(plan.columns.names), : len(plan.columns.names)]


def _after_tilts(variance: Floats, plan: Transfer, setting: Setting) -> Floats:
    """A tilt cancels part of the target's own score, and brings in the external model's error."""
    data = plan.target.data
    kept, lent = np.eye(data.width), np.zeros_like(variance)
    loans = [loan for loan in plan.loans if loan.external.method == "kl"]
    for loan, share in zip(loans, plan.tilt_weights(setting.eta), strict=True):
        kept -= share * loan.carried(np.eye(data.width))
        external = loan.external
        if external.cov is not None:
            x = data.values(np.arange(data.width))
            variables = np.vstack([x[external.covered], external.outside])
            moved = loan.study.times_curvature(external.coef, variables, None)
            slope = share * loan.carried((x - x.mean(axis=1, keepdims=True)) @ moved.T)
            lent += slope @ external.cov @ slope.T
    return kept @ variance @ kept.T + lent


def _add_pull_variance(meat: Floats, loan: Loan, block: Block) -> None:
    """The pull's gradient moves with β̃ as it does with the pulled coefficients."""
    if loan.external.cov is None:
        return
    kept = loan.pulled[loan.external.covered]
    curvature = block.study.information(np.zeros(len(block.columns)), block.columns, 1)
    slope = block.weight * curvature[:, : int(kept.sum())]
    variance = slope @ loan.external.cov[np.ix_(kept, kept)] @ slope.T
    meat[np.ix_(block.coefficients, block.coefficients)] += variance


def _embed(matrix: Floats, places: Codes, size: int) -> Floats:
    full = np.full((size, size), np.nan)
    full[places[:, None], places] = (matrix + matrix.T) / 2
    return full
