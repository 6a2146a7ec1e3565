"""The RAMs as a plain list of counts: the form in which they are saved, merged and forgotten."""

from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from twisard.memory.tables import BUCKET, BUCKETS, SLOTS, START, Tables, item, n_items
from twisard.native.jit import kernel
from twisard.native.simd import peek, poke

_WINDOW = 1024
"""The number of neighbouring keys over which :func:`is_canonical` measures how dense the keys are."""


class Entries(NamedTuple):
    """The counts of some RAMs, independent of the layout of any hash table."""

    starts: np.ndarray
    """(n_rams + 1,), int64: where each RAM's entries begin."""
    keys: np.ndarray
    """(entries,), uint64."""
    labels: np.ndarray
    """(entries,), uint16."""
    counts: np.ndarray
    """(entries,), uint32."""

    def by_ram(self) -> Iterator[slice]:
        """Where each RAM's entries lie."""
        return starmap(slice, pairwise(self.starts.tolist()))


def list_entries(tables: Tables, relabel: np.ndarray) -> Entries:
    """Every count, ordered by RAM and key whatever the history of the tables.

    Class ``c`` is listed as ``relabel[c]``, or left out if that is negative. The new numbers set the order
    within a key.
    """
    starts, size = np.zeros(len(tables.rams) + 1, np.int64), 0
    for _ in range(2):  # The first pass has empty arrays, and only counts the entries.
        entries = Entries(starts, *(np.empty(size, dtype) for dtype in (np.uint64, np.uint16, np.uint32)))
        _list(tables.heap, tables.rams, relabel, entries)
        size = starts[-1]
    return entries


def is_canonical(entries: Entries) -> bool:
    """Whether entries are ordered as ``list_entries`` orders them, with keys spread as hashes are.

    Crafted keys that crowd one part of a table would make each probe walk all of them. No thousand
    neighbouring keys may lie twice as close as the average, which chance does less than once in 1e80.
    """
    for own in entries.by_ram():
        keys, labels = entries.keys[own], entries.labels[own]
        rising = keys[1:] > keys[:-1]
        if not (rising | (keys[1:] == keys[:-1]) & (labels[1:] > labels[:-1])).all():
            return False
        distinct = np.append(keys[:1], keys[1:][rising])
        if (distinct[_WINDOW:] - distinct[:-_WINDOW] < _WINDOW * 2.0**63 / max(len(keys), 1)).any():
            return False
    return True


def counts_agree(entries: Entries, class_counts: np.ndarray) -> bool:
    """Whether, in every RAM, each class's counts add up to its element of ``class_counts``."""
    held = (
        np.bincount(entries.labels[own], entries.counts[own], len(class_counts)) for own in entries.by_ram()
    )
    return all(np.array_equal(each, class_counts) for each in held)


@kernel
def _list(heap: np.ndarray, rams: np.ndarray, relabel: np.ndarray, entries: Entries) -> None:
    (starts, keys, labels, counts), end = entries, 0
    for ram in range(len(rams)):
        first = end
        for bucket in range(rams[ram, START], rams[ram, START] + BUCKET * rams[ram, BUCKETS], BUCKET):
            for slot in range(bucket, bucket + SLOTS):
                key, word = np.uint64(peek(heap, slot)), peek(heap, slot + SLOTS)
                for index in range(n_items(heap, word)):
                    label, count = item(heap, word, index)
                    label, at = peek(relabel, label), end
                    end += label >= 0
                    if label < 0 or not len(keys):
                        continue
                    # Buckets are nearly in key order, so an insertion sort has little to move.
                    while at > first:
                        other, its_label = peek(keys, at - 1), peek(labels, at - 1)
                        if (other < key) | ((other == key) & (its_label <= label)):
                            break
                        poke(keys, at, other)
                        poke(labels, at, its_label)
                        poke(counts, at, peek(counts, at - 1))
                        at -= 1
                    poke(keys, at, key)
                    poke(labels, at, label)
                    poke(counts, at, count)
        poke(starts, ram + 1, end)
