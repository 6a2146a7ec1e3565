"""Making up for classes that are tighter or looser than the others.

Making up for it in full would let a loose class draw in unknown rows. Not at all, and a rare or newly learned
class would bear every false rejection and hardly ever be named.
"""

import numpy as np

from twisard.thresholds import Reference

_CLASS_WEIGHT = 0.25
_PRIOR_ROWS = 5
_USUAL_RATE = 0.05
_WORST_CLASS_RATE = 0.2
_FEWEST_TO_LIFT = 9


def class_offsets(
    own: np.ndarray, places: np.ndarray, nearest: np.ndarray, fresh: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """A part of each class's typical matching, the same for each row, and the spread of matching about it.

    ``own`` is each row's held-out matching in its class ``places``. Only the ``fresh`` rows count.
    """
    # A small class's typical matching is drawn toward that of all classes.
    totals = np.bincount(places[fresh], own[fresh], n_classes) + _PRIOR_ROWS * own[fresh].mean()
    sizes = np.bincount(places[fresh], minlength=n_classes) + _PRIOR_ROWS
    typical = totals / sizes
    # A row can't lower the offset that it is scored with. It may raise it, or the many rows that match in
    # every RAM would each score a hair above a new row that does the same.
    without_row = np.where(fresh & (nearest == places), (totals[places] - own) / (sizes[places] - 1), 0)
    spread = float(np.std((own - typical[places])[fresh]))
    return _CLASS_WEIGHT * typical, _CLASS_WEIGHT * np.maximum(typical[nearest], without_row), spread


def class_lifts(
    scores: np.ndarray, nearest: np.ndarray, named: np.ndarray, weights: np.ndarray, n_classes: int
) -> np.ndarray:
    """What to add to each class's scores so that, at the usual rate, it loses at most a fifth of its rows.

    ``named`` marks the rows whose ``nearest`` class is their own. Most classes need nothing.
    """
    sizes = np.bincount(nearest[named], minlength=n_classes)
    ordered = scores[named][np.lexsort((scores[named], nearest[named]))]
    large = sizes >= _FEWEST_TO_LIFT
    ranks = np.cumsum(sizes) - sizes + (_WORST_CLASS_RATE * (sizes + 1)).astype(np.int64) - 1
    lifts, counted = np.zeros(n_classes), weights > 0
    for _ in range(6):  # Lifting one class raises the threshold for all.
        lifted = (scores + lifts[nearest])[counted]
        threshold = Reference.of(lifted, weights[counted] / weights.max()).least_accepted(_USUAL_RATE)
        lifts[large] = np.clip(threshold - ordered[ranks[large]], 0, 1)
        if not lifts.any():
            break
    return lifts
