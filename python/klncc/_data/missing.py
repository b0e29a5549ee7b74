"""What other programs write for a missing value.

A code that can mean nothing else is read as missing. Text could be a label, so it is refused.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

# R's integer and logical NA, as reticulate and rpy2 hand them over.
_R_NA = -(2**31)
# The second is bit64's NA, and NaT or NaN cast to an integer. The third is SPSS's system-missing.
_NUMBER_CODES = (_R_NA, -(2**63), float(np.finfo(np.float64).min))
# The classes of pandas' Stata reader and of rpy2, which need not be imported to be recognised.
_CLASSES = frozenset(
    {"StataMissingValue", "NACharacterType", "NAIntegerType", "NALogicalType", "NARealType"}
)

# A spreadsheet's errors in any language (#N/A, #DIV/0!, #WERT!), and Stata's and SAS's .a to .z.
_NEVER_A_LABEL = re.compile(r"#[^\s#]+[!?]|#\w/\w|#N[AV]|#{3,}|Err:5\d\d|\.[A-Za-z_]")
# What R, Python, SAS, Stata, SPSS and databases print. "None" and "null" are often real levels.
_PRINTED = frozenset(
    {"NA", "<NA>", "N/A", "n/a", "nan", "NaN", "NAN", "-nan", "NaT", "NULL", r"\N", ".", "?"}
)
# Beside one of these, "NA" is North America.
_REGIONS = frozenset({"EU", "EMEA", "APAC"})
# What people type. These are suspect only where the other labels are numbers or identifiers.
_TYPED = frozenset({"na", "n.a.", "n/a", "none", "null", "..", "*", "-", "--", "\u2013", "\u2014"})
_TYPED_FOR_AN_IDENTIFIER = _TYPED | {"missing", "unknown"}
_MOST_LEVELS = 20  # more labels than this, each with a digit, are identifiers
_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d., ]*([eE][-+]?\d+)?\s*%?\s*")


def missing_numbers(values: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Where an array of numbers holds NaN or a code for it, or None if nowhere."""
    kind = values.dtype.kind
    if kind == "b" and values.base is not None:
        return _logical_na(values)
    if kind not in "fi" or not values.size or (kind == "i" and values.itemsize < 4):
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


def _logical_na(values: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    """reticulate shows R's logical array as the first byte of each integer, so NA looks False."""
    whole = values.base if isinstance(values.base, np.ndarray) else values
    if min(whole.strides, default=0) != 4 or 'capsule object "r_object"' not in repr(whole.base):
        return None
    integers = as_strided(values.view(np.uint8), (*values.shape, 4), (*values.strides, 1))
    return missing_numbers(integers.view(np.int32)[..., 0])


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


def missing_as_text(labels: Sequence[Any], *, declared: bool) -> list[str]:
    """The labels that look like a missing value. Declaring levels vouches for all but a few."""
    texts = [label.strip() for label in labels if isinstance(label, str)]
    suspects = [text for text in texts if _NEVER_A_LABEL.fullmatch(text)]
    if suspects or declared:
        return suspects
    words = [text for text in texts if not _DIGIT.search(text)]
    printed = _PRINTED if _REGIONS.isdisjoint(words) else _PRINTED - {"NA"}
    if suspects := [word for word in words if word in printed]:
        return suspects
    others = len(labels) - len(words)
    if not (words and others):
        return []
    if len(words) == len(texts) and all(len(word) == 1 for word in words):
        return words  # letters among true numbers are pyreadstat's form of .a to .z
    if others > _MOST_LEVELS:
        return [word for word in words if word.casefold() in _TYPED_FOR_AN_IDENTIFIER]
    among_numbers = all(is_number_text(text) for text in texts if text not in words)
    return words if among_numbers and all(word.casefold() in _TYPED for word in words) else []


def is_number_text(value: object) -> bool:
    """Whether this is text that a person would read as a number, such as "1,5"."""
    return isinstance(value, str) and _NUMBER.fullmatch(value) is not None
