"""The space in which rejected rows are compared."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from twisard.explanation.known_rows import KnownRows
from twisard.model.clusters import cluster
from twisard.model.planning.columns import winsorize
from twisard.table.means import means_by

_DIMENSIONS = 32
"""The most principal components that rows are reduced to."""
_FARTHEST = 1e6
"""Scaled values are clipped to this many training ranges, so that their squares cannot overflow."""
_PIECES = 16
"""The most clusters that a model's only class is cut into."""
_UNINFORMATIVE_SHARE = 0.9
"""A categorical column is uninformative if more than this share of its variance lies within classes."""


class Space:
    """The model's views of a row, each scaled to the same variance over the known rows.

    Attributes
    ----------
    known : ndarray of shape (sampled rows, features)
        The known rows, as points in this space.
    deviations : ndarray of shape (sampled rows, features)
        Each known row less the mean of its class.
    class_variance : float
        The mean squared distance of a row from the centre of its class, as a median over the classes.
    radius : float
        The square root of that. A model's only class is cut into clusters for ``deviations`` and
        ``class_variance``, but is taken whole here.
    """

    def __init__(self, known: KnownRows) -> None:
        self._views, self._channels = known.views, known.channels
        self._uninformative = _uninformative_categories(known)
        widths, shares = self._views.widths, self._channels.shares
        self._weights = np.sqrt(np.append(shares, np.ones(sum(widths[1:]))))
        variances = self.locate(known.rows).var(axis=0)
        totals = np.array([view.sum() for view in np.split(variances, np.cumsum(widths)[:-1])])
        self._weights /= np.repeat(np.sqrt(np.where(totals > 1e-12, totals, 1)), widths)
        self.known = self.locate(known.rows)

        self.deviations, self.class_variance = _within(self.known, _classes_or_clusters(known))
        self.radius = float(np.sqrt(_within(self.known, known.class_numbers)[1]))

    def locate(self, block: np.ndarray) -> np.ndarray:
        """Rows as points of shape (rows, features)."""
        return self._views.apply(self._expand(block)) * self._weights

    def _expand(self, block: np.ndarray) -> np.ndarray:
        block = block.copy() if self._uninformative else block
        for column, usual in self._uninformative:
            block[np.isin(block[:, column], usual), column] = usual[0]
        return self._channels.expand(block)[0]

    def locate_plainly(self, block: np.ndarray) -> np.ndarray:
        """Scale each column linearly, without the views, which distort a cluster far from the known rows."""
        scaler = self._views.scaler
        with np.errstate(over="ignore"):
            scaled = (self._expand(block) - scaler.low) * scaler.beyond
        return np.clip(scaled, -_FARTHEST, _FARTHEST) * np.sqrt(self._channels.shares)


def _uninformative_categories(known: KnownRows) -> list[tuple[int, np.ndarray]]:
    """The categorical columns that vary freely within the known classes, each with its usual codes.

    Such a column would cut a new class into separate pieces, so only a category that is new to it counts.
    """
    channels, classes = known.channels, np.unique(known.class_numbers, return_inverse=True)[1]
    if not (channels.categorical.any() and classes.any()):
        return []
    values = channels.expand(known.rows)[0]
    within = np.bincount(channels.columns, (values - means_by(values, classes)[classes]).var(axis=0))
    uninformative = channels.categorical & (
        within > _UNINFORMATIVE_SHARE * np.bincount(channels.columns, values.var(axis=0)) + 1e-9
    )
    return [(column, np.unique(known.rows[:, column])) for column in np.flatnonzero(uninformative).tolist()]


def _within(points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Give each point's deviation from its class mean, and the median over the classes of their variance."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    deviations = points - means_by(points, classes)[classes]
    squares = np.bincount(classes, np.square(deviations).sum(axis=1))
    return deviations, float(np.median(squares / np.maximum(sizes - 1, 1)))


def _classes_or_clusters(known: KnownRows) -> np.ndarray:
    """Give the known rows' classes. An only class, such as "normal", may be a mixture, so it is clustered."""
    if np.ptp(known.class_numbers) or not known.channels.n_numeric:
        return known.class_numbers
    return cluster(winsorize(known.scaled), int(np.clip(len(known.class_numbers) // 10, 1, _PIECES)))


def principal_axes(points: np.ndarray) -> np.ndarray:
    """The leading principal directions of ``points``, as orthonormal columns."""
    if points.shape[1] <= _DIMENSIONS:
        return np.eye(points.shape[1])
    return randomized_svd(points - points.mean(axis=0), min(_DIMENSIONS, len(points)), random_state=0)[2].T
