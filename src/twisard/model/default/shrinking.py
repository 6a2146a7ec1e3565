"""Making a calibration small: a recipe for a budget of bytes, and fewer of the known rows' scores."""

from dataclasses import replace

import numpy as np

from twisard.encoding.rounding import to_single
from twisard.model.calibration.fitted import Calibration
from twisard.model.calibration.p_values import ReferenceScores
from twisard.model.recipe import Recipe
from twisard.model.score.outer_bound import OuterBound
from twisard.model.state import ModelState

_METRIC_SHARE, _LANDMARKS_PER_DIRECTION, _FEWEST_DIRECTIONS = 0.5, 4, 2
"""Directions get at most that share of the head's bytes, and leave room for so many landmarks each. Past
that, landmarks are the better buy."""
_BIAS_BYTES = 4
_LEAF_BYTES, _LEAVES_PER_TREE = 14, 8
"""The bytes of a leaf and of the inner node that comes with it. In a small forest, a tree has so many leaves
for each tree that there is."""
_COLUMN_BYTES, _COMPONENT_BYTES = 16, 4
"""What the Mahalanobis distance takes for each column, and for each column and component."""
_HALF_TRUSTED_RAMS = 16
"""Few RAMs give a noisy matching, and so many get half of the usual weight."""
FEWEST_SCORES, _BYTES_PER_SCORE = 100, 256
"""P-values then come in steps of 0.01. One more score is kept for each so many bytes of the model."""
_KNOWN_PER_SCORE = 3
"""For alarms and class rates. They cost less, as the exported model has none."""
_TAIL_STRIDE = 8
"""The fitted tail is smooth, so one point in so many will do."""
_BOUND_TOLERANCE = 1e-3
"""Of the outer bound's width, which is itself a rough guess."""


def recipe_within(state: ModelState, n_rams: int, budget: float, forest_share: float) -> Recipe:
    """For ``n_rams`` RAMs, and other terms that take about ``budget`` bytes more than the least."""
    recipe, n_classes = state.plan.recipe, len(state.class_index.classes)
    n_channels = len(state.plan.encoder.channels.columns)
    n_leaves = int(forest_share * budget / _LEAF_BYTES)
    n_trees = min(round(np.sqrt(n_leaves / _LEAVES_PER_TREE)), recipe.n_trees)
    n_leaves = min(n_leaves // max(n_trees, 1), recipe.tree_leaves)
    budget -= _LEAF_BYTES * n_trees * n_leaves
    n_components = int(
        (budget / max(state.plan.encoder.channels.n_numeric, 1) - _COLUMN_BYTES) / _COMPONENT_BYTES
    )

    def landmarks_beside(n_directions: int) -> float:
        """Each weight takes a byte, and the least head has a landmark for each class."""
        added = (n_directions - _FEWEST_DIRECTIONS) * (n_channels + 2 * n_classes + _BIAS_BYTES)
        return n_classes + (budget - added) / (n_directions + n_classes + _BIAS_BYTES)

    useful = max(recipe.metric_directions_per_class * n_classes, recipe.fewest_metric_directions)
    most = int(min(_METRIC_SHARE * budget / n_channels, n_channels, recipe.most_metric_directions, useful))
    affordable = (
        count
        for count in range(most, _FEWEST_DIRECTIONS, -1)
        if landmarks_beside(count) >= max(n_classes, _LANDMARKS_PER_DIRECTION * count)
    )
    n_directions = next(affordable, _FEWEST_DIRECTIONS)
    cells = int(max(landmarks_beside(n_directions), 1)) * min(n_directions, n_channels)
    return replace(
        recipe,
        compact=True,
        most_metric_directions=n_directions,
        landmark_cells=min(cells, recipe.landmark_cells),
        matching_weight=recipe.matching_weight * min(_trust(n_rams) / _trust(Recipe().n_rams), 1),
        has_forest=recipe.has_forest and n_trees > 0,
        n_trees=max(n_trees, 1),
        tree_leaves=max(n_leaves, 1),
        # A few RAMs tell a row only in coarse steps, which a full-sized penalty would drown.
        mahalanobis_weight=recipe.mahalanobis_weight
        * (n_components > 0)
        * min(n_rams / Recipe().one_class_rams, 1),
        most_components=int(np.clip(n_components, 1, recipe.most_components)),
    )


def _trust(n_rams: int) -> float:
    return n_rams / (n_rams + _HALF_TRUSTED_RAMS)


def scores_within(budget: float) -> int:
    return FEWEST_SCORES + int(max(budget, 0) / _BYTES_PER_SCORE)


def thinned(calibration: Calibration, n_scores: int) -> Calibration:
    """With about so many scores, evenly spread and in single precision. No p-value is lowered."""
    (scores, shares), known, bound = calibration.reference, calibration.known, calibration.bound
    n_fitted = int(np.count_nonzero(shares[:-1] < calibration.least_rank))
    ranked = _evenly(len(scores) - n_fitted, n_scores)
    tail = _evenly(n_fitted, -(-n_fitted // _TAIL_STRIDE) if len(ranked) else n_scores)
    kept = np.append(tail, n_fitted + ranked)
    reference = ReferenceScores(_single(scores[kept], -np.inf), _single(shares[np.append(kept, -1)], np.inf))
    in_order = np.lexsort((known.scores, known.classes, known.pooled))  # So each class keeps its quantiles.
    rows = in_order[_evenly(len(in_order), _KNOWN_PER_SCORE * n_scores)]
    tolerance = _BOUND_TOLERANCE * np.abs(bound.high / 2 - bound.low / 2)
    return calibration._replace(
        reference=reference,
        known=replace(known.select(rows), stride=known.stride * max(len(in_order), 1) / max(len(rows), 1)),
        bound=OuterBound(*(to_single(ends, tolerance) for ends in bound)),
    )


def _evenly(total: int, count: int) -> np.ndarray:
    return np.arange(min(total, count)) * total // max(min(total, count), 1)


def _single(values: np.ndarray, toward: float) -> np.ndarray:
    """Rounded to float32, in one direction."""
    rounded = values.astype(np.float32)
    is_past = np.sign(values - rounded) == np.sign(toward)
    return np.where(is_past, np.nextafter(rounded, np.float32(toward)), rounded).astype(np.float64)
