"""Making up for classes that are tighter or looser than the others.

Making up for it in full would let a loose class draw in unknown rows. Not at all, and a rare or newly learned
class would bear every false rejection and hardly ever be named.
"""

import numpy as np

from twisard.model.p_values import ReferenceScores
from twisard.model.recipe import Recipe

_LIFTING_ROUNDS = 6
"""Lifting one class raises the threshold for all. So many rounds settle it."""


def class_offsets(
    own: np.ndarray,
    numbers: np.ndarray,
    nearest: np.ndarray,
    counted: np.ndarray,
    n_classes: int,
    recipe: Recipe,
) -> tuple[np.ndarray, np.ndarray, float]:
    """A part of each class's typical support, the same for each row, and the spread of support about it.

    ``own`` is each row's held-out support in its class ``numbers``. Only the ``counted`` rows count.
    """
    # A small class's typical support is drawn toward that of all classes.
    totals = np.bincount(numbers[counted], own[counted], n_classes) + recipe.prior_rows * own[counted].mean()
    sizes = np.bincount(numbers[counted], minlength=n_classes) + recipe.prior_rows
    typical = totals / sizes
    # A row can't lower the offset that it is scored with. It may raise it, or the many rows that match in
    # every RAM would each score a hair above a new row that does the same.
    without_row = np.where(
        counted & (nearest == numbers), (totals[numbers] - own) / (sizes[numbers] - 1), -np.inf
    )
    spread = float(np.std((own - typical[numbers])[counted]))
    return (
        recipe.class_weight * typical,
        recipe.class_weight * np.maximum(typical[nearest], without_row),
        spread,
    )


def class_lifts(
    scores: np.ndarray,
    nearest: np.ndarray,
    named: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    recipe: Recipe,
) -> np.ndarray:
    """What to add to each class's scores so that, at the usual rate, most of its rows are named.

    ``named`` marks the rows whose ``nearest`` class is their own. Most classes need nothing.
    """
    sizes = np.bincount(nearest[named], minlength=n_classes)
    ordered = scores[named][np.lexsort((scores[named], nearest[named]))]
    large = sizes >= recipe.fewest_to_lift
    ranks = (
        np.cumsum(sizes) - sizes + np.maximum((recipe.worst_class_rate * (sizes + 1)).astype(np.int64) - 1, 1)
    )
    lifts, counted = np.zeros(n_classes), weights > 0
    for _ in range(_LIFTING_ROUNDS):
        lifted = (scores + lifts[nearest])[counted]
        threshold = ReferenceScores.of(lifted, weights[counted] / weights.max()).least_accepted(
            recipe.usual_rate
        )
        lifts[large] = np.clip(threshold - ordered[ranks[large]], 0, 1)
        if not lifts.any():
            break
    return lifts
