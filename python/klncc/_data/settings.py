"""Checks of scalar settings. Each returns the plain value, or names the argument in an error."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from klncc._data.column import Floats, listing
from klncc._data.printed import as_printed, is_narrow
from klncc.errors import DataError

_REAL = (float, numbers.Real)  # The first is far the quicker to test.
Word = TypeVar("Word", bound=str)


def number(
    value: object,
    name: str,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    exclusive: bool = False,
    infinite: bool = False,
) -> float:
    """A number in [low, high], or strictly inside if `exclusive`; finite unless `infinite`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, _REAL) and not isinstance(value, bool):
        real = float(as_printed(np.array(value)) if isinstance(value, np.floating) else value)
        inside = low < real < high if exclusive else low <= real <= high
        if inside and (infinite or math.isfinite(real)):
            return real
    kind = "a number" if infinite or math.isfinite(high - low) else "a finite number"
    raise DataError(f"{name} must be {kind}{_range(low, high, exclusive)}, not {listing([value])}.")


def grid(
    values: Any,
    name: str,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    infinite: bool = False,
) -> Floats:
    """One number or a sequence of them, each as `number` requires, in the order given."""
    if hasattr(values, "__array__") and is_narrow((array := np.asarray(values)).dtype):
        values = as_printed(array)
    items = np.atleast_1d(np.asarray(values, dtype=object))
    if not items.size:
        raise DataError(f"{name} is empty. Give at least one value.")
    # If one value of each type passes, and so do the extremes (or a NaN), all do.
    examples = dict(zip(map(type, items), items, strict=True))
    for item in examples.values():
        number(item, name, low, high, infinite=infinite)
    if np.float32 in examples or np.float16 in examples:
        return np.array([number(item, name, low, high, infinite=infinite) for item in items])
    reals = items.astype(np.float64)
    for item in items[[reals.argmin(), reals.argmax()]]:
        number(item, name, low, high, infinite=infinite)
    return reals


def whole(value: object, name: str, low: float = 0, high: float = math.inf) -> int:
    """A whole number in [low, high]. 5.0 counts, because that is how R passes 5."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    if isinstance(value, int | np.integer) and not isinstance(value, bool) and low <= value <= high:
        return int(value)
    raise DataError(f"{name} must be a whole number{_range(low, high)}, not {listing([value])}.")


def choice(value: object, name: str, options: Sequence[Word]) -> Word:
    """One of a few words."""
    if isinstance(value, str) and value in options:
        return options[options.index(value)]
    raise DataError(f"{name} must be one of {listing(options, len(options))}, not {value!r}.")


def flag(value: object, name: str) -> bool:
    """True or False, and nothing that merely converts to one."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise DataError(f"{name} must be True or False, not {value!r}.")


def _range(low: float, high: float, exclusive: bool = False) -> str:
    if low > -math.inf and high < math.inf:
        return f" {'strictly ' if exclusive else ''}between {low:g} and {high:g}"
    if low > -math.inf:
        return f" above {low:g}" if exclusive else f" of at least {low:g}"
    if high < math.inf:
        return f" below {high:g}" if exclusive else f" of at most {high:g}"
    return ""
