"""tWiSARD's rules for choosing a threshold.

A tWiSARD's matching takes only ``n_rams + 1`` values, so its threshold rules work on histograms of hits:
``own[h]`` rows of a class have ``h`` hits when each is left out, and so have ``others[h]`` other rows.
"""

import numbers
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from twisard.parameters import option_name

__all__ = ["Optimal", "Percentile"]


class OneClassError(ValueError):
    """A rule needs rows from outside a class, and there are none."""


@dataclass(frozen=True)
class Percentile:
    """Manual thresholding (Cardoso et al., Eq. 7): a percentile of the class's leave-one-out matching.

    Parameters
    ----------
    alpha : float, default=5
        From 0 to 100: about the percentage of known rows to reject. 0 is the minimum (Eq. 5).
    """

    alpha: float = 5

    def __post_init__(self) -> None:
        if not (isinstance(self.alpha, numbers.Real) and 0 <= self.alpha <= 100):
            raise ValueError(
                f"{option_name('alpha', '--percentile')} must be a number from 0 to 100, got {self.alpha!r}"
            )

    def threshold(self, own: np.ndarray, others: np.ndarray) -> float:
        """The fewest hits to accept: ``numpy.percentile`` of the rows that ``own`` counts."""
        reached = np.cumsum(own)
        # Rounded, or a position that is whole on paper could lift the threshold just past a score.
        position = round(float(reached[-1] - 1) * self.alpha / 100, 9)
        below, above = np.searchsorted(reached, [np.floor(position), np.ceil(position)], side="right")
        return float(below + (above - below) * (position % 1))


@dataclass(frozen=True)
class Optimal:
    """Optimal thresholding (Cardoso et al., Algorithm 3): what best tells a class from the rest.

    Parameters
    ----------
    beta : float, default=1
        The F-beta score to maximise. Above 1 it favours recall and rejects less.
    metric : callable, optional
        ``metric(labels, predictions)`` to maximise instead. Both are arrays of 0 and 1, where 1 is the class,
        in no particular row order.
    """

    beta: float = 1
    metric: Callable[[np.ndarray, np.ndarray], float] | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.beta, numbers.Real) and 0 < self.beta < 1e100):
            raise ValueError(
                f"{option_name('beta', '--optimal')} must be a positive number, got {self.beta!r}"
            )
        if self.metric is not None and not callable(self.metric):
            raise ValueError(f"metric must be a function of labels and predictions, got {self.metric!r}")

    def threshold(self, own: np.ndarray, others: np.ndarray) -> float:
        """Eq. 9, over the scores that occur. The lowest of equally good thresholds wins.

        The terms of Eq. 10 share no threshold, so solving this for each class maximises their sum.
        """
        if not others.any():
            raise OneClassError(
                "Optimal thresholds need rows from outside a class, and there is only 1 class: "
                f"add non-targeted rows labelled 'unknown', "
                f"or use {option_name('Percentile', '--percentile')}"
            )
        candidates = np.flatnonzero(own + others)
        if self.metric is None:
            true, false = (np.cumsum(counts[::-1])[::-1][candidates] for counts in (own, others))
            scores = (1 + self.beta**2) * true / (self.beta**2 * own.sum() + true + false)
        else:
            counts = np.ceil(np.concatenate([own, others])).astype(np.int64)
            labels = np.repeat(np.arange(len(counts)) < len(own), counts).astype(np.int64)
            hits = np.repeat(np.arange(len(counts)) % len(own), counts)
            scores = np.array([self.metric(labels, (hits >= t).astype(np.int64)) for t in candidates], float)
        return float(candidates[np.nanargmax(scores)])
