"""The held-out scores of known rows, and the p-value of a new score among them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from twisard.model.recipe import Recipe
from twisard.model.score.evidence import RULED_OUT

_TAIL_STEP, _TAIL_STEPS = 0.9, 64
"""A fitted tail is tabulated at p-values that fall by a tenth at each step, down to about a thousandth of the
smallest p-value that ranks can give."""

_TAIL_ROWS = 20
"""The spread of so many of the lowest scores tells how fast the tail falls."""
_LEAST_SPENT = 0.2
"""This share of any rate goes to the threshold, however many known rows are ruled out."""
_MOST_LIKE_NOISE, _LIKE_NOISE_SHARE = 6, 0.03
"""So few known rows that score like noise may be wrongly labelled ones, and are no reason to accept noise."""
_WORTH_SORTING = 256
"""This many scores or more are sorted before they are ranked. That is twice as fast, since each binary search
then takes much the same path as the one before."""

_BY_ROW = ("scores", "confidences", "classes", "nearest", "repeats", "pooled")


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

    def for_thresholds(self, noise_level: float, recipe: Recipe) -> tuple["ReferenceScores", float]:
        """These ranks, changed so that every rate rejects something, and the least p-value that is a rank.

        Rows that are ruled out are rejected at any threshold, so they may use up only part of a rate. Below
        the least score, p-values follow a fitted tail. That ends at ``noise_level``, the score under which
        most random rows lie, unless enough known rows are there to show that they can look like noise.
        """
        scores, shares = self
        n_out, n_like_noise = scores.searchsorted([RULED_OUT, noise_level], "right")
        few = n_like_noise <= min(_MOST_LIKE_NOISE, _LIKE_NOISE_SHARE * len(scores))
        lowest, ruled_out = noise_level if few else RULED_OUT, shares[n_out] - shares[0]
        ranks = ReferenceScores(scores[n_out:], shares[n_out:] - ruled_out)
        scores, shares = ranks.with_tail(recipe.tail_prior, RULED_OUT)
        shares, least_rank = (
            np.minimum(each + ruled_out, each / _LEAST_SPENT) for each in (shares, ranks.shares[0])
        )
        shares[-1] = 1
        return ReferenceScores(np.maximum(scores, max(lowest, RULED_OUT)), shares), float(least_rank)

    def with_tail(self, prior: float, floor: float) -> "ReferenceScores":
        """Add scores below the least, down to ``floor``, so that p-values go on falling.

        The lowest scores are taken as the tail of a normal distribution whose spread is estimated from them
        alone, which gives Student's t distribution. ``prior`` is a spread with the weight of one more score.
        """
        size = len(self.scores)
        if not prior or not size:
            return self
        lowest = self.scores[:_TAIL_ROWS] - self.scores[:_TAIL_ROWS].mean()
        usual = scipy.special.ndtri((np.arange(len(lowest)) + 1) / (size + 1))
        usual -= usual.mean()
        spread = np.hypot(lowest @ usual / max(usual @ usual, 1e-300), prior / np.sqrt(len(lowest)))
        shares = self.shares[0] * _TAIL_STEP ** np.arange(_TAIL_STEPS, -1, -1)
        quantiles = scipy.special.stdtrit(max(size - 1, 1), shares)
        scores = self.scores[0] + spread * (quantiles[:-1] - quantiles[-1])
        inside = scores > floor
        return ReferenceScores(
            np.append(scores[inside], self.scores), np.append(shares[:-1][inside], self.shares)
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

    @classmethod
    def of_recent(
        cls,
        scores: np.ndarray,
        confidences: np.ndarray,
        classes: np.ndarray,
        nearest: np.ndarray,
        n_classes: int,
    ) -> "KnownScores":
        """The scores of rows that were given to ``recalibrate``, each of which counts once."""
        return replace(cls.none(n_classes).plus(scores, confidences, classes, nearest), recent=True)

    def select(self, chosen: np.ndarray) -> "KnownScores":
        return replace(self, **{name: getattr(self, name)[chosen] for name in _BY_ROW})

    def followed_by(self, other: "KnownScores | None") -> "KnownScores":
        """With the rows of ``other`` too, and these weights."""
        if other is None:
            return self
        joined: dict[str, Any] = {
            name: np.append(getattr(self, name), getattr(other, name)) for name in _BY_ROW
        }
        return replace(self, **joined)

    def plus(
        self, scores: np.ndarray, confidences: np.ndarray, classes: np.ndarray, nearest: np.ndarray
    ) -> "KnownScores":
        """Add more pooled rows, each observed once."""
        ones, confidences = np.ones_like(classes), rounded(np.nan_to_num(confidences))
        return self.followed_by(
            KnownScores(scores, confidences, classes, nearest, ones, ones > 0, self.weights)
        )

    def in_single_precision(self) -> "KnownScores":
        """As a calibration holds them."""
        return replace(self, scores=rounded(self.scores))

    @cached_property
    def masses(self) -> np.ndarray:
        """Each row's weight in the uniform sample of known rows."""
        return np.asarray(self.weights[self.classes] * self.repeats * self.pooled)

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
