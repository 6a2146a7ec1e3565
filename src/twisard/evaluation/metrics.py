"""Measures of open set recognition.

Every measure takes ``classes``, the labels that the model was trained to recognise (its ``classes_``). Any
other label counts as unknown, in the truth and in the predictions alike, so test rows keep their real labels.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length


class OSCRCurve(NamedTuple):
    """The points of an OSCR curve, as the threshold falls from rejecting every row to accepting every row.

    Attributes
    ----------
    unknown_accepted : ndarray of shape (points,)
        The share of unknown rows that are accepted.
    known_correct : ndarray of shape (points,)
        The share of known rows that are accepted and named correctly.
    """

    unknown_accepted: np.ndarray
    known_correct: np.ndarray

    @property
    def area(self) -> float:
        """The area under the curve. Tied scores are joined by a straight line."""
        return float(np.trapezoid(self.known_correct, self.unknown_accepted))


def oscr(y_true: ArrayLike, nearest: ArrayLike, scores: ArrayLike, classes: ArrayLike) -> float:
    """Compute the area under the :func:`oscr_curve`.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The true label of each row.
    nearest : array-like of shape (rows,)
        The best known class of each row, whether or not the row is rejected.
    scores : array-like of shape (rows,)
        The score of each row, higher for a more familiar one. Infinities are allowed, but NaN is not.
    classes : array-like of shape (classes,)
        The labels that the model was trained to recognise. Any other label counts as unknown.

    Returns
    -------
    float
        From 0 to 1. It is 1 if every known row is named correctly and scores above every unknown row.

    Examples
    --------
    The fox is unknown, and it scores above one of the two known rows.

    >>> from twisard.evaluation import oscr
    >>> oscr(["cat", "dog", "fox"], ["cat", "dog", "dog"], [0.9, 0.4, 0.6], classes=["cat", "dog"])
    0.5
    """
    return oscr_curve(y_true, nearest, scores, classes).area


def oscr_curve(y_true: ArrayLike, nearest: ArrayLike, scores: ArrayLike, classes: ArrayLike) -> OSCRCurve:
    """Trace the open set classification rate (OSCR) curve (Dhamija et al., 2018).

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The true label of each row.
    nearest : array-like of shape (rows,)
        The best known class of each row, whether or not the row is rejected.
    scores : array-like of shape (rows,)
        The score of each row, higher for a more familiar one. Infinities are allowed, but NaN is not.
    classes : array-like of shape (classes,)
        The labels that the model was trained to recognise. Any other label counts as unknown.

    Returns
    -------
    OSCRCurve
        The origin, and then one point for each distinct score.
    """
    truth, answer, unknown = _positions(y_true, nearest, classes)
    return sweep_threshold(truth != unknown, truth == answer, scores)


def open_set_auroc(y_true: ArrayLike, scores: ArrayLike, classes: ArrayLike) -> float:
    """Compute the area under the ROC curve of known against unknown rows.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The true label of each row.
    scores : array-like of shape (rows,)
        The score of each row, higher for a more familiar one. Infinities are allowed, but NaN is not.
    classes : array-like of shape (classes,)
        The labels that the model was trained to recognise. Any other label counts as unknown.

    Returns
    -------
    float
        The probability that a known row scores above an unknown one, with ties counting half.
    """
    known = class_positions(y_true, classes) != np.size(classes)
    return sweep_threshold(known, known, scores).area


def open_set_confusion(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> np.ndarray:
    """Count rows by true class and predicted class.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The true label of each row.
    y_pred : array-like of shape (rows,)
        The predicted label of each row.
    classes : array-like of shape (classes,)
        The labels that the model was trained to recognise. Any other label counts as unknown.

    Returns
    -------
    ndarray of shape (classes + 1, classes + 1)
        True classes are rows and predictions are columns. The last of each stands for "unknown".
    """
    truth, answer, unknown = _positions(y_true, y_pred, classes)
    size = unknown + 1
    return np.bincount(truth * size + answer, minlength=size * size).reshape(size, size)


def open_set_f1(
    y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike, *, include_unknown: bool = True
) -> float:
    """Compute the macro F1 score over the known classes and "unknown".

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The true label of each row.
    y_pred : array-like of shape (rows,)
        The predicted label of each row.
    classes : array-like of shape (classes,)
        The labels that the model was trained to recognise. Any other label counts as unknown.
    include_unknown : bool, default=True
        Whether "unknown" counts as one more class in the mean.

    Returns
    -------
    float
        The mean F1 score of the classes that occur in ``y_true`` or ``y_pred``.
    """
    truth, answer, unknown = _positions(y_true, y_pred, classes)
    size = unknown + 1
    hits = np.bincount(truth[truth == answer], minlength=size)
    totals = np.bincount(truth, minlength=size) + np.bincount(answer, minlength=size)
    counted = totals > 0
    counted[unknown] &= include_unknown
    return share(2 * hits[counted] / totals[counted])


def known_accuracy(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> float:
    """Compute the share of known rows that are accepted and named correctly.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The true label of each row.
    y_pred : array-like of shape (rows,)
        The predicted label of each row.
    classes : array-like of shape (classes,)
        The labels that the model was trained to recognise. Any other label counts as unknown.

    Returns
    -------
    float
        The share, or NaN if there are no known rows.
    """
    truth, answer, unknown = _positions(y_true, y_pred, classes)
    return share((truth == answer)[truth != unknown])


def false_rejection_rate(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> float:
    """Compute the share of known rows that are rejected.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The true label of each row.
    y_pred : array-like of shape (rows,)
        The predicted label of each row.
    classes : array-like of shape (classes,)
        The labels that the model was trained to recognise. Any other label counts as unknown.

    Returns
    -------
    float
        The share, or NaN if there are no known rows.
    """
    truth, answer, unknown = _positions(y_true, y_pred, classes)
    return share(answer[truth != unknown] == unknown)


def rejection_recall(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> float:
    """Compute the share of unknown rows that are rejected.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The true label of each row.
    y_pred : array-like of shape (rows,)
        The predicted label of each row.
    classes : array-like of shape (classes,)
        The labels that the model was trained to recognise. Any other label counts as unknown.

    Returns
    -------
    float
        The share, or NaN if there are no unknown rows.
    """
    truth, answer, unknown = _positions(y_true, y_pred, classes)
    return share(answer[truth == unknown] == unknown)


def rejection_precision(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> float:
    """Compute the share of rejected rows that really are unknown.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The true label of each row.
    y_pred : array-like of shape (rows,)
        The predicted label of each row.
    classes : array-like of shape (classes,)
        The labels that the model was trained to recognise. Any other label counts as unknown.

    Returns
    -------
    float
        The share, or 0 if nothing is rejected.
    """
    truth, answer, unknown = _positions(y_true, y_pred, classes)
    rejected = answer == unknown
    return share(truth[rejected] == unknown) if rejected.any() else 0.0


def openness(n_targeted: int, n_trained: int, n_existing: int) -> float:
    """Compute the openness of a task: ``1 - sqrt(2 C_t / (C_r + C_e))`` (Cardoso et al., 2017, Eq. 1).

    Parameters
    ----------
    n_targeted : int
        The number of classes to be recognised (C_r).
    n_trained : int
        The number of classes with rows in the training sample, targeted or not (C_t).
    n_existing : int
        The number of classes that can occur at prediction time (C_e).

    Returns
    -------
    float
        0 for a closed set. It is negative when most existing classes are in training without being targeted,
        which is one reason why the paper proposes :func:`coverage`.
    """
    _check_class_counts(n_targeted, n_trained, n_existing)
    return 1 - math.sqrt(2 * n_trained / (n_targeted + n_existing))


def coverage(n_targeted: int, n_trained: int, n_existing: int) -> float:
    """Compute the coverage of a task: ``sqrt((C_r + C_t) / (2 C_e))`` (Cardoso et al., 2017, Eq. 11).

    Parameters
    ----------
    n_targeted : int
        The number of classes to be recognised (C_r).
    n_trained : int
        The number of classes with rows in the training sample, targeted or not (C_t).
    n_existing : int
        The number of classes that can occur at prediction time (C_e).

    Returns
    -------
    float
        1 for a closed set, and less the fewer of the existing classes are targeted or trained on.
    """
    _check_class_counts(n_targeted, n_trained, n_existing)
    return math.sqrt((n_targeted + n_trained) / (2 * n_existing))


def sweep_threshold(known: np.ndarray, correct: np.ndarray, scores: ArrayLike) -> OSCRCurve:
    """Trace the OSCR curve from two masks: which rows are known, and which have the right nearest class."""
    familiarity = np.asarray(scores, dtype=np.float64)
    if familiarity.shape != known.shape:
        raise ValueError(f"need one score for each of {len(known):,} rows, got shape {familiarity.shape}")
    if np.isnan(familiarity).any():
        raise ValueError("scores holds NaN")
    if known.all() or not known.any():
        lacking = "unknown" if known.any() else "known"
        raise ValueError(
            f"there are no {lacking} rows to score: hold out whole classes, for example with cv=ClassKFold()"
        )
    _, rank = np.unique(-familiarity, return_inverse=True)
    accepted = np.cumsum(np.bincount(rank, weights=~known)) / np.count_nonzero(~known)
    recognised = np.cumsum(np.bincount(rank, weights=known & correct)) / np.count_nonzero(known)
    return OSCRCurve(np.r_[0.0, accepted], np.r_[0.0, recognised])


def class_positions(labels: ArrayLike, classes: ArrayLike) -> np.ndarray:
    """Give each label's position in ``classes``, and ``len(classes)`` for an unknown one."""
    # Labels are compared as objects, so that NumPy does not turn numbers into text beside an "unknown".
    known, rows = np.asarray(classes, dtype=object), np.asarray(labels, dtype=object)
    if rows.ndim != 1:
        raise ValueError(f"labels must be one-dimensional, got shape {rows.shape}")
    position = {label: index for index, label in enumerate(known)}
    if len(position) != len(known):
        raise ValueError("classes holds a label twice")
    codes, distinct = pd.factorize(rows, use_na_sentinel=False)
    return np.array([position.get(label, len(known)) for label in distinct], dtype=np.intp)[codes]


def share(hits: np.ndarray) -> float:
    """The mean of ``hits``, and NaN if there are none to count."""
    return float(hits.mean()) if hits.size else math.nan


def _check_class_counts(n_targeted: int, n_trained: int, n_existing: int) -> None:
    if not 1 <= n_targeted <= n_trained <= n_existing:
        raise ValueError(
            f"need 1 <= n_targeted <= n_trained <= n_existing, got {n_targeted}, {n_trained} and {n_existing}"
        )


def _positions(
    y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike
) -> tuple[np.ndarray, np.ndarray, int]:
    """Give the class positions of the true and the predicted labels, and the position of "unknown"."""
    check_consistent_length(y_true, y_pred)
    return class_positions(y_true, classes), class_positions(y_pred, classes), np.size(classes)
