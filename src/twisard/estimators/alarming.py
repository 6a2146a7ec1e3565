"""The default models' methods that rest on the scores of known rows."""

from typing import Any

import numpy as np

from twisard.estimators.base import RamModel
from twisard.estimators.locking import reads
from twisard.estimators.methods import rows_and_scores
from twisard.model.batches import UnknownShare, check_discovery_rate, estimate_share, pick_alarms
from twisard.model.decision import Decision
from twisard.model.default.calibration import Familiarity
from twisard.model.known_scores import KnownScores
from twisard.parameters import spelled


@reads
def known_scores(self: RamModel[Familiarity]) -> KnownScores:
    """The held-out scores of known rows. Raises a ValueError if there are none."""
    known = self._calibrated().known
    if not known.pooled.any():
        raise ValueError(
            "the model has too few rows of each class to show how known rows score: learn more, or give "
            f"some to {spelled('recalibrate', '`twisard recalibrate`')}"
        )
    return known


@reads
def alarms(
    self: RamModel[Familiarity],
    X: Any,
    false_discovery_rate: float = 0.1,
    *,
    decision: Decision | None = None,
) -> np.ndarray:
    """Pick the rows of a batch to look at, so that on average at most this share of them are known rows.

    Unlike ``predict``, a row's answer depends on the whole batch, and not on the false rejection rates.
    ``decision``, the result of ``decide(X)`` if you have it, saves scoring the rows again.

    Returns
    -------
    ndarray of shape (rows,), bool
    """
    rate = check_discovery_rate(false_discovery_rate)
    return pick_alarms(known_scores(self), _scores(self, X, decision), rate)


@reads
def unknown_share(self: RamModel[Familiarity], X: Any, *, decision: Decision | None = None) -> UnknownShare:
    """A lower estimate of how much of a batch is of no known class, with a 95% interval."""
    return estimate_share(known_scores(self), _scores(self, X, decision))


def _scores(model: RamModel[Familiarity], X: Any, decision: Decision | None) -> np.ndarray:
    return rows_and_scores(model, X, decision)[1].score
