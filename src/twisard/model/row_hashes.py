"""A short hash of every learned row, so that a row that was never learned can't be forgotten."""

from typing import NamedTuple

import numpy as np

_HASH_BITS = np.uint64(48)
"""The length of a row's hash. In a class of a billion rows, a row that was never learned matches one of their
hashes about once in 280,000 tries. To be forgotten, it must also have its address in every RAM."""
_HASH_MASK = (np.uint64(1) << _HASH_BITS) - np.uint64(1)
_ODD = np.uint64(0x9E3779B97F4A7C15)


class RowHashes(NamedTuple):
    """One uint64 for each learned row: its class id, then a hash of its values and its group."""

    parts: tuple[np.ndarray, ...] = ()
    """Unsorted arrays of entries. Each is over twice as long as the next, so adding rows seldom copies old
    ones."""

    @classmethod
    def of(cls, fingerprints: np.ndarray, ids: np.ndarray, groups: np.ndarray) -> "RowHashes":
        hashes = (fingerprints.view(np.uint64) + groups * _ODD) & _HASH_MASK
        return cls((ids.astype(np.uint64) << _HASH_BITS | hashes,))

    def entries(self) -> np.ndarray:
        """All the entries, sorted."""
        entries = np.concatenate([np.empty(0, np.uint64), *self.parts])
        entries.sort()
        return entries

    def find(self, fingerprints: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each time that one of these rows was learned: its position among them, and its class id."""
        wanted, entries = RowHashes.of(fingerprints, np.zeros(len(groups)), groups).parts[0], self.entries()
        entries = entries[np.isin(entries & _HASH_MASK, wanted)]
        entries = entries[np.argsort(entries & _HASH_MASK, kind="stable")]
        starts, stops = ((entries & _HASH_MASK).searchsorted(wanted, side) for side in ("left", "right"))
        rows = np.repeat(np.arange(len(wanted)), stops - starts)
        at = starts[rows] + np.arange(len(rows)) - rows.searchsorted(rows)
        return rows, (entries[at] >> _HASH_BITS).astype(np.int64)

    def class_counts(self, n_ids: int) -> np.ndarray:
        """How many rows are listed under each id."""
        counts = (np.bincount((part >> _HASH_BITS).view(np.int64), minlength=n_ids) for part in self.parts)
        return sum(counts, np.zeros(n_ids, np.int64))

    def distinct_counts(self, n_ids: int) -> np.ndarray:
        """How many different entries each id has. A row that is in two groups has two."""
        entries = self.entries()
        distinct = np.append(entries[:1], entries[1:][entries[1:] != entries[:-1]])
        return np.bincount((distinct >> _HASH_BITS).view(np.int64), minlength=n_ids)

    def relabel(self, new_ids: np.ndarray) -> "RowHashes":
        """Class ``c`` becomes ``new_ids[c]``, or is dropped if that is negative."""
        parts = []
        for part in self.parts:
            ids = new_ids[part >> _HASH_BITS]
            parts.append((ids.astype(np.uint64) << _HASH_BITS | part & _HASH_MASK)[ids >= 0])
        return RowHashes(tuple(parts))

    def plus(self, other: "RowHashes") -> "RowHashes":
        parts = list(self.parts)
        for part in other.parts:
            while parts and len(parts[-1]) <= 2 * len(part):
                part = np.concatenate([parts.pop(), part])
            parts.append(part)
        return RowHashes(tuple(parts))

    def minus(self, other: "RowHashes") -> "RowHashes":
        """Remove one entry for each of ``other``'s. Those that are not listed are ignored."""
        ours, theirs = self.entries(), other.entries()
        # The k-th copy of a row in one list pairs with its k-th copy in the other.
        at = ours.searchsorted(theirs) + np.arange(len(theirs)) - theirs.searchsorted(theirs)
        return RowHashes((np.delete(ours, at[at < ours.searchsorted(theirs, "right")]),))
