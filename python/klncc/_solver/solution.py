"""What the solver finds: at one point, and along a path."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from klncc._core import Status
from klncc._data.column import Floats
from klncc._storage import stored


@stored("solution")
class Solution(NamedTuple):
    coef: Floats
    status: Status
    kkt: float
    loglik: float
    diverging: Sequence[int] = ()  # the coefficients that separation sends to infinity

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED

    def _state(self) -> dict[str, Any]:
        return self._asdict() | {"status": self.status.name}

    @staticmethod
    def _restore(status: str, **state: Any) -> Solution:
        return Solution(status=Status[status], **state)


class Solutions:
    """Several solutions, kept field by field, so that a long path costs little for each point."""

    def __init__(
        self,
        coef: Floats,  # points × coefficients
        status: Sequence[Status] = (),
        kkt: Sequence[float] = (),
        loglik: Sequence[float] = (),
        diverging: Sequence[Sequence[int]] = (),
    ) -> None:
        self.coef, self.status, self.kkt = coef, status, kkt
        self.loglik, self.diverging = loglik, diverging

    @staticmethod
    def of(solutions: Sequence[Solution]) -> Solutions:
        coef, *rest = zip(*solutions, strict=True)
        return Solutions(np.array(coef), *rest)

    @staticmethod
    def joined(parts: Sequence[Solutions]) -> Solutions:
        fields = zip(*[part._reports for part in parts], strict=True)
        coef = np.concatenate([part.coef for part in parts])
        return Solutions(coef, *[[*chain(*field)] for field in fields])

    def take(self, rows: list[int]) -> Solutions:
        return Solutions(self.coef[rows], *([field[k] for k in rows] for field in self._reports))

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, k: int) -> Solution:
        return Solution(
            self.coef[k], self.status[k], self.kkt[k], self.loglik[k], self.diverging[k]
        )

    def __iter__(self) -> Iterator[Solution]:
        return map(Solution, self.coef, *self._reports)

    @property
    def _reports(self) -> tuple[Sequence[Any], ...]:
        return self.status, self.kkt, self.loglik, self.diverging
