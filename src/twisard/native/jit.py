"""How every kernel is compiled, and where the compiled code is cached.

Numba's own cache has three faults here. It ignores a folder that it can't write, as in a read-only image. It
misses a change to a function that a kernel in another file calls. And before it loads anything, it imports
its whole compiler, which takes longer than a small job does.
"""

import hashlib
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, config
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parent.parent
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SMALL = 2**14
"""Arrays of fewer bytes than this are not aligned, since aligning them takes longer than it saves."""


def kernel(function: Callable[..., Any], allocates: bool = False) -> Callable[..., Any]:
    """Compile ``function`` with Numba, releasing the GIL so that plain threads can share the work.

    A kernel allocates no arrays: its caller passes them in. Without reference counts it compiles in half the
    time, and costs less to call. Nor does it call another kernel, which would be compiled again inside it.

    Numba's own ``parallel=True`` is avoided: it aborts under concurrent callers or dies after a fork,
    depending on the threading layer. Fast math stays off, so that a row gets the same bits in any batch.
    """
    options: dict[str, Any] = _OPTIONS | {"_nrt": allocates}
    compiled: Any = numba.njit(function, **options)
    compiled._cache = KernelCache(function, allocates)
    return compiled


def allocating_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel that allocates arrays of its own. This is for work that only some models need."""
    return kernel(function, allocates=True)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper function that is inlined into the kernels that call it."""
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


def writable_folder() -> Path | None:
    """The folder under which kernels are saved, if there is one."""
    for folder in KernelCache(writable_folder, False)._folders():
        with suppress(OSError):
            folder._impl.locator.ensure_cache_path()
            path = Path(folder.cache_path)
            return _PACKAGE if path.is_relative_to(_PACKAGE) else path.parent
    return None


class KernelCache(caching.NullCache):
    """A cache that searches Numba's usual folders in order, up to the first writable one, and saves there."""

    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        self._function, self._allocates = function, allocates

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if self._allocates:
            rtsys.initialize(target_context)
        for folder in self._folders():
            with suppress(OSError):
                if (compiled := folder._load_overload(sig, target_context)) is not None:
                    return compiled
            with suppress(OSError):
                folder._impl.locator.ensure_cache_path()
                break
        target_context.refresh()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        for folder in self._folders():
            with suppress(OSError):
                folder.save_overload(sig, cres)
                return

    def _folders(self) -> Iterator[caching.FunctionCache]:
        for kind in _KINDS:
            with suppress(RuntimeError):  # This kind of folder is not set, or the code has no file.
                yield kind(self._function)


@cache
def _stamp() -> bytes:
    """A hash of every file that has kernels or their helpers."""
    texts = (path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    return hashlib.sha256(
        b"".join(text for text in texts if b"native.jit" in text or b"numba" in text)
    ).digest()


def _in_folder(locator: type) -> type[caching.FunctionCache]:
    """Make a cache class that uses only this locator's folder, whether or not it can be written."""

    class Locator(locator):  # type: ignore[misc]
        def get_source_stamp(self) -> bytes:
            return _stamp()

        @classmethod
        def from_function(cls, py_func: Any, py_file: str) -> Any:
            is_set = vars(config)["CACHE_DIR"] or locator is not _PROVIDED
            return cls(py_func, py_file) if is_set and Path(py_file).is_file() else None

    class Storage(caching.CompileResultCacheImpl):
        _locator_classes = [Locator]  # noqa: RUF012

    class Cache(caching.FunctionCache):
        _impl_class = Storage

    return Cache


# NUMBA_CACHE_DIR, the package's __pycache__ folders, and the user's cache. Their names vary with the version.
_PROVIDED, _IN_TREE, _USER_WIDE = caching.CacheImpl._locator_classes[:3]
_KINDS = [_in_folder(locator) for locator in (_PROVIDED, _IN_TREE, _USER_WIDE)]
