"""Kernels that change the RAMs: Algorithm 1 of Cardoso et al. with counts, and its reverse.

Threads take different RAMs and share only the heap's top. A kernel that runs out of heap stops at an entry
and records it in ``progress``, so that the caller can make room and call again.
"""

from typing import Any

import numpy as np

from twisard.encoding.levels import Levels
from twisard.memory.addressing import compute_keys, salt_keys
from twisard.memory.listing import Entries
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
    find_word,
    first_item,
    flip_in_mask,
    home,
    item,
    list_start,
    n_items,
    place_in_list,
)
from twisard.memory.wiring import Wiring
from twisard.native.jit import inline, kernel
from twisard.native.simd import LANES, fetch_and_add, peek, prefetch

DONE = -1
_UNSEEN = 65_535
# Addresses to a bucket of four: before a table grows, since probes then overflow often; after; and at first.
_FULLEST, _ROOMY, FIRST_FILL = 2.5, 1.4, 1.9


@inline
def _claim(tables: Tables, words: int) -> int:
    """Take whole cache lines from the heap, or return 0 if it is used up."""
    start = fetch_and_add(tables.top, 0, words)
    return start if start + words <= len(tables.heap) else 0


@inline
def _new_list(tables: Tables, ram: int, length: int, least_room: int) -> int:
    """Start a list in the RAM's own stretch of the heap, to keep its lists close. 0 if out of room."""
    rams = tables.rams
    mask = tables.top[1] if least_room >= tables.top[1] // 2 else 0
    words = (mask + least_room + 4) // 4 * 4
    if rams[ram, LIST_NEXT] + words > rams[ram, LIST_END]:
        stretch = (words + rams[ram, LIST_WORDS] // 8 + 31) // BUCKET * BUCKET
        start = _claim(tables, stretch)
        if not start:
            return 0
        rams[ram, LIST_NEXT], rams[ram, LIST_END] = start, start + stretch
        rams[ram, LIST_WORDS] += stretch
    start = rams[ram, LIST_NEXT]
    rams[ram, LIST_NEXT] += words
    tables.heap[start] = mask << 40 | (words - 1 - mask) << 20 | length
    for index in range(mask):
        tables.heap[start + 1 + index] = 0
    return start


@inline
def _relist(tables: Tables, ram: int, source: np.ndarray, word: int, room: int) -> int:
    """Copy a word's items from the heap ``source`` to a new list, and return its word. 0 if out of room."""
    length = n_items(source, word)
    start = _new_list(tables, ram, length, room)
    if not start:
        return 0
    for index in range(length):
        label, count = item(source, word, index)
        tables.heap[first_item(tables.heap, start) + index] = count << 32 | label
        flip_in_mask(tables.heap, start, label)
    return VACATED | start // 4 << 32 | word & LOW


@kernel
def rebuild(tables: Tables, ram: int, source: Tables, extra: int) -> bool:
    """Give a RAM a new table, with its addresses in ``source`` and room for ``extra`` more.

    Lists are copied too if ``source`` has another heap. False if the heap is used up.
    """
    heap, old = tables.heap, source.heap
    old_start = source.rams[ram, START]
    old_end = old_start + BUCKET * source.rams[ram, BUCKETS]
    buckets = int((source.rams[ram, USED] + extra) / (_ROOMY if source.rams[ram, USED] else FIRST_FILL)) + 1
    start = _claim(tables, BUCKET * buckets)
    if not start:
        return False
    table = heap[start : start + BUCKET * buckets]
    for index in range(len(table)):
        table[index] = 0
    moving = heap.ctypes.data != old.ctypes.data
    used = 0
    for bucket in range(old_start, old_end, BUCKET):
        for at in range(bucket, bucket + SLOTS):
            key, word = peek(old, at), peek(old, at + SLOTS)
            if word == 0:
                break
            if word == VACATED:
                continue
            if moving and word < 0:
                word = _relist(tables, ram, old, word, n_items(old, word))
                if not word:
                    return False
            slot = np.uint64(find_slot(heap, start, buckets, key))
            heap[slot], heap[slot + np.uint64(SLOTS)] = key, word
            used += 1
    tables.rams[ram, START], tables.rams[ram, BUCKETS], tables.rams[ram, USED] = start, buckets, used
    return True


@inline
def _inline_word(label: Any, count: Any) -> int:
    return count << 48 | label << 32 | class_bit(label)


@inline
def _with_count(tables: Tables, ram: int, word: int, label: Any, count: Any) -> int:
    """The word after adding ``count`` rows of a class. 0 if there is no room."""
    heap = tables.heap
    if word == 0 or word == VACATED or (word > 0 and word >> 32 & 0xFFFF == label):
        total = count + (word >> 48 if word > 0 else 0)
        if total <= LARGEST_INLINE_COUNT:
            return _inline_word(label, total)
    if word >= 0:
        word = _relist(tables, ram, heap, word, 2)
        if not word:
            return 0
    at, present = place_in_list(heap, word, label)
    if present:
        heap[at] += count << 32
        return word
    start = list_start(word)
    length, place = heap[start] & FIELD, at - first_item(heap, start)
    if length == heap[start] >> 20 & FIELD:
        word = _relist(tables, ram, heap, word, 2 * length + 1)
        if not word:
            return 0
        start = list_start(word)
    items = heap[first_item(heap, start) :]
    for index in range(length, place, -1):
        items[np.uint64(index)] = items[np.uint64(index - 1)]
    items[place] = count << 32 | label
    flip_in_mask(heap, start, label)
    heap[start] += 1
    return word | class_bit(label)


@kernel
def _insert(
    tables: Tables, ram: int, keys: np.ndarray, labels: np.ndarray, counts: np.ndarray, first: int
) -> int:
    """Add one RAM's entries from ``first`` on. Returns DONE, or the entry for which there was no room."""
    heap, rams, size = tables.heap, tables.rams, len(keys)
    crowded = rams[ram, USED] + size - first > _FULLEST * rams[ram, BUCKETS]
    if crowded and not rebuild(tables, ram, tables, size - first):
        return first
    start, buckets = rams[ram, START], rams[ram, BUCKETS]
    reached, added = DONE, 0
    for index in range(first, size):
        prefetch(heap, home(peek(keys, min(index + LOOKAHEAD, size - 1)), start, buckets))
        key = np.int64(peek(keys, index))
        slot = find_slot(heap, start, buckets, key)
        before = peek(heap, slot + SLOTS)
        label, count = np.int64(peek(labels, index)), np.int64(peek(counts, index))
        if before == 0 and count <= LARGEST_INLINE_COUNT:
            word = _inline_word(label, count)
        else:
            word = _with_count(tables, ram, before, label, count)
        if not word:
            reached = index
            break
        heap[np.uint64(slot)], heap[np.uint64(slot + SLOTS)] = key, word
        added += before == 0
    rams[ram, USED] += added
    return reached


@inline
def _tally(
    keys: np.ndarray, labels: np.ndarray, seen: np.ndarray, counts: np.ndarray, firsts: np.ndarray
) -> Any:
    """List the first row of each distinct (key, class) in ``firsts``, and return how many there are.

    ``counts``, zero on entry, gets each one's count at its first row. This runs in cache, and tells how large
    the table must be before any of it is touched. New and repeated rows take the same branch.
    """
    last = np.uint64(len(seen) - 1)
    for index in range(len(seen)):
        seen[index] = _UNSEEN
    size = np.uint64(0)
    for row in range(len(labels)):
        key, label = keys[row], labels[row]
        at = ((key >> np.uint64(40)) + np.uint64(label) * np.uint64(0x9E3779B1)) & last
        while True:
            first = min(np.uint64(seen[at]), np.uint64(row))
            if (keys[first] ^ key) | np.uint64(labels[first] ^ label) == 0:
                break
            at = (at + np.uint64(1)) & last
        seen[at] = first
        counts[first] += np.uint16(1)
        firsts[size] = row
        size += np.uint64(first == np.uint64(row))
    return np.int64(size)


@kernel
def learn_rows(
    tables: Tables,
    progress: np.ndarray,
    first: int,
    last: int,
    levels: Levels,
    wiring: Wiring,
    labels: np.ndarray,
    salts: np.ndarray,
) -> None:
    """Algorithm 1 for the RAMs from ``first`` to ``last`` and at most 65,535 rows. ``labels`` is uint16."""
    size = len(labels)
    keys = np.empty(len(levels.tiles) * LANES, np.uint64)
    seen = np.empty(2 ** int(np.log2(8 * min(size, 16_384))), np.uint16)
    tallies, firsts = np.zeros(size, np.uint16), np.empty(size, np.uint16)
    classes, counts = np.empty(size, np.uint16), np.empty(size, np.uint32)
    for ram in range(first, last):
        if progress[ram] != DONE:
            compute_keys(levels, wiring, ram, keys)
            salt_keys(keys, salts)
            end = _tally(keys, labels, seen, tallies, firsts)
            for index in range(end):
                row = firsts[index]
                keys[index], classes[index], counts[index] = keys[row], labels[row], tallies[row]
                tallies[row] = 0
            progress[ram] = _insert(tables, ram, keys[:end], classes[:end], counts[:end], progress[ram])
            if progress[ram] != DONE:
                return


@kernel
def add_entries(tables: Tables, progress: np.ndarray, first: int, last: int, entries: Entries) -> None:
    """Add counts to the RAMs from ``first`` to ``last``."""
    for ram in range(first, last):
        if progress[ram] != DONE:
            start, end = entries.starts[ram], entries.starts[ram + 1]
            found = entries.keys[start:end], entries.labels[start:end], entries.counts[start:end]
            progress[ram] = _insert(tables, ram, *found, progress[ram])
            if progress[ram] != DONE:
                return


@kernel
def holds_entries(tables: Tables, entries: Entries) -> bool:
    """Whether every count is there to be subtracted. No (RAM, key, class) may be listed twice."""
    for ram in range(len(tables.rams)):
        start, buckets = tables.rams[ram, START], tables.rams[ram, BUCKETS]
        for index in range(entries.starts[ram], entries.starts[ram + 1]):
            word = find_word(tables.heap, start, buckets, np.int64(entries.keys[index]))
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
            key, label = np.int64(entries.keys[index]), np.int64(entries.labels[index])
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
