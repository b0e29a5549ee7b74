"""How a sample's `case_fraction` tells that the sample was matched.

The columns `risk_stratum` and `caliper` are easily left behind, and absolute risk would then be
wrong. It cannot be had without `case_fraction`, so that column repeats the news in its 10th to 14th
decimals. They survive a text file, and are too small to matter to any other use of the number.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from klncc._data.column import Floats, Mask

# Arbitrary digits, which saved samples hold: never change them.
IN_STRATA, IN_CALIPER = 27_183, 31_417
UNSTATED = "matching_unstated"

_KEPT, _CODES = 1e9, 1e5


def marked(fraction: float, *, strata: bool, caliper: bool) -> float:
    if not (strata or caliper):
        return fraction
    code = IN_CALIPER if caliper else IN_STRATA
    return (round(fraction * _KEPT) * _CODES - code) / (_KEPT * _CODES)


def has_mark(fractions: Floats, code: int) -> Mask:
    return np.asarray(np.abs(-fractions * (_KEPT * _CODES) % _CODES - code) < 0.1)


def unmarked(fractions: Floats) -> Floats:
    return np.where(has_mark(fractions, IN_STRATA), fractions.round(9), fractions)


def noting_silence(extras: Mapping[str, Any]) -> dict[str, Any]:
    """A typed-in `case_fraction` has no mark, so the caller must speak of the matching."""
    typed = isinstance(extras.get("case_fraction"), int | float | np.number)
    silent = typed and extras.get("at_risk") is not None and extras.get("caliper") is None
    return {**extras, UNSTATED: True} if silent else dict(extras)
