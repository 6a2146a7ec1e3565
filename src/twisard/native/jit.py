"""The one way in which kernels are compiled."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from twisard.native.cache import KernelCache

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SMALL = 2**14
"""Bytes. To align a smaller array takes longer than it saves."""


def kernel(function: Callable[..., Any], allocates: bool = False) -> Callable[..., Any]:
    """Compile ``function`` with Numba, releasing the GIL so that plain threads can share the work.

    A kernel makes no arrays: its caller brings them. Without reference counts it compiles in half the time,
    and costs less to call. Nor does it call another kernel, which would be compiled again inside it.

    Numba's own ``parallel=True`` is avoided: it aborts under concurrent callers or dies after a fork,
    depending on the threading layer. Fast math stays off, so that a row gets the same bits in any batch.
    """
    options: dict[str, Any] = _OPTIONS | {"_nrt": allocates}
    compiled: Any = numba.njit(function, **options)
    compiled._cache = KernelCache(function, allocates)
    return compiled


def allocating_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that makes arrays of its own, for work that is not on every model's way."""
    return kernel(function, allocates=True)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper of kernels."""
    options: dict[str, Any] = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True}
    return numba.njit(function, **options)


def read_only(array: np.ndarray) -> np.ndarray:
    """A C-ordered, read-only view, so that writable and read-only input share one compiled kernel."""
    if not (flags := array.flags).writeable and flags.c_contiguous:
        return array
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def aligned_empty(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) < _SMALL:
        return np.empty(shape, dtype)
    raw = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)
