"""What the simulators return."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from klncc._data.column import Floats
from klncc._storage import stored

Integers = NDArray[np.int64]
_Self = TypeVar("_Self", bound="_Simulated")


@dataclass(frozen=True, eq=False, repr=False)
class _Simulated(ABC):
    X: Floats
    coef: Floats
    _simulate: Callable[..., Any] = field(kw_only=True)

    @abstractmethod
    def _outcome(self) -> dict[str, NDArray[Any]]: ...

    @property
    def columns(self) -> list[str]:
        """The names of the columns of ``X``, which are those that a model gives to an array's."""
        return [f"x{j}" for j in range(len(self.coef))]

    @property
    def frame(self) -> pd.DataFrame:
        """The whole study as a new data frame."""
        return pd.DataFrame(self.X, columns=self.columns, copy=True).assign(**self._outcome())

    def external_coef(
        self, scale: float = 1.0, *, noise: float = 0.0, seed: int | None = None
    ) -> "pd.Series[float]":
        """Make the coefficients of an external model, as a noisy multiple of the truth.

        Parameters
        ----------
        scale : float, default 1
            The multiple. 1 is the same population, 0 a useless one, and −1 flips the signs.
        noise : float, default 0
            The standard deviation of the normal errors that are added.
        seed : int, optional
            The same seed gives the same errors.

        Returns
        -------
        pandas.Series
            The coefficients by name, for `External`.

        Examples
        --------
        >>> import klncc
        >>> study = klncc.datasets.simulate_matched(coef=[0.5, -1], seed=1)
        >>> study.external_coef(0.5).to_dict()
        {'x0': 0.25, 'x1': -0.5}
        """
        errors = np.random.default_rng(_apart(seed)).normal(0.0, noise, len(self.coef))
        return pd.Series(scale * self.coef + errors, index=self.columns)

    def source(self: _Self, size: int, scale: float = 1.0, *, seed: int | None = None) -> _Self:
        """Draw another study of the same design, to borrow from.

        Parameters
        ----------
        size : int
            Its number of sets, or of a cohort's rows.
        scale : float, default 1
            Its true coefficients, as a multiple of this study's.
        seed : int, optional
            The same seed gives the same study.

        Returns
        -------
        MatchedStudy or Cohort
            A new study of this one's class.

        Examples
        --------
        >>> import klncc
        >>> klncc.datasets.simulate_cohort(100, seed=1).source(2000, seed=2)
        <Cohort: 2,000 rows, 10 columns>
        """
        study: _Self = self._simulate(size, coef=scale * self.coef, seed=_apart(seed))
        return study

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.X.shape[0]:,} rows, {self.X.shape[1]:,} columns>"


def _apart(seed: int | None) -> np.random.SeedSequence:
    """A stream of its own, so that reusing the study's seed does not repeat the study's draws."""
    return np.random.SeedSequence(seed, spawn_key=(1,))


@stored("simulated sets")
@dataclass(frozen=True, eq=False, repr=False)
class MatchedStudy(_Simulated):
    """Matched sets from `simulate_matched`.

    Attributes
    ----------
    X : numpy.ndarray
        The covariates, as rows × columns.
    coef : numpy.ndarray
        The true coefficients.
    case : numpy.ndarray
        1 for a case, and 0 for a control.
    sets : numpy.ndarray
        Each row's set, numbered from 0.
    columns : list of str
        The names of X's columns: ``x0, x1, ...``.
    frame : pandas.DataFrame
        All the data: X's columns, ``case`` and ``set``.

    Examples
    --------
    >>> import klncc
    >>> study = klncc.datasets.simulate_matched(columns=2, seed=1)
    >>> model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    >>> list(study.frame)
    ['x0', 'x1', 'case', 'set']
    """

    case: Integers
    sets: Integers

    def _outcome(self) -> dict[str, NDArray[Any]]:
        return {"case": self.case, "set": self.sets}


@stored("simulated cohort")
@dataclass(frozen=True, eq=False, repr=False)
class Cohort(_Simulated):
    """A cohort from `simulate_cohort`.

    Attributes
    ----------
    X : numpy.ndarray
        The covariates, as rows × columns.
    coef : numpy.ndarray
        The true coefficients.
    time, event : numpy.ndarray
        Each person's exit time, and 1 if it was an event.
    entry : numpy.ndarray or None
        Each person's entry time. None without late entry.
    strata : numpy.ndarray or None
        Each person's stratum, numbered from 0. None with one stratum.
    hazard : numpy.ndarray
        Each stratum's constant baseline hazard.
    columns : list of str
        The names of X's columns: ``x0, x1, ...``.
    frame : pandas.DataFrame
        All the data: X's columns, ``time`` and ``event``, and ``entry`` and ``stratum`` where the
        cohort has them.

    Examples
    --------
    >>> import klncc
    >>> cohort = klncc.datasets.simulate_cohort(columns=2, strata=3, seed=1)
    >>> model = klncc.CoxModel(cohort.X, cohort.time, cohort.event, strata=cohort.strata)
    >>> list(cohort.frame)
    ['x0', 'x1', 'time', 'event', 'stratum']
    """

    time: Floats
    event: Integers
    entry: Floats | None
    strata: Integers | None
    hazard: Floats

    def _outcome(self) -> dict[str, NDArray[Any]]:
        named = {
            "time": self.time,
            "event": self.event,
            "entry": self.entry,
            "stratum": self.strata,
        }
        return {name: values for name, values in named.items() if values is not None}
