"""BLAS runs on one thread while we compute: workers fill the cores, and sums keep their order.

The usual OpenBLAS has one limit for the whole process. MKL, and a BLAS on OpenMP, have one for
each thread that calls them.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

_lock = threading.Lock()
_holders = 0
_limit: Any = None


@cache
def _libraries(per_thread: bool) -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be found too)

    found = ThreadpoolController().select(user_api="blas")
    files = [
        one["filepath"]
        for one in found.info()
        if per_thread == (one["internal_api"] == "mkl" or one.get("threading_layer") == "openmp")
    ]
    return found.select(filepath=files)


def compute_pool(threads: int) -> ThreadPoolExecutor:
    """Return threads for work that is done while a caller holds `single_threaded_blas`."""
    return ThreadPoolExecutor(threads, "salsa-dr", lambda: _libraries(True).limit(limits=1))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread, until the last of the threads that asked for it is done."""
    _count_holders(1)
    try:
        with _libraries(True).limit(limits=1):
            yield
    finally:
        _count_holders(-1)


def _count_holders(change: int) -> None:
    global _holders, _limit
    with _lock:
        before, _holders = _holders, _holders + change
        if before and _holders:
            return
        # threadpoolctl heeds only the thread that last set a limit, unless it is told to forget.
        OpenBLASController.clear_controlling_thread(force=True)
        if _holders:
            _limit = _libraries(False).limit(limits=1)
        else:
            _limit.restore_original_limits()
        OpenBLASController.clear_controlling_thread()
