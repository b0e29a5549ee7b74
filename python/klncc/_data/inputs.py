"""Everything in a table but its covariates: the checks that arrays and formulas share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from klncc._data.column import Array, Column, Floats, Mask, any_of, as_numbers, mask_or_none
from klncc._data.labels import Labelled, cross, factorise
from klncc._data.matrix import is_finite
from klncc._data.outcome import read_event, tie_times
from klncc._data.rows import Rows
from klncc._data.sampled import RISK_STRATUM
from klncc._data.sets import LostCases, check_extra, lost_case_rows, spread_within_sets
from klncc._data.settings import choice
from klncc.errors import DataError, warn


@dataclass
class Inputs:
    """A model's inputs on all the caller's rows.

    `roles` maps each role that was given (event, group, time, entry, weights, offset, cluster, id)
    to its columns, under the names that messages use. Only group, offset and cluster can have
    several.
    """

    rows: Rows
    matched: bool
    roles: dict[str, dict[str, Column]]
    extras: dict[str, dict[str, Column]]

    def present(self) -> Mask | None:
        """The rows whose weight is not 0, or None if that is all of them."""
        if "weights" not in self.roles:
            return None
        ((what, column),) = self.roles["weights"].items()
        weights = as_numbers(column, what)
        bad = (weights < 0) | np.isinf(weights)
        if bad.any():
            raise DataError(
                f"{what} must be finite and not negative to serve as weights, but is "
                f"{weights[bad][0]:g} in {self.rows.first(bad)}."
            )
        return None if weights.all() else weights != 0

    def complete(self, gaps: Mapping[str, Mask], missing: str) -> dict[str, Any]:
        """Drop incomplete rows and return the fields of a Table. `gaps` are the covariates'."""
        choice(missing, "missing", ("raise", "drop"))
        present = self.present()
        counts, dropped = self._incomplete(gaps, present, missing)
        unused = dropped if present is None else any_of([dropped, ~present])
        rows = self.rows if unused is None else self.rows._replace(kept=np.flatnonzero(~unused))
        _refuse_empty(rows, counts)
        fields: dict[str, Any] = {"rows": rows, "missing_counts": counts}
        for role in ("time", "entry", "weights", "offset"):
            if role in self.roles:
                fields[role] = _finite_sum(self.roles[role], rows)
        if not self.matched:
            fields["time"], fields["entry"] = tie_times(fields["time"], fields.get("entry"), rows)
        for role, name in (("cluster", "cluster"), ("id", "person")):
            if role in self.roles:
                fields[name] = cross(_take(self.roles[role], rows.kept)).codes
        event = self.event(present)
        fields["event"] = self._with_cases(event if rows.kept is None else event[rows.kept])
        fields.update(self._groups(event, dropped, rows))
        if dropped is not None:
            fields["n_missing"] = int(np.count_nonzero(dropped))
            warn(
                f"Dropped {fields['n_missing']} of {rows.size} rows for missing values "
                f"({_describe(counts)})."
            )
        return fields

    def _incomplete(
        self, gaps: Mapping[str, Mask], present: Mask | None, missing: str
    ) -> tuple[dict[str, int], Mask | None]:
        """Count the missing values of each column, and mark the rows that have any."""
        own = [
            (what, column.missing)
            for columns in self.roles.values()
            for what, column in columns.items()
            if column.missing is not None
        ]
        counts, dropped = {}, None
        for what, mask in (*own, *gaps.items()):
            gap = mask if present is None else mask_or_none(mask & present)
            if gap is not None and missing == "raise":
                raise DataError(
                    f"{what!r} is missing in {self.rows.first(gap)}. Fill in the values, or pass "
                    'missing="drop" to leave such rows out.'
                )
            if gap is not None:
                counts[what], dropped = int(np.count_nonzero(gap)), any_of([dropped, gap])
        return counts, dropped

    def event(self, present: Mask | None) -> Mask:
        ((what, column),) = self.roles["event"].items()
        if present is not None:
            column = column._replace(missing=any_of([column.missing, ~present]))
        return read_event(column, what)

    def _with_cases(self, event: Mask) -> Mask:
        if not np.count_nonzero(event):
            (what,) = self.roles["event"]
            kind = "cases" if self.matched else "events"
            raise DataError(f"There are no {kind}: {what} is 0 or False in every complete row.")
        return event

    def _groups(self, event: Mask, dropped: Mask | None, rows: Rows) -> dict[str, Any]:
        """The sets or strata, with what belongs to whole sets."""
        if "group" not in self.roles:
            return {"group": np.zeros(rows.n_kept, dtype=np.int64), "group_labels": [None]}
        sets = groups = cross(self.roles["group"])
        if rows.kept is not None:
            groups = factorise(Column(sets.codes[rows.kept], None, sets.labels), "")
        fields: dict[str, Any] = {"group": groups.codes, "group_labels": groups.labels}
        if not self.matched:
            return fields
        weights = None
        for what, column in self.roles.get("weights", {}).items():
            weights = spread_within_sets(as_numbers(column, what), sets, what)
        extras, fields["risk_stratum_labels"] = self._extras(sets)
        fields["extras"] = {k: v if rows.kept is None else v[rows.kept] for k, v in extras.items()}
        for name, values in fields["extras"].items():
            known = np.where(values < 0, np.nan, values) if name == RISK_STRATUM else values
            check_extra(name, known, groups.codes, rows)
        if dropped is not None:
            (outcome,) = self.roles["event"].values()
            lost = lost_case_rows(event, outcome.missing, dropped, sets)
            code_in_table = np.full(len(sets.labels) + 1, -1, dtype=np.int64)
            code_in_table[sets.codes[rows.kept]] = groups.codes
            fields["lost"] = LostCases(
                code_in_table[sets.codes[lost]],
                None if weights is None else weights[lost],
                {name: values[lost] for name, values in extras.items()},
            )
        return fields

    def _extras(self, sets: Labelled) -> tuple[dict[str, Array], Any]:
        extras: dict[str, Array] = {}
        labels = None
        for name, columns in self.extras.items():
            if name == RISK_STRATUM:
                codes, labels = cross(columns)
                spread = spread_within_sets(np.where(codes < 0, np.nan, codes), sets, name, labels)
                extras[name] = np.nan_to_num(spread, nan=-1).astype(np.int64)
            else:
                (column,) = columns.values()
                extras[name] = spread_within_sets(as_numbers(column, name), sets, name)
        return extras, labels


