"""The result of `validate`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from klncc._storage import stored
from klncc.results.summary import Reported, Summary

_NAMES = {"auc": "AUC", "brier": "Brier", "observed_expected": "observed/expected"}


@stored("validation")
@dataclass(frozen=True, eq=False, repr=False)
class Validation(Reported):
    """How well some models' risks hold at a horizon, as `validate` returns it.

    All limits are 95% ones.

    Attributes
    ----------
    horizon
        The time by which the risks were predicted.
    competing
        Whether the outcomes had competing events, and so whether they were allowed for.

    Examples
    --------
    >>> import klncc
    >>> data = klncc.datasets.load_wilms().assign(guess=lambda d: d.stage / 15)
    >>> result = klncc.validate({"stage": "guess"}, data, 1096, time="edrel", event="rel")
    >>> print(result.table.loc["stage", "auc"].round(1))
    0.6
    """

    horizon: float
    competing: bool
    _tables: dict[str, pd.DataFrame]
    _heading: Sequence[str]
    _notes: Sequence[str]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model, with ``auc``, ``brier`` and ``observed_expected``.

        Each has an ``_se``, a ``_lower`` and an ``_upper``. ``refitted`` marks a fit that had seen
        these people, and so was refitted in folds.
        """
        return self._tables["table"].copy()

    @property
    def differences(self) -> pd.DataFrame:
        """Each later model's ``auc`` and ``brier`` less the first model's.

        Each has a paired ``_se``, a ``_lower``, an ``_upper`` and a ``_p_value``.
        """
        return self._tables["differences"].copy()

    @property
    def calibration(self) -> pd.DataFrame:
        """For each ``model``, groups of people by tenths of predicted risk.

        The columns are the mean ``predicted`` risk, the ``observed`` one with its ``lower`` and
        ``upper`` limits, and the group's ``share`` of the cohort.
        """
        return self._tables["calibration"].copy()

    @property
    def net_benefit(self) -> pd.DataFrame:
        """For each ``model`` and ``threshold``, the ``net_benefit`` of treating from that risk up.

        It has ``lower`` and ``upper`` limits. So has ``gain``, the paired difference from the first
        model. ``treat_all`` is the net benefit of treating everyone.
        """
        return self._tables["net_benefit"].copy()

    @property
    def roc(self) -> pd.DataFrame:
        """For each ``model``, the ``sensitivity`` and ``specificity`` at each ``threshold``."""
        return self._tables["roc"].copy()

    def summary(self) -> Summary:
        """Each model's measures, and its differences from the first.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_wilms().assign(guess=lambda d: d.stage / 15)
        >>> print(klncc.validate({"a": "guess"}, data, 1096, time="edrel", event="rel").summary())
        Validation at time 1096
        ...
        """
        table, differences = self._tables["table"], self._tables["differences"]
        names = [f"{name}{' *' * bool(mark)}" for name, mark in table["refitted"].items()]
        names += [f"{name} − first" for name in differences.index]
        cells = {
            label: [*_with_limits(table, name), *_with_limits(differences, name)]
            for name, label in _NAMES.items()
        }
        title = f"Validation at time {self.horizon:g}"
        return Summary(title, self._heading, pd.DataFrame(cells, names), self._notes)

    def __repr__(self) -> str:
        return str(self.summary())


def _with_limits(table: pd.DataFrame, name: str) -> list[str]:
    """To the second figure of the narrowest interval's width."""
    if name not in table:
        return [""] * len(table)
    rows = table[[name, f"{name}_lower", f"{name}_upper"]].to_numpy()
    widths = rows[:, 2] - rows[:, 1]
    digits = 1 - int(np.floor(np.log10(widths[widths > 1e-9].min(initial=0.1))))
    return ["{1:.{0}f} ({2:.{0}f} to {3:.{0}f})".format(digits, *row) for row in rows]
