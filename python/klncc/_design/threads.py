"""How many threads the core may use."""

import os
from functools import cache

import joblib
import threadpoolctl

from klncc import _core
from klncc._version import __version__

_LEAST_SHARED_ENTRIES = 300_000


class _OwnLimit(threadpoolctl.LibController):  # type: ignore[misc]
    """Stands in for a BLAS that threadpoolctl cannot see, so that its limits still reach klncc."""

    user_api = internal_api = "klncc"
    filename_prefixes = (os.path.basename(os.path.realpath(_core.__file__)).lower(),)
    check_symbols = ("klncc_core",)
    _threads: int | None = None

    def get_num_threads(self) -> int:
        return _OwnLimit._threads or _default_threads()

    def set_num_threads(self, num_threads: int) -> None:
        _OwnLimit._threads = num_threads

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(_OwnLimit)


@cache
def _default_threads() -> int:
    """The workers of joblib and Dask set this variable, so that they share the cores."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(wanted), 1) if wanted.isdecimal() else int(joblib.cpu_count())


@cache
def blas_controller() -> threadpoolctl.ThreadpoolController:
    pools = threadpoolctl.ThreadpoolController()
    return pools.select(user_api="blas") or pools.select(user_api="klncc")


def thread_count(entries: int) -> int:
    """As many as BLAS may use, so that one setting governs both; one for a small matrix."""
    if entries < _LEAST_SHARED_ENTRIES:
        return 1
    limits = [int(library.get_num_threads()) for library in blas_controller().lib_controllers]
    return min(min(limits, default=1), 8)  # Memory bandwidth runs out before eight threads do.
