"""The default models' methods that rest on the scores of known rows."""

from twisard.estimators.base import RamModel
from twisard.estimators.locking import reads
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
