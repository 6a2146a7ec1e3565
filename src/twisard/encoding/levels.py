"""The form in which encoded rows reach the RAMs."""

from typing import NamedTuple

import numpy as np


class Levels(NamedTuple):
    """A block of rows as integer levels, one for each channel. The bit matrix is never built.

    Levels from 0 to ``resolution`` sit in ``tiles``. A level outside that range sits there clipped, and in
    full in a sparse list, so that rare values cost nothing on the fast path and are still never lost.
    """

    n_rows: int
    resolution: int
    tiles: np.ndarray
    """(rows / 64, channels padded to a multiple of 16, 64), uint8 or uint16."""
    outside_starts: np.ndarray
    """(channels + 1,): where each channel's part of ``outside`` begins. Empty if ``outside`` is."""
    outside: np.ndarray
    """(values, 3), int64: the row, and the level's quotient and remainder by ``resolution``."""
