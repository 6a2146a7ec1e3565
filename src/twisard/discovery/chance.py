"""Telling a candidate class from a heap of false rejections."""

import numpy as np

from twisard.scoring.verdict import Verdict

_SLACK = 3.0
"""The false rejection rate holds over all classes, so one class can have several times its share."""
_MOST = 0.75


class Chance:
    """The false rejections to expect among some rows, given their verdicts."""

    def __init__(self, verdict: Verdict, radius: float) -> None:
        self._verdict, self._radius = verdict, radius
        self._accepted = np.bincount(verdict.nearest[verdict.accepted], minlength=verdict.nearest.max() + 1)

    def explains(self, members: np.ndarray, to_known: float, to_peer: float) -> bool:
        """Whether the rows at ``members`` can well be false rejections.

        ``to_known`` and ``to_peer`` are their typical distances to the nearest known and rejected row.
        """
        if to_known > self._radius and to_peer < 0.7 * to_known:
            return False
        p_values = self._verdict.p_value
        middle = np.median(p_values[members])
        if not self._accepted.any():
            # The table was filtered, so go by looks: barely rejected, and scattered or hugging a class.
            return middle > p_values.max() / 4 and (to_peer > 0.9 * to_known or to_known < self._radius / 2)
        # Known rows' p-values are uniform, which tells how many to expect with p-values like the group's.
        nearest, low, high = self._verdict.nearest, middle / 2, 2 * middle
        alike = (p_values >= low) & (p_values <= high)
        found = np.maximum(np.bincount(nearest[alike], minlength=len(self._accepted)), 1)
        explained = np.minimum(_SLACK * self._accepted * (high - low) / found, 1)
        return bool(explained[nearest[members]].mean() >= _MOST)
