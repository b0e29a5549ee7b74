"""Splitting a target into folds that keep its sets, or its clusters, whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from klncc._data import Provenance
from klncc._data.column import Array, Codes, listing
from klncc._design.design import Design, varies_within
from klncc._fitting.plan import Plan
from klncc.errors import DataError

Splits = list[list[Codes]]  # for each repeat, each target's folds


class Units:
    """What resampling keeps whole, numbered in an order that does not depend on the rows'."""

    def __init__(self, codes: Codes, event: Array, stratum: Codes) -> None:
        self.codes, self._event, self._stratum = codes, event, stratum
        self.count = int(codes.max()) + 1
        self._events = np.bincount(codes, event, self.count)
        self._strata = np.zeros(self.count, dtype=np.int64)
        np.maximum.at(self._strata, codes, stratum)

    @staticmethod
    def of(plan: Plan, target: int) -> Units:
        design = plan.targets[target].study.design
        labelled = design.units_stand_alone or not (design.cluster is design.person is None)
        codes = design.units if labelled else _ranks_by_content(plan, target)
        return Units(codes, *design.balanced_on())

    @property
    def with_events(self) -> int:
        return int(np.count_nonzero(self._events))

    def take(self, rows: Array) -> Units:
        codes = np.unique(self.codes[rows], return_inverse=True)[1]
        return Units(codes, self._event[rows], self._stratum[rows])

    def deal(self, folds: int, rng: np.random.Generator) -> Codes:
        """Each row's fold. Units are shuffled, sorted by events and stratum, and dealt in turn."""
        order = np.lexsort((rng.random(self.count), self._strata, -self._events))
        turn = np.arange(self.count)
        # Dealing back and forth evens out the events when units have different numbers of them.
        fold = np.empty(self.count, dtype=np.int64)
        fold[order] = np.where(turn // folds % 2, folds - 1 - turn % folds, turn % folds)
        return fold[self.codes]


def random_folds(units: list[Units], folds: int, repeats: int, seed: Any) -> Splits:
    """For each repeat, the folds of each target."""
    fewest = min(each.with_events for each in units)
    if fewest < folds:
        raise DataError(
            f"{folds} folds need as many sets, clusters or rows with an event, but there are "
            f"{fewest}. Use fewer folds."
        )
    rng = np.random.default_rng(seed)
    return [[each.deal(folds, rng) for each in units] for _ in range(repeats)]


def given_folds(plan: Plan, tables: Sequence[Provenance], folds: Sequence[Any]) -> Splits:
    """Check each target's labels. A table or a matrix has a column for each repeat."""
    by_target = [
        [_read_split(column, table, study.design) for column in _columns(labels)]
        for labels, table, (study, _) in zip(folds, tables, plan.targets, strict=False)
    ]
    shapes = {(len(splits), int(split.max())) for splits in by_target for split in splits}
    if not all(by_target):
        raise DataError("folds has no columns. Give a label for each row, or a number of folds.")
    if len(shapes) > 1:
        raise DataError("folds must have the same number of folds in every repeat and every task.")
    return [list(split) for split in zip(*by_target, strict=True)]


def is_count(folds: Any) -> bool:
    return isinstance(folds, int | float | np.number)


def _columns(labels: Any) -> list[Any]:
    if isinstance(labels, pd.DataFrame):
        return [column for _, column in labels.items()]
    return list(labels.T) if isinstance(labels, np.ndarray) and labels.ndim == 2 else [labels]


def _read_split(labels: Any, table: Provenance, design: Design) -> Codes:
    (fold, names), units = table.align_labels(labels, "folds"), design.units
    if (split := varies_within(units, fold)).any():
        what = (
            f"the {'person' if design.cluster is None else 'cluster'} of {table.rows.first(split)}"
        )
        if design.cluster is None and design.units_stand_alone:
            what = f"set {listing([design.labels[design.group[split.argmax()]]])}"
        raise DataError(f"folds splits {what}. Give all its rows the same fold.")
    if np.count_nonzero(np.bincount(fold, design.event)) < 2:
        raise DataError(f"folds must put events in at least two of its folds, {listing(names)}.")
    return fold


def _ranks_by_content(plan: Plan, target: int) -> Codes:
    """Rows that tie on all these keys are interchangeable."""
    study, positions = plan.targets[target]
    keys = [getattr(study.design, name) for name in ("group", *study.design.per_row)]
    keys += [row for term in plan.externals for row in term.model.omitted]
    mixture = np.empty(study.width)
    by_name = np.argsort([plan.columns.names[j] for j in positions])
    mixture[by_name] = np.random.default_rng(0).uniform(1, 2, study.width)
    mixture /= np.sqrt(np.where(study.varies, study.variances, np.inf))
    keys.append(study.core.linear(mixture[None], study.threads)[0])
    ranks = np.empty(study.rows, dtype=np.int64)
    ranks[np.lexsort([key for key in reversed(keys) if key is not None])] = np.arange(study.rows)
    return ranks
