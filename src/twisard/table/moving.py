"""Columns whose values move on with time, such as a clock, a year, a batch or a sensor that warms up.

Tomorrow's rows will have new values in such a column, which must not make them unknown. But ignoring a
measurement would hide faults, and a file may be sorted by one. So a column is

- left out, or given any new value, only if it is plainly a counter, a clock or a batch label;
- allowed to go on for a bounded distance if it holds years or numbered periods, or trends;
- and otherwise used as any other.

A column's name is only a hint: it counts where the values could be of the kind that it names.
"""

import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from twisard.native.threads import spans
from twisard.table.means import means_by
from twisard.table.rows import BLOCK_CELLS, Rows
from twisard.table.sampling import ranks_within

COUNTS_ON = "grows with time, like a counter"
"""The reason for leaving such a column out."""

_YEAR = re.compile(r"(?i).*(year|yr|jahr|année|año|anno)")
_PERIOD = re.compile(
    r"(?i)(.*[\W_])?(year)?(quarter|month|week|batch|lot)([\W_]*(id|no|nr|num|number|code))?\W*"
)
_CLOCK = re.compile(r"(?i)(.*[\W_])?(t|ts|time|date|day|clock|elapsed|uptime|seconds|odometer)([\W_].*)?")
_MONTH = re.compile(r"(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?")
_DIGITS = re.compile(r"\d+")
_YEARS, _UNIX_SECONDS = (1900, 2100), (1e9, 2.2e9)
"""The ranges of plausible years and Unix times. Those may also be in milliseconds or finer units."""
_MOST_PERIODS, _LONGEST_YEAR_STEP = 60, 10
"""A column with more distinct values than that is no series of periods, and a census comes every ten years.
"""
_RANGES_AHEAD, _YEARS_AHEAD, _PERIODS_AHEAD = 1.4, 12, 53
"""How far a column may go on: a little further than it has come, or else so many steps if that is more."""
_STRETCHES, _STRETCH_ROWS = 20, 200
"""A long table is looked at in so many runs of rows, which show both its steps and its trend."""
_FEWEST_ROWS = 20
"""Beyond one for each class. Fewer may be in order by chance."""
_FEWEST_FOR_EMPTY = 10
_ONE_WAY, _TRENDS = 0.98, 0.75
"""A column trends if it correlates so with the row number, and is sorted if that share of steps go one way.
"""
_NOISY_END = 0.07
"""The share of a trending column's values at each end that are taken as noise about its trend."""
_CLUMPED = 0.45
"""A value's rows span this share, at most, of what they would by chance. Three equal runs have a third."""
_STEADY, _EXACT = 0.6, 0.01
"""The median log ratio of one step to the next is log 3 in a sorted sample. It is under the first value for a
counter of whole numbers, and under the second for a clock, which has no noise."""
_THINNING = 2.0
"""The last twentieth of a sorted measurement covers so many times the usual twentieth's range, or more."""
_BINS = 8
"""Into which a column's values are cut, to see what they tell."""
_TELLS, _DETERMINES = 0.1, 0.9
"""Shares of variance explained: enough to be of use, and enough to be a law."""


