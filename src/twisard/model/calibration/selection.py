"""Noticing that rows are being learned because the model rejected them.

Such rows are the hardest of their classes. If they calibrated, each round of review would lower the threshold
for all rows. So they are learned as any others, and left out of calibration.
"""

from typing import NamedTuple

import numpy as np

from twisard.model.calibration.fitted import Calibration, score_rows
from twisard.model.class_index import ClassIndex
from twisard.model.fair_rows import FairRows
from twisard.model.score.evidence import RULED_OUT
from twisard.model.state import ModelState

_MOST_JUDGED = 256
"""A random so many rows tell the share that is rejected to within a few points."""
_REJECTED_PER_ACCEPTED = 2
"""Rows were picked for being rejected if there are more than this. Drift seldom rejects two rows in three."""
_FEWEST_OF_A_KIND = 20
"""A smaller batch can't show that it is fair, or of a new kind, and is judged with the batches before it."""
_SHORTEST_STREAK, _LONGEST_STREAK = 3, 8
"""Fewer rejected rows in a row come by chance. After the most, three accepted ones end the streak."""
_FAR = 0.05
"""Rejected rows of a known kind have p-values spread evenly up to the rate. If their median is below this
share of the rate, they are of a new kind, all of whose rows would have been rejected."""


class Judged(NamedTuple):
    """What a model made of some rows of its known classes, before it learned them."""

    p_values: np.ndarray
    rates: np.ndarray
    """The p-value at the threshold of each row's nearest class."""
    rejected: np.ndarray


def judge_batch(
    state: ModelState,
    new: ModelState,
    calibration: Calibration,
    classes: ClassIndex,
    thresholds: np.ndarray,
    least_confidence: float,
) -> Judged | None:
    """Judge a sample of the rows of ``new``, which ``state`` is about to learn. None if they tell nothing.

    The ``calibration`` is the latest by which a user could have picked rows, and has those ``classes``. Only
    their rows can tell how the batch was picked, since most rows of any other class are rejected anyway.
    """
    kept = new.kept_rows
    numbers = new.class_index.by_id(classes.find(new.class_index.classes))[kept.ids]
    chosen = np.flatnonzero((numbers >= 0) & (numbers < len(classes.classes)))[:_MOST_JUDGED]
    if calibration.least_rank > state.plan.recipe.usual_rate:  # So few rows reject much that is fair.
        return None
    if not len(chosen) or ((columns := state.class_index.find(classes.classes)) < 0).any():
        return None
    nearest, scores, confidences = _score(state, kept.rows[chosen], calibration, classes, columns)
    p_values = calibration.reference.p_values
    rejected = (scores < thresholds[nearest]) | (confidences < least_confidence)
    return Judged(p_values(scores, scores < RULED_OUT), p_values(thresholds[nearest]), rejected)


def fair_rows_after(state: ModelState, new: ModelState, judged: Judged, are_picked: bool) -> FairRows:
    """What ``state.fair`` becomes when the rows of ``new`` are learned.

    ``are_picked`` says that a person was shown the rows for being rejected or answered wrongly.
    """
    fair, n_rows, n_rejected = state.fair, len(judged.rejected), np.count_nonzero(judged.rejected)
    is_small = n_rows < _FEWEST_OF_A_KIND
    streak = fair.streak * is_small + int(n_rejected - _REJECTED_PER_ACCEPTED * (n_rows - n_rejected))
    fair = fair._replace(streak=min(max(streak, 0), _LONGEST_STREAK) * is_small)
    seem_fair = streak < _SHORTEST_STREAK and not are_picked
    if seem_fair or (not is_small and np.median(judged.p_values / judged.rates) < _FAR):
        return fair
    # A row that was learned fairly before stays fair, and so does one that was drawn at random.
    hashes, drawn = new.kept_rows.hashes, [key for key, pin in new.examples.pins.items() if pin.check]
    unfair = hashes[(state.copies_kept(hashes) <= 0) & ~np.isin(hashes, np.array(drawn, np.int64))]
    return fair._replace(unfair=np.union1d(fair.unfair, unfair))


def _score(
    state: ModelState, rows: np.ndarray, calibration: Calibration, classes: ClassIndex, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's nearest class, score and confidence, from today's counts and an older calibration.

    ``columns`` has today's number of each of its ``classes``.
    """
    state = calibration.answering(state)
    encoded = state.plan.encoder.encode(rows)
    hits = calibration.hits(state, encoded).take(columns[classes.counts > 0], axis=1, mode="clip")
    penalties = calibration.penalties.of(rows, encoded.features, state.plan)
    evidence, scores, _ = score_rows(
        calibration, state.view(class_index=classes), hits, rows, encoded, penalties
    )
    return evidence.nearest, scores, evidence.confidence
