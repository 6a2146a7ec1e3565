"""A sequential test for drift, which stays valid however often and however long it is checked.

The test is a mixture of bets. Each bet is the hypothesis that, from some row on, p-values at or below a level
are commoner than in known rows. Its wealth is the likelihood ratio of that hypothesis, summed over all
possible starting rows with weights that add up to 1. Without drift the bets' mean wealth is at most a
supermartingale that starts at 1, so by Ville's inequality the probability that it ever reaches ``1 / chance``
is at most ``chance``.

The share of known rows below a level is uncertain too: below the r-th of n calibration scores, it is at most
Beta(r, n + 1 - r). Half of the chance of a false alarm is spent on upper bounds for those shares.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainccinv

from twisard.model.calibration.p_values import KnownScores

_LEVELS = (0.002, 0.01, 0.05, 0.2, 0.5)
"""The p-value levels. Low ones detect a few very unfamiliar rows, and high ones a slight shift in all rows.
"""
_ODDS_RATIOS = (1.5, 3.0, 10.0, 100.0)
"""The sizes of drift that are bet on. A small one finds slight drift in the end, and a large one finds gross
drift within a few rows.
"""
_HORIZON = 1000
"""Half of the prior weight is on drift that begins within this many rows. The extra evidence that a later
start needs grows with the logarithm of its row number.
"""


class Bets(NamedTuple):
    """The bets, one for each pair of a level and an odds ratio. Each array has one element for each bet."""

    levels: np.ndarray
    won: np.ndarray
    lost: np.ndarray
    """``won`` is the log-likelihood ratio of a p-value at most the level, and ``lost`` of one above it."""
    goal: float
    """The logarithm of the mean wealth that raises the alarm."""

    @classmethod
    def against(cls, known: KnownScores, chance: float) -> "Bets":
        """Make the bets for these calibration scores and this chance of a false alarm."""
        shares, size = known.reference.shares, known.n_effective + 1
        levels = np.unique(shares[np.maximum(shares.searchsorted(_LEVELS, "right") - 1, 0)])
        bounds = betainccinv(levels * size, (1 - levels) * size, chance / 2 / len(levels))
        ratios = np.tile(_ODDS_RATIOS, len(levels))
        lost = -np.log1p(np.repeat(bounds, len(_ODDS_RATIOS)) * (ratios - 1))
        # A time series is treated as `stride` interleaved streams of independent rows. Dividing the logarithm
        # takes the geometric mean of their wealths, which is at most their arithmetic mean.
        stride = max(known.autocorrelation_length, 1)
        won = (np.log(ratios) + lost) / stride
        return cls(np.repeat(levels, len(_ODDS_RATIOS)), won, lost / stride, float(np.log(2 / chance)))

    def gains(self, p_values: np.ndarray) -> np.ndarray:
        """Each bet's cumulative log-likelihood ratio, from 0 before the first row: shape (rows + 1, bets)."""
        steps = np.where(p_values[:, None] <= self.levels, self.won, self.lost)
        return np.vstack([np.zeros(len(self.levels)), steps.cumsum(axis=0)])


def log_wealth(before: np.ndarray, gains: np.ndarray, n_before: int) -> np.ndarray:
    """The logarithm of each bet's wealth after each row, of shape (rows, bets).

    Each row applies ``wealth = (wealth + the row's weight) * likelihood ratio``.
    """
    places = _HORIZON + n_before + np.arange(len(gains) - 1.0)
    stakes = np.log(_HORIZON / (places * (places + 1)))[:, None] - gains[:-1]
    return np.logaddexp.accumulate(np.vstack([before, stakes]))[1:] + gains[1:]


def likeliest_starts(lead: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate where drift began, by Page's CUSUM.

    Returns, for each bet, the row from which it has gained most, or -1 if that was before these rows, and the
    gain since then. ``lead`` is the gain that the last call returned.
    """
    lows = np.vstack([-lead, gains[1:]])
    starts = lows.argmin(axis=0)
    return np.where(starts > 0, starts, -1), gains[-1] - lows.min(axis=0)
