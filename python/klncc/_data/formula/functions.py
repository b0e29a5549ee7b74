"""The functions that a formula may call. This list is all that an expression can reach."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from klncc._data.column import Array, Column, Floats, listing, not_numbers
from klncc._data.formula import bases, factors, matrices
from klncc._data.formula.memory import Memory
from klncc._data.formula.operators import (
    Value,
    apply_operator,
    constants,
    elementwise,
    floats,
    if_else,
    items,
    scalar,
    sequence,
    single,
)
from klncc._data.formula.syntax import AMONG, SYMBOLS, Call, Expression, walk
from klncc._data.settings import flag, whole
from klncc.errors import DataError

MAX_GROUPS = 100

_ALIASES = {"from": "start", "to": "stop"}
# What to do without a function that no column could replace.
_INSTEAD = {
    "frailty": "Use strata() for a baseline in each group, or cluster() for robust errors.",
    "tt": "For an effect that changes with time, split the follow-up into (start, stop] rows.",
    "pspline": "Use an unpenalised spline, such as ns(x, 4).",
    "ridge": "Pass lam= and alpha=0 to fit().",
    "offset": "It must be a term by itself.",
    "cluster": "It must be a term by itself.",
    "Surv": "It must be the whole left side.",
}


def check_calls(expression: Expression) -> None:
    """Refuse an unknown function, or an argument that is given twice, before any data is read."""
    for node in walk(expression.tree):
        if isinstance(node, Call) and node.function not in SYMBOLS:
            try:
                find_function(node.function)
                if AMONG in dict(node.options) and node.function not in TRANSFORMS:
                    raise DataError(f"{node.function}() has no argument among=. Remove it.")
                if len({parameter(name) for name, _ in node.options}) < len(node.options):
                    raise DataError(f"{node.function}() is given an argument twice. Keep one.")
            except DataError as error:
                raise DataError(f"Cannot compute {expression.text}: {error}") from None


def find_function(name: str) -> Callable[..., Value]:
    function = FUNCTIONS.get(name) or TRANSFORMS.get(name)
    if function is None:
        advice = "Compute the values as a column of the data, and name that column."
        advice = _INSTEAD.get(name.partition(".")[0], advice)
        here = " here" if name in ("offset", "cluster", "Surv") else ""
        raise DataError(f"formulas have no function {name}(){here}. {advice}")
    return function


def parameter(name: str) -> str:
    """The Python parameter for the name of an argument in R."""
    return _ALIASES.get(name) or name.replace(".", "_").lower()


def scale(memory: Memory, x: Value, center: Value = True, scale: Value = True) -> Column:
    values = floats(single(x))
    if center is True:
        center = memory.recall(values, 1, lambda sample: [sample.mean()])
    values = values - scalar(center)
    if scale is True:
        scale = memory.recall(values, 1, lambda v: [math.sqrt(v @ v / max(len(v) - 1, 1))])
    if scale is not False and scalar(scale) <= 0:
        raise DataError("its variable is constant, so it cannot be scaled.")
    return Column(values if scale is False else values / scalar(scale), x.missing)


def _summarise(
    memory: Memory, x: Value, size: int, function: Callable[[Floats], Any], na_rm: Value
) -> Floats:
    """`size` numbers from the training values, of which infinite ones count too."""

    def learn(sample: Floats) -> Any:
        if not flag(na_rm, "na.rm") and np.isnan(memory.training(values)).any():
            raise DataError("its variable has missing values, so na.rm=FALSE leaves no result.")
        return np.atleast_1d(function(sample))

    values = floats(single(x))
    return memory.recall(values, size, learn, infinite=True)


def _statistic(function: Callable[[Floats], Any]) -> Callable[..., float]:
    def statistic(memory: Memory, x: Value, *, na_rm: Value = True) -> float:
        return scalar(_summarise(memory, x, 1, function, na_rm))

    return statistic


def _extreme(function: Callable[[Any], Any]) -> Callable[..., float]:
    """As in R, one number for all rows and all arguments."""

    def extreme(memory: Memory, x: Value, *others: Value, na_rm: Value = True) -> float:
        parts = [
            _summarise(memory, v, 1, function, na_rm) if isinstance(v, Column) else constants(v)
            for v in (x, *others)
        ]
        values = np.hstack(parts)
        values = values[~np.isnan(values)] if flag(na_rm, "na.rm") else values
        return float(function(values)) if values.size else math.nan

    return extreme


def quantile(
    memory: Memory,
    x: Value,
    probs: Value = (0, 0.25, 0.5, 0.75, 1),
    na_rm: Value = True,
    *,
    type: Value = 7,
) -> Value:
    shares = constants(probs).ravel()
    if not (shares.size and ((shares >= 0) & (shares <= 1)).all()):
        raise DataError("its probabilities must be between 0 and 1.")
    if scalar(type) != 7:
        raise DataError("only R's default quantiles, type=7, are known. Write out the values.")
    values = _summarise(memory, x, shares.size, partial(_quantiles, shares=shares), na_rm)
    return tuple(values.tolist()) if shares.size > 1 else scalar(values)


def quantiles(memory: Memory, x: Value, n: Value = 4) -> Column:
    """The groups Q1 to Qn. Each holds its upper cut-point, and the outer ones have no end."""
    values, n = floats(single(x)), whole(n, "the number of groups", 2, MAX_GROUPS)

    def learn(sample: Floats) -> Floats:
        cuts = _quantiles(sample, np.arange(1, n) / n)
        if not np.bincount(np.searchsorted(cuts, sample), minlength=n).all():
            raise DataError(
                f"its variable has too many tied values for {n} groups: the cut-points would be "
                f"{listing(cuts, 12)}. Use fewer groups, or write the breaks in cut()."
            )
        return cuts

    codes = np.searchsorted(memory.recall(values, n - 1, learn, infinite=True), values)
    unknown = np.isnan(values)
    if (unknown if x.missing is None else unknown & ~x.missing).any():
        raise DataError("its variable is undefined in some rows. Correct them, or the formula.")
    levels = [f"Q{k + 1}" for k in range(n)]
    return Column(np.where(unknown, -1, codes), x.missing, levels, categorical=True)


def _quantiles(x: Floats, shares: Floats) -> Floats:
    """Hyndman and Fan's type 7. NumPy's rounds differently, which can move a row across a cut."""
    weight, rank = np.modf(1 + (len(x) - 1) * shares)
    below, above = np.sort(x)[np.array([rank - 1, rank - (weight == 0)], dtype=np.intp)]
    values: Floats = np.where(below == above, below, (1 - weight) * below + weight * above)
    return values


def _standard_deviation(x: Floats) -> float:
    return float(x.std(ddof=1)) if len(x) > 1 else math.nan


def as_numeric(x: Value) -> Value:
    """R would give a factor's codes, which change with the levels present, so that is refused."""
    if not isinstance(x, Column) or x.levels is None:
        return elementwise(np.positive, x)
    if x.categorical:
        raise DataError("its variable is a factor. Compute the scores that you want as a column.")
    try:
        numbers = np.array([*map(float, x.levels), math.nan])
    except (TypeError, ValueError):
        raise not_numbers(x, "its variable") from None
    return Column(numbers[x.values], x.missing)


