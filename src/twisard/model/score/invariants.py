"""What all known rows have in common: columns that never vary, and a length that varies little.

The encoding has no scale for the first, and a row of zeros is near every sparse row, so RAMs see neither.
Unlike the outer bound these only lower the score, so calibration keeps the rate.
"""

import math
from typing import NamedTuple

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN
from twisard.model.calibration.rows import CalibrationRows
from twisard.model.plan import Plan
from twisard.model.recipe import Recipe
from twisard.model.score.outer_bound import trimmed_range
from twisard.native.jit import inline, kernel
from twisard.native.simd import lesser, peek, poke
from twisard.table.sampling import as_floats

ROUNDING = 1e-14
"""A relative difference that arithmetic on doubles can make."""
_ROUNDED_LENGTH = 0.002
"""The relative spread that rounding to half precision leaves in rows of one length."""
_ROWS_IN_TURN = 8
"""The squares of so many rows are added in turn, so that no addition waits for the one before."""

_NOBODY, _SEVERAL = -2, -1
"""In place of the one unit that varies a column."""


class Invariants(NamedTuple):
    """A row is marked down if it changes a constant column, or is over a range beyond the known lengths."""

    columns: np.ndarray
    """(constant columns,), int64."""
    values: np.ndarray
    """(constant columns,), float64."""
    change_penalty: float
    lengths: np.ndarray
    """(2,): the shortest and longest Euclidean length of the numeric columns that costs nothing."""
    length_penalty: float

    @classmethod
    def fit(cls, rows: CalibrationRows, plan: Plan) -> tuple["Invariants", np.ndarray]:
        """Fit to the rows, and give their held-out penalties too."""
        recipe, cells, repeats = plan.recipe, as_floats(rows.kept.rows), rows.repeats
        usual, (varied_by, agreeing) = np.zeros(cells.shape[1]), np.zeros((2, cells.shape[1]), np.int64)
        _find_constants(cells, rows.units, repeats, usual, varied_by, agreeing)
        settled = agreeing >= recipe.fewest_agreeing
        # An embedder's unused directions are zero but for rounding, which is no change in the row.
        settled[len(settled) - sum(plan.encoder.channels.widths) :] = False
        constant, once = settled & (varied_by == _NOBODY), np.flatnonzero(settled & (varied_by >= 0))
        changes, lengths = _measure(cells, plan, once, usual[once])
        # One odd row in a small table doesn't make changes common.
        share = max(repeats @ changes - 1, 0) / max(repeats.sum(), 1)
        change_penalty = recipe.invariant_penalty * max(1 - share / recipe.common_changes, 0)
        fitted = cls(
            np.flatnonzero(constant),
            usual[constant],
            float(change_penalty),
            _length_bounds(lengths, rows.numbers, recipe),
            recipe.invariant_penalty,
        )
        return fitted, fitted._penalties(changes, lengths)

    def penalties(self, block: np.ndarray, plan: Plan) -> np.ndarray:
        return self._penalties(*_measure(as_floats(block), plan, self.columns, self.values))

    def _penalties(self, changes: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        penalties, costs = np.empty(len(changes)), (float(self.change_penalty), float(self.length_penalty))
        _penalise(changes, lengths, *self.lengths.tolist(), *costs, penalties)
        return penalties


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
    if not abs(value - usual) > ROUNDING * abs(usual):
        return False
    return usual == np.floor(usual) or (value != np.float32(usual) and np.float32(value) != usual)


@kernel
def _find_constants(
    rows: np.ndarray,
    units: np.ndarray,
    repeats: np.ndarray,
    usual: np.ndarray,
    varied_by: np.ndarray,
    agreeing: np.ndarray,
) -> None:
    """For each column: its usual value, the unit that alone has another, and how many rows agree.

    The first turn is Boyer and Moore's vote, which finds the value that most rows have, if there is one.
    """
    for turn in range(2):
        for column in range(len(usual)):
            poke(varied_by, column, _NOBODY)
            poke(agreeing, column, 0)
        for row in range(len(rows)):
            unit, times = peek(units, row), peek(repeats, row)
            for column in range(len(usual)):
                value, votes = peek(rows, row * len(usual) + column), peek(agreeing, column)
                if value != value:
                    continue
                if turn == 0 and votes == 0:
                    poke(usual, column, value)
                if not _differs(value, peek(usual, column)):
                    poke(agreeing, column, votes + times)
                elif turn == 0:
                    poke(usual, column, value if votes < times else peek(usual, column))
                    poke(agreeing, column, abs(votes - times))
                else:
                    other = peek(varied_by, column)
                    poke(varied_by, column, unit if (other == _NOBODY) | (other == unit) else _SEVERAL)


def _measure(
    block: np.ndarray, plan: Plan, columns: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """1 for each row that changes one of those columns, and its length: NaN if it has an empty cell."""
    changes, lengths = np.empty(len(block)), np.empty(len(block))
    _measure_rows(block, plan.encoder.channels.categorical, columns, values, changes, lengths)
    return changes, lengths


@kernel
def _measure_rows(
    block: np.ndarray,
    categorical: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    changes: np.ndarray,
    lengths: np.ndarray,
) -> None:
    width = len(categorical)
    for first in range(0, len(block), _ROWS_IN_TURN):
        rows = range(first, lesser(first + _ROWS_IN_TURN, len(block)))
        for row in rows:
            poke(lengths, row, 0.0)
        for column in range(width):
            if not categorical[column]:
                for row in rows:
                    value = peek(block, row * width + column)
                    poke(lengths, row, peek(lengths, row) + value * value)
        for row in rows:
            changed = False
            for index in range(len(columns)):
                changed |= _differs(peek(block, row * width + peek(columns, index)), peek(values, index))
            changes[row], lengths[row] = changed, math.sqrt(lengths[row])


@kernel
def _penalise(
    changes: np.ndarray,
    lengths: np.ndarray,
    shortest: float,
    longest: float,
    change_penalty: float,
    length_penalty: float,
    penalties: np.ndarray,
) -> None:
    for row in range(len(penalties)):
        is_odd = (lengths[row] < shortest) | (lengths[row] > longest)
        penalties[row] = length_penalty if is_odd else changes[row] * change_penalty
