"""Columns that only move on, such as a clock, an odometer, a year or a batch.

Tomorrow's rows will all have new values there, which must not make them unknown. But a file may also be
sorted by a measurement, and nothing tells the two apart for sure. So such a column is

- used as any other if its values thin out toward the end, as measurements do;
- left out if it looks like a clock, or says nothing of the rest of the row;
- and otherwise used as far as it has got, and taken as a gap beyond.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from twisard.native.threads import spans
from twisard.table.means import means_by
from twisard.table.rows import BLOCK_CELLS, Rows

_NAME = re.compile(
    r"(?i)(year|yr|quarter|month|week|batch|lot|odometer)([\W_]*(id|no|nr|num|number|code))?\W*|(year\W?month)"
)
_STRETCHES, _STRETCH_ROWS = 20, 200
"""A long table is looked at in so many runs of rows, which show both its steps and its trend."""
_FEWEST_ROWS = 20
"""Beyond one for each class. Fewer may be in order by chance."""
_FEWEST_FOR_EMPTY = 10
_ONE_WAY, _RISING, _NEARLY_STRAIGHT = 0.98, 0.7, 0.98
"""A number moves on if this share of its steps go one way and it correlates so with the row number, or if it
correlates as the last value says, as times that were logged a little out of order do."""
_CLUMPED = 0.45
"""A value's rows span this share, at most, of what they would by chance. Three equal runs have a third."""
_STEADY = 0.6
"""The median log ratio of one step to the next is under this for a counter, and log 3 for a sorted sample."""
_THINNING = 2.0
"""The last twentieth of a sorted measurement covers so many times the usual twentieth's range, or more."""
_BINS = 8
"""Into which a column's values are cut, to see what they tell."""
_TELLS, _DETERMINES = 0.1, 0.9
"""Shares of variance explained: enough to be of use, and enough to be a law."""
_LARGEST = float(np.finfo(np.float64).max)


class Moving(NamedTuple):
    """What to do about a table's columns, by position."""

    left_out: dict[int, str]
    usable: dict[int, tuple[float, ...]]
    """The least and greatest usable number, or the codes of the usable categories."""


