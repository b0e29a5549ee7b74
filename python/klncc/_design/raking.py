"""Weights that reproduce a cohort's totals, and the one variance of all that they estimate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from klncc._data.column import Array, Codes, Floats
from klncc._design.design import sum_by
from klncc._design.inclusion import Inclusion
from klncc._storage import stored

_MOST_STEPS, _MOST_HALVINGS = 50, 40
_CLOSE = 1e-11  # a gap from a total, for each person and unit of the variable's size
_FULL_STEP = 1e-6  # a promised gain so small needs no line search, and rounding could hide it
_COLLINEAR = 1e-7  # of singular values
_LARGEST_EXPONENT = 200


def rake(weights: Floats, values: Floats, totals: Floats) -> Floats | None:
    """The weights times exp(λ'values) that give the totals, or None if there are none.

    `values` is variables × people. Newton's method minimises Σ weights · exp(λ'values) − λ'totals.
    """
    size = np.sqrt(values**2 @ weights / weights.sum())
    size[size == 0] = 1
    values, totals, slopes = values / size[:, None], totals / size, np.zeros(len(totals))

    def raked(slopes: Floats) -> Floats:
        return np.asarray(weights * np.exp(np.clip(slopes @ values, None, _LARGEST_EXPONENT)))

    for _ in range(_MOST_STEPS):
        now = raked(slopes)
        gap = totals - values @ now
        if np.abs(gap).max() < _CLOSE * weights.sum():
            return now if (now > _CLOSE * weights).all() else None
        step = np.linalg.lstsq((values * now) @ values.T, gap, rcond=_COLLINEAR**2)[0]
        for _ in range(_MOST_HALVINGS):
            if gap @ step < _FULL_STEP or raked(slopes + step).sum() - now.sum() <= totals @ step:
                break
            step /= 2
        slopes = slopes + step
    return None


@stored("weights")
@dataclass(frozen=True, eq=False)
class Weights:
    """Of the people in an analysis: those who were sampled, less any who were lost."""

    inclusion: Inclusion  # of all who were sampled
    members: Codes  # each person's place there
    people: Codes  # and in the cohort
    probability: Floats  # of being sampled and not lost
    auxiliary: Floats  # variables × people, to rake on; it may have no variables
    # The same, plus the values of the cohort's other people, who are shared out at random. So these
    # add up to the cohort's totals, and those of a random part to the totals of a random part.
    stands_for: Floats
    leverage: Floats

    @cached_property
    def raked(self) -> Floats | None:
        if not len(self.auxiliary):
            return None
        return rake(1 / self.probability, self.auxiliary, self.stands_for.sum(axis=1))

    @property
    def values(self) -> Floats:
        return 1 / self.probability if self.raked is None else self.raked

    def variance(self, derivatives: Floats) -> Floats:
        """The covariance of estimates, over both the cohort's chance and the sample's.

        `derivatives` is estimates × people: each one's derivative by each person's weight.
        """
        of_cohort = (derivatives * self.values) @ derivatives.T
        return np.asarray(of_cohort + self.sampling_variance(derivatives))

    def sampling_variance(self, derivatives: Floats) -> Floats:
        """Given the cohort. Raking leaves only the part that its variables do not predict."""
        root = np.sqrt(self.values)
        residuals = derivatives * root
        residuals = (residuals - residuals @ self._basis @ self._basis.T) * root
        residuals /= 1 - self.leverage  # A fit follows its own people, and hides their errors.
        sampled = np.zeros((len(derivatives), len(self.inclusion.probability)))
        sampled[:, self.members] = residuals
        alone = (residuals * (1 - self.probability)) @ residuals.T
        return np.asarray(alone + self.inclusion.joint_covariance(sampled))

    def variances_by_cell(self, table: Floats, cell: Codes, factor: Floats) -> Floats:
        """The diagonal of `variance`, for the derivatives `table[:, cell] * factor`, never formed.

        It leaves out the small part that comes from people's being sampled together.
        """
        basis, own = self._basis.T, factor * np.sqrt(self.values)
        chance = self.values * (1 - self.probability) / (1 - self.leverage) ** 2
        slopes, cross = (table @ sum_by(cell, basis * own * v).T for v in (1, chance))
        spread = slopes @ (basis * chance @ basis.T) - 2 * cross
        squares = table**2 @ np.bincount(cell, own**2 * (1 + chance))
        return np.asarray(squares + (slopes * spread).sum(axis=1)).clip(0)

    def take(self, people: Array) -> Weights:
        """Raked anew, to the totals of their own part of the cohort."""
        names = ("members", "people", "probability", "auxiliary", "stands_for", "leverage")
        return replace(self, **{name: getattr(self, name)[..., people] for name in names})

    @cached_property
    def _basis(self) -> Floats:
        """People × directions: orthonormal, for least squares on the raking variables."""
        if self.raked is None:
            return np.zeros((len(self.people), 0))
        values = self.auxiliary * np.sqrt(self.raked)
        values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-300)
        vectors, sizes, _ = np.linalg.svd(values.T, full_matrices=False)
        return np.asarray(vectors[:, sizes > _COLLINEAR * sizes[0]])


def share_out(guests: Array, hosts: Array) -> Codes:
    """A random host for each guest. Both are keys × people, as `np.lexsort` takes them.

    The first key only fixes an order. The host has the guest's other keys, as far as any has.
    """
    order, chance = np.lexsort(hosts), np.empty(guests.shape[1])
    chance[np.argsort(guests[0])] = np.random.default_rng(0).random(len(chance))
    low, high = np.zeros(len(chance), dtype=np.int64), np.full(len(chance), len(order))
    wanted, offered = np.zeros(len(chance)), np.zeros(len(order))
    for ours, theirs in zip(guests[:0:-1], hosts[:0:-1], strict=True):
        size = 1 + max(ours.max(initial=0), theirs.max())
        wanted, offered = wanted * size + ours, offered * size + theirs[order]
        first, last = (np.searchsorted(offered, wanted, side) for side in ("left", "right"))
        low, high = np.where(last > first, first, low), np.where(last > first, last, high)
    return np.asarray(order[low + (chance * (high - low)).astype(np.int64)])
