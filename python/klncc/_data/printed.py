"""A float32 or float16 stands for the decimal that it prints as: 0.1, not 0.10000000149."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The powers of ten that a float64 holds exactly, so that dividing by one rounds only once.
_POWERS = np.array([float(10**k) for k in range(23)])
_BLOCK = 2**14  # values at a time, so that the working arrays stay in the cache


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
