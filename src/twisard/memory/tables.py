"""The layout of the RAMs in memory, and the kernels that read it.

Each RAM is an open-addressing hash table of buckets. A bucket is one cache line: four keys, then their four
words. One word answers for every class that has seen its address:

======  ===========================================================================================
0       an empty slot
> 0     one class, in bits 32 to 47, and its count, in bits 48 to 62
< 0     bits 32 to 62 give where a list starts: a header, a wide mask, then (count, class) items by class
======  ===========================================================================================

In both forms the low 32 bits are a mask of the classes below 32, which is all that a small model needs to
predict. A list that is long for its model also has a wide mask of the classes, which is added to a row's hits
64 classes at a time. A list's header has its length (bits 0 to 19), its capacity (20 to 39) and the number of
words in the mask (from 40). Tables and lists are allocated from one array, the heap, whose first words are a
shared empty list.
"""

from typing import Any, NamedTuple

import numpy as np

from twisard.native.jit import inline
from twisard.native.simd import count_bits, equal_lanes, load, lowest_bit, peek, poke

SLOTS = 4
BUCKET = 2 * SLOTS
MASK_CLASSES = 32
LOW = 2**32 - 1
FIELD = 2**20 - 1
LARGEST_INLINE_COUNT = 2**15 - 1
VACATED = -(2**63)
"""The word of an address whose counts were all forgotten: it points at the shared empty list."""
LARGEST_HEAP = 2**33
"""The limit on the heap, in words. Lists start at multiples of four, and a word has 31 bits to point
at them."""
LOOKAHEAD = 48
"""How many rows ahead of its probe a bucket is prefetched."""

# The columns of Tables.rams.
START, BUCKETS, USED, LIST_NEXT, LIST_END, LIST_WORDS = range(6)


class Tables(NamedTuple):
    """All the RAMs of a memory."""

    heap: np.ndarray
    """(words,), int64: the array that holds all tables and lists."""
    top: np.ndarray
    """(2,), int64: how much of the heap is allocated, and the number of words in a wide mask of all classes.
    """
    rams: np.ndarray
    """(n_rams, 8), int64: each table's start, buckets and used slots; then where its next list goes, where
    the space for its lists ends, and how many words have been allocated for them."""

    def part(self, first: int, last: int) -> "Tables":
        """Some of the RAMs, in the same heap."""
        return Tables(self.heap, self.top, self.rams[first:last])


@inline
def home(key: Any, start: int, buckets: int) -> Any:
    """The first bucket that can hold ``key``. Buckets follow key order, so growing copies in sequence."""
    return start + BUCKET * np.int64(
        ((key >> np.uint64(32)) * np.uint64(np.uint32(buckets))) >> np.uint64(32)
    )


@inline
def find_slot(heap: np.ndarray, start: int, buckets: int, key: Any) -> int:
    """Where ``key`` is or would go. Its word is ``SLOTS`` further on. Tables are never full."""
    return probe(heap, home(key, start, buckets), start, buckets, key)


@inline
def probe(heap: np.ndarray, bucket: int, start: int, buckets: int, key: Any) -> int:
    """:func:`find_slot`, from the key's home ``bucket`` on."""
    while True:
        found = equal_lanes(load(heap, bucket, SLOTS), key) | equal_lanes(
            load(heap, bucket + SLOTS, SLOTS), 0
        )
        if found:
            return bucket + lowest_bit(found)
        bucket += BUCKET
        if bucket == start + BUCKET * buckets:
            bucket = start


@inline
def class_bit(label: int) -> int:
    """A class's bit in a word's mask, or 0 if the mask doesn't cover the class."""
    return 1 << label if label < MASK_CLASSES else 0


@inline
def list_start(word: int) -> int:
    """Where in the heap the list that ``word`` points at begins."""
    return (word >> 32 & (2**31 - 1)) * 4


@inline
def first_item(heap: np.ndarray, start: int) -> int:
    """Where the items of the list at ``start`` begin."""
    return start + 1 + (peek(heap, start) >> 40)


@inline
def flip_in_mask(heap: np.ndarray, start: int, label: int) -> None:
    """Toggle a class's bit in a list's wide mask, if the mask covers that class."""
    if label >> 6 < peek(heap, start) >> 40:
        at = start + 1 + (label >> 6)
        poke(heap, at, peek(heap, at) ^ 1 << (label & 63))


@inline
def n_items(heap: np.ndarray, word: int) -> Any:
    """How many classes have seen the address."""
    return peek(heap, list_start(word)) & FIELD if word < 0 else np.int64(word > 0)


@inline
def item(heap: np.ndarray, word: int, index: int) -> tuple[int, int]:
    """The class and count at ``index``, which is below ``n_items``."""
    if word > 0:
        return word >> 32 & 0xFFFF, word >> 48
    packed = peek(heap, first_item(heap, list_start(word)) + index)
    return packed & LOW, packed >> 32


@inline
def place_in_list(heap: np.ndarray, word: int, label: int) -> tuple[int, bool]:
    """Where in the heap a class's item is or would go, and whether it is there. ``word`` holds a list."""
    first = first_item(heap, list_start(word))
    if label < MASK_CLASSES:
        return first + count_bits(word & ((1 << label) - 1)), (word >> label & 1) == 1
    end = first + n_items(heap, word)
    low, high = first, end
    while low < high:
        middle = (low + high) >> 1
        if peek(heap, middle) & LOW < label:
            low = middle + 1
        else:
            high = middle
    return low, low < end and peek(heap, low) & LOW == label


@inline
def count_of(heap: np.ndarray, word: int, label: int) -> int:
    """How many rows of a class have the address."""
    if word >= 0:
        return word >> 48 if word >> 32 & 0xFFFF == label else 0
    at, present = place_in_list(heap, word, label)
    return peek(heap, at) >> 32 if present else 0
