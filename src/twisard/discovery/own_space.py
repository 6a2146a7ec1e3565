"""A space in which to compare rows, with scales that come from the rows themselves and not from a model."""

import numpy as np

from twisard.encoding.channels import Channels
from twisard.encoding.encoder import scaled_channels
from twisard.model.planning.columns import fit_centroids, fit_scaler, to_points
from twisard.model.recipe import Recipe

_FEW_VALUES = 12
"""A numeric column with at most this many values, in fairly even steps, is treated like a category."""
_EVEN_STEPS = 4
"""Steps are fairly even if the longest is at most this many times the shortest. More is a real gap."""
_HEAPS = (2, 3, 4)
"""The numbers of heaps that are looked for in a column. Finer ones are hard to tell from chance."""
_FEWEST_FOR_HEAPS, _MOST_FOR_HEAPS = 30, 500
"""With fewer rows, chance makes heaps. More rows would tell no more."""
_TIGHT_HEAPS = 0.6
"""A column is stretched if its heaps leave under this share of the variance that even values would."""
_MOST_STRETCH = 3.0
"""A column that is stretched further would hide what the others show."""
_RIDGE = 0.1
"""The share of its variance that is added to each column before it is used to predict another."""
_MOST_CHANNELS = 2000
"""In a wider table no single column can part the rows, and predicting each would take long."""
_FARTHEST = 1e6
"""A vector's numbers are clipped to this, so that their squares cannot overflow."""
_NARROWEST_VECTOR = 32
"""Fewer columns than this are not taken for an embedding."""
_PLAIN_WEIGHT = 0.5
"""Beside a text or photo, whose variance is made 1, the plain columns together have at most this variance."""


class OwnSpace:
    """Scales for each column, fitted to a sample of distinct rows in order of hash.

    Any column of a few values parts the rows into as many heaps, though it may mean nothing. So such a column
    is replaced by its prediction from the other columns, and only what it shares with them can make a group.
    """

    def __init__(self, sample: np.ndarray, categorical: np.ndarray, widths: tuple[int, ...]) -> None:
        """The last columns are vectors of the lengths ``widths``."""
        sample, one_class, recipe = sample.astype(np.float64), np.zeros(len(sample), np.int64), Recipe()
        widths = vector_widths(sample, categorical, widths)
        channels, first = Channels.fit(sample, one_class, categorical, widths), slice(recipe.centroid_rows)
        self._scaler = fit_scaler(channels.unfilled(sample), channels.n_numeric, recipe)
        self._channels = fit_centroids(sample[first], one_class[first], channels, self._scaler, recipe)
        ends = len(categorical) - sum(widths) + np.cumsum([0, *widths])
        self._plain = channels.columns < ends[0]
        # Embeddings keep their own geometry, so all the numbers of a vector share one scale.
        self._vectors = []
        for span in map(slice, ends[:-1], ends[1:]):
            if len(vectors := _clipped(sample[~np.isnan(sample[:, span]).any(axis=1), span])):
                self._vectors.append((span, vectors.mean(axis=0), np.sqrt(vectors.var(axis=0).sum()) or 1.0))
        columns = channels.columns[self._plain]
        is_coarse = np.array(
            [categorical[at] or _has_few_values(sample[:, at]) for at in range(ends[0])], bool
        )
        self._weights, self._mixing = np.ones(len(columns)), None
        plain = self.locate(sample)[:, : len(columns)]
        self._weights = np.where(is_coarse[columns], 1, _stretches(plain))
        if self._vectors and (variance := (plain * self._weights).var(axis=0).sum()) > _PLAIN_WEIGHT:
            self._weights *= np.sqrt(_PLAIN_WEIGHT / variance)
        if is_coarse.any() and len(self._plain) <= _MOST_CHANNELS:
            coarse = [np.flatnonzero(columns == column) for column in np.flatnonzero(is_coarse)]
            self._mixing = _predicting(self.locate(sample).astype(np.float64), coarse)

    def locate(self, block: np.ndarray) -> np.ndarray:
        """Rows as points of shape (rows, features)."""
        parts = [
            np.nan_to_num((_clipped(block[:, span]) - mean) / radius) for span, mean, radius in self._vectors
        ]
        if self._plain.any() or not parts:
            points = to_points(scaled_channels(block, self._channels, self._scaler), self._channels.shares)
            parts.insert(0, points[:, self._plain] * self._weights)
        points = np.hstack(parts)
        return (points if self._mixing is None else points @ self._mixing).astype(np.float32)

    def scale(self, block: np.ndarray) -> np.ndarray:
        """The numeric columns of a block, imputed and scaled so that the sample's range is 0 to 1."""
        scaled = scaled_channels(block, self._channels, self._scaler)
        return scaled[:, : self._channels.n_numeric].astype(np.float64)