def read_extra(values: Any, name: str, rows: Rows) -> Column:
    """Read an input for absolute risk, where one number can stand for every set."""
    if isinstance(values, int | float | np.number | np.bool_):
        values = np.full(rows.size, values)
    return rows.read(values, name)


def finite_numbers(column: Column, what: str, rows: Rows) -> Floats:
    """A private float64 copy of a column that is given on the rows in use."""
    values = np.array(as_numbers(column, what))
    if not is_finite(values) and (bad := mask_or_none(~np.isfinite(values))) is not None:
        state = "missing" if np.isnan(values[bad][0]) else "infinite"
        raise DataError(f"{what} is {state} in {rows.first(bad)}. Give a finite number.")
    return values


def _finite_sum(columns: dict[str, Column], rows: Rows) -> Floats:
    first, *others = (finite_numbers(c.take(rows.kept), what, rows) for what, c in columns.items())
    return sum(others, first)


def _take(columns: dict[str, Column], kept: Array | None) -> dict[str, Column]:
    return {what: column.take(kept) for what, column in columns.items()}


def _describe(counts: Mapping[str, int], limit: int = 8) -> str:
    worst = sorted(counts, key=counts.__getitem__, reverse=True)
    rest = f", and {len(worst) - limit} more columns" if len(worst) > limit else ""
    return ", ".join(f"{name}: {counts[name]}" for name in worst[:limit]) + rest


def _refuse_empty(rows: Rows, counts: Mapping[str, int]) -> None:
    if not rows.size:
        raise DataError("The data has no rows.")
    if not rows.n_kept and counts:
        raise DataError(f"No row is complete. Missing values: {_describe(counts)}.")
    if not rows.n_kept:
        raise DataError("All the weights are zero. Give some rows a positive weight.")
