"""The decision of the default models."""

from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from twisard.encoding.encoder import Encoded
from twisard.model.decision import Scores, is_accepted
from twisard.model.default.calibration import Familiarity, calibrate
from twisard.model.default.evidence import is_out_of_bounds, matching_evidence
from twisard.model.default.penalties.penalties import Penalties
from twisard.model.default.rows import CalibrationRows
from twisard.model.plan import Batch
from twisard.model.state import ModelState
from twisard.native.threads import spans
from twisard.table.fingerprints import fingerprints


class PValueScorer(NamedTuple):
    """Rejects a row whose p-value is at most the rate."""

    false_reject_rate: float

    def calibrate(self, state: ModelState, batch: Batch | None, threads: int) -> Familiarity:
        with threadpool_limits(1):  # Linear algebra rounds differently on different numbers of threads.
            return calibrate(state, threads)

    def judge(
        self, calibration: Familiarity, state: ModelState, block: np.ndarray, encoded: Encoded
    ) -> Scores:
        penalties = calibration.penalties.of(block, encoded.features, state.plan)
        nearest, score, ruled_out = _score(
            calibration, state, state.hits(encoded.levels), block, encoded, penalties
        )
        p_value = calibration.reference.p_values(score) * ~ruled_out
        return Scores(nearest, score, p_value, is_accepted(p_value, self.false_reject_rate))

    def held_out(self, calibration: Familiarity, state: ModelState) -> tuple[np.ndarray, np.ndarray]:
        named, reference = calibration.named, calibration.reference
        accepted = is_accepted(reference.p_values(reference.scores), self.false_reject_rate)
        return np.maximum(named, ~named), (named >= 0) & accepted

    def describe(self, calibration: Familiarity | None, state: ModelState) -> dict[str, Any]:
        return {
            "false_reject_rate": self.false_reject_rate,
            "calibration_rows": 0 if calibration is None else len(calibration.reference.scores),
            "calibrated_on": "rows" if state.by_group is None else "groups",
            "encoding_chosen_for_rows": state.plan.n_rows,
            "encoding_outgrown": state.plan.is_outgrown(
                state.n_rows, len(state.class_index.classes), state.plan.recipe.outgrowing_growth
            ),
        }


def leave_one_out_scores(calibration: Familiarity, state: ModelState, batch: Batch) -> np.ndarray:
    """The scores of a one-class model's own rows, each left out with its group."""
    rows, plan, scores = CalibrationRows.of(state), state.plan, []
    with threadpool_limits(1):
        held_out = Penalties.fit(rows, state, has_head=False)[1]
    for start, stop in spans(len(batch.rows), plan.encoder.rows_to_read(1)):
        block, ones = batch.rows.block(start, stop), np.ones(stop - start, np.int64)
        encoded, hashes = plan.encoder.encode(block), fingerprints(block)
        groups = np.zeros(len(block), np.uint64) if batch.groups is None else batch.groups[start:stop]
        hits = state.held_out_hits(encoded.levels, ones * state.class_index.ids[0], ones, groups)
        # A row that is not kept had no part in the penalties, and pays as a new one does.
        penalties, kept = (
            calibration.penalties.of(block, encoded.features, plan),
            np.isin(hashes, rows.kept.hashes),
        )
        penalties[kept] = held_out[rows.kept.hashes.searchsorted(hashes[kept])]
        scores.append(_score(calibration, state, hits, block, encoded, penalties)[1])
    return np.concatenate(scores)


def _score(
    calibration: Familiarity,
    state: ModelState,
    hits: np.ndarray,
    block: np.ndarray,
    encoded: Encoded,
    penalties: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's nearest class, its score, and whether it is ruled out."""
    head = calibration.head
    evidence = (
        matching_evidence(state, hits, encoded)
        if head is None
        else head.weigh(state, hits, encoded.features)[0]
    )
    ruled_out = is_out_of_bounds(calibration.bound, block, encoded) | ~evidence.matched
    deductions = calibration.offsets[evidence.nearest] + penalties
    return (
        evidence.nearest,
        evidence.score(deductions, calibration.lead_cap, ruled_out, state.plan.recipe),
        ruled_out,
    )
