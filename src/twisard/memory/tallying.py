"""From the keys of a block of rows to its distinct entries.

This runs in cache, and tells how large a table must be before any of it is touched.
"""

import numpy as np

from twisard.memory.listing import Entries
from twisard.native.jit import kernel
from twisard.native.simd import lesser, peek, poke

LARGEST_BLOCK = 65_535
"""The most rows that can be tallied at once, since 16 bits number them. The last number marks a free slot."""
_SLOTS_PER_ROW, _MOST_SLOTS = 8, 2**17
"""A sparse table is seldom probed twice, but a larger one than this leaves the cache."""


class Tally:
    """Room to tally the rows that have ``labels``, in up to ``n_rams`` RAMs at a time."""

    def __init__(self, labels: np.ndarray, n_rams: int) -> None:
        size = n_rams * len(labels)
        slots = min(1 << (_SLOTS_PER_ROW * len(labels)).bit_length() - 1, _MOST_SLOTS)
        self._labels, self._seen = labels, np.empty(slots, np.uint16)
        self._tallies, self._firsts = np.zeros((2, len(labels)), np.uint16)
        self._room = np.zeros(n_rams + 1, np.int64), np.empty(size, np.uint16), np.empty(size, np.uint32)

    def entries(self, keys: np.ndarray) -> Entries:
        """Each distinct (key, class) with its count. It is written over ``keys`` and the last result."""
        entries = Entries(self._room[0], keys.reshape(-1), *self._room[1:])
        _tally(keys, self._labels, self._seen, self._tallies, self._firsts, entries)
        return entries


@kernel
def _tally(
    keys: np.ndarray,
    labels: np.ndarray,
    seen: np.ndarray,
    tallies: np.ndarray,
    firsts: np.ndarray,
    entries: Entries,
) -> None:
    """Each count gathers in ``tallies``, at its first row. New and repeated rows take the same branch."""
    last, end = len(seen) - 1, 0
    for ram in range(len(keys)):
        for at in range(len(seen)):
            poke(seen, at, LARGEST_BLOCK)
        own, size = keys[ram], 0
        for row in range(len(labels)):
            key, label = peek(own, row), peek(labels, row)
            at = (np.int64(key >> np.uint64(47) ^ key >> np.uint64(55)) + label * 0x9E3779B1) & last
            while True:
                first = lesser(row, peek(seen, at))
                if (peek(own, first) ^ key) | np.uint64(peek(labels, first) ^ label) == 0:
                    break
                at = (at + 1) & last
            poke(seen, at, first)
            poke(tallies, first, peek(tallies, first) + 1)
            poke(firsts, size, row)
            size += first == row
        for index in range(size):
            row = peek(firsts, index)
            poke(entries.keys, end + index, peek(own, row))
            poke(entries.labels, end + index, peek(labels, row))
            poke(entries.counts, end + index, peek(tallies, row))
            poke(tallies, row, 0)
        end += size
        poke(entries.starts, ram + 1, end)
