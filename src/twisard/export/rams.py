"""The RAMs as ``runtime/matching.h`` reads them."""

from typing import NamedTuple

import numpy as np

from twisard.memory.entries import Entries

_BUCKET_RECORDS = 4
"""On average a bucket has from this many records to twice as many. That is few to scan, and enough to repay
storing the bucket's offset."""


class Layout(NamedTuple):
    """How the bits of a key are split between its bucket and its record."""

    nbytes: int
    record_bits: int
    bucket_bits: np.ndarray
    """For each RAM, the number of a key's leading bits that choose its bucket."""

    @classmethod
    def smallest(cls, sizes: np.ndarray, key_bits: int, n_ids: int) -> "Layout":
        """Find the smallest layout for RAMs that have ``sizes`` entries each, and ``n_ids`` classes."""
        usual = np.log2(np.maximum(sizes / _BUCKET_RECORDS, 1)).astype(np.int64).clip(0, key_bits)
        layouts = []
        for record_bits in (8, 16, 32, 64):
            # A shorter record needs more buckets, since the bucket must imply the bits that the record lacks.
            if (least := key_bits + class_bits(n_ids) - record_bits) <= min(key_bits, 32):
                bits = np.maximum(usual, least)
                starts = int((2**bits + 1).sum()) * np.min_scalar_type(sizes.max()).itemsize
                layouts.append(cls(starts + int(sizes.sum()) * record_bits // 8, record_bits, bits))
        return min(layouts, key=lambda layout: layout.nbytes)


def class_bits(n_ids: int) -> int:
    """The number of bits in a record that hold its class."""
    return (n_ids - 1).bit_length()


def ram_arrays(entries: Entries, key_bits: int, n_ids: int) -> dict[str, np.ndarray]:
    """The arrays of buckets and records, under the names that the runtime uses."""
    layout = Layout.smallest(np.diff(entries.starts), key_bits, n_ids)
    buckets, records = [], np.empty(len(entries.keys), f"uint{layout.record_bits}")
    for own, bits in zip(entries.by_ram(), layout.bucket_bits.tolist(), strict=True):
        keys = entries.keys[own]
        leading, rest = keys >> 1 >> 63 - bits, keys << bits >> bits >> 64 - key_bits
        buckets.append(leading.searchsorted(np.arange(2**bits + 1, dtype=np.uint64)))
        records[own] = rest << class_bits(n_ids) | entries.labels[own]
    return {
        "bucket_bits": layout.bucket_bits,
        "ram_buckets": np.cumsum([0, *map(len, buckets[:-1])]),
        "ram_records": entries.starts[:-1],
        "buckets": np.concatenate(buckets),
        "records": records,
    }
