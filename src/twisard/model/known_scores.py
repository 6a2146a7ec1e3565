"""The held-out scores of known rows, with their classes: what every promise about a rate rests on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twisard.model.reference import ReferenceScores


@dataclass(frozen=True, eq=False)
class KnownScores:
    """Scores that were observed, never fitted. The first five arrays have one element for each row."""

    scores: np.ndarray
    """float32, which halves the file. New scores are rounded alike, so ties stay ties."""
    classes: np.ndarray
    """The number of the row's true class."""
    nearest: np.ndarray
    repeats: np.ndarray
    """How often the row was observed."""
    pooled: np.ndarray
    """Whether it is in the sample of all known rows. The others only fill up a small class."""
    weights: np.ndarray
    """(classes,): how many rows a pooled row of the class stands for, in any unit."""
    least_p: float = 0.0
    """The least p-value that so few groups, or stretches of time, can support."""
    reach: int = 0
    """For how many places rows stay alike, or 0 if they are no series."""
    recent: bool = False
    """Whether the rows were given to ``recalibrate``, and are not the training rows."""

    @classmethod
    def none(cls, n_classes: int, reach: int = 0) -> "KnownScores":
        nothing = np.empty(0, np.int64)
        return cls(rounded(nothing), nothing, nothing, nothing, nothing > 0, np.ones(n_classes), 0.0, reach)

    def plus(self, scores: np.ndarray, classes: np.ndarray, nearest: np.ndarray) -> "KnownScores":
        """With more pooled rows, each observed once."""
        return replace(
            self,
            scores=np.append(self.scores, rounded(scores)),
            classes=np.append(self.classes, classes),
            nearest=np.append(self.nearest, nearest),
            repeats=np.append(self.repeats, np.ones_like(classes)),
            pooled=np.append(self.pooled, np.ones(len(scores), bool)),
        )

    @cached_property
    def reference(self) -> ReferenceScores:
        rows = self.pooled
        return ReferenceScores.of(
            self.scores[rows], self.weights[self.classes[rows]], self.repeats[rows], self.least_p
        )

    @property
    def n_effective(self) -> float:
        """How many independent rows of equal weight would give the same least p-value."""
        return float(1 / self.reference.shares[0] - 1)

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """Ranks alone: no fitted tail, and no 0 for a row that is ruled out, as known rows can be too."""
        return self.reference.p_values(rounded(scores))


def rounded(scores: np.ndarray) -> np.ndarray:
    """Scores as :class:`KnownScores` holds them."""
    return scores.astype(np.float32)
