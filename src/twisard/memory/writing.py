"""Kernels that change the RAMs: Algorithm 1 of Cardoso et al. with counts, and its reverse.

A block of rows is first tallied into its distinct entries. That runs in cache, and tells how large a table
must be before any of it is touched.

Threads take different RAMs and share only the heap's top. A kernel that runs out of heap stops at an entry
and records it in ``progress``, so that the caller can enlarge the heap and call again.
"""

import numpy as np

from twisard.memory.entries import Entries
from twisard.memory.tables import (
    BUCKET,
    BUCKETS,
    FIELD,
    LARGEST_INLINE_COUNT,
    LIST_END,
    LIST_NEXT,
    LIST_WORDS,
    LOOKAHEAD,
    LOW,
    SLOTS,
    START,
    USED,
    VACATED,
    Tables,
    class_bit,
    count_of,
    find_slot,
    first_item,
    flip_in_mask,
    home,
    item,
    list_start,
    n_items,
    place_in_list,
    probe,
)
from twisard.native.jit import inline, kernel
from twisard.native.simd import fetch_and_add, greater, lesser, peek, poke, prefetch

LARGEST_BLOCK = 65_535
"""The most rows that can be tallied at once, since row numbers have 16 bits and the last marks a free slot.
"""
_SLOTS_PER_ROW, _MOST_SLOTS = 8, 2**17
"""The size of the tally's hash table. A sparse table seldom needs a second probe, but one with more slots
than the limit doesn't fit in cache."""
DONE = -1
"""The value in ``progress`` of a RAM whose entries have all been added."""
_FULLEST, _FILL_AFTER_GROWTH, FIRST_FILL = 2.5, 1.4, 1.9
"""Load factors, in addresses for each bucket of four slots. A table grows past the first, where probes often
overflow their bucket. It has the second after it has grown, and the third when it is first filled."""


class Tally:
    """Scratch buffers for tallying the rows that have ``labels``, in up to ``n_rams`` RAMs at a time."""

    def __init__(self, labels: np.ndarray, n_rams: int) -> None:
        size = n_rams * len(labels)
        slots = min(1 << (_SLOTS_PER_ROW * len(labels)).bit_length() - 1, _MOST_SLOTS)
        self._labels, self._seen = labels, np.empty(slots, np.uint16)
        self._tallies, self._firsts = np.zeros((2, len(labels)), np.uint16)
        self._buffers = np.zeros(n_rams + 1, np.int64), np.empty(size, np.uint16), np.empty(size, np.uint32)

    def entries(self, keys: np.ndarray) -> Entries:
        """List each distinct (key, class) with its count, overwriting ``keys`` and the last result."""
        entries = Entries(self._buffers[0], keys.reshape(-1), *self._buffers[1:])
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
    """Count each distinct (key, class) in ``tallies``, at the first row that has it.

    New and repeated rows take the same branch, so that there is none to mispredict.
    """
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


@kernel
def rebuild(tables: Tables, source: Tables, starts: np.ndarray, progress: np.ndarray, always: bool) -> bool:
    """Give a new table to each RAM that lacks capacity for its coming entries, or to all if ``always``.

    The RAM's addresses are copied from ``source``. Returns False if the heap is used up.
    """
    heap, old = tables.heap, source.heap
    for ram in range(len(progress)):
        extra = 0 if progress[ram] == DONE else starts[ram + 1] - starts[ram] - progress[ram]
        old_start, old_buckets = source.rams[ram, START], source.rams[ram, BUCKETS]
        used = source.rams[ram, USED]
        if not always and used + extra <= _FULLEST * old_buckets:
            continue
        buckets = np.int64((used + extra) / (_FILL_AFTER_GROWTH if used else FIRST_FILL)) + 1
        start, used = _claim(tables, BUCKET * buckets), 0
        if not start:
            return False
        for at in range(start, start + BUCKET * buckets):
            poke(heap, at, 0)
        for bucket in range(old_start, old_start + BUCKET * old_buckets, BUCKET):
            for at in range(bucket, bucket + SLOTS):
                key, word = peek(old, at), peek(old, at + SLOTS)
                if word == 0:
                    break
                if word != VACATED:
                    slot = probe(heap, home(np.uint64(key), start, buckets), start, buckets, np.uint64(key))
                    poke(heap, slot, key)
                    poke(heap, slot + SLOTS, word)
                    used += 1
        tables.rams[ram, START], tables.rams[ram, BUCKETS], tables.rams[ram, USED] = start, buckets, used
    return True


@kernel
def fetch_lists(tables: Tables, source: np.ndarray) -> bool:
    """Copy the lists of tables that were rebuilt from the heap ``source``. False if the heap is used up."""
    heap, rams = tables.heap, tables.rams
    for ram in range(len(rams)):
        for bucket in range(rams[ram, START], rams[ram, START] + BUCKET * rams[ram, BUCKETS], BUCKET):
            for at in range(bucket + SLOTS, bucket + BUCKET):
                if heap[at] < 0:
                    heap[at] = _relist(tables, ram, source, heap[at], n_items(source, heap[at]))
                    if not heap[at]:
                        return False
    return True


