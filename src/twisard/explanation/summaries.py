"""Summaries of a model's classes, which hold all that explanations need and reveal no training row."""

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
"""The code that replaces every category with too few rows to be named without revealing them."""

_MOST_ROWS, _ROWS_OF_EACH_CLASS = 8192, 64
"""Summaries use the first 8,192 kept rows, and at least 64 of each class that has so many.

That is enough to estimate percentiles, and quick to go through at each save.
"""
_MOST_CENTRES, _MOST_CENTRE_CELLS = 1024, 2**17
"""Together these keep the centres to half a megabyte at most, or one for each class."""
_FEWEST_FOR_PERCENTILES = 40
"""The fewest rows to take percentiles from. With fewer, the 5th would be the extreme row's own value."""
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
        The scaled means of clusters of three rows or more.
    centre_symbols : ndarray of shape (centres, symbols)
        The commonest value of each symbol in each cluster.
    centre_classes : ndarray of shape (centres,)
        The class number of each cluster.
    noise : ndarray of shape (numeric columns,)
        The variance of the scaled rows about their centres.
    ranges : ndarray of shape (classes, 2, numeric columns)
        The range in which nine rows in ten lie, or NaN where all cells are empty.
    empty : float32 ndarray of shape (classes, columns)
        The share of empty cells.
    tallies : int64 ndarray of shape (tallies, 4)
        Sorted records of a class, the index of a symbol, one of its values, and the rows that have it.
    names : dict of int to str
        The text of the categories in ``tallies``.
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

    def tally(self, class_number: int, symbol: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the values that a class has for one symbol, in rising order, and how many rows have each."""
        own = self.tallies[slice(*self.tallies[:, 0].searchsorted([class_number, class_number + 1]))]
        own = own[own[:, 1] == symbol]
        return own[:, 2].astype(np.float64), own[:, 3]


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
    if encoder.views is not None:
        scaler = encoder.views.scaler
    else:
        unfilled = channels.unfilled(rows) if len(rows) else channels.centroids
        scaler = fit_scaler(unfilled, channels.n_numeric, state.plan.recipe)

    symbols = to_symbols(rows, channels)
    for column in symbols.T[: channels.categorical.sum()]:
        _, which = np.unique(column, return_inverse=True)
        column[(np.bincount(which, copies)[which] < FEWEST_IN_MEAN) & ~np.isnan(column)] = RARE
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
    names = {code: state.names[code] for code in np.unique(tallies[:, 2]).tolist() if code in state.names}
    return Summaries(
        scaler,
        centres.astype(np.float16),
        centre_symbols,
        centre_classes,
        noise,
        ranges,
        empty,
        tallies,
        names,
    )


def _tally(symbols: np.ndarray, owners: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Each (owner, symbol, value) that occurs, in that order, followed by its count."""
    row, symbol = np.nonzero(~np.isnan(symbols))
    keys = np.column_stack([owners[row], symbol, symbols[row, symbol].astype(np.int64)])
    order = np.lexsort(keys.T[::-1])
    firsts = np.flatnonzero(run_starts(*keys[order].T))
    return np.column_stack([keys[order[firsts]], np.add.reduceat(copies[row[order]], firsts)])


def _usual_ranges(values: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """About the 5th and 95th percentile of each column. Neither is taken from one row alone."""
    order = np.argsort(values, axis=0)
    values = np.take_along_axis(values, order, axis=0).clip(-1e150, 1e150)
    weights = np.where(np.isnan(values), 0, copies[order])
    reached, columns = weights.cumsum(axis=0), np.arange(values.shape[1])
    total = reached[-1]
    # Each end is the mean of the value at that rank and its two neighbours.
    ranks = np.array([total // 20 + 1, total - total // 20])[:, None] + np.array([-1, 0, 1])[:, None]
    around = values[(reached[:, None, None] < np.minimum(ranks, total)).sum(axis=0), columns]
    ends = around[:, 1] + (around - around[:, 1:2]).mean(axis=1)
    with np.errstate(invalid="ignore"):
        mean = values[0] + np.nansum(weights * (values - values[0]), axis=0) / total
        spread = _NINE_IN_TEN * np.sqrt(np.nansum(weights * np.square(values - mean), axis=0) / total)
    low = np.maximum(mean - spread, np.where(values[0] >= 0, 0, -np.inf))
    ends = np.where(total >= _FEWEST_FOR_PERCENTILES, ends, [low, mean + spread])
    return np.where((np.nan_to_num(values) % 1 == 0).all(axis=0), ends.round(), ends)
