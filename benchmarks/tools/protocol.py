"""The runners' side of a measurement. It needs only NumPy and SciPy, which every tool has.

A runner reads jobs from its input, one line of `TASK RUNS THREADS FOLDER` each, and answers "done".
It reads the arrays in FOLDER/in and writes its own to FOLDER/out, each as a file of doubles, row by
row, which R reads as easily as NumPy does. A sparse X comes as its compressed columns.
"""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import numpy as np
from scipy import sparse

Arrays = dict[str, Any]
# Puts the data in the form that the tool's users hold, and returns the call to time.
Task = Callable[[Arrays], Callable[[], Mapping[str, Any]]]

LEAST_SECONDS = 0.5  # Quick calls repeat for this long, to steady their median.


def read_arrays(folder: Path) -> Arrays:
    return {file.name: np.fromfile(file) for file in folder.iterdir()}


def write_arrays(folder: Path, arrays: Mapping[str, Any]) -> None:
    folder.mkdir(exist_ok=True)
    if sparse.issparse(X := arrays.get("X")):
        arrays = {**arrays, "X": X.data, "X_rows": X.indices, "X_starts": X.indptr}
    for name, values in arrays.items():
        np.asarray(values, dtype=np.float64).tofile(folder / name)


def column_names(data: Arrays) -> list[str]:
    return [f"x{j}" for j in range(data["X"].shape[1])]


def serve(version: str, tasks: Mapping[str, Task]) -> None:
    for line in sys.stdin:
        task, runs, threads, name = line.rstrip("\n").split(" ", 3)
        folder = Path(name)
        data = _read_study(folder / "in") | {"threads": int(threads)}
        write_arrays(folder / "out", _timed(tasks[task](data), int(runs)))
        (folder / "version").write_text(version)
        print("\ndone", flush=True)


def _read_study(folder: Path) -> Arrays:
    data = read_arrays(folder)
    rows = len(data["event"])
    if "X_rows" in data:
        indices, starts = (data.pop(name).astype(np.int32) for name in ("X_rows", "X_starts"))
        data["X"] = sparse.csc_matrix((data["X"], indices, starts), (rows, len(starts) - 1))
    else:
        data["X"] = data["X"].reshape(rows, -1)
    whole = {name: data[name].astype(np.int64) for name in ("event", "strata")}
    return data | whole | {"alpha": float(data["alpha"][0])}


def _timed(call: Callable[[], Mapping[str, Any]], runs: int) -> Arrays:
    seconds: list[float] = []
    began, cpu_began = perf_counter(), process_time()
    while len(seconds) < runs or perf_counter() - began < LEAST_SECONDS:
        start = perf_counter()
        result = call()
        seconds.append(perf_counter() - start)
    return {**result, "seconds": seconds, "cpu": (process_time() - cpu_began) / len(seconds)}
