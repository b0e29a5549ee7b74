"""The keywords that the verbs share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

from klncc._borrowing.way import CovType
from klncc._data import settings
from klncc._design.alignment import Columns
from klncc._solver.penalty import Penalty
from klncc.errors import DataError


class Options(NamedTuple):
    """As the user gave them. Whatever reads one checks it."""

    external: object = None
    eta: object = None
    sources: object = None
    tau: object = None
    lam: object = 0.0
    alpha: object = 1.0
    penalty_factor: object = None
    penalty_groups: object = None
    standardize: object = True
    tol: object = 1e-6
    cov_type: object = "bias-aware"
    firth: object = False

    @staticmethod
    def from_keywords(keywords: Mapping[str, Any], verb: str) -> Options:
        if unknown := [name for name in keywords if name not in SHARED]:
            raise TypeError(f"{verb}() got an unexpected keyword argument {unknown[0]!r}")
        return Options(**keywords)

    def read_penalty(self, columns: Columns) -> Penalty:
        return Penalty.read(columns, self.penalty_factor, self.penalty_groups, self.standardize)

    def asks_for_adaptive(self, single: bool, methods: Sequence[str]) -> bool:
        """It is the default of `fit`, for one external model that names no other method."""
        possible = list(methods) == ["kl"] and self.sources is None
        if self.eta is None:
            return single and possible
        etas = self.eta.values() if isinstance(self.eta, Mapping) else [self.eta]
        if not any(isinstance(eta, str) and eta == "adaptive" for eta in etas):
            return False
        if methods and not possible:
            raise DataError(
                'eta="adaptive" takes one external model, with the default method and no sources. '
                "For other lenders, let fit_cv choose their weights."
            )
        return possible

    def read_tol(self) -> float:
        return settings.number(self.tol, "tol", 1e-12, 0.1)

    def read_cov_type(self) -> CovType:
        return settings.choice(self.cov_type, "cov_type", _COV_TYPES)


SHARED = Options._fields[:-2]  # by every verb
_COV_TYPES: tuple[CovType, ...] = get_args(CovType)
