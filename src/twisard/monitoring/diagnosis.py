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
"""The significance level of the binomial tests for whether the known classes have moved."""
_MIN_FAMILIAR = 100
"""The fewest familiar rows for the verdict "new class". Fewer could hide a shift of the known rows."""
_BAND_SHARE_KEPT, _CLASS_SHARE_KEPT = 0.9, 0.25
"""The known classes have moved if the most familiar band keeps less than 90% of its usual share, or some
class less than 25% of its own.
"""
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
    classes: np.ndarray
    """(classes,): the familiar rows that are nearest to each class."""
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
    masses = known.weights[known.classes] * known.repeats * known.pooled * (bands >= 2)
    if not n_familiar or not len(reference.scores):
        return UNCLEAR
    found = np.append(tallies.classes, tallies.bands[3])
    usual = np.append(
        _CLASS_SHARE_KEPT * np.bincount(known.nearest, masses, len(tallies.classes)),
        _BAND_SHARE_KEPT * masses[bands == 3].sum(),
    )
    # The classes' tests share one significance level (Bonferroni), and the band's test has its own.
    significances = np.append(
        np.full(len(tallies.classes), _SIGNIFICANCE / len(tallies.classes)), _SIGNIFICANCE
    )
    if (bdtr(found, n_familiar, usual / masses.sum()) < significances).any():
        return MOVED
    kept_up = tallies.bands[3] >= n_familiar * usual[-1] / masses.sum()
    return NEW_CLASS if n_familiar >= _MIN_FAMILIAR and kept_up else UNCLEAR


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
