"""Kernels that read the RAMs: matching, exclusive addresses and bleaching.

Each goes RAM by RAM over a block of rows, so that one table at a time is in cache.
"""

import numpy as np

from twisard.encoding.levels import Levels
from twisard.memory.addressing import compute_keys, salt_keys
from twisard.memory.tables import (
    BUCKETS,
    LOOKAHEAD,
    MASK_CLASSES,
    START,
    Tables,
    count_of,
    find_word,
    home,
    item,
    list_start,
    n_items,
)
from twisard.memory.wiring import Wiring
from twisard.native.jit import inline, kernel
from twisard.native.simd import LANES, add_bits, load, peek, prefetch, store


@inline
def _look_up(tables: Tables, ram: int, keys: np.ndarray, words: np.ndarray) -> None:
    """Write the word of each key to ``words``. ``keys`` has ``LOOKAHEAD`` spare elements."""
    heap, start, buckets = tables.heap, tables.rams[ram, START], tables.rams[ram, BUCKETS]
    for row in range(min(LOOKAHEAD, len(words))):
        prefetch(heap, home(keys[row], start, buckets))
    for row in range(len(words)):
        prefetch(heap, home(peek(keys, row + LOOKAHEAD), start, buckets))
        words[row] = find_word(heap, start, buckets, np.int64(keys[row]))


@kernel
def _scratch(levels: Levels) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(len(levels.tiles) * LANES + LOOKAHEAD, np.uint64), np.empty(levels.n_rows, np.int64)


@kernel
def count_hits(tables: Tables, levels: Levels, wiring: Wiring, hits: np.ndarray) -> None:
    """Eq. 2a before its division.

    Adds to ``hits``, uint16 of shape (rows, classes), with at least ``MASK_CLASSES`` columns.
    """
    heap = tables.heap
    keys, words = _scratch(levels)
    for ram in range(len(tables.rams)):
        compute_keys(levels, wiring, ram, keys)
        _look_up(tables, ram, keys, words)
        if hits.shape[1] == MASK_CLASSES:
            for row in range(len(words)):
                at = row * MASK_CLASSES
                store(hits, at, add_bits(load(hits, at, MASK_CLASSES), words[row]))
        else:
            _count_listed(heap, words, hits)


@inline
def _count_listed(heap: np.ndarray, words: np.ndarray, hits: np.ndarray) -> None:
    """Add a hit for each class of each word. Lists wait for a second loop, so that the first has no branch."""
    waiting = 0
    for row in range(len(words)):
        word = words[row]
        hits[row, np.uint64(word >> 32 & 0xFFFF if word > 0 else 0)] += np.uint16(word > 0)
        start = list_start(word) if word < 0 else 0
        prefetch(heap, start)
        words[np.uint64(waiting)] = start << 24 | row
        waiting += word < 0
    for index in range(waiting):
        start, row = words[index] >> 24, np.uint64(words[index] & 0xFFFFFF)
        for at in range(start + 1, start + 1 + (peek(heap, start) & 0xFFFFFFFF)):
            hits[row, np.uint64(peek(heap, at) & 0xFFFF)] += np.uint16(1)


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
