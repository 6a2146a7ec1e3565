"""All that a monitor remembers of its stream, which is counts and never a row, and its file."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from twisard.monitoring.betting import Bets, likeliest_starts, log_wealth
from twisard.monitoring.diagnosis import BANDS, Tallies
from twisard.storage.arrays import CheckedArrays, require, section
from twisard.storage.container import Contents, is_model_file, read_model, read_stamp, write_model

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


_MOST_ROWS = 2**53
"""Rows are counted in floats in places."""


def check_monitor_path(path: str | os.PathLike[str]) -> None:
    """Refuse to write over a model, its state or any other file that is no monitor's."""
    if Path(path).is_file() and Path(path).stat().st_size:
        stamp = read_stamp(Path(path))
        if stamp is None or "monitor" not in stamp[1]:
            raise ValueError(f"{path} is not a monitor's file, and would be replaced; choose another name")


def write_watch(path: str | os.PathLike[str], watch: Watch, settings: dict[str, object]) -> None:
    check_monitor_path(path)
    fields = watch._asdict()
    arrays = section("history", fields.pop("history")._asdict())
    arrays |= section("tallies", fields.pop("tallies")._asdict())
    write_model(path, {"monitor": settings}, arrays | section("watch", fields))


def read_contents(path: str | os.PathLike[str]) -> Contents:
    foreign = Path(path).is_file() and not is_model_file(path)
    if foreign or "monitor" not in (contents := read_model(path)).header:
        raise ValueError(f"{path} is not a monitor's file")
    return contents


def restore_watch(contents: Contents, like: Watch) -> Watch:
    """The saved state, if it has the shapes of ``like`` and its counts agree."""
    take, n_bets = CheckedArrays(contents.arrays).take, len(like.wealth)
    n_rows = int(take("history.n_rows", np.int64, low=0, high=_MOST_ROWS))
    size = -(-n_rows // width_for(n_rows))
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
    return Watch(
        history,
        take("watch.wealth", np.float64, n_bets),
        take("watch.leads", np.float64, n_bets, low=0),
        tallies,
        int(take("watch.alarm_row", np.int64, low=0, high=n_rows)),
        int(take("watch.winner", np.int64, low=0, high=n_bets - 1)),
    )
