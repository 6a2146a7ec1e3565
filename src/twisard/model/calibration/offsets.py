"""Evening out classes that are tighter or looser than the others."""

import numpy as np

from twisard.model.recipe import Recipe


def class_offsets(
    own: np.ndarray,
    nearest: np.ndarray,
    numbers: np.ndarray,
    counted: np.ndarray,
    n_classes: int,
    recipe: Recipe,
) -> tuple[np.ndarray, np.ndarray, float]:
    """What is taken off each class's scores, the same for each row, and the spread of support in a class.

    Without these a loose class would bear every false rejection, and anything would pass for a tight one. So
    the offsets even out the classes' mean support and, where there are rows enough, its quantile at the usual
    rate. Only the ``counted`` rows count, whose classes are ``numbers`` and whose support is ``own``.
    """
    if not counted.any():
        return np.zeros(n_classes), np.zeros(len(own)), 0.0
    n_rows, has_terms = np.bincount(numbers[counted], minlength=n_classes), not recipe.matching_alone
    # A mean of few rows is drawn toward that of all classes. That of a class far smaller than the others is
    # drawn less, since its support really is lower.
    priors = (recipe.prior_rows * (n_rows / max(np.median(n_rows), 1)) ** has_terms).clip(
        1, recipe.prior_rows
    )
    totals, sizes = (
        np.bincount(numbers[counted], own[counted], n_classes) + priors * own[counted].mean(),
        n_rows + priors,
    )
    typical = totals / sizes
    # A row can't lower the offset that it is scored with. It may raise it, or the many rows that match in
    # every RAM would each score a hair above a new row that does the same.
    is_own = counted & (nearest == numbers)
    without_row = np.where(is_own, (totals[numbers] - own) / (sizes[numbers] - is_own), -np.inf)
    residuals, tails = (own - typical[numbers])[counted], np.zeros(n_classes)
    if n_classes > 1 and has_terms:
        rising = residuals[np.lexsort((residuals, numbers[counted]))]
        lows = (
            (np.cumsum(n_rows) - n_rows + n_rows * recipe.usual_rate)
            .astype(np.int64)
            .clip(max=len(rising) - 1)
        )
        trust = 1 - recipe.small_class / n_rows.clip(recipe.small_class)
        tails = (rising[lows] - np.quantile(residuals, recipe.usual_rate)) * trust
    # A loose class is forgiven only part of its lower support. A tight one with many rows is held to it all.
    middle = np.median((typical + tails)[numbers[counted]]) if n_classes > 1 and has_terms else np.inf
    tightness = (typical + tails - middle).clip(0) * (n_rows >= recipe.assured_rows)
    shifts = recipe.class_weight * tails + (1 - recipe.class_weight) * tightness
    by_row = recipe.class_weight * np.maximum(typical[nearest], without_row) + shifts[nearest]
    return recipe.class_weight * typical + shifts, by_row, float(np.std(residuals))
