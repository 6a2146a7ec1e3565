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


def openness(n_targeted: int, n_trained: int, n_existing: int) -> float:
    """Eq. 1 of Cardoso et al. (2017): ``1 - sqrt(2 C_t / (C_r + C_e))``.

    Parameters
    ----------
    n_targeted : int
        Classes to be recognised (C_r).
    n_trained : int
        Classes with rows in the training sample, targeted or not (C_t).
    n_existing : int
        Classes that can occur at prediction time (C_e).

    Notes
    -----
    The value is negative when most existing classes are in training without being targeted, which is one
    reason why the paper proposes :func:`coverage`.
    """
    _check_class_counts(n_targeted, n_trained, n_existing)
    return 1 - math.sqrt(2 * n_trained / (n_targeted + n_existing))


def coverage(n_targeted: int, n_trained: int, n_existing: int) -> float:
    """Eq. 11 of Cardoso et al. (2017): ``sqrt((C_r + C_t) / (2 C_e))``, counted as for :func:`openness`."""
    _check_class_counts(n_targeted, n_trained, n_existing)
    return math.sqrt((n_targeted + n_trained) / (2 * n_existing))


def _check_class_counts(n_targeted: int, n_trained: int, n_existing: int) -> None:
    if not 1 <= n_targeted <= n_trained <= n_existing:
        raise ValueError(
            f"need 1 <= n_targeted <= n_trained <= n_existing, got {n_targeted}, {n_trained} and {n_existing}"
        )


def class_positions(labels: ArrayLike, classes: ArrayLike) -> np.ndarray:
    """Give each label's position in ``classes``, and ``len(classes)`` for an unknown one."""
    # As objects, so that numbers are not turned into text beside an "unknown".
    known, rows = np.asarray(classes, dtype=object), np.asarray(labels, dtype=object)
    if rows.ndim != 1:
        raise ValueError(f"labels must be one-dimensional, got shape {rows.shape}")
    position = {label: index for index, label in enumerate(known)}
    if len(position) != len(known):
        raise ValueError("classes holds a label twice")
    codes, distinct = pd.factorize(rows, use_na_sentinel=False)
    return np.array([position.get(label, len(known)) for label in distinct], dtype=np.intp)[codes]


def _positions(
    y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike
) -> tuple[np.ndarray, np.ndarray, int]:
    check_consistent_length(y_true, y_pred)
    return class_positions(y_true, classes), class_positions(y_pred, classes), np.size(classes)


def share(hits: np.ndarray) -> float:
    """The mean of ``hits``, and NaN if there are none to count."""
    return float(hits.mean()) if hits.size else math.nan


def open_set_confusion(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> np.ndarray:
    """Count rows by true class (rows) and answer (columns). The last row and column are the unknown."""
    truth, answer, unknown = _positions(y_true, y_pred, classes)
    size = unknown + 1
    return np.bincount(truth * size + answer, minlength=size * size).reshape(size, size)


def open_set_f1(
    y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike, *, include_unknown: bool = True
) -> float:
    """Macro F1 over the known classes and, unless ``include_unknown`` is false, "unknown" as one more.

    A class that is neither in the truth nor among the answers is left out of the mean.
    """
    truth, answer, unknown = _positions(y_true, y_pred, classes)
    size = unknown + 1
    hits = np.bincount(truth[truth == answer], minlength=size)
    totals = np.bincount(truth, minlength=size) + np.bincount(answer, minlength=size)
    counted = totals > 0
    counted[unknown] &= include_unknown
    return share(2 * hits[counted] / totals[counted])


def known_accuracy(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> float:
    """Share of known rows that are accepted and named correctly; NaN without known rows."""
    truth, answer, unknown = _positions(y_true, y_pred, classes)
    return share((truth == answer)[truth != unknown])


def false_rejection_rate(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> float:
    """Share of known rows that are rejected; NaN without known rows."""
    truth, answer, unknown = _positions(y_true, y_pred, classes)
    return share(answer[truth != unknown] == unknown)


def rejection_recall(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> float:
    """Share of unknown rows that are rejected; NaN without unknown rows."""
    truth, answer, unknown = _positions(y_true, y_pred, classes)
    return share(answer[truth == unknown] == unknown)


def rejection_precision(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> float:
    """Share of rejected rows that really are unknown; 0 when nothing is rejected."""
    truth, answer, unknown = _positions(y_true, y_pred, classes)
    rejected = answer == unknown
    return share(truth[rejected] == unknown) if rejected.any() else 0.0


class OSCRCurve(NamedTuple):
    """Both shares as the threshold falls from rejecting every row to accepting every row."""

    unknown_accepted: np.ndarray
    known_correct: np.ndarray

    @property
    def area(self) -> float:
        """The area under the curve. Tied scores are joined by a straight line."""
        return float(np.trapezoid(self.known_correct, self.unknown_accepted))


def oscr_curve(y_true: ArrayLike, nearest: ArrayLike, scores: ArrayLike, classes: ArrayLike) -> OSCRCurve:
    """The open set classification rate curve (Dhamija et al. 2018).

    Parameters
    ----------
    y_true : array of shape (rows,)
    nearest : array of shape (rows,)
        The best known class of each row, rejected or not.
    scores : array of shape (rows,)
        Higher is more familiar. Infinities are allowed.
    classes : array of shape (classes,)
    """
    truth, answer, unknown = _positions(y_true, nearest, classes)
    return sweep_threshold(truth != unknown, truth == answer, scores)


def oscr(y_true: ArrayLike, nearest: ArrayLike, scores: ArrayLike, classes: ArrayLike) -> float:
    """The area under :func:`oscr_curve`: 1 names every known row and ranks it above every unknown one."""
    return oscr_curve(y_true, nearest, scores, classes).area


def open_set_auroc(y_true: ArrayLike, scores: ArrayLike, classes: ArrayLike) -> float:
    """The chance that a known row scores above an unknown one, ties counting half."""
    known = class_positions(y_true, classes) != np.size(classes)
    return sweep_threshold(known, known, scores).area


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
