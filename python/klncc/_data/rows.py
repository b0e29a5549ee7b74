"""The caller's rows: how many there are, what they are called, and lining inputs up with them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from klncc._data.column import Array, Column, Mask, listing, read_column
from klncc._storage import stored
from klncc.errors import DataError


@stored("rows")
class Rows(NamedTuple):
    """`size` rows with their pandas index, if any, and which of them are still in use."""

    size: int
    labels: pd.Index[Any] | None = None
    kept: Array | None = None

    @property
    def n_kept(self) -> int:
        return self.size if self.kept is None else len(self.kept)

    def kept_index(self) -> pd.Index[Any]:
        """The labels of the rows in use."""
        labels = pd.RangeIndex(self.size) if self.labels is None else self.labels
        return labels if self.kept is None else labels.take(self.kept)

    def first(self, flagged: Mask) -> str:
        """Name the first flagged row among those in use, and count the rest."""
        found = np.flatnonzero(flagged)
        rest = f" (and {len(found) - 1} more)" if len(found) > 1 else ""
        return f"row {listing([self.kept_index()[found[0]]])}{rest}"

    def read(self, values: Any, what: str) -> Column:
        """Read one value for each of the caller's rows. A Series is matched by its index."""
        if type(values) is np.ndarray:
            column = read_column(values, what)
        else:
            values = _squeeze(values)
            column = read_column(values, what)
            if self.labels is not None and isinstance(values, pd.Series):
                column = column.take(_positions(values.index, self.labels, what))
        if len(column.values) != self.size:
            raise DataError(
                f"{what} has {len(column.values)} values, but the data has {self.size} rows."
            )
        return column

    def read_kept(self, values: Any, what: str) -> Column:
        """Read one value for each row in use, given for those rows or for all the caller's."""
        values = _squeeze(values)
        column = read_column(values, what)
        length = len(column.values)
        if isinstance(values, pd.Series):
            if self.labels is None:
                _refuse_shuffled(values.index, what)
            elif not values.index.equals(self.labels):
                return column.take(_positions(values.index, self.kept_index(), what))
        if length == self.size:
            return column.take(self.kept)
        if length != self.n_kept:
            complete = "" if self.kept is None else f", of which {self.n_kept} are used"
            raise DataError(
                f"{what} has {length} values, but the data has {self.size} rows{complete}."
            )
        return column


def refuse_reordered(inputs: list[tuple[str, Any]]) -> None:
    """Beside an X with no index, Series are read by position, so they must agree on the order."""
    indexes = [(what, v.index) for what, v in inputs if isinstance(v, pd.Series)]
    for what, index in indexes[1:]:
        other, reference = indexes[0]
        same_rows = index is not reference and len(index) == len(reference)
        if same_rows and not index.equals(reference) and index.isin(reference).all():
            raise DataError(
                f"{what} and {other} list the same rows in different orders, and X has no index "
                "to settle it. Pass X as a DataFrame, or put them in X's order."
            )


def _squeeze(values: Any) -> Any:
    return (
        values.iloc[:, 0] if isinstance(values, pd.DataFrame) and values.shape[1] == 1 else values
    )


def _positions(given: pd.Index[Any], wanted: pd.Index[Any], what: str) -> Array | None:
    if given is wanted or given.equals(wanted):
        return None
    advice = "Give it the data's index, or pass .to_numpy() to match rows by position."
    if not (given.is_unique and wanted.is_unique):
        raise DataError(f"The index of {what} differs from the data's, and labels repeat. {advice}")
    positions = given.get_indexer(wanted)
    if positions.min(initial=0) < 0:
        raise DataError(
            f"The index of {what} lacks the data's rows {listing(wanted[positions < 0], 3)}. "
            + advice
        )
    return positions


def _refuse_shuffled(index: pd.Index[Any], what: str) -> None:
    """Such an index could number the model's rows, or come from a frame that was shuffled."""
    if index.dtype.kind in "iu" and not index.is_monotonic_increasing:
        raise DataError(
            f"{what} is a Series whose index is out of order, but the model's data had no index "
            "to match it to. Pass .to_numpy() if it is in the data's order, else sort it first."
        )
