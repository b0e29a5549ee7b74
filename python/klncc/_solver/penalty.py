"""The user's penalty settings, matched to the columns of a fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from klncc._data import match_names, read_labels, settings, suggestion
from klncc._data.column import Codes, Floats
from klncc._design.alignment import Aligned, Columns
from klncc._storage import stored
from klncc.errors import DataError


@stored("penalty")
class Penalty(NamedTuple):
    factor: Floats  # v, by column
    group: Codes | None = None  # a code for each column, or None if each stands alone
    standardize: bool = True

    @staticmethod
    def read(columns: Columns, factor: object, groups: object, standardize: object) -> Penalty:
        return Penalty(
            _read_factor(factor, columns.names, columns.terms),
            None if groups is None else _read_groups(groups, columns.names, columns.terms),
            settings.flag(standardize, "standardize"),
        )

    def coverage_and_scale(
        self, studies: Sequence[Aligned], shares: Sequence[float]
    ) -> tuple[Floats, Floats]:
        """Γ² and σ, from the studies in which each column varies, weighted by `shares`."""
        coverage, variance = np.zeros(len(self.factor)), np.zeros(len(self.factor))
        for (study, positions), share in zip(studies, shares, strict=True):
            weight = share * study.varies
            coverage[positions] += weight
            variance[positions] += weight * study.variances
        if not self.standardize:
            return coverage, np.ones(len(coverage))
        unknown = coverage == 0  # These get a scale of 1.
        return coverage, np.sqrt((variance + unknown) / (coverage + unknown))

    def tolerance(self, tol: float, studies: Sequence[Aligned], names: Sequence[str]) -> float:
        """On the user's scale, the column in the largest units would hide the others' residuals."""
        if self.standardize or not any(study.varies.any() for study, _ in studies):
            return tol
        deviations = np.sqrt(np.concatenate([s.variances[s.varies] for s, _ in studies]))
        low, high = deviations.min(), deviations.max()
        if high > 1e7 * low or high > 1e10 or low < 1e-10:
            places = np.concatenate([positions[s.varies] for s, positions in studies])
            finest, coarsest = (
                names[places[k]] for k in (deviations.argmin(), deviations.argmax())
            )
            raise DataError(
                f"The standard deviations run from {low:.2g} ({finest!r}) to {high:.2g} "
                f"({coarsest!r}). With standardize=False they must lie between 1e-10 and 1e10, "
                "and within a factor of 1e7. Change the units, or use standardize=True."
            )
        return float(max(tol * min(10 * low / high, 1), 1e-12))


def _read_factor(factor: Any, columns: Sequence[str], terms: Sequence[str]) -> Floats:
    values = np.ones(len(columns))
    if factor is None:
        return values
    if _is_named(factor):
        for places, value in _by_name(list(factor.items()), "penalty_factor", columns, terms):
            values[places] = settings.number(value, "penalty_factor", 0)
    else:
        values = settings.grid(factor, "penalty_factor", 0)
        _require_length(len(values), "penalty_factor", columns)
    return values


def _read_groups(groups: Any, columns: Sequence[str], terms: Sequence[str]) -> Codes:
    if isinstance(groups, str):
        settings.choice(groups, "penalty_groups", ["terms"])
        return np.unique(terms, return_inverse=True)[1]
    pairs = _named_members(groups)
    if pairs is None:
        codes = read_labels(groups, "penalty_groups").codes
        _require_length(len(codes), "penalty_groups", columns)
    else:
        codes, numbers = np.full(len(columns), -1), dict[Any, int]()
        for places, label in _by_name(pairs, "penalty_groups", columns, terms):
            codes[places] = numbers.setdefault(label, len(numbers))
    return np.where(codes < 0, np.arange(len(columns), 2 * len(columns)), codes)


def _named_members(groups: Any) -> list[tuple[Any, Any]] | None:
    """(name, group) pairs from {name: group}, {group: names} or lists of names; else None."""
    if not isinstance(groups, Sequence | Mapping | pd.Series):
        return None
    given: Any = groups
    items = list(given.items() if _is_named(given) else enumerate(given))
    if all(isinstance(members, list | tuple | set) for _, members in items):
        return [(name, label) for label, members in items for name in members]
    return items if _is_named(groups) else None


def _is_named(values: Any) -> bool:
    if isinstance(values, pd.Series):
        return bool(values.index.dtype.kind not in "iu")
    return isinstance(values, Mapping)


def _by_name(
    pairs: list[tuple[Any, Any]], what: str, columns: Sequence[str], terms: Sequence[str]
) -> list[tuple[list[int], Any]]:
    """Replace each name by its column, or by the columns of the term that it names."""
    members: dict[str, list[int]] = {}
    for j, term in enumerate(terms):
        members.setdefault(term, []).append(j)
    members.update({column: [j] for j, column in enumerate(columns)})
    known = list(members)
    found = []
    for (name, value), k in zip(
        pairs, match_names((n for n, _ in pairs), known, what), strict=True
    ):
        if k is None:
            raise DataError(
                f"{what} names {name!r}, which is no column. {suggestion(str(name), known)}"
            )
        found.append((members[known[k]], value))
    # A column's own entry overrides its term's.
    return sorted(found, key=lambda pair: -len(pair[0]))


def _require_length(count: int, what: str, columns: Sequence[str]) -> None:
    if count != len(columns):
        raise DataError(
            f"{what} has {count} values, but the fit has {len(columns)} columns. Give one for "
            "each, or a dict by name."
        )
