"""The outer bound of the accepted region."""

from typing import NamedTuple

import numpy as np

from twisard.encoding.scaler import usable_spans
from twisard.model.recipe import Recipe
from twisard.native.jit import kernel
from twisard.native.simd import peek
from twisard.table.sampling import as_floats

_FEWEST_TO_TRIM = 5
"""In a smaller class, the extremes are too much of what there is."""


class OuterBound(NamedTuple):
    """Limits for each column, far outside what was learned. A value past them makes its row unknown.

    In a wide table one wild value reaches few RAMs, and matching alone would let the row through.
    """

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(
        cls, rows: np.ndarray, labels: np.ndarray, categorical: np.ndarray, recipe: Recipe
    ) -> "OuterBound":
        """Some ranges beyond the classes' range, or further where tails are so long that rows get there.

        Each class's most extreme value is disregarded, so one wild training value moves nothing.
        """
        low, high = trimmed_range(rows, labels)
        bounded = ~categorical & (low <= high)
        low, high, spans = np.where(bounded, low, -np.inf), np.where(bounded, high, np.inf), np.ones(len(low))
        with np.errstate(over="ignore", invalid="ignore"):
            spans[bounded] = usable_spans((high - low)[bounded])
            worst = np.fmax.reduce(np.fmax(low - rows, rows - high) / spans, axis=1, initial=0)
            seen = np.sort(np.append(worst, [0, 0]))[-2 - len(rows) // 100]
            margin = max(recipe.bound_margin, 2 * seen) * max(1, recipe.bound_rows / max(len(rows), 1))
            return cls(np.nan_to_num(low - margin * spans), np.nan_to_num(high + margin * spans))

    def crossed(self, block: np.ndarray) -> np.ndarray:
        """Whether each row has a value past the bound."""
        _cross(as_floats(block), self.low, self.high, crossed := np.empty(len(block), bool))
        return crossed


def trimmed_range(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's range over all classes, less each class's extremes."""
    order = np.argsort(labels, kind="stable")
    starts, ends = np.flatnonzero(np.diff(labels[order], prepend=-1)), []
    sizes = np.diff(starts, append=len(labels))
    for values in (-rows[order], rows[order]):
        values[np.isnan(values)] = -np.inf
        first = np.maximum.reduceat(values, starts)
        is_first = values == np.repeat(first, sizes, axis=0)
        values[is_first] = -np.inf
        second = np.maximum.reduceat(values, starts)
        trimmed = (sizes >= _FEWEST_TO_TRIM)[:, None] & (np.add.reduceat(is_first, starts, dtype=int) == 1)
        ends.append(np.where(trimmed & (second > -np.inf), second, first).max(axis=0, initial=-np.inf))
    return -ends[0], ends[1]


@kernel
def _cross(block: np.ndarray, low: np.ndarray, high: np.ndarray, crossed: np.ndarray) -> None:
    for row in range(len(block)):
        outside = False
        for column in range(len(low)):
            value = peek(block, row * len(low) + column)
            outside |= (value < peek(low, column)) | (value > peek(high, column))
        crossed[row] = outside
