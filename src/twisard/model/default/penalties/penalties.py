"""All the penalties together."""

from typing import NamedTuple

import numpy as np

from twisard.model.default.penalties.centres import Centres
from twisard.model.default.penalties.invariants import Invariants
from twisard.model.default.penalties.marginals import Marginals
from twisard.model.default.rows import CalibrationRows
from twisard.model.plan import Plan
from twisard.model.state import ModelState


class Penalties(NamedTuple):
    """What rows lose from their scores. The last two are for one class without a head."""

    invariants: Invariants
    marginals: Marginals | None
    centres: Centres | None

    @classmethod
    def fit(cls, rows: CalibrationRows, state: ModelState, has_head: bool) -> tuple["Penalties", np.ndarray]:
        """Fit to the targeted rows, and give each row's penalty had it, or its group, not been learned."""
        plan, recipe, n_classes = state.plan, state.plan.recipe, len(state.class_index.classes)
        targeted, n_numeric = rows.numbers < n_classes, plan.encoder.channels.n_numeric
        rows = rows if targeted.all() else rows.select(targeted)
        (invariants, held_out), marginals, centres = Invariants.fit(rows, plan), None, None
        if n_classes == 1 and not has_head and n_numeric and len(held_out):
            features = plan.encoder.encode(rows.kept.rows).features
            if recipe.marginal_weight and len(features) >= recipe.fewest_for_marginals:
                marginals, extra = Marginals.fit(rows, features, plan)
                held_out += extra
            if recipe.centre_weight and n_numeric > recipe.narrow:
                centres, extra = Centres.fit(rows, features, plan)
                held_out += extra
        by_row = np.zeros(len(targeted))
        by_row[targeted] = held_out
        return cls(invariants, marginals, centres), by_row

    def of(self, block: np.ndarray, features: np.ndarray, plan: Plan) -> np.ndarray:
        penalties = self.invariants.penalties(block, plan)
        if self.marginals is not None:
            penalties += self.marginals.penalties(block, features, plan)
        if self.centres is not None:
            penalties += self.centres.penalties(features, plan)
        return penalties
