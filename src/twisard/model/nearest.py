"""The best class for each row."""

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.memory.matching import top_two
from twisard.model.state import ModelState
from twisard.native.jit import kernel
from twisard.native.simd import lesser

FARTHEST = 10.0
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
        images, found = state.level_sums[class_index.ids[:-1]] / sizes[:, None], np.zeros(len(lost), np.int64)
        _nearest_image(np.ascontiguousarray(shares), images, found)
        nearest[lost] = found
    return nearest, best, second


@kernel
def _nearest_image(shares: np.ndarray, images: np.ndarray, nearest: np.ndarray) -> None:
    """By Euclidean distance in shares of each column's range."""
    for row in range(len(shares)):
        least = np.inf
        for number in range(len(images)):
            distance = 0.0
            for column in range(shares.shape[1]):
                gap = lesser(abs(shares[row, column] - images[number, column]), FARTHEST)
                distance += gap * gap
            if distance < least:
                nearest[row], least = number, distance
