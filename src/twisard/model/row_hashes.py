"""A short hash of every learned row, so that a row that was never learned can't be forgotten."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from twisard.model.kept_rows import positions_between

_HASH_BITS = np.uint64(48)
"""The length of a row's hash. In a class of a billion rows, a row that was never learned matches one of their
hashes about once in 280,000 tries. To be forgotten, it must also have its address in every RAM."""
_HASH_MASK = (np.uint64(1) << _HASH_BITS) - np.uint64(1)
_ID_BITS = np.uint64(64) - _HASH_BITS
_ID_MASK = (np.uint64(1) << _ID_BITS) - np.uint64(1)
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class _Run:
    """Some entries, in no order."""

    entries: np.ndarray

    @cached_property
    def by_hash(self) -> np.ndarray:
        """The entries with the hash in front of the id, sorted. Only a run that is searched pays for this."""
        return np.sort(self.entries << _ID_BITS | self.entries >> _HASH_BITS)


class RowHashes(NamedTuple):
    """One uint64 for each learned row: its class id, then a hash of its values and its group.

    Entries are held in runs, each over twice as long as the next. So adding, finding or removing a few rows
    seldom touches the old ones.
    """

    added: tuple[_Run, ...] = ()
    removed: tuple[_Run, ...] = ()
    """Entries that are among the added ones, and no longer count."""

    @classmethod
    def of(cls, fingerprints: np.ndarray, ids: np.ndarray, groups: np.ndarray) -> "RowHashes":
        return cls.from_entries(ids.astype(np.uint64) << _HASH_BITS | _hashes(fingerprints, groups))

    @classmethod
    def from_entries(cls, entries: np.ndarray) -> "RowHashes":
        return cls((_Run(entries),))

    @property
    def n_rows(self) -> int:
        return _length(self.added) - _length(self.removed)

    def entries(self) -> np.ndarray:
        """All the entries, sorted."""
        return _without(*(_sorted([run.entries for run in runs]) for runs in self))

    def compacted(self) -> "RowHashes":
        """The same rows, with no trace of those that were removed."""
        return RowHashes.from_entries(self.entries()) if self.removed else self

    def find(self, fingerprints: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each time that one of these rows was learned: its position among them, and its class id."""
        listed = self._with_hashes(wanted := _hashes(fingerprints, groups) << _ID_BITS)
        rows, at = positions_between(listed, wanted, wanted | _ID_MASK)
        return rows, (listed[at] & _ID_MASK).astype(np.int64)

    def class_counts(self, n_ids: int) -> np.ndarray:
        """How many rows are listed under each id."""
        ids = ((run.entries >> _HASH_BITS).view(np.int64) for run in self.compacted().added)
        return sum((np.bincount(each, minlength=n_ids) for each in ids), np.zeros(n_ids, np.int64))

    def distinct_counts(self, n_ids: int) -> np.ndarray:
        """How many different entries each id has. A row that is in two groups has two."""
        entries = self.entries()
        distinct = np.append(entries[:1], entries[1:][entries[1:] != entries[:-1]])
        return np.bincount((distinct >> _HASH_BITS).view(np.int64), minlength=n_ids)

    def relabel(self, new_ids: np.ndarray) -> "RowHashes":
        """Class ``c`` becomes ``new_ids[c]``, or is dropped if that is negative."""
        runs = []
        for run in self.compacted().added:
            ids = new_ids[run.entries >> _HASH_BITS]
            runs.append(_Run((ids.astype(np.uint64) << _HASH_BITS | run.entries & _HASH_MASK)[ids >= 0]))
        return RowHashes(tuple(runs))

    def plus(self, other: "RowHashes") -> "RowHashes":
        return RowHashes(*map(_joined, self, other))

    def minus(self, other: "RowHashes") -> "RowHashes":
        """Remove one entry for each of ``other``'s. Those that are not listed are ignored."""
        theirs = _Run(other.entries()).by_hash
        found = _without(theirs, _without(theirs, self._with_hashes(theirs & ~_ID_MASK)))
        rest = self._replace(removed=_joined(self.removed, (_Run(found << _HASH_BITS | found >> _ID_BITS),)))
        return rest.compacted() if _length(rest.removed) > rest.n_rows else rest

    def _with_hashes(self, wanted: np.ndarray) -> np.ndarray:
        """The entries that begin with these hashes, in the form of ``_Run.by_hash``."""
        highest = (lowest := np.unique(wanted)) | _ID_MASK

        def among(runs: tuple[_Run, ...]) -> np.ndarray:
            return _sorted([run.by_hash[positions_between(run.by_hash, lowest, highest)[1]] for run in runs])

        return _without(among(self.added), among(self.removed))


def _hashes(fingerprints: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.asarray((fingerprints.view(np.uint64) + groups * _ODD) & _HASH_MASK)


def _length(runs: tuple[_Run, ...]) -> int:
    return sum(len(run.entries) for run in runs)


def _joined(ours: tuple[_Run, ...], theirs: tuple[_Run, ...]) -> tuple[_Run, ...]:
    runs = list(ours)
    for run in theirs:
        while runs and len(runs[-1].entries) <= 2 * len(run.entries):
            run = _Run(np.concatenate([runs.pop().entries, run.entries]))
        runs.append(run)
    return tuple(runs)


def _sorted(parts: list[np.ndarray]) -> np.ndarray:
    entries = np.concatenate([np.empty(0, np.uint64), *parts])
    entries.sort()
    return entries


def _without(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The difference of two sorted lists. The k-th copy of a value in one cancels its k-th in the other."""
    if not len(theirs):
        return ours
    at = ours.searchsorted(theirs) + np.arange(len(theirs)) - theirs.searchsorted(theirs)
    return np.delete(ours, at[at < ours.searchsorted(theirs, "right")])
