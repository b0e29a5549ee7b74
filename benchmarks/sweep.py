"""Shapes drawn at random from a fixed seed, so that the headline figure is not of chosen ones."""

from dataclasses import replace

import numpy as np

from benchmarks.checks import Race
from benchmarks.measure import Job
from benchmarks.workloads import Workload, cohort, matched, sparse_study

SHAPES = 40
TARGET = 2
# Values in a matrix. More would keep the peers busy for too long.
MOST_IN_FIT, MOST_IN_PATH, MOST_IN_SPARSE_PATH = 3e6, 1.5e6, 8e6


def draw(seed: int) -> Race:
    """Of every five shapes, two are plain fits, two are dense paths and one is a sparse path."""
    rng = np.random.default_rng(seed)
    kind = ("fit", "path", "fit", "path", "sparse")[seed % 5]
    set_size = int(rng.choice([2, 3, 5, 11])) if seed % 2 else 0
    if kind == "fit":
        rows, columns = _size(rng, (500, 200_000), (3, 60), MOST_IN_FIT)
        title, workload = _dense(rng, rows, columns, set_size, seed)
        return Race(f"fit, {title}", Job("fit", workload), ("coxph.fit",), TARGET)
    if kind == "path":
        rows, columns = _size(rng, (200, 20_000), (20, 5000), MOST_IN_PATH)
        title, workload = _dense(rng, rows, columns, set_size, seed)
    else:
        rows, columns = _size(rng, (2000, 20_000), (200, 4000), MOST_IN_SPARSE_PATH)
        rows, density = rows - rows % (set_size or 1), _between(rng, 10, 50) / 1000
        title = f"{_rows(rows, set_size)} × {columns:,}, {density:.1%} ones"
        workload = sparse_study(rows, columns, density, set_size, seed)
    alpha = float(rng.choice([1, 1, 0.5, 0.1]))
    job = Job("path", replace(workload, alpha=alpha))
    return Race(f"path, {title}, α = {alpha:g}", job, ("adelie", "glmnet"), TARGET)


def _between(rng: np.random.Generator, low: int, high: int) -> int:
    """Uniform on the log scale, and rounded to two digits."""
    return int(float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.2g}"))


def _size(
    rng: np.random.Generator, rows: tuple[int, int], columns: tuple[int, int], most: float
) -> tuple[int, int]:
    while True:
        size = _between(rng, *rows), _between(rng, *columns)
        if size[0] * size[1] <= most:
            return size


def _rows(rows: int, set_size: int) -> str:
    return f"{rows // set_size:,} sets of 1:{set_size - 1}" if set_size else f"{rows:,} rows"


def _dense(
    rng: np.random.Generator, rows: int, columns: int, set_size: int, seed: int
) -> tuple[str, Workload]:
    title = f"{_rows(rows, set_size)} × {columns:,}"
    options = {"correlation": float(rng.choice([0, 0.5, 0.8])), "seed": seed}
    title += f", correlation {options['correlation']:g}"
    if set_size:
        return title, matched(rows // set_size, columns, controls=set_size - 1, **options)
    if rng.random() < 0.5:
        options["distinct_times"] = _between(rng, 10, 200)
        title += f", {options['distinct_times']} times"
    return title, cohort(rows, columns, censoring=float(rng.uniform(0.3, 0.9)), **options)


SWEEP = {f"sweep-{seed}": draw(seed) for seed in range(SHAPES)}
