"""Diagnosing a drift from the rows since it began. These are heuristics, with no statistical guarantee."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from twisard.explanation.summaries import RARE, Summaries
from twisard.model.calibration.p_values import KnownScores

BANDS = (0.05, 0.2, 0.6)
"""The edges of four bands of p-values. Rows up to the first edge are *unfamiliar*. Rows above the second are
*familiar*, and the third edge splits those into two equal bands.
"""
NEW_CLASS, MOVED, UNCLEAR = "new class", "known classes moved", "unclear"
_SIGNIFICANCE = 0.01
"""The significance level of the binomial test for whether the known classes have moved."""
_MIN_FAMILIAR = 100
"""The fewest familiar rows for the verdict "new class". Fewer could hide a shift of the known rows."""
_BAND_SHARE_KEPT = 0.9
"""The known classes have moved if the most familiar band keeps less than this share of its usual share."""
_MIX_CHANGE = 0.1
"""The mix of classes has changed if this share of the rows, beyond chance, is in other classes than usual."""
_MIN_UNUSUAL_SHARE, _MIN_SHARE_OF_TOP = 0.2, 0.5
"""A column is named if it is unusual in at least this share of the unfamiliar rows, and at least half as
often as the top column.
"""

_MARGIN = 0.25
"""A number is unusual if it is outside its class's central 90% range by this fraction of that range. Of a
normal distribution, 1.4% lies that far out.
"""
_RARE_SHARE = 0.02
"""A category or a missing value is unusual if less than this share of the class has it."""


class Tallies(NamedTuple):
    """Counts of the rows since some start. In a monitor's state, each array has a first axis for the bets."""

    bands: np.ndarray
    """(4,): the rows in each band of p-values."""
    columns: np.ndarray
    """(input columns,): the unfamiliar rows in which each is unusual."""


def moved_columns(tallies: Tallies, names: list[str]) -> dict[str, float]:
    """The columns most often unusual in the unfamiliar rows, with that share, highest first."""
    shares = tallies.columns / max(tallies.bands[0], 1)
    least = max(_MIN_UNUSUAL_SHARE, _MIN_SHARE_OF_TOP * shares.max())
    return {names[at]: float(shares[at]) for at in np.argsort(-shares, kind="stable") if shares[at] >= least}


def cause(tallies: Tallies, known: KnownScores) -> str:
    """Tell a new class from a shift of the known classes.

    A new class adds unfamiliar rows and leaves the familiar ones as they were. A shift changes those too.
    """
    reference, n_familiar = known.reference, int(tallies.bands[2:].sum())
    bands = np.searchsorted(BANDS, known.p_values(known.scores))
    masses = known.masses * (bands >= 2)
    if not n_familiar or not len(reference.scores):
        return UNCLEAR
    usual = _BAND_SHARE_KEPT * masses[bands == 3].sum() / masses.sum()
    if bdtr(tallies.bands[3], n_familiar, usual) < _SIGNIFICANCE:
        return MOVED
    return NEW_CLASS if n_familiar >= _MIN_FAMILIAR and tallies.bands[3] >= n_familiar * usual else UNCLEAR


def usual_mix(known: KnownScores) -> np.ndarray:
    """The share of the known rows that is nearest to each class."""
    masses = np.bincount(
        known.nearest, known.masses * (known.p_values(known.scores) > BANDS[0]), len(known.weights)
    )
    return np.asarray(masses / max(masses.sum(), 1e-300))


def has_changed_mix(class_rows: np.ndarray, known: KnownScores) -> bool:
    """Whether a clear share of the accepted rows would have to change class to give the usual mix."""
    if not (n_rows := class_rows.sum()):
        return False
    usual, spread = usual_mix(known), max(known.autocorrelation_length, 1) / n_rows + 1 / known.n_effective
    # Each share scatters as a binomial one, and the mean size of a normal error is 0.8 of its deviation.
    by_chance = 0.4 * np.sqrt(usual * (1 - usual) * spread).sum() + np.sqrt(spread)
    return bool(np.abs(class_rows / n_rows - usual).sum() / 2 > _MIX_CHANGE + by_chance)


def unusual_cells(
    block: np.ndarray, nearest: np.ndarray, summaries: Summaries, categorical: np.ndarray
) -> np.ndarray:
    """Mark the cells that are unusual for their row's nearest class, in an array of the block's shape."""
    unusual, gaps = np.zeros(block.shape, bool), np.isnan(block)
    for number in np.unique(nearest).tolist():
        rows = np.flatnonzero(nearest == number)
        (low, high), values = summaries.ranges[number], block[rows][:, ~categorical]
        margin = _MARGIN * (high - low)
        unusual[np.ix_(rows, ~categorical)] = ~((low - margin <= values) & (values <= high + margin))
        for symbol, column in enumerate(np.flatnonzero(categorical)):
            codes, counts = summaries.tally(number, symbol)
            common = codes[counts >= _RARE_SHARE * counts.sum()]
            # Where rare categories are common, as with user names, one more is no surprise.
            unusual[rows, column] = ~np.isin(block[rows, column], common) & (RARE not in common)
    return np.where(gaps, summaries.empty[nearest] < _RARE_SHARE, unusual)
