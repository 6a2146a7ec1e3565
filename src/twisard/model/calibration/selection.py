"""Noticing that rows are being learned because the model rejected them.

Such rows are the hardest of their classes. If they calibrated, each round of review would lower the threshold
for all rows. So they are learned as any others, and left out of calibration.
"""

import numpy as np

from twisard.model.calibration.fitted import Calibration, score_rows
from twisard.model.class_index import ClassIndex
from twisard.model.fair_rows import FairRows
from twisard.model.kept_rows import KeptRows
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


def fair_rows_after(
    state: ModelState,
    new: ModelState,
    calibration: Calibration,
    classes: ClassIndex,
    thresholds: np.ndarray,
    least_confidence: float,
    are_picked: bool = False,
) -> FairRows:
    """What ``state.fair`` becomes when the rows of ``new`` are learned.

    The ``calibration`` is the latest by which a user could have picked rows, and has those ``classes``. Only
    their rows can tell how the batch was picked, since most rows of any other class are rejected anyway.
    ``are_picked`` says that a person was shown the rows for being rejected or answered wrongly.
    """
    fair, kept = state.fair, new.kept_rows
    numbers = new.class_index.by_id(classes.find(new.class_index.classes))[kept.ids]
    kept = kept.select((numbers >= 0) & (numbers < len(classes.classes)))
    if calibration.least_rank > state.plan.recipe.usual_rate:  # So few rows reject much that is fair.
        return fair
    if not len(kept) or (state.class_index.find(classes.classes) < 0).any():
        return fair
    nearest, scores, confidences = _score(
        state, kept.select(np.arange(len(kept)) < _MOST_JUDGED), calibration, classes
    )
    rejected = (scores < thresholds[nearest]) | (confidences < least_confidence)
    is_small = len(kept) < _FEWEST_OF_A_KIND
    streak = fair.streak * is_small + int(rejected.sum() - _REJECTED_PER_ACCEPTED * (~rejected).sum())
    fair = fair._replace(streak=int(np.clip(streak, 0, _LONGEST_STREAK)) * is_small)
    p_values, rates = (calibration.reference.p_values(each) for each in (scores, thresholds[nearest]))
    seem_fair = streak < _SHORTEST_STREAK and not are_picked
    if seem_fair or (not is_small and np.median(p_values / rates) < _FAR):
        return fair
    # A row that was learned fairly before stays fair, and so does one that was drawn at random.
    drawn = np.array([key for key, pin in new.examples.pins.items() if pin.check], np.int64)
    fair_already = np.append(state.kept_rows.hashes, drawn)
    return fair._replace(unfair=np.union1d(fair.unfair, np.setdiff1d(new.kept_rows.hashes, fair_already)))


def _score(
    state: ModelState, rows: KeptRows, calibration: Calibration, classes: ClassIndex
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's nearest class, score and confidence, from today's counts and an older calibration."""
    state = calibration.answering(state)
    encoded = state.plan.encoder.encode(rows.rows)
    columns = state.class_index.find(classes.classes)[classes.counts > 0]
    hits = calibration.hits(state, encoded).take(columns, axis=1, mode="clip")
    penalties = calibration.penalties.of(rows.rows, encoded.features, state.plan)
    evidence, scores, _ = score_rows(
        calibration, state.view(class_index=classes), hits, rows.rows, encoded, penalties
    )
    return evidence.nearest, scores, evidence.confidence
