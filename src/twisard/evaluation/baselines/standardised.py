"""Methods on standardised columns. They are built and asked like those in the module ``distances``."""

from typing import Any

import numpy as np
from scipy import linalg
from sklearn.covariance import ledoit_wolf
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from twisard.limits import check_limit
from twisard.table.means import means_by

MAX_KERNEL_ROWS = 20_000


class _Standardised:
    is_random = False
    fewest_classes = 2

    def __init__(self, rows: np.ndarray) -> None:
        # Indicators keep their scale, or a rare category would outweigh every measurement.
        spread = np.where(np.isin(rows, (0, 1)).all(axis=0), 1, rows.std(axis=0))
        self.centre, self.spread = rows.mean(axis=0), np.where(spread > 0, spread, 1)

    def standardise(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.centre) / self.spread


class KernelRidge(_Standardised):
    """One-against-rest ridge regression with a penalty of 0.1, by its largest output.

    The kernel is Gaussian, with gamma of 3 over the median squared distance between rows.
    """

    title = "kernel ridge"

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        check_limit("the number of rows for the kernel ridge baseline", len(rows), MAX_KERNEL_ROWS)
        super().__init__(rows)
        self.rows = self.standardise(rows)
        distances = euclidean_distances(self.rows[:: -(-len(rows) // 1000)], squared=True)
        self.gamma = 3 / np.median(distances[distances > 0]) if distances.any() else 1.0
        kernel = rbf_kernel(self.rows, gamma=self.gamma)
        kernel[np.diag_indices(len(rows))] += 0.1
        factor = linalg.cho_factor(kernel.T, overwrite_a=True)
        self.weights = linalg.cho_solve(factor, np.eye(codes.max() + 1)[codes])

    def rank(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = (self.standardise(rows[batch]) for batch in gen_batches(len(rows), 1024))
        outputs = np.concatenate(
            [rbf_kernel(part, self.rows, gamma=self.gamma) @ self.weights for part in parts]
        )
        return outputs.argmax(axis=1), outputs.max(axis=1)


class Mahalanobis(_Standardised):
    """The distance to the nearest class mean, under one shrunken covariance, on rows of unit length."""

    title = "Mahalanobis"

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        super().__init__(rows)
        units = normalize(self.standardise(rows))
        means = means_by(units, codes)
        variances, axes = np.linalg.eigh(ledoit_wolf(units - means[codes], assume_centered=True)[0])
        self.whitening = axes / np.sqrt(np.abs(variances) + 1e-12)
        self.means = means @ self.whitening

    def rank(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances = euclidean_distances(normalize(self.standardise(rows)) @ self.whitening, self.means)
        return distances.argmin(axis=1), -distances.min(axis=1)


class FiveNeighbours(_Standardised):
    """For one class: the mean distance to the five nearest training rows."""

    title = "5-NN distance"
    fewest_classes = 1

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        super().__init__(rows)
        self.search = NearestNeighbors(n_neighbors=min(5, len(rows))).fit(self.standardise(rows))

    def rank(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(rows), np.intp), -self.search.kneighbors(self.standardise(rows))[0].mean(axis=1)
