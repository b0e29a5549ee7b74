"""The part of `Fit` that compares one set of covariates with another."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from klncc._data import Coding, settings, suggestion
from klncc._data.column import Array, Column, Floats, listing
from klncc._data.formula.terms import Term, encode_terms
from klncc._data.frame import Frame, require_frame
from klncc._data.matrix import dense
from klncc._data.names import match_names
from klncc._data.rows import Rows, refuse_reordered
from klncc._types import ColumnLike, MatrixLike
from klncc.errors import DataError, warn
from klncc.results.coefficients import Coefficients
from klncc.results.estimate import Estimate
from klncc.results.term_names import has_levels_of

_POINTS = 100  # of a curve, on each side of the median


class Contrasting(Coefficients):
    def contrast(
        self, data: MatrixLike, reference: MatrixLike, level: float = 0.95
    ) -> pd.DataFrame:
        """The log ratio of each row against a reference, with the fit's own kind of interval.

        Parameters
        ----------
        data
            The covariates' values, in the data's units. A variable that is left out is held equal
            on both sides, so give only those that differ and those that they interact with.
        reference
            The same variables, in one row or in one for each row of ``data``.
        level
            The confidence level.

        Returns
        -------
        pandas.DataFrame
            ``estimate``, ``se``, ``lower``, ``upper`` and ``p_value`` on the log scale, with the
            index of ``data``. A row is NaN if it has a missing value, or if the data cannot
            estimate it. A penalised fit has only ``estimate``, and NaN for the rest.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_gbsg()
        >>> formula = "Surv(rfstime, status) ~ hormon * meno + age"
        >>> fit = klncc.CoxModel.from_formula(formula, data).fit()
        >>> treated = {"hormon": [1, 1], "meno": [0, 1]}
        >>> untreated = {"hormon": [0, 0], "meno": [0, 1]}
        >>> fit.contrast(treated, untreated)["estimate"].round(1).tolist()
        [-0.4, -0.4]
        """
        estimate = self._estimate
        weights, offset, index = _differences(estimate, data, reference)
        missing = np.isnan(weights).any(axis=1) | np.isnan(offset)
        weights[missing] = 0
        found = estimate.contrasts(weights, np.where(missing, np.nan, offset))
        if (unknown := np.isnan(found.estimate) & ~missing).any():
            absent = estimate.labels[estimate.unmet(weights[unknown]).any(axis=0)]
            warn(
                f"{unknown.sum()} of {len(unknown)} contrasts are NaN, because they depend on "
                f"{listing(absent)}, which the data cannot estimate."
            )
        lower, upper = found.limits(level)
        columns = {"estimate": found.estimate, "se": found.se, "lower": lower, "upper": upper}
        return pd.DataFrame({**columns, "p_value": found.p_value}, index)

    def curve(
        self,
        variable: str,
        reference: float | str | None = None,
        *,
        values: ColumnLike | None = None,
        by: str | Mapping[str, ColumnLike] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The log ratio along one variable, against one of its values.

        Parameters
        ----------
        variable
            A column of the data, such as ``"age"`` for ``ns(age, 3)``.
        reference
            Where the ratio is 1. By default a factor's reference level, the lowest of up to ten
            distinct values, or else the median to about two digits.
        values
            Where to compute the ratio. By default at each level or each of up to ten distinct
            values, or else from about the 1st to the 99th percentile.
        by
            The column that ``variable`` interacts with, for a curve at each of its levels. A dict
            gives the values of one or more such columns. Each curve has its own reference.
        level
            The confidence level.

        Returns
        -------
        pandas.DataFrame
            The columns of `contrast`, indexed by ``by`` and the variable. Limits are pointwise.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_gbsg()
        >>> fit = klncc.CoxModel.from_formula("Surv(rfstime, status) ~ ns(age, 3)", data).fit()
        >>> fit.curve("age", 50, values=[30, 50])["estimate"].round(1).tolist()
        [1.2, 0.0]
        """
        estimate = self._estimate
        name = input_name(estimate, variable, "variable")
        reference = default_reference(estimate, name) if reference is None else reference
        if np.ndim(reference) or pd.isna(reference):
            raise DataError(f"reference must be one value of {name!r}, not {reference!r}.")
        axes = _subgroups(estimate, by)
        if name in axes:
            raise DataError(f"by must be another column than {name!r}.")
        axes[name] = _grid(estimate, name, reference) if values is None else _listed(values, name)
        grid = pd.MultiIndex.from_product([*axes.values()], names=[*axes])
        rows = grid.to_frame(index=False)
        table = self.contrast(rows, rows.assign(**{name: reference}), level)
        return table.set_axis(grid if len(axes) > 1 else grid.get_level_values(0))


def input_name(estimate: Estimate, name: object, what: str) -> str:
    """The model's own spelling of a column of the data."""
    inputs = estimate.columns.coding.inputs
    (place,) = match_names([name], inputs, what)
    if place is None:
        raise DataError(
            f"{what} must be a column of the data that the model's terms read, and {name!r} is "
            f"not. {suggestion(str(name), inputs)}"
        )
    return inputs[place]


