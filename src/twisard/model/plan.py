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


class Batch(NamedTuple):
    """Labelled rows, checked and ready to be counted."""

    rows: Rows
    schema: Schema
    classes: np.ndarray
    class_numbers: np.ndarray
    """(rows,), int64: each row's index in ``classes``, or ``len(classes)`` if it is non-targeted."""
    groups: np.ndarray | None
    """(rows,), uint64: the hash of each row's group."""
