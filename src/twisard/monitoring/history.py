"""A stream's past, in a bounded number of equal stretches."""

from typing import NamedTuple

import numpy as np

FIRST_WIDTH, MOST_STRETCHES = 25, 256
"""Enough rows for a share to mean something, and enough points for a plot."""


class History(NamedTuple):
    """Each array has one element for each stretch. The last stretch may be short."""

    n_rows: int
    unknown: np.ndarray
    """How many of its rows were rejected."""
    evidence: np.ndarray
    """The highest logarithm of the bets' mean wealth."""

    @property
    def width(self) -> int:
        return width_for(self.n_rows)

    @property
    def sizes(self) -> np.ndarray:
        return np.minimum(self.n_rows - self.width * np.arange(len(self.unknown)), self.width)

    def extended(self, rejected: np.ndarray, evidence: np.ndarray) -> "History":
        """The history after some more rows."""
        n_rows = self.n_rows + len(rejected)
        firsts = np.append(self.width * np.arange(len(self.unknown)), np.arange(self.n_rows, n_rows))
        starts = np.flatnonzero(np.diff(firsts // width_for(n_rows), prepend=-1))
        return History(
            n_rows,
            np.add.reduceat(np.append(self.unknown, rejected), starts),
            np.maximum.reduceat(np.append(self.evidence, evidence), starts),
        )


def width_for(n_rows: int) -> int:
    """Stretches double, so that each new one is made of whole old ones."""
    return FIRST_WIDTH << (max(n_rows - 1, 0) // (FIRST_WIDTH * MOST_STRETCHES)).bit_length()
