"""The types of what users pass, for the signatures of public calls.

The aliases are text, so that annotating a call imports nothing. Use them in modules that start
with ``from __future__ import annotations``.
"""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from narwhals.typing import IntoDataFrame, IntoSeries
    from numpy.typing import ArrayLike
    from scipy.sparse import sparray, spmatrix

ColumnLike: TypeAlias = "ArrayLike | IntoSeries | Sequence[object]"
"""A value for each row: an array, a list, or a pandas, polars or Arrow column."""

TableLike: TypeAlias = "IntoDataFrame | Mapping[str, ColumnLike]"
"""Named columns: a pandas, polars or Arrow frame, or a mapping from names to columns."""

MatrixLike: TypeAlias = "TableLike | ArrayLike | sparray[Any, Any] | spmatrix[Any]"
"""Rows × columns of numbers: a table, a dense array or a SciPy sparse matrix."""
