"""The space in which the head measures distance, chosen afresh from the kept rows."""

import numpy as np
import scipy

from twisard.encoding.affine import Affine
from twisard.encoding.channels import Channels
from twisard.model.planning.directions import leading_subspace, scatter, variances
from twisard.model.recipe import Recipe
from twisard.table.means import means_by


def fit_metric(scaled: np.ndarray, classes: np.ndarray, channels: Channels, recipe: Recipe) -> Affine:
    """A map from scaled channels to a space in which two rows lie a squared distance of 1 apart on average.

    Channels are standardised, weighed by the share of their variance that the class explains, and then partly
    whitened within classes.
    """
    total, within = variances(scaled, classes, channels)
    parts = channels.parts
    relevance = np.clip(1 - (within + 1e-12) / (total + 1e-12), 0, 1)
    relevance += recipe.relevance_floor * np.average(relevance, weights=parts) + 1e-3
    spread = total + recipe.variance_floor * np.average(total, weights=parts) + 1e-12
    scales = np.sqrt(parts * relevance / spread).astype(np.float32)

    centre = scaled.mean(axis=0)
    rows = (scaled - centre) * scales
    basis = leading_subspace(rows, recipe, 0)
    rows = rows if basis is None else rows @ basis
    size, n_classes = rows.shape[1], len(np.unique(classes))
    overall, noise = scatter(rows), scatter(rows - means_by(rows, classes).astype(np.float32)[classes])
    shrinkage = recipe.metric_shrinkage * (1 + size / max(len(rows) - n_classes, 1))
    # The noise of a column, not of a channel: else a category that never varies in a class would outvote all.
    floor = (shrinkage * np.trace(noise) + 1e-4 * np.trace(overall)) / min(size, parts.sum())
    count = recipe.most_metric_directions
    if len(rows) > size:  # Fewer rows can't tell which directions are noise.
        count = min(
            max(recipe.metric_directions_per_class * n_classes, recipe.fewest_metric_directions), count
        )
    leading = (max(size - count, 0), size - 1)
    spreads, weights = scipy.linalg.eigh(
        overall, noise + (floor or 1) * np.eye(size), subset_by_index=leading
    )
    weights /= np.sqrt(2 * spreads.sum()) if spreads.sum() > 1e-9 else 1
    weights = scales[:, None] * (weights if basis is None else basis @ weights)
    return Affine.of(weights, -centre @ weights)