def is_na(x: Value) -> Column:
    """True where a value is missing, and also where it is undefined, as 0/0 is."""
    column = single(x)
    undefined = column.values != column.values
    return Column(undefined if column.missing is None else undefined | column.missing)


def round_(x: Value, digits: Value = 0) -> Value:
    return elementwise(partial(_rounded, digits=whole(digits, "digits", -300, 300)), x)


def _rounded(x: Floats, digits: int) -> Floats:
    """As in R 4: the nearer of the two candidates as floats, and the even one in a tie."""
    unit = 10.0**digits
    count = np.floor(np.abs(x) * unit)
    down, up = count / unit, np.ceil(np.abs(x) * unit) / unit
    excess = (np.abs(x) - down) - (up - np.abs(x))
    nearest = np.where((excess < 0) | ((excess == 0) & (count % 2 == 0)), down, up)
    rounded: Floats = np.where(count < 1e15, np.copysign(nearest, x), x)  # a float has 15 digits
    return rounded


def log(x: Value, base: Value = None) -> Value:
    if base is None:
        return elementwise(np.log, x)
    return elementwise(lambda value, b: np.log(value) / np.log(b), x, base)


def _of_one(function: Callable[[Array], Array]) -> Callable[[Value], Value]:
    return lambda x: elementwise(function, x)


def _of_several(function: np.ufunc) -> Callable[..., Value]:
    return lambda x, *others: reduce(partial(elementwise, function), others, x)


_OF_ONE = ("log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "floor", "sin", "cos")

FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{prefix + name: _of_one(getattr(np, name)) for name in _OF_ONE for prefix in ("", "np.")},
    **dict.fromkeys(("log", "np.log"), log),
    **dict.fromkeys(("ceiling", "np.ceil"), _of_one(np.ceil)),
    **dict.fromkeys(("pmin", "np.minimum"), _of_several(np.minimum)),
    **dict.fromkeys(("pmax", "np.maximum"), _of_several(np.maximum)),
    **dict.fromkeys(("ifelse", "np.where"), if_else),
    "factor": factors.factor,
    "as.factor": factors.as_factor,
    "interaction": factors.interaction,
    "strata": factors.strata,
    "round": round_,
    "I": lambda x: x,
    "c": lambda *values: tuple(item for value in values for item in items(value)),
    "seq": sequence,
    "as.numeric": as_numeric,
    "as.integer": lambda x: elementwise(np.trunc, as_numeric(x)),
    "is.na": is_na,
    "np.square": _of_one(np.square),
    "np.power": lambda x, y: apply_operator("^", x, y),
    "cut": factors.cut,
    "contr.treatment": factors.contr_treatment,
    "cbind": matrices.cbind,
}

# These give numbers that are the same for every row.
SUMMARIES: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("mean", "np.mean"), _statistic(np.mean)),
    **dict.fromkeys(("median", "np.median"), _statistic(np.median)),
    "sd": _statistic(_standard_deviation),
    "min": _extreme(np.min),
    "max": _extreme(np.max),
    "quantile": quantile,
}

# These take the Memory first.
TRANSFORMS: dict[str, Callable[..., Value]] = {
    **SUMMARIES,
    "quantiles": quantiles,
    "scale": scale,
    "center": lambda memory, x: scale(memory, x, scale=False),
    "poly": bases.poly,
    "bs": bases.bs,
    "ns": bases.ns,
    "C": factors.contrast,
    "contrasts": matrices.contrasts,
    "Treatment": factors.treatment,
    "relevel": factors.relevel,
}
