"""The mean row of each class or cluster."""

import numpy as np

from twisard.native.jit import kernel
from twisard.native.simd import peek, poke
from twisard.table.sampling import as_kernel_input


def means_by(values: np.ndarray, labels: np.ndarray, fewest: int = 1) -> np.ndarray:
    """The mean of the rows with each label from 0 up: float64, of shape (labels, columns).

    Gaps, and values so large that their sum could overflow, are skipped. Where a label has under ``fewest``
    values in a column, it gets the mean of the whole column.
    """
    sums, counts = np.zeros((2, int(labels.max(initial=-1)) + 2, values.shape[1]))
    _add_up(as_kernel_input(values), labels.astype(np.int64), sums, counts)
    means = sums / np.maximum(counts, 1)
    return np.where(counts[:-1] >= fewest, means[:-1], means[-1])


@kernel
def _add_up(values: np.ndarray, labels: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> None:
    """Add each row to its label's sums and counts, and to the last line, which is for the whole table."""
    width = values.shape[1]
    for turn in range(2 * len(values)):
        source, target = (turn >> 1) * width, (len(sums) - 1 if turn & 1 else peek(labels, turn >> 1)) * width
        for column in range(width):
            value, at = np.float64(peek(values, source + column)), target + column
            present = abs(value) < 1e300
            poke(sums, at, peek(sums, at) + (value if present else 0.0))
            poke(counts, at, peek(counts, at) + present)
