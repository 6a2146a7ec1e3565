"""From hits to a score.

Address lengths are spread evenly on a log scale, so matching falls with the logarithm of the distance to a
class. A difference of matchings is therefore a ratio of distances, and the score needs only sums.
"""

from typing import NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.model.default.outer_bound import OuterBound
from twisard.model.paper_scorers import best_classes
from twisard.model.recipe import Recipe
from twisard.model.state import ModelState
from twisard.native.jit import kernel
from twisard.native.simd import greater, lesser, peek, poke

RULED_OUT = -4.0
"""A row scores below this if, and only if, it matches nothing, is past the outer bound or is too empty."""
HIGHEST = 3.9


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
        scores = np.empty(len(ruled_out))
        _score(self.total, deductions, self.lead, recipe.lead_weight, lead_cap, ruled_out, scores)
        return scores


@kernel
def _score(
    totals: np.ndarray,
    deductions: np.ndarray,
    leads: np.ndarray,
    lead_weight: float,
    lead_cap: float,
    ruled_out: np.ndarray,
    scores: np.ndarray,
) -> None:
    for row in range(len(scores)):
        score = peek(totals, row) - peek(deductions, row) + lead_weight * lesser(peek(leads, row), lead_cap)
        poke(scores, row, lesser(greater(score, RULED_OUT), HIGHEST) + 2 * RULED_OUT * ruled_out[row])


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
