"""What every model that can reject a row offers."""

from typing import Any

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.encoding.rows import Rows
from twisard.estimators.base import MemoryModel
from twisard.scoring.verdict import Verdict


class Rejecting(MemoryModel):
    """A model on RAMs that tells familiar rows from unfamiliar ones."""

    def _judge(self, block: np.ndarray, encoded: Encoded) -> Verdict:
        """The verdict on one block of rows."""
        raise NotImplementedError

    def _verdict(self, X: Any) -> Verdict:
        self._trained()
        return self._verdict_on(self.schema_.bind(X))

    def _verdict_on(self, rows: Rows) -> Verdict:
        self._calibration()
        return Verdict(*self._map_rows(rows, self._judge))

    def score_samples(self, X: Any) -> np.ndarray:
        """How familiar each row is: higher is more familiar."""
        return self._verdict(X).score
