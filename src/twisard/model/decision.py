"""What a model concludes about rows."""

from typing import Any, NamedTuple, Self

import numpy as np


class _Unpacked(NamedTuple):
    label: np.ndarray
    nearest: np.ndarray
    score: np.ndarray
    p_value: np.ndarray
    accepted: np.ndarray
    code: np.ndarray | None = None


class Decision(_Unpacked):
    """All that a model says of some rows, as ``decide`` gives it.

    It is a named tuple of its first six attributes, which unpack in this order.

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
        Whether the row is given a known class.
    code : ndarray of shape (rows, directions), or None
        A latent classifier's code for each row. Other models give None.
    confidence : ndarray of shape (rows,)
        The chance that ``nearest`` is right, if the row is of a known class. Only an ``OpenSetClassifier``
        has it, and it is NaN from other classifiers.
    doubtful : ndarray of bool of shape (rows,)
        Whether the row is familiar, but gets no class because of a ``max_error_rate``.
    """

    confidence: np.ndarray
    doubtful: np.ndarray

    def __new__(
        cls,
        *fields: Any,
        confidence: np.ndarray | None = None,
        doubtful: np.ndarray | None = None,
        **named: Any,
    ) -> Self:
        decision = super().__new__(cls, *fields, **named)
        decision.confidence = np.full(len(decision.label), np.nan) if confidence is None else confidence
        decision.doubtful = np.zeros(len(decision.label), bool) if doubtful is None else doubtful
        return decision

    def _replace(self, **changes: Any) -> Self:  # type: ignore[misc]
        return type(self)(**self._asdict() | vars(self) | changes)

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
        fields = self._asdict() | vars(self)
        return Decision(**{name: None if field is None else field[rows] for name, field in fields.items()})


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
    confidence: np.ndarray
    doubtful: np.ndarray

    @classmethod
    def plain(
        cls, nearest: np.ndarray, score: np.ndarray, p_value: np.ndarray, accepted: np.ndarray
    ) -> "Scores":
        """The results of a model that has no probabilities."""
        return cls(nearest, score, p_value, accepted, np.full(len(score), np.nan), np.zeros(len(score), bool))

    @classmethod
    def none(cls) -> "Scores":
        """The results for no rows."""
        return cls.plain(np.empty(0, np.int64), np.empty(0), np.empty(0), np.empty(0, bool))

    def labelled(self, classes: np.ndarray, answers: np.ndarray) -> Decision:
        """Make a decision. ``answers`` has the answer for each class, and then the one for a rejected row."""
        nearest, score, p_value, accepted, confidence, doubtful = self
        numbers = nearest.copy()
        numbers[~accepted] = -1
        return Decision(
            answers[numbers],
            classes[nearest],
            score,
            p_value,
            accepted,
            confidence=confidence,
            doubtful=doubtful,
        )

    @classmethod
    def of(cls, decision: Decision, classes: np.ndarray) -> "Scores":
        """The inverse of :meth:`labelled`."""
        nearest = np.searchsorted(classes, decision.nearest)
        return cls(nearest, *decision[2:5], decision.confidence, decision.doubtful)


def is_accepted(p_value: np.ndarray, false_reject_rate: float) -> np.ndarray:
    """Whether each row is accepted. Every model that rejects at a rate uses this rule."""
    return p_value > false_reject_rate
