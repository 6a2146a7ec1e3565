"""The held-out scores of known rows, and the p-value of a new score among them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

_TAIL_STEP, _TAIL_STEPS = 0.9, 64
"""A fitted tail is tabulated at p-values that fall by a tenth at each step, down to about a thousandth of the
smallest p-value that ranks can give."""

_WORTH_SORTING = 256
"""This many scores or more are sorted before they are ranked. That is twice as fast, since each binary search
then takes much the same path as the one before."""


class ReferenceScores(NamedTuple):
    """The held-out scores of known rows, against which a new score is ranked."""

    scores: np.ndarray
    """(rows,): the scores, in increasing order."""
    shares: np.ndarray
    """(rows + 1,): element ``i`` is the p-value of a score that is at least as high as just ``i`` of them."""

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

        The ``count`` lowest scores are taken as the tail of a normal distribution whose spread is estimated
        from them alone, which gives Student's t distribution. ``prior`` is a spread with the weight of one
        more score.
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
    """The observed scores of known rows, with no fitted tail. The first six arrays have one entry a row."""

    scores: np.ndarray
    """The scores in float32, which halves their size in the file. New scores are rounded alike, so ties stay
    ties."""
    confidences: np.ndarray
    """The probability of the nearest class, in float32 too, or 0 if the model has none."""
    classes: np.ndarray
    """The number of the row's true class."""
    nearest: np.ndarray
    repeats: np.ndarray
    """How often the row was observed."""
    pooled: np.ndarray
    """Whether the row is in the uniform sample of all known rows. The others only add to a small class's
    rows."""
    weights: np.ndarray
    """(classes,): how many rows a pooled row of the class stands for, in any unit."""
    least_p: float = 0.0
    """The floor on p-values that comes from having few groups, or few stretches of time."""
    autocorrelation_length: int = 0
    """The lag, in rows, up to which rows of a series stay alike, or 0 if the rows are not a series."""
    recent: bool = False
    """Whether the rows were given to ``recalibrate``, and are not the training rows."""
    stride: float = 1.0
    """How many observed rows each one stands for, where a ``max_size`` has thinned them."""

    @classmethod
    def none(cls, n_classes: int, autocorrelation_length: int = 0) -> "KnownScores":
        nothing = np.empty(0, np.int64)
        return cls(
            rounded(nothing),
            rounded(nothing),
            nothing,
            nothing,
            nothing,
            nothing > 0,
            np.ones(n_classes),
            0.0,
            autocorrelation_length,
        )

    def plus(
        self, scores: np.ndarray, confidences: np.ndarray, classes: np.ndarray, nearest: np.ndarray
    ) -> "KnownScores":
        """Add more pooled rows, each observed once."""
        return replace(
            self,
            scores=np.append(self.scores, rounded(scores)),
            confidences=np.append(self.confidences, rounded(confidences)),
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
        """P-values from ranks alone, with no fitted tail.

        A row that is ruled out doesn't get 0 here, since known rows can be ruled out too.
        """
        return self.reference.p_values(rounded(scores))


def rounded(scores: np.ndarray) -> np.ndarray:
    """Scores as :class:`KnownScores` holds them."""
    return scores.astype(np.float32)
