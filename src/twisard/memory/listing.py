"""The RAMs as a plain list of counts: the form in which they are saved, merged and forgotten."""

from typing import NamedTuple

import numpy as np

from twisard.memory.tables import BUCKET, BUCKETS, SLOTS, START, Tables, item, n_items
from twisard.native.jit import kernel

_WINDOW = 1024


class Entries(NamedTuple):
    """The counts of some RAMs, free of any table layout."""

    starts: np.ndarray
    """(n_rams + 1,), int64: where each RAM's entries begin."""
    keys: np.ndarray
    """(entries,), uint64."""
    labels: np.ndarray
    """(entries,), uint16."""
    counts: np.ndarray
    """(entries,), uint32."""


@kernel
def list_entries(tables: Tables, relabel: np.ndarray) -> Entries:
    """Every count, ordered by RAM and key whatever the history of the tables.

    Class ``c`` is listed as ``relabel[c]``, or left out if that is negative. The new numbers set the order
    within a key.
    """
    heap, rams = tables.heap, tables.rams
    starts = np.zeros(len(rams) + 1, np.int64)
    for ram in range(len(rams)):
        end = starts[ram]
        for bucket in range(rams[ram, START], rams[ram, START] + BUCKET * rams[ram, BUCKETS], BUCKET):
            for word in heap[bucket + SLOTS : bucket + BUCKET]:
                for index in range(n_items(heap, word)):
                    end += relabel[item(heap, word, index)[0]] >= 0
        starts[ram + 1] = end
    size = starts[-1]
    keys, labels, counts = np.empty(size, np.uint64), np.empty(size, np.uint16), np.empty(size, np.uint32)
    for ram in range(len(rams)):
        first = end = starts[ram]
        for bucket in range(rams[ram, START], rams[ram, START] + BUCKET * rams[ram, BUCKETS], BUCKET):
            for slot in range(bucket, bucket + SLOTS):
                key, word = np.uint64(heap[slot]), heap[slot + SLOTS]
                for index in range(n_items(heap, word)):
                    label, count = item(heap, word, index)
                    label = relabel[label]
                    if label < 0:
                        continue
                    at = end  # Buckets are nearly in key order, so an insertion sort has little to move.
                    while at > first and (
                        keys[at - 1] > key or (keys[at - 1] == key and labels[at - 1] > label)
                    ):
                        keys[at], labels[at], counts[at] = keys[at - 1], labels[at - 1], counts[at - 1]
                        at -= 1
                    keys[at], labels[at], counts[at] = key, label, count
                    end += 1
    return Entries(starts, keys, labels, counts)


@kernel
def is_canonical(entries: Entries) -> bool:
    """Whether entries are ordered as ``list_entries`` orders them, with keys spread as hashes are.

    Crafted keys that crowd one part of a table would make each probe walk all of them. No thousand
    neighbouring keys may lie twice as close as the average, which chance does less than once in 1e80.
    """
    recent = np.empty(_WINDOW, np.uint64)
    for ram in range(len(entries.starts) - 1):
        keys = entries.keys[entries.starts[ram] : entries.starts[ram + 1]]
        labels = entries.labels[entries.starts[ram] : entries.starts[ram + 1]]
        distinct = 0
        for index in range(len(keys)):
            if index and keys[index] <= keys[index - 1]:
                if keys[index] < keys[index - 1] or labels[index] <= labels[index - 1]:
                    return False
                continue
            if distinct >= _WINDOW and keys[index] - recent[distinct % _WINDOW] < _WINDOW * 2.0**63 / len(
                keys
            ):
                return False
            recent[distinct % _WINDOW] = keys[index]
            distinct += 1
    return True


@kernel
def count_rows(tables: Tables, n_classes: int) -> tuple[np.ndarray, bool]:
    """How many rows of each class the first RAM holds, and whether every other RAM agrees."""
    heap, rams = tables.heap, tables.rams
    first = np.zeros(n_classes, np.int64)
    for ram in range(len(rams)):
        counts = np.zeros(n_classes, np.int64) if ram else first
        for bucket in range(rams[ram, START], rams[ram, START] + BUCKET * rams[ram, BUCKETS], BUCKET):
            for word in heap[bucket + SLOTS : bucket + BUCKET]:
                for index in range(n_items(heap, word)):
                    label, count = item(heap, word, index)
                    counts[label] += count
        if (counts != first).any():
            return first, False
    return first, True
