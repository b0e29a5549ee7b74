"""Polynomial and spline bases that equal those of R's `poly`, `bs` and `ns`."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy  # loads scipy.interpolate, which is slow to import, only when it is used

from klncc._data.column import Column, Floats
from klncc._data.formula.memory import Memory
from klncc._data.formula.operators import Value, constants, floats, single
from klncc._data.settings import flag, whole
from klncc.errors import DataError

MAX_DEGREE = 20
MAX_DF = 100


def poly(memory: Memory, x: Value, degree: Value = 1, *, raw: Value = False) -> Column:
    """Powers of x, or polynomials that are orthonormal on the training values."""
    values, degree = floats(single(x)), whole(degree, "degree", 1, MAX_DEGREE)
    memory.line = np.eye(degree)[0]
    if flag(raw, "raw"):
        return Column(values[:, None] ** np.arange(1, degree + 1), x.missing)
    state = memory.recall(values, 2 * degree + 1, lambda sample: _recurrence(sample, degree))
    centres, norms = state[:degree], state[degree:]
    if norms.min() <= 0:
        raise DataError("its scales must be positive.")
    basis = [np.zeros_like(values), np.full_like(values, 1 / norms[0])]
    for k in range(degree):
        basis.append(((values - centres[k]) * basis[-1] - norms[k] * basis[-2]) / norms[k + 1])
    return Column(np.array(basis[2:]).T, x.missing)


def bs(
    memory: Memory,
    x: Value,
    df: Value = None,
    knots: Value = None,
    degree: Value = 3,
    intercept: Value = False,
    boundary_knots: Value = None,
) -> Column:
    """B-splines. Beyond the boundary knots, the end polynomials continue."""
    values, degree = floats(single(x)), whole(degree, "degree", 1, MAX_DEGREE)
    first = 0 if flag(intercept, "intercept") else 1
    breaks = _breaks(memory, values, _inner_count(df, degree + 1 - first), knots, boundary_knots)
    memory.line = _line(breaks, degree)[first:]
    return Column(_b_splines(breaks, degree)(values)[:, first:], x.missing)


def ns(
    memory: Memory,
    x: Value,
    df: Value = None,
    knots: Value = None,
    intercept: Value = False,
    boundary_knots: Value = None,
) -> Column:
    """Natural cubic splines, which are linear beyond the boundary knots."""
    values = floats(single(x))
    first = 0 if flag(intercept, "intercept") else 1
    breaks = _breaks(memory, values, _inner_count(df, 2 - first), knots, boundary_knots)
    splines, ends = _b_splines(breaks, 3), breaks[[0, -1]]
    inside = values.clip(*ends)
    basis = splines(inside)
    beyond = np.flatnonzero(values != inside)
    basis[beyond] += (values - inside)[beyond, None] * splines(inside[beyond], nu=1)
    # Keep the combinations with no curvature at either end. Adding 0.0 clears negative zeros,
    # which would flip a Householder reflection and so give another basis than R's.
    curvature = splines(ends, nu=2)[:, first:].T + 0.0
    natural = np.linalg.qr(curvature, mode="complete")[0][:, 2:]
    memory.line = _line(breaks, 3)[first:] @ natural
    return Column(basis[:, first:] @ natural, x.missing)


def _recurrence(x: Floats, degree: int) -> list[float]:
    """The centres, then the norms, of the three-term recurrence (Stieltjes' procedure)."""
    if len(np.unique(x)) <= degree:
        raise DataError(f"its variable needs more than {degree} distinct values. Lower the degree.")
    centres, norms = [], [float(np.sqrt(len(x)))]
    previous, current = np.zeros_like(x), np.full_like(x, 1 / norms[0])
    for _ in range(degree):
        centres.append(float(x @ current**2))
        following = (x - centres[-1]) * current - norms[-1] * previous
        norms.append(float(np.linalg.norm(following)))
        previous, current = current, following / norms[-1]
    return centres + norms


def _inner_count(df: Value, df_without_knots: int) -> int | None:
    return None if df is None else whole(df, "df", df_without_knots, MAX_DF) - df_without_knots


def _breaks(memory: Memory, x: Floats, count: int | None, knots: Value, boundary: Value) -> Floats:
    """The boundary knots with the inner ones, at quantiles unless given, between them."""
    if boundary is None:
        ends = memory.recall(x, 2, lambda sample: (sample.min(), sample.max()))
    else:
        ends = np.sort(constants(boundary), axis=None)
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise DataError("it needs two different boundary knots, and a variable that varies.")
    inner = np.sort(constants(() if knots is None else knots), axis=None)
    if knots is not None and count not in (None, len(inner)) and not memory.replaying:
        raise DataError(f"its df needs {count} inner knots, not {len(inner)}. Give df or knots.")
    if knots is None and count:
        within = np.where((x >= ends[0]) & (x <= ends[1]), x, np.nan)
        shares = np.linspace(0, 1, count + 2)[1:-1]
        inner = np.sort(memory.recall(within, count, lambda sample: np.quantile(sample, shares)))
    if len(inner) > MAX_DF or not ((inner > ends[0]) & (inner < ends[1])).all():
        raise DataError(
            f"it can have up to {MAX_DF} knots, strictly between {ends[0]:g} and {ends[1]:g}. "
            "If many values are tied, lower df or give knots=c(...)."
        )
    return np.concatenate((ends[:1], inner, ends[1:]))


def _line(breaks: Floats, degree: int) -> Floats:
    """The B-splines' coefficients for x less its lower boundary: Greville's abscissae."""
    knots = (breaks - breaks[0])[
        np.arange(1 - degree, len(breaks) + degree - 1).clip(0, len(breaks) - 1)
    ]
    return np.convolve(knots, np.ones(degree) / degree, "valid").astype(np.float64)


def _b_splines(breaks: Floats, degree: int) -> Any:
    knots = np.pad(breaks, degree, "edge")
    return scipy.interpolate.BSpline(knots, np.eye(len(breaks) + degree - 1), degree)
