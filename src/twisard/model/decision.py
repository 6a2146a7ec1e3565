"""What a rejecting model concludes."""

from typing import NamedTuple

import numpy as np


class Verdict(NamedTuple):
    """One element of each array for each row."""

    nearest: np.ndarray
    """The place of the best known class."""
    score: np.ndarray
    """Higher is more familiar."""
    p_value: np.ndarray
    accepted: np.ndarray
