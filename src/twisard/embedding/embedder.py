"""A column of texts or photos to a matrix, whichever model does the work."""

import hashlib
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from twisard.embedding.identity import Identity
from twisard.embedding.notes import Flaw, describe
from twisard.embedding.recall import is_remarked, open_recall
from twisard.table.cells import CellError

Load = Callable[[], Any]
"""Gives a string or an upright RGB image. Photos are decoded late, so that few are in memory at once."""


class Reader(Protocol):
    """How the items of one medium are told apart and read. Both raise a ValueError for a bad item."""

    def key(self, item: Any) -> bytes:
        """Bytes that only items with the same content share."""

    def load(self, item: Any) -> Any:
        """What a model is given."""


class Model(Protocol):
    """What computes vectors. An item's vector must have the same bits in any company, on any threads."""

    width: int
    step: int
    """How many items to hand over at once, for each thread."""

    def run(self, loads: Sequence[Load], threads: int) -> tuple[np.ndarray, list[Flaw]]:
        """The vectors, as float32 of shape (items, width), and each item's flaw."""


@dataclass(frozen=True)
class Embedder:
    """Turns texts or photos into vectors. ``open_embedder`` makes one, and threads can share it."""

    identity: Identity
    reader: Reader
    model: Model

    def embed(self, items: Sequence[Any], column: str, threads: int = 1) -> np.ndarray:
        """The items' vectors, as float32 of shape (items, width), with NaN for a missing or blank item.

        A bad item raises a CellError with ``column`` and its position.
        """
        items = list(items)
        vectors = np.full((len(items), self.identity.width), np.nan, np.float32)
        first_rows: dict[bytes, int] = {}
        sources = np.arange(len(items))
        for row, item in enumerate(items):
            if not is_missing(item):
                with _blaming(column, row):
                    sources[row] = first_rows.setdefault(self._key(item), row)

        def load(row: int) -> Any:
            with _blaming(column, row):
                return self.reader.load(items[row])

        flaws: Counter[int] = Counter()
        with open_recall() if is_remarked.get() else nullcontext() as recall:
            new = []
            for key, row in first_rows.items():
                if recall and (kept := recall.find(key)) is not None:
                    vectors[row] = kept
                else:
                    new.append((key, row))
            progress, step = recall.progress if recall and new else None, self.model.step * threads
            for start in range(0, len(new), step):
                if progress:
                    progress(start, len(new))
                keys, rows = map(list, zip(*new[start : start + step], strict=True))
                vectors[rows], found = self.model.run([partial(load, row) for row in rows], threads)
                if (broken := ~np.isfinite(vectors[rows]).all(axis=1)).any():
                    problem = f"{self.identity} gave a vector with NaN or infinity"
                    raise CellError(column, rows[broken.argmax()], problem)
                if recall:
                    recall.keep(keys, vectors[rows], found)
                elif is_remarked.get():
                    flaws.update(found)
            if progress:
                progress(len(new), len(new))
        for warning in describe(flaws):
            warnings.warn(warning, stacklevel=2)
        repeats = np.flatnonzero(sources != np.arange(len(items)))
        vectors[repeats] = vectors[sources[repeats]]
        return vectors

    def _key(self, item: Any) -> bytes:
        digest = hashlib.blake2b(f"{self.identity!r}".encode(), digest_size=16)
        digest.update(self.reader.key(item))
        return digest.digest()


def is_missing(item: Any) -> bool:
    """Whether the item is None, NaN, or a blank string."""
    if isinstance(item, str):
        return not item or item.isspace()
    return pd.isna(item) is True


def unit_length(vector: np.ndarray) -> np.ndarray:
    """One vector scaled to a length of 1, without BLAS, whose sums depend on where an array lies."""
    vector = vector.astype(np.float64)
    return (vector / np.sqrt(np.square(vector).sum())).astype(np.float32)


@contextmanager
def _blaming(column: str, row: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CellError(column, row, str(error)) from error
