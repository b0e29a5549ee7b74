"""Tests of terms, contrasts, curves, tables, pooling and validation, under R's names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import pandas as pd

from klncc import validation
from klncc._data.column import listing
from klncc._data.formula.matrices import is_matrix
from klncc._from_r.results import Plain
from klncc._from_r.spelling import Spelling
from klncc._from_r.values import Held, held_in, joint_spelling, report, sent, unwrapped
from klncc.errors import DataError
from klncc.results import nested, pooling
from klncc.results import table as tables


def anova(fits: list[Held], test: Any) -> Plain:
    if len(fits) == 1:
        found = fits[0].value.anova(test)
    else:
        found = pd.concat(nested.anova(a.value, b.value, test=test) for a, b in pairwise(fits))
    return report(found, "term", joint_spelling(fits).labels)


def contrast(fit: Held, data: pd.DataFrame, reference: pd.DataFrame, level: float) -> Plain:
    inputs = fit.value._estimate.columns.coding.inputs
    only_in_r = {name for names in fit.reads.values() for name in names}.difference(inputs)
    sides = (
        side.drop(columns=list(only_in_r), errors="ignore").reset_index(drop=True)
        for side in (data, reference)
    )
    return report(fit.value.contrast(*sides, level))


def curve(fit: Held, variable: str, options: dict[str, Any]) -> Plain:
    by = options.get("by", ())
    varied = {name.casefold() for name in (variable, *([by] if isinstance(by, str) else by))}
    for column, names in fit.reads.items():
        if varied.intersection(map(str.casefold, names)):
            raise DataError(
                f"Only R can compute {column!r}, so use kl_contrast() on the values that you want."
            )
    found = fit.value.curve(variable, **options)
    axes, rest = sent(found.index.to_frame()), report(found)
    return {key: axes[key] + rest[key] for key in axes}


def table(fits: Any, options: dict[str, Any]) -> Plain:
    spelling = joint_spelling(fits)
    options = spelling.from_r(options) | (
        {"labels": spelling.keys_from_r(options["labels"])} if "labels" in options else {}
    )
    shown = options.get("terms")
    for fit in held_in(fits):
        for term in fit.value._estimate.columns.coding.as_terms():
            names = {term.label, *(name for v in term.variables for name in v.expression.names)}
            if any(is_matrix(v.expression) for v in term.variables) and (
                shown is None or names & set(shown)
            ):
                raise DataError(
                    f"A table has no rows for {listing([fit.spelling.term(term.label)])}. "
                    "Leave it out of terms or, if it is a factor, give it treatment contrasts, as "
                    "with factor(x, ordered = FALSE)."
                )
    found = tables.table(unwrapped(fits), **options)
    return sent(found.map(spelling.labels))


def pool(fits: list[Held]) -> Held:
    return replace(fits[0], value=pooling.pool(unwrapped(fits)), spelling=joint_spelling(fits))


def validate(options: dict[str, Any]) -> Plain:
    found = validation.validate(**unwrapped(options))
    return {
        "table": report(found.table, "model"),
        "differences": report(found.differences, "model"),
        "calibration": report(found.calibration),
        "roc": report(found.roc),
        "net.benefit": report(found.net_benefit),
        "text": Spelling().text(str(found.summary())),
    }


CALLS: tuple[Callable[..., Any], ...] = (anova, contrast, curve, table, pool, validate)
