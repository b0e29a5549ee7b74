"""Grids of settings."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from klncc._borrowing.external import ExternalTerm
from klncc._borrowing.way import ADAPTIVE, Axis, Setting, Way
from klncc._data import settings
from klncc._data.column import listing
from klncc._fitting.options import Options
from klncc.errors import DataError

AUTO_LAMBDAS = 100
MAX_RESULT_VALUES = 500_000_000  # points × coefficients: 4 GB


@dataclass(frozen=True)
class Grid:
    eta: tuple[Axis, ...]  # an axis for each external model
    tau: tuple[float | None, ...]
    alpha: Axis
    lam: Axis | None  # None for "auto"

    @property
    def penalised(self) -> bool:
        return is_penalised(self.lam)

    def families(self) -> list[tuple[Axis, float | None, float]]:
        """Every combination of η, τ and α, but for those with two infinite η."""
        etas = [eta for eta in product(*self.eta) if eta.count(math.inf) < 2]
        if not etas:
            raise DataError("At most one external model can have an infinite eta.")
        return list(product(etas, self.tau, self.alpha))

    def settings(self, lambdas: Mapping[float, Sequence[float]], width: int) -> list[Setting]:
        """The points, with λ varying fastest. `lambdas` has the values for each α."""
        count = math.prod(map(len, (*self.eta, self.tau))) * sum(map(len, lambdas.values()))
        if count * (width + 50) > MAX_RESULT_VALUES:
            raise DataError(
                f"The grid has {count:,} points of {width:,} columns. Use a smaller one."
            )
        return [Setting(*f, lam) for f in self.families() for lam in lambdas[f[2]]]


def read_lambdas(options: Options, single: bool) -> Axis | None:
    automatic = _is_auto(options.lam) and not single
    return None if automatic else _axis(options.lam, "lam", None, single, None)


def is_penalised(lambdas: Axis | None) -> bool:
    return lambdas is None or any(lambdas)


def read_grid(
    options: Options,
    lambdas: Axis | None,
    single: bool,
    externals: Sequence[ExternalTerm] = (),
    sources: Way | None = None,
) -> Grid:
    """Check `eta`, `tau` and `alpha`. With `single`, each must be one number."""
    eta, tau = options.eta, options.tau
    if eta is not None and not externals and not _is_auto(eta):
        raise DataError("eta weighs an external model. Pass one as external=.")
    if tau is not None and sources is None and not _is_auto(tau):
        raise DataError("tau weighs other data sets. Pass them as sources=.")
    etas: list[Axis] = []
    for term, value in zip(externals, _eta_by_model(eta, externals), strict=True):
        if term.auto_weights == (ADAPTIVE,):
            etas.append(term.auto_weights)
            continue
        etas.append(_axis(value, "eta", term.auto_weights, single, math.inf))
        term.check(etas[-1], sources is not None)
    taus = (None,) if sources is None else _axis(tau, "tau", sources.auto_weights, single, 1)
    return Grid(tuple(etas), taus, _axis(options.alpha, "alpha", None, single, 1), lambdas)


def falling_lambdas(tops: Sequence[float], alpha: float, wide: bool) -> list[float]:
    """From the λ that keeps every penalised coefficient at zero.

    `tops` has the lasso's for each τ and each prior on the coefficients. They can differ a
    thousandfold, so the values run from the largest to well below the smallest.
    Ridge has no such λ, so its path starts where that of α = 0.001 would, and runs further.
    """
    top = max(*tops, 1e-300) / max(alpha, 1e-3)
    bottom = max(min(tops), 1e-6 * max(tops)) * (1e-2 if wide else 1e-3) / max(alpha, 0.1)
    return [*(top * (max(bottom, 1e-303) / top) ** np.linspace(0, 1, AUTO_LAMBDAS)).tolist()]


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _is_several(value: Any) -> bool:
    if isinstance(value, float):  # np.ndim is slow beside a small fit
        return False
    return _is_auto(value) or isinstance(value, list | tuple) or np.ndim(value) > 0


def _eta_by_model(eta: Any, externals: Sequence[ExternalTerm]) -> list[Any]:
    if not isinstance(eta, Mapping):
        if len(externals) > 1 and not (eta is None or _is_auto(eta)):
            raise DataError("With several external models, eta must be a dict with their names.")
        return [eta] * len(externals)
    if set(eta) != {term.model.name for term in externals}:
        names = ", ".join(term.model.label for term in externals)
        raise DataError(f"eta has values for {listing(eta)}, but needs one for each of: {names}.")
    return [eta[term.model.name] for term in externals]


def _axis(value: Any, name: str, auto: Axis | None, single: bool, high: float | None) -> Axis:
    """`high` is the largest value allowed, or None for any finite one."""
    limit, infinite = (math.inf, False) if high is None else (high, high == math.inf)
    if auto is not None and (value is None or _is_auto(value)):
        if single:
            raise DataError(
                f"Borrowing needs a weight. Pass {name}= to fit, or let fit_cv choose {name}."
            )
        return auto
    if not single:
        return tuple(settings.grid(value, name, 0, limit, infinite=infinite).tolist())
    if _is_several(value):
        raise DataError(f"fit takes one number for {name}. For a grid, use fit_path or fit_cv.")
    return (settings.number(value, name, 0, limit, infinite=infinite),)
