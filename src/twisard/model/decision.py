"""What a model concludes about rows."""

from typing import NamedTuple

import numpy as np


class Decision(NamedTuple):
    """What ``decide`` gives, with one element of each array for each row."""

    label: np.ndarray
    """What ``predict`` gives."""
    nearest: np.ndarray
    """The best known class, whether or not the row is accepted."""
    score: np.ndarray
    """Higher is more familiar."""
    p_value: np.ndarray
    """The share of known rows that look at most as familiar. NaN from a model that has none."""
    accepted: np.ndarray
    """Whether the row is of a known class."""
    code: np.ndarray | None = None
    """A latent classifier's codes, of shape (rows, directions)."""

    def where(self, rows: np.ndarray | slice) -> "Decision":
        """The decision on some of the rows."""
        return Decision._make(None if field is None else field[rows] for field in self)


class Recognition(NamedTuple):
    """What ``recognize`` gives: three fields of a :class:`Decision`."""

    label: np.ndarray
    nearest: np.ndarray
    p_value: np.ndarray


class Candidates(NamedTuple):
    """What ``candidates`` gives. Each array has the shape (rows, k), with the nearest class first."""

    classes: np.ndarray
    p_values: np.ndarray
    """The row's p-value had it been given that class."""


class Scores(NamedTuple):
    """What a scorer finds. It knows classes by their numbers only."""

    nearest: np.ndarray
    score: np.ndarray
    p_value: np.ndarray
    accepted: np.ndarray

    def labelled(self, classes: np.ndarray, answers: np.ndarray) -> Decision:
        """``answers`` has the answer for each class, and last that for a rejected row."""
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
    """The rule of every model that rejects at a rate."""
    return p_value > false_reject_rate
