"""Fits over a grid of settings."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
import pandas as pd

from klncc._borrowing.way import ADAPTIVE, Setting
from klncc._core import Status
from klncc._data.output import new_table
from klncc._fitting.plan import Plan
from klncc._solver.solution import Solution, Solutions
from klncc._storage import fields_of, stored
from klncc.results.context import Context, Result
from klncc.results.summary import Reported, Summary


def settings_table(plan: Plan, settings: Sequence[Setting]) -> dict[str, Any]:
    """A column for each setting. Named external models get `eta_<name>` in place of `eta`."""
    models = (term.model for term in plan.externals)
    names = ["eta" if model.name is None else f"eta_{model.name}" for model in models] or ["eta"]
    etas, taus, alpha, lam = zip(*settings, strict=True)
    eta = zip(*etas, strict=True) if etas[0] else [[0] * len(settings)]
    columns = np.array([*eta, [1 if tau is None else tau for tau in taus], lam, alpha], np.float64)
    table = dict(zip([*names, "tau", "lam", "alpha"], columns, strict=True))
    adaptive = {
        name: np.full(len(settings), "adaptive", object)
        for name in names
        if ADAPTIVE in table[name]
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
    _solutions: Solutions

    @property
    def grid(self) -> pd.DataFrame:
        """A row for each point, with λ varying fastest.

        The columns are ``eta``, ``tau``, ``lam``, ``alpha``, ``nonzero``, ``loglik``, ``kkt`` and
        ``converged``. Named external models have ``eta_<name>`` in place of ``eta``.
        """
        plan, found = self._context.plan, self._solutions
        coef = found.coef[:, : len(plan.shown)]
        columns = {
            **settings_table(plan, self._settings),
            "nonzero": (abs(coef[:, coef.any(axis=0)]) > 0).sum(axis=1),
            "loglik": plan.logliks(found),
            "kkt": np.array(found.kkt),
            "converged": np.array([status == Status.CONVERGED for status in found.status]),
        }
        return new_table(columns)

    @property
    def coef(self) -> pd.DataFrame:
        """The coefficients, with the rows of `grid`."""
        labels = self._context.plan.labels()
        values = self._solutions.coef[:, : len(labels)].copy()
        return pd.DataFrame(values, columns=labels, copy=False)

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

    def _state(self) -> dict[str, Any]:
        return fields_of(self) | {"_solutions": tuple(self._solutions)}

    @staticmethod
    def _restore(
        stopped: str | None,
        _context: Context[Any],
        _settings: Sequence[Setting],
        _solutions: Sequence[Solution],
    ) -> Path[Any]:
        return Path(stopped, _context, _settings, Solutions.of(_solutions))

    def __len__(self) -> int:
        return len(self._solutions)

    def __getitem__(self, row: int) -> Result:
        row = operator.index(row)
        return self._context.result(self._settings[row], self._solutions[row])

    def __iter__(self) -> Iterator[Result]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<Path: {len(self)} fits{', stopped early' if self.stopped else ''}>"
