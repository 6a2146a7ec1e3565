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
from twisard.native.jit import kernel

_LEVELS = (0.002, 0.01, 0.05, 0.2, 0.5)
"""The p-value levels. Low ones detect a few very unfamiliar rows, and high ones a slight shift in all rows.
"""
_ODDS_RATIOS = (1.5, 3.0, 10.0, 100.0)
"""The sizes of drift that are bet on. A small one finds slight drift in the end, and a large one finds gross
drift within a few rows.
"""
_USUAL_ROWS = 10
"""A class's share of low p-values is drawn toward that of all classes, by the weight of so many rows."""
_HORIZON = 1000
"""Half of the prior weight is on drift that begins within this many rows. The extra evidence that a later
start needs grows with the logarithm of its row number.
"""


class Bets(NamedTuple):
    """The bets, one for each pair of a level and an odds ratio.

    Some classes have more low p-values than others, and a stream may bring its classes in any mix or order.
    So each row is held to a bound of its own on the share of known rows at or below a level.
    """

    levels: np.ndarray
    odds_ratios: np.ndarray
    by_nearest: np.ndarray
    """(classes, bets): the bound for a row that is nearest to the class."""
    in_a_run: np.ndarray
    """(classes + 1, bets): the bound after two rows of the class, which allows for how few rows showed its
    share. The last is 0, for a row that follows no such run."""
    stride: int
    """A series counts as so many interleaved streams of independent rows."""
    goal: float
    """The logarithm of the mean wealth that raises the alarm."""

    @classmethod
    def against(cls, known: KnownScores, chance: float) -> "Bets":
        """Make the bets for these calibration scores and this chance of a false alarm."""
        shares, size, n_classes = known.reference.shares, known.n_effective + 1, len(known.weights)
        levels = np.unique(shares[np.maximum(shares.searchsorted(_LEVELS, "right") - 1, 0)])
        by_nearest = bounds = betainccinv(levels * size, (1 - levels) * size, chance / 2 / len(levels))[None]
        in_a_run = np.zeros((n_classes + 1, len(levels)))
        if n_classes > 1:
            low, counts = known.p_values(known.scores)[:, None] <= levels, known.repeats * known.stride
            counts = counts * min(size / counts[known.pooled].sum(), 1)

            def tally(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                """Each class's rows at or below each level, and above, with a few usual rows added."""
                below = np.column_stack([np.bincount(classes, counts * each, n_classes) for each in low.T])
                above = np.bincount(classes, counts, n_classes)[:, None] - below
                return below + _USUAL_ROWS * levels, above + _USUAL_ROWS * (1 - levels)

            below, above = tally(known.nearest)
            by_nearest = np.minimum(bounds + np.maximum(below / (below + above) - levels, 0), 1)
            below, above = tally(known.classes)
            in_a_run[:-1] = betainccinv(below + 1, above, chance / 2 / len(levels))
        by_nearest, in_a_run = (np.repeat(each, len(_ODDS_RATIOS), axis=1) for each in (by_nearest, in_a_run))
        return cls(
            np.repeat(levels, len(_ODDS_RATIOS)),
            np.tile(_ODDS_RATIOS, len(levels)),
            by_nearest,
            in_a_run,
            max(known.autocorrelation_length, 1),
            float(np.log(2 / chance)),
        )

    def gains(self, p_values: np.ndarray, nearest: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Each bet's log-likelihood ratio on each row, of shape (rows, bets).

        ``before`` has the nearest classes of the two rows before these, or -1.
        """
        earlier = np.append(before, nearest)
        runs = np.where(earlier[:-2] == earlier[1:-1], earlier[:-2], -1)
        bounds = np.maximum(self.by_nearest[nearest], self.in_a_run[runs])
        steps = (p_values[:, None] <= self.levels) * np.log(self.odds_ratios) - np.log1p(
            bounds * (self.odds_ratios - 1)
        )
        # Dividing the logarithm takes the geometric mean of the streams' wealths, which is at most their
        # mean.
        return np.asarray(steps / self.stride)


def start_penalty(n_before: int, n_rows: int) -> np.ndarray:
    """Minus the logarithm of the prior weight of a drift that starts at each of some rows."""
    places = _HORIZON + n_before + np.arange(float(n_rows))
    return np.asarray(-np.log(_HORIZON / (places * (places + 1))))


def log_wealth(before: np.ndarray, gains: np.ndarray, n_before: int) -> np.ndarray:
    """The logarithm of each bet's wealth after each row, of shape (rows, bets).

    Each row applies ``wealth = (wealth + the row's weight) * likelihood ratio``.
    """
    wealth = np.vstack([before, gains])
    _compound(wealth, -start_penalty(n_before, len(gains)))
    return wealth[1:]


@kernel
def _compound(wealth: np.ndarray, stakes: np.ndarray) -> None:
    """Turn each row's gains into its wealth, in turn, so that the bits don't depend on the batches."""
    for row in range(len(stakes)):
        for bet in range(wealth.shape[1]):
            wealth[row + 1, bet] += np.logaddexp(wealth[row, bet], stakes[row])


def likeliest_starts(lead: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate where drift began, by Page's CUSUM.

    Returns, for each bet, the row from which it has gained most, or -1 if that was before these rows, and the
    gain since then. ``lead`` is the gain that the last call returned.
    """
    lows = np.vstack([-lead, gains.cumsum(axis=0)])
    starts = lows.argmin(axis=0)
    return np.where(starts > 0, starts, -1), lows[-1] - lows.min(axis=0)
