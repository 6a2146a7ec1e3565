"""The methods that the classifiers share, and those that the rejecting ones add."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin

from twisard.estimators.base import MemoryModel
from twisard.estimators.rejecting import Rejecting
from twisard.model.decision import Verdict
from twisard.table import labels


class Recognition(NamedTuple):
    """What ``recognize`` says, with one element of each array for each row."""

    label: np.ndarray
    """A known class, or the model's ``unknown_label_``."""
    nearest: np.ndarray
    """The best known class, whether or not the row is accepted."""
    p_value: np.ndarray
    """The share of known rows that look at most as familiar as this one."""


class Classifier(ClassifierMixin, MemoryModel):
    """A model on RAMs that learns from labels."""

    @property
    def classes_(self) -> np.ndarray:
        """The known classes, sorted."""
        return self._fitted().register.classes

    @property
    def class_counts_(self) -> np.ndarray:
        """How many rows of each class the model holds."""
        return self._fitted().register.counts[:-1].copy()

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the encoding from these rows, and learn them.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, columns)
        y : text or whole numbers, of shape (rows,)
        """
        return self._fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more rows, of known or new classes. On an unfitted model, these rows also fix the encoding.

        ``classes`` is there for scikit-learn's sake and is not needed: a class appears with its first row.
        """
        return self._learn(X, y)

    def forget(self, X: Any, y: Any) -> Self:
        """Take learned rows away. If their counts aren't all there, raise a ValueError and change nothing."""
        return self._forget(X, y)

    def forget_class(self, label: Any) -> Self:
        """Take away a class and all its rows."""
        knowledge = self._fitted()
        self._check_parameters()
        classes, places = self._number_labels([label], 1)
        place = knowledge.register.find(classes)[places[0]]
        if place < 0 or not knowledge.register.counts[place]:
            raise ValueError(f"can't forget {label!r}: the model has no such class")
        self._knowledge = knowledge.without(place)
        return self


class Recognizer(Classifier, Rejecting):
    """A classifier that can answer "unknown"."""

    unknown_label: Any

    @property
    def unknown_label_(self) -> Any:
        """The answer for a rejected row."""
        return labels.choose_unknown(self.classes_, self.unknown_label)

    def _number_labels(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        return labels.number_labels(
            labels.check_labels(y, n_rows), labels.non_targeted_label(self.unknown_label)
        )

    def _answers(self, verdict: Verdict) -> np.ndarray:
        answers = labels.with_unknown(self.classes_, self.unknown_label_)
        return answers[np.where(verdict.accepted, verdict.nearest, -1)]

    def predict(self, X: Any) -> np.ndarray:
        """A known class for each row, or ``unknown_label_``."""
        return self._answers(self._verdict(X))

    def recognize(self, X: Any) -> Recognition:
        """Each row's answer, with its nearest known class and its p-value."""
        verdict = self._verdict(X)
        return Recognition(self._answers(verdict), self.classes_[verdict.nearest], verdict.p_value)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, where "unknown" is the right answer for a row of a class that the model lacks."""
        verdict = self._verdict(X)
        classes, places = self._number_labels(y, len(verdict.nearest))
        truth = np.append(self._knowledge.register.find(classes)[:-1], -1)[places]
        return float(
            np.average(np.where(verdict.accepted, verdict.nearest, -1) == truth, weights=sample_weight)
        )
