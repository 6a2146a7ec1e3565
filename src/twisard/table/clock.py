"""The pace of a log's time column, and the breaks in it."""

from typing import NamedTuple

import numpy as np

_USUAL_SHARE = 0.95
"""This share of the steps from row to row are taken to be no breaks. So a logger may stamp its rows in bursts
of up to 20, and longer runs of rows with pauses between them are separate recordings."""
_FAR = 5.0
"""A break is over so many times the longest usual step. A few lost rows are none, and of rows that arrive at
random only one in three million follows such a pause."""


class Clock(NamedTuple):
    """How time passes in a log, in seconds. ``Clock()`` knows no pace, and finds only times that go back."""

    period: float = np.nan
    """The mean time from one row to the next, without the breaks."""
    longest: float = np.inf
    """The longest time from one row to the next that is not a break."""

    @classmethod
    def fit(cls, seconds: np.ndarray) -> "Clock":
        """From the times of consecutive rows. They may jitter, repeat, have breaks, or be NaN for missing."""
        timed = np.flatnonzero(np.isfinite(seconds))
        steps, n_rows = np.diff(seconds[timed].astype(np.float64)), np.diff(timed)
        if not (steps > 0).any():
            return cls()
        # A coarse clock stands still for most rows, so its tick shows only among the steps that move.
        tick = np.quantile(steps[steps > 0], 0.5, method="lower")
        usual = np.quantile((steps / n_rows)[steps >= 0], _USUAL_SHARE, method="lower")
        longest = _FAR * max(tick, usual)
        smooth = (steps >= 0) & (steps <= longest * n_rows)
        # The rows before a coarse clock's first tick and after its last fill only a part of a tick.
        first, last = np.flatnonzero(smooth & (steps > 0))[[0, -1]]
        if last > first and (steps == 0).any():
            smooth[: first + 1] = smooth[last + 1 :] = False
        return cls(float(steps[smooth].sum() / n_rows[smooth].sum()), float(longest))

    def breaks(self, seconds: np.ndarray, previous: float = np.nan, n_untimed: int = 0) -> np.ndarray:
        """Whether time jumps far ahead, or goes back, just before each row. A row with no time has no break.

        ``previous`` is the last time before these rows, and ``n_untimed`` rows with no time came after that.
        :func:`last_time` gives both, so that a log has the same breaks however it is cut into chunks.
        """
        timed, found = np.flatnonzero(np.isfinite(seconds)), np.zeros(len(seconds), bool)
        steps = np.diff(seconds[timed].astype(np.float64), prepend=previous)
        n_skipped = np.diff(timed, prepend=-1 - n_untimed) - 1
        found[timed] = (steps < 0) | (steps > self.longest + n_skipped * np.nan_to_num(self.period))
        return found


def last_time(seconds: np.ndarray, previous: float = np.nan, n_untimed: int = 0) -> tuple[float, int]:
    """What :meth:`Clock.breaks` needs for the next chunk: the last time, and the rows with none after it."""
    if not len(timed := np.flatnonzero(np.isfinite(seconds))):
        return previous, n_untimed + len(seconds)
    return float(seconds[timed[-1]]), len(seconds) - 1 - int(timed[-1])
