"""Keeping people's identifiers out of files that are meant to be shared."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from klncc._data.column import Array, Codes, Mask, listing
from klncc._design.design import Design, count_distinct
from klncc._design.study import Observed, Study

SMALL = 5  # sets or people; the usual threshold for a cell of a published table
# Most rows have one dummy of an identifier. Of rare markers, at most 1/e of rows have exactly one.
_ALONE = 0.9


def identifiers(model: Observed) -> str | None:
    """The objection to a factor, or its dummies, if most levels have only a few units."""
    for what, example in _identifying(model):
        return (
            f"Most {what}, such as {listing([example])}, belong to fewer than {SMALL} people or "
            "sets, so a saved file would identify them. Leave them out or merge them. To keep the "
            "fit for yourself, pickle it."
        )
    return None


def any_rare(level: Codes, size: int, design: Design) -> bool:
    """Whether any of the levels below `size` may belong to only a few people, sets or clusters."""
    counts = [design.fewest_people(level, np.arange(len(level)))]
    counts += [] if design.cluster is None else [count_distinct(level, design.cluster)]
    return any(len(each) < size or (each[:size] < SMALL).any() for each in counts)


def _identifying(model: Observed) -> Iterator[tuple[str, object]]:
    frame, study = model._provenance.frame, model._study
    for variable in study.coding.variables:
        if frame is not None and len(variable.levels) > SMALL:
            level = variable.encode(frame).values
            rare = _is_rare(level, np.arange(study.rows), study.design)
            if rare.sum() > max(SMALL, len(np.unique(level)) / 2):
                yield f"levels of {variable.label!r}", variable.levels[rare.argmax()]
    if study.width > SMALL and not model._provenance.unnamed:
        column, rows = _dummies(study)
        rare = _is_rare(column, rows, study.design)
        per_row = np.bincount(rows[rare[column]])
        alone = np.count_nonzero(per_row == 1)
        if rare.sum() > SMALL and alone > max(study.rows / 2, _ALONE * np.count_nonzero(per_row)):
            yield "dummy columns", study.coding.columns[rare.argmax()]


def _is_rare(level: Codes, rows: Array, design: Design) -> Mask:
    sizes = design.fewest_people(level, rows)
    if design.cluster is not None:  # a cluster may be one person, or a whole hospital
        sizes[count_distinct(level, design.cluster[rows]) == 1] = 1
    return np.asarray((sizes > 0) & (sizes < SMALL))


def _dummies(study: Study) -> tuple[Codes, Codes]:
    """The column and the row of each 1 in the caller's own columns that could be such dummies."""
    plain = {v.label for v in study.coding.variables if v.kind in ("number", "logical")}
    own = np.flatnonzero(
        [study.coding.terms is None or t in plain for t in study.coding.column_terms]
    )
    found = []
    for block in [own] if study.is_sparse else study.blocks(own):
        if study.is_sparse:
            ones: Any = study.sparse_columns(block)
        else:  # They may have been standardised.
            values = study.values(block).T
            ones = scipy.sparse.csc_array(values > values.min(axis=0))
        few = np.flatnonzero(np.diff(ones.indptr) * SMALL <= study.rows)
        rows, column = ones[:, few].nonzero()
        found.append([block[few][column], rows])
    column, rows = np.hstack(found).astype(np.int64)
    return column, rows
