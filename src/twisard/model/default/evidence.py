"""From hits to a score.

Address lengths are spread evenly on a log scale, so matching falls with the logarithm of the distance to a
class. A difference of matchings is therefore a ratio of distances, and the score needs only sums.
"""

from typing import NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.model.default.outer_bound import OuterBound
from twisard.model.nearest import best_classes
from twisard.model.recipe import Recipe
from twisard.model.state import ModelState

RULED_OUT = -4.0
"""A row scores below this if, and only if, it matches nothing, is past the outer bound or is too empty."""
_HIGHEST = 3.9


class Evidence(NamedTuple):
    """What speaks for each row's best class, in shares of the RAMs."""

    nearest: np.ndarray
    total: np.ndarray
    """The matching and, with a head, the closeness and the regression."""
    lead: np.ndarray
    """Over the non-targeted rows, which can make it negative, and without a head over the next class too."""
    matched: np.ndarray
    """Whether any class has the row's address in any RAM."""

    def score(
        self, deductions: np.ndarray, lead_cap: float, ruled_out: np.ndarray, recipe: Recipe
    ) -> np.ndarray:
        score = self.total - deductions + recipe.lead_weight * np.minimum(self.lead, lead_cap)
        return np.minimum(np.maximum(score, RULED_OUT), _HIGHEST) + 2 * RULED_OUT * ruled_out


def matching_evidence(state: ModelState, hits: np.ndarray, encoded: Encoded) -> Evidence:
    """The evidence of the RAMs alone."""
    n_classes, n_rams = len(state.class_index.classes), state.plan.wiring.n_rams
    nearest, best, rival = best_classes(state, hits, encoded)
    if state.class_index.counts[-1]:
        rival = np.maximum(rival, hits[:, n_classes])
    return Evidence(nearest, best / n_rams, (best - rival) / n_rams, best > 0)


def is_out_of_bounds(bound: OuterBound, block: np.ndarray, encoded: Encoded) -> np.ndarray:
    """Whether each row is past the outer bound, or too empty."""
    return bound.crossed(block) if encoded.too_empty is None else bound.crossed(block) | encoded.too_empty
