"""What a transform learns from the training data, and replays on new data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np

from klncc._data.column import Floats, Mask
from klncc.errors import DataError

State: TypeAlias = tuple[tuple[float, ...], ...]

_NO_LINE = np.empty(0)


class Memory:
    """Learns one tuple of numbers for each transform in an expression, or replays `state`.

    As in R, a transform learns from every row that has its variable, complete or not.
    """

    def __init__(self, state: State | None, present: Mask | None = None) -> None:
        self._replay = None if state is None else iter(state)
        self._present = present
        self.replaying = state is not None
        self.learned: list[tuple[float, ...]] = []
        # The last basis's coefficients for a straight line in its variable, up to a constant.
        self.line: Floats = _NO_LINE

    def evaluating_among(self) -> Memory:
        """For the condition in ``among=``, which is never replayed and so leaves no state."""
        return Memory(None, self._present)

    @contextmanager
    def among(self, chosen: Mask) -> Iterator[None]:
        """Learn only from the chosen rows."""
        present, count = self._present, len(self.learned)
        self._present = chosen if present is None else chosen & present
        if not self._present.any():
            raise DataError("no row meets the condition in among=.")
        yield
        self._present = present
        if len(self.learned) == count:
            raise DataError("it learns nothing from the data, so among= has no effect. Remove it.")

    def training(self, x: Floats) -> Floats:
        """The values in the rows that count."""
        return x if self._present is None else x[self._present]

    def recall(
        self,
        x: Floats,
        size: int,
        learn: Callable[[Floats], Iterable[float]],
        *,
        infinite: bool = False,
    ) -> Floats:
        """The `size` numbers that `learn` finds in the finite, or all known, values of `x`."""
        if self._replay is None:
            x = self.training(x)
            usable = ~np.isnan(x) if infinite else np.isfinite(x)
            if not usable.any():
                raise DataError("its variable has no finite value.")
            numbers = tuple(map(float, learn(x[usable])))
        else:
            numbers = next(self._replay, ())
        if len(numbers) != size or not np.isfinite(numbers).all():
            raise DataError(
                "what it takes from the data, such as a centre or a knot, is not finite."
            )
        self.learned.append(numbers)
        return np.array(numbers)
