"""The posterior of a target's coefficients, given a lender that may be rescaled or partly wrong.

    g ~ N(β, V)      β = s·θ + drift + discordant terms      θ ~ N(β̃, Σ̃)

Given a prior for the slope s, a size of drift and a set of discordant terms, g is Gaussian with
some covariance C. With P = C⁻¹ and z = P(g − s₀β̃), the posterior mean is g − V z. The answer
averages over all three. Sets of terms are found by a greedy walk that keeps every set it looks at.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from klncc._data.column import Array, Codes, Floats, Mask

_MOST_DISCORDANT = 6


class Prior(NamedTuple):
    """Sizes are log ratios per standard deviation of a column, as one event measures that."""

    # Weight, mean and standard deviation. The last is for a score on far too small a scale.
    slopes: Sequence[tuple[float, float, float]] = (
        (0.5, 1.0, 0.0),
        (0.3, 1.0, 0.5),
        (0.2, 0.0, 1.0),
        (0.02, 0.0, 10.0),
    )
    # Weight, and two sizes: of a drift that is independent from term to term, and of one that is
    # correlated as the target's errors are. The second shrinks every direction alike, which is the
    # safer when a lender is far off.
    drifts: Sequence[tuple[float, float, float]] = (
        (0.5, 0.0, 0.0),
        (0.125, 0.05, 0.0),
        (0.125, 0.1, 0.0),
        (0.125, 0.0, 0.2),
        (0.125, 0.0, 0.4),
    )
    discord: float = 0.5  # the size of a discordant term's departure
    # It may also depart by a multiple of the lender's own value, with this standard deviation. So a
    # term in the wrong units is set aside, however large it is.
    term_slope: float = 1.0


PRIOR = Prior()


class Posterior(NamedTuple):
    coef: Floats
    cov: Floats | None
    slope: float
    discordant: Floats  # the probability for each term


class _Layer(NamedTuple):
    """For each prior of slope and drift, the total weight and means of the sets of one size."""

    log_weight: Floats
    z: Floats
    discordant: Floats
    curvature: Floats | None  # P − zz'


def posterior(
    own: Floats,
    cov: Floats,
    spread: Floats,
    lent: Floats,
    lent_cov: Floats,
    terms: Sequence[Codes],
    with_cov: bool = False,
    prior: Prior = PRIOR,
) -> Posterior:
    """`spread` is the information in one event, which sets the scale of a drift or a discord."""
    unit = np.sqrt(cov.diagonal())
    square = np.outer(unit, unit)
    own, lent, cov, spread = own / unit, lent / unit, cov / square, spread * square
    share, slope_mean, slope_sd, drift_share, term_drift, joint_drift = np.array(
        [slope + drift for slope, drift in product(prior.slopes, prior.drifts)]
    ).T
    term = np.zeros(len(own))
    for k, members in enumerate(terms):
        term[members] = k
    within, along = term[:, None] == term, np.outer(lent, lent)
    joint, by_term = np.linalg.inv([spread, spread * within])
    marginal = (
        cov
        + np.multiply.outer(term_drift**2, by_term)
        + np.multiply.outer(joint_drift**2, joint)
        + np.multiply.outer(slope_mean**2 + slope_sd**2, lent_cov / square)
        + np.multiply.outer(slope_sd**2, along)
    )
    gap = own - np.outer(slope_mean, lent)
    discord = prior.discord**2 * by_term + prior.term_slope**2 * along
    layers = list(_walk(share * drift_share, marginal, gap, discord, terms, with_cov))
    weight = softmax([layer.log_weight for layer in layers])

    def mean(values: Sequence[Array | None]) -> Floats:
        return np.tensordot(weight, np.array(values), 2)

    z = mean([layer.z for layer in layers])
    slope = mean([slope_mean + slope_sd**2 * (layer.z @ lent) for layer in layers])
    found = Posterior(
        (own - cov @ z) * unit, None, float(slope), mean([s.discordant for s in layers])
    )
    if not with_cov:
        return found
    curvature = mean([layer.curvature for layer in layers]) + np.outer(z, z)
    return found._replace(cov=(cov - cov @ curvature @ cov) * square)


def _walk(
    weight: Floats,
    marginal: Floats,
    gap: Floats,
    discord: Floats,
    terms: Sequence[Codes],
    with_cov: bool,
) -> Iterator[_Layer]:
    """The first axis runs over the priors. Making term t discordant adds discord[t,t] to C."""
    (priors, size), count = gap.shape, len(terms)
    every = np.arange(priors)
    # Terms are padded to one width with an added column, whose P and z are zero.
    members = np.array([np.r_[t, [size] * (max(map(len, terms)) - len(t))] for t in terms], int)
    block = members[:, :, None], members[:, None, :]
    padding = (members == size)[:, :, None] * np.eye(members.shape[1])
    prior = np.linalg.inv(np.pad(discord, (0, 1))[block] + padding)
    precision = np.pad(np.linalg.inv(marginal), ((0, 0), (0, 1), (0, 1)))
    z = np.einsum("kij,kj->ki", precision[:, :, :size], gap)
    log = np.log(weight) - (np.linalg.slogdet(marginal)[1] + (z[:, :size] * gap).sum(axis=1)) / 2
    taken: Mask = np.zeros((priors, count), dtype=bool)

    def curvature() -> Floats:
        return np.asarray(precision - z[:, :, None] * z[:, None, :])

    yield _Layer(
        log, z[:, :size], taken.astype(float), curvature()[:, :size, :size] if with_cov else None
    )
    for k in range(1, min(count, _MOST_DISCORDANT) + 1):
        joint = prior + precision[:, block[0], block[1]]
        gain = np.linalg.inv(joint)
        departure = np.einsum("ktab,ktb->kta", gain, z[:, members])
        shrinkage = np.linalg.slogdet(joint)[1] - np.linalg.slogdet(prior)[1]
        logs = log[:, None] + ((departure * z[:, members]).sum(axis=2) - shrinkage) / 2
        logs[taken] = -np.inf
        share, expected = softmax(logs, axis=1), np.zeros_like(z)
        expected[:, members] = share[:, :, None] * departure
        move, second = np.einsum("kij,kj->ki", precision, expected), None
        if with_cov:
            moment, cross = np.zeros_like(precision), z[:, :, None] * move[:, None, :]
            squares = gain + departure[..., None] * departure[..., None, :]
            moment[:, block[0], block[1]] = share[:, :, None, None] * squares
            second = curvature() + cross + cross.transpose(0, 2, 1) - precision @ moment @ precision
            second = second[:, :size, :size]
        total = logs.max(axis=1) - np.log(share.max(axis=1) * 2**k * float(math.comb(count, k)))
        yield _Layer(total, (z - move)[:, :size], taken + share, second)

        best = logs.argmax(axis=1)
        rows = precision[every[:, None], members[best]]
        z = z - np.einsum("ka,kai->ki", departure[every, best], rows)
        precision -= rows.transpose(0, 2, 1) @ gain[every, best] @ rows
        log, taken[every, best] = logs[every, best], True
