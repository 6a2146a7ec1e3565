"""The RAMs of all classes, as one object."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from twisard.encoding.thermometer import Levels
from twisard.limits import MAX_CLASSES
from twisard.memory import entries, matching, writing
from twisard.memory.addressing import compute_keys, key_width, salt_keys
from twisard.memory.entries import Entries
from twisard.memory.tables import BUCKET, BUCKETS, LARGEST_HEAP, LIST_WORDS, MASK_CLASSES, START, USED, Tables
from twisard.memory.wiring import Wiring
from twisard.memory.writing import DONE, LARGEST_BLOCK, Tally
from twisard.native.jit import aligned_empty
from twisard.native.threads import in_threads, spans

_GATHERED_KEYS = 2**15
"""A lookup takes enough RAMs at once to make this many keys. That repays the call, and still fits
in cache."""
_FEWEST_GATHERED, _FEWEST_FOR_MANY = 4, 32
"""The fewest RAMs that matching takes at once, since each pass reads all the hits. The second value is for
models of many classes, whose arrays of hits are wide."""
_TALLIED_KEYS = 2**16
"""The number of keys that learning takes at once. It is higher, as learning makes more calls in each pass."""


class Memory:
    """A count for each (RAM, address, class). Classes are numbers from 0.

    Counts give matching, leave-one-out scores, bleaching, forgetting and merging alike. Any number of
    threads may read at once, but not while one writes.
    """

    def __init__(self, wiring: Wiring) -> None:
        self.wiring = wiring
        self.n_classes = 0
        self._tables = _empty_tables(wiring.n_rams, 0)

    def learn(
        self, levels: Levels, labels: np.ndarray, threads: int = 1, salts: np.ndarray | None = None
    ) -> None:
        """Count the addresses of a block of rows. Rows with different ``salts`` share no address."""
        if not 0 < len(labels) == levels.n_rows <= LARGEST_BLOCK:
            raise ValueError(f"a block has from 1 to {LARGEST_BLOCK} rows, each with a label")
        self.n_classes = max(self.n_classes, int(labels.max()) + 1)
        progress = np.zeros(self.wiring.n_rams, np.int64)
        labels, step = labels.astype(np.uint16), min(max(_TALLIED_KEYS // len(labels), 1), len(progress))

        def write(first: int, last: int) -> None:
            tally, scratch = Tally(labels, step), aligned_empty((step, key_width(len(labels))), np.uint64)
            for start in range(first, last, step):
                keys = scratch[: last - start]
                if progress[start + len(keys) - 1] == DONE:
                    continue
                compute_keys(levels, self.wiring, start, keys)
                if salts is not None:
                    salt_keys(keys, salts)
                if not self._add(tally.entries(keys), progress, start, start + len(keys)):
                    return

        self._write(write, progress, levels.n_rows * len(progress), threads)

    def add(self, entries: Entries, threads: int = 1) -> None:
        """Add counts: all of them or, after an exception, none."""
        self.n_classes = max(self.n_classes, int(entries.labels.max()) + 1 if len(entries.labels) else 0)
        progress = np.zeros(self.wiring.n_rams, np.int64)

        def write(first: int, last: int) -> None:
            self._add(entries._replace(starts=entries.starts[first:]), progress, first, last)

        try:
            self._write(write, progress, len(entries.keys), threads)
        except BaseException:
            writing.subtract_entries(self._tables, entries, progress)
            raise

    def holds(self, entries: Entries) -> bool:
        """Whether all these counts are there."""
        return bool(writing.holds_entries(self._tables, entries))

    def subtract(self, entries: Entries) -> None:
        """Take away counts for which :meth:`holds` is true."""
        writing.subtract_entries(self._tables, entries, np.full(self.wiring.n_rams, DONE))

    def entries(self, relabel: np.ndarray | None = None) -> Entries:
        """Every count in a canonical order, with class ``c`` as ``relabel[c]``, or left out if negative."""
        relabel = np.arange(self.n_classes) if relabel is None else relabel.astype(np.int64)
        padding = np.full(max(self.n_classes - len(relabel), 0), -1)
        return entries.list_entries(self._tables, np.concatenate([relabel, padding]))

    def first(self, n_rams: int) -> "Memory":
        """Make a read-only view of the first RAMs, which is valid until this memory changes."""
        part = object.__new__(Memory)
        part.wiring, part.n_classes, part._tables = (
            self.wiring.first(n_rams),
            self.n_classes,
            self._tables.part(0, n_rams),
        )
        return part

    @classmethod
    def from_entries(cls, wiring: Wiring, entries: Entries) -> "Memory":
        memory = cls(wiring)
        memory.add(entries)
        return memory

    def hits(self, levels: Levels, n_classes: int) -> np.ndarray:
        """Count the RAMs in which each class has seen each row's address.

        The result is uint16 of shape (rows, at least ``n_classes``), with zeros in any further columns.
        """
        if (width := max(n_classes, self.n_classes)) <= MASK_CLASSES:
            hits = np.zeros((levels.n_rows, MASK_CLASSES), np.uint16)
            for _, _, words in self._look_up(levels, _FEWEST_GATHERED):
                matching.count_few(words, hits)
            return hits
        hits = aligned_empty((levels.n_rows, -(-width // 64) * 64), np.uint16)
        hits.fill(0)
        for _, _, words in self._look_up(levels, _FEWEST_FOR_MANY):
            matching.count_many(self._tables.heap, words, np.empty(len(words), np.int64), hits)
        return hits

    def exclusive(self, levels: Levels, labels: np.ndarray, copies: np.ndarray) -> np.ndarray:
        """Count each learned row's hits in its own class that come only from itself and its ``copies``."""
        rows, exclusive = (labels.astype(np.int64), copies.astype(np.int64)), np.zeros(len(labels), np.uint16)
        for _, _, words in self._look_up(levels):
            matching.count_exclusive(self._tables.heap, words, *rows, exclusive)
        return exclusive

    def hits_from_group(
        self, levels: Levels, labels: np.ndarray, folds: np.ndarray, masks: np.ndarray, limits: np.ndarray
    ) -> np.ndarray:
        """Count each learned row's hits in its own class that come only from dependent rows among these."""
        rows = labels.astype(np.int64), folds.astype(np.int64), masks.astype(np.uint64), limits.astype(float)
        from_group = np.zeros(len(labels), np.uint16)
        for _, keys, words in self._look_up(levels):
            matching.count_hits_from_group(self._tables.heap, keys, words, *rows, from_group)
        return from_group

    def discount_groups(
        self, by_group: "Memory", levels: Levels, salts: np.ndarray, hits: np.ndarray
    ) -> None:
        """Subtract from the result of :meth:`hits` the hits that come only from rows in the same group.

        ``by_group`` has the same rows, each under keys salted with its group.
        """
        heap, _, rams = by_group._tables
        for first, keys, words in self._look_up(levels):
            salt_keys(keys, salts)
            matching.look_up(heap, rams[first:], keys, own := np.empty_like(words), levels.n_rows)
            matching.discount_groups(self._tables.heap, words, heap, own, hits)

    def bleach(self, levels: Levels, ranks: np.ndarray) -> np.ndarray:
        """Each row's class by bleaching. A tie that outlasts the counts goes to the lowest of ``ranks``."""
        ranks = np.concatenate([ranks, np.full(max(self.n_classes - len(ranks), 0), MAX_CLASSES)])
        [(_, _, words)], winners = (
            self._look_up(levels, self.wiring.n_rams),
            np.empty(levels.n_rows, np.int64),
        )
        matching.bleach(self._tables.heap, words, ranks, np.empty_like(ranks), winners)
        return winners

    @property
    def nbytes(self) -> int:
        """The size of the tables and their lists."""
        return 8 * int((BUCKET * self._tables.rams[:, BUCKETS] + self._tables.rams[:, LIST_WORDS]).sum())

    def __reduce__(self) -> tuple[Any, ...]:
        # Joblib may hand arrays back read-only, which would compile every kernel again.
        return _unpickle, (tuple(self.wiring), tuple(self.entries()))

    def _look_up(self, levels: Levels, fewest: int = 1) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield a few RAMs at a time: the first one's number, then keys and words in reused arrays."""
        tables, width = self._tables, key_width(levels.n_rows)
        step = min(max(min(_GATHERED_KEYS // width, matching.MOST_GATHERED), fewest), len(tables.rams))
        keys, words = np.empty((step, width), np.uint64), np.empty((step, width), np.int64)
        for first in range(0, len(tables.rams), step):
            if (left := len(tables.rams) - first) < step:
                keys, words = keys[:left], words[:left]
            compute_keys(levels, self.wiring, first, keys)
            matching.look_up(tables.heap, tables.rams[first:], keys, words, levels.n_rows)
            yield first, keys, words

    def _add(self, entries: Entries, progress: np.ndarray, first: int, last: int) -> bool:
        """Add the entries of the RAMs from ``first`` to ``last``. False if the heap is used up."""
        tables, progress = self._tables.part(first, last), progress[first:last]
        has_capacity = writing.rebuild(tables, tables, entries.starts, progress, False)
        return bool(has_capacity and writing.add_entries(tables, entries, progress))

    def _write(
        self, write: Callable[[int, int], None], progress: np.ndarray, size: int, threads: int
    ) -> None:
        """Run ``write`` over all RAMs, moving to a larger heap whenever the present one is used up."""
        threads = threads if size > 100_000 else 1
        pieces = spans(len(progress), -(-len(progress) // (4 * threads)) if threads > 1 else len(progress))
        # Pages that are never written cost no memory, so the spare capacity can be generous.
        spare = min(6 * size, 2**25 + self.nbytes // 8)
        if not self._tables.rams[:, USED].any():
            self._tables = _empty_tables(len(progress), spare)
        self._tables.top[1] = -(-self.n_classes // 64) if self.n_classes > MASK_CLASSES else 0
        while True:
            in_threads(lambda piece: write(*piece), pieces, threads)
            if (progress == DONE).all():
                return
            self._move(spare)
            spare *= 2

    def _move(self, spare: int) -> None:
        """Copy the tables to a new heap, without the space that growing and forgetting have left unused."""
        old = self._tables
        needed = int((6 * old.rams[:, USED] + 3 * old.rams[:, LIST_WORDS] + 8 * BUCKET).sum())
        if needed + spare > LARGEST_HEAP:
            raise MemoryError("the model would pass 64 GB: use fewer RAMs or shorter addresses")
        new = _empty_tables(len(old.rams), min(2 * needed + spare, LARGEST_HEAP - 2**20))
        new.top[1] = old.top[1]
        done = np.full(len(old.rams), DONE)
        if not (writing.rebuild(new, old, done, done, True) and writing.fetch_lists(new, old.heap)):
            raise MemoryError("the RAM tables could not be moved to a larger heap")
        self._tables = new


def _empty_tables(n_rams: int, spare: int) -> Tables:
    """Tables of one empty bucket each, after the shared empty list."""
    used = BUCKET * (1 + n_rams)
    heap = aligned_empty((used + spare,), np.int64)
    heap[:used] = 0
    rams = np.zeros((n_rams, 8), np.int64)
    rams[:, START], rams[:, BUCKETS] = np.arange(BUCKET, used, BUCKET), 1
    return Tables(heap, np.array([used, 0]), rams)


def _unpickle(wiring: tuple[Any, ...], entries: tuple[np.ndarray, ...]) -> Memory:
    return Memory.from_entries(
        Wiring._make([*map(np.array, wiring[:3]), wiring[3]]),
        Entries(*(np.require(a, None, "W") for a in entries)),
    )
