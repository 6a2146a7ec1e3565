"""How much each column says about the class."""

import numpy as np

from twisard.encoding.channels import CATEGORY_CHANNELS, Channels
from twisard.model.planning.directions import neighbours
from twisard.model.recipe import Recipe
from twisard.table.means import means_by


def variances(scaled: np.ndarray, classes: np.ndarray, channels: Channels) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's variance overall and within classes. The channels of a category share theirs.

    Both are unbiased, so they differ only by chance in a column that means nothing.
    """
    spare = len(scaled) - len(np.unique(classes))
    total = np.square(scaled - scaled.mean(axis=0)).sum(axis=0) / max(len(scaled) - 1, 1)
    deviations = scaled - means_by(scaled, classes).astype(np.float32)[classes]
    within = np.square(deviations).sum(axis=0) / spare if spare else total
    return _pooled(total, channels), _pooled(within, channels)


def category_weights(
    scaled: np.ndarray, classes: np.ndarray, channels: Channels, recipe: Recipe
) -> np.ndarray:
    """A weight for each channel: 1, or less for a category that neither class nor other columns foretell.

    Any change of category is as large as a number's whole range, so a few idle ones would drown the rest.
    With one class, or one row a class, nothing tells which are idle.
    """
    if len(np.unique(classes)) in (1, len(classes)) or not channels.categorical.any():
        return np.ones(scaled.shape[1])
    # A channel is uniform on [0, 1), so twelve times its variance is the chance that two rows differ.
    total, within = (12 * variance for variance in variances(scaled, classes, channels))

    def weigh(foretold: np.ndarray) -> np.ndarray:
        signal = recipe.category_signal * np.maximum(foretold, 0)
        return np.minimum((signal + recipe.quiet_category) / (within + recipe.quiet_category), 1)

    weights = np.where(channels.of_category, weigh(total - within), 1)
    doubtful = weights < 1
    if doubtful.all() or not doubtful.any():
        return np.ones(len(weights))
    others = scaled[:, ~doubtful] * np.sqrt(channels.shares[~doubtful], dtype=np.float32)
    rows, partners = neighbours(others, classes, recipe)
    if not len(rows):
        return weights
    nearby = 6 * _pooled(np.square(scaled[rows] - scaled[partners]).mean(axis=0), channels)
    chance = np.sqrt(within / len(rows))  # About twice the standard error of ``nearby``.
    return np.maximum(weights, weigh(total - nearby - chance))


def _pooled(values: np.ndarray, channels: Channels) -> np.ndarray:
    pooled, parts = values.astype(np.float64), channels.of_category
    pooled[parts] = pooled[parts].reshape(-1, CATEGORY_CHANNELS).mean(axis=1).repeat(CATEGORY_CHANNELS)
    return pooled
