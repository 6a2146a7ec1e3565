"""The outer bound of the accepted region."""

from typing import NamedTuple

import numpy as np

from twisard.encoding.scaler import usable_spans
from twisard.model.recipe import Recipe
from twisard.native.jit import kernel
from twisard.table.fingerprints import as_kernel_input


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
        crossed: np.ndarray = _crossed(as_kernel_input(block), self.low, self.high)
        return crossed


def trimmed_range(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's range over all classes, less each class's extremes."""
    order = np.argsort(labels, kind="stable")
    starts = np.append(np.flatnonzero(np.diff(labels[order], prepend=-1)), len(labels))
    ends: tuple[np.ndarray, np.ndarray] = _trimmed_range(np.ascontiguousarray(rows), order, starts)
    return ends


@kernel
def _trimmed_range(rows: np.ndarray, order: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Class ``c`` has the rows ``order[starts[c]:starts[c + 1]]``."""
    low, high = np.full(rows.shape[1], np.inf), np.full(rows.shape[1], -np.inf)
    for label in range(len(starts) - 1):
        members = order[starts[label] : starts[label + 1]]
        for sign, bound in ((-1.0, low), (1.0, high)):
            first, second = np.full(rows.shape[1], -np.inf), np.full(rows.shape[1], -np.inf)
            for row in members:
                for column in range(rows.shape[1]):
                    value = sign * rows[row, column] if rows[row, column] == rows[row, column] else -np.inf
                    second[column] = max(second[column], min(first[column], value))
                    first[column] = max(first[column], value)
            for column in range(rows.shape[1]):
                extreme = second[column] if len(members) >= 5 and second[column] > -np.inf else first[column]
                bound[column] = sign * max(sign * bound[column], extreme)
    return low, high


@kernel
def _crossed(block: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    crossed = np.empty(len(block), np.bool_)
    for row in range(len(block)):
        outside = False
        for column in range(block.shape[1]):
            outside |= (block[row, column] < low[column]) | (block[row, column] > high[column])
        crossed[row] = outside
    return crossed
