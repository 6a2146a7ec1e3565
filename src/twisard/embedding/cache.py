"""Keeping vectors for the length of a command, which may read its rows several times."""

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
"""Of temporary disk space: 2.8 million vectors of the default width. Later ones are computed each time."""


class Recall:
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
        """A sentence on the texts that were cut, and one on the unreadable, where there were any."""
        return [str(warning) for warning in describe(self.flaws)]

    def find(self, key: bytes) -> np.ndarray | None:
        """The vector kept under ``key``."""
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


is_remarked = ContextVar("is_remarked", default=True)
_lock = threading.Lock()
_in_use: list[Recall] = []
"""The one open Recall, once for each block that uses it. A context variable would miss other threads."""


@contextmanager
def remembering(progress: Progress | None = None) -> Iterator[Recall]:
    """Within this block, in every thread, each item is embedded once, and flaws are counted, not warned of.

    ``progress(done, total)`` follows each call of ``embed`` that has new items, from ``done`` of 0 to their
    number. A block within another shares the outer one's vectors, counts and ``progress``.
    """
    with _using(lambda: Recall(progress)) as recall:
        assert recall is not None
        yield recall


@contextmanager
def embedding_once() -> Iterator[None]:
    """``remembering``, for a library call that reads its rows twice. Flaws are warned of at its end."""
    with open_recall() as outer, remembering() as recall:
        yield
    for warning in () if outer else describe(recall.flaws):
        warnings.warn(warning, stacklevel=3)


@contextmanager
def unremarked() -> Iterator[None]:
    """For texts that are not the user's own: they are not kept, and their flaws are not told."""
    token = is_remarked.set(False)
    try:
        yield
    finally:
        is_remarked.reset(token)


def open_recall() -> AbstractContextManager[Recall | None]:
    """The Recall of an open ``remembering`` block, held open for this one, or None."""
    return _using(lambda: None)


@contextmanager
def _using(otherwise: Callable[[], Recall | None]) -> Iterator[Recall | None]:
    with _lock:
        if recall := _in_use[0] if _in_use else otherwise():
            _in_use.append(recall)
    try:
        yield recall
    finally:
        with _lock:
            if recall:
                _in_use.pop()
                if not _in_use:
                    recall.close()
