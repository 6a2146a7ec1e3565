"""The classic open set and one-class methods.

Each is fitted by its constructor, from scaled rows, their classes numbered from 0, and a seed. Its ``rank``
method gives each row's nearest class, and a score that is higher for more familiar rows. Three class
attributes describe it: ``title`` is its name in reports, ``fewest_classes`` is the number of classes that it
needs, and ``is_random`` tells whether the seed matters.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import logsumexp
from sklearn import config_context, ensemble, neighbors, svm
from sklearn.covariance import ledoit_wolf
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.svm import SVC
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from twisard.limits import check_limit
from twisard.table.means import means_by

_BLOCK_CELLS = 2**22
"""Distances are computed in blocks of about this many, to bound memory."""
_LEAST_DISTANCE = 1e-6
"""Replaces the distance of 0 between repeated rows. It is above the rounding error of the distances."""
_MAX_KERNEL_ROWS = 20_000
"""The most rows for the methods that hold a whole kernel matrix, which then takes 3.2 GB."""


class NearestNeighbour:
    """The score is minus the Euclidean distance to the nearest training row."""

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
        return by_class.argmin(axis=1), self._score(by_class)

    def _blocks(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        norms = row_norms(self.rows, squared=True)
        for batch in gen_batches(len(rows), max(1, _BLOCK_CELLS // len(self.rows))):
            yield (
                batch,
                np.maximum(
                    euclidean_distances(rows[batch], self.rows, Y_norm_squared=norms), _LEAST_DISTANCE
                ),
            )

    def _remoteness(self, distances: np.ndarray) -> np.ndarray:
        return distances

    def _score(self, by_class: np.ndarray) -> np.ndarray:
        return -by_class.min(axis=1)


class OSNN(NearestNeighbour):
    """Mendes Júnior et al. (2017): distance to the nearest row over that to the nearest of another class."""

    title = "OSNN"
    fewest_classes = 2

    def _score(self, by_class: np.ndarray) -> np.ndarray:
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


class Forest:
    """A random forest of 100 trees. The score is its top probability."""

    title = "random forest"
    is_random = True
    fewest_classes = 2

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        with warnings.catch_warnings():
            # Many small classes make scikit-learn suspect a regression target.
            warnings.filterwarnings("ignore", "The number of unique classes")
            self.forest = RandomForestClassifier(100, random_state=seed).fit(rows, codes)

    def rank(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = self.forest.predict_proba(rows)
        return probabilities.argmax(axis=1), probabilities.max(axis=1)


class Logistic:
    """Multinomial logistic regression, scored by its top probability as log odds, so that none rounds to 1.

    Rows are centred and brought to a mean variance of 1. On columns squeezed into [0, 1], the default penalty
    would be far too strong.
    """

    title = "logistic regression"
    is_random = False
    fewest_classes = 2

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        self.centre, self.spread = rows.mean(axis=0), np.sqrt(_mean_variance(rows))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")
            warnings.simplefilter("ignore", ConvergenceWarning)
            self.model = LogisticRegression(max_iter=500).fit((rows - self.centre) / self.spread, codes)

    def rank(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = self.model.decision_function((rows - self.centre) / self.spread)
        if logits.ndim == 1:
            logits = np.c_[np.zeros(len(rows)), logits]
        ordered = np.sort(logits, axis=1)
        return logits.argmax(axis=1), ordered[:, -1] - logsumexp(ordered[:, :-1], axis=1)


class OneVsRestSVM:
    """One RBF support vector machine for each class. The score is the largest decision value.

    C is 10, and gamma is one over the total variance of the columns. The machines share one kernel matrix.
    """

    title = "one-vs-rest SVM"
    is_random = False
    fewest_classes = 2

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        check_limit("the number of rows for the SVM baseline", len(rows), _MAX_KERNEL_ROWS)
        self.gamma = 1 / (rows.shape[1] * _mean_variance(rows))
        kernel = rbf_kernel(rows, gamma=self.gamma)
        weights = np.zeros((len(rows), codes.max() + 1))
        self.intercepts = np.zeros(weights.shape[1])
        # Checking the whole kernel for each class would cost more than the fits do.
        with config_context(assume_finite=True):
            for code in range(weights.shape[1]):
                machine = SVC(C=10, kernel="precomputed").fit(kernel, codes == code)
                weights[machine.support_, code] = machine.dual_coef_[0]
                self.intercepts[code] = machine.intercept_[0]
        used = weights.any(axis=1)
        self.vectors, self.weights = rows[used], weights[used]

    def rank(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        decisions = self.intercepts + np.concatenate(
            [
                rbf_kernel(rows[batch], self.vectors, gamma=self.gamma) @ self.weights
                for batch in gen_batches(len(rows), 1024)
            ]
        )
        return decisions.argmax(axis=1), decisions.max(axis=1)


class _Standardised:
    """The base of the methods that standardise each column."""

    is_random = False
    fewest_classes = 2

    def __init__(self, rows: np.ndarray) -> None:
        # Indicators keep their scale, or a rare category would outweigh every measurement.
        spread = np.where(np.isin(rows, (0, 1)).all(axis=0), 1, rows.std(axis=0))
        self.centre, self.spread = rows.mean(axis=0), np.where(spread > 0, spread, 1)

    def standardise(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.centre) / self.spread


class KernelRidge(_Standardised):
    """One-against-rest ridge regression with a penalty of 0.1. The score is its largest output.

    The kernel is Gaussian, with gamma of 3 over the median squared distance between rows.
    """

    title = "kernel ridge"

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        check_limit("the number of rows for the kernel ridge baseline", len(rows), _MAX_KERNEL_ROWS)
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
    """A one-class method whose score is minus the mean distance to the five nearest training rows."""

    title = "5-NN distance"
    fewest_classes = 1

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        super().__init__(rows)
        self.search = NearestNeighbors(n_neighbors=min(5, len(rows))).fit(self.standardise(rows))

    def rank(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(rows), np.intp), -self.search.kneighbors(self.standardise(rows))[0].mean(axis=1)


class _Detector:
    """The base of the methods that wrap one of scikit-learn's outlier detectors."""

    fewest_classes = 1
    is_random = False
    model: Any

    def rank(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(rows), dtype=np.intp), self.model.score_samples(rows)


class OneClassSVM(_Detector):
    """An RBF one-class SVM with nu of 0.1, and gamma of one over the total variance of the columns."""

    title = "one-class SVM"

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        self.model = svm.OneClassSVM(nu=0.1, gamma=1 / (rows.var(axis=0).sum() or 1.0)).fit(rows)


class IsolationForest(_Detector):
    """An Isolation Forest of 100 trees."""

    title = "Isolation Forest"
    is_random = True

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        self.model = ensemble.IsolationForest(random_state=seed).fit(rows)


class LocalOutlierFactor(_Detector):
    """The local outlier factor among 20 neighbours, or half the rows of a small class."""

    title = "LOF"

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        # Repeated rows would give an infinite density, and make every row near them an extreme outlier.
        distinct = np.unique(rows, axis=0)
        if len(distinct) == 1:
            distinct = np.repeat(distinct, 2, axis=0)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Duplicate values")
            self.model = neighbors.LocalOutlierFactor(min(20, len(distinct) // 2), novelty=True).fit(distinct)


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


def _mean_variance(rows: np.ndarray) -> float:
    return float(rows.var(axis=0).mean()) or 1.0
