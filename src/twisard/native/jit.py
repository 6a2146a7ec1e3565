"""How every kernel is compiled, and where the compiled code is cached.

Numba's own cache has four faults here. It ignores a folder that it can't write, as in a read-only image. It
misses a change to a function that a kernel in another file calls. It runs a damaged file, or stops at one.
And before it loads anything, it imports its whole compiler, which takes longer than a small job does.

Numba has no public way to replace its cache, and some of the options here are undocumented. They only save
time, so each is used only if this version of Numba has it.
"""

import hashlib
import math
import pickle
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

_PACKAGE = Path(__file__).parent.parent
_SMALL = 2**14
"""Arrays of fewer bytes than this are not aligned, since aligning them takes longer than it saves."""


def kernel(function: Callable[..., Any], allocates: bool = False) -> Callable[..., Any]:
    """Compile ``function`` with Numba, releasing the GIL so that plain threads can share the work.

    A kernel allocates no arrays: its caller passes them in. Without reference counts it compiles in half the
    time, and costs less to call. Nor does it call another kernel, which would be compiled again inside it.

    Numba's own ``parallel=True`` is avoided: it aborts under concurrent callers or dies after a fork,
    depending on the threading layer. Fast math stays off, so that a row gets the same bits in any batch.
    """
    options = _options(_nrt=allocates)
    compiled: Any = numba.njit(function, **options)
    saved = _KernelCache(function, counts_references=options.get("_nrt", True))
    with _or_uncached():
        if not (hasattr(compiled._cache, "load_overload") and hasattr(compiled._cache, "save_overload")):
            raise AttributeError("its cache has other methods")
        compiled._cache.load_overload, compiled._cache.save_overload = saved.load, saved.save
    return compiled


def allocating_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel that allocates arrays of its own. This is for work that only some models need."""
    return kernel(function, allocates=True)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper function that is inlined into the kernels that call it."""
    return numba.njit(function, **_options(_nrt=False, no_cpython_wrapper=True, forceinline=True))


def _options(**undocumented: bool) -> dict[str, Any]:
    """The options of every kernel, and those of the undocumented ones that Numba takes."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    with suppress(ImportError):
        from numba.core.cpu import CPUTargetOptions

        wanted = undocumented | {"no_cfunc_wrapper": True}
        options |= {name: value for name, value in wanted.items() if hasattr(CPUTargetOptions, name)}
    return options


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
    """The folder in which kernels are saved, if there is one."""
    return next(filter(_is_writable, _folders()), None)


def _folders() -> Iterator[Path]:
    """Numba's usual folders: NUMBA_CACHE_DIR, the package's own, and the user's cache."""
    if given := vars(numba.config).get("CACHE_DIR"):
        yield Path(given)
    yield _PACKAGE / "__pycache__"
    with suppress(Exception):
        from numba.misc.appdirs import user_cache_dir

        yield Path(user_cache_dir("numba", False))


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return True
    return False


class _KernelCache:
    """A kernel's compiled code, in a file for each signature and kind of processor.

    A file starts with a checksum of its code and of the source that it was compiled from. So one that is
    stale, damaged or still being written is never run: the kernel is compiled again, and replaces it.

    The methods take any arguments, so that a change to Numba's call is an error inside them.
    """

    def __init__(self, function: Callable[..., Any], counts_references: bool) -> None:
        self._function, self._counts_references = function, counts_references
        self._has_source = Path(function.__code__.co_filename).is_file()

    def load(self, *arguments: Any, **_: Any) -> Any:
        """Search the folders in order, up to the first writable one. Return None if the code is in none."""
        with _or_uncached():
            from numba.core.compiler import CompileResult
            from numba.core.runtime import rtsys

            signature, context = arguments
            name = self._name(signature, context.codegen())
            for folder in _folders() if self._has_source else ():
                if (code := _read_checked(folder / name)) is not None:
                    if self._counts_references:
                        rtsys.initialize(context)
                    return CompileResult._rebuild(context, *pickle.loads(code))
                if _is_writable(folder):
                    break
        return None

    def save(self, *arguments: Any, **_: Any) -> None:
        """Save newly compiled code in the first writable folder."""
        with _or_uncached(), suppress(OSError):
            from numba.core.serialize import dumps

            signature, compiled = arguments
            # A dynamic global is an address in this process.
            if (
                self._has_source
                and not compiled.library.has_dynamic_globals
                and (folder := writable_folder())
            ):
                code, path = dumps(compiled._reduce()), folder / self._name(signature, compiled.codegen)
                path.unlink(missing_ok=True)  # It may be another user's.
                path.write_bytes(_checksum(code) + code)

    def _name(self, signature: Any, generator: Any) -> str:
        code, machine = self._function.__code__, generator.magic_tuple()
        key = repr((code.co_filename, list(map(str, signature)), machine, sys.implementation.cache_tag))
        digest = hashlib.sha256(key.encode()).hexdigest()[:32]
        return f"{self._function.__module__}.{code.co_name}-{digest}.kernel"


def _read_checked(path: Path) -> bytes | None:
    """The code in a file of the cache, or None if the file is absent, stale or damaged."""
    with suppress(OSError):
        content, start = path.read_bytes(), hashlib.sha256().digest_size
        if content[:start] == _checksum(content[start:]):
            return content[start:]
    return None


def _checksum(code: bytes) -> bytes:
    return hashlib.sha256(_stamp() + code).digest()


@cache
def _stamp() -> bytes:
    """A hash of Numba's version, and of every file that has kernels or their helpers."""
    texts = (path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    source = b"".join(text for text in texts if b"native.jit" in text or b"numba" in text)
    return hashlib.sha256(numba.__version__.encode() + source).digest()


@contextmanager
def _or_uncached() -> Iterator[None]:
    """Go on without the cache after any error, since a change to Numba's private names could raise any."""
    try:
        yield
    except Exception:
        _warn_uncached()


@cache
def _warn_uncached() -> None:
    warnings.warn(
        f"twisard cannot cache its kernels with Numba {numba.__version__}, so each run compiles them again; "
        "upgrade twisard, or install an older Numba",
        RuntimeWarning,
        stacklevel=1,
    )
