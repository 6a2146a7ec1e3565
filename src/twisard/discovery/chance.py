"""Telling a candidate class from a heap of false rejections."""

import numpy as np

from twisard.discovery.space import Space
from twisard.explanation.known import KnownRows
from twisard.model.decision import Scores

_SLACK = 2.5
"""The false rejection rate holds over all classes, so one class can have several times its share."""
_MOST = 0.75
_MOST_COMPARED = 1000


class Chance:
    """The false rejections to expect among some rows, given their scores."""

    def __init__(self, scores: Scores, known: KnownRows, space: Space) -> None:
        self._scores, self._known, self._space = scores, known, space
        self._accepted = np.bincount(scores.nearest[scores.accepted], minlength=scores.nearest.max() + 1)

    def stands_out(self, members: np.ndarray, block: np.ndarray, to_known: float, to_peer: float) -> bool:
        """Whether the rows at ``members`` are a clump away from all known rows, or lie beyond their class.

        ``block`` has some of them. ``to_known`` and ``to_peer`` are their typical distances to the nearest
        known and rejected row.
        """
        if to_known > self._space.radius and to_peer < 0.7 * to_known:
            return True
        class_number = int(np.bincount(self._scores.nearest[members]).argmax())
        theirs = self._space.locate_plainly(
            self._known.rows[self._known.members(class_number)[:_MOST_COMPARED]]
        )
        centre = theirs.mean(axis=0)
        ours, theirs = self._space.locate_plainly(block) - centre, theirs - centre
        # A row has no say in the direction that it is measured along.
        directions = ours.sum(axis=0) - ours
        along = theirs @ directions.T
        beyond = (ours * directions).sum(axis=1) > along.max(axis=0) + 2 * along.std(axis=0)
        return bool(beyond.mean() > 0.5)

    def explains(self, members: np.ndarray) -> bool:
        """Whether the p-values and number of the rows at ``members`` are those of false rejections."""
        p_values = self._scores.p_value
        middle = np.median(p_values[members])
        if not self._accepted.any():
            # Only rejected rows were given. False ones have p-values spread evenly up to the rate.
            return bool(middle > max(p_values.max() / 4, 2 * p_values[p_values > 0].min(initial=1)))
        # Known rows' p-values are uniform, which tells how many to expect with p-values like the group's.
        nearest, low, high = self._scores.nearest, middle / 2, 2 * middle
        alike = (p_values >= low) & (p_values <= high)
        found = np.maximum(np.bincount(nearest[alike], minlength=len(self._accepted)), 1)
        expected = self._accepted * (high - low)
        explained = np.minimum((_SLACK * expected + 3 * np.sqrt(expected)) / found, 1)
        return bool(explained[nearest[members]].mean() >= _MOST)
