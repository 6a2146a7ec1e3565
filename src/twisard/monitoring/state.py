"""A monitor's state, which holds counts and never a row, and its file."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from twisard.monitoring.betting import Bets, likeliest_starts, log_wealth
from twisard.monitoring.diagnosis import BANDS, Tallies
from twisard.monitoring.outages import Limits, Outages
from twisard.storage.arrays import CheckedArrays, require, section
from twisard.storage.container import Contents

_FIRST_WIDTH, _MAX_STRETCHES = 25, 256
"""The history's stretches start at 25 rows, enough for a share to mean something. There are at most 256 of
them, enough for a plot.
"""
_LOG_ZERO = -1e6
"""Stands for the logarithm of zero wealth, since a file can hold only finite numbers."""
_WATCHES_OUTAGES = 3
"""The first file format that has the tests of outages."""
_MAX_ROWS = 2**53
"""The most rows that a file may claim. Some counts are floats, which are exact only up to here."""


class History(NamedTuple):
    """The stream in equal stretches of rows, with one array element for each. The last may be short."""

    n_rows: int
    unknown: np.ndarray
    """How many rows of each stretch were rejected."""
    evidence: np.ndarray
    """The highest logarithm of the bets' mean wealth in each stretch."""

    @property
    def width(self) -> int:
        return _stretch_width(self.n_rows)

    @property
    def sizes(self) -> np.ndarray:
        return np.minimum(self.n_rows - self.width * np.arange(len(self.unknown)), self.width)

    def extended(self, rejected: np.ndarray, evidence: np.ndarray) -> "History":
        """The history after some more rows."""
        n_rows = self.n_rows + len(rejected)
        firsts = np.append(self.width * np.arange(len(self.unknown)), np.arange(self.n_rows, n_rows))
        starts = np.flatnonzero(np.diff(firsts // _stretch_width(n_rows), prepend=-1))
        return History(
            n_rows,
            np.add.reduceat(np.append(self.unknown, rejected), starts),
            np.maximum.reduceat(np.append(self.evidence, evidence), starts),
        )


class Observations(NamedTuple):
    """What the monitor needs to know of a batch of rows."""

    p_values: np.ndarray
    nearest: np.ndarray
    rejected: np.ndarray
    unusual: np.ndarray
    """Whether each cell is unusual, of shape (unfamiliar rows, input columns)."""
    gaps: np.ndarray
    """Whether each cell is empty, of shape (rows, input columns)."""
    keys: np.ndarray
    """A hash of each row."""

    def tally(self, start: int) -> Tallies:
        """The counts of the rows from ``start`` on."""
        bands = np.searchsorted(BANDS, self.p_values[start:])
        return Tallies(
            np.bincount(bands, minlength=len(BANDS) + 1),
            self.unusual[len(self.unusual) - np.count_nonzero(bands == 0) :].sum(axis=0),
        )


class MonitorState(NamedTuple):
    """A monitor's state. An update makes a new one, so an update that fails changes nothing.

    The names of the fields are the names of the arrays in the file.
    """

    history: History
    wealth: np.ndarray
    """The logarithm of each bet's wealth."""
    leads: np.ndarray
    """Each bet's log-likelihood ratio since its likeliest start."""
    tallies: Tallies
    """For each bet, the counts of the rows since that start, which stays fixed once there is an alarm."""
    outages: Outages
    class_rows: np.ndarray
    """How many accepted rows were nearest to each class."""
    last_classes: np.ndarray
    """The nearest classes of the last two rows, or -1."""
    alarm_row: int = 0
    """The row at which the bets raised the alarm, counted from 1, or 0."""
    winner: int = 0
    """The bet that had the most wealth at the alarm."""

    @classmethod
    def empty(cls, n_bets: int, n_classes: int, n_columns: int) -> "MonitorState":
        sizes = len(BANDS) + 1, n_columns
        tallies = Tallies._make(np.zeros((n_bets, size), np.int64) for size in sizes)
        history = History(0, np.empty(0, np.int64), np.empty(0))
        return cls(
            history,
            np.full(n_bets, _LOG_ZERO),
            np.zeros(n_bets),
            tallies,
            Outages.none(n_columns),
            np.zeros(n_classes, np.int64),
            np.full(2, -1),
        )

    @property
    def since_drift(self) -> Tallies:
        return Tallies(*(counts[self.winner] for counts in self.tallies))

    def after(self, rows: Observations, bets: Bets, limits: Limits) -> "MonitorState":
        """Return the state after these rows."""
        gains, n_before = bets.gains(rows.p_values, rows.nearest, self.last_classes), self.history.n_rows
        wealth = log_wealth(self.wealth, gains, n_before)
        evidence = logsumexp(wealth, axis=1) - np.log(wealth.shape[1])
        alarm_row, winner, leads = self.alarm_row, self.winner, self.leads
        starts = np.full(len(leads), -1)
        if not alarm_row:
            if (reached := np.flatnonzero(evidence >= bets.goal)).size:
                alarm_row, winner = n_before + int(reached[0]) + 1, int(wealth[reached[0]].argmax())
                gains = gains[: reached[0] + 1]
            starts, leads = likeliest_starts(leads, gains)
        tallies = Tallies(*(counts * (starts < 0)[:, None] for counts in self.tallies))
        firsts = np.maximum(starts, 0)
        for first in np.unique(firsts).tolist():
            for counts, more in zip(tallies, rows.tally(first), strict=True):
                counts[firsts == first] += more
        history = self.history.extended(rows.rejected, evidence)
        outages = self.outages.after(rows.gaps, rows.keys, rows.nearest, n_before, limits)
        class_rows = self.class_rows + np.bincount(
            rows.nearest[~rows.rejected], minlength=len(self.class_rows)
        )
        last_classes = np.append(self.last_classes, rows.nearest)[-2:]
        return MonitorState(
            history, wealth[-1], leads, tallies, outages, class_rows, last_classes, alarm_row, winner
        )


def state_arrays(state: MonitorState) -> dict[str, np.ndarray]:
    """The arrays of a monitor's file."""
    fields = state._asdict()
    arrays = section("history", fields.pop("history")._asdict())
    arrays |= section("tallies", fields.pop("tallies")._asdict())
    arrays |= section("outages", fields.pop("outages")._asdict())
    return arrays | section("watch", fields)


def restore_state(contents: Contents, like: MonitorState) -> MonitorState:
    """Rebuild a saved state, checking that it has the shapes of ``like`` and that its counts agree."""
    arrays = contents.arrays
    if contents.version < _WATCHES_OUTAGES:  # Those tests and the counts of classes begin with the next row.
        outages = like.outages._replace(gap_starts=like.outages.gap_starts + arrays["history.n_rows"])
        arrays = arrays | section("outages", outages._asdict())
        arrays |= section("watch", {"class_rows": like.class_rows, "last_classes": like.last_classes})
    take, n_bets, n_classes = CheckedArrays(arrays).take, len(like.wealth), len(like.class_rows)
    n_columns = len(like.outages.emptied)
    n_rows = int(take("history.n_rows", np.int64, low=0, high=_MAX_ROWS))
    size = -(-n_rows // _stretch_width(n_rows))
    history = History(
        n_rows, take("history.unknown", np.int64, size, low=0), take("history.evidence", np.float64, size)
    )
    tallies = Tallies._make(
        take(f"tallies.{name}", np.int64, *counts.shape, low=0, high=n_rows)
        for name, counts in like.tallies._asdict().items()
    )
    require(
        (history.unknown <= history.sizes).all() and (tallies.bands.sum(axis=1) <= n_rows).all(),
        "it counts more rows than it has seen",
    )
    return MonitorState(
        history,
        take("watch.wealth", np.float64, n_bets),
        take("watch.leads", np.float64, n_bets, low=0),
        tallies,
        Outages(
            take("outages.gap_leads", np.float64, n_columns, low=0),
            take("outages.gap_starts", np.int64, n_columns, low=0, high=n_rows),
            take("outages.emptied", np.int64, n_columns, low=0, high=n_rows),
            int(take("outages.last_key", np.int64)),
            *(int(take(f"outages.{name}", np.int64, low=0, high=n_rows)) for name in Outages._fields[4:]),
        ),
        take("watch.class_rows", np.int64, n_classes, low=0, high=n_rows),
        take("watch.last_classes", np.int64, 2, low=-1, high=n_classes - 1),
        int(take("watch.alarm_row", np.int64, low=0, high=n_rows)),
        int(take("watch.winner", np.int64, low=0, high=n_bets - 1)),
    )


def _stretch_width(n_rows: int) -> int:
    """The rows in each stretch. The width doubles, so that each new stretch is made of whole old ones."""
    return _FIRST_WIDTH << (max(n_rows - 1, 0) // (_FIRST_WIDTH * _MAX_STRETCHES)).bit_length()
