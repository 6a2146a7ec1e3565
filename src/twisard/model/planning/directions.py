"""Choosing the linear view from training rows.

It takes the directions in which rows differ much overall and little from their nearest neighbours, scales
each by that small difference, and weighs it by how much of its variance is signal.
"""

import numpy as np
import scipy

from twisard.encoding.affine import WIDTH, Affine
from twisard.model.clusters import squared_distances
from twisard.model.recipe import Recipe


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
