"""The decimal that a stored float stands for: 0.1, where a float32 holds 0.10000000149."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The powers of ten that a float64 holds exactly, so that dividing by one rounds only once.
_POWERS = np.array([float(10**k) for k in range(23)])
_BLOCK = 2**14  # values at a time, so that the working arrays stay in the cache
# The last 29 bits of a float64, which a float32 lacks, and the 8 before them.
_BEYOND_FLOAT32, _END_OF_FLOAT32 = 2**29 - 1, 255 * 2**29
# What pandas reads for 0 in a SAS transport file.
_SAS_ZERO = 16.0**-65


def is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" and dtype.itemsize < 8


def as_printed(values: NDArray[Any]) -> NDArray[np.float64]:
    """Floats as float64. A narrow one becomes the shortest decimal that rounds to it."""
    if not is_narrow(values.dtype):
        return values.astype(np.float64, copy=False)
    if values.itemsize == 2:
        return _every_float16()[values.astype(np.float16, copy=False).view(np.uint16)]
    single = values.astype(np.float32, copy=False).ravel()
    wide = np.empty(len(single))
    for start in range(0, len(single), _BLOCK):
        wide[start : start + _BLOCK] = _shortest(single[start : start + _BLOCK])
    return wide.reshape(values.shape)


def restored(values: NDArray[np.float64], missing: NDArray[np.bool_] | None) -> NDArray[np.float64]:
    """Undo what the readers of SAS and Stata files do to decimals.

    Stata stores float32, which pyreadstat and haven widen. Such a column is known by its values:
    each is exactly the float32 of a decimal of up to six digits.
    """
    if np.count_nonzero(zero := values == _SAS_ZERO):
        return np.where(zero, 0.0, values)
    known = values if missing is None else values[~missing]
    bits = int(np.bitwise_or.reduce(known.view(np.uint64)))
    if bits & _BEYOND_FLOAT32 or not bits & _END_OF_FLOAT32:
        return values
    if (known == np.rint(known)).all():
        return values
    # The first few values settle it for nearly every other column.
    if not (_are_short(known[:16]) and _are_short(np.unique(known))):
        return values
    return as_printed(
        np.where(False if missing is None else missing, np.nan, values).astype(np.float32)
    )


def _are_short(values: NDArray[np.float64]) -> bool:
    return all(abs(v) < 1e6 and float(np.float32(f"{v:.6g}")) == v for v in values.tolist())


def _shortest(single: NDArray[np.float32]) -> NDArray[np.float64]:
    """What `_through_text` gives, many times faster: try 6 digits, then 7, 8 and 9."""
    wide = single.astype(np.float64)
    size = np.abs(wide)
    ordinary = (size >= 1e-13) & (size < 1e6)
    exact = (size < 2**24) & (wide == np.rint(wide))
    extreme = np.flatnonzero(np.isfinite(wide) & ~(ordinary | exact))
    wide[extreme] = _through_text(single[extreme])
    left = np.flatnonzero(ordinary & ~exact)
    decimals = 5 - np.floor(np.log10(size[left])).astype(np.intp)
    while len(left):
        power = _POWERS[decimals]
        rounded = np.rint(wide[left] * power) / power
        fits = rounded.astype(np.float32) == single[left]
        found, rest = np.flatnonzero(fits), np.flatnonzero(~fits)
        wide[left[found]] = rounded[found]
        left, decimals = left[rest], decimals[rest] + 1
    return wide


def _through_text(values: NDArray[Any]) -> NDArray[np.float64]:
    return np.array([float(np.format_float_scientific(value)) for value in values])


@cache
def _every_float16() -> NDArray[np.float64]:
    return _through_text(np.arange(2**16, dtype=np.uint16).view(np.float16))
