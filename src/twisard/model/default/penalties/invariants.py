"""What all known rows have in common: columns that never vary, and a length that varies little.

The encoding has no scale for the first, and a row of zeros is near every sparse row, so RAMs see neither.
Unlike the outer bound these only lower the score, so calibration keeps the rate.
"""

from typing import NamedTuple

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN
from twisard.model.default.outer_bound import trimmed_range
from twisard.model.default.rows import CalibrationRows
from twisard.model.plan import Plan
from twisard.model.recipe import Recipe
from twisard.native.jit import inline, kernel, read_only
from twisard.table.fingerprints import as_kernel_input

_ROUNDING = 1e-14
"""A relative difference that arithmetic on doubles can make."""
_ROUNDED_LENGTH = 0.002
"""The relative spread that rounding to half precision leaves in rows of one length."""


class Invariants(NamedTuple):
    """A row is marked down if it changes a constant column, or is over a range beyond the known lengths."""

    columns: np.ndarray
    """(constant columns,), int64."""
    values: np.ndarray
    """(constant columns,), float64."""
    change_penalty: float
    lengths: np.ndarray
    """(2,): the shortest and longest Euclidean length of the numeric columns that costs nothing."""

    @classmethod
    def fit(cls, rows: CalibrationRows, plan: Plan) -> tuple["Invariants", np.ndarray]:
        """Fit to the rows, and give their held-out penalties too."""
        recipe, cells, repeats = plan.recipe, read_only(rows.kept.rows), rows.repeats
        usual, constant, changes = _find_constants(cells, rows.units, repeats, recipe.fewest_agreeing)
        # One odd row in a small table doesn't make changes common.
        share = max(repeats @ changes - 1, 0) / max(repeats.sum(), 1)
        change_penalty = recipe.invariant_penalty * max(1 - share / recipe.common_changes, 0)
        lengths = _lengths(cells, plan.encoder.channels.categorical)
        fitted = cls(
            np.flatnonzero(constant),
            usual[constant],
            float(change_penalty),
            _length_bounds(lengths, rows.numbers, recipe),
        )
        return fitted, fitted._penalties(changes, lengths, recipe)

    def penalties(self, block: np.ndarray, plan: Plan) -> np.ndarray:
        block = as_kernel_input(block)
        lengths = _lengths(block, plan.encoder.channels.categorical)
        return self._penalties(_changes(block, self.columns, self.values), lengths, plan.recipe)

    def _penalties(self, changes: np.ndarray, lengths: np.ndarray, recipe: Recipe) -> np.ndarray:
        odd_length = (lengths < self.lengths[0]) | (lengths > self.lengths[1])
        return np.where(odd_length, recipe.invariant_penalty, self.change_penalty * changes)


def _length_bounds(lengths: np.ndarray, numbers: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Each class's extremes are disregarded, so no row sets the bounds that it is held to."""
    if (whole := np.isfinite(lengths)).any():
        [low], [high] = trimmed_range(lengths[whole, None], numbers[whole])
        margin = max(high - low, recipe.least_length_range * high) * max(1, recipe.length_rows / whole.sum())
        if margin:
            # Several rows of one length were scaled to it, and however few they are, half of it is odd.
            scaled = whole.sum() >= FEWEST_IN_MEAN and high - low < _ROUNDED_LENGTH * high
            return np.array([max(low - margin, low / 2 if scaled else 0), high + margin])
    return np.array([0, np.finfo(np.float64).max])


@inline
def _differs(value: float, usual: float) -> bool:
    """An empty cell is no change, nor is rounding, nor the same fraction in single precision."""
    if not abs(value - usual) > _ROUNDING * abs(usual):
        return False
    return usual == np.floor(usual) or (value != np.float32(usual) and np.float32(value) != usual)


@kernel
def _find_constants(
    rows: np.ndarray, units: np.ndarray, repeats: np.ndarray, fewest: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's usual value, whether it has no other, and the rows whose unit alone varies a column."""
    n_rows, n_columns = rows.shape
    usual, votes = np.zeros(n_columns), np.zeros(n_columns, np.int64)
    for row in range(n_rows):  # Boyer and Moore's vote finds the value that most rows have, if there is one.
        for column in range(n_columns):
            if not np.isnan(rows[row, column]):
                usual[column] = usual[column] if votes[column] > 0 else rows[row, column]
                step = -repeats[row] if _differs(rows[row, column], usual[column]) else repeats[row]
                usual[column] = rows[row, column] if votes[column] + step < 0 else usual[column]
                votes[column] = abs(votes[column] + step)
    nobody, several = -2, -1
    varied_by, agreeing = np.full(n_columns, nobody), np.zeros(n_columns, np.int64)
    for row in range(n_rows):
        for column in range(n_columns):
            if _differs(rows[row, column], usual[column]):
                alone = varied_by[column] == nobody or varied_by[column] == units[row]
                varied_by[column] = units[row] if alone else several
            elif not np.isnan(rows[row, column]):
                agreeing[column] += repeats[row]
    settled = agreeing >= fewest
    once = np.flatnonzero(settled & (varied_by >= 0))
    return usual, settled & (varied_by == nobody), _changes(rows, once, usual[once])


@kernel
def _changes(block: np.ndarray, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    changes = np.zeros(len(block), np.bool_)
    for row in range(len(block)):
        for index in range(len(columns)):
            changes[row] |= _differs(np.float64(block[row, columns[index]]), values[index])
    return changes


@kernel
def _lengths(block: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """NaN for a row with an empty cell, which is then held to no bound."""
    lengths = np.empty(len(block))
    for row in range(len(block)):
        total = 0.0
        for column in range(len(categorical)):
            total += 0.0 if categorical[column] else np.float64(block[row, column]) ** 2
        lengths[row] = np.sqrt(total)
    return lengths
