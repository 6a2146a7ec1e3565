"""Outages of a feed: columns that go empty, and one row that comes again and again.

Neither makes rows unfamiliar, since a gap is filled in and a frozen row may be an ordinary one.
"""

from typing import NamedTuple

import numpy as np

from twisard.monitoring.betting import start_penalty

EMPTY, FROZEN = "empty columns", "frozen feed"

_LEAST_GAPS = 0.05
"""A column may always have this share of gaps. A blank cell now and then is no outage."""
_SHARE_OF_CHANCE = 0.1
"""The test of gaps takes this share of the chance of a false alarm."""
_SHORTEST_FREEZE, _TIMES_THE_COPIES = 50, 3
"""A feed is frozen after so many equal rows, or so many times as many as any training row had copies."""


class Limits(NamedTuple):
    """What a working feed stays within."""

    gap_shares: np.ndarray
    """(classes, input columns): the most gaps that rows nearest to each class have, or 1 for any share."""
    longest_run: float
    """The number of equal rows in a row that raises the alarm."""
    stride: int
    goal: float
    """The log-likelihood ratio of a column's gaps that raises the alarm, before the penalty for its start."""

    @classmethod
    def of(
        cls, gap_shares: np.ndarray, counts: np.ndarray, most_copies: int, stride: int, chance: float
    ) -> "Limits":
        """From the training rows: each class's share of gaps in each column, and its number of rows."""
        # Gaps may come in runs of one class, and a new row may be nearest to a class that is not its own.
        shares = np.maximum(gap_shares, np.average(gap_shares, axis=0, weights=counts))
        margins = 3 * np.sqrt(shares * (1 - shares) * stride / counts[:, None]) + 3 / counts.sum()
        # Where one row makes up much of the data, a run of it is longer by chance.
        usual = min(most_copies / counts.sum(), 1.0)
        by_chance = np.log(chance * _SHARE_OF_CHANCE * 1e-9) / np.log(usual) if usual < 1 else np.inf
        return cls(
            np.minimum(np.maximum(1.5 * shares + margins, _LEAST_GAPS), 1),
            max(_SHORTEST_FREEZE, _TIMES_THE_COPIES * most_copies, by_chance),
            stride,
            float(np.log(gap_shares.shape[1] / (chance * _SHARE_OF_CHANCE))),
        )


class Outages(NamedTuple):
    """The state of the two tests. The names of the fields are those of the arrays in a monitor's file."""

    gap_leads: np.ndarray
    """(input columns,): Page's CUSUM of each column's gaps."""
    gap_starts: np.ndarray
    """(input columns,): how many rows came before each CUSUM last left 0."""
    emptied: np.ndarray
    """(input columns,): the row at which each column was found to have gone empty, from 1, or 0."""
    last_key: int = -1
    """Sixteen bits of the last row's hash, which are too few to tell the row."""
    run: int = 0
    """How many rows in a row have had that key."""
    frozen_row: int = 0
    frozen_start: int = 0
    """The row at which the feed was found frozen, or 0, and the first row of that run."""

    @classmethod
    def none(cls, n_columns: int) -> "Outages":
        return cls(np.zeros(n_columns), *np.zeros((2, n_columns), np.int64))

    def after(
        self, gaps: np.ndarray, keys: np.ndarray, nearest: np.ndarray, n_before: int, limits: Limits
    ) -> "Outages":
        """The state after more rows, with these ``gaps`` of shape (rows, input columns) and hashes."""
        leads, starts, emptied = (each.copy() for each in self[:3])  # type: ignore[union-attr]
        quiet = ~gaps.any(axis=0) & (leads == 0)
        starts[quiet & (emptied == 0)] = n_before + len(keys)
        needed = limits.goal + start_penalty(n_before, len(keys))
        for column in np.flatnonzero(~quiet & (emptied == 0)):
            # The bet is that the share of gaps has risen from the limit to its square root.
            root = np.sqrt(limits.gap_shares[nearest, column])
            sums = np.cumsum(np.where(gaps[:, column], -np.log(root), -np.log1p(root))) / limits.stride
            lows = np.append(-leads[column], sums)
            cusum = sums - np.minimum.accumulate(lows)[1:]
            stop = int(reached[0]) + 1 if (reached := np.flatnonzero(cusum >= needed)).size else len(keys)
            lowest = int(lows[: stop + 1].argmin())
            leads[column], starts[column] = cusum[stop - 1], n_before + lowest if lowest else starts[column]
            emptied[column] = (n_before + stop) * bool(reached.size)

        keys, rows = keys & 0xFFFF, np.arange(len(keys))
        runs = (
            rows
            + 1
            - np.maximum.accumulate(np.where(keys != np.append(self.last_key, keys[:-1]), rows, -self.run))
        )
        frozen = self.frozen_row, self.frozen_start
        if not self.frozen_row and (reached := np.flatnonzero(runs >= limits.longest_run)).size:
            frozen = (row := n_before + int(reached[0]) + 1), row + 1 - int(runs[reached[0]])
        return Outages(leads, starts, emptied, int(keys[-1]), int(runs[-1]), *frozen)

    def first(self) -> tuple[int, int, str] | None:
        """The row that showed the first outage, the row at which it began, and its kind."""
        found = [(self.frozen_row, self.frozen_start, FROZEN)]
        found += [
            (int(row), int(start) + 1, EMPTY)
            for row, start in zip(self.emptied, self.gap_starts, strict=True)
        ]
        return min((each for each in found if each[0]), default=None)
