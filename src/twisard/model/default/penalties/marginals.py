"""How far a row's values lie from those that their columns have had, one column at a time.

A RAM reads many columns at once, so one value in a stretch that its column has never used costs few hits. In
codes, counts, prices and dates such a value is often the only sign of a new row.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twisard.model.default.rows import CalibrationRows
from twisard.model.plan import Plan
from twisard.native.jit import inline, kernel, read_only
from twisard.table.fingerprints import as_kernel_input

BINS = 512
"""Half of them span a column's range, as finely as the thermometer does, and the rest lie beyond its ends."""
_FARTHEST = 255
"""Distances are capped at a column's range, and so fit a byte."""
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

    @classmethod
    def fit(cls, rows: CalibrationRows, features: np.ndarray, plan: Plan) -> tuple["Marginals", np.ndarray]:
        """Fit to the rows, and give their held-out penalties too."""
        bins = _bin_columns(features, read_only(rows.kept.rows), _numeric_columns(plan))
        used, scales, ratios = _hold_out(bins, rows.units, rows.repeats, plan.recipe.marginal_prior)
        return cls(np.packbits(used, axis=1), scales), _penalty(ratios, plan)

    @cached_property
    def _distances(self) -> np.ndarray:
        """(numeric columns, BINS), uint8: how far each bin is from a used one."""
        bins, used = np.arange(BINS, dtype=np.int16), np.unpackbits(self.used, axis=1)
        below = np.maximum.accumulate(np.where(used, bins, -BINS), axis=1)
        above = np.minimum.accumulate(np.where(used, bins, 2 * BINS)[:, ::-1], axis=1)[:, ::-1]
        return np.minimum(np.minimum(bins - below, above - bins), _FARTHEST).astype(np.uint8)

    def penalties(self, block: np.ndarray, features: np.ndarray, plan: Plan) -> np.ndarray:
        """``features`` begin with the scaled numeric columns."""
        columns = _numeric_columns(plan)
        return _penalty(
            _sum_ratios(features, as_kernel_input(block), columns, self._distances, self.scales), plan
        )


def _numeric_columns(plan: Plan) -> np.ndarray:
    return plan.encoder.channels.columns[: plan.encoder.channels.n_numeric]


def _penalty(ratios: np.ndarray, plan: Plan) -> np.ndarray:
    usual = plan.recipe.marginal_noise * plan.encoder.channels.n_numeric
    return plan.recipe.marginal_weight * np.log1p(ratios / usual)


@inline
def _bin(scaled: float) -> np.int32:
    return np.int32(min(max(scaled * (BINS // 2 - 1) + (BINS // 4 + 0.5), 0.0), BINS - 1.0))


@kernel
def _bin_columns(scaled: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The bin of each value, or -1 for an empty cell: (numeric columns, rows)."""
    bins = np.empty((len(columns), len(rows)), np.int16)
    for row in range(len(rows)):
        for channel, column in enumerate(columns):
            bins[channel, row] = -1 if np.isnan(rows[row, column]) else _bin(scaled[row, channel])
    return bins


@kernel
def _hold_out(
    bins: np.ndarray, units: np.ndarray, repeats: np.ndarray, prior_steps: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The used bins, the scales, and each row's sum of ratios had its unit set neither."""
    n_columns, n_rows = bins.shape
    used, scales = np.zeros((n_columns, BINS), np.bool_), np.zeros(n_columns, np.float32)
    ratios, distances = np.zeros(n_rows), np.zeros(n_rows)
    for column in range(n_columns):
        present = np.flatnonzero(bins[column] >= 0)
        owners = np.full(BINS, _EMPTY)
        for row in present:
            at = bins[column, row]
            owners[at] = units[row] if owners[at] == _EMPTY or owners[at] == units[row] else _SHARED
        # The last of each is for the rows of no unit, whose distance is 0.
        totals, sizes = np.zeros(units.max() + 2), np.zeros(units.max() + 2)
        for row in present:
            distances[row] = _distance_to_others(owners, bins[column, row], units[row])
            totals[units[row]] += repeats[row] * distances[row]
            sizes[units[row]] += repeats[row]
        used[column] = owners != _EMPTY
        total, size = totals.sum() + prior_steps * _FARTHEST / max(used[column].sum(), 1), sizes.sum()
        scales[column] = size / total
        for row in present:
            ratios[row] += distances[row] * (size - sizes[units[row]]) / (total - totals[units[row]])
    return used, scales, ratios


@inline
def _distance_to_others(owners: np.ndarray, start: int, unit: int) -> int:
    for distance in range(_FARTHEST):
        for at in (max(start - distance, 0), min(start + distance, BINS - 1)):
            if owners[at] == _SHARED or (owners[at] != _EMPTY and owners[at] != unit):
                return distance
    return _FARTHEST


@kernel
def _sum_ratios(
    features: np.ndarray, block: np.ndarray, columns: np.ndarray, distances: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Empty cells add nothing: the value that fills one is a mean, and may lie where no row does."""
    ratios, bins = np.empty(len(block)), np.empty(len(columns), np.uint32)
    for row in range(len(block)):
        values, scaled, total = block[row], features[row], np.float32(0)
        for channel in range(len(bins)):  # A loop of its own is vectorised.
            bins[channel] = _bin(scaled[channel])
        for channel in range(len(bins)):
            value = values[np.uint64(columns[channel])]
            total += np.float32(distances[channel, bins[channel]] * (value == value)) * scales[channel]
        ratios[row] = total
    return ratios
