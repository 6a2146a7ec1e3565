"""A row's best few classes with their p-values, and its probability of every class."""

from collections.abc import Iterator

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.model.calibration.fitted import Calibration
from twisard.model.score.evidence import Evidence, is_out_of_bounds, matching_evidence
from twisard.model.state import ModelState


def rank_classes(
    calibration: Calibration, state: ModelState, count: int, block: np.ndarray, encoded: Encoded
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of each row's ``count`` best classes, and their p-values, which don't rise."""
    penalties = calibration.penalties.of(block, encoded.features, state.plan)
    outside, numbers, p_values = is_out_of_bounds(calibration.bound, block, encoded), [], []
    for evidence in _in_turn(calibration, state, count, encoded):
        ruled_out, deductions = outside | ~evidence.matched, calibration.offsets[evidence.nearest] + penalties
        score = evidence.score(deductions, calibration.lead_cap, ruled_out)
        numbers.append(evidence.nearest)
        p_values.append(calibration.reference.p_values(score, ruled_out))
    # A loose class can have the higher p-value although it is not the nearer.
    return np.column_stack(numbers), np.minimum.accumulate(np.column_stack(p_values), axis=1)


def _in_turn(calibration: Calibration, state: ModelState, count: int, encoded: Encoded) -> Iterator[Evidence]:
    """The evidence for the best class, then for the best of the others, and so on."""
    hits = calibration.hits(state, encoded)
    if calibration.classifier is not None:
        yield from calibration.classifier.ranked(state, hits, encoded.features, count)
        return
    yield (best := matching_evidence(state, hits, encoded))
    rows, matching = (
        np.arange(len(hits)),
        hits[:, : len(state.class_index.classes)] / state.plan.wiring.n_rams,
    )
    matching[rows, best.nearest] = -1
    for nearest in np.argsort(-matching, axis=1, kind="stable").T[: count - 1]:
        own = matching[rows, nearest]
        yield Evidence(nearest, own, np.minimum(own - best.total, best.lead), own > 0, best.confidence)


def class_probabilities(
    calibration: Calibration, state: ModelState, block: np.ndarray, encoded: Encoded
) -> tuple[np.ndarray]:
    """Each row's probability of each class, from a calibration that has them."""
    if calibration.classifier is None:
        return (np.ones((len(block), 1)),)
    return (calibration.classifier.probabilities(state, state.hits(encoded.levels), encoded.features),)
