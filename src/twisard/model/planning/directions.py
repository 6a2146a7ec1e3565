"""Choosing the views from training rows.

Both maps solve one problem: find the directions in which rows differ much overall and little from rows like
them (their nearest neighbours for the linear view, their class for the kernel view), scale each by that small
difference, and weigh it by how much of its variance is signal.
"""

import numpy as np
import scipy.linalg
import scipy.sparse

from twisard.encoding.views import WIDTH, Affine, Views, likeness
from twisard.encoding.warp import Warp

_NEIGHBOURS = 3
_MOST_PAIRED = 4000
_WIDEST = 1024
"""A table with more channels is first reduced to its leading components."""
_ONE_CLASS_WIDTH = 128


def fit_views(
    warp: Warp, values: np.ndarray, classes: np.ndarray, random: np.random.Generator, *, with_kernel: bool
) -> Views:
    """Fit the linear and kernel views to distinct rows of finite channels, given in random order."""
    views = columns_only(warp)
    warped = tame(views.apply(values))
    n_classes = len(np.unique(classes))
    rows, partners = _neighbours(warped, classes)
    if len(rows) < 30 or warped.shape[1] < 2 or not np.ptp(warped, axis=0).any():
        return views

    centre = warped.mean(axis=0)
    centred = warped - centre
    basis = _leading_subspace(centred, random) if warped.shape[1] > _WIDEST else None
    reduced = centred if basis is None else centred @ basis
    noise = _scatter(reduced[rows] - reduced[partners]) / 2
    most_directions = 64 if n_classes <= 64 else 96
    if n_classes == 1:
        weights = _whitening(reduced, noise, random)
    else:
        weights = _signal_directions(reduced, noise, most_directions, shrinkage=0.2, power=1)
    weights = _rotate(weights if basis is None else basis @ weights, random)
    linear = centred @ weights
    # In these units the kernel needs no width of its own.
    typical = max(np.median(_squared_distances(linear[:200], linear[-200:])), 1e-12)
    unit = np.float32(np.sqrt(0.75 / typical))
    linear, weights = linear * unit, weights * unit
    views = views._replace(
        linear=Affine.of(weights, -centre @ weights), landmarks=Affine.nothing(weights.shape[1])
    )

    # A wide table pays more for its linear view, and can afford more landmarks beside it.
    n_landmarks = min(max(256, 2 * warped.shape[1]), 768, len(linear) // 2) // WIDTH * WIDTH
    if not with_kernel or n_classes == 1 or not n_landmarks:
        return views
    landmarks = _cluster_means(linear, cluster(linear, n_landmarks))[:n_landmarks]
    near = likeness(_squared_distances(linear, landmarks))
    centre = near.mean(axis=0)
    within_classes = _scatter(near - _cluster_means(near, classes))
    count = min(2 * n_classes + 6, most_directions)
    mixing = _rotate(
        _signal_directions(near - centre, within_classes, count, shrinkage=0.003, power=0.5), random
    )
    return views._replace(
        landmarks=Affine.of(-2 * landmarks.T, np.square(landmarks).sum(axis=1)),
        mixing=Affine.of(mixing, -centre @ mixing),
    )


def columns_only(warp: Warp) -> Views:
    """Views that learn nothing from the rows but each column's scale."""
    return Views(warp, Affine.nothing(len(warp.low)), Affine.nothing(0), Affine.nothing(0))


def tame(warped: np.ndarray) -> np.ndarray:
    """Warped rows with wild values drawn in, so that they steer no choice. Rows are never encoded so."""
    return np.clip(warped, -0.25, 1.25)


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


def _cluster_means(points: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """The mean of each row's cluster."""
    weights = (1 / np.bincount(clusters)[clusters]).astype(points.dtype)
    return (scipy.sparse.csr_array((weights, (clusters, np.arange(len(points))))) @ points)[clusters]


def _neighbours(points: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a row and one of its three nearest rows in its class, among the first few thousand rows."""
    order = np.argsort(classes[:_MOST_PAIRED], kind="stable")
    rows, partners = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        count = min(_NEIGHBOURS, len(members) - 1)
        if count:
            anchors = members[:1500]
            distances = _squared_distances(points[anchors], points[members])
            np.fill_diagonal(distances, np.inf)
            for _ in range(count):
                nearest = distances.argmin(axis=1)
                distances[np.arange(len(anchors)), nearest] = np.inf
                rows.append(anchors)
                partners.append(members[nearest])
    return np.concatenate(rows), np.concatenate(partners)


def _leading_subspace(centred: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """An orthonormal basis near the leading principal components, for tables too wide for a covariance."""
    basis = random.standard_normal((centred.shape[1], min(256, len(centred))), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return basis


def _signal_directions(
    centred: np.ndarray, noise: np.ndarray, count: int, *, shrinkage: float, power: float
) -> np.ndarray:
    """The ``count`` directions of most variance against shrunken ``noise``, as weighted columns."""
    total, size = _scatter(centred), len(noise)
    floor = (shrinkage * np.trace(noise) + 1e-5 * np.trace(total)) / size + 1e-20
    leading = (max(size - count, 0), size - 1)
    variances, directions = scipy.linalg.eigh(total, noise + floor * np.eye(size), subset_by_index=leading)
    noise_share = ((noise @ directions) * directions).sum(axis=0) / np.maximum(variances, 1e-8)
    return directions * np.clip(1 - noise_share, 0.05, 1) ** power


def _whitening(centred: np.ndarray, noise: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Directions for one class. None is dropped: what is new may lie just where the class varies least.

    A wide table is sketched at random, after evening out its variance so that no component fills the sketch.
    """
    wide = len(noise) > _ONE_CLASS_WIDTH
    variances, directions = np.linalg.eigh(_scatter(centred) if wide else noise)
    directions /= np.sqrt(np.abs(variances) + variances.mean() + 1e-20)
    return (
        directions @ np.linalg.qr(random.standard_normal((len(noise), _ONE_CLASS_WIDTH)))[0]
        if wide
        else directions
    )


def _rotate(directions: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Random orthogonal mixtures of the directions, so that cuts on them measure Euclidean distance."""
    size = directions.shape[1]
    width = -(-size // WIDTH) * WIDTH
    turns = [np.linalg.qr(random.standard_normal((size, size)))[0] for _ in range(-(-width // size))]
    return (directions @ np.hstack(turns)[:, :width]).astype(np.float32)
