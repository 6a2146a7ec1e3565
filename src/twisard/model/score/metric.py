"""The space in which the head measures distance, chosen afresh from the kept rows."""

import numpy as np
import scipy

from twisard.encoding.affine import Affine
from twisard.encoding.channels import Channels
from twisard.model.clusters import squared_distances
from twisard.model.plan import Plan
from twisard.model.planning.columns import winsorize_by_class
from twisard.model.planning.directions import leading_subspace, scatter, variances
from twisard.model.recipe import Recipe
from twisard.table.means import means_by

_WEAKER = (1 / 16, 1 / 256)
"""The factors on the shrinkage that are tried. Spectra need the last."""
_TRIAL_ROWS = 300
"""They are tried on so many rows. A metric that hides what tells the classes apart shows among few."""


def choose_shrinkage(scaled: np.ndarray, classes: np.ndarray, units: np.ndarray, plan: Plan) -> float:
    """A factor on the shrinkage: 1, unless with less of it held-out rows are clearly nearer their own class.

    Classes may differ only in directions that hardly vary, which shrinkage hides. Elsewhere those directions
    are noise. So the factor is lowered only if that halves the errors of a nearest neighbour, beyond chance.
    The rows are distinct and in random order. Those with one number in ``units`` are held out together.
    """
    recipe, chosen = plan.recipe, np.isin(classes, classes[: _TRIAL_ROWS // 10])
    chosen &= chosen.cumsum() <= _TRIAL_ROWS
    if not recipe.chooses_shrinkage or np.bincount(classes[chosen]).max() < recipe.folds:
        return 1.0
    scaled, classes = winsorize_by_class(scaled[chosen], classes[chosen]), classes[chosen]
    folds = np.unique(units[chosen], return_inverse=True)[1] % recipe.folds
    channels, factors = plan.encoder.channels, (1.0, *_WEAKER)
    wrong = np.zeros((len(factors), len(classes)), bool)
    for fold in np.unique(folds) if folds.any() else ():
        rest, own = folds != fold, classes[folds != fold]
        rows = scaled * _scales(scaled[rest], own, channels, recipe)
        rows -= rows[rest].mean(axis=0)
        noise = rows[rest] - means_by(rows[rest], own).astype(np.float32)[own]
        _, spreads, axes = np.linalg.svd(noise.astype(np.float64), full_matrices=False)
        noises, along = np.square(spreads) / len(own), rows @ axes.T
        plain = squared_distances(rows[~rest].astype(np.float64), rows[rest].astype(np.float64))
        totals = noises.sum(), np.square(rows[rest]).sum() / len(own)
        for errors, factor in zip(wrong, factors, strict=True):
            floor = _floor(*totals, (len(own), rows.shape[1]), len(np.unique(own)), channels, recipe) * factor
            removed = along * np.sqrt(noises / (noises + floor))
            nearest = (plain - squared_distances(removed[~rest], removed[rest])).argmin(axis=1)
            errors[~rest] = own[nearest] != classes[~rest]
    best = int(wrong.sum(axis=1).argmin())
    gain, changed = wrong[0].sum() - wrong[best].sum(), np.count_nonzero(wrong[0] != wrong[best])
    return factors[best] if 2 * gain >= wrong[0].sum() and gain > 2.5 * np.sqrt(changed) else 1.0


def fit_metric(
    scaled: np.ndarray, classes: np.ndarray, channels: Channels, recipe: Recipe, shrinkage: float = 1.0
) -> Affine:
    """A map from scaled channels to a space in which two rows lie a squared distance of 1 apart on average.

    Channels are standardised, weighed by the share of their variance that the class explains, and then partly
    whitened within classes. ``shrinkage`` is a factor on the recipe's.
    """
    scales = _scales(scaled, classes, channels, recipe)
    centre = scaled.mean(axis=0)
    rows = (scaled - centre) * scales
    basis = leading_subspace(rows, recipe, 0)
    rows = rows if basis is None else rows @ basis
    size, n_classes = rows.shape[1], len(np.unique(classes))
    overall, noise = scatter(rows), scatter(rows - means_by(rows, classes).astype(np.float32)[classes])
    floor = shrinkage * _floor(np.trace(noise), np.trace(overall), rows.shape, n_classes, channels, recipe)
    count = recipe.most_metric_directions
    if len(rows) > size:  # Fewer rows can't tell which directions are noise.
        count = min(
            max(recipe.metric_directions_per_class * n_classes, recipe.fewest_metric_directions), count
        )
    leading = (max(size - count, 0), size - 1)
    spreads, weights = scipy.linalg.eigh(overall, noise + floor * np.eye(size), subset_by_index=leading)
    weights /= np.sqrt(2 * spreads.sum()) if spreads.sum() > 1e-9 else 1
    weights = scales[:, None] * (weights if basis is None else basis @ weights)
    return Affine.of(weights, -centre @ weights)


def _scales(scaled: np.ndarray, classes: np.ndarray, channels: Channels, recipe: Recipe) -> np.ndarray:
    """What each channel is multiplied by: its relevance to the class, over its standard deviation."""
    (total, within), parts = variances(scaled, classes, channels), channels.parts
    relevance = np.clip(1 - (within + 1e-12) / (total + 1e-12), 0, 1)
    relevance += recipe.relevance_floor * np.average(relevance, weights=parts) + 1e-3
    spread = total + recipe.variance_floor * np.average(total, weights=parts) + 1e-12
    return np.asarray(np.sqrt(parts * relevance / spread), np.float32)


def _floor(
    within: float, overall: float, shape: tuple[int, ...], n_classes: int, channels: Channels, recipe: Recipe
) -> float:
    """The variance that is added in each direction before whitening, from some rows' total variances."""
    n_rows, size = shape
    shrinkage = recipe.metric_shrinkage * (1 + size / max(n_rows - n_classes, 1))
    # The noise of a column, not of a channel: else a category that never varies in a class would outvote all.
    return float((shrinkage * within + 1e-4 * overall) / min(size, channels.parts.sum())) or 1.0
