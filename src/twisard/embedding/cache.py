"""Cache vectors for the length of a command, which may read its rows several times."""

import sqlite3
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

import numpy as np

from twisard.embedding.flaws import Flaw, describe

Progress = Callable[[int, int], None]

MAX_KEPT_BYTES = 2**32
"""The cache's limit on disk, or 2.8 million vectors of the default width. Later ones are recomputed."""

is_tracked = ContextVar("is_tracked", default=True)
"""Whether embedded items are cached and their flaws reported. It is false inside `untracked`."""
_lock = threading.Lock()
_in_use: list["VectorCache"] = []
"""The open cache, listed once for each block that uses it. A context variable would miss other threads."""


class VectorCache:
    """The vectors computed so far, and how many of their texts had each flaw."""

    def __init__(self, progress: Progress | None) -> None:
        self.progress = progress
        self.flaws: Counter[int] = Counter()
        self._lock, self._kept_bytes = threading.Lock(), 0
        # A database with no name stays in a small cache, spills to a temporary file, and is deleted on close.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("PRAGMA page_size = 16384")  # The default, 4096, would be a quarter empty.
        self._database.execute("CREATE TABLE vectors (key BLOB PRIMARY KEY, vector BLOB)")

    def notes(self) -> list[str]:
        """A message about the texts that were cut, and one about the unreadable ones, if there were any."""
        return [str(warning) for warning in describe(self.flaws)]

    def find(self, key: bytes) -> np.ndarray | None:
        """The vector cached under ``key``, or None."""
        with self._lock:
            row = self._database.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone()
        return np.frombuffer(row[0], np.float32) if row and row[0] else None

    def keep(self, keys: Sequence[bytes], vectors: np.ndarray, flaws: Sequence[Flaw]) -> None:
        """Keep the vectors while there is room, and count each item's flaw once."""
        with self._lock, self._database:
            for key, vector, flaw in zip(keys, vectors, flaws, strict=True):
                content = vector.tobytes() if self._kept_bytes < MAX_KEPT_BYTES else b""
                if content or flaw:
                    added = self._database.execute(
                        "INSERT OR IGNORE INTO vectors VALUES (?, ?)", (key, content)
                    )
                    self._kept_bytes += added.rowcount * len(content)
                    self.flaws[flaw] += added.rowcount

    def close(self) -> None:
        """Drop the vectors. The counts stay."""
        self._database.close()


@contextmanager
def caching_vectors(progress: Progress | None = None) -> Iterator[VectorCache]:
    """Cache vectors within this block, in every thread, and count flaws instead of warning about them.

    Each call of ``embed`` that has new items reports ``progress(done, total)``, with ``done`` going from 0 to
    their number. A nested block shares the outer one's vectors, counts and ``progress``.
    """
    with _using(lambda: VectorCache(progress)) as cache:
        assert cache is not None
        yield cache


@contextmanager
def embedding_once() -> Iterator[None]:
    """Like `caching_vectors`, for a library call that reads its rows twice. It then warns of any flaws."""
    with current_cache() as outer, caching_vectors() as cache:
        yield
    for warning in () if outer else describe(cache.flaws):
        warnings.warn(warning, stacklevel=3)


@contextmanager
def untracked() -> Iterator[None]:
    """Neither cache vectors nor report flaws within this block. It is for texts that are not the user's."""
    token = is_tracked.set(False)
    try:
        yield
    finally:
        is_tracked.reset(token)


def current_cache() -> AbstractContextManager[VectorCache | None]:
    """Give the cache of an open `caching_vectors` block, or None, and keep it open until this block ends."""
    return _using(lambda: None)


@contextmanager
def _using(otherwise: Callable[[], VectorCache | None]) -> Iterator[VectorCache | None]:
    """Share the open cache, or else call ``otherwise`` for one. The last block to leave closes it."""
    with _lock:
        if cache := _in_use[0] if _in_use else otherwise():
            _in_use.append(cache)
    try:
        yield cache
    finally:
        with _lock:
            if cache:
                _in_use.pop()
                if not _in_use:
                    cache.close()
