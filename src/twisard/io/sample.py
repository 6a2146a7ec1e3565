"""A bounded sample of a table that does not depend on the order of its rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from twisard.io.frames import TrainingColumns
from twisard.io.parts import Chunk, as_text, join_chunks
from twisard.io.tables import Table
from twisard.table.cells import cast_numbers, is_text, parse_numbers
from twisard.table.kinds import is_row_count
from twisard.table.sampling import lower_cutoffs, ranks_within

SAMPLE_ROWS = 50_000
"""The default size of the sample, unless the table is wide."""
_SAMPLE_CELLS = 2**23
"""A wide table's sample is cut to this many cells, which is 64 MB of numbers."""
_MIN_QUOTA, _MAX_QUOTA = 2, 50
"""How many rows of each class are kept, however rare it is. The more classes, the fewer."""

_NO_CUTOFF = np.iinfo(np.uint64).max
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

Rows = TypeVar("Rows")


class HashSampler(ABC, Generic[Rows]):
    """Keeps the distinct rows with the smallest hashes: of the whole table, and a few more of each class.

    Samplers of a table's parts can be pickled and merged, and then give the sample of the whole. A subclass
    says how its rows are held.

    Attributes
    ----------
    n_rows : int
        How many rows were offered.
    """

    def __init__(self, features: Sequence[int], n_columns: int, size: int | None = None) -> None:
        self._features = features
        self._size = size or max(500, min(SAMPLE_ROWS, _SAMPLE_CELLS // n_columns))
        self._class_numbers: dict[object, int] = {}
        self._cutoffs: np.ndarray = np.full(1, _NO_CUTOFF, dtype=np.uint64)
        self._common_cutoff = _NO_CUTOFF  # from here up, a row is kept only for its class's quota
        self._pieces: list[Rows] = []
        self._keys: list[np.ndarray] = []  # for each kept row: its hash, class number and row number
        self._n_unpruned = 0
        self._ranges = {position: _RangeCheck() for position in features}
        self.n_rows = 0

    @abstractmethod
    def _take(self, rows: Rows, chosen: np.ndarray) -> Rows: ...

    @abstractmethod
    def _join(self, pieces: list[Rows]) -> Rows: ...

    def _offer(
        self, rows: Rows, n_rows: int, column: Callable[[int], pa.Array], y: np.ndarray | None
    ) -> None:
        hashes: np.ndarray = np.zeros(n_rows, dtype=np.uint64)
        classes: np.ndarray = np.zeros(n_rows, dtype=np.intp)
        for position in self._features:
            values, bits = _fingerprint(column(position))
            hashes = _mix(hashes, bits)
            if position in self._ranges and not self._ranges[position].add(values):
                del self._ranges[position]
        if y is not None:
            indices, labels = pd.factorize(y)
            classes = self._number(labels)[indices]
            hashes = _mix(hashes, pd.util.hash_array(labels.astype(object))[indices])

        is_chosen = hashes < self._cutoffs[classes]
        # A new class has no cutoff yet. In a table that is sorted by class, all its rows would be copied.
        late = np.flatnonzero(is_chosen & (hashes >= self._common_cutoff))
        is_chosen[late], late = False, late[np.unique(hashes[late], return_index=True)[1]]
        is_chosen[late[ranks_within(classes[late]) <= _MAX_QUOTA]] = True
        chosen = np.flatnonzero(is_chosen)
        self._pieces.append(self._take(rows, chosen))
        self._keys.append(np.array([hashes[chosen], classes[chosen], chosen + self.n_rows], dtype=np.uint64))
        self.n_rows += n_rows
        self._n_unpruned += len(chosen)
        if self._n_unpruned > self._size or len(self._pieces) > 100:
            self._prune()

    def merge(self, other: Self) -> Self:
        """Take in a sampler of the rows that follow this one's, and return this one."""
        numbers = self._number(other._class_numbers)
        for hashes, classes, rows in other._keys:
            classes = numbers[classes] if len(numbers) else classes
            self._keys.append(np.array([hashes, classes, rows + self.n_rows], dtype=np.uint64))
        self._pieces += other._pieces
        self._ranges = {
            at: run.join(other._ranges[at]) for at, run in self._ranges.items() if at in other._ranges
        }
        self.n_rows += other.n_rows
        if self._pieces:
            self._prune()
        return self

    def _number(self, labels: Iterable[object]) -> np.ndarray:
        """The class number of each label. A new label gets the next number, and no cutoff."""
        numbers = [self._class_numbers.setdefault(label, len(self._class_numbers)) for label in labels]
        n_new = max(len(self._class_numbers) - len(self._cutoffs), 0)
        self._cutoffs = np.append(self._cutoffs, np.full(n_new, _NO_CUTOFF, dtype=np.uint64))
        return np.array(numbers, dtype=np.intp)

    def _prune(self) -> Rows:
        """Drop the rows that cannot be in the sample, and return the rest in order of hash."""
        keys = np.concatenate(self._keys, axis=1)
        hashes, order = np.unique(keys[0], return_index=True)
        classes = keys[1, order].astype(np.intp)
        # The quota only falls as classes turn up, so no row that the final sample needs is dropped early.
        quota = int(np.clip(self._size // (2 * len(self._cutoffs)), _MIN_QUOTA, _MAX_QUOTA))
        self._cutoffs = lower_cutoffs(self._cutoffs, hashes, classes, self._size, quota)
        if len(hashes) > self._size:
            self._common_cutoff = min(self._common_cutoff, hashes[self._size])
        kept = order[hashes < self._cutoffs[classes]]
        self._pieces = [self._take(self._join(self._pieces), kept)]
        self._keys, self._n_unpruned = [keys[:, kept]], 0
        return self._pieces[0]

    def _in_order(self) -> tuple[Rows, np.ndarray]:
        """The sample and its row numbers, in the table's order so that trends over time stay visible."""
        rows, numbers = self._prune(), self._keys[0][2]
        return self._take(rows, np.argsort(numbers)), np.sort(numbers)

    def row_number_columns(self) -> list[int]:
        """The positions of the columns that are row numbers, which the sample alone could not show."""
        return [position for position, run in self._ranges.items() if run.is_complete(self.n_rows)]


class Sampler(HashSampler[Chunk]):
    """Samples the chunks of a file."""

    def __init__(self, columns: TrainingColumns, size: int | None = None) -> None:
        super().__init__(columns.features, len(columns.table.names), size)
        self._label, self._labels = columns.label, columns.labels

    def add(self, chunk: Chunk, parsed: Chunk | None = None) -> None:
        """Offer the next rows of the table. ``parsed`` is the same rows, with some columns as numbers."""
        y = None if self._label is None else self._labels.read(chunk, self._label)
        self._offer(chunk, len(chunk), (parsed or chunk).column, y)

    def merge(self, other: Self) -> Self:
        for label in other._class_numbers:  # two parts may spell one class differently
            self._labels.resolve(str(label))
        return super().merge(other)

    def sample(self, table: Table) -> Chunk:
        """The sample. The table is read again if an error needs a row's line."""
        rows, row_numbers = self._in_order()
        return replace(rows, where=lambda row: where_in(table, int(row_numbers[row])), done=None)

    def _take(self, rows: Chunk, chosen: np.ndarray) -> Chunk:
        # The chunk's ``where`` function would keep the whole text of its block in memory.
        return replace(rows.take(chosen), where=str)

    def _join(self, pieces: list[Chunk]) -> Chunk:
        return join_chunks(pieces)


def where_in(table: Table, row: int) -> str:
    """The place in its file of a table's row, counted from 0. The table is read as far as that row."""
    for chunk in table.chunks():
        if row < len(chunk):
            return chunk.where(row)
        row -= len(chunk)
    return table.name


@dataclass
class _RangeCheck:
    """A running summary of a column, to tell whether it holds each whole number of a range exactly once."""

    low: float = np.inf
    high: float = -np.inf
    checksum: np.ndarray = field(default_factory=lambda: np.zeros(1, dtype=np.uint64))

    def add(self, values: np.ndarray) -> bool:
        """Add values, and return whether the column could still be such a range."""
        if not (np.abs(values) < 2**53).all() or (values != np.round(values)).any():
            return False
        self.low, self.high = min(self.low, values.min()), max(self.high, values.max())
        self.checksum += _checksum(values)
        return self.high - self.low + 1 >= len(values)

    def join(self, other: _RangeCheck) -> _RangeCheck:
        return _RangeCheck(
            min(self.low, other.low), max(self.high, other.high), self.checksum + other.checksum
        )

    def is_complete(self, n_rows: int) -> bool:
        if self.high - self.low + 1 != n_rows or not is_row_count(self.low, self.high, n_rows):
            return False
        remainder = self.checksum.copy()
        for start in range(int(self.low), int(self.high) + 1, 2**20):
            remainder -= _checksum(np.arange(start, min(start + 2**20, int(self.high) + 1)))
        return not remainder.any()


def _checksum(values: np.ndarray) -> np.uint64:
    return pd.util.hash_array(values.astype(np.int64)).sum()


def _fingerprint(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The cells as numbers, NaN where they are not, and 64 bits for each that depend on the cell alone."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return values, values.view(np.uint64)
    text = column if is_text(column) else as_text(column)
    if (plain := cast_numbers(text)) is not None:
        return plain, plain.view(np.uint64)
    coded = text.fill_null("").dictionary_encode()
    values, stray = parse_numbers(coded.dictionary)
    bits: np.ndarray = values.view(np.uint64).copy()
    words = coded.dictionary.filter(stray).to_numpy(zero_copy_only=False)
    bits[stray] = pd.util.hash_array(words, categorize=False)
    indices = coded.indices.to_numpy()
    return values[indices], bits[indices]


def _mix(hashes: np.ndarray, bits: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(hashes * _HASH_MULTIPLIER + bits)
