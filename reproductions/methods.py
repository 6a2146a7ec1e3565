"""The methods that the tWiSARD paper compares, behind one interface.

Labels are text. Non-targeted training rows are labelled "unknown", and so are rejected rows. A method that
can't reject learns "unknown" as one more class.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from reproductions.pi_svm import UNKNOWN
from twisard import OpenSetClassifier, TWiSARD, WiSARD
from twisard.thresholds import Optimal, Percentile

NAMES = {
    "knn": "5-NN",
    "bayes": "Gaussian naive Bayes",
    "svm": "SVM",
    "wisard": "WiSARD",
    "one-class": "one-class SVM",
    "pi-svm": "P_I-SVM",
    "optimal": "tWiSARD, optimal",
    "percentile": "tWiSARD, percentile",
    "open-set": "OpenSetClassifier",
    "trivial": "always faulty",
}


class OneClass(BaseEstimator):
    """An outlier detector trained on the class ``label`` alone."""

    def __init__(self, detector: BaseEstimator, label: str) -> None:
        self.detector = detector
        self.label = label

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.detector_ = clone(self.detector).fit(X[y == self.label])
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.where(self.detector_.predict(X) == 1, self.label, UNKNOWN)


class FairWiSARD(WiSARD):
    """Eq. 2b, with ties broken at random.

    The paper has no bleaching and no rule for ties. With addresses of 100 bits many rows match no class, and
    a plain argmax would let the alphabet decide the result.
    """

    def predict(self, X: np.ndarray) -> np.ndarray:
        matching = self.matching(X)
        lots = np.random.default_rng(self.random_state).random(matching.shape)
        best = matching == matching.max(axis=1, keepdims=True)
        return self.classes_[np.where(best, lots, -1).argmax(axis=1)]


def paper_methods(
    *,
    svm: BaseEstimator,
    pi_svm: BaseEstimator,
    one_class: BaseEstimator | None,
    alpha: float,
    f_beta: float,
    closed_set_rams: int | None = None,
    **wisard: Any,
) -> dict[str, BaseEstimator]:
    """One experiment's methods, by their keys in ``NAMES``. ``wisard`` is what the three WiSARDs share."""
    methods = {
        "knn": KNeighborsClassifier(5),
        "bayes": GaussianNB(),
        "svm": svm,
        "wisard": FairWiSARD(**wisard).set_params(n_rams=closed_set_rams or wisard["n_rams"]),
        "one-class": one_class,
        "pi-svm": pi_svm,
        "optimal": TWiSARD(**wisard, threshold=Optimal(beta=f_beta)),
        "percentile": TWiSARD(**wisard, threshold=Percentile(alpha)),
        "open-set": OpenSetClassifier(),
    }
    return {key: method for key, method in methods.items() if method is not None}
