"""Kernels that read the RAMs: matching, exclusive addresses and bleaching.

Most take ``words``: for a few RAMs, the word at each row's address, of shape (RAMs, at least rows).
"""

import numpy as np

from twisard.memory.tables import (
    BUCKETS,
    FIELD,
    LOOKAHEAD,
    MASK_CLASSES,
    SLOTS,
    START,
    count_of,
    first_item,
    home,
    item,
    list_start,
    n_items,
    probe,
)
from twisard.native.hashing import mix
from twisard.native.jit import allocating_kernel, inline, kernel
from twisard.native.simd import add_bits, greater, join, lesser, load, peek, poke, prefetch, store, zeros

MOST_GATHERED = 255
"""The limit on the RAMs in ``words``, so that their hits can be counted in a byte."""


@kernel
def look_up(heap: np.ndarray, rams: np.ndarray, keys: np.ndarray, words: np.ndarray, n_rows: int) -> None:
    """Write the word of each key to ``words``. It goes RAM by RAM, to keep one table in cache."""
    width = keys.shape[1]
    for ram in range(len(keys)):
        start, buckets = rams[ram, START], rams[ram, BUCKETS]
        for at in range(ram * width, ram * width + n_rows):  # As a separate loop, this is vectorised.
            poke(words, at, home(peek(keys, at), start, buckets))
        for at in range(ram * width, ram * width + lesser(n_rows, LOOKAHEAD)):
            prefetch(heap, peek(words, at))
    for ram in range(len(keys)):
        start, buckets, end = rams[ram, START], rams[ram, BUCKETS], ram * width + n_rows
        for at in range(ram * width, end):
            prefetch(heap, peek(words, lesser(at + LOOKAHEAD, end - 1)))
            poke(words, at, peek(heap, probe(heap, peek(words, at), start, buckets, peek(keys, at)) + SLOTS))


@kernel
def count_few(words: np.ndarray, hits: np.ndarray) -> None:
    """Add each row's hits (Eq. 2a before its division) to ``hits``: uint16, (rows, MASK_CLASSES)."""
    for row in range(len(hits)):
        nothing = line = zeros(np.uint8, MASK_CLASSES)
        for ram in range(len(words)):
            line = add_bits(line, peek(words, ram * words.shape[1] + row))
        store(hits, row * MASK_CLASSES, load(hits, row * MASK_CLASSES, MASK_CLASSES) + join(line, nothing))


@kernel
def count_many(heap: np.ndarray, words: np.ndarray, lists: np.ndarray, hits: np.ndarray) -> None:
    """:func:`count_few` for any number of classes. The width of ``hits`` is a multiple of 64.

    ``lists`` is a scratch buffer with one int64 for each RAM.
    """
    for row in range(len(hits)):
        line, n_lists, following = hits[row], 0, lesser(row + 1, len(hits) - 1)
        for ram in range(len(words)):  # Lists are left to the next loop, so this one has no branch.
            word, coming = words[ram, row], peek(words, ram * words.shape[1] + following)
            line[np.uint64(word >> 32 & 0xFFFF & -np.int64(word > 0))] += np.uint16(word > 0)
            poke(lists, n_lists, list_start(word))
            n_lists += word < 0
            for offset in range(0, 24, 8):
                prefetch(heap, (list_start(coming) + offset) & coming >> 63)
        for index in range(n_lists):
            _count_list(heap, lists[index], line)


