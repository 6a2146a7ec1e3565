"""What an estimator on RAMs asks of the object that turns hits into decisions."""

from typing import Any, Protocol, TypeVar

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.model.decision import Scores
from twisard.model.plan import Batch
from twisard.model.state import ModelState

Calibration = TypeVar("Calibration")


class Scorer(Protocol[Calibration]):
    """A scorer has settings only. The estimator keeps the calibration that it derives from a state."""

    def calibrate(self, state: ModelState, batch: Batch | None, threads: int) -> Calibration:
        """Derive the calibration. ``batch``, if given, is all that was learned."""

    def judge(
        self, calibration: Calibration, state: ModelState, block: np.ndarray, encoded: Encoded
    ) -> Scores:
        """Score one block of rows."""

    def held_out(self, calibration: Calibration, state: ModelState) -> tuple[np.ndarray, np.ndarray]:
        """The class numbers of some learned rows, and whether each is named rightly when it is left out."""

    def describe(self, calibration: Calibration | None, state: ModelState) -> dict[str, Any]:
        """The scorer's entries in a summary. A state with no classes has no calibration."""
