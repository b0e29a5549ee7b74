"""The markers of a scan: lining them up with a model's rows, and reading them a block at a time."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from klncc._data.column import Array, Codes, as_array, as_numbers
from klncc._data.frame import Frame
from klncc._data.matrix import named_series_as_frame, read_matrix, refuse_repeated
from klncc._data.rows import Rows
from klncc._data.table import Provenance
from klncc.errors import DataError

_BLOCK_ENTRIES = 2**22  # 32 MB, if they have to be converted
_LEAST_BLOCK = 32  # markers: twice what the core fits at once
_BLOCKS_BETWEEN_RELEASES = 16


class Markers(NamedTuple):
    labels: pd.Index[Any]
    size: int  # their rows, of which the model may use only some
    rows: Codes  # the one that belongs to each of the model's
    cut: Callable[[slice], Any]  # some of the markers, as yet unread

    @property
    def starts(self) -> range:
        """Of the blocks. They depend on the shape alone, so results don't depend on the workers."""
        step = max(_BLOCK_ENTRIES // self.size // _LEAST_BLOCK, 1) * _LEAST_BLOCK
        return range(0, len(self.labels), step)

    def blocks(self) -> Iterator[Any]:
        starts = self.starts
        for k, start in enumerate(starts, 1):
            yield (block := self.cut(slice(start, start + starts.step)))
            if k % _BLOCKS_BETWEEN_RELEASES == 0:
                _release_pages(block)


def read_markers(data: Any, model: Provenance) -> Markers:
    if (names := _as_names(data)) is not None:
        markers = _from_names(names, model)
    elif (
        frame := None if scipy.sparse.issparse(data) else Frame.of(named_series_as_frame(data))
    ) is not None:
        rows = _line_up(frame.rows, len(frame.names), model)
        markers = _from_frame(frame, np.arange(len(frame.names)), rows)
    else:
        markers = _from_matrix(data, model)
    if not len(markers.labels):
        raise DataError("There are no markers to scan. Pass at least one column.")
    return markers


def read_block(block: Any) -> Array:
    """Rows × markers of a type that the core reads, with NaN for missing values."""
    if not isinstance(block, Frame):
        dense = block.toarray() if isinstance(block, scipy.sparse.csc_array) else block
        return np.asarray(read_matrix(dense, "markers").x)
    if (x := block.as_matrix()) is not None:
        return x
    return np.array([as_numbers(block.column(n), f"The marker {n!r}") for n in block.names]).T


def _as_names(data: Any) -> list[str] | None:
    if isinstance(data, str):
        return [data]
    listed = isinstance(data, list | tuple) or getattr(data, "ndim", None) == 1
    if listed and not scipy.sparse.issparse(data) and all(isinstance(name, str) for name in data):
        return list(data)
    return None


def _from_names(names: list[str], model: Provenance) -> Markers:
    if model.frame is None:
        raise DataError(
            "The markers are given by name, but only a model built from a formula has a table to "
            "find them in. Pass the columns themselves."
        )
    rows = model.frame.rows
    positions = np.array([model.frame.position(name) for name in names], dtype=np.int64)
    kept = np.arange(rows.size) if rows.kept is None else rows.kept
    return _from_frame(model.frame.on(rows._replace(kept=None)), positions, kept)


def _from_frame(frame: Frame, positions: Codes, rows: Codes) -> Markers:
    refuse_repeated([frame.names[j] for j in positions.tolist()], "The table of markers")
    labels = pd.Index(frame.keys(positions))
    return Markers(labels, frame.rows.size, rows, lambda part: frame.select(positions[part]))


def _from_matrix(data: Any, model: Provenance) -> Markers:
    """Anything with a shape that can be sliced stays where it is, as an array on a disk does."""
    x: Any = data if hasattr(data, "shape") else as_array(data, "markers")
    if len(x.shape) == 1:
        x = x.reshape(-1, 1)
    if len(x.shape) != 2:
        found = f"an array of shape {x.shape}" if x.shape else f"a {type(data).__name__}"
        raise DataError(f"markers must be a table, a matrix or a list of names, not {found}.")
    rows = _line_up(Rows(x.shape[0]), x.shape[1], model)
    x = scipy.sparse.csc_array(x) if hasattr(x, "tocsc") else x
    return Markers(pd.RangeIndex(x.shape[1]), x.shape[0], rows, lambda part: x[:, part])


def _line_up(rows: Rows, columns: int, model: Provenance) -> Codes:
    sizes = (model.rows.size, model.rows.n_kept)
    if rows.size not in sizes and columns in sizes:
        raise DataError(
            f"markers has {rows.size} rows and {columns} columns, but needs a row for each of the "
            f"data's {columns} rows, and a column for each marker. Transpose it, as with .T."
        )
    places: Any = np.arange(rows.size)
    places = places if rows.labels is None else pd.Series(places, rows.labels)
    return model.rows.read_kept(places, "markers").values


def _release_pages(block: Any) -> None:
    """The pages of a memory map count as the process's memory until it lets go of them.

    They stay in the system's cache. A copy-on-write map keeps its own, which may hold changes.
    """
    if not isinstance(block, np.memmap) or block.mode == "c":
        return
    owner: Any = block
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and (advice := getattr(mmap, "MADV_DONTNEED", None)):
        owner.madvise(advice)
