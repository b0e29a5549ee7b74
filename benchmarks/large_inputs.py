"""The peak memory of whole processes that work on large inputs. It needs Linux, and 3 GB.

    python -m benchmarks.large_inputs

A figure is the largest resident size, so it counts Python, the input and any mapped pages.
"""

import multiprocessing
import re
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse

import klncc

MILLION = 10**6


def scan_a_memory_map(order: str, test: str) -> None:
    study, rng = klncc.datasets.simulate_matched(300, controls=2, columns=6, seed=1), _generator()
    with TemporaryDirectory() as folder:
        with open(path := Path(folder) / "genotypes", "wb") as file:
            for _ in range(900):
                file.write(rng.integers(3, size=MILLION, dtype=np.int8))
        markers = np.memmap(path, np.int8, "r", shape=(900, MILLION), order=order)
        klncc.ConditionalLogit(study.X, study.case, study.sets).scan(markers, test=test)


def tune_on_genotypes() -> None:
    rng = _generator()
    X = rng.integers(3, size=(2500, 100_000), dtype=np.int8)
    risk = (0.3 * X[:, :20].sum(axis=1) + rng.gumbel(size=2500)).reshape(-1, 5)
    case = (risk == risk.max(axis=1, keepdims=True)).ravel()
    klncc.ConditionalLogit(X, case, np.arange(2500) // 5).fit_cv(lam="auto").best.predict()


def infer_on_a_sparse_matrix() -> None:
    rng, rows, columns = _generator(), 200_000, 1000
    places = np.arange(rows).repeat(15), rng.integers(columns, size=15 * rows)
    X = sparse.csr_array((rng.random(15 * rows), places), (rows, columns))
    times, weights = rng.exponential(size=rows), 1 + rng.random(rows)
    fit = klncc.CoxModel(X, np.minimum(times, 0.1), times < 0.1, weights=weights).fit()
    fit.test_proportional_hazards()
    fit.risk_interval(X, 0.05)


JOBS = {
    "scan of 900 × 1,000,000 int8, mapped by marker": (scan_a_memory_map, "F", "lr"),
    "score tests of the same": (scan_a_memory_map, "F", "score"),
    "score tests of the same, mapped by row": (scan_a_memory_map, "C", "score"),
    "lasso `fit_cv` on 2,500 × 100,000 int8": (tune_on_genotypes,),
    "robust errors, `test_proportional_hazards` and `risk_interval` on a sparse 200,000 × 1,000": (
        infer_on_a_sparse_matrix,
    ),
}


def _generator() -> np.random.Generator:
    return np.random.default_rng(0)


def _report(title: str, job: Callable[..., None], *arguments: str) -> None:
    job(*arguments)
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    print(f"| {title} | {peak / 1e9:.2f} | {time.process_time():.0f} |", flush=True)


if __name__ == "__main__":
    print("| job | peak, GB | processor seconds, with making the data |\n|---|--:|--:|", flush=True)
    for title, job in JOBS.items():
        process = multiprocessing.get_context("spawn").Process(target=_report, args=(title, *job))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"{title} failed")
