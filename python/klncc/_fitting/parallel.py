"""Running independent tasks through joblib, with a progress bar and a way to stop them."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from operator import length_hint
from typing import Any, TypeVar

import joblib
from tqdm.auto import tqdm

from klncc import _core
from klncc._data import settings
from klncc._design.threads import blas_controller
from klncc.errors import DataError

T = TypeVar("T")

_BLAS_LOCK = threading.Lock()


class CancellationScope:
    """Lets an interrupted caller stop the tasks on other threads, and wait until they have."""

    def __init__(self, alone: bool) -> None:
        self._alone = alone
        self._cancelled = False
        self._busy: set[int] = set()

    def run(self, function: Callable[..., T], task: tuple[Any, ...]) -> T:
        self._busy.add(threading.get_ident())
        token = _core.interrupt_check.set(self._check)
        try:
            self._check()
            with self.blas_limit():
                return function(*task)
        finally:
            _core.interrupt_check.reset(token)
            self._busy.discard(threading.get_ident())

    def blas_limit(self) -> AbstractContextManager[object]:
        """Parallel tasks already fill the cores, so their linear algebra must not multiply them.

        Some libraries limit the process and others the thread, so caller and workers both set it.
        """
        return nullcontext() if self._alone else _one_blas_thread()

    def stop(self) -> None:
        self._cancelled = True
        while self._busy - {threading.get_ident()}:
            time.sleep(0.01)

    def _check(self) -> None:
        if self._cancelled:
            raise CancelledError


@dataclass(frozen=True)
class Runner:
    """With no `label`, tasks run quietly on the calling thread, as when they are nested."""

    n_jobs: int | None = 1
    label: str | None = None

    @staticmethod
    def checked(n_jobs: Any, label: str) -> Runner:
        if n_jobs is not None and (n_jobs := settings.whole(n_jobs, "n_jobs", -1024)) == 0:
            raise DataError("n_jobs must not be 0. Use 1 for one thread, or -1 for all.")
        return Runner(n_jobs, label)

    def map(
        self, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], count: int = 0
    ) -> list[T]:
        """function(*task) for each task, in order.

        An iterator is drawn on only as workers come free. The progress bar then needs its `count`.
        """
        if self.label is None:
            check = _core.interrupt_check.get(lambda: None)
            return [function(*task) for task in tasks if not check()]
        # Asked to prefer threads, joblib would drop the n_jobs of a parallel_config.
        backend, configured = joblib.parallel.get_active_backend()
        parallel = joblib.Parallel(
            self.n_jobs or configured,
            prefer="threads",
            return_as="generator" if backend.supports_return_generator else "list",
        )
        scope = CancellationScope(alone=parallel.n_jobs == 1)
        with scope.blas_limit():
            try:
                results = parallel(joblib.delayed(scope.run)(function, task) for task in tasks)
                return list(_with_progress(results, count or length_hint(tasks), self.label))
            finally:
                scope.stop()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """threadpoolctl restores the limit that it found, so it must never find another call's 1."""
    limit = ExitStack()
    with _BLAS_LOCK:
        if any(library["num_threads"] != 1 for library in blas_controller().info()):
            limit.enter_context(blas_controller().limit(limits=1))
    try:
        yield
    finally:
        with _BLAS_LOCK:
            limit.close()


def _with_progress(results: Iterable[T], total: int, label: str) -> Iterable[T]:
    if "ipykernel" not in sys.modules and not (sys.stderr and sys.stderr.isatty()):
        return results
    bar: Iterable[T] = tqdm(results, desc=label, total=total, delay=1, leave=False)
    return bar
