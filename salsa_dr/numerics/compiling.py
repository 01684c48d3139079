"""Numba's settings for every kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

from salsa_dr.numerics.machine_code import MachineCodeCache


def kernel(function: Callable[..., object]) -> Any:
    """Compile on first use, release the GIL, and cache the machine code.

    There is no fastmath: kernels spell out their vector arithmetic, so its order is fixed.
    """
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = MachineCodeCache(function)  # Numba has no setting that chooses a cache
    compiled.compile = partial(compiled._cache.compile_in_turn, compiled.compile)
    return compiled


def step(function: Callable[..., object]) -> Any:
    """Compile a part of a kernel, which only kernels can call."""
    no_wrappers: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(error_model="numpy", **no_wrappers)(function)
