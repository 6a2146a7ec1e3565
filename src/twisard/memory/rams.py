"""The RAMs of all classes, as one object."""

from collections.abc import Callable
from typing import Any

import numpy as np

from twisard.encoding.levels import Levels
from twisard.limits import MAX_CLASSES
from twisard.memory import listing, matching, writing
from twisard.memory.listing import Entries
from twisard.memory.tables import BUCKET, BUCKETS, LARGEST_HEAP, LIST_WORDS, MASK_CLASSES, START, USED, Tables
from twisard.memory.wiring import Wiring
from twisard.memory.writing import DONE
from twisard.native.jit import aligned_empty
from twisard.native.threads import in_threads, spans

LARGEST_BLOCK = 65_535
"""The most rows that one call can learn."""

NO_SALTS = np.empty(0, np.uint64)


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
        self, levels: Levels, labels: np.ndarray, threads: int = 1, salts: np.ndarray = NO_SALTS
    ) -> None:
        """Count the addresses of a block of rows. Rows with different ``salts`` share no address."""
        if not 0 < len(labels) == levels.n_rows <= LARGEST_BLOCK:
            raise ValueError(f"a block has from 1 to {LARGEST_BLOCK} rows, each with a label")
        self.n_classes = max(self.n_classes, int(labels.max()) + 1)
        progress = np.zeros(self.wiring.n_rams, np.int64)
        job = levels, self.wiring, labels.astype(np.uint16), salts
        self._write(writing.learn_rows, job, progress, levels.n_rows * len(progress), threads)

    def add(self, entries: Entries, threads: int = 1) -> None:
        """Add counts: all of them or, after an exception, none."""
        self.n_classes = max(self.n_classes, int(entries.labels.max()) + 1 if len(entries.labels) else 0)
        progress = np.zeros(self.wiring.n_rams, np.int64)
        try:
            self._write(writing.add_entries, (entries,), progress, len(entries.keys), threads)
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
        entries: Entries = listing.list_entries(self._tables, np.concatenate([relabel, padding]))
        return entries

    def class_counts(self, n_classes: int) -> np.ndarray | None:
        """How many rows of each class there are, or None if the RAMs disagree."""
        counts, agreed = listing.count_rows(self._tables, max(n_classes, self.n_classes))
        return counts[:n_classes] if agreed else None

    @classmethod
    def from_entries(cls, wiring: Wiring, entries: Entries) -> "Memory":
        memory = cls(wiring)
        memory.add(entries)
        return memory

    def hits(self, levels: Levels, n_classes: int) -> np.ndarray:
        """In how many RAMs each class has each row's address.

        uint16 of shape (rows, at least ``n_classes``), zero in the further columns.
        """
        width = max(n_classes, self.n_classes)
        few = width <= MASK_CLASSES
        hits = aligned_empty((levels.n_rows, MASK_CLASSES if few else -(-width // 64) * 64), np.uint16)
        hits.fill(0)
        (matching.count_few if few else matching.count_many)(self._tables, levels, self.wiring, hits)
        return hits

    def exclusive(self, levels: Levels, labels: np.ndarray, copies: np.ndarray) -> np.ndarray:
        """How many hits in its own class each learned row owes to itself, counting ``copies`` of it."""
        rows = labels.astype(np.int64), copies.astype(np.int64)
        exclusive: np.ndarray = matching.count_exclusive(self._tables, levels, self.wiring, *rows)
        return exclusive

    def owed_to_kin(
        self, levels: Levels, labels: np.ndarray, folds: np.ndarray, masks: np.ndarray, limits: np.ndarray
    ) -> np.ndarray:
        """How many hits in its own class each learned row owes to its kin among these rows."""
        rows = labels.astype(np.int64), folds.astype(np.int64), masks.astype(np.uint64), limits.astype(float)
        owed: np.ndarray = matching.count_owed_to_kin(self._tables, levels, self.wiring, *rows)
        return owed

    def discount_groups(
        self, by_group: "Memory", levels: Levels, salts: np.ndarray, hits: np.ndarray
    ) -> None:
        """Take from the result of :meth:`hits` all that each learned row owes to its own group."""
        tables = self._tables, by_group._tables
        matching.discount_groups(*tables, levels, self.wiring, salts, hits)

    def bleach(self, levels: Levels, ranks: np.ndarray) -> np.ndarray:
        """Each row's class by bleaching. A tie that outlasts the counts goes to the lowest of ``ranks``."""
        padding = np.full(max(self.n_classes - len(ranks), 0), MAX_CLASSES)
        winners: np.ndarray = matching.bleach(
            self._tables, levels, self.wiring, np.concatenate([ranks, padding])
        )
        return winners

    @property
    def nbytes(self) -> int:
        """The size of the tables and their lists."""
        return 8 * int((BUCKET * self._tables.rams[:, BUCKETS] + self._tables.rams[:, LIST_WORDS]).sum())

    def __reduce__(self) -> tuple[Any, ...]:
        # Joblib may hand arrays back read-only, which would compile every kernel again.
        return _unpickle, (tuple(self.wiring), tuple(self.entries()))

    def _write(
        self, write: Callable[..., None], job: tuple[Any, ...], progress: np.ndarray, size: int, threads: int
    ) -> None:
        """Run a writing kernel over all RAMs, moving to a larger heap whenever it stops for room."""
        threads = threads if size > 100_000 else 1
        pieces = spans(len(progress), -(-len(progress) // (4 * threads)) if threads > 1 else len(progress))
        # Pages that are never written cost no memory, so the spare room can be generous.
        spare = min(6 * size, 2**25 + self.nbytes // 8)
        if not self._tables.rams[:, USED].any():
            self._tables = _empty_tables(len(progress), spare)
        self._tables.top[1] = -(-self.n_classes // 64) if self.n_classes > MASK_CLASSES else 0
        while True:
            in_threads(lambda piece: write(self._tables, progress, *piece, *job), pieces, threads)
            if (progress == DONE).all():
                return
            self._move(spare)
            spare *= 2

    def _move(self, spare: int) -> None:
        """Copy the tables to a new heap, leaving behind what growing and forgetting have abandoned."""
        old = self._tables
        needed = int((6 * old.rams[:, USED] + 3 * old.rams[:, LIST_WORDS] + 8 * BUCKET).sum())
        if needed + spare > LARGEST_HEAP:
            raise MemoryError("the model would pass 64 GB: use fewer RAMs or shorter addresses")
        new = _empty_tables(len(old.rams), min(2 * needed + spare, LARGEST_HEAP - 2**20))
        new.top[1] = old.top[1]
        if not all(writing.rebuild(new, ram, old, 0) for ram in range(len(old.rams))):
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
