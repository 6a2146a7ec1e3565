"""Turning a column of texts or photos into a matrix, and identifying the model that does so."""

import hashlib
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from twisard.embedding.cache import current_cache, is_tracked
from twisard.embedding.flaws import Flaw, as_cell_error, describe, pass_over
from twisard.table.cells import CellError

_COMMIT_DIGITS = 40
DIGEST_DIGITS = 32
_PROBE_NUMBERS = 8
_PROBE_TOLERANCE = 0.01
"""The relative distance within which two callables' probe summaries count as the same model.

It is above the rounding error of half precision, and far below the effect of a change of model.
"""

_FILES = re.compile(
    rf"(?:(?P<commit>[0-9a-f]{{{_COMMIT_DIGITS}}})\+)?sha256:(?P<digest>[0-9a-f]{{{DIGEST_DIGITS}}})"
)
_PROBE = re.compile(rf"probe:(?P<numbers>(?: -?\d\.\d+e[+-]\d+){{{_PROBE_NUMBERS}}})")

Load = Callable[[], Any]
"""A function that returns a string or an RGB image. Photos are decoded late, so that few are in memory."""


class Identity(NamedTuple):
    """What identifies an embedder in a saved model.

    Attributes
    ----------
    name : str
        A hub name, a folder's absolute path, or a callable's qualified name.
    revision : str
        ``COMMIT+sha256:DIGEST`` for a hub model and ``sha256:DIGEST`` for a folder, where the digest is of
        the weights and settings. For a callable, ``probe:`` and a summary of its vectors for fixed items.
    width : int
        The length of a vector.
    preparation : str
        What is done to an item before the model sees it, as `Preparation` writes it.
    """

    name: str
    revision: str
    width: int
    preparation: str = ""

    @property
    def digest(self) -> str | None:
        """The digest of a pretrained model's files, and None for a callable."""
        return found["digest"] if (found := _FILES.fullmatch(self.revision)) else None

    @property
    def commit(self) -> str | None:
        """The commit of a hub model, and None for any other."""
        return found["commit"] if (found := _FILES.fullmatch(self.revision)) else None

    @property
    def is_callable(self) -> bool:
        """Whether the embedder is a user's function, which cannot be loaded by name."""
        return _PROBE.fullmatch(self.revision) is not None

    def matches(self, other: "Identity") -> bool:
        """Whether the two give the same vectors, whatever their names."""
        if (self.width, self.preparation) != (other.width, other.preparation):
            return False
        if self.is_callable and other.is_callable:
            ours, theirs = (np.array(each.revision.split()[1:], float) for each in (self, other))
            return bool(np.linalg.norm(ours - theirs) <= _PROBE_TOLERANCE * np.linalg.norm(ours))
        return self == other or (self.digest is not None and self.digest == other.digest)

    def __repr__(self) -> str:
        # A review queue keeps a hash of this, which must stay the same for a model that has no preparation.
        fields = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items() if value != "")
        return f"Identity({fields})"

    def __str__(self) -> str:
        if found := _FILES.fullmatch(self.revision):
            return f"{self.name} (revision {(found['commit'] or found['digest'])[:7]})"
        return f"the callable {self.name}" if self.is_callable else self.name


class Reader(Protocol):
    """Identifies and loads the items of one medium. Both methods raise a ValueError for a bad item."""

    def key(self, item: Any) -> bytes:
        """Bytes that only items with the same content share."""

    def load(self, item: Any) -> Any:
        """The string or image to give to the model."""


class Model(Protocol):
    """Computes vectors. An item's vector must have the same bits in any batch and with any thread count."""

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

        A bad item raises a CellError with ``column`` and its position, unless it is a damaged photo inside
        `passing_over_damage`.
        """
        items = list(items)
        vectors = np.full((len(items), self.identity.width), np.nan, np.float32)
        first_rows: dict[bytes, int] = {}
        sources = np.arange(len(items))
        for row, item in enumerate(items):
            if not is_missing(item):
                try:
                    with as_cell_error(column, row):
                        sources[row] = first_rows.setdefault(self._key(item), row)
                except CellError as error:
                    pass_over(error, vectors)

        def load(row: int) -> Any:
            with as_cell_error(column, row):
                return self.reader.load(items[row])

        flaws: Counter[int] = Counter()
        with current_cache() if is_tracked.get() else nullcontext() as cache:
            new = []
            for key, row in first_rows.items():
                if cache and (kept := cache.find(key)) is not None:
                    vectors[row] = kept
                else:
                    new.append((key, row))
            progress, step = cache.progress if cache and new else None, self.model.step * threads
            for start in range(0, len(new), step):
                if progress:
                    progress(start, len(new))
                keys, rows, found = self._run(dict(new[start : start + step]), load, threads, vectors)
                if (broken := ~np.isfinite(vectors[rows]).all(axis=1)).any():
                    problem = f"{self.identity} gave a vector with NaN or infinity"
                    raise CellError(column, rows[broken.argmax()], problem)
                if cache:
                    cache.keep(keys, vectors[rows], found)
                elif is_tracked.get():
                    flaws.update(found)
            if progress:
                progress(len(new), len(new))
        for warning in describe(flaws):
            warnings.warn(warning, stacklevel=2)
        repeats = np.flatnonzero(sources != np.arange(len(items)))
        vectors[repeats] = vectors[sources[repeats]]
        return vectors

    def _run(
        self, rows: dict[bytes, int], load: Callable[[int], Any], threads: int, vectors: np.ndarray
    ) -> tuple[list[bytes], list[int], list[Flaw]]:
        """Fill in these rows of ``vectors``. Give the keys, rows and flaws of those that are not damaged."""
        while places := list(rows.values()):
            try:
                vectors[places], flaws = self.model.run([partial(load, row) for row in places], threads)
                return list(rows), places, flaws
            except CellError as error:
                pass_over(error, vectors)
                rows = {key: row for key, row in rows.items() if row != error.row}
        return [], [], []

    def _key(self, item: Any) -> bytes:
        digest = self._identity_hash.copy()
        digest.update(self.reader.key(item))
        return digest.digest()

    @cached_property
    def _identity_hash(self) -> "hashlib.blake2b":
        return hashlib.blake2b(repr(self.identity).encode(), digest_size=16)


def files_revision(digest: str, commit: str | None) -> str:
    """The revision of a model whose files have this digest."""
    return f"{commit + '+' if commit else ''}sha256:{digest}"


def probe_revision(vectors: np.ndarray) -> str:
    """The revision of a callable that gave these vectors for the probes."""
    cells = vectors.ravel().astype(np.float64)
    # Project onto sine waves. Unlike random weights, they are the same in every version of NumPy.
    waves = np.sin(np.outer(np.arange(1, _PROBE_NUMBERS + 1), np.arange(1, len(cells) + 1)))
    return "probe:" + "".join(f" {number:.4e}" for number in waves @ cells)


def is_missing(item: Any) -> bool:
    """Whether the item is None, NaN, or a blank string."""
    if isinstance(item, str):
        return not item or item.isspace()
    return pd.isna(item) is True


def unit_length(vector: np.ndarray) -> np.ndarray:
    """Scale a vector to a length of 1. BLAS is avoided, because its sums depend on memory alignment."""
    vector = vector.astype(np.float64)
    return (vector / np.sqrt(np.square(vector).sum())).astype(np.float32)
