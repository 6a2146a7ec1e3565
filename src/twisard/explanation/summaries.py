"""Summaries of a model's classes, which hold all that explanations need.

A class of one or two distinct rows has a centre and tallies too, so that a row's columns can be ranked
against it, but nothing of them is ever shown. Its model's file is private: see ``storage/privacy.py``.
"""

from typing import NamedTuple

import numpy as np

from twisard.encoding.channels import FEWEST_IN_MEAN, Channels
from twisard.encoding.encoder import scaled_channels
from twisard.encoding.scaler import Scaler
from twisard.model.clusters import microaggregate
from twisard.model.kept_rows import run_starts
from twisard.model.planning.columns import fit_scaler, to_points, winsorize
from twisard.model.state import ModelState
from twisard.table.means import means_by
from twisard.table.sampling import ranks_within

RARE = -1.0
"""The code that replaces every category with too few distinct rows to be named without revealing them."""

_MOST_ROWS, _ROWS_OF_EACH_CLASS = 8192, 64
"""Summaries use the first 8,192 kept rows, and at least 64 of each class that has so many.

That is enough to estimate percentiles, and quick to go through at each save.
"""
_MOST_CENTRES, _MOST_CENTRE_CELLS = 1024, 2**17
"""Together these keep the centres to half a megabyte at most, or one for each class."""
_FEWEST_FOR_PERCENTILES = 40
"""The fewest distinct rows to take percentiles from. With fewer, the 5th would be the extreme row's value."""
_MOST_GROWTH = 0.05
"""Summaries may lag behind a class by this share of its rows, which is what a usual range omits at an end."""
_NINE_IN_TEN = 1.645
"""Nine tenths of a normal distribution lie within this many standard deviations of its mean."""


