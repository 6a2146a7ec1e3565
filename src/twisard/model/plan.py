"""The plan: the parts of a model that are fixed before the first row is counted."""

from typing import NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoder
from twisard.memory.wiring import Wiring
from twisard.model.recipe import Recipe
from twisard.table.sampling import ALL


class Plan(NamedTuple):
    """An encoding and a wiring. Models with one plan can be merged."""

    encoder: Encoder
    wiring: Wiring
    held_out_below: int = ALL
    """Rows with a fingerprint below this had no part in choosing the encoder, and can calibrate."""
    recipe: Recipe = Recipe()
    n_rows: int = 0
    n_classes: int = 0
    """How many rows and classes a default plan was chosen for. The paper's plans have 0."""
    suspects: np.ndarray = np.empty(0, np.int64)
    """The fingerprints of the most isolated rows of a detector's fit. Only the state file has them."""

    def is_outgrown(self, n_rows: int, n_classes: int, growth: float) -> bool:
        """Whether the rows or the classes have grown by this factor since the plan was chosen."""
        return self.n_rows > 0 and max(n_rows / self.n_rows, n_classes / max(self.n_classes, 1)) >= growth
