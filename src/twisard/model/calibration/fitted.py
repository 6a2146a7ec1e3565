"""A calibration as a value, and the scores of new rows under it."""

from typing import NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.model.calibration.figures import Figures
from twisard.model.calibration.p_values import KnownScores, ReferenceScores
from twisard.model.calibration.persistence import Persistence
from twisard.model.calibration.rows import Basis
from twisard.model.score.evidence import Evidence, is_out_of_bounds, matching_evidence
from twisard.model.score.outer_bound import OuterBound
from twisard.model.score.penalties import Penalties
from twisard.model.score.suspects import Suspects
from twisard.model.score.terms import Classifier
from twisard.model.state import ModelState


class Calibration(NamedTuple):
    """``evidence - class offset - penalties``, ranked among the held-out scores of known rows."""

    classifier: Classifier | None
    """None where the matching alone is the evidence."""
    suspects: Suspects | None
    penalties: Penalties
    bound: OuterBound
    offsets: np.ndarray
    """(classes,): makes up for a class's being tighter or looser than the others."""
    lead_cap: float
    reference: ReferenceScores
    n_rows: int
    least_rank: float
    """How many rows the reference ranks, and the least p-value that is not from its fitted tail."""
    basis: Basis
    known: KnownScores
    figures: Figures = Figures()
    max_size: int | None = None
    n_rams: int | None = None
    """The size that it was made to fit, if any, and how many of the state's first RAMs had room."""
    persistence: Persistence | None = None
    """How the scores of known rows depend on those before them, if that showed."""
    n_behind: int = 0
    """How many rows were learned or forgotten since it was made."""

    def answering(self, state: ModelState) -> ModelState:
        """As much of the state as this scores with."""
        return state if self.n_rams is None else state.first(self.n_rams)

    @property
    def has_confidence(self) -> bool:
        """Whether it gives probabilities, as those from before format 3 don't."""
        return len(self.offsets) == 1 or (
            self.classifier is not None and self.classifier.layer.has_probabilities
        )

    def hits(self, state: ModelState, encoded: Encoded) -> np.ndarray:
        """The hits of new rows, less those that suspects can't vouch for."""
        hits = state.hits(encoded.levels)
        if self.suspects is not None:
            hits[:, 0] = self.suspects.capped(hits[:, 0], encoded.levels)
        return hits


def score_rows(
    calibration: Calibration,
    state: ModelState,
    hits: np.ndarray,
    block: np.ndarray,
    encoded: Encoded,
    penalties: np.ndarray,
) -> tuple[Evidence, np.ndarray, np.ndarray]:
    """The evidence on each row, its score, and whether it is ruled out."""
    if calibration.classifier is None:
        evidence = matching_evidence(state, hits, encoded)
    else:
        evidence = calibration.classifier.weigh(state, hits, encoded.features)
    ruled_out = is_out_of_bounds(calibration.bound, block, encoded) | ~evidence.matched
    deductions = calibration.offsets[evidence.nearest] + penalties
    return evidence, evidence.score(deductions, calibration.lead_cap, ruled_out), ruled_out


def score_new_rows(
    calibration: Calibration, state: ModelState, block: np.ndarray, encoded: Encoded | None = None
) -> tuple[Evidence, np.ndarray, np.ndarray]:
    """:func:`score_rows` of rows that are not left out of anything."""
    encoded = encoded or state.plan.encoder.encode(block)
    penalties = calibration.penalties.of(block, encoded.features, state.plan)
    return score_rows(calibration, state, calibration.hits(state, encoded), block, encoded, penalties)
