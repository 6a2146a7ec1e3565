"""WiSARD's decision (Cardoso et al., Eq. 2b): the best class, whatever its matching."""

from typing import Any, NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoded
from twisard.limits import MAX_CLASSES
from twisard.memory.matching import top_two
from twisard.model.decision import Scores
from twisard.model.plan import Batch
from twisard.model.state import ModelState


class ClosedScorer(NamedTuple):
    """Accepts every row, and so has nothing to calibrate."""

    bleaching: bool

    def calibrate(self, state: ModelState, batch: Batch | None, threads: int) -> tuple[()]:
        return ()

    def judge(self, calibration: tuple[()], state: ModelState, block: np.ndarray, encoded: Encoded) -> Scores:
        nearest, best = self.choose(state, block, encoded)
        return Scores(nearest, best / state.plan.wiring.n_rams, best * np.nan, best >= 0)

    def choose(self, state: ModelState, block: np.ndarray, encoded: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best class and its hits: all that a prediction needs."""
        n_rams, numbers = state.plan.wiring.n_rams, state.class_index.number_of_id
        nearest, best, second = top_two(state.hits(encoded.levels), len(state.class_index.classes))
        if self.bleaching:
            tied = np.flatnonzero((best == second) & (best > 0))
            step = max(2**20 // n_rams, 64)  # Bleaching holds a word for each row and RAM.
            for start in range(0, len(tied), step):
                rows = tied[start : start + step]
                levels = state.plan.encoder.thermometer.encode(encoded.features[rows])
                nearest[rows] = numbers[
                    state.memory.bleach(levels, np.where(numbers < 0, MAX_CLASSES, numbers))
                ]
        return nearest, best

    def held_out(self, calibration: tuple[()], state: ModelState) -> tuple[np.ndarray, np.ndarray]:
        return np.empty(0, np.int64), np.empty(0, bool)

    def describe(self, calibration: tuple[()] | None, state: ModelState) -> dict[str, Any]:
        return {}
