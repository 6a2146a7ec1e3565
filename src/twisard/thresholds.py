"""tWiSARD's rules for choosing a threshold.

A tWiSARD's matching takes only ``n_rams + 1`` values, so its threshold rules work on histograms of hits:
``own[h]`` counts the rows of a class that have ``h`` hits when each is left out, and ``others[h]`` counts the
rows outside the class that have ``h`` hits.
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
        """Choose a class's threshold as a percentile of its own rows' hits.

        Parameters
        ----------
        own : ndarray of shape (n_rams + 1,)
            How many of the class's rows have each number of hits, when each row is left out.
        others : ndarray of shape (n_rams + 1,)
            The same histogram for the rows outside the class. This rule ignores it.

        Returns
        -------
        float
            The fewest hits to accept, interpolated as by ``numpy.percentile``.
        """
        reached = np.cumsum(own)
        # Without rounding, a position that should be whole could lift the threshold just past a score.
        position = round(float(reached[-1] - 1) * self.alpha / 100, 9)
        below, above = np.searchsorted(reached, [np.floor(position), np.ceil(position)], side="right")
        return float(below + (above - below) * (position % 1))


@dataclass(frozen=True)
class Optimal:
    """Optimal thresholding (Cardoso et al., Algorithm 3): the threshold that best separates a class.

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
        """Choose a class's threshold by Eq. 9, among the numbers of hits that occur.

        The terms of Eq. 10 share no threshold, so solving this for each class maximises their sum.

        Parameters
        ----------
        own : ndarray of shape (n_rams + 1,)
            How many of the class's rows have each number of hits, when each row is left out.
        others : ndarray of shape (n_rams + 1,)
            The same histogram for the rows outside the class.

        Returns
        -------
        float
            The fewest hits to accept. The lowest of equally good thresholds wins.

        Raises
        ------
        ValueError
            If there are no rows outside the class.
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
