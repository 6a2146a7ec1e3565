"""How far a row's values lie from those that their columns have had, one column at a time.

A RAM reads many columns at once, so one value in a stretch that its column has never used costs few hits. In
codes, counts, prices and dates such a value is often the only sign of a new row.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twisard.model.calibration.rows import CalibrationRows
from twisard.model.plan import Plan
from twisard.native.jit import inline, kernel
from twisard.native.simd import greater, lesser
from twisard.table.sampling import as_floats

BINS = 512
"""Half of them span a column's range, as finely as the thermometer does, and the rest lie beyond its ends."""
FARTHEST = 255
"""Distances are capped at a column's range, and so fit a byte."""
NOISE = 3.0
"""Known rows have a mean ratio of about 1 in each column. Up to this is noise, and should cost little."""
_EMPTY, _SHARED = -2, -1


@dataclass(frozen=True, eq=False)
class Marginals:
    """A value's distance to its column's nearest used bin, over the mean such distance of held-out values.

    That ratio has a mean of at most about 1 for known rows in any column, so the columns can be averaged.
    """

    used: np.ndarray
    """(numeric columns, BINS / 8), uint8: a bit for each bin in which a kept row has a value."""
    scales: np.ndarray
    """(numeric columns,), float32: one over the mean held-out distance."""
    weight: float

    @classmethod
    def fit(cls, rows: CalibrationRows, plan: Plan) -> tuple["Marginals", np.ndarray]:
        """Fit to the rows, and give their held-out penalties too."""
        columns, ratios = _numeric_columns(plan), np.zeros(len(rows.scaled))
        _bin_columns(
            rows.scaled,
            as_floats(rows.kept.rows),
            columns,
            bins := np.empty((len(columns), len(ratios)), np.int16),
        )
        owners, scales = np.full((len(columns), BINS), _EMPTY), np.zeros(len(columns), np.float32)
        scratch = np.zeros(len(ratios)), *np.zeros((2, rows.units.max() + 2))
        _hold_out(
            bins, rows.units, rows.repeats, plan.recipe.marginal_prior, *scratch, owners, scales, ratios
        )
        fitted = cls(np.packbits(owners != _EMPTY, axis=1), scales, plan.recipe.marginal_weight)
        return fitted, fitted._penalties(ratios)

    @cached_property
    def _distances(self) -> np.ndarray:
        """(numeric columns, BINS), uint8: how far each bin is from a used one."""
        bins, used = np.arange(BINS, dtype=np.int16), np.unpackbits(self.used, axis=1)
        below = np.maximum.accumulate(np.where(used, bins, -BINS), axis=1)
        above = np.minimum.accumulate(np.where(used, bins, 2 * BINS)[:, ::-1], axis=1)[:, ::-1]
        return np.minimum(np.minimum(bins - below, above - bins), FARTHEST).astype(np.uint8)

    def penalties(self, block: np.ndarray, features: np.ndarray, plan: Plan) -> np.ndarray:
        """``features`` begin with the scaled numeric columns."""
        columns, ratios = _numeric_columns(plan), np.empty(len(block))
        bins = np.empty(len(columns), np.uint32)
        _sum_ratios(features, as_floats(block), columns, self._distances, self.scales, bins, ratios)
        return self._penalties(ratios)

    def _penalties(self, ratios: np.ndarray) -> np.ndarray:
        return self.weight * np.log1p(ratios / (NOISE * len(self.scales)))


def _numeric_columns(plan: Plan) -> np.ndarray:
    return plan.encoder.channels.columns[: plan.encoder.channels.n_numeric]


@inline
def _bin(scaled: float) -> np.int32:
    return np.int32(lesser(greater(scaled * (BINS // 2 - 1) + (BINS // 4 + 0.5), 0.0), BINS - 1.0))


@kernel
def _bin_columns(scaled: np.ndarray, rows: np.ndarray, columns: np.ndarray, bins: np.ndarray) -> None:
    """The bin of each value, or -1 for an empty cell: (numeric columns, rows)."""
    for row in range(len(rows)):
        for channel in range(len(columns)):
            value = rows[row, columns[channel]]
            bins[channel, row] = _bin(scaled[row, channel]) if value == value else -1


@kernel
def _hold_out(
    bins: np.ndarray,
    units: np.ndarray,
    repeats: np.ndarray,
    prior_steps: float,
    distances: np.ndarray,
    totals: np.ndarray,
    sizes: np.ndarray,
    all_owners: np.ndarray,
    scales: np.ndarray,
    ratios: np.ndarray,
) -> None:
    """Find each bin's owner, the scales, and each row's sum of ratios had its unit set neither.

    ``totals`` and ``sizes`` are scratch for each unit, and last for the rows of none, whose distance is 0.
    """
    for column in range(len(bins)):
        owners, own, n_used = all_owners[column], bins[column], 0
        for row in range(len(own)):
            at = own[row]
            if at >= 0:
                n_used += owners[at] == _EMPTY
                owners[at] = units[row] if owners[at] == _EMPTY or owners[at] == units[row] else _SHARED
        for unit in range(len(totals)):
            totals[unit] = sizes[unit] = 0
        total = size = 0.0
        for row in range(len(own)):
            if own[row] >= 0:
                distances[row] = _distance_to_others(owners, own[row], units[row])
                totals[units[row]] += repeats[row] * distances[row]
                sizes[units[row]] += repeats[row]
                total, size = total + repeats[row] * distances[row], size + repeats[row]
        total += prior_steps * FARTHEST / greater(n_used, 1)
        scales[column] = size / total
        for row in range(len(own)):
            if own[row] >= 0:
                ratios[row] += distances[row] * (size - sizes[units[row]]) / (total - totals[units[row]])


@inline
def _distance_to_others(owners: np.ndarray, start: int, unit: int) -> int:
    for distance in range(FARTHEST):
        for side in range(-1, 2, 2):
            at = lesser(greater(start + side * distance, 0), BINS - 1)
            if owners[at] == _SHARED or (owners[at] != _EMPTY and owners[at] != unit):
                return distance
    return FARTHEST


@kernel
def _sum_ratios(
    features: np.ndarray,
    block: np.ndarray,
    columns: np.ndarray,
    distances: np.ndarray,
    scales: np.ndarray,
    bins: np.ndarray,
    ratios: np.ndarray,
) -> None:
    """Empty cells add nothing: the value that fills one is a mean, and may lie where no row does."""
    for row in range(len(block)):
        values, scaled, total = block[row], features[row], np.float32(0)
        for channel in range(len(bins)):  # A loop of its own is vectorised.
            bins[channel] = _bin(scaled[channel])
        for channel in range(len(bins)):
            value = values[np.uint64(columns[channel])]
            total += np.float32(distances[channel, bins[channel]] * (value == value)) * scales[channel]
        ratios[row] = total
