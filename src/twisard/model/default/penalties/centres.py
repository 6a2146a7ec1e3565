"""The distance to the nearest of a few cluster means, for one class in a wide table.

Among hundreds of columns all distances are nearly alike, and a few RAMs measure them too coarsely.
"""

from typing import NamedTuple

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN
from twisard.encoding.rounding import to_grid
from twisard.model.clusters import microaggregate
from twisard.model.default.rows import CalibrationRows
from twisard.model.kept_rows import run_starts
from twisard.model.plan import Plan
from twisard.native.jit import kernel
from twisard.table.means import means_by
from twisard.table.sampling import ALL

_LARGEST = 6e4
"""What float16 holds."""
_MOST_FOLD_ROWS = 1000
"""Folds times rows, for a small table: it can afford many folds, which waste fewer rows."""


class Centres(NamedTuple):
    """``weight * log(1 + distance / usual)``, in the linear view or, without one, the scaled columns."""

    means: np.ndarray
    """(features, centres), float16."""
    usual: float
    """The median held-out distance."""

    @classmethod
    def fit(
        cls, rows: CalibrationRows, features: np.ndarray, plan: Plan
    ) -> tuple["Centres | None", np.ndarray]:
        """Fit to the rows, and give their penalties under centres fitted without their fold."""
        recipe, distinct = plan.recipe, run_starts(rows.kept.hashes)
        first, width = centre_features(plan)

        def means_of(chosen: np.ndarray) -> np.ndarray:
            points = features[chosen & distinct, first : first + width].clip(-_LARGEST, _LARGEST)
            count = min(len(points) // recipe.rows_per_landmark, recipe.most_centres)
            means = np.ascontiguousarray(means_by(points, microaggregate(points, count)).T, np.float16)
            return to_grid(means) if recipe.compact else means

        folds = np.abs(rows.units) % max(recipe.folds, _MOST_FOLD_ROWS // len(features))
        distances = np.full(len(features), np.inf)
        for fold in np.unique(folds):
            if (rest := folds != fold)[distinct].any():
                distances[~rest] = _least_distances(features[~rest], first, means_of(rest).astype(np.float32))
        # Where these rows set the scales, new rows lie further out, as Student's t does.
        if plan.held_out_below == ALL and plan.n_rows >= recipe.fewest_for_ranges:
            distances *= np.sqrt(plan.n_rows / (plan.n_rows - 2))
        usual = float(np.median(distances))
        if distinct.sum() < FEWEST_IN_MEAN or not 0 < usual < np.inf:
            return None, np.zeros(len(features))
        fitted = cls(means_of(distinct), usual)
        return fitted, fitted._penalties(distances, plan)

    def penalties(self, features: np.ndarray, plan: Plan) -> np.ndarray:
        return self._penalties(
            _least_distances(features, centre_features(plan)[0], self.means.astype(np.float32)), plan
        )

    def _penalties(self, distances: np.ndarray, plan: Plan) -> np.ndarray:
        return centre_weight(plan) * np.log1p(distances / self.usual)


def centre_weight(plan: Plan) -> float:
    return plan.recipe.centre_weight * (1 - plan.recipe.narrow / plan.encoder.channels.n_numeric)


def centre_features(plan: Plan) -> tuple[int, int]:
    """The first feature that the centres read, and how many."""
    n_channels, n_linear, _ = plan.encoder.views.widths if plan.encoder.views else (0, 0, 0)
    return (n_channels, n_linear) if n_linear else (0, plan.encoder.channels.n_numeric)


def _least_distances(features: np.ndarray, first: int, means: np.ndarray) -> np.ndarray:
    _sum_squares(features, first, means, squared := np.zeros((len(features), means.shape[1]), np.float32))
    return np.sqrt(squared.min(axis=1)).astype(np.float64)


@kernel
def _sum_squares(features: np.ndarray, first: int, means: np.ndarray, squared: np.ndarray) -> None:
    """In one fixed order, so that a row's score doesn't depend on its batch."""
    for row in range(len(features)):
        sums = squared[row]
        for feature in range(len(means)):
            value, line = features[row, first + feature], means[feature]
            for centre in range(len(sums)):
                sums[centre] += (value - line[centre]) * (value - line[centre])
