"""What is fixed before the first row is counted, and the rows that it is chosen from."""

from typing import NamedTuple

import numpy as np

from twisard.encoding.encoder import Encoder
from twisard.memory.wiring import Wiring
from twisard.model.recipe import Recipe
from twisard.table.fingerprints import ALL
from twisard.table.rows import Rows
from twisard.table.schema import Schema


class Plan(NamedTuple):
    """An encoding and a wiring. Models with one plan can be merged."""

    encoder: Encoder
    wiring: Wiring
    held_out: int = ALL
    """Rows with a fingerprint below this had no part in choosing the encoder, and can calibrate."""
    recipe: Recipe = Recipe()
    n_rows: int = 0
    n_classes: int = 0
    """How many rows and classes a default plan was chosen for. The paper's plans have 0."""

    def is_outgrown(self, n_rows: int, n_classes: int, growth: float) -> bool:
        """Whether the rows or the classes have grown by this factor since the plan was chosen."""
        return self.n_rows > 0 and max(n_rows / self.n_rows, n_classes / max(self.n_classes, 1)) >= growth


class Batch(NamedTuple):
    """Labelled rows, checked and ready to be counted."""

    rows: Rows
    schema: Schema
    classes: np.ndarray
    class_numbers: np.ndarray
    """(rows,), int64: each row's index in ``classes``, or ``len(classes)`` if it is non-targeted."""
    groups: np.ndarray | None
    """(rows,), uint64: the hash of each row's group."""
    n_skipped: int = 0
    """Rows that came with these, but have nothing to learn from."""
