"""What a saved fit needs for its tables, contrasts and pooled intervals, as plain JSON."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from klncc._data import Coding
from klncc._data.column import Floats
from klncc._inference.rubin import Imputations
from klncc.results.estimate import Estimate
from klncc.results.margins import Margins
from klncc.results.saving.values import Field, write_numbers


def write_reporting(estimate: Estimate) -> dict[str, Any]:
    margins, pooled, aliases = estimate.margins, estimate.imputations, estimate.aliases
    return {
        "margins": margins and _write_margins(margins.shareable()),
        # Only which columns are involved: in a level of one person, a slope is that person's value.
        "aliases": [] if aliases is None else [list(estimate.labels[row != 0]) for row in aliases],
        "imputations": pooled and pooled._asdict() | {"between": write_numbers(pooled.between)},
    }


def read_reporting(
    saved: Field, names: tuple[str, ...], coef: Floats, coding: Coding
) -> dict[str, Any]:
    aliases = None
    if saved.at("aliases").value != []:
        rows = saved.at("aliases").items(int(np.isnan(coef).sum()))
        aliases = np.where([np.isin(names, row.words()) for row in rows], np.nan, 0)
    imputations = _read_imputations(saved.at("imputations"), len(names))
    saved.at("cov").require(saved.at("cov").value is not None or not imputations, "a matrix")
    margins = _read_margins(saved.at("margins"), coding)
    return {"margins": margins, "aliases": aliases, "imputations": imputations}


def _write_margins(margins: Margins) -> dict[str, Any]:
    return {
        "total": write_numbers(margins.total),
        "units": margins.units,
        "counts": {label: write_numbers(counts) for label, counts in margins.counts.items()},
        "values": {name: list(values) for name, values in margins.values.items()},
        "spans": {name: write_numbers(span) for name, span in margins.spans.items()},
    }


def _read_margins(saved: Field, coding: Coding) -> Margins | None:
    if saved.value is None:
        return None

    def entries(key: str) -> dict[str, Field]:
        saved.at(key).require(isinstance(saved.at(key).value, dict), "an object")
        return {name: saved.at(key).at(name) for name in saved.at(key).value}

    sizes = {variable.label: len(variable.levels) or 2 for variable in coding.variables}
    counts = {name: each.matrix(sizes.get(name, 0), 2) for name, each in entries("counts").items()}
    values = {
        name: each.list_of("a list of values", str, int, float, bool)
        for name, each in entries("values").items()
    }
    spans = {name: each.numbers(3) for name, each in entries("spans").items()}
    total = saved.at("total").numbers(2)
    finite = all(np.isfinite(each).all() for each in (total, *counts.values(), *spans.values()))
    saved.require(finite and all(values.values()), "counts and values")
    return Margins(
        total, int(saved.at("units").number(1, sys.float_info.max)), counts, values, spans
    )


def _read_imputations(saved: Field, width: int) -> Imputations | None:
    if saved.value is None:
        return None
    number = saved.at("number").value
    saved.at("number").require(type(number) is int and 1 < number < sys.maxsize, "a count from 2")
    complete_df = saved.at("complete_df").number(1, sys.float_info.max)
    return Imputations(number, saved.at("between").matrix(width, width), complete_df)
