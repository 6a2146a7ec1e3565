"""The sum inside Smith's Eq. 1, and three ways to learn it.

The learners take ``values``, standardised features of shape (rows, features), and ``y``, class numbers
0, 1, ... that each occur at least once.
"""

from typing import NamedTuple

import numpy as np
import scipy

from twisard.encoding.channels import FEWEST_IN_MEAN, first_copies
from twisard.latent.features import Features
from twisard.model.clusters import microaggregate
from twisard.table.means import means_by

N_ANCHORS = 500
"""The most x_i of the kernel form. Each is the mean of three distinct rows or more, so that none is a row."""

_PERCEPTRON_PAIRS = 10_000
"""The most random pairs of rows that the perceptron is trained on."""
_PERCEPTRON_EPOCHS = 10


class Projection(NamedTuple):
    """``sum_i alpha_i k(x_i, x) + b``, in one or more directions.

    Attributes
    ----------
    weights : ndarray of shape (directions, terms)
        With no anchors the kernel is the inner product, and the sum folds into one weight for each feature,
        in the feature's own units. Otherwise alpha, one for each anchor.
    bias : ndarray of shape (directions,)
        The constant b of each direction.
    anchors : ndarray of shape (anchors, features)
        The x_i of a Gaussian kernel, standardised.
    gamma : ndarray of shape (1,)
        That kernel's inverse squared width.
    """

    weights: np.ndarray
    bias: np.ndarray
    anchors: np.ndarray
    gamma: np.ndarray

    def of(self, block: np.ndarray, features: Features) -> np.ndarray:
        """Project (rows, columns) to (rows, directions). A row gives the same bits in any block."""
        with np.errstate(over="ignore", invalid="ignore"):
            terms = features.of(block)
            if len(self.anchors):
                terms = _gaussian_kernel(features.standardise(terms), self.anchors, self.gamma[0])
            # BLAS picks its order of additions by the shape of the batch, and the last bit decides a row
            # that lies on a cut. A running sum has one order.
            sums = [np.cumsum(terms * weights, axis=1)[:, -1].copy() for weights in self.weights]
            return np.nan_to_num(np.column_stack(sums) + self.bias, nan=np.finfo(np.float64).max)

    def first(self, n_directions: int) -> "Projection":
        """Keep the leading directions."""
        return self._replace(weights=self.weights[:n_directions], bias=self.bias[:n_directions])


def linear(weights: np.ndarray, bias: np.ndarray) -> Projection:
    """``weights @ x + bias``, for weights of shape (directions, features) in the features' own units."""
    return Projection(weights, bias, np.empty((0, weights.shape[1])), np.zeros(1))


def in_own_units(weights: np.ndarray, features: Features) -> Projection:
    """The projection that applies ``weights`` to standardised features."""
    unscaled = weights / features.scale
    return linear(unscaled, -unscaled @ features.mean)


def _gaussian_kernel(values: np.ndarray, anchors: np.ndarray, gamma: float) -> np.ndarray:
    """``exp(-gamma |x - x_i|^2)``, of shape (rows, anchors)."""
    return np.exp(-gamma * scipy.spatial.distance.cdist(values, anchors, "sqeuclidean"))


def fisher_weights(values: np.ndarray, y: np.ndarray, n_directions: int) -> np.ndarray:
    """Fisher's discriminants: the directions that best part the class means, for the spread within classes.

    Returns at most ``n_directions`` rows of weights, best first, each signed so that the last class lies
    above the first.
    """
    n_rows, n_features = values.shape
    centred = values - values.mean(axis=0)
    # A wide table spans no more dimensions than it has rows, which bounds the size of the eigenproblem.
    basis = scipy.linalg.qr(centred.T, mode="economic")[0] if n_features > n_rows else None
    reduced = centred if basis is None else centred @ basis
    size = reduced.shape[1]

    means = means_by(reduced, y)
    residuals = reduced - means[y]
    between = means.T @ (means * np.bincount(y)[:, None]) / n_rows
    within = residuals.T @ residuals / n_rows
    # The ridge is negligible with many rows to a feature, and takes over where the spread can't be estimated.
    variance = np.square(reduced).mean() or 1.0
    within[np.diag_indices(size)] += variance * ((size / n_rows) ** 2 + 1e-6)

    wanted = min(n_directions, size)
    directions = scipy.linalg.eigh(between, within, subset_by_index=(size - wanted, size - 1))[1][:, ::-1]
    directions = directions * np.where((means[-1] - means[0]) @ directions < 0, -1.0, 1.0)
    return (directions if basis is None else basis @ directions).T


def perceptron_weights(
    values: np.ndarray, y: np.ndarray, n_directions: int, random: np.random.Generator
) -> np.ndarray:
    """Weights that put the classes in order along each direction, learned by the perceptron rule.

    One direction for many classes needs an order of the classes; it is taken from Fisher's discriminant.
    The perceptron then sees differences between rows of two classes, and learns their sign.
    """
    n_pairs = min(_PERCEPTRON_PAIRS, max(values.size, 2**24) // values.shape[1])
    first, second = random.integers(len(y), size=(2, n_pairs))
    # Random pairs may miss a rare class, so each class is also paired with the next one.
    members = np.unique(y, return_index=True)[1]
    first, second = np.r_[first, members, np.roll(members, 1)], np.r_[second, np.roll(members, 1), members]
    differ = y[first] != y[second]
    first, second = first[differ], second[differ]
    differences = values[first] - values[second]

    from sklearn.linear_model import SGDClassifier

    weights = []
    for place in fisher_weights(values, y, n_directions) @ means_by(values, y).T:
        rank = np.argsort(np.argsort(place, kind="stable"))
        perceptron = SGDClassifier(
            loss="perceptron",
            penalty=None,
            learning_rate="constant",
            eta0=1.0,
            fit_intercept=False,
            # The weights are averaged, because they never settle on classes that overlap.
            average=True,
            max_iter=_PERCEPTRON_EPOCHS,
            tol=None,
            random_state=random.integers(2**31),
        )
        weights.append(perceptron.fit(differences, rank[y[first]] > rank[y[second]]).coef_[0])
    return np.array(weights)


def kernel_projection(
    values: np.ndarray, y: np.ndarray, n_directions: int, gamma: float | None, random: np.random.Generator
) -> Projection:
    """The kernel form of Eq. 1, with alpha from Fisher's discriminant of the kernel's values.

    ``gamma=None`` takes the inverse of the mean squared distance between two rows.
    """
    order = random.permutation(len(values))
    shuffled = values[order[np.isin(order, first_copies(values))][: 2 * FEWEST_IN_MEAN * N_ANCHORS]]
    anchors = means_by(shuffled, microaggregate(shuffled, N_ANCHORS))
    if gamma is None:
        gamma = 1 / (2 * values.var(axis=0).sum() or 1.0)
    terms = _gaussian_kernel(values, anchors, gamma)
    alpha = fisher_weights(terms, y, n_directions)
    return Projection(alpha, -alpha @ terms.mean(axis=0), anchors, np.array([gamma], dtype=np.float64))
