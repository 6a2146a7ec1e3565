"""The best class for each row."""

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.memory.matching import top_two
from twisard.model.state import ModelState
from twisard.native.jit import kernel

_FARTHEST = 10.0
"""In ranges. A wild value counts for no more, so that the other columns still have a say."""


def best_classes(
    state: ModelState, hits: np.ndarray, encoded: Encoded
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eq. 2b: each row's best class, its hits, and the runner-up's.

    Where nothing matches, every class ties, and the one with the nearest mental image is named.
    """
    class_index = state.class_index
    nearest, best, second = top_two(hits, len(class_index.classes))
    if not best.all():
        lost, scale = np.flatnonzero(best == 0), state.plan.encoder.thermometer
        numeric = slice(state.level_sums.shape[1])
        with np.errstate(over="ignore"):
            shares = (encoded.features[lost, numeric] - scale.low[numeric]) / scale.span[numeric]
        sizes = class_index.counts[:-1] * float(scale.resolution)
        nearest[lost] = _nearest_image(np.ascontiguousarray(shares), state.level_sums, class_index.ids, sizes)
    return nearest, best, second


@kernel
def _nearest_image(shares: np.ndarray, sums: np.ndarray, ids: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """By Euclidean distance in shares of each column's range."""
    nearest, least = np.zeros(len(shares), np.int64), np.full(len(shares), np.inf)
    image = np.empty(shares.shape[1])
    for class_number in range(len(sizes)):
        for column in range(len(image)):
            image[column] = sums[ids[class_number], column] / sizes[class_number]
        for row in range(len(shares)):
            distance = 0.0
            for column in range(len(image)):
                distance += min(abs(shares[row, column] - image[column]), _FARTHEST) ** 2
            if distance < least[row]:
                nearest[row], least[row] = class_number, distance
    return nearest
