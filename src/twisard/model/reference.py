"""Scores to p-values."""

from typing import NamedTuple

import numpy as np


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

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """With equal weights, the conformal (1 + known scores at most as high) / (1 + known scores)."""
        return self.shares[self.scores.searchsorted(scores, side="right")]

    def least_accepted(self, rate: float) -> float:
        """The lowest score whose p-value is above ``rate``."""
        rejected = int(np.searchsorted(self.shares, rate, side="right"))
        return float(self.scores[rejected - 1]) if rejected else -np.inf
