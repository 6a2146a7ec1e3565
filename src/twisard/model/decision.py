"""What a model concludes about rows."""

from typing import NamedTuple

import numpy as np


class Decision(NamedTuple):
    """All that a model says of some rows, as ``decide`` gives it.

    Attributes
    ----------
    label : ndarray of shape (rows,)
        The answer for each row, as ``predict`` gives it.
    nearest : ndarray of shape (rows,)
        The best known class, whether or not the row is accepted.
    score : ndarray of shape (rows,)
        The row's score. A higher score means a more familiar row.
    p_value : ndarray of shape (rows,)
        The share of known rows that look at most as familiar. It is NaN if the model has no p-values.
    accepted : ndarray of bool of shape (rows,)
        Whether the row is taken to be of a known class.
    code : ndarray of shape (rows, directions), or None
        A latent classifier's code for each row. Other models give None.
    """

    label: np.ndarray
    nearest: np.ndarray
    score: np.ndarray
    p_value: np.ndarray
    accepted: np.ndarray
    code: np.ndarray | None = None

    def where(self, rows: np.ndarray | slice) -> "Decision":
        """Select the decision on some of the rows.

        Parameters
        ----------
        rows : ndarray or slice
            The rows to keep, as a boolean mask, an array of positions or a slice.

        Returns
        -------
        Decision
            The same fields, for those rows only.
        """
        return Decision._make(None if field is None else field[rows] for field in self)


class Recognition(NamedTuple):
    """Three fields of a :class:`Decision`, as ``recognize`` gives them.

    Attributes
    ----------
    label : ndarray of shape (rows,)
        The answer for each row, as ``predict`` gives it.
    nearest : ndarray of shape (rows,)
        The best known class, whether or not the row is accepted.
    p_value : ndarray of shape (rows,)
        The share of known rows that look at most as familiar.
    """

    label: np.ndarray
    nearest: np.ndarray
    p_value: np.ndarray


class Candidates(NamedTuple):
    """Each row's best few classes, as ``candidates`` gives them.

    Attributes
    ----------
    classes : ndarray of shape (rows, k)
        The labels of the classes, with the nearest class first.
    p_values : ndarray of shape (rows, k)
        The p-value that the row would have if it were assigned to that class.
    """

    classes: np.ndarray
    p_values: np.ndarray


class Scores(NamedTuple):
    """A scorer's results for some rows, with classes as numbers instead of labels."""

    nearest: np.ndarray
    score: np.ndarray
    p_value: np.ndarray
    accepted: np.ndarray

    def labelled(self, classes: np.ndarray, answers: np.ndarray) -> Decision:
        """Make a decision. ``answers`` has the answer for each class, and then the one for a rejected row."""
        nearest, score, p_value, accepted = self
        numbers = nearest.copy()
        numbers[~accepted] = -1
        return Decision(answers[numbers], classes[nearest], score, p_value, accepted)

    @classmethod
    def of(cls, decision: Decision, classes: np.ndarray) -> "Scores":
        """The inverse of :meth:`labelled`."""
        return cls(
            np.searchsorted(classes, decision.nearest), decision.score, decision.p_value, decision.accepted
        )


def is_accepted(p_value: np.ndarray, false_reject_rate: float) -> np.ndarray:
    """Whether each row is accepted. Every model that rejects at a rate uses this rule."""
    return p_value > false_reject_rate
