"""Checks of an external model's coefficients, covariance and published ratios."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from klncc._data import settings
from klncc._data.column import Floats, listing, not_numbers, read_column
from klncc._data.names import fold
from klncc.errors import DataError

# Within a set or stratum an intercept cancels, so one copied from a paper is harmless.
_INTERCEPTS = frozenset({"(intercept)", "intercept", "const", "_cons"})


class Coefficients(Mapping[str, float]):
    """Checked coefficients by name, which cannot be changed. Unlike a mappingproxy, it pickles."""

    def __init__(self, values: Mapping[str, float]) -> None:
        self._values = dict(values)

    def __getitem__(self, name: str) -> float:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


def is_intercept(name: str) -> bool:
    return fold(name) in _INTERCEPTS


def read_coefficients(coef: Any) -> Coefficients:
    items = _named(coef, "coef")
    _refuse_text(items.values(), "coef")
    return Coefficients({name: settings.number(v, f"coef[{name!r}]") for name, v in items.items()})


def read_covariance(cov: Any, names: list[str]) -> Floats:
    """A symmetric, positive semi-definite matrix in the order of `names`."""
    if isinstance(cov, pd.DataFrame):
        cov = cov.rename(index=str, columns=str)
        if absent := [name for name in names if name not in cov.index or name not in cov.columns]:
            raise DataError(f"cov has no row and column named {listing(absent)}, as coef has.")
        cov = cov.loc[names, names]
    try:
        matrix = np.array(cov, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"cov must be a matrix of numbers: {error}") from error
    if matrix.shape != (len(names), len(names)) or not np.isfinite(matrix).all():
        raise DataError(
            f"cov must be a finite {len(names)} × {len(names)} matrix, to go with coef. For "
            "standard errors alone, pass numpy.diag(se**2)."
        )
    spread = np.sqrt(np.maximum(np.abs(np.diag(matrix)), 1e-300))
    correlation = matrix / np.outer(spread, spread)
    if np.abs(correlation - correlation.T).max() > 1e-6:
        raise DataError("cov is not symmetric. Fill in both of its triangles.")
    if np.linalg.eigvalsh(correlation)[0] < -1e-6:
        raise DataError("cov is not positive semi-definite. Give it with more digits.")
    matrix = (matrix + matrix.T) / 2
    matrix.flags.writeable = False
    return matrix


def read_covers(covers: Any) -> str | tuple[str, ...]:
    if isinstance(covers, str):
        return covers if covers == "all" else (covers,)
    if not isinstance(covers, Iterable):
        raise DataError(
            "A score must say what it is built on, so that other columns are not pulled towards "
            'no effect. Pass covers="all", or a list of the columns that it uses.'
        )
    return tuple(map(str, covers))


def read_ratios(ratios: Any, lower: Any, upper: Any) -> tuple[list[str], Floats]:
    """The names, and for each a row of (ratio,) or (ratio, lower, upper)."""
    if isinstance(ratios, pd.DataFrame):
        if ratios.shape[1] not in (1, 3):
            raise DataError(
                f"ratios has the columns {listing(ratios.columns)}. Move the names to its index "
                "with set_index, and keep the ratio alone, or the ratio, lower and upper."
            )
        ratios = pd.Series(list(ratios.to_numpy()), ratios.index, dtype=object)
    rows = {
        name: list(np.ravel(np.array(v, object))) for name, v in _named(ratios, "ratios").items()
    }
    for what, limits in (("lower", lower), ("upper", upper)):
        given = {} if lower is None and upper is None else _named(limits, what)
        if given and set(given) != set(rows):
            raise DataError(f"{what} and ratios differ in {listing(sorted({*given} ^ {*rows}))}.")
        for name, limit in given.items():
            rows[name].append(limit)
    _refuse_text(chain(*rows.values()), "ratios")
    if {len(row) for row in rows.values()} == {1, 3}:
        rows = {name: [1, 1, 1] if row == [1] else row for name, row in rows.items()}
    if {len(row) for row in rows.values()} not in ({1}, {3}):
        raise DataError("Give every ratio alone, or every ratio with its lower and upper limit.")
    checked = [_checked_ratio(name, row) for name, row in rows.items()]
    return list(rows), np.array(checked)


def _checked_ratio(name: str, row: list[Any]) -> list[float]:
    """A reference level has the ratio 1, with limits that are blank or 1 too."""
    if pd.notna(row[0]) and row[0] == 1 and all(pd.isna(v) or v == 1 for v in row[1:]):
        return [1.0] * len(row)
    values = [settings.number(v, f"The ratio for {name!r}", 0, exclusive=True) for v in row]
    if len(values) == 3 and not (values[1] <= values[0] <= values[2] and values[1] < values[2]):
        raise DataError(
            f"The ratio for {name!r}, {values[0]:g}, must lie inside its interval, which is "
            f"({values[1]:g}, {values[2]:g}). The order is ratio, lower, upper."
        )
    return values


def _refuse_text(values: Iterable[Any], what: str) -> None:
    """One odd cell makes a file's whole column text, so the first value is seldom to blame."""
    if texts := [value for value in values if isinstance(value, str) and value.strip()]:
        raise not_numbers(read_column(texts, what), what)


def _named(values: Any, what: str) -> dict[str, Any]:
    if isinstance(values, pd.DataFrame):
        raise DataError(
            f"{what} must be one column with the names as its index, as in "
            'table.set_index("term")["estimate"].'
        )
    if not isinstance(values, Mapping | pd.Series) or not len(values):
        raise DataError(
            f"{what} must name its columns: give a dict or a Series with at least one entry. "
            "An array's columns are named x0, x1 and so on."
        )
    if any(name is None or name is pd.NA or name != name for name, _ in values.items()):
        raise DataError(f"{what} has an entry with no name. Name it, or drop the empty rows.")
    named = {str(name): value for name, value in values.items()}
    if len(named) < len(values):
        twice = [name for name, count in Counter(map(str, values.keys())).items() if count > 1]
        raise DataError(f"{what} names {listing(twice)} more than once.")
    return named