class Moving(NamedTuple):
    """What to do about a table's columns, by position."""

    left_out: dict[int, str]
    usable: dict[int, tuple[float, ...]]
    """As in ``Schema.usable``."""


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

    @property
    def in_file_order(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells and the labels."""
        order = np.argsort(self.places)
        return self.cells[order], self.labels[order]


def find_moving(
    rows: Rows, classes: np.ndarray, names: Sequence[str], categorical: np.ndarray, exempt: Collection[int]
) -> Moving:
    """Judge the columns of ``rows``, which are in the order of their file, but for the ``exempt``."""
    cells, labels, places = _Sample.of(rows, classes, len(names))
    trends, one_way = _trends(cells, labels)
    trends, empty = (
        trends * ~categorical * (len(cells) - labels.max() > _FEWEST_ROWS),
        np.isnan(cells).all(axis=0),
    )
    is_sorted = one_way & (trends != 0)
    in_years = ((cells >= _YEARS[0]) & (cells <= _YEARS[1]) | np.isnan(cells)).all(axis=0)
    named = np.array([bool(_PERIOD.fullmatch(name)) for name in names])
    others, moving = cells[:, ~(is_sorted | categorical | empty | in_years | named)], Moving({}, {})
    candidates = empty | ((trends != 0) | in_years | named | categorical) & (len(rows) >= _FEWEST_ROWS)
    texts, sorted_by_a_measurement, noisy_trends = rows.category_names(), False, {}

    for column in sorted({*np.flatnonzero(candidates).tolist()} - {*exempt}):
        present, direction = ~np.isnan(cells[:, column]), trends[column] or 1
        own = _Sample(cells[present, column] * direction, labels[present], places[present])
        if empty[column]:
            if len(rows) >= _FEWEST_FOR_EMPTY and not len(_values(rows, column, len(names))):
                moving.left_out[column] = "empty"
        elif categorical[column]:
            seen = [texts.get(int(code), "") for code in dict.fromkeys(own.in_file_order[0].tolist())]
            are_months = named[column] and len(seen) < 12 and all(map(_MONTH.fullmatch, seen))
            if not (are_months or _are_batch_labels(seen, own, named[column])):
                continue
            if max(_telling(own, others[present], categorical=True)[:2]) < _TELLS:
                moving.left_out[column] = COUNTS_ON
            else:
                moving.usable[column] = tuple(_values(rows, column, len(names)).tolist())
        elif ahead := _periods_ahead(cells[present, column], names[column], in_years[column]):
            of_class, of_others, by_others = _telling(own, others[present])
            is_plain = is_sorted[column] or (in_years[column] and _YEAR.match(names[column]))
            # In a log, a year may tell the class only because that class was recorded then.
            if (
                is_plain
                and of_others < _TELLS
                and (of_class < _TELLS or (one_way[column] and by_others >= _TELLS))
            ):
                moving.left_out[column] = COUNTS_ON
            else:
                moving.usable[column] = _going_on(_values(rows, column, len(names)), 1, ahead)
        elif is_sorted[column]:
            kind = _kind_of_sorted(
                own, others[present], bool(_CLOCK.fullmatch(names[column]) or named[column])
            )
            sorted_by_a_measurement |= kind == "measurement"
            if kind == "counter":
                moving.left_out[column] = COUNTS_ON
            elif kind == "either":
                moving.usable[column] = _going_on(_values(rows, column, len(names)), direction)
        elif trends[column] and _is_gradual(own):
            # Noise thins out the last values, so that rows look unfamiliar before they pass the greatest.
            ends = direction * np.quantile(own.cells, [_NOISY_END, 1 - _NOISY_END])
            noisy_trends[column] = _going_on(np.sort(ends), direction)
    if not sorted_by_a_measurement:  # If it is, other columns rise only because they go with that one.
        moving.usable.update(noisy_trends)
    # Something must be left to recognise a row by.
    if len(moving.left_out) + len(moving.usable) == len(names):
        return Moving({}, {})
    return Moving(moving.left_out, dict(sorted(moving.usable.items())))


def _going_on(seen: np.ndarray, direction: float, at_least: float = 0.0) -> tuple[float, ...]:
    """The entry in ``Schema.usable`` for a column with these sorted values that may go on."""
    low, high = seen[[0, -1]].clip(-1e300, 1e300).tolist()
    ahead = max(_RANGES_AHEAD * (high - low), at_least)
    return (high, high + ahead) if direction > 0 else (low - ahead, low)


def _periods_ahead(values: np.ndarray, name: str, in_years: bool) -> float:
    """How far a column of years or of numbered periods may go on, or 0 if it is neither."""
    distinct, counts = np.unique(values, return_counts=True)
    if (distinct % 1).any() or len(distinct) > _MOST_PERIODS or len(values) < 2 * len(distinct):
        return 0.0
    step = float(np.diff(distinct).min()) if len(distinct) > 1 else 1.0
    # Periods follow each other with few left out. A measurement in whole numbers thins out at both ends.
    if np.ptp(distinct) / step >= 2 * len(distinct) or _THINNING**2 * counts[[0, -1]].max() < counts.max():
        return 0.0
    if in_years and step <= _LONGEST_YEAR_STEP and (len(distinct) > 1 or _YEAR.match(name)):
        return _YEARS_AHEAD * step
    return _PERIODS_AHEAD if step == 1 and _PERIOD.fullmatch(name) else 0.0


def _kind_of_sorted(column: _Sample, others: np.ndarray, is_named: bool) -> str:
    """Whether a column that only rises is a "counter", a "measurement", or could be "either"."""
    (values, labels), (of_class, of_others, by_others) = column.in_file_order, _telling(column, others)
    least, most = np.abs(values).min(), np.abs(values).max()
    is_unix_time = any(
        _UNIX_SECONDS[0] <= least / unit and most / unit <= _UNIX_SECONDS[1] for unit in (1, 1e3, 1e6, 1e9)
    )
    thins_out = _thins_out(column.cells)
    if _is_steady(values) or ((is_unix_time or is_named) and not thins_out):
        # A sweep of some setting is as steady as a clock, but the class or another column follows from it.
        return "either" if of_others > _DETERMINES or of_class > _TELLS > by_others else "counter"
    if thins_out:
        return "measurement"
    # Classes that were recorded one after another follow a clock exactly. Sorted ones mingle at their edges.
    in_turn = 0 < np.count_nonzero(np.diff(labels)) <= len(labels) / _FEWEST_ROWS
    if in_turn and (np.diff(values) >= 0).all() and of_others < _TELLS <= by_others:
        return "counter"
    in_years = _YEARS[0] <= least and most <= _YEARS[1]
    return "either" if in_years or max(of_class, of_others) < _TELLS else "measurement"


def _are_batch_labels(seen: list[str], column: _Sample, is_named: bool) -> bool:
    """Whether categories, in the order in which they first come, are numbered as batches or months are."""
    if not all(map(_DIGITS.search, seen)):
        return False
    if is_named:
        return True
    numbers = [[(len(digits), digits) for digits in _DIGITS.findall(text)] for text in seen]
    n_rising = sum(first < second for first, second in itertools.pairwise(numbers))
    is_sequence = len({_DIGITS.sub("0", text) for text in seen}) == 1 and n_rising >= _TRENDS * (
        len(seen) - 1
    )
    return is_sequence and _is_clumped(*column)


def _values(rows: Rows, column: int, n_columns: int) -> np.ndarray:
    """The distinct finite values of a column, in all the rows."""
    pieces = spans(len(rows), max(BLOCK_CELLS // n_columns, 1))
    values = np.unique(np.concatenate([np.unique(rows.block(*span)[:, column]) for span in pieces]))
    return values[np.isfinite(values)].astype(np.float64)


def _within(columns: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each value less its class's mean, or 0 for a gap, in units in which no square underflows."""
    centred = np.nan_to_num(columns - means_by(columns, labels)[labels])
    return centred / np.maximum(np.abs(centred).max(axis=0), 1e-300)


def _trends(sample: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column: 1 if it rises within the classes, -1 if it falls, or 0; and whether it is sorted."""
    steps = np.diff(sample, axis=0)[labels[1:] == labels[:-1]]
    up, down = np.count_nonzero(steps > 0, axis=0), np.count_nonzero(steps < 0, axis=0)
    sizes = np.bincount(labels)
    ranks = (np.arange(len(labels)) + 0.5 - (np.cumsum(sizes) - sizes)[labels]) / sizes[labels] - 0.5
    centred, present = _within(sample, labels), ~np.isnan(sample)
    spread = np.sqrt(np.square(centred).sum(axis=0) * (np.square(ranks) @ present))
    trend = ranks @ centred / np.maximum(spread, 1e-300)
    is_flag = ((sample == 0) | (sample == 1) | ~present).all(axis=0)
    enough = (present.sum(axis=0) > _FEWEST_ROWS) & (up + down > 0) & ~is_flag
    return np.sign(trend) * (enough & (np.abs(trend) >= _TRENDS)), np.maximum(up, down) >= _ONE_WAY * (
        up + down
    )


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
    most = _EXACT if (values % 1).any() else _STEADY
    return bool(len(steps) > 0.9 * len(values) and np.median(np.abs(np.diff(np.log(steps)))) < most)


def _is_gradual(column: _Sample) -> bool:
    """Whether a column rises all along, and not in a few jumps between kinds of rows."""
    values, labels, _ = column
    tenths = ranks_within(labels) * 10 // np.bincount(labels)[labels]
    rises = np.diff(
        means_by(_within(values[:, None], labels), np.unique(tenths, return_inverse=True)[1])[:, 0]
    )
    return bool(len(rises) and np.quantile(rises, 1 / 3) > rises.mean() / 3)


def _thins_out(values: np.ndarray) -> bool:
    """Whether the greatest values lie ever further apart. One long pause doesn't count."""
    edges = np.quantile(values, np.linspace(0, 1, 21), method="lower")
    steps, widths = np.diff(np.unique(values[values >= edges[-2]])), np.diff(edges)
    return bool(len(steps) > 1 and steps.sum() - steps.max() > _THINNING * np.median(widths[widths > 0]))


def _telling(column: _Sample, others: np.ndarray, categorical: bool = False) -> tuple[float, float, float]:
    """How much a column tells of the class and, within classes, of ``others``; and they of the class."""
    values, labels, _ = column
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
