"""Kernels that read the RAMs: matching, exclusive addresses and bleaching.

Each goes RAM by RAM over a block of rows, so that one table at a time is in cache.
"""

import numpy as np

from twisard.encoding.levels import Levels
from twisard.memory.addressing import compute_keys, salt_keys
from twisard.memory.tables import (
    BUCKETS,
    FIELD,
    LOOKAHEAD,
    MASK_CLASSES,
    SLOTS,
    START,
    Tables,
    count_of,
    first_item,
    home,
    item,
    list_start,
    n_items,
    probe,
)
from twisard.memory.wiring import Wiring
from twisard.native.hashing import mix
from twisard.native.jit import inline, kernel
from twisard.native.simd import LANES, add_bits, load, peek, prefetch, store

_GATHERED = 32


@inline
def _look_up(tables: Tables, ram: int, keys: np.ndarray, words: np.ndarray) -> None:
    """Write the word of each key to ``words``."""
    heap, start, buckets = tables.heap, tables.rams[ram, START], tables.rams[ram, BUCKETS]
    size = len(words)
    for row in range(size):  # A loop of its own is vectorised.
        words[row] = home(keys[row], start, buckets)
    for row in range(min(LOOKAHEAD, size)):
        prefetch(heap, words[row])
    for row in range(size):
        prefetch(heap, peek(words, min(row + LOOKAHEAD, size - 1)))
        words[row] = peek(heap, probe(heap, words[row], start, buckets, np.int64(keys[row])) + SLOTS)


@kernel
def _scratch(levels: Levels) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(len(levels.tiles) * LANES, np.uint64), np.empty(levels.n_rows, np.int64)


@kernel
def count_few(tables: Tables, levels: Levels, wiring: Wiring, hits: np.ndarray) -> None:
    """Eq. 2a before its division. Adds to ``hits``: uint16, (rows, MASK_CLASSES)."""
    keys, words = _scratch(levels)
    masks = np.zeros((8, levels.n_rows + 16), np.uint32)  # Hits are fetched once for eight RAMs.
    for first in range(0, len(tables.rams), 8):
        for index in range(8):
            target, there = masks[index], first + index < len(tables.rams)
            if there:
                compute_keys(levels, wiring, first + index, keys)
                _look_up(tables, first + index, keys, words)
            for row in range(len(words)):
                target[row] = words[row] if there else 0
        for row in range(len(words)):
            line = load(hits, row * MASK_CLASSES, MASK_CLASSES)
            for index in range(8):
                line = add_bits(line, np.int64(masks[index, row]))
            store(hits, row * MASK_CLASSES, line)


@kernel
def count_many(tables: Tables, levels: Levels, wiring: Wiring, hits: np.ndarray) -> None:
    """:func:`count_few` for any number of classes. The width of ``hits`` is a multiple of 64.

    The words of several RAMs are gathered first, so that a row's hits are fetched once for all of them.
    """
    heap, n_rows = tables.heap, levels.n_rows
    keys, _ = _scratch(levels)
    width = (n_rows + 8) // 16 * 16 + 24  # An odd number of cache lines, with a spare column.
    words = np.zeros((_GATHERED, width), np.int64)
    lists = np.empty(_GATHERED, np.int64)
    for first in range(0, len(tables.rams), _GATHERED):
        gathered = min(_GATHERED, len(tables.rams) - first)
        for index in range(gathered):
            compute_keys(levels, wiring, first + index, keys)
            _look_up(tables, first + index, keys, words[index, :n_rows])
        for row in range(n_rows):
            line, n_lists = hits[row], 0
            for index in range(gathered):  # Lists wait for the next loop, so that this one has no branch.
                word, coming = words[index, row], words[index, row + 1]
                line[np.uint64(word >> 32 & 0xFFFF & -np.int64(word > 0))] += np.uint16(word > 0)
                lists[np.uint64(n_lists)] = list_start(word)
                n_lists += word < 0
                for offset in (0, 8, 16):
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
    tables: Tables,
    levels: Levels,
    wiring: Wiring,
    labels: np.ndarray,
    copies: np.ndarray,
) -> np.ndarray:
    """Eq. 6a: in how many RAMs a learned row, with its ``copies``, is alone in its class at its address.

    The counts say so directly, which spares Algorithm 2 its table of owners.
    """
    keys, words = _scratch(levels)
    exclusive = np.zeros(levels.n_rows, np.uint16)
    for ram in range(len(tables.rams)):
        compute_keys(levels, wiring, ram, keys)
        _look_up(tables, ram, keys, words)
        for row in range(len(words)):
            count = count_of(tables.heap, words[row], labels[row])
            exclusive[row] += np.uint16((count > 0) & (count <= copies[row]))
    return exclusive


