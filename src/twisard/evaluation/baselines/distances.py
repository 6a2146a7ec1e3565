"""Open set methods that work from the distances to every training row.

Each is built from scaled rows and their classes, numbered from 0. ``rank`` gives each row's nearest class,
and a score that is higher for more familiar rows.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

BLOCK_CELLS = 2**22
# Stands in for a distance of 0, which repeated rows have. It is above the rounding error of the distances.
TINY = 1e-6


class NearestNeighbour:
    """Familiarity is the Euclidean distance to the nearest training row, negated."""

    title = "nearest neighbour"
    fewest_classes = 1
    is_random = False

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        order = np.argsort(codes, kind="stable")
        self.rows, self.codes = rows[order], codes[order]
        self.class_starts = np.flatnonzero(np.diff(self.codes, prepend=-1))

    def rank(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        by_class = np.concatenate(
            [
                np.minimum.reduceat(self._remoteness(block), self.class_starts, 1)
                for _, block in self._blocks(rows)
            ]
        )
        return by_class.argmin(axis=1), self._familiarity(by_class)

    def _blocks(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        norms = row_norms(self.rows, squared=True)
        for batch in gen_batches(len(rows), max(1, BLOCK_CELLS // len(self.rows))):
            yield batch, np.maximum(euclidean_distances(rows[batch], self.rows, Y_norm_squared=norms), TINY)

    def _remoteness(self, distances: np.ndarray) -> np.ndarray:
        return distances

    def _familiarity(self, by_class: np.ndarray) -> np.ndarray:
        return -by_class.min(axis=1)


class OSNN(NearestNeighbour):
    """Mendes Júnior et al. (2017): distance to the nearest row over that to the nearest of another class."""

    title = "OSNN"
    fewest_classes = 2

    def _familiarity(self, by_class: np.ndarray) -> np.ndarray:
        nearest, second = np.partition(by_class, 1, axis=1)[:, :2].T
        return -nearest / second


class ExtremeValueMachine(NearestNeighbour):
    """Rudd et al. (2018): each training row includes others with probability ``exp(-(d / scale) ^ shape)``.

    The Weibull is fitted to half the distances from a row to its 50 nearest rows of other classes. Rows are
    ranked by ``-shape * log(d / scale)``, which has the probability's order and does not round to 0 or 1.
    """

    title = "EVM"
    fewest_classes = 2
    tail_size = 50

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        super().__init__(rows, codes, seed)
        size = min(self.tail_size, len(rows) - 1)
        margins = np.empty((len(rows), size))
        for batch, distances in self._blocks(self.rows):
            distances[self.codes[batch, None] == self.codes] = np.inf
            margins[batch] = np.partition(distances, size - 1, axis=1)[:, :size] / 2
        self.shape, self.scale = fit_weibulls(margins)

    def _remoteness(self, distances: np.ndarray) -> np.ndarray:
        return self.shape * np.log(distances / self.scale)


def fit_weibulls(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The maximum-likelihood shape and scale of a two-parameter Weibull for each row of positive samples.

    Infinite entries are padding. The shape is found by bisection between 0.01 and 1,000, so that a sample of
    equal values, whose likelihood has no maximum, gets the steepest one.
    """
    present = np.isfinite(samples)
    largest = np.max(samples, axis=1, where=present, initial=0)
    logs = np.log(np.where(present, samples / largest[:, None], 1))
    mean_log = logs.mean(axis=1, where=present)
    low, high = np.full(len(samples), 0.01), np.full(len(samples), 1000.0)
    for _ in range(30):
        shape = np.sqrt(low * high)
        powers = np.exp(shape[:, None] * logs) * present
        too_steep = (powers * logs).sum(axis=1) / powers.sum(axis=1) - mean_log > 1 / shape
        low, high = np.where(too_steep, low, shape), np.where(too_steep, shape, high)
    return shape, largest * powers.mean(axis=1, where=present) ** (1 / shape)
