"""The one way to sample rows: put them in a random order, then take the first few, and a few of each class.

The order comes from a seed or, where the sample must not depend on how rows arrive, from their hashes.
"""

import numpy as np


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

    ``hashes`` are those of distinct rows, rising. A row is in the sample while its hash is below its class's
    cutoff. Cutoffs only fall, so samples of the parts of a table merge into the sample of the whole.
    """
    cutoffs = cutoffs.copy()
    if len(hashes) > size:
        past = np.flatnonzero(ranks_within(classes) == quota)
        cutoffs[classes[past]] = np.minimum(cutoffs[classes[past]], np.maximum(hashes[past], hashes[size]))
    return cutoffs
