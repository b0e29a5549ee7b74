"""Run one tool on one workload, in the tool's own process, and check what it returns."""

import atexit
import os
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np

from benchmarks.optimality import residual
from benchmarks.tools.protocol import Arrays, read_arrays, write_arrays
from benchmarks.workloads import ROOT, Workload

# The variable that names each interpreter, and where `make benchmark-peers` puts it.
INTERPRETERS = {
    "KLNCC_PEER_RSCRIPT": "build/peers/r/bin/Rscript",
    "KLNCC_PEER_ADELIE": "build/peers/adelie/bin/python",
    "KLNCC_PEER_PYTHON": "build/peers/python/bin/python",
}
PYTHON_PEERS = {
    "adelie": ("KLNCC_PEER_ADELIE", "run_adelie"),
    "lifelines": ("KLNCC_PEER_PYTHON", "run_lifelines"),
    "scikit-survival": ("KLNCC_PEER_PYTHON", "run_sksurv"),
}
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# These would hold OpenBLAS to kernels other than the ones that it picks for the CPU.
KERNEL_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class NotRunError(Exception):
    """A tool is missing, or failed."""


@dataclass(frozen=True)
class Job:
    task: str
    workload: Workload
    threads: int = 1


@dataclass(frozen=True)
class Measurement:
    version: str
    seconds: float
    residual: float | None
    points_missing: int  # λ values that a path stopped short of
    memory: float | None  # over the input's size, beyond the Gram matrix and the results


def measure(tool: str, job: Job, runs: int, cpu_time: bool = False) -> Measurement:
    """The median time by the clock or, with `cpu_time`, the mean time on the processor."""
    command, data = _command(tool), _arrays(job.workload)
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_arrays(folder / "in", data)
        _run(command, job, f"{job.task} {runs} {job.threads} {name}")
        result, version = read_arrays(folder / "out"), (folder / "version").read_text()
    return Measurement(
        version,
        seconds=float(np.median(result["cpu" if cpu_time else "seconds"])),
        residual=residual(data, result) if "coef" in result else None,
        points_missing=len(data["lam"]) - len(result["lam"]) if job.task == "path" else 0,
        memory=_memory(data, result) if "bytes" in result else None,
    )


_arrays = lru_cache(maxsize=2)(Workload.arrays)


def _command(tool: str) -> list[str]:
    if tool == "klncc":
        return [sys.executable, "-m", "benchmarks.tools.run_klncc"]
    if tool in PYTHON_PEERS:
        variable, module = PYTHON_PEERS[tool]
        return [_interpreter(variable), "-m", f"benchmarks.tools.{module}"]
    return [_interpreter("KLNCC_PEER_RSCRIPT"), "--vanilla", "benchmarks/tools/run.R", tool]


def _interpreter(variable: str) -> str:
    wanted = os.environ.get(variable, str(ROOT / INTERPRETERS[variable]))
    if (found := shutil.which(wanted)) is None:
        raise NotRunError(f"{wanted} is missing. Run `make benchmark-peers`, or set {variable}.")
    return os.path.abspath(found)


class _Runner:
    """A tool's process. It serves many jobs, since starting one takes longer than most of them."""

    def __init__(self, command: tuple[str, ...], threads: int) -> None:
        environment = {name: os.environ[name] for name in os.environ.keys() - KERNEL_OVERRIDES}
        environment |= dict.fromkeys(THREAD_LIMITS, str(threads))
        self._errors = TemporaryFile("w+")  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self._process = subprocess.Popen(command, cwd=ROOT, env=environment, text=True, **pipes)
        atexit.register(self.close)

    def run(self, line: str) -> None:
        print(line, file=self._process.stdin, flush=True)
        if "done\n" not in self._process.stdout:
            status = self._process.wait()
            self._errors.seek(0)
            raise NotRunError(f"it exited with status {status}.\n{self._errors.read()[-2000:]}")

    def close(self) -> None:
        atexit.unregister(self.close)
        self._process.communicate()
        self._errors.close()


_idle: dict[tuple[tuple[str, ...], int], _Runner] = {}


def _run(command: list[str], job: Job, line: str) -> None:
    key = tuple(command), job.threads
    if job.task == "memory":  # An earlier job's peak would hide this one's.
        with closing(_Runner(*key)) as runner:
            return runner.run(line)
    runner = _idle.pop(key, None) or _Runner(*key)
    runner.run(line)
    _idle[key] = runner


def _memory(data: Arrays, result: Arrays) -> float:
    active = np.count_nonzero(result["coef"].reshape(-1, data["X"].shape[1]), axis=1).max()
    return float(result["bytes"][0] - 8 * active**2 - result["coef"].nbytes) / (8 * data["X"].size)
