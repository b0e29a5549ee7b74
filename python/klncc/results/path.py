"""Fits over a grid of settings."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
import pandas as pd

from klncc._borrowing.way import ADAPTIVE, Setting
from klncc._data.column import Floats
from klncc._fitting.plan import Plan
from klncc._solver.problem import Solution
from klncc._storage import stored
from klncc.results.context import Context, Result
from klncc.results.summary import Reported, Summary


def settings_table(plan: Plan, settings: Sequence[Setting]) -> dict[str, Any]:
    """A column for each setting. Named external models get `eta_<name>` in place of `eta`."""
    models = (term.model for term in plan.externals)
    names = ["eta" if model.name is None else f"eta_{model.name}" for model in models] or ["eta"]
    rows = [
        (*(eta or (0,)), 1 if tau is None else tau, lam, alpha) for eta, tau, alpha, lam in settings
    ]
    columns = np.array(rows, dtype=np.float64).reshape(len(rows), len(names) + 3).T
    table = dict(zip([*names, "tau", "lam", "alpha"], columns, strict=True))
    adaptive = {
        name: np.full(len(rows), "adaptive", object) for name in names if ADAPTIVE in table[name]
    }
    return table | adaptive


@stored("path")
@dataclass(frozen=True, eq=False, repr=False)
class Path(Reported, Generic[Result]):
    """Fits over a grid, as `fit_path` returns them.

    ``path[i]`` is the fit in row i of `grid`. A path has a length, and can be iterated over.

    Attributes
    ----------
    stopped
        Why some points of the grid are left out, or None if it is complete.

    Examples
    --------
    >>> import klncc
    >>> study = klncc.datasets.simulate_matched(100, seed=1)
    >>> path = klncc.ConditionalLogit(study.X, study.case, study.sets).fit_path(lam=[0.1, 0.01])
    >>> path[-1].lam
    0.01
    """

    stopped: str | None
    _context: Context[Result]
    _settings: Sequence[Setting]
    _solutions: Sequence[Solution]

    @property
    def grid(self) -> pd.DataFrame:
        """A row for each point, with λ varying fastest.

        The columns are ``eta``, ``tau``, ``lam``, ``alpha``, ``nonzero``, ``loglik``, ``kkt`` and
        ``converged``. Named external models have ``eta_<name>`` in place of ``eta``.
        """
        solutions, shown = self._solutions, len(self._context.plan.shown)
        return pd.DataFrame(
            {
                **settings_table(self._context.plan, self._settings),
                "nonzero": (abs(self._values(shown)) > 0).sum(axis=1),
                "loglik": np.array([self._context.plan.loglik(s) for s in solutions]),
                "kkt": np.array([s.kkt for s in solutions]),
                "converged": np.array([s.converged for s in solutions]),
            },
            copy=False,
        )

    @property
    def coef(self) -> pd.DataFrame:
        """The coefficients, with the rows of `grid`."""
        labels = self._context.plan.labels()
        return pd.DataFrame(self._values(len(labels)), columns=labels, copy=False)

    def _values(self, width: int) -> Floats:
        return np.array([s.coef[:width] for s in self._solutions]).reshape(len(self), width)

    def summary(self) -> Summary:
        """Up to 20 evenly spaced rows of `grid`.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.

        Examples
        --------
        >>> import klncc
        >>> study = klncc.datasets.simulate_matched(100, seed=1)
        >>> model = klncc.ConditionalLogit(study.X, study.case, study.sets)
        >>> print(model.fit_path(lam=[0.1, 0.01]).summary())
        Path of 2 fits
        ...
        """
        shown = self.grid.iloc[
            np.unique(np.linspace(0, len(self) - 1, min(len(self), 20)).astype(int))
        ]
        return Summary(
            f"Path of {len(self)} fits", [], shown, [self.stopped] if self.stopped else []
        )

    def __len__(self) -> int:
        return len(self._solutions)

    def __getitem__(self, row: int) -> Result:
        row = operator.index(row)
        return self._context.result(self._settings[row], self._solutions[row])

    def __iter__(self) -> Iterator[Result]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<Path: {len(self)} fits{', stopped early' if self.stopped else ''}>"
