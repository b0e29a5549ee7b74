"""Samples, and their designs. The two tables are joined here, so klncc reads these formulas."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pandas as pd

from klncc._data.formula.syntax import parse_expression
from klncc._data.frame import Frame
from klncc._from_r.spelling import Spelling
from klncc._from_r.values import Held, sent
from klncc.designs import CaseCohort, NestedCaseControl
from klncc.sampling import sample_ncc


def sample(cohort: pd.DataFrame, options: dict[str, Any]) -> dict[str, Any]:
    """Only the added columns, since R takes the cohort's rows itself."""
    drawn: Any = sample_ncc(cohort, **options)
    return sent(drawn[[name for name in drawn if name not in cohort]])


def design(nested: bool, options: dict[str, Any]) -> Held:
    return Held((NestedCaseControl if nested else CaseCohort)(**options))


def describe_design(design: Held) -> dict[str, Any]:
    """The cohort's rows are labelled by their positions."""
    inclusion = design.value.inclusion
    return {
        "text": repr(design.value).partition(": ")[2].removesuffix(">"),
        "inclusion": sent({"cohort_position": inclusion.index, "probability": inclusion}),
    }


def design_model(design: Held, labels: dict[str, str], options: dict[str, Any]) -> Held:
    """`labels` has R's label for the text of each variable."""
    model = design.value.model(**options)
    coding = model._study.coding
    spelling = Spelling({parse_expression(text).label: label for text, label in labels.items()})
    return Held(model, spelling.with_columns(coding))


def model_columns(model: Held, names: list[str]) -> dict[str, Any]:
    """Those of the columns that the model's table has, on its rows, and the levels of any."""
    frame: Frame = model.value._provenance.frame
    columns = {name: frame.column(name) for name in names if frame.find(name) is not None}
    return {
        "rows": frame.rows.n_kept,
        "columns": {name: _for_r(column) for name, column in columns.items()},
    }


def _for_r(column: Any) -> dict[str, Any]:
    return {
        "values": column.values.copy() if column.is_logical else column.values.astype(float),
        "missing": None if column.missing is None else column.missing.copy(),
        "levels": None if column.levels is None else [*map(str, column.levels)],
    }


CALLS: tuple[Callable[..., Any], ...] = (
    sample,
    design,
    describe_design,
    design_model,
    model_columns,
)
