"""A test for drift that may be looked at after every row, for ever.

A bet says: from some row on, p-values at or below a level are commoner than known rows allow. Its wealth is
the likelihood ratio of that, summed over the rows at which it might have begun, with weights that add up to
1. Without drift the bets' mean wealth is at most a supermartingale that starts at 1, and by Ville's
inequality it ever reaches ``1 / chance`` with a probability of at most ``chance``.

What known rows allow is uncertain too: the share of them below the r-th of n calibration scores is at most
Beta(r, n + 1 - r). Half of the chance of a false alarm is spent on upper bounds for those shares.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainccinv

from twisard.model.p_values import KnownScores

_LEVELS = (0.002, 0.01, 0.05, 0.2, 0.5)
"""The low ones notice a few very strange rows, and the high ones a slight shift in all."""
_ODDS_RATIOS = (1.5, 3.0, 10.0, 100.0)
"""A small one finds slight drift in the end, and a large one finds gross drift within a few rows."""
_HORIZON = 1000
"""Half of the weight is on drift that begins within so many rows. A later start costs its logarithm."""


class Bets(NamedTuple):
    """Each array has one element for each bet."""

    levels: np.ndarray
    won: np.ndarray
    lost: np.ndarray
    """The log-likelihood ratio of a p-value at most the level, and of one above it."""
    goal: float
    """The logarithm of the mean wealth that raises the alarm."""

    @classmethod
    def against(cls, known: KnownScores, chance: float) -> "Bets":
        shares, size = known.reference.shares, known.n_effective + 1
        levels = np.unique(shares[np.maximum(shares.searchsorted(_LEVELS, "right") - 1, 0)])
        bounds = betainccinv(levels * size, (1 - levels) * size, chance / 2 / len(levels))
        ratios = np.tile(_ODDS_RATIOS, len(levels))
        lost = -np.log1p(np.repeat(bounds, len(_ODDS_RATIOS)) * (ratios - 1))
        # A series is so many streams of independent rows, interleaved. Dividing the logarithm takes the
        # geometric mean of their wealths, which is at most their mean.
        stride = max(known.autocorrelation_length, 1)
        won = (np.log(ratios) + lost) / stride
        return cls(np.repeat(levels, len(_ODDS_RATIOS)), won, lost / stride, float(np.log(2 / chance)))

    def gains(self, p_values: np.ndarray) -> np.ndarray:
        """(rows + 1, bets): each bet's log-likelihood ratio before the first row and after each."""
        steps = np.where(p_values[:, None] <= self.levels, self.won, self.lost)
        return np.vstack([np.zeros(len(self.levels)), steps.cumsum(axis=0)])


def log_wealth(before: np.ndarray, gains: np.ndarray, n_before: int) -> np.ndarray:
    """(rows, bets): after each row, from ``wealth = (wealth + the row's weight) * likelihood ratio``."""
    places = _HORIZON + n_before + np.arange(len(gains) - 1.0)
    stakes = np.log(_HORIZON / (places * (places + 1)))[:, None] - gains[:-1]
    return np.logaddexp.accumulate(np.vstack([before, stakes]))[1:] + gains[1:]


def likeliest_starts(lead: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Page's CUSUM: the row from which each bet has gained most, or -1 for an earlier one, and that gain.

    ``lead`` is the gain that the last call gave.
    """
    lows = np.vstack([-lead, gains[1:]])
    starts = lows.argmin(axis=0)
    return np.where(starts > 0, starts, -1), gains[-1] - lows.min(axis=0)
