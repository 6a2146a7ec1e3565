"""Scores to p-values."""

from typing import NamedTuple

import numpy as np


class ReferenceScores(NamedTuple):
    """The held-out scores of known rows, against which a new score is ranked."""

    scores: np.ndarray
    """(rows,), rising."""
    shares: np.ndarray
    """(rows + 1,): the p-value of a score that reaches that many of them."""
    tail: np.ndarray = np.zeros(2)
    """``power`` and ``scale``. At ``x`` below all scores, p-values fall as ``(1 + x / scale)**-power``."""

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
        """Let p-values go on falling below the least score, as the ``count`` lowest above ``floor`` suggest.

        If the tail is exponential this is the exact chance of a new score, whatever its unknown scale. A
        lighter tail errs on the safe side. ``prior`` counts as one more spacing between scores.
        """
        lowest = self.scores[self.scores > floor][: count + 1]
        if not prior or not len(lowest):
            return self
        return self._replace(tail=np.array([len(lowest), prior + np.sum(lowest[-1] - lowest)]))

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """With equal weights, the conformal (1 + known scores at most as high) / (1 + known scores)."""
        reached = self.scores.searchsorted(scores, side="right")
        p_values, (power, scale) = self.shares[reached], self.tail
        if scale and not reached.all():
            p_values[reached == 0] *= (1 + (self.scores[0] - scores[reached == 0]) / scale) ** -power
        return p_values

    def least_accepted(self, rate: float) -> float:
        """The lowest score whose p-value is above ``rate``."""
        rejected, (power, scale) = int(np.searchsorted(self.shares, rate, side="right")), self.tail
        if rejected:
            return float(self.scores[rejected - 1])
        if not (scale and power and rate):
            return -np.inf
        return float(self.scores[0] - scale * ((self.shares[0] / rate) ** (1 / power) - 1))
