"""Choosing the views from training rows.

Both maps solve one problem: find the directions in which rows differ much overall and little from rows like
them (their nearest neighbours for the linear view, their class for the kernel view), scale each by that small
difference, and weigh it by how much of its variance is signal.
"""

import numpy as np
import scipy.linalg
from sklearn.utils.extmath import randomized_range_finder

from twisard.encoding.scaler import Scaler
from twisard.encoding.views import WIDTH, Affine, Views, similarity
from twisard.model.planning.scales import winsorize
from twisard.model.recipe import Recipe
from twisard.table.means import means_by


def fit_views(
    scaler: Scaler,
    values: np.ndarray,
    classes: np.ndarray,
    recipe: Recipe,
    random: np.random.Generator,
    *,
    with_kernel: bool,
) -> Views:
    """Fit the linear and kernel views to distinct rows of finite channels, given in random order."""
    views = Views.of_columns(scaler)
    scaled = winsorize(views.apply(values))
    n_classes = len(np.unique(classes))
    rows, partners = _neighbours(scaled, classes, recipe)
    if len(rows) < recipe.fewest_pairs or scaled.shape[1] < 2 or not np.ptp(scaled, axis=0).any():
        return views

    centre = scaled.mean(axis=0)
    centred = scaled - centre
    basis = None
    if scaled.shape[1] > recipe.widest:
        size, seed = min(recipe.reduced_width, len(centred)), random.integers(2**31)
        basis = randomized_range_finder(centred.T, size=size, n_iter=1, random_state=seed)
    reduced = centred if basis is None else centred @ basis
    noise = _scatter(reduced[rows] - reduced[partners]) / 2
    most_directions = recipe.directions if n_classes <= recipe.directions else recipe.directions_for_many
    if n_classes == 1:
        weights = _whitening(reduced, noise, recipe.one_class_directions, random)
    else:
        directions, signal = _signal_directions(
            reduced, noise, most_directions, recipe.linear_shrinkage, recipe.least_signal
        )
        weights = directions * signal
    weights = _rotate(weights if basis is None else basis @ weights, random)
    linear = centred @ weights
    # In these units the kernel needs no width of its own.
    typical = max(np.median(_squared_distances(linear[:200], linear[-200:])), 1e-12)
    unit = np.float32(np.sqrt(recipe.kernel_width / typical))
    linear, weights = linear * unit, weights * unit
    views = views._replace(
        linear=Affine.of(weights, -centre @ weights), landmarks=Affine.nothing(weights.shape[1])
    )

    n_landmarks = min(
        max(recipe.fewest_landmarks, 2 * scaled.shape[1]), recipe.most_landmarks, len(linear) // 2
    )
    n_landmarks -= n_landmarks % WIDTH
    if not with_kernel or n_classes == 1 or not n_landmarks:
        return views
    clusters = cluster(linear, n_landmarks)
    landmarks = means_by(linear, clusters)[clusters[:n_landmarks]].astype(np.float32)
    near = similarity(_squared_distances(linear, landmarks))
    centre = near.mean(axis=0)
    within_classes = _scatter(near - means_by(near, classes).astype(np.float32)[classes])
    count = min(2 * n_classes + 6, most_directions)
    directions, signal = _signal_directions(
        near - centre, within_classes, count, recipe.kernel_shrinkage, recipe.least_signal
    )
    mixing = _rotate(directions * signal**0.5, random)
    return views._replace(
        landmarks=Affine.of(-2 * landmarks.T, np.square(landmarks).sum(axis=1)),
        mixing=Affine.of(mixing, -centre @ mixing),
    )


def cluster(points: np.ndarray, count: int) -> np.ndarray:
    """Each row's nearest among the first ``count``: the first step of k-means, for rows in random order."""
    return _squared_distances(points, points[:count]).argmin(axis=1)


def _squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    squared = rows @ (-2 * others.T)
    squared += np.square(rows).sum(axis=1)[:, None]
    squared += np.square(others).sum(axis=1)
    return np.abs(squared, out=squared)


def _scatter(differences: np.ndarray) -> np.ndarray:
    return (differences.T @ differences).astype(np.float64) / len(differences)


def _neighbours(points: np.ndarray, classes: np.ndarray, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a row and one of its nearest rows in its class, among the first few thousand rows."""
    order = np.argsort(classes[: recipe.most_paired], kind="stable")
    rows, partners = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        count = min(recipe.neighbours, len(members) - 1)
        if count:
            anchors = members[: recipe.most_anchors]
            distances = _squared_distances(points[anchors], points[members])
            np.fill_diagonal(distances, np.inf)
            for _ in range(count):
                nearest = distances.argmin(axis=1)
                distances[np.arange(len(anchors)), nearest] = np.inf
                rows.append(anchors)
                partners.append(members[nearest])
    return np.concatenate(rows), np.concatenate(partners)


def _signal_directions(
    centred: np.ndarray, noise: np.ndarray, count: int, shrinkage: float, least_signal: float
) -> tuple[np.ndarray, np.ndarray]:
    """The ``count`` directions of most variance against shrunken ``noise``, and their shares of signal."""
    total, size = _scatter(centred), len(noise)
    floor = (shrinkage * np.trace(noise) + 1e-5 * np.trace(total)) / size + 1e-20
    leading = (max(size - count, 0), size - 1)
    variances, directions = scipy.linalg.eigh(total, noise + floor * np.eye(size), subset_by_index=leading)
    noise_share = ((noise @ directions) * directions).sum(axis=0) / np.maximum(variances, 1e-8)
    return directions, np.clip(1 - noise_share, least_signal, 1)


def _whitening(centred: np.ndarray, noise: np.ndarray, width: int, random: np.random.Generator) -> np.ndarray:
    """Directions for one class. None is dropped: what is new may lie just where the class varies least.

    A wide table is sketched at random, after evening out its variance so that no component fills the sketch.
    """
    wide = len(noise) > width
    variances, directions = np.linalg.eigh(_scatter(centred) if wide else noise)
    directions /= np.sqrt(np.abs(variances) + variances.mean() + 1e-20)
    return directions @ np.linalg.qr(random.standard_normal((len(noise), width)))[0] if wide else directions


def _rotate(directions: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Random orthogonal mixtures of the directions, so that cuts on them measure Euclidean distance."""
    size = directions.shape[1]
    width = -(-size // WIDTH) * WIDTH
    turns = [np.linalg.qr(random.standard_normal((size, size)))[0] for _ in range(-(-width // size))]
    return (directions @ np.hstack(turns)[:, :width]).astype(np.float32)
