"""The decision of the default models."""

from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from twisard.encoding.encoder import Encoded
from twisard.model.batch import Batch
from twisard.model.calibration.calibrating import calibrate
from twisard.model.calibration.class_rates import check_class_rates
from twisard.model.calibration.error_rate import doubtful_share
from twisard.model.calibration.figures import describe_quality
from twisard.model.calibration.fitted import Calibration, score_new_rows, score_rows
from twisard.model.calibration.folds import held_out_hits
from twisard.model.calibration.p_values import rounded
from twisard.model.calibration.rows import Basis, CalibrationRows
from twisard.model.decision import Scores, is_accepted
from twisard.model.default.rates import confidence_for, require_confidence, thresholds_for
from twisard.model.recipe import Recipe
from twisard.model.score.evidence import RULED_OUT
from twisard.model.score.penalties import Penalties
from twisard.model.score.suspects import Suspects
from twisard.model.state import ModelState
from twisard.native.threads import spans
from twisard.parameters import check_error_rate, check_rate, option_name
from twisard.table.sampling import fingerprints


class PValueScorer(NamedTuple):
    """Rejects a row whose p-value is at most the rate or, with class rates, by its class's threshold.

    With a ``max_error_rate``, it also gives no class to a familiar row whose confidence is too low.
    """

    false_reject_rate: float
    class_rates: Any = None
    max_error_rate: float | None = None

    @classmethod
    def checked(
        cls, false_reject_rate: Any, class_rates: Any = None, max_error_rate: Any = None
    ) -> "PValueScorer":
        """From a model's parameters."""
        check_class_rates(class_rates)
        return cls(check_rate(false_reject_rate), class_rates, check_error_rate(max_error_rate))

    def least_confidence(self, calibration: Calibration, state: ModelState) -> float:
        """The confidence that a familiar row needs to be given its class. It is rounded to float32 first."""
        if self.max_error_rate is None:
            return 0.0
        require_confidence(calibration, option_name("max_error_rate"))
        return confidence_for(calibration.known, self.thresholds(calibration, state), self.max_error_rate)

    def thresholds(self, calibration: Calibration, state: ModelState) -> np.ndarray:
        """The least accepted score in each nearest class, as float32, to which scores are rounded first."""
        return thresholds_for(
            calibration, state.class_index.classes, self.class_rates, self.false_reject_rate
        )

    def calibrate(self, state: ModelState, batch: Batch | None, threads: int) -> Calibration:
        with threadpool_limits(1):  # Linear algebra rounds differently on different numbers of threads.
            return calibrate(state, threads)

    def answering(self, calibration: Calibration, state: ModelState) -> ModelState:
        return calibration.answering(state)

    def judge(
        self, calibration: Calibration, state: ModelState, block: np.ndarray, encoded: Encoded
    ) -> Scores:
        evidence, score, ruled_out = score_new_rows(calibration, state, block, encoded)
        nearest, p_value = evidence.nearest, calibration.reference.p_values(score, ruled_out)
        if self.class_rates:
            familiar = rounded(score) >= self.thresholds(calibration, state)[nearest]
        else:
            familiar = is_accepted(p_value, self.false_reject_rate)
        if self.max_error_rate is None:
            return Scores(nearest, score, p_value, familiar, evidence.confidence, np.zeros(len(score), bool))
        doubtful = familiar & (rounded(evidence.confidence) < self.least_confidence(calibration, state))
        return Scores(nearest, score, p_value, familiar & ~doubtful, evidence.confidence, doubtful)

    def held_out(self, calibration: Calibration, state: ModelState) -> tuple[np.ndarray, np.ndarray]:
        known = calibration.known
        least = max(calibration.reference.least_accepted(self.false_reject_rate), RULED_OUT)
        return known.classes, (known.nearest == known.classes) & (known.scores >= np.float32(least))

    def describe(self, calibration: Calibration | None, state: ModelState) -> dict[str, Any]:
        basis = calibration.basis if calibration else Basis.of(None, state.by_group is not None)
        return {
            "false_reject_rate": self.false_reject_rate,
            "calibration_rows": 0 if calibration is None else calibration.n_rows,
            "calibrated_on": str(basis),
            "recalibrated": calibration is not None and calibration.known.recent,
            "threshold_rests_on": "nothing" if calibration is None else self._rests_on(calibration),
            "rows_since_refresh": 0 if calibration is None else calibration.n_behind,
            "encoding_chosen_for_rows": state.plan.n_rows,
            "encoding_outgrown": state.plan.is_outgrown(
                state.n_rows, len(state.class_index.classes), state.plan.recipe.outgrowing_growth
            ),
            **({} if calibration is None else self._describe_extras(calibration, state)),
            **({"max_size": calibration.max_size} if calibration and calibration.max_size else {}),
        }

    def _describe_extras(self, calibration: Calibration, state: ModelState) -> dict[str, Any]:
        thresholds, figures = self.thresholds(calibration, state), calibration.figures
        described: dict[str, Any] = describe_quality(
            calibration.known, figures, thresholds, self.false_reject_rate
        )
        described["rows_learned_as_rejected"] = figures.n_unfair
        if calibration.classifier is None:
            return described | {"suspect_rows": calibration.suspects.n_rows if calibration.suspects else 0}
        forest = calibration.classifier.forest
        described["n_trees"] = 0 if forest is None else len(forest.roots)
        if self.max_error_rate is not None:
            least = self.least_confidence(calibration, state)
            described["max_error_rate"], described["least_confidence"] = self.max_error_rate, min(least, 1.0)
            described["expected_doubtful"] = doubtful_share(calibration.known, thresholds, least)
        return described

    def _rests_on(self, calibration: Calibration) -> str:
        if calibration.basis == Basis.STRANGERS:
            return "strangers"
        if calibration.least_rank <= self.false_reject_rate:
            return "ranks"
        return "fitted tail" if calibration.reference.shares[0] <= self.false_reject_rate else "outer bound"


