"""What the rows since a drift began tell of its cause. These are rules of thumb, with no promise."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from twisard.explanation.summaries import RARE, Summaries
from twisard.model.p_values import KnownScores

_MARGIN = 0.25
"""Of the range of nine rows in ten, added at each end: 1.4% of a normal distribution lies further out."""
_SELDOM = 0.02
"""A category, or a gap, is about as unusual if under this share of the class has it."""


def unusual_cells(
    block: np.ndarray, nearest: np.ndarray, summaries: Summaries, categorical: np.ndarray
) -> np.ndarray:
    """(rows, columns), bool."""
    unusual, gaps = np.zeros(block.shape, bool), np.isnan(block)
    for number in np.unique(nearest).tolist():
        rows = np.flatnonzero(nearest == number)
        (low, high), values = summaries.ranges[number], block[rows][:, ~categorical]
        margin = _MARGIN * (high - low)
        unusual[np.ix_(rows, ~categorical)] = ~((low - margin <= values) & (values <= high + margin))
        for symbol, column in enumerate(np.flatnonzero(categorical)):
            codes, counts = summaries.tally(number, symbol)
            common = codes[counts >= _SELDOM * counts.sum()]
            # Where rare categories are common, as with user names, one more is no surprise.
            unusual[rows, column] = ~np.isin(block[rows, column], common) & (RARE not in common)
    return np.where(gaps, summaries.empty[nearest] < _SELDOM, unusual)


BANDS = (0.05, 0.2, 0.6)
"""P-values up to the first are *strange*. Above the second they are *familiar*, in two equal bands."""
NEW_CLASS, MOVED, UNCLEAR = "new class", "known classes moved", "unclear"

_DOUBT = 0.01
"""A count is taken for a sign if chance would give it less often than this."""
_FEWEST_FAMILIAR = 100
"""Fewer could hide a shift of the known rows."""
_LEAST_TILT, _MOST_LEFT = 0.9, 0.25
"""The most familiar band must lose a tenth of its share, or a class all but a quarter, to have moved."""
_LEAST_BLAME, _NEAR_THE_TOP = 0.2, 0.5
"""A column is named if it is unusual in this share of the strange rows, and half as often as any other."""


class Tallies(NamedTuple):
    """Counts of the rows since some start. In a monitor, each array has a line for each bet."""

    bands: np.ndarray
    """(4,): the rows in each band of p-values."""
    classes: np.ndarray
    """(classes,): the familiar rows that are nearest to each class."""
    columns: np.ndarray
    """(input columns,): the strange rows in which each is unusual."""


def moved_columns(tallies: Tallies, names: list[str]) -> dict[str, float]:
    """The columns most often unusual in the strange rows, with that share, highest first."""
    shares = tallies.columns / max(tallies.bands[0], 1)
    least = max(_LEAST_BLAME, _NEAR_THE_TOP * shares.max())
    return {names[at]: float(shares[at]) for at in np.argsort(-shares, kind="stable") if shares[at] >= least}


def cause(tallies: Tallies, known: KnownScores) -> str:
    """A new class adds strange rows and leaves the others as they were. Movement changes those too."""
    reference, n_familiar = known.reference, int(tallies.bands[2:].sum())
    bands = np.searchsorted(BANDS, known.p_values(known.scores))
    masses = known.weights[known.classes] * known.repeats * known.pooled * (bands >= 2)
    if not n_familiar or not len(reference.scores):
        return UNCLEAR
    found = np.append(tallies.classes, tallies.bands[3])
    usual = np.append(
        _MOST_LEFT * np.bincount(known.nearest, masses, len(tallies.classes)),
        _LEAST_TILT * masses[bands == 3].sum(),
    )
    # The classes share one doubt between them, and the band has its own.
    doubts = np.append(np.full(len(tallies.classes), _DOUBT / len(tallies.classes)), _DOUBT)
    if (bdtr(found, n_familiar, usual / masses.sum()) < doubts).any():
        return MOVED
    kept_up = tallies.bands[3] >= n_familiar * usual[-1] / masses.sum()
    return NEW_CLASS if n_familiar >= _FEWEST_FAMILIAR and kept_up else UNCLEAR
