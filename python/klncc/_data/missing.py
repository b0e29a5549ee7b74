"""The values that other programs hand over for a missing one, and that can mean nothing else."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# R's integer and logical NA, as reticulate and rpy2 hand them over.
_R_NA = -(2**31)
# The second is bit64's NA, and NaT or NaN cast to an integer. The third is SPSS's system-missing.
_NUMBER_CODES = (_R_NA, -(2**63), float(np.finfo(np.float64).min))
# The classes of pandas' Stata reader and of rpy2, which need not be imported to be recognised.
_CLASSES = frozenset(
    {"StataMissingValue", "NACharacterType", "NAIntegerType", "NALogicalType", "NARealType"}
)


def missing_numbers(values: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Where an array of numbers holds NaN or a code for it, or None if nowhere."""
    kind = values.dtype.kind
    if kind not in "fi" or not values.size:
        return None
    # argmin is the quicker on a short column. Both find a NaN.
    lowest = float(values[values.argmin()] if values.ndim == 1 else values.min())
    if lowest > _R_NA:
        return None
    mask: NDArray[np.bool_] = values != values
    for code in _NUMBER_CODES:
        if not code < lowest:
            mask |= values == np.array([code])
    return mask if mask.any() else None


def without_codes(values: NDArray[Any]) -> NDArray[Any]:
    """The array itself, or a copy with NaN in place of any code."""
    gaps = missing_numbers(values)
    return values if gaps is None else np.where(gaps, np.nan, values)


def is_missing(value: object) -> bool:
    """Whether one value of a column of labels or objects stands for none."""
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, int | float) and value in _NUMBER_CODES:
        return True
    return value is None or value is pd.NA or is_missing_object(value) or bool(value != value)


def is_missing_object(value: object) -> bool:
    return type(value).__name__ in _CLASSES
