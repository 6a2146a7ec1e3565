"""All that a monitor remembers of its stream: counts, and never a row."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from twisard.monitoring.betting import Bets, likeliest_starts, log_wealth
from twisard.monitoring.diagnosis import BANDS, Tallies
from twisard.monitoring.history import History

_BROKE = -1e6
"""The logarithm of no wealth, as a number that a file can hold."""


class Observed(NamedTuple):
    """Some rows of the stream."""

    p_values: np.ndarray
    nearest: np.ndarray
    rejected: np.ndarray
    unusual: np.ndarray
    """(strange rows, input columns), bool."""

    def tally(self, start: int, n_classes: int) -> Tallies:
        """The counts of the rows from ``start`` on."""
        bands = np.searchsorted(BANDS, self.p_values[start:])
        return Tallies(
            np.bincount(bands, minlength=len(BANDS) + 1),
            np.bincount(self.nearest[start:][bands >= 2], minlength=n_classes),
            self.unusual[len(self.unusual) - np.count_nonzero(bands == 0) :].sum(axis=0),
        )


class Watch(NamedTuple):
    """A monitor's state. An update makes a new one, so one that fails changes nothing."""

    history: History
    wealth: np.ndarray
    """(bets,): its logarithm."""
    leads: np.ndarray
    """(bets,): what each has gained since its likeliest start."""
    tallies: Tallies
    """Of each bet's rows since that start, which stays fixed once there is an alarm."""
    alarm_row: int = 0
    """The row that raised the alarm, counted from 1, or 0."""
    winner: int = 0
    """The bet that was richest then."""

    @classmethod
    def empty(cls, n_bets: int, n_classes: int, n_columns: int) -> "Watch":
        sizes = len(BANDS) + 1, n_classes, n_columns
        tallies = Tallies._make(np.zeros((n_bets, size), np.int64) for size in sizes)
        history = History(0, np.empty(0, np.int64), np.empty(0))
        return cls(history, np.full(n_bets, _BROKE), np.zeros(n_bets), tallies)

    @property
    def since_drift(self) -> Tallies:
        return Tallies(*(counts[self.winner] for counts in self.tallies))

    def after(self, rows: Observed, bets: Bets) -> "Watch":
        gains, n_before = bets.gains(rows.p_values), self.history.n_rows
        wealth = log_wealth(self.wealth, gains, n_before)
        evidence = logsumexp(wealth, axis=1) - np.log(wealth.shape[1])
        alarm_row, winner, leads = self.alarm_row, self.winner, self.leads
        starts = np.full(len(leads), -1)
        if not alarm_row:
            if (reached := np.flatnonzero(evidence >= bets.goal)).size:
                alarm_row, winner = n_before + int(reached[0]) + 1, int(wealth[reached[0]].argmax())
                gains = gains[: reached[0] + 2]
            starts, leads = likeliest_starts(leads, gains)
        tallies = Tallies(*(counts * (starts < 0)[:, None] for counts in self.tallies))
        firsts = np.maximum(starts, 0)
        for first in np.unique(firsts).tolist():
            for counts, more in zip(tallies, rows.tally(first, tallies.classes.shape[1]), strict=True):
                counts[firsts == first] += more
        history = self.history.extended(rows.rejected, evidence)
        return Watch(history, wealth[-1], leads, tallies, alarm_row, winner)
