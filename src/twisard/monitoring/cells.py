"""Which cells of a row are unusual for its nearest class, by the summaries in the model file."""

import numpy as np

from twisard.explanation.summaries import RARE, Summaries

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
