"""Choosing each column's scale, and the centroids from which its gaps are filled."""

from dataclasses import replace

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN, Channels
from twisard.encoding.encoder import scaled_channels
from twisard.encoding.rounding import to_single
from twisard.encoding.scaler import Scaler, usable_spans
from twisard.model.clusters import cluster, squared_distances
from twisard.model.recipe import Recipe
from twisard.table.means import means_by

_MARGIN = 0.25
"""In ranges: room for the few extremes that a range ignores."""


def fit_scaler(values: np.ndarray, n_numeric: int, recipe: Recipe) -> Scaler:
    """Fit to rows of channels with NaN for gaps, in [0, 1] already from ``n_numeric`` on."""
    ordered = np.sort(np.clip(values.astype(np.float64), -1e300, 1e300), axis=0)
    last, channels = np.count_nonzero(ordered == ordered, axis=0) - 1, np.arange(ordered.shape[1])
    unusual = np.count_nonzero(np.abs(ordered - ordered[last // 2, channels]) > 0, axis=0)
    trim = np.minimum((unusual + recipe.trimmed_one_in // 2) // recipe.trimmed_one_in, recipe.most_trimmed)
    trim += unusual // recipe.outlier_one_in
    ranks = np.array([0 * last, trim, last // 2, last - trim, last])
    least, low, median, high, most = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=0))
    rare = high - low < 1e-300
    low[rare], high[rare] = least[rare], most[rare]
    if len(values) < recipe.fewest_for_ranges and n_numeric >= recipe.many_columns:
        wider = np.maximum(2 * np.median((high - low)[:n_numeric]) - (high - low), 0) / 2
        low, high = low - wider, high + wider
    low[n_numeric:], median[n_numeric:], high[n_numeric:] = 0, 0.5, 1
    span = usable_spans(high - low)

    # From here on, distances are shares of the range.
    shares = (np.clip(ordered, low, high) - low) / span
    bulk = _spread(shares, (median - low) / span, 0.9)
    mean = np.nansum(shares, axis=0) / np.maximum(last + 1, 1)
    to_end = np.minimum(mean, 1 - mean)
    linear = recipe.skew_weight * to_end**2 / np.maximum(1 - 2 * to_end, 1e-3) + recipe.bulk_weight * bulk
    pivot = np.where(mean < 0.5, low, high)

    # A column that spans orders of magnitude is measured from its mode: the middle of its densest eighth.
    eighth = max(len(shares) // 8, 1) if len(shares) > 1 else 0
    widths = np.nan_to_num(shares[eighth:] - shares[: len(shares) - eighth], nan=2)
    mode = np.nan_to_num(shares[widths.argmin(axis=0) + eighth // 2, channels])
    core = _spread(shares, mode, 0.25)
    relaxation = np.clip(np.sqrt(recipe.tail_rows / len(shares)), 1, recipe.most_relaxation)
    heavy = (core < recipe.heavy_core * relaxation) & (bulk < recipe.heavy_bulk * np.sqrt(relaxation))
    heavy |= to_end > recipe.heavy_mean * bulk
    linear[heavy], pivot[heavy] = core[heavy], (low + mode * span)[heavy]
    linear[n_numeric:] = 1e3  # Categories and flags stay as they are.
    return Scaler.of(low, high, pivot, linear)


def winsorize(scaled: np.ndarray) -> np.ndarray:
    """Scaled rows, clipped just outside the range, so that wild values steer no choice."""
    return np.clip(scaled, -_MARGIN, 1 + _MARGIN)


def to_points(scaled: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Winsorized rows, in whose distances each channel counts by its share of a column."""
    return winsorize(scaled) * np.sqrt(shares, dtype=np.float32)


def winsorize_by_class(scaled: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The same, but a class learned later that lies outside the range is clipped around its own quartiles."""
    clipped = winsorize(scaled)
    for number in np.unique(classes[(clipped != scaled).any(axis=1)]):
        own = scaled[classes == number]
        low, high = np.quantile(own, [0.25, 0.75], axis=0, method="nearest")
        reach = np.where((low < 0) | (high > 1), _MARGIN + high - low, _MARGIN)
        clipped[classes == number] = np.clip(own, np.minimum(low, 0) - reach, np.maximum(high, 1) + reach)
    return clipped


def _spread(shares: np.ndarray, centre: np.ndarray, quantile: float) -> np.ndarray:
    """For each column, a quantile of the distance from ``centre`` among the values that differ from it."""
    distances = np.sort(np.nan_to_num(np.abs(shares - centre)), axis=0)
    beyond = (np.count_nonzero(distances, axis=0) * (1 - quantile)).astype(int)
    found = distances[-1 - beyond, np.arange(len(centre))]
    return np.where(found > 0, found, 1)


def fit_centroids(
    sample: np.ndarray, classes: np.ndarray, channels: Channels, scaler: Scaler, recipe: Recipe
) -> Channels:
    """The channels, with profiles from rows in random order. A row that is filled from one looks real."""
    clipped = np.clip(channels.unfilled(sample), scaler.low, scaler.high)
    channels = channels.with_centroids(clipped, classes)
    scaled = to_points(scaled_channels(sample, channels, scaler), channels.shares)
    count = int(np.clip(len(scaled) // recipe.rows_per_centroid, 1, recipe.most_centroids))
    channels = channels.with_centroids(clipped, _clusters(scaled, classes, count, recipe.most_centroids))
    centroids = _with_real_values(channels, sample, clipped, recipe)
    # Single precision halves the profiles in the file, and will do unless a range is tiny beside its values.
    return replace(channels, centroids=to_single(centroids, 1 / recipe.resolution**2 / scaler.beyond))


def _clusters(points: np.ndarray, classes: np.ndarray, count: int, most: int) -> np.ndarray:
    """About ``count`` clusters, within the classes if they are few: a mean of two classes is like neither."""
    _, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    if len(sizes) > most or np.median(sizes) < FEWEST_IN_MEAN:
        return cluster(points, count)
    clusters = np.zeros(len(points), np.int64)
    for number, size in enumerate(sizes):
        own = points[classes == number]
        first = np.unique(cluster(own, max(count * size // len(points), 1)), return_inverse=True)[1]
        second = squared_distances(own, means_by(own, first).astype(own.dtype)).argmin(axis=1)
        clusters[classes == number] = clusters.max() + 1 + second
    return clusters


def _with_real_values(
    channels: Channels, sample: np.ndarray, values: np.ndarray, recipe: Recipe
) -> np.ndarray:
    """The profiles, with the nearest common value in place of each mean of categories or of a few levels."""
    centroids, ordered = channels.centroids.copy(), np.sort(sample, axis=0)
    n_values = 1 + np.count_nonzero(ordered[1:] > ordered[:-1], axis=0)
    coarse = (n_values > 1) & (n_values <= min(recipe.discrete_values, len(sample) // FEWEST_IN_MEAN))
    for column in np.flatnonzero(channels.categorical | coarse):
        found, firsts, counts = np.unique(sample[:, column], return_index=True, return_counts=True)
        own = np.flatnonzero(channels.columns[: len(channels.columns) - len(channels.flagged)] == column)
        common = values[firsts[(counts >= FEWEST_IN_MEAN) & (found == found)]][:, own]
        if len(common):
            centroids[:, own] = common[
                np.abs(centroids[:, None, own] / 2 - common / 2).sum(axis=2).argmin(axis=1)
            ]
    return centroids
