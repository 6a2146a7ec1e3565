"""Dependence in time: rows that arrived close together are more alike than others of their class.

Lags are taken in octaves: 1, 2 to 3, 4 to 7 and so on. That finds a series whose rows are dealt out among
other machines' rows as well.
"""

from collections.abc import Iterator

import numpy as np
from scipy.stats import norm, poisson

from twisard.model.clusters import squared_distances
from twisard.model.recipe import Recipe

_FEWEST_ROWS = 8
"""Fewer rows can't show which of them are close in time."""
_NEAR_SHARE = 0.35
"""An octave that holds more of the rows still in play is no longer near in time."""
_SORTED_SHARE = 0.95
"""A column with so many of its steps in one direction is what the rows are ordered by."""


def find_reach(points: np.ndarray, places: np.ndarray, classes: list[np.ndarray], recipe: Recipe) -> int:
    """For how many places a row stays like the rows after it, or 0. Rows are in random order."""
    lags = 2 ** np.arange(int(max(places.max(initial=0), 1)).bit_length() + 1)
    measured = [
        _by_octave(_without_trend(points[rows]), places[rows], np.flatnonzero(rows < recipe.kin_probes), lags)
        for members in classes
        for rows in _stretches(points, members[np.argsort(places[members])][np.sum(places[members] < 0) :])
        if len(rows) >= _FEWEST_ROWS and rows.min() < recipe.kin_probes
    ]
    if not measured:
        return 0
    counts, least, totals = (np.concatenate(parts) for parts in zip(*measured, strict=True))
    reach = 0
    for octave in range(counts.shape[1] - 1):
        # Nearer lags are left out, as they would be in calibration.
        rest = counts[:, octave:].sum(axis=1)
        tried = (counts[:, octave] > 0) & (counts[:, octave] <= _NEAR_SHARE * rest)
        if tried.sum() < _FEWEST_ROWS:
            continue
        chance = np.sum(counts[tried, octave] / rest[tried])
        nearest = np.count_nonzero(least[tried, octave] < least[tried, octave + 1 :].min(axis=1))
        alike = nearest - chance >= recipe.series_share * tried.sum()
        alike &= poisson.sf(nearest - 1, chance) < recipe.kin_doubt**2  # Each pair may be counted twice.
        # In few columns some distant row is always nearest, but the mean distance still tells.
        usual = totals[tried, octave:].sum(axis=1) / rest[tried] + 1e-30
        ratios = totals[tried, octave] / counts[tried, octave] / usual
        margin = norm.isf(recipe.kin_doubt**2) * max(ratios.std(), ratios.mean()) / np.sqrt(len(ratios))
        if alike or ratios.mean() < min(recipe.series_ratio, 1 - margin):
            reach = int(lags[octave + 1])
    return reach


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