@inline
def _count_list(heap: np.ndarray, start: int, line: np.ndarray) -> None:
    """Add a hit for each class in a list: from its wide mask, and from its items where that ends."""
    first = first_item(heap, start)
    covered = 64 * (first - start - 1)
    for at in range(0, covered, 64):
        store(line, at, add_bits(load(line, at, 64), peek(heap, start + 1 + at // 64)))
    if covered < len(line):
        for at in range(first + (peek(heap, start) & FIELD) - 1, first - 1, -1):
            label = peek(heap, at) & 0xFFFF
            if label < covered:
                break
            line[np.uint64(label)] += np.uint16(1)


@kernel
def count_exclusive(
    heap: np.ndarray, words: np.ndarray, labels: np.ndarray, copies: np.ndarray, exclusive: np.ndarray
) -> None:
    """Eq. 6a: add the RAMs in which a learned row, with its ``copies``, is alone in its class at its address.

    The counts show this directly, so Algorithm 2's table of owners is not needed.
    """
    for ram in range(len(words)):
        for row in range(len(labels)):
            count = count_of(heap, peek(words, ram * words.shape[1] + row), peek(labels, row))
            poke(exclusive, row, peek(exclusive, row) + ((count > 0) & (count <= peek(copies, row))))


@allocating_kernel
def count_hits_from_group(
    heap: np.ndarray,
    keys: np.ndarray,
    words: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    masks: np.ndarray,
    limits: np.ndarray,
    from_group: np.ndarray,
) -> None:
    """Add to ``from_group`` each row's hits in its own class that come only from rows that depend on it.

    A RAM counts if every row of that class at the row's address has the bit of the row's fold in its mask.
    Learned rows that are not in the block can't be checked, so an address whose count is over the row's limit
    is assumed to have some independent rows.
    """
    size = 2 * len(labels)
    owners, common, slots = np.empty(size, np.int64), np.empty(size, np.uint64), np.empty(size, np.int64)
    for ram in range(len(words)):
        for slot in range(size):
            owners[slot] = -1
        for row in range(len(labels)):
            key, label = keys[ram, row], labels[row]
            slot = int(np.int64(mix(key + np.uint64(label)) >> np.uint64(1))) % size
            while owners[slot] >= 0 and (keys[ram, owners[slot]] != key or labels[owners[slot]] != label):
                slot = (slot + 1) % size
            common[slot] = masks[row] if owners[slot] < 0 else masks[row] & common[slot]
            owners[slot], slots[row] = row, slot
        for row in range(len(labels)):
            if common[slots[row]] >> np.uint64(folds[row]) & np.uint64(1):
                from_group[row] += np.uint16(0 < count_of(heap, words[ram, row], labels[row]) <= limits[row])


@kernel
def discount_groups(
    heap: np.ndarray, words: np.ndarray, group_heap: np.ndarray, group_words: np.ndarray, hits: np.ndarray
) -> None:
    """Eq. 6 for whole groups: take from ``hits`` those that only the row's own group accounts for."""
    for ram in range(len(words)):
        for row in range(len(hits)):
            for index in range(n_items(group_heap, group_words[ram, row])):
                label, count = item(group_heap, group_words[ram, row], index)
                if 0 < count_of(heap, words[ram, row], label) <= count:
                    hits[row, label] -= np.uint16(1)


@kernel
def bleach(
    heap: np.ndarray, words: np.ndarray, ranks: np.ndarray, hits: np.ndarray, winners: np.ndarray
) -> None:
    """Each row's class by bleaching: ignore ever larger counts until one class leads.

    ``words`` has all the RAMs, and ``hits`` is a scratch buffer with one element for each class. If the
    counts run out first, the last leader with the lowest of ``ranks`` wins.
    """
    for row in range(len(winners)):
        floor = 0
        while True:
            for label in range(len(hits)):
                hits[label] = 0
            for ram in range(len(words)):
                for index in range(n_items(heap, words[ram, row])):
                    label, count = item(heap, words[ram, row], index)
                    hits[label] += count > floor
            best, leaders = _leader(hits, ranks)
            if hits[best] or floor == 0:
                winners[row] = best
            if leaders == 1 or hits[best] == 0:
                break
            # Nothing can change the lead before one of the leaders loses a hit.
            lowest = 2**62
            for ram in range(len(words)):
                for index in range(n_items(heap, words[ram, row])):
                    label, count = item(heap, words[ram, row], index)
                    if hits[label] == hits[best] and floor < count < lowest:
                        lowest = count
            floor = lowest


@inline
def _leader(hits: np.ndarray, ranks: np.ndarray) -> tuple[int, int]:
    """The class with most hits, lowest rank first, and how many classes have that many."""
    best, leaders = 0, 1
    for label in range(1, len(ranks)):
        if hits[label] > hits[best]:
            best, leaders = label, 1
        elif hits[label] == hits[best]:
            leaders += 1
            if ranks[label] < ranks[best]:
                best = label
    return best, leaders


def top_two(hits: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eq. 2b: each row's first best class among the first ``n_classes``, its hits, and the runner-up's."""
    _top_two(hits, n_classes, found := np.empty((3, len(hits)), np.int64))
    return found[0], found[1], found[2]


@kernel
def _top_two(hits: np.ndarray, n_classes: int, found: np.ndarray) -> None:
    for row in range(len(hits)):
        # With hits in the high half and the reversed class in the low half, one maximum finds both.
        line, top, next_best = hits[row], np.uint32(0), np.uint32(0)
        for label in range(n_classes):
            top = greater(top, line[label] << 16 | 0xFFFF - label)
        for label in range(n_classes):
            packed = np.uint32(line[label] << 16 | 0xFFFF - label)
            next_best = greater(next_best, packed if packed != top else np.uint32(0))
        found[0, row], found[1, row], found[2, row] = 0xFFFF - (top & 0xFFFF), top >> 16, next_best >> 16
