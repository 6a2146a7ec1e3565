"""Dependence in time: rows that arrived close together are more alike than others of their class.

Lags are taken in octaves: 1, 2 to 3, 4 to 7 and so on. That finds a series whose rows are dealt out among
other machines' rows as well.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from twisard.model.clusters import squared_distances
from twisard.model.recipe import Recipe

_FEWEST_ROWS = 8
"""Fewer rows can't show which of them are close in time."""
_MUCH_NEARER = 0.78
"""Rows are a series if their squared distance at some short lag is under this share of the usual, or enough
of them have their nearest row there. Sentences that one person wrote in a row stay above it."""
_TRACE = 0.1
"""A series lasts as long as this share of rows, beyond chance, still have their nearest row at the lag."""
_NEAR_SHARE = 0.35
"""An octave that holds more of the rows still in play is no longer near in time."""
_OCTAVES_COMPARED = 3
"""An octave, and those that it is compared with."""
_SHORT_SHARE = 1 / 32
"""Dependence must first show before this share of the rows lies nearer in time."""
_NEARER_BY_CHANCE = 0.62
"""How often the mean of a few squared distances is under that of more, as they are skewed."""
_SORTED_SHARE = 0.95
"""A column with so many of its steps in one direction is what the rows are ordered by."""


def autocorrelation_length(
    points: np.ndarray, places: np.ndarray, classes: list[np.ndarray], recipe: Recipe
) -> int:
    """For how many places a row stays like the rows after it, or 0. Rows are in random order."""
    lags = 2 ** np.arange(int(max(places.max(initial=0), 1)).bit_length() + 1)
    measured = [
        _by_octave(_without_trend(points[rows]), places[rows], np.flatnonzero(rows < recipe.n_probes), lags)
        for members in classes
        for rows in _stretches(points, members[np.argsort(places[members])][np.sum(places[members] < 0) :])
        if len(rows) >= _FEWEST_ROWS and rows.min() < recipe.n_probes
    ]
    if not measured:
        return 0
    counts, least, totals = (np.concatenate(parts) for parts in zip(*measured, strict=True))
    length, matters = 0, False
    for octave in range(counts.shape[1] - 1):
        # Nearer lags are left out, as they would be in calibration, and much further ones have no say.
        around = slice(octave, octave + _OCTAVES_COMPARED)
        rest = counts[:, around].sum(axis=1)
        tried = (counts[:, octave] > 0) & (counts[:, octave] <= _NEAR_SHARE * rest)
        if tried.sum() < _FEWEST_ROWS:
            continue
        # A table of a few long parts, such as classes, is no series: new rows will be of those parts too.
        passed = counts[:, :octave].sum()
        if length < lags[octave] and passed > _SHORT_SHARE * counts.sum():
            break
        share, ratio, is_sure = _likeness(
            counts[tried, around], least[tried, around], totals[tried, around], recipe
        )
        if is_sure:
            length = int(lags[octave + 1])
            # Many machines' rows may take turns, but a file that is sorted by a serial number looks alike.
            needed = recipe.dependent_share * (1 if octave < _OCTAVES_COMPARED else 2)
            matters |= share >= needed or ratio < _MUCH_NEARER
    return length * matters


def _likeness(
    counts: np.ndarray, least: np.ndarray, totals: np.ndarray, recipe: Recipe
) -> tuple[float, float, bool]:
    """How much nearer the probes are to the rows in the first of some octaves than to those in the others.

    Gives the share of probes, beyond chance, whose nearest row is there; the ratio of mean squared distances;
    and whether either is surely more than a trace.
    """
    doubt = recipe.significance**2  # Two probes may be each other's nearest, and count twice.
    chance = np.sum(counts[:, 0] / counts.sum(axis=1))
    nearest = np.count_nonzero(least[:, 0] < least[:, 1:].min(axis=1))
    share = float(nearest - chance) / len(counts)
    by_nearest = share >= _TRACE and scipy.stats.poisson.sf(nearest - 1, chance) < doubt
    # In few columns, one of many distant rows is often the nearest. The mean distance still tells.
    near, far = totals[:, 0] / counts[:, 0], totals[:, 1:].sum(axis=1) / counts[:, 1:].sum(axis=1)
    ratio = float(near.sum() / max(far.sum(), 1e-30))
    by_chance = scipy.stats.binom.sf(np.count_nonzero(near < far) - 1, len(near), _NEARER_BY_CHANCE)
    return share, ratio, bool(by_nearest or (ratio < _MUCH_NEARER and by_chance < doubt))


def _stretches(points: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Rows in order, cut where a column that they are grouped by takes its next value."""
    if len(rows) < 2 * _FEWEST_ROWS:
        yield rows
        return
    values = points[rows]
    changes = values[1:] != values[:-1]
    n_changes = changes.sum(axis=0)
    for column in np.flatnonzero((n_changes > 0) & (n_changes < len(rows) / _FEWEST_ROWS)):
        cuts = np.flatnonzero(changes[:, column]) + 1
        if len(np.unique(values[np.append(0, cuts), column])) > len(cuts):
            for part in np.split(rows, cuts):
                yield from _stretches(points, part)
            return
    yield rows


def _without_trend(points: np.ndarray) -> np.ndarray:
    """Rows in order, less what follows from a column that they are sorted by."""
    steps = np.diff(points, axis=0)
    up, down = np.count_nonzero(steps > 0, axis=0), np.count_nonzero(steps < 0, axis=0)
    is_key = (np.maximum(up, down) >= _SORTED_SHARE * (up + down)) & (up + down >= len(points) / _FEWEST_ROWS)
    points = points - points.mean(axis=0)
    if not is_key.any():
        return points
    key, rank = points[:, is_key.argmax()], np.linspace(-1, 1, len(points), dtype=np.float32)
    terms = np.column_stack([rank**0, rank, key, key**2, key**3][: max(len(points) // _FEWEST_ROWS, 2)])
    rest = points[:, ~is_key]
    return rest - terms @ np.linalg.lstsq(terms, rest)[0]


def _by_octave(
    points: np.ndarray, places: np.ndarray, probes: np.ndarray, lags: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each probe and octave: how many rows lie there, and their least and total squared distance."""
    squared = np.append(squared_distances(points[probes], points), np.float32(0))
    edges = places.searchsorted(places[probes, None] + np.append(1 - lags[::-1], lags))
    counts = np.diff(edges, append=edges[:, -1:])
    starts = (edges + len(points) * np.arange(len(probes))[:, None]).ravel()
    least = np.where(counts > 0, np.minimum.reduceat(squared, starts).reshape(counts.shape), np.inf)
    totals = np.where(counts > 0, np.add.reduceat(squared, starts).reshape(counts.shape), 0)
    before, after = slice(len(lags) - 2, None, -1), slice(len(lags), -1)
    return (
        counts[:, before] + counts[:, after],
        np.minimum(least[:, before], least[:, after]),
        totals[:, before] + totals[:, after],
    )