def leave_one_out_scores(calibration: Calibration, state: ModelState, batch: Batch) -> np.ndarray:
    """The scores of a one-class model's own rows, each left out as a calibration row is."""
    plan, scores = state.plan, []
    with threadpool_limits(1):
        rows = CalibrationRows.of(state)
        held_out = Penalties.fit(rows, state, is_detector=True)[1]
        doubted = _doubted_hits(calibration, state, rows, held_out)
    pieces = spans(len(batch.rows), plan.encoder.rows_to_read(1))
    hashes = np.concatenate([fingerprints(batch.rows.block(*span)) for span in pieces])
    kept, at = np.isin(hashes, rows.kept.hashes), rows.kept.hashes.searchsorted(hashes)
    left_out = _copies_left_out(hashes, rows, plan.recipe)
    # A row that is not kept goes with the last one before it that is.
    at = at[np.maximum.accumulate(np.where(kept, np.arange(len(kept)), kept.argmax()))].clip(
        0, len(held_out) - 1
    )
    for part in (slice(*span) for span in pieces):
        block = batch.rows.block(part.start, part.stop)
        encoded, own = plan.encoder.encode(block), at[part][kept[part]]
        if rows.dependent is None:
            groups = np.zeros(len(block), np.uint64) if batch.groups is None else batch.groups[part]
            ids = np.full(len(block), state.class_index.ids[0])
            hits = state.held_out_hits(encoded.levels, ids, left_out[part], groups)
        else:
            hits = state.hits(encoded.levels)
            hits[:, 0] -= rows.hits_from_group(state, block, rows.dependent.folds[at[part]])[len(rows.kept) :]
        # A row that is not kept had no part in the suspects or the penalties, and pays as a new one does.
        if calibration.suspects is not None:
            capped = calibration.suspects.capped(hits[:, 0], encoded.levels)
            capped[kept[part]] = hits[kept[part], 0] - doubted[own].clip(max=hits[kept[part], 0])
            hits[:, 0] = capped
        penalties = calibration.penalties.of(block, encoded.features, plan)
        penalties[kept[part]] = held_out[own]
        scores.append(score_rows(calibration, state, hits, block, encoded, penalties)[1])
    return np.concatenate(scores)


def _doubted_hits(
    calibration: Calibration, state: ModelState, rows: CalibrationRows, penalties: np.ndarray
) -> np.ndarray:
    """How many of its held-out hits each kept row loses for coming from suspects alone."""
    if calibration.suspects is None:
        return np.zeros(len(rows.numbers), np.int64)
    hits = held_out_hits(state, rows)(np.arange(len(rows.numbers)))[:, 0]
    return np.asarray(hits - Suspects.fit(state, rows, hits, penalties)[1], np.int64)


def _copies_left_out(hashes: np.ndarray, rows: CalibrationRows, recipe: Recipe) -> np.ndarray:
    """All of a row's copies. In discrete data just one, unless the row is among the very rarest."""
    _, which, copies = np.unique(hashes, return_inverse=True, return_counts=True)
    if (rows.repeats == 1).all():
        return copies[which]
    rising = np.sort(copies)
    as_rare = np.cumsum(rising)[rising.searchsorted(copies, "right") - 1]
    return np.where(as_rare <= recipe.rarest_share * len(hashes), copies, 1)[which]
