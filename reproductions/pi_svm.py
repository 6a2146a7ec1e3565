"""P_I-SVM (Jain, Scheirer and Boult 2014), the tWiSARD paper's strongest rival. For comparison only."""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.svm import SVC

UNKNOWN = "unknown"
_STEEPEST = 1e6


class Tail(NamedTuple):
    """A Weibull model of the lowest decision values that a class's own rows get."""

    top: float
    shape: float
    scale: float

    def inclusion(self, values: np.ndarray) -> np.ndarray:
        """The probability of inclusion of each decision value."""
        with np.errstate(over="ignore"):
            return np.exp(-((np.maximum(self.top + 1 - values, 0) / self.scale) ** self.shape))


def tail_size(n_support: int, n_rows: int) -> int:
    """Half as many again as the class's support vectors, unless that is too few or the whole class."""
    size = int(1.5 * n_support)
    return n_support if size <= 3 or size >= n_rows else size


def fit_tail(own_values: np.ndarray, n_support: int) -> Tail:
    """Fit the tail by maximum likelihood."""
    lowest = np.sort(own_values)[: tail_size(n_support, len(own_values))]
    logs = np.log(lowest[-1] - lowest + 1)

    def slope(shape: float) -> float:
        return softmax(shape * logs) @ logs - logs.mean() - 1 / shape

    # Support vectors of a separable class all lie on the margin, and the likelihood then has no maximum.
    shape = brentq(slope, 1e-3, _STEEPEST) if slope(_STEEPEST) > 0 else _STEEPEST
    scale = np.exp(logs.max()) * np.mean(np.exp(shape * (logs - logs.max()))) ** (1 / shape)
    return Tail(lowest[-1], shape, scale)


class InclusionSVM(ClassifierMixin, BaseEstimator):
    """One RBF SVM for each class against the rest. The best class must pass a probability of inclusion.

    Labels are text. Rows labelled "unknown" count among the rest, and are no class.

    Parameters
    ----------
    C, gamma
        As for :class:`sklearn.svm.SVC`.
    threshold : float
        The paper's P.
    """

    def __init__(self, C: float = 1.0, gamma: float | str = "auto", threshold: float = 0.5) -> None:
        self.C = C
        self.gamma = gamma
        self.threshold = threshold

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_ = np.setdiff1d(y, [UNKNOWN])
        self.machines_ = [SVC(C=self.C, gamma=self.gamma).fit(X, y == label) for label in self.classes_]
        self.tails_ = [
            fit_tail(machine.decision_function(X[y == label]), machine.n_support_[1])
            for machine, label in zip(self.machines_, self.classes_, strict=True)
        ]
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        pairs = zip(self.machines_, self.tails_, strict=True)
        inclusion = np.array([tail.inclusion(machine.decision_function(X)) for machine, tail in pairs])
        return np.where(
            inclusion.max(axis=0) > self.threshold, self.classes_[inclusion.argmax(axis=0)], UNKNOWN
        )
