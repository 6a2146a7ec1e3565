"""What a row loses from its score for its values alone, whatever its class."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from twisard.model.calibration.rows import CalibrationRows
from twisard.model.plan import Plan
from twisard.model.score.invariants import Invariants
from twisard.model.score.mahalanobis import Mahalanobis
from twisard.model.score.marginals import Marginals
from twisard.model.state import ModelState

_MOST_CODES = 20
"""A numeric column with at most so many distinct values is a setting or a state, and not a measurement."""
_WANDERING_SHARE = 0.5
"""A column wanders if over this share of its variance lies between the stretches of a series."""
_WEIGHT_IN_A_SERIES = 2.0
"""A healthy process wanders out of the RAMs' reach and keeps its laws, so in a series those count for so many
times more. More than this gains little, and catches fewer moves that keep the laws."""


class Centres(NamedTuple):
    """A penalty of ``weight * log(1 + distance / usual)``, for the distance to the nearest cluster mean.

    Only wide detectors from format 2 have it. Nothing fits it any more.
    """

    means: np.ndarray
    """(features, centres), float16."""
    usual: float
    weight: float

    @staticmethod
    def features_of(plan: Plan) -> slice:
        """The features that the centres read: the linear view or, without one, the numeric columns."""
        n_channels, n_linear, _ = plan.encoder.views.widths if plan.encoder.views else (0, 0, 0)
        return (
            slice(n_channels, n_channels + n_linear)
            if n_linear
            else slice(0, plan.encoder.channels.n_numeric)
        )

    def penalties(self, features: np.ndarray, plan: Plan) -> np.ndarray:
        squared = np.zeros((len(features), self.means.shape[1]), np.float32)
        for values, means in zip(
            features[:, self.features_of(plan)].T, self.means.astype(np.float32), strict=True
        ):
            squared += np.square(values[:, None] - means)
        return self.weight * np.log1p(np.sqrt(squared.min(axis=1)).astype(np.float64) / self.usual)


class Penalties(NamedTuple):
    """All the penalties of a model. All but the first are for a model of one class."""

    invariants: Invariants
    marginals: Marginals | None = None
    mahalanobis: Mahalanobis | None = None
    centres: Centres | None = None

    @classmethod
    def fit(
        cls, rows: CalibrationRows, state: ModelState, is_detector: bool
    ) -> tuple["Penalties", np.ndarray]:
        """Fit to the targeted rows, and give each row's penalty had it, or its group, not been learned."""
        plan, recipe = state.plan, state.plan.recipe
        targeted = rows.numbers < len(state.class_index.classes)
        rows = rows if targeted.all() else rows.select(targeted)
        (invariants, held_out), marginals, mahalanobis = Invariants.fit(rows, plan), None, None
        if is_detector and plan.encoder.channels.n_numeric and len(held_out) >= recipe.fewest_for_marginals:
            by_distance = 0.0 * held_out
            if recipe.mahalanobis_weight:
                mahalanobis, by_distance = Mahalanobis.fit(rows, plan)
            if mahalanobis is not None and rows.lag:
                by_distance = _WEIGHT_IN_A_SERIES * by_distance
                mahalanobis = mahalanobis._replace(weight=_WEIGHT_IN_A_SERIES * mahalanobis.weight)
            if recipe.marginal_weight:
                marginals, extra = (
                    _marginals_of_series(rows, plan, mahalanobis is not None)
                    if rows.lag
                    else Marginals.fit(rows, plan)
                )
                held_out += extra
            held_out += by_distance
        by_row = np.zeros(len(targeted))
        by_row[targeted] = held_out
        return cls(invariants, marginals, mahalanobis), by_row

    def of(self, block: np.ndarray, features: np.ndarray, plan: Plan) -> np.ndarray:
        """The sum of the penalties of each new row."""
        penalties = self.invariants.penalties(block, plan)
        if self.marginals is not None:
            penalties += self.marginals.penalties(block, features, plan)
        if self.mahalanobis is not None:
            penalties += self.mahalanobis.penalties(block, plan)
        if self.centres is not None:
            penalties += self.centres.penalties(features, plan)
        return penalties


def _marginals_of_series(
    rows: CalibrationRows, plan: Plan, has_law: bool
) -> tuple[Marginals | None, np.ndarray]:
    """:meth:`Marginals.fit` for a series, without the measurements that wander.

    Some stretch of a healthy log, such as its warm-up, is always past the range of the others in those. The
    marginals would count that one move once for each column, and the threshold would sink to let it pass.
    Under a law all the measurements wander together, and the Mahalanobis distance counts their move once.
    """
    channels, cells = plan.encoder.channels, rows.kept.rows.astype(np.float64)
    columns, scaled = channels.columns[: channels.n_numeric], rows.scaled[:, : channels.n_numeric]
    within = sum(
        np.var(own := scaled[rows.units == unit], axis=0) * len(own) for unit in np.unique(rows.units)
    )
    wanders = has_law | (within < (1 - _WANDERING_SHARE) * scaled.var(axis=0) * len(scaled))
    is_used = ~wanders | [len(np.unique(cells[:, column])) <= _MOST_CODES for column in columns]
    if not is_used.any():
        return None, np.zeros(len(cells))
    cells[:, columns[~is_used]] = np.nan
    marginals, held_out = Marginals.fit(rows._replace(kept=replace(rows.kept, rows=cells)), plan)
    return replace(marginals, scales=marginals.scales * is_used), held_out
