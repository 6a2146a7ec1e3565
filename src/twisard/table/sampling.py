"""Row hashes (fingerprints), and samples chosen by hash, which do not depend on the order of the rows.

The functions that convert a block to the types that kernels take are here too.
"""

import numpy as np

from twisard.native.hashing import mix
from twisard.native.jit import inline, kernel, read_only
from twisard.native.simd import as_bits, peek, poke

ALL = 2**62
"""The upper bound of fingerprints. They are uniform, so those below ``share * ALL`` are a random sample."""


def fingerprints(block: np.ndarray) -> np.ndarray:
    """One int64 for each row. Equal values give equal fingerprints, whatever their dtype."""
    block = as_kernel_input(block)
    binary = block.dtype == np.uint8 and block.max(initial=0) <= 1
    hashes = np.empty(len(block), np.int64)
    if binary:
        _hash_bits(block, np.empty(block.shape[1], np.uint64), hashes)
    else:
        _hash_rows(block, hashes)
    return hashes


def ranks_within(classes: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """Number the rows of each class 0, 1, 2, ... as they come in ``order``, by default from first to last."""
    order = np.arange(len(classes)) if order is None else order
    counts, ranks = np.bincount(classes), np.empty(len(classes), np.intp)
    starts = np.repeat(np.cumsum(counts) - counts, counts)
    ranks[order[np.argsort(classes[order], kind="stable")]] = np.arange(len(classes)) - starts
    return ranks


def lower_cutoffs(
    cutoffs: np.ndarray, hashes: np.ndarray, classes: np.ndarray, size: int, quota: int
) -> np.ndarray:
    """Lower each class's cutoff to leave the ``size`` smallest hashes, and the class's ``quota`` smallest.

    ``hashes`` are distinct and ascending. A row is in the sample while its hash is below its class's cutoff.
    Cutoffs only fall, so samples of the parts of a table merge into the sample of the whole.
    """
    cutoffs = cutoffs.copy()
    if len(hashes) > size:
        past = np.flatnonzero(ranks_within(classes) == quota)
        cutoffs[classes[past]] = np.minimum(cutoffs[classes[past]], np.maximum(hashes[past], hashes[size]))
    return cutoffs


def as_kernel_input(block: np.ndarray) -> np.ndarray:
    """A block in one of the three types that kernels are compiled for: uint8, float32 or float64."""
    if block.dtype == np.bool_:
        block = block.view(np.uint8)
    elif block.dtype.kind in "iu" and block.dtype != np.uint8:
        block = block.astype(np.uint8 if _fits_bytes(read_only(block).reshape(-1)) else np.float64)
    return read_only(block)


def as_floats(block: np.ndarray) -> np.ndarray:
    """A block as float64, for kernels that do too little work to be worth compiling for each type."""
    return read_only(block.astype(np.float64, copy=False))


def _fits_bytes(values: np.ndarray) -> bool:
    return 0 <= np.bitwise_or.reduce(values) <= 255


@inline
def _hash_cell(value: float, column: int) -> np.uint64:
    bits = np.uint64(as_bits(value + 0.0) if value == value else 1)  # -0.0 + 0.0 is 0.0.
    return mix(bits + np.uint64(column + 1) * np.uint64(0x2545F4914F6CDD1D))


@kernel
def _hash_rows(block: np.ndarray, hashes: np.ndarray) -> None:
    """Write the fingerprint of each row of ``block`` (rows, columns) to ``hashes`` (rows,)."""
    for row in range(len(block)):
        total = np.uint64(0)
        for column in range(block.shape[1]):
            total += _hash_cell(np.float64(peek(block, row * block.shape[1] + column)), column)
        poke(hashes, row, mix(total) >> np.uint64(2))


@kernel
def _hash_bits(block: np.ndarray, steps: np.ndarray, hashes: np.ndarray) -> None:
    """A faster `_hash_rows` for rows of 0 and 1, WiSARD's usual input, where a column has just two hashes.

    ``steps`` (columns,) is scratch space for the difference between the two.
    """
    zeros = np.uint64(0)
    for column in range(len(steps)):
        zeros += _hash_cell(0.0, column)
        steps[column] = _hash_cell(1.0, column) - _hash_cell(0.0, column)
    for row in range(len(block)):
        total, bits = zeros, block[row]
        for column in range(len(steps)):
            total += steps[column] & (np.uint64(0) - np.uint64(bits[column]))
        hashes[row] = mix(total) >> np.uint64(2)
