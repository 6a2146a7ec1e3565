"""Following which episode a log is in, by one CUSUM for each label that could come next.

The labels are the class numbers, and after them one for unknown steps. ``export/runtime/events.h`` does the
same in C.
"""

from typing import NamedTuple

import numpy as np

from twisard.model.episodes.rule import Limits
from twisard.native.jit import kernel

NONE = -1
"""The label between episodes, and the vote of a step that is given no class."""


class Change(NamedTuple):
    """At ``step`` it became clear that, from ``row`` on, the log has this ``label``."""

    step: int
    row: int
    label: int


class Track(NamedTuple):
    """The present label, and the evidence for each other one."""

    label: int
    leads: np.ndarray
    """(classes + 1,): each label's CUSUM. During an unknown episode, the last is the evidence of its end."""
    starts: np.ndarray
    """(classes + 1,): the row at which each CUSUM last left 0."""

    @classmethod
    def empty(cls, n_classes: int) -> "Track":
        return cls(NONE, np.zeros(n_classes + 1, np.int64), np.zeros(n_classes + 1, np.int64))

    def after(
        self, firsts: np.ndarray, gains: np.ndarray, votes: np.ndarray, breaks: np.ndarray, limits: np.ndarray
    ) -> tuple["Track", list[Change]]:
        """The track after more steps, and the changes in them.

        Each step has its first row, its gain, the class that it was given, whether a break comes before it,
        and a row of ``limits`` with the fields of :class:`Limits`.
        """
        assert limits.shape == (len(firsts), len(Limits._fields))
        steps = np.column_stack([firsts, gains, votes, breaks, limits]).astype(np.int64)
        leads, starts, found = self.leads.copy(), self.starts.copy(), np.full((len(steps), 2), NONE, np.int64)
        label = _follow(steps, self.label, leads, starts, found)
        changed = np.flatnonzero(found[:, 0] != NONE)
        return Track(label, leads, starts), list(map(Change, changed.tolist(), *found[changed].T.tolist()))


@kernel
def _follow(steps: np.ndarray, label: int, leads: np.ndarray, starts: np.ndarray, found: np.ndarray) -> int:
    """Write each change's row and label into ``found``, of shape (steps, 2), and give the last label."""
    unknown = len(leads) - 1
    for step in range(len(steps)):
        row, gain, vote, is_break = steps[step, 0], steps[step, 1], steps[step, 2], steps[step, 3]
        if is_break:
            if label != NONE:
                found[step, 0] = row
            label = NONE
        for other in range(unknown + 1):
            if is_break or leads[other] == 0:
                leads[other], starts[other] = 0, row
            if other == unknown:
                leads[other] += -gain if label == unknown else gain
            elif vote != NONE:
                leads[other] += np.int64(vote == other) - np.int64(vote == label)
            if leads[other] < 0:
                leads[other] = 0
        # A class waits while there is evidence of unknown steps, so that episodes never overlap.
        winner = NONE
        if leads[unknown] >= steps[step, 5 if label == unknown else 4]:
            winner = unknown
        elif label != unknown and vote != NONE and leads[unknown] == 0 and leads[vote] >= steps[step, 6]:
            winner = vote
        if winner != NONE:
            label = NONE if winner == label else winner
            found[step, 0], found[step, 1] = starts[winner], label
            leads[unknown] = 0
        # Votes outlive the end of an unknown episode, since they began after its last step.
        if label != NONE and (winner != NONE or (label == unknown and leads[unknown] == 0)):
            for other in range(unknown):
                leads[other] = 0
    return label