@kernel
def count_owed_to_kin(
    tables: Tables,
    levels: Levels,
    wiring: Wiring,
    labels: np.ndarray,
    folds: np.ndarray,
    masks: np.ndarray,
    limits: np.ndarray,
) -> np.ndarray:
    """In how many RAMs all the rows of its class at a row's address have the bit of its fold in their masks.

    Learned rows that are not in the block can't be asked. An address whose count is over the row's limit is
    taken to have some that are no kin.
    """
    keys, words = _scratch(levels)
    owed, size = np.zeros(levels.n_rows, np.uint16), 2 * levels.n_rows
    owners, common, slots = np.empty(size, np.int64), np.empty(size, np.uint64), np.empty_like(words)
    for ram in range(len(tables.rams)):
        compute_keys(levels, wiring, ram, keys)
        _look_up(tables, ram, keys, words)
        owners[:] = -1
        for row in range(len(words)):
            slot = np.int64(mix(keys[row] + np.uint64(labels[row])) >> np.uint64(1)) % size
            while owners[slot] >= 0 and (keys[owners[slot]], labels[owners[slot]]) != (
                keys[row],
                labels[row],
            ):
                slot = (slot + 1) % size
            common[slot] = masks[row] if owners[slot] < 0 else masks[row] & common[slot]
            owners[slot], slots[row] = row, slot
        for row in range(len(words)):
            if common[slots[row]] >> np.uint64(folds[row]) & np.uint64(1):
                owed[row] += np.uint16(0 < count_of(tables.heap, words[row], labels[row]) <= limits[row])
    return owed


@kernel
def discount_groups(
    tables: Tables,
    by_group: Tables,
    levels: Levels,
    wiring: Wiring,
    salts: np.ndarray,
    hits: np.ndarray,
) -> None:
    """Eq. 6 for whole groups: take from ``hits`` those that only the row's own group accounts for.

    ``by_group`` has the same rows as ``tables``, each under keys salted with its group.
    """
    keys, words = _scratch(levels)
    own_words = np.empty_like(words)
    for ram in range(len(tables.rams)):
        compute_keys(levels, wiring, ram, keys)
        _look_up(tables, ram, keys, words)
        salt_keys(keys, salts)
        _look_up(by_group, ram, keys, own_words)
        for row in range(len(words)):
            for index in range(n_items(by_group.heap, own_words[row])):
                label, count = item(by_group.heap, own_words[row], index)
                if 0 < count_of(tables.heap, words[row], label) <= count:
                    hits[row, label] -= np.uint16(1)


@kernel
def bleach(tables: Tables, levels: Levels, wiring: Wiring, ranks: np.ndarray) -> np.ndarray:
    """Each row's class by bleaching: ignore ever larger counts until one class leads.

    If the counts run out first, the last leader with the lowest of ``ranks``, one for each class, wins.
    """
    heap, n_rams = tables.heap, len(tables.rams)
    keys, _ = _scratch(levels)
    words = np.empty((n_rams, levels.n_rows), np.int64)
    for ram in range(n_rams):
        compute_keys(levels, wiring, ram, keys)
        _look_up(tables, ram, keys, words[ram])
    winners = np.empty(levels.n_rows, np.int64)
    hits = np.zeros(len(ranks), np.int64)
    for row in range(levels.n_rows):
        floor = 0
        while True:
            hits[:] = 0
            for ram in range(n_rams):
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
            for ram in range(n_rams):
                for index in range(n_items(heap, words[ram, row])):
                    label, count = item(heap, words[ram, row], index)
                    if hits[label] == hits[best] and floor < count < lowest:
                        lowest = count
            floor = lowest
    return winners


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


@kernel
def top_two(hits: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eq. 2b: each row's first best class among the first ``n_classes``, its hits, and the runner-up's."""
    result = np.empty((3, len(hits)), np.int64)
    nearest, best, second = result[0], result[1], result[2]
    for row in range(len(hits)):
        # Hits in the high half and the reversed class in the low half: one maximum finds both.
        line, top, next_best = hits[row], np.uint32(0), np.uint32(0)
        for label in range(n_classes):
            top = max(top, np.uint32(line[label] << 16 | 0xFFFF - label))
        for label in range(n_classes):
            packed = np.uint32(line[label] << 16 | 0xFFFF - label)
            next_best = max(next_best, packed if packed != top else np.uint32(0))
        nearest[row], best[row], second[row] = 0xFFFF - (top & 0xFFFF), top >> 16, next_best >> 16
    return nearest, best, second
