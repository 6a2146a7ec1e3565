"""The Mahalanobis distance of a row from the one class of a detector.

In spectra and in process data the columns are tied together by nearly exact laws. A row that breaks one
differs only in a direction in which the class hardly varies, and no RAM cuts finely enough to see that.
"""

from typing import NamedTuple

import numpy as np
import scipy

from twisard.encoding.scaler import log2p
from twisard.model.calibration.rows import CalibrationRows
from twisard.model.kept_rows import run_starts
from twisard.model.plan import Plan
from twisard.model.planning.directions import leading_subspace, scatter
from twisard.native.jit import kernel
from twisard.native.simd import greater, lesser, peek, poke
from twisard.table.sampling import as_floats

FARTHEST = 1e6
"""In standard deviations. A wild value counts for no more, so that no square overflows."""
_MOST_ROWS = 4096
"""A covariance from more rows costs time, and is hardly better."""
_LAW = 0.01
"""Columns follow a law if some direction has under this variance. Without one, the RAMs see all there is."""
_FREE_SHARE = 0.93
"""This share of the known rows pay nothing. Within the class, the RAMs rank rows better than a normal law."""


class Mahalanobis(NamedTuple):
    """The penalty is ``weight * log2(squared distance)`` where that is positive, and 0 for a row with a gap.

    The numeric columns are standardised, and not put on the RAMs' scales, which would bend a linear law. The
    covariance has the leading principal components, and one variance for all other directions.
    """

    means: np.ndarray
    """(numeric columns,), float64."""
    scales: np.ndarray
    """(numeric columns,), float64: one over the standard deviation, or 0 for a constant column."""
    components: np.ndarray
    """(numeric columns, components), float32, orthonormal."""
    precisions: np.ndarray
    """(components + 1,): one over the variance of each component, and last over that of the residual."""
    weight: float

    @classmethod
    def fit(cls, rows: CalibrationRows, plan: Plan) -> tuple["Mahalanobis | None", np.ndarray]:
        """Fit to the rows, and give their penalties under a fit without their fold. None if no law shows."""
        recipe, channels, views = plan.recipe, plan.encoder.channels, plan.encoder.views
        assert views is not None
        cells = np.ascontiguousarray(rows.kept.rows[:, ~channels.categorical], np.float64)
        usable = run_starts(rows.kept.hashes) & ~np.isnan(cells).any(axis=1)
        usable &= np.cumsum(usable) <= _MOST_ROWS
        nothing, folds = np.zeros(len(cells)), np.abs(rows.units) % recipe.folds
        if rows.dependent is not None:
            folds = rows.dependent.folds * recipe.folds // (rows.dependent.folds.max() + 1)
        if usable.sum() < recipe.fewest_for_marginals or len(np.unique(folds[usable])) < 2:
            return None, nothing
        # Values are clipped to one range beyond each end, so that a wild one doesn't make a component.
        low, high = (end[: channels.n_numeric].clip(-1e150, 1e150) for end in views.scaler[:2])
        clipped = cells[usable].clip(2 * low - high, 2 * high - low)
        means, spreads = clipped.mean(axis=0), clipped.std(axis=0)
        scales = np.divide(1, spreads, np.zeros(len(means)), where=spreads > 1e-12 * np.abs(means) + 1e-150)
        standard, count = (clipped - means) * scales, recipe.most_components
        basis = leading_subspace(standard, recipe, 0)

        def fit(chosen: np.ndarray) -> "Mahalanobis":
            centre = standard[chosen].mean(axis=0)
            centred = standard[chosen] - centre
            variances, axes = scipy.linalg.eigh(scatter(centred if basis is None else centred @ basis))
            variances, axes = variances[::-1][:count].clip(0), axes[:, ::-1][:, :count]
            total, n_others = (
                np.square(centred).sum() / len(centred),
                np.count_nonzero(scales) - len(variances),
            )
            residual = max(float(total - variances.sum()), 0) / max(int(n_others), 1)
            components = np.ascontiguousarray(axes if basis is None else basis @ axes, np.float32)
            precisions = 1 / (np.append(variances, residual) + recipe.covariance_ridge)
            return cls(means + centre * spreads, scales, components, precisions, recipe.mahalanobis_weight)

        whole = fit(np.ones(len(standard), bool))
        if whole.precisions[: np.count_nonzero(scales)].max(initial=0) < 1 / _LAW:
            return None, nothing
        distances, columns = nothing.copy(), np.arange(len(means))
        for fold in np.unique(folds):
            distances[folds == fold] = fit(folds[usable] != fold)._distances(cells[folds == fold], columns)
        if not (unit := float(np.quantile(distances[usable], _FREE_SHARE))) > 0:
            return None, nothing
        return whole._replace(precisions=whole.precisions / unit), _penalties(distances / unit, whole.weight)

    def penalties(self, block: np.ndarray, plan: Plan) -> np.ndarray:
        channels = plan.encoder.channels
        return _penalties(
            self._distances(as_floats(block), channels.columns[: channels.n_numeric]), self.weight
        )

    def _distances(self, block: np.ndarray, columns: np.ndarray) -> np.ndarray:
        distances = np.empty(len(block))
        _square_distances(
            *self[:-1], as_floats(block), columns, np.empty(len(self.precisions) - 1), distances
        )
        return distances


def _penalties(distances: np.ndarray, weight: float) -> np.ndarray:
    _take_logarithms(penalties := distances.copy(), float(weight))
    return penalties


@kernel
def _take_logarithms(values: np.ndarray, weight: float) -> None:
    for at in range(len(values)):
        poke(values, at, weight * log2p(greater(peek(values, at) - 1, 0.0)))


@kernel
def _square_distances(
    means: np.ndarray,
    scales: np.ndarray,
    components: np.ndarray,
    precisions: np.ndarray,
    block: np.ndarray,
    columns: np.ndarray,
    projected: np.ndarray,
    distances: np.ndarray,
) -> None:
    for row in range(len(block)):
        for at in range(len(projected)):
            poke(projected, at, 0.0)
        residual, has_gap = 0.0, False
        for column in range(len(means)):
            value = np.float64(block[row, columns[column]])
            has_gap |= value != value
            value = lesser(FARTHEST, greater(-FARTHEST, (value - means[column]) * scales[column])) * (
                scales[column] > 0
            )
            residual += value * value
            for at in range(len(projected)):
                poke(
                    projected,
                    at,
                    peek(projected, at) + value * peek(components, column * len(projected) + at),
                )
        distance = 0.0
        for at in range(len(projected)):
            distance += precisions[at] * (projected[at] * projected[at])
            residual -= projected[at] * projected[at]
        distances[row] = 0.0 if has_gap else distance + precisions[-1] * greater(residual, 0.0)
