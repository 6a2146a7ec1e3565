"""Choosing the linear view, and how much each column counts in it, from training rows.

It takes the directions in which rows differ much overall and little from their nearest neighbours, scales
each by that small difference, and weighs it by how much of its variance is signal.
"""

import numpy as np
import scipy

from twisard.encoding.affine import WIDTH, Affine
from twisard.encoding.channels import CATEGORY_CHANNELS, Channels
from twisard.model.clusters import squared_distances
from twisard.model.recipe import Recipe
from twisard.table.means import means_by


def fit_linear_view(
    scaled: np.ndarray, classes: np.ndarray, emphasis: np.ndarray, recipe: Recipe, random: np.random.Generator
) -> Affine:
    """Fit to distinct rows of scaled channels in random order. Each channel counts by its ``emphasis``."""
    scaled = scaled * emphasis.astype(np.float32)
    n_classes = len(np.unique(classes))
    rows, partners = neighbours(scaled, classes, recipe)
    if len(rows) < recipe.fewest_pairs or scaled.shape[1] < 2 or not np.ptp(scaled, axis=0).any():
        return Affine.nothing(scaled.shape[1])

    centre = scaled.mean(axis=0)
    centred = scaled - centre
    basis = leading_subspace(centred, recipe, int(random.integers(2**31)))
    reduced = centred if basis is None else centred @ basis
    noise = scatter(reduced[rows] - reduced[partners]) / 2
    most_directions = recipe.directions if n_classes <= recipe.directions else recipe.directions_for_many
    if n_classes == 1:
        weights = _whitening(reduced, noise, recipe.one_class_directions, random)
    else:
        weights = _signal_directions(reduced, noise, most_directions, recipe)
    weights = _rotate(weights if basis is None else basis @ weights, random)
    return Affine.of(weights * emphasis[:, None], -centre @ weights)


def leading_subspace(centred: np.ndarray, recipe: Recipe, seed: int) -> np.ndarray | None:
    """An orthonormal basis near the leading components of a table too wide for a covariance, or else None."""
    if centred.shape[1] <= recipe.widest:
        return None
    from sklearn.utils.extmath import randomized_range_finder

    size = min(recipe.reduced_width, len(centred))
    return randomized_range_finder(centred.T, size=size, n_iter=1, random_state=seed)


def scatter(differences: np.ndarray) -> np.ndarray:
    """Their covariance about zero."""
    return (differences.T @ differences).astype(np.float64) / len(differences)


def neighbours(points: np.ndarray, classes: np.ndarray, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a row and one of its nearest rows in its class, among the first few thousand rows."""
    order = np.argsort(classes[: recipe.most_paired], kind="stable")
    rows, partners = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        count = min(recipe.neighbours, len(members) - 1)
        if count:
            anchors = members[: recipe.most_anchors]
            distances = squared_distances(points[anchors], points[members])
            np.fill_diagonal(distances, np.inf)
            for _ in range(count):
                nearest = distances.argmin(axis=1)
                distances[np.arange(len(anchors)), nearest] = np.inf
                rows.append(anchors)
                partners.append(members[nearest])
    return np.concatenate(rows), np.concatenate(partners)


def _signal_directions(centred: np.ndarray, noise: np.ndarray, count: int, recipe: Recipe) -> np.ndarray:
    """The ``count`` directions of most variance against shrunken ``noise``, weighted by their signal."""
    total, size = scatter(centred), len(noise)
    floor = (recipe.linear_shrinkage * np.trace(noise) + 1e-5 * np.trace(total)) / size + 1e-20
    leading = (max(size - count, 0), size - 1)
    variances, directions = scipy.linalg.eigh(total, noise + floor * np.eye(size), subset_by_index=leading)
    noise_share = ((noise @ directions) * directions).sum(axis=0) / np.maximum(variances, 1e-8)
    return directions * np.clip(1 - noise_share, recipe.least_signal, 1)


def _whitening(centred: np.ndarray, noise: np.ndarray, width: int, random: np.random.Generator) -> np.ndarray:
    """Directions for one class. None is dropped: what is new may lie just where the class varies least.

    A wide table is sketched at random, after evening out its variance so that no component fills the sketch.
    """
    wide = len(noise) > width
    variances, directions = np.linalg.eigh(scatter(centred) if wide else noise)
    directions /= np.sqrt(np.abs(variances) + variances.mean() + 1e-20)
    return directions @ np.linalg.qr(random.standard_normal((len(noise), width)))[0] if wide else directions


def _rotate(directions: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Random orthogonal mixtures of the directions, so that cuts on them measure Euclidean distance."""
    size = directions.shape[1]
    width = -(-size // WIDTH) * WIDTH
    turns = [np.linalg.qr(random.standard_normal((size, size)))[0] for _ in range(-(-width // size))]
    return (directions @ np.hstack(turns)[:, :width]).astype(np.float32)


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