def default_reference(estimate: Estimate, name: str) -> Any:
    margins = estimate.margins
    if margins is not None and name in margins.spans:
        return float(margins.spans[name][1])
    values = _few_values(estimate, name, "reference= and values=")
    factors = (v for v in estimate.coding.variables if v.levels and v.expression.names == (name,))
    if factor := next(factors, None):
        codes = factor.encode(require_frame({name: values})).values
        return values[int(codes.argmin())]
    return values[0]


def _few_values(estimate: Estimate, name: str, instead: str) -> list[Any]:
    if estimate.margins is not None and name in estimate.margins.values:
        return list(estimate.margins.values[name])
    for variable in estimate.columns.coding.variables:
        if has_levels_of(variable, name):
            return list(variable.levels)
    raise DataError(f"The fit has no short list of the values of {name!r}. Give {instead}.")


def _grid(estimate: Estimate, name: str, reference: Any) -> list[Any]:
    if estimate.margins is None or name not in estimate.margins.spans:
        return _few_values(estimate, name, "values=")
    low, middle, high = estimate.margins.spans[name]
    halves = np.linspace([low, middle], [middle, high], _POINTS + 1)
    return list(np.union1d(halves, settings.number(reference, "reference")).tolist())


def _subgroups(estimate: Estimate, by: Any) -> dict[str, list[Any]]:
    if isinstance(by, Mapping):
        return {input_name(estimate, key, "by"): _listed(each, key) for key, each in by.items()}
    if by is None:
        return {}
    name = input_name(estimate, by, "by")
    return {name: _few_values(estimate, name, f"them, as in by={{{name!r}: [...]}}")}


def _listed(values: Any, name: str) -> list[Any]:
    column = require_frame({name: values}).column(name)
    if not len(column.values) or column.missing is not None:
        raise DataError(f"The values of {name!r} must be at least one, with none missing.")
    return list(_plain(column).tolist())


def _differences(
    estimate: Estimate, data: Any, reference: Any
) -> tuple[Floats, Floats, pd.Index[Any]]:
    """Each row's weights on the fit's columns, its difference in the offset, and its label."""
    coding, offset = estimate.columns.coding, np.zeros(1)
    first, second = (Frame.of(_as_row(side)) for side in (data, reference))
    if first is None or second is None:
        columns = coding.columns
        ours, theirs = coding.encode(first or data), coding.encode(second or reference)
        _refuse_other_rows(ours.rows, theirs.rows)
    else:
        _refuse_other_rows(first.rows, second.rows)
        terms, offsets = _differing_terms(coding, first, second)
        columns = tuple(dict.fromkeys(name for term in terms for name in term.names))
        ours, theirs = (coding.encode(frame, columns=columns) for frame in (first, second))
        offset = encode_terms(offsets, first).sum(1) - encode_terms(offsets, second).sum(1)
    weights = np.zeros((ours.rows.n_kept, len(estimate.coef)))
    weights[:, estimate.places(columns)] = dense(ours.x).astype(np.float64) - dense(theirs.x)
    return weights, offset, ours.index


def _as_row(side: Any) -> Any:
    """A row that was taken from a data frame is a Series."""
    return side.to_dict() if isinstance(side, pd.Series) else side


def _refuse_other_rows(data: Rows, reference: Rows) -> None:
    if reference.size not in (1, data.size):
        raise DataError(
            f"reference has {reference.size} rows. Give it one, or one for each of the "
            f"{data.size} rows of data."
        )
    if data.labels is not None and reference.labels is not None:
        refuse_reordered(
            [("data", pd.Series(0, data.labels)), ("reference", pd.Series(0, reference.labels))]
        )


def _differing_terms(
    coding: Coding, data: Frame, reference: Frame
) -> tuple[list[Term], list[Term]]:
    """The terms and the offsets that read a column in which the two sides differ."""
    parts = (coding.as_terms(), [*map(Term.of, coding.offsets)])
    inputs = list(dict.fromkeys(name for term in chain(*parts) for name in term.inputs))
    given, other = (_given(frame, inputs, coding) for frame in (data, reference))
    if given != other or not given:
        lacking = listing(sorted(given ^ other)) if given != other else "every variable"
        raise DataError(f"One of data and reference lacks {lacking}. Give both the same variables.")
    differ = {name for name in given if _differ(data.column(name), reference.column(name))}
    terms, offsets = ([t for t in part if differ.intersection(t.inputs)] for part in parts)
    for term in (*terms, *offsets):
        if absent := [name for name in term.inputs if name not in given]:
            raise DataError(
                f"The ratio depends on {listing(absent)}, because of the term {term.label}. Give "
                "its value on both sides, or in a curve's by=."
            )
    return terms, offsets


def _given(frame: Frame, inputs: list[str], coding: Coding) -> set[str]:
    """Unless the table is complete, a column that the model does not read may be a misspelling."""
    places = {name: place for name in inputs if (place := frame.find(name)) is not None}
    if not places.keys() >= set(coding.inputs):
        used = set(places.values())
        for name in (name for j, name in enumerate(frame.names) if j not in used):
            raise DataError(
                f"The model's terms read no column {name!r}. {suggestion(name, inputs)}"
            )
    return set(places)


def _differ(first: Column, second: Column) -> bool:
    if first.missing is not None or second.missing is not None:
        return True
    return bool((_plain(first) != _plain(second)).any())


def _plain(column: Column) -> Array:
    return (
        column.values if column.levels is None else np.array(column.levels, object)[column.values]
    )
