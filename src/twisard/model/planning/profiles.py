"""Choosing the profiles from which gaps are filled."""

from dataclasses import replace

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN, Channels
from twisard.encoding.encoder import scaled_channels
from twisard.encoding.rounding import to_single
from twisard.encoding.scaler import Scaler
from twisard.model.clusters import cluster, squared_distances
from twisard.model.planning.scales import to_points
from twisard.model.recipe import Recipe
from twisard.table.means import means_by


def fit_profiles(
    sample: np.ndarray, classes: np.ndarray, channels: Channels, scaler: Scaler, recipe: Recipe
) -> Channels:
    """The channels, with profiles from rows in random order. A row that is filled from one looks real."""
    clipped = np.clip(channels.unfilled(sample), scaler.low, scaler.high)
    channels = channels.with_profiles(clipped, classes)
    scaled = to_points(scaled_channels(sample, channels, scaler), channels.shares)
    count = int(np.clip(len(scaled) // recipe.rows_per_profile, 1, recipe.most_profiles))
    channels = channels.with_profiles(clipped, _clusters(scaled, classes, count, recipe.most_profiles))
    profiles = _with_real_values(channels, sample, clipped, recipe)
    # Single precision halves the profiles in the file, and will do unless a range is tiny beside its values.
    return replace(channels, profiles=to_single(profiles, 1 / recipe.resolution**2 / scaler.beyond))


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
    profiles, ordered = channels.profiles.copy(), np.sort(sample, axis=0)
    n_values = 1 + np.count_nonzero(ordered[1:] > ordered[:-1], axis=0)
    coarse = (n_values > 1) & (n_values <= min(recipe.discrete_values, len(sample) // FEWEST_IN_MEAN))
    for column in np.flatnonzero(channels.categorical | coarse):
        found, firsts, counts = np.unique(sample[:, column], return_index=True, return_counts=True)
        own = np.flatnonzero(channels.columns[: len(channels.columns) - len(channels.flagged)] == column)
        common = values[firsts[(counts >= FEWEST_IN_MEAN) & (found == found)]][:, own]
        if len(common):
            profiles[:, own] = common[
                np.abs(profiles[:, None, own] / 2 - common / 2).sum(axis=2).argmin(axis=1)
            ]
    return profiles
