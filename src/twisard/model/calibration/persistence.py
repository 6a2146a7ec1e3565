"""How long a known row's score stays like those of the rows before it.

The columns of a series may wander for hours while its scores hardly do, since a score is mostly noise about a
familiar state. Events depend on the scores, so those are measured.
"""

from typing import NamedTuple

import numpy as np
import scipy

_FEWEST_ROWS = 30
"""Fewer scores can't show a correlation."""
_LONGEST_LAG = 1 / 8
"""Of the rows' span. At longer lags, taking out the mean has taken out the correlation too."""
_SIGNIFICANCE = 4.0
"""In standard errors. Rows that are not known to be a series must show this much, so that a model of
independent rows doesn't depend on their order."""
_TIMES_AN_OCTAVE = 4
_LINEAR_PART = 0.816
"""Normal numbers with a correlation of r give surprises with one of about this times r, plus the rest times
the square of r."""


class Persistence(NamedTuple):
    """On a normal scale, scores that are ``lag`` rows apart correlate by ``share * exp(-lag / rows)``."""

    share: float = 0.0
    """The part of the scores' variance that moves slowly. The rest is new in each row."""
    rows: float = 1.0


def measure_persistence(
    scores: np.ndarray, classes: np.ndarray, places: np.ndarray, is_series: bool
) -> Persistence | None:
    """From held-out scores and the places at which their rows arrived, or -1. None if nothing shows."""
    order = np.argsort(places, kind="stable")[np.count_nonzero(places < 0) :]
    if (size := len(order)) < _FEWEST_ROWS or np.ptp(scores[order]) == 0:
        return None
    places, classes = places[order], classes[order]
    # Events come from the low scores, which the logarithm of a rank stresses.
    surprises = -np.log(scipy.stats.rankdata(scores[order]) / (size + 1))
    surprises -= (np.bincount(classes, surprises) / np.bincount(classes).clip(1))[classes]
    surprises /= max(surprises.std(), 1e-12)
    lags = 2 ** np.arange(max(int(_LONGEST_LAG * np.ptp(places)), 2).bit_length())
    edges = places.searchsorted(places[:, None] + lags)
    n_pairs = np.diff(edges).sum(axis=0)
    sums = surprises @ np.diff(np.append(0, surprises.cumsum())[edges])
    if not is_series and (sums.cumsum() <= _SIGNIFICANCE * np.sqrt(n_pairs.cumsum())).all():
        return None
    if not n_pairs.any():
        return None
    found, rest = (sums / n_pairs.clip(1)).clip(-0.5, 1), 1 - _LINEAR_PART
    correlations = (np.sqrt(_LINEAR_PART**2 + 4 * rest * found) - _LINEAR_PART) / (2 * rest)
    # The pairs of one octave share their rows, so no octave is surer than the number of rows allows.
    return _fitted(correlations, lags, np.minimum(n_pairs, size))


def _fitted(correlations: np.ndarray, lags: np.ndarray, weights: np.ndarray) -> Persistence:
    """The least-squares fit to the mean correlations from each of the ``lags`` up to the next."""
    times = 2.0 ** np.arange(-1, len(lags) - 1, 1 / _TIMES_AN_OCTAVE)[:, None]
    curves = -np.diff(np.exp(-lags / times)) / -np.expm1(-1 / times) / np.diff(lags)
    shares = (curves @ (weights * correlations) / np.maximum(curves**2 @ weights, 1e-300)).clip(0, 1)
    best = (np.square(shares[:, None] * curves - correlations) @ weights).argmin()
    return Persistence(round(float(shares[best]), 2), round(float(times[best, 0]), 2))
