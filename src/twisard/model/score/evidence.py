"""From hits to a score.

Address lengths are spread evenly on a log scale, so matching falls with the logarithm of the distance to a
class. A difference of matchings is therefore a ratio of distances, and the score needs only sums.
"""

from typing import NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.model.paper_scorers import best_classes
from twisard.model.score.outer_bound import OuterBound
from twisard.model.state import ModelState
from twisard.native.jit import kernel
from twisard.native.simd import greater, lesser, peek, poke

RULED_OUT = -4.0
"""A row scores below this if, and only if, it matches nothing, is past the outer bound or is too empty."""
HIGHEST = 3.9
LEAD_WEIGHT = 0.75
"""What a row gains for its lead, or loses for being more like the non-targeted rows."""


class Evidence(NamedTuple):
    """What speaks for each row's best class. The unit is a match in every RAM."""

    nearest: np.ndarray
    total: np.ndarray
    """The matching or, in a classifier, the weighted sum of its terms."""
    lead: np.ndarray
    """Over the non-targeted rows, which can make it negative, and with matching alone over the next class."""
    matched: np.ndarray
    """Whether any class has the row's address in any RAM."""
    confidence: np.ndarray
    """The probability of the best class, or NaN if the model has none."""

    def score(self, deductions: np.ndarray, lead_cap: float, ruled_out: np.ndarray) -> np.ndarray:
        scores = np.empty(len(ruled_out))
        _score(self.total, deductions, self.lead, lead_cap, ruled_out, scores)
        return scores


@kernel
def _score(
    totals: np.ndarray,
    deductions: np.ndarray,
    leads: np.ndarray,
    lead_cap: float,
    ruled_out: np.ndarray,
    scores: np.ndarray,
) -> None:
    for row in range(len(scores)):
        score = peek(totals, row) - peek(deductions, row) + LEAD_WEIGHT * lesser(peek(leads, row), lead_cap)
        poke(scores, row, lesser(greater(score, RULED_OUT), HIGHEST) + 2 * RULED_OUT * ruled_out[row])


def matching_evidence(state: ModelState, hits: np.ndarray, encoded: Encoded) -> Evidence:
    """The evidence of the RAMs alone, for a detector and for the models of older files that have no layer."""
    n_classes, n_rams = len(state.class_index.classes), state.plan.wiring.n_rams
    nearest, best, rival = best_classes(state, hits, encoded)
    if state.class_index.counts[-1]:
        rival = np.maximum(rival, hits[:, n_classes])
    return Evidence(
        nearest,
        best / n_rams,
        (best - rival) / n_rams,
        best > 0,
        np.full(len(hits), 1.0 if n_classes == 1 else np.nan),
    )


def is_out_of_bounds(bound: OuterBound, block: np.ndarray, encoded: Encoded) -> np.ndarray:
    """Whether each row is past the outer bound, or too empty."""
    return bound.crossed(block) if encoded.too_empty is None else bound.crossed(block) | encoded.too_empty
