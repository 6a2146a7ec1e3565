"""One-class methods, which take all training rows as one class whatever their labels.

They are built and asked like the methods in :mod:`twisard.evaluation.baselines.distances`.
"""

import warnings
from typing import Any

import numpy as np
from sklearn import ensemble, neighbors, svm


class _Detector:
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