class Summaries(NamedTuple):
    """Cluster centres, ranges and category counts for each class. The field names are used in saved files.

    A *symbol* is a feature that is compared only for equality: a category, or the indicator of whether a cell
    is empty.

    Attributes
    ----------
    scaler : Scaler
        The model's scaler, or for a model without one, a scaler fitted to its rows.
    centres : float16 ndarray of shape (centres, numeric columns)
        The scaled means of clusters of three distinct rows or more, or of a whole small class.
    centre_symbols : ndarray of shape (centres, symbols)
        The commonest value of each symbol in each cluster.
    centre_classes : ndarray of shape (centres,)
        The class number of each cluster.
    noise : ndarray of shape (numeric columns,)
        The variance of the scaled rows about their centres.
    ranges : ndarray of shape (classes, 2, numeric columns)
        The range in which nine rows in ten lie, or NaN where under three distinct rows have a value.
    empty : float32 ndarray of shape (classes, columns)
        The share of empty cells.
    tallies : int64 ndarray of shape (tallies, 4)
        Sorted records of a class, the index of a symbol, one of its values, and the rows that have it.
    names : dict of int to str
        The text of the categories in the ``tallies`` of the classes that are not withheld.
    withheld : bool ndarray of shape (classes,)
        Whether the class has too few distinct kept rows for any of its values to be shown.
    """

    scaler: Scaler
    centres: np.ndarray
    centre_symbols: np.ndarray
    centre_classes: np.ndarray
    noise: np.ndarray
    ranges: np.ndarray
    empty: np.ndarray
    tallies: np.ndarray
    names: dict[int, str]
    withheld: np.ndarray = np.zeros(0, bool)

    def tally(self, class_number: int, symbol: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the values that a class has for one symbol, in rising order, and how many rows have each."""
        own = self.tallies[slice(*self.tallies[:, 0].searchsorted([class_number, class_number + 1]))]
        own = own[own[:, 1] == symbol]
        return own[:, 2].astype(np.float64), own[:, 3]


class Stamp(NamedTuple):
    """What a state had learned when its summaries were made."""

    version: int
    class_counts: np.ndarray
    n_gone: int
    """How many rows it had been given and did not have. Forgetting raises it, and nothing lowers it."""

    @classmethod
    def of(cls, state: ModelState) -> "Stamp":
        return cls(state.version, state.class_index.counts[:-1].copy(), state.next_position - state.n_rows)

    def still_describes(self, state: ModelState) -> bool:
        """Whether the state has only added rows since, and few to each of the classes that it had."""
        if self.version == state.version:
            return True
        now = Stamp.of(state)
        if now.n_gone != self.n_gone or len(now.class_counts) != len(self.class_counts):
            return False
        return bool((now.class_counts <= (1 + _MOST_GROWTH) * self.class_counts).all())


def to_symbols(block: np.ndarray, channels: Channels) -> np.ndarray:
    """Give the symbols of a block: its categories, NaN where empty, and then its missing-value indicators."""
    return np.hstack([block[:, channels.categorical], np.isnan(block[:, channels.flagged])])


def summarize(state: ModelState) -> Summaries:
    """Summarise the kept rows of a state that has classes. The result doesn't depend on how they arrived."""
    kept, encoder, n_classes = state.kept_rows, state.plan.encoder, len(state.class_index.classes)
    channels, numbers = encoder.channels, state.class_index.number_of_id[kept.ids]
    order = np.lexsort((numbers, kept.hashes))
    order = order[(numbers < n_classes)[order] & state.may_be_averaged()[kept.ids[order]]]
    # A row that was kept once for each of several groups is merged into one, with its copies added up.
    firsts = np.flatnonzero(run_starts(kept.hashes[order], numbers[order]))
    order, copies = order[firsts], np.add.reduceat(kept.copies[order], firsts)
    chosen = (np.arange(len(order)) < _MOST_ROWS) | (ranks_within(numbers[order]) < _ROWS_OF_EACH_CLASS)
    rows, numbers, copies = kept.rows[order[chosen]], numbers[order[chosen]], copies[chosen]
    distinct = run_starts(kept.hashes[order[chosen]])  # A row that has two labels is still one row.
    if encoder.views is not None:
        scaler = encoder.views.scaler
    else:
        unfilled = channels.unfilled(rows) if len(rows) else channels.centroids
        scaler = fit_scaler(unfilled, channels.n_numeric, state.plan.recipe)

    symbols, in_small_class = to_symbols(rows, channels), state.small_classes()[numbers]
    for column in symbols.T[: channels.categorical.sum()]:
        _, which = np.unique(column, return_inverse=True)
        # A small class keeps the code of a category that recurs, so that it isn't blamed, but not its text.
        sharing = np.where(in_small_class, *(np.bincount(which, each)[which] for each in (copies, distinct)))
        column[(sharing < FEWEST_IN_MEAN) & ~np.isnan(column)] = RARE
    tallies = _tally(symbols, numbers, copies)
    scaled = scaled_channels(rows, channels, scaler)
    points, scaled = (
        to_points(scaled, channels.shares),
        scaled[:, : channels.n_numeric],
    )

    ranges, empty = (
        np.full((n_classes, 2, channels.n_numeric), np.nan),
        np.ones((n_classes, rows.shape[1]), np.float32),
    )
    clusters, n_clusters = np.zeros(len(rows), np.int64), 0
    most = min(_MOST_CENTRES, _MOST_CENTRE_CELLS // rows.shape[1])
    by_class = np.argsort(numbers, kind="stable")
    for number, members in enumerate(np.split(by_class, np.cumsum(np.bincount(numbers))[:-1])):
        if len(members):
            ranges[number] = _usual_ranges(rows[members][:, ~channels.categorical], copies[members])
            empty[number] = np.average(np.isnan(rows[members]), axis=0, weights=copies[members])
            # A class gets centres in proportion to its rows, but never fewer than an equal share.
            count = max(most * len(members) // len(rows), most // n_classes)
            clusters[members] = n_clusters + microaggregate(points[members], count)
            n_clusters = int(clusters[members].max()) + 1
    centres = means_by(scaled, clusters)
    noise = np.square(winsorize(scaled) - winsorize(centres)[clusters]).sum(axis=0) / max(
        len(rows) - n_clusters, 1
    )
    centre_classes = numbers[np.unique(clusters, return_index=True)[1]]
    centre_symbols = np.full((n_clusters, symbols.shape[1]), np.nan)
    found = _tally(symbols, clusters, copies)
    found = found[np.argsort(found[:, 3], kind="stable")]  # The commonest is written last.
    centre_symbols[found[:, 0], found[:, 1]] = found[:, 2]
    summaries = Summaries(
        scaler,
        centres.astype(np.float16),
        centre_symbols,
        centre_classes,
        noise,
        ranges,
        empty,
        tallies,
        state.names,
    )
    return withholding(summaries, state)


def withholding(summaries: Summaries, state: ModelState) -> Summaries:
    """The summaries without the ranges, gaps and category names of classes that have too few rows."""
    small, tallies = state.small_classes()[:-1], summaries.tallies
    withheld = small | ~np.isin(np.arange(len(small)), summaries.centre_classes)
    shown = np.unique(tallies[~np.isin(tallies[:, 0], np.flatnonzero(withheld)), 2]).tolist()
    return summaries._replace(
        ranges=np.where(withheld[:, None, None], np.nan, summaries.ranges),
        empty=np.where(withheld[:, None], np.float32(1), summaries.empty),
        names={code: summaries.names[code] for code in shown if code in summaries.names},
        withheld=withheld,
    )


def _tally(symbols: np.ndarray, owners: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Each (owner, symbol, value) that occurs, in that order, followed by its count."""
    row, symbol = np.nonzero(~np.isnan(symbols))
    keys = np.column_stack([owners[row], symbol, symbols[row, symbol].astype(np.int64)])
    order = np.lexsort(keys.T[::-1])
    firsts = np.flatnonzero(run_starts(*keys[order].T))
    return np.column_stack([keys[order[firsts]], np.add.reduceat(copies[row[order]], firsts)])


def _usual_ranges(values: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """About the 5th and 95th percentile of each column of distinct rows. Each rests on three of them."""
    order = np.argsort(values, axis=0)
    values = np.take_along_axis(values, order, axis=0).clip(-1e150, 1e150)
    weights = np.where(np.isnan(values), 0, copies[order])
    reached, columns = weights.cumsum(axis=0), np.arange(values.shape[1])
    total, n_distinct = reached[-1], np.count_nonzero(weights, axis=0)
    # Each end is the mean of the row at that rank and the distinct rows on either side of it.
    ranks = np.array([total // 20 + 1, total - total // 20])
    middles = (reached[:, None] < ranks).sum(axis=0).clip(1, n_distinct - 2)
    around = values[(middles[:, None] + np.array([-1, 0, 1])[:, None]).clip(0), columns]
    ends = around[:, 1] + (around - around[:, 1:2]).mean(axis=1)
    with np.errstate(invalid="ignore"):
        mean = values[0] + np.nansum(weights * (values - values[0]), axis=0) / total
        spread = _NINE_IN_TEN * np.sqrt(np.nansum(weights * np.square(values - mean), axis=0) / total)
    low = np.maximum(mean - spread, np.where(values[0] >= 0, 0, -np.inf))
    ends = np.where(n_distinct >= _FEWEST_FOR_PERCENTILES, ends, [low, mean + spread])
    ends[:, n_distinct < FEWEST_IN_MEAN] = np.nan
    return np.where((np.nan_to_num(values) % 1 == 0).all(axis=0), ends.round(), ends)
