"""The held-out scores of known rows, and the p-value of a new score among them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

_TAIL_STEP, _TAIL_STEPS = 0.9, 64
"""A fitted tail is listed in steps of a tenth, down to about a thousandth of the least rank."""

_WORTH_SORTING = 256
"""Many scores are found twice as fast in rising order, as each search then goes much as the last did."""


class ReferenceScores(NamedTuple):
    """The held-out scores of known rows, against which a new score is ranked."""

    scores: np.ndarray
    """(rows,), rising."""
    shares: np.ndarray
    """(rows + 1,): the p-value of a score that reaches that many of them."""

    @classmethod
    def of(
        cls, scores: np.ndarray, weights: np.ndarray, repeats: np.ndarray | int = 1, least_p: float = 0.0
    ) -> "ReferenceScores":
        """Each score was observed ``repeats`` times, and each observation stands for ``weights`` rows.

        A new row weighs as much as the heaviest observation, or the share ``least_p`` of all if that is more.
        """
        order = np.argsort(scores, kind="stable")
        masses = (weights * repeats)[order] / weights.max(initial=1e-300)
        reached = np.cumsum(np.concatenate([[max(1.0, masses.sum() * least_p / (1 - least_p))], masses]))
        return cls(scores[order], reached / reached[-1])

    def with_tail(self, count: int, prior: float, floor: float) -> "ReferenceScores":
        """Add scores below the least, down to ``floor``, so that p-values go on falling.

        The ``count`` lowest are taken as the tail of a normal distribution whose spread is known only from
        them, which gives Student's. ``prior`` is a spread that weighs as one more score.
        """
        size = len(self.scores)
        if not prior or not size or self.scores[0] <= floor:
            return self
        lowest = self.scores[:count] - self.scores[:count].mean()
        usual = scipy.special.ndtri((np.arange(len(lowest)) + 1) / (size + 1))
        usual -= usual.mean()
        spread = np.hypot(lowest @ usual / max(usual @ usual, 1e-300), prior / np.sqrt(len(lowest)))
        shares = self.shares[0] * _TAIL_STEP ** np.arange(_TAIL_STEPS, -1, -1)
        quantiles = scipy.special.stdtrit(max(size - 1, 1), shares)
        scores = self.scores[0] + spread * (quantiles[:-1] - quantiles[-1])
        return ReferenceScores(
            np.append(scores[scores > floor], self.scores),
            np.append(shares[:-1][scores > floor], self.shares),
        )

    def p_values(self, scores: np.ndarray, ruled_out: np.ndarray | None = None) -> np.ndarray:
        """With equal weights, the conformal (1 + known scores at most as high) / (1 + known scores).

        A row that is ruled out gets 0.
        """
        if len(scores) < _WORTH_SORTING:
            p_values = self.shares[self.scores.searchsorted(scores, "right")]
        else:
            order, p_values = scores.argsort(), np.empty(len(scores))
            p_values[order] = self.shares[self.scores.searchsorted(scores[order], "right")]
        if ruled_out is not None:
            p_values[ruled_out] = 0
        return p_values

    def least_accepted(self, rate: float) -> float:
        """The lowest score whose p-value is above ``rate``."""
        rejected = int(np.searchsorted(self.shares, rate, side="right"))
        return float(self.scores[rejected - 1]) if rejected else -np.inf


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
    autocorrelation_length: int = 0
    """For how many places rows stay alike, or 0 if they are no series."""
    recent: bool = False
    """Whether the rows were given to ``recalibrate``, and are not the training rows."""

    @classmethod
    def none(cls, n_classes: int, autocorrelation_length: int = 0) -> "KnownScores":
        nothing = np.empty(0, np.int64)
        return cls(
            rounded(nothing),
            nothing,
            nothing,
            nothing,
            nothing > 0,
            np.ones(n_classes),
            0.0,
            autocorrelation_length,
        )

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