def vector_widths(rows: np.ndarray, categorical: np.ndarray, widths: tuple[int, ...]) -> tuple[int, ...]:
    """The ``widths`` of the embedded columns. Wide rows of unit length are embeddings that the user made."""
    if widths or categorical.any() or len(categorical) < _NARROWEST_VECTOR:
        return widths
    lengths = np.linalg.norm(np.clip(rows, -2, 2), axis=1)
    return (len(categorical),) if np.allclose(lengths, 1, atol=0.01) else ()


def _clipped(vectors: np.ndarray) -> np.ndarray:
    return np.clip(vectors, -_FARTHEST, _FARTHEST, dtype=np.float64)


def _has_few_values(values: np.ndarray) -> bool:
    steps = np.diff(np.unique(values[~np.isnan(values)]) / 2)
    return 0 < len(steps) < min(_FEW_VALUES, len(values) / 3) and steps.max() / _EVEN_STEPS <= steps.min()


def _stretches(points: np.ndarray) -> np.ndarray:
    """A factor for each feature. One whose values lie in a few tight heaps is stretched, to show in noise.

    Cutting evenly spread values into k parts leaves 1 / k**2 of their variance, and heaps leave far less.
    """
    left = np.ones(points.shape[1])
    if len(points) < _FEWEST_FOR_HEAPS or not points.size:
        return left
    points, variances = points[:_MOST_FOR_HEAPS], points[:_MOST_FOR_HEAPS].var(axis=0)
    for count in _HEAPS:
        centres = np.linspace(points.min(axis=0), points.max(axis=0), count)[:, None]
        for _ in range(3):  # Steps of k-means, in every feature at once.
            members = np.abs(points - centres).argmin(axis=0) == np.arange(count)[:, None, None]
            sizes = members.sum(axis=1, keepdims=True)
            centres = (members * points).sum(axis=1, keepdims=True) / np.maximum(sizes, 1)
        share = (
            count**2 * (members * np.square(points - centres)).sum(axis=0).mean(axis=0) / (variances + 1e-30)
        )
        # A few wild values are no heap.
        left = np.minimum(left, np.where(sizes.min(axis=0)[0] >= len(points) / 10, share, 1))
    return np.clip(_TIGHT_HEAPS / (left + 1e-9), 1, _MOST_STRETCH)


def _predicting(points: np.ndarray, coarse: list[np.ndarray]) -> np.ndarray:
    """The matrix that replaces each set of features in ``coarse`` by its ridge regression on all the others.

    A set that is predicted no better than by chance becomes 0.
    """
    centred, mixing = points - points.mean(axis=0), np.eye(points.shape[1])
    scatter = centred.T @ centred
    ridge = _RIDGE * np.diag(scatter) + 1e-9 * np.trace(scatter) + 1e-30
    precision = np.linalg.inv(scatter + np.diag(ridge))
    freedom = 1 - ridge * np.diag(precision)
    for own in coarse:
        to_residuals = precision[:, own] @ np.linalg.inv(precision[np.ix_(own, own)])
        explained = 1 - np.square(centred @ to_residuals).sum() / (np.diag(scatter)[own].sum() + 1e-30)
        # A regression with this many degrees of freedom explains about as many rows' worth by chance.
        used = max(freedom.sum() - freedom[own].sum(), 1)
        chance = min((used + 4 * np.sqrt(2 * used)) / len(points), 0.5)
        mixing[:, own] = (mixing[:, own] - to_residuals) * (explained > chance)
    return mixing
