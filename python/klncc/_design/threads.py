"""How many threads the core may use."""

from functools import cache

from threadpoolctl import ThreadpoolController

_LEAST_SHARED_ENTRIES = 300_000


@cache
def blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count(entries: int) -> int:
    """As many as BLAS may use, so that one setting governs both; one for a small matrix."""
    if entries < _LEAST_SHARED_ENTRIES:
        return 1
    limits = [int(library.get_num_threads()) for library in blas_controller().lib_controllers]
    return min(min(limits, default=1), 8)  # Memory bandwidth runs out before eight threads do.
