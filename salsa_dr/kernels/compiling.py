"""Numba's settings for every kernel."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, release the GIL, and cache the machine code.

    There is no fastmath: kernels spell out their vector arithmetic, so its order is fixed.
    Numba caches beside the source, or in the user's cache folder if that is read-only.
    """
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(nogil=True, error_model="numpy")(function)


def step(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel, which only kernels can call."""
    no_wrappers: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(error_model="numpy", **no_wrappers)(function)
