"""Repeating an experiment, and reporting each figure with its Monte Carlo standard error."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Draws = dict[Any, Floats]  # a row for each replicate

RESAMPLES = 500


def repeat(experiment: Callable[[int], Mapping[Any, ArrayLike]], replicates: int) -> Draws:
    """Call `experiment` with the seeds 0, 1, ..., and stack its results key by key."""
    results = [experiment(seed) for seed in range(replicates)]
    return {key: np.array([result[key] for result in results], dtype=float) for key in results[0]}


def mean(values: Floats, digits: int = 3) -> str:
    return _with_error(values.mean(), values.std(ddof=1) / np.sqrt(len(values)), digits)


def percent(values: Floats) -> str:
    return mean(100 * values, digits=1)


def median(values: Floats, digits: int = 2) -> str:
    return _bootstrap(lambda rows: np.median(values[rows]), len(values), digits)


def mean_ratio(values: Floats, reference: Floats) -> str:
    """The ratio of the two means. Their replicates are paired, and are resampled together."""
    return _bootstrap(lambda rows: values[rows].mean() / reference[rows].mean(), len(values), 2)


def geometric_mean_ratio(groups: Sequence[tuple[Floats, Floats]]) -> str:
    """Of the ratios of means, over every column of some independent pairs of tables."""
    rng, logs = np.random.default_rng(0), []
    for values, reference in groups:
        count = len(values)
        rows = np.r_[[np.arange(count)], rng.integers(count, size=(RESAMPLES, count))]
        logs.append(np.log(values[rows].mean(axis=1) / reference[rows].mean(axis=1)))
    found, *resampled = np.exp(np.hstack(logs).mean(axis=1))
    return _with_error(found, float(np.std(resampled, ddof=1)), 2)


def variance_ratio(values: Floats, reference: Floats) -> str:
    """The replicates are paired here too."""
    return _bootstrap(
        lambda rows: values[rows].var() / reference[rows].var(), len(values), digits=2
    )


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _bootstrap(statistic: Callable[[Any], float], count: int, digits: int) -> str:
    resamples = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    error = np.std([statistic(rows) for rows in resamples], ddof=1)
    return _with_error(statistic(np.arange(count)), error, digits)


def _with_error(value: float, error: float, digits: int) -> str:
    return f"{value:.{digits}f} ± {error:.{digits}f}"
