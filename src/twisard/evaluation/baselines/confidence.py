"""Ordinary classifiers, whose confidence in their best class serves as familiarity.

They are built and asked like the methods in :mod:`twisard.evaluation.baselines.distances`.
"""

import warnings
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn import config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from sklearn.utils import gen_batches

from twisard.limits import check_limit

MAX_SVM_ROWS = 20_000


def _mean_variance(rows: np.ndarray) -> float:
    return float(rows.var(axis=0).mean()) or 1.0


class Forest:
    """A random forest of 100 trees, by its top probability."""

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
    """Multinomial logistic regression, by its top probability, given as log odds so that none rounds to 1.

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
    """One RBF support vector machine for each class, by the largest decision value.

    C is 10, and gamma is one over the total variance of the columns. The machines share one kernel matrix.
    """

    title = "one-vs-rest SVM"
    is_random = False
    fewest_classes = 2

    def __init__(self, rows: np.ndarray, codes: np.ndarray, seed: Any) -> None:
        check_limit("the number of rows for the SVM baseline", len(rows), MAX_SVM_ROWS)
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
