"""The mean row of each class or cluster."""

import numpy as np

from twisard.native.jit import kernel
from twisard.table.fingerprints import as_kernel_input


def means_by(values: np.ndarray, labels: np.ndarray, fewest: int = 1) -> np.ndarray:
    """The mean of the rows with each label from 0 up: float64, of shape (labels, columns).

    Gaps, and values so large that their sum could overflow, are skipped. Where a label has under ``fewest``
    values in a column, it gets the mean of the whole column.
    """
    means: np.ndarray = _means(
        as_kernel_input(values), labels.astype(np.int64), int(labels.max(initial=-1)) + 1, fewest
    )
    return means


@kernel
def _means(values: np.ndarray, labels: np.ndarray, n_labels: int, fewest: int) -> np.ndarray:
    sums, counts = np.zeros((n_labels + 1, values.shape[1])), np.zeros((n_labels + 1, values.shape[1]))
    for row in range(len(values)):
        for label in (labels[row], n_labels):
            source, total, count = values[row], sums[label], counts[label]
            for column in range(len(source)):
                present = abs(np.float64(source[column])) < 1e300
                total[column] += source[column] if present else 0.0
                count[column] += present
    for label in range(n_labels):
        for column in range(values.shape[1]):
            known = label if counts[label, column] >= fewest else n_labels
            sums[label, column] = sums[known, column] / max(counts[known, column], 1.0)
    return sums[:n_labels].copy()
