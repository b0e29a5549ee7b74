"""The tables that results return."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import pandas as pd


def new_table(columns: Mapping[str, Any], index: pd.Index[Any] | None = None) -> pd.DataFrame:
    """A frame that takes over the given arrays."""
    table = pd.DataFrame(dict(enumerate(columns.values())), index, copy=False)
    table.columns = _headings(tuple(columns)).copy(deep=True)
    return table


@lru_cache(maxsize=16)
def _headings(names: tuple[str, ...]) -> pd.Index[Any]:
    """An index of text takes as long to make as all the rest of a small table."""
    index: pd.Index[Any] = pd.Index(names)
    return index