class _Sample(NamedTuple):
    """Rows by class, and within a class in the order of their file."""

    cells: np.ndarray
    labels: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, rows: Rows, classes: np.ndarray, n_columns: int) -> "_Sample":
        size = min(_STRETCH_ROWS, max(BLOCK_CELLS // (_STRETCHES * n_columns), 10))
        starts = np.linspace(0, len(rows) - size, _STRETCHES).astype(np.int64)
        if len(rows) <= _STRETCHES * size:
            starts, size = starts[:1], len(rows)
        cells = np.concatenate([rows.block(start, start + size) for start in starts], dtype=np.float64)
        labels = np.unique(classes[(starts[:, None] + np.arange(size)).ravel()], return_inverse=True)[1]
        order = np.argsort(labels, kind="stable")
        return cls(cells[order].clip(-1e100, 1e100), labels[order], order)


def find_moving(
    rows: Rows, classes: np.ndarray, names: Sequence[str], categorical: np.ndarray, exempt: Collection[int]
) -> Moving:
    """Judge the columns of ``rows``, which are in the order of their file, but for the ``exempt``."""
    cells, labels, places = _Sample.of(rows, classes, len(names))
    named = np.array([bool(_NAME.fullmatch(name)) for name in names]) & (len(rows) >= _FEWEST_ROWS)
    directions, clumped = np.zeros(len(names)), np.zeros(len(names), bool)
    if len(cells) - labels.max() > _FEWEST_ROWS:
        directions = _directions(cells, labels) * ~categorical
        for column in np.flatnonzero(categorical | named).tolist():
            clumped[column] = _is_clumped(cells[:, column], labels * (not named[column]), places)
    in_order, empty, moving = clumped | (directions != 0), np.isnan(cells).all(axis=0), Moving({}, {})
    others = cells[:, ~(in_order | categorical | empty)]

    for column in sorted({*np.flatnonzero(in_order | named | empty).tolist()} - {*exempt}):
        seen, direction = _values(rows, column, len(names)), directions[column]
        if empty[column] or not len(seen):
            if not len(seen) and len(rows) >= _FEWEST_FOR_EMPTY:
                moving.left_out[column] = "empty"
            continue
        present = ~np.isnan(cells[:, column])
        own = _Sample(cells[present, column] * (direction or 1), labels[present], places[present])
        steady = named[column] or (not categorical[column] and _is_steady(own.cells[np.argsort(own.places)]))
        if direction and not steady and _thins_out(own.cells):
            continue
        if len(seen) == 1 or (
            in_order[column] and _is_useless(own, others[present], categorical[column], steady)
        ):
            moving.left_out[column] = "only moves on"
        elif categorical[column]:
            moving.usable[column] = tuple(seen.tolist())
        else:
            moving.usable[column] = (
                (float(seen[0]), _LARGEST) if direction < 0 else (-_LARGEST, float(seen[-1]))
            )
    # Something must be left to recognise a row by.
    return moving if len(moving.left_out) + len(moving.usable) < len(names) else Moving({}, {})


def _is_useless(column: _Sample, others: np.ndarray, categorical: bool, steady: bool) -> bool:
    """Whether a column that is in order, and rising if it is a number, is better left out."""
    of_class, of_others, by_others = _telling(column.cells, column.labels, others, categorical)
    values, labels = (each[np.argsort(column.places)] for each in column[:2])
    # Classes that were recorded one after another follow a clock exactly. Sorted ones mingle at their edges.
    in_turn = 0 < np.count_nonzero(np.diff(labels)) <= len(labels) / _FEWEST_ROWS
    if steady or (in_turn and not categorical and (np.diff(values) >= 0).all()):
        return of_others <= _DETERMINES and (of_class <= _TELLS or by_others >= _TELLS)
    return max(of_class, of_others) < _TELLS and (categorical or not _thins_out(-values))


def _values(rows: Rows, column: int, n_columns: int) -> np.ndarray:
    """The distinct finite values of a column, in all the rows."""
    pieces = spans(len(rows), max(BLOCK_CELLS // n_columns, 1))
    values = np.unique(np.concatenate([np.unique(rows.block(*span)[:, column]) for span in pieces]))
    return values[np.isfinite(values)].astype(np.float64)


def _within(columns: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each value less its class's mean, or 0 for a gap, in units in which no square underflows."""
    centred = np.nan_to_num(columns - means_by(columns, labels)[labels])
    return centred / np.maximum(np.abs(centred).max(axis=0), 1e-300)


def _directions(sample: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """1 for each column that rises within the classes, -1 for one that falls, and otherwise 0."""
    steps = np.diff(sample, axis=0)[labels[1:] == labels[:-1]]
    up, down = np.count_nonzero(steps > 0, axis=0), np.count_nonzero(steps < 0, axis=0)
    sizes = np.bincount(labels)
    ranks = (np.arange(len(labels)) + 0.5 - (np.cumsum(sizes) - sizes)[labels]) / sizes[labels] - 0.5
    centred, present = _within(sample, labels), ~np.isnan(sample)
    spread = np.sqrt(np.square(centred).sum(axis=0) * (np.square(ranks) @ present))
    trend = ranks @ centred / np.maximum(spread, 1e-300)
    one_way = (np.maximum(up, down) >= _ONE_WAY * (up + down)) & (np.abs(trend) >= _RISING)
    is_flag = ((sample == 0) | (sample == 1) | ~present).all(axis=0)
    enough = (present.sum(axis=0) > _FEWEST_ROWS) & (up + down > 0) & ~is_flag
    return np.sign(trend) * (enough & (one_way | (np.abs(trend) >= _NEARLY_STRAIGHT)))


def _is_clumped(values: np.ndarray, labels: np.ndarray, places: np.ndarray) -> bool:
    """Whether, within the classes, each value has its rows close together."""
    order = np.flatnonzero(~np.isnan(values))
    order = order[np.lexsort((places[order], labels[order]))]
    if len(order) < _FEWEST_ROWS:
        return False
    codes = np.unique(values[order], return_inverse=True)[1] + labels[order] * len(order)
    _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
    lasts = len(order) - 1 - np.unique(codes[::-1], return_index=True)[1]
    by_chance = np.bincount(labels[order])[labels[order][firsts]] * (counts - 1) / (counts + 1)
    return bool(
        counts[counts > 1].sum() > len(order) / 2
        and counts @ (lasts - firsts) < _CLUMPED * counts @ by_chance
    )


def _is_steady(values: np.ndarray) -> bool:
    """Whether nearly every row moves on, by about as much as the one before."""
    steps = np.diff(values)
    steps = steps[steps > 0]
    return bool(len(steps) > 0.9 * len(values) and np.median(np.abs(np.diff(np.log(steps)))) < _STEADY)


def _thins_out(values: np.ndarray) -> bool:
    """Whether the greatest values lie ever further apart. One long pause doesn't count."""
    edges = np.quantile(values, np.linspace(0, 1, 21), method="lower")
    steps, widths = np.diff(np.unique(values[values >= edges[-2]])), np.diff(edges)
    return bool(len(steps) > 1 and steps.sum() - steps.max() > _THINNING * np.median(widths[widths > 0]))


def _telling(
    values: np.ndarray, labels: np.ndarray, others: np.ndarray, categorical: bool
) -> tuple[float, float, float]:
    """How much a column tells of the class and, within classes, of ``others``; and they of the class."""
    bins = (
        values
        if categorical
        else np.quantile(values, np.linspace(0, 1, _BINS + 1)[1:-1]).searchsorted(values)
    )
    bins, labels = (np.unique(each, return_inverse=True)[1] for each in (bins, labels))
    # Goodman and Kruskal's tau: the share of variance explained in all the classes' indicators together.
    cells, counts = np.unique(bins * len(bins) + labels, return_counts=True)
    spare = len(bins) - bins.max() - 1
    left = (len(bins) - np.sum(counts**2 / np.bincount(bins)[cells // len(bins)])) / max(spare, 1)
    total = (len(bins) - np.sum(np.bincount(labels) ** 2) / len(bins)) / max(len(bins) - 1, 1)
    of_class = 1 - left / total if total and spare else 0.0
    return (
        of_class,
        _explained(_within(others, labels), bins),
        _explained(_within(others, 0 * labels), labels),
    )


def _explained(columns: np.ndarray, bins: np.ndarray) -> float:
    """The greatest share of a column's variance that ``bins`` explain, beyond chance."""
    spare = len(bins) - bins.max() - 1
    total = columns.var(axis=0, ddof=1) if spare else np.zeros(columns.shape[1])
    left = np.square(columns - means_by(columns, bins)[bins]).sum(axis=0) / max(spare, 1)
    return float(np.max(1 - left[total > 0] / total[total > 0], initial=0))
