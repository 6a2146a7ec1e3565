"""Splitting rows into small clusters, whose means stand in for them in a file that must hold no row."""

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN
from twisard.native.jit import kernel
from twisard.table.means import means_by


def squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Squared Euclidean distances, of shape (rows, others)."""
    squared = rows @ (-2 * others.T)
    squared += np.square(rows).sum(axis=1)[:, None]
    squared += np.square(others).sum(axis=1)
    return np.abs(squared, out=squared)


def cluster(points: np.ndarray, count: int) -> np.ndarray:
    """Assign each row to the nearest of the first ``count``. On shuffled rows this is k-means' first step."""
    return squared_distances(points, points[:count]).argmin(axis=1)


def microaggregate(points: np.ndarray, count: int) -> np.ndarray:
    """Split distinct, shuffled rows into up to ``count`` clusters of three or more, to hide each in a mean.

    Each cluster starts from a row and its nearest unassigned neighbours, and the other rows join the cluster
    with the nearest mean. With too few rows for two clusters, all rows form one.
    """
    count = min(count, len(points) // FEWEST_IN_MEAN)
    if count <= 1:
        return np.zeros(len(points), np.int64)
    pool, clusters = points[: 2 * FEWEST_IN_MEAN * count], np.full(len(points), -1)
    _take_neighbours(
        squared_distances(pool[: FEWEST_IN_MEAN * count], pool).astype(np.float32, copy=False),
        count,
        clusters,
    )
    free = clusters < 0
    starts = means_by(points[~free], clusters[~free]).astype(points.dtype)
    clusters[free] = squared_distances(points[free], starts).argmin(axis=1)
    return clusters


@kernel
def _take_neighbours(distances: np.ndarray, count: int, clusters: np.ndarray) -> None:
    """Start ``count`` clusters, each from the next unassigned row and its nearest unassigned neighbours."""
    seed = 0
    for number in range(count):
        while clusters[seed] >= 0:
            seed += 1
        clusters[seed] = number
        for _ in range(FEWEST_IN_MEAN - 1):
            nearest, least = -1, np.inf
            for row in range(distances.shape[1]):
                if clusters[row] < 0 and (nearest < 0 or distances[seed, row] < least):
                    nearest, least = row, distances[seed, row]
            clusters[nearest] = number