@kernel
def add_entries(tables: Tables, entries: Entries, progress: np.ndarray) -> bool:
    """Add counts to tables with capacity for their addresses. Returns False if lists use up the heap."""
    heap, keys = tables.heap, entries.keys
    for ram in range(len(progress)):
        if progress[ram] == DONE:
            continue
        start, buckets = tables.rams[ram, START], tables.rams[ram, BUCKETS]
        first, end, added = peek(entries.starts, ram), peek(entries.starts, ram + 1), 0
        at = first + progress[ram]
        while at < end:
            prefetch(heap, home(peek(keys, lesser(at + LOOKAHEAD, end - 1)), start, buckets))
            key, label = peek(keys, at), np.int64(peek(entries.labels, at))
            slot = probe(heap, home(key, start, buckets), start, buckets, key)
            word = before = peek(heap, slot + SLOTS)
            count = np.int64(peek(entries.counts, at))
            alone = (word == 0) | (word == VACATED) | ((word > 0) & (word >> 32 & 0xFFFF == label))
            total = count + greater(word >> 48, 0)
            if alone & (total <= LARGEST_INLINE_COUNT):
                word = total << 48 | label << 32 | class_bit(label)
            else:
                word = _add_to_list(tables, ram, word, label, count)
            if not word:
                break
            poke(heap, slot, key)
            poke(heap, slot + SLOTS, word)
            added, at = added + (before == 0), at + 1
        tables.rams[ram, USED] += added
        progress[ram] = DONE if at == end else at - first
        if at < end:
            return False
    return True


@kernel
def holds_entries(tables: Tables, entries: Entries) -> bool:
    """Whether every count is there to be subtracted. No (RAM, key, class) may be listed twice."""
    for ram in range(len(tables.rams)):
        start, buckets = tables.rams[ram, START], tables.rams[ram, BUCKETS]
        for index in range(entries.starts[ram], entries.starts[ram + 1]):
            word = peek(tables.heap, find_slot(tables.heap, start, buckets, entries.keys[index]) + SLOTS)
            if count_of(tables.heap, word, np.int64(entries.labels[index])) < entries.counts[index]:
                return False
    return True


@kernel
def subtract_entries(tables: Tables, entries: Entries, progress: np.ndarray) -> None:
    """Subtract counts that are known to be there, in each RAM as far as ``progress`` says."""
    heap = tables.heap
    for ram in range(len(tables.rams)):
        first = entries.starts[ram]
        for index in range(
            first, entries.starts[ram + 1] if progress[ram] == DONE else first + progress[ram]
        ):
            key, label = entries.keys[index], np.int64(entries.labels[index])
            count = np.int64(entries.counts[index])
            slot = find_slot(heap, tables.rams[ram, START], tables.rams[ram, BUCKETS], key)
            word = heap[slot + SLOTS]
            if word > 0:
                heap[slot + SLOTS] = word - (count << 48) if word >> 48 > count else VACATED
                continue
            at, _ = place_in_list(heap, word, label)
            heap[at] -= count << 32
            if heap[at] >> 32 == 0:
                start = list_start(word)
                for later in range(at, first_item(heap, start) + (heap[start] & FIELD) - 1):
                    heap[later] = heap[later + 1]
                heap[start] -= 1
                flip_in_mask(heap, start, label)
                heap[slot + SLOTS] = word ^ class_bit(label) if heap[start] & FIELD else VACATED


@inline
def _add_to_list(tables: Tables, ram: int, word: int, label: int, count: int) -> int:
    """Add ``count`` rows of a class to a word's list. Returns the new word, or 0 if the heap is used up."""
    heap = tables.heap
    length = n_items(heap, word)
    if word >= 0 or length == peek(heap, list_start(word)) >> 20 & FIELD:
        word = _relist(tables, ram, heap, word, 2 * length + (word < 0) + 2 * (word == 0))
        if not word:
            return 0
    start, (at, present) = list_start(word), place_in_list(heap, word, label)
    if present:
        poke(heap, at, peek(heap, at) + (count << 32))
        return word
    last = first_item(heap, start) + length
    while last > at:
        poke(heap, last, peek(heap, last - 1))
        last -= 1
    poke(heap, at, count << 32 | label)
    poke(heap, start, peek(heap, start) + 1)
    flip_in_mask(heap, start, label)
    return word | class_bit(label)


@inline
def _relist(tables: Tables, ram: int, source: np.ndarray, word: int, least_capacity: int) -> int:
    """Copy a word's items from the heap ``source`` to a new list. Returns its word, or 0 if out of heap.

    The list is allocated from the RAM's own stretch of the heap, which keeps its lists close together.
    """
    heap, table, length = tables.heap, tables.rams[ram], n_items(source, word)
    mask = peek(tables.top, 1) if least_capacity >= peek(tables.top, 1) >> 1 else 0
    words = (mask + least_capacity + 4) & -4
    if table[LIST_NEXT] + words > table[LIST_END]:
        stretch = (words + (table[LIST_WORDS] >> 3) + 31) & -BUCKET
        start = _claim(tables, stretch)
        if not start:
            return 0
        table[LIST_NEXT], table[LIST_END] = start, start + stretch
        table[LIST_WORDS] += stretch
    start = table[LIST_NEXT]
    table[LIST_NEXT] += words
    poke(heap, start, mask << 40 | (words - 1 - mask) << 20 | length)
    for index in range(mask):
        poke(heap, start + 1 + index, 0)
    for index in range(length):
        label, count = item(source, word, index)
        poke(heap, start + 1 + mask + index, count << 32 | label)
        flip_in_mask(heap, start, label)
    return VACATED | start >> 2 << 32 | word & LOW


@inline
def _claim(tables: Tables, words: int) -> int:
    """Take whole cache lines from the heap, or return 0 if it is used up."""
    start = fetch_and_add(tables.top, 0, words)
    return start if start + words <= len(tables.heap) else 0
