"""A log: a table whose rows are samples in time order. Its columns, and where its recordings begin."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twisard.embedding.embedder import is_missing
from twisard.embedding.flaws import as_cell_error
from twisard.limits import MAX_CHANNELS, MAX_SAMPLES, MAX_SIGNAL_BYTES, check_limit
from twisard.parameters import check_count, count, option_name
from twisard.signals.column import SignalColumn
from twisard.signals.log_columns import LogColumns, read_clock
from twisard.signals.sounds import at_full_scale
from twisard.signals.windows import (
    Block,
    Cutter,
    Example,
    Piece,
    divide,
    find_recordings,
    is_long_enough,
    take_examples,
)
from twisard.table.cells import CellError, Spelling, to_categories
from twisard.table.clock import Clock, last_time
from twisard.table.inputs import open_input, open_signals
from twisard.table.labels import one_each
from twisard.table.media import SIGNAL, EmbeddedRows, guess_medium
from twisard.table.names import fold, list_names
from twisard.table.rows import Labelled
from twisard.table.schema import Bound, Schema

WINDOW_COLUMN = "window"
"""The name of the one column that a log becomes."""
FILE_COLUMN = "\0file"
"""The column in which a frame that was read from several files has the number of each row's file."""

_SHORTEST_WINDOW = 4
_ASSURED_WINDOWS = 16
"""A sample has at least so many windows of each class, however small the class is."""
_RATE_TOLERANCE = 0.1
"""A log whose rate differs by more than this share has its frequencies in other bands."""
_FEWEST_TICKS = 20
"""A clock must move on so often to show the rate."""


def check_window(window: Any) -> int | None:
    """``window`` as a number of samples, or None."""
    if window is None:
        return None
    if (size := check_count("window", window, MAX_SAMPLES)) < _SHORTEST_WINDOW:
        raise ValueError(f"{option_name('window')} must be at least {_SHORTEST_WINDOW} samples, got {size}")
    return size


@dataclass(frozen=True)
class Log:
    """How a model with a ``window`` reads a table. The model's schema has this as ``log``."""

    window: int
    table: Schema
    """Its columns in use are the channels."""
    time: str | None = None
    clock: Clock = field(default_factory=Clock)
    marks: tuple[str, ...] = ()
    """The columns that name a recording. These and the time count where a later table has them."""
    across: bool = False
    """Whether each row is a whole window of one channel, with a sample in each column."""
    is_sound: bool = False

    @property
    def channels(self) -> tuple[str, ...]:
        """The name of each channel."""
        return (WINDOW_COLUMN,) if self.across else self.table.columns

    def takes(self, X: Any) -> bool:
        """Whether ``X`` is a log, and not windows or recordings."""
        if isinstance(X, Bound) or open_signals(X, self.table.n_inputs, is_log_possible=True) is not None:
            return False
        return not _has_signals(X)

    def cut(self, X: Any) -> tuple[list[np.ndarray], np.ndarray]:
        """The windows that answer the rows of a log, and how many rows each answers."""
        cuts = list(Cutter(self.window, len(self.channels)).cut_all([LogReader(self).read(Labelled(X))]))
        windows, counts = (
            [each for cut in cuts for each in cut.windows],
            np.concatenate([c.counts for c in cuts]),
        )
        if not any(window.size for window in windows):
            raise self.too_short(int(counts.max()))
        return windows, self.in_rows(counts.astype(np.int64))

    def in_rows(self, counts: np.ndarray) -> np.ndarray:
        """Numbers of samples as numbers of rows."""
        return counts // self.window if self.across else counts

    def too_short(self, longest: int) -> ValueError:
        return ValueError(
            f"the model judges windows of {self.window:,} samples, and the log has at most "
            f"{count(longest, 'row')} without a break. Give it at least half a window of rows, in time order"
        )


class Read(NamedTuple):
    """What the rows of a log so far tell of where the next recording begins."""

    last: list[str | None] | None = None
    """What the last row had in each column that names a recording, or None before the first row."""
    time: float = np.nan
    n_untimed: int = 0
    """The last time, and how many rows without one came after it."""


class LogReader:
    """Reads the parts of a log in turn, and finds where its recordings begin."""

    def __init__(self, log: Log) -> None:
        self.log, self.so_far = log, Read()

    def read(self, rows: Labelled) -> Piece:
        """The next rows as samples. A recording also ends where their labels or groups change."""
        log, X = self.log, as_table(rows.X)
        bound = log.table.bind(without_files(X))
        values = bound.block(0, n_rows := len(bound))
        values = at_full_scale(values) if log.is_sound else values
        given = [None if each is None else one_each(each, n_rows, name) for each, name in _named(rows)]
        if log.across:
            starts, samples = np.arange(n_rows), values.reshape(1, -1)
        else:
            starts, samples = np.flatnonzero(self.breaks(X, n_rows, given)), values.T
        labels, groups = ([None] * len(starts) if each is None else each[starts].tolist() for each in given)
        return Piece(samples, starts * (log.window if log.across else 1), labels, groups)

    def breaks(self, X: Any, n_rows: int, given: Iterable[np.ndarray | None] = ()) -> np.ndarray:
        """Whether a recording begins at each of the next rows. Only their times and marks are read."""
        log, breaks, seconds = self.log, np.zeros(n_rows, bool), None
        timed = self.so_far.time, self.so_far.n_untimed
        keys, places = [each for each in given if each is not None], {}
        if getattr(X, "shape", (1, 1))[-1]:
            table = open_input(X)
            names = table.names or (log.table.inputs if table.shape[1] == log.table.n_inputs else ())
            places = {fold(name): at for at, name in enumerate(names)}
        for name in (*log.marks, FILE_COLUMN):
            if fold(name) in places:
                keys.append(to_categories(table.cells(places[fold(name)]), Spelling())[0])
        if log.time is not None and fold(log.time) in places:
            seconds = read_clock(table.column(places[fold(log.time)]), log.time)
            breaks = log.clock.breaks(seconds, *timed)
            timed = last_time(seconds, *timed)
        for key in keys:
            codes = pd.factorize(key)[0]
            breaks[1:] |= codes[1:] != codes[:-1]
        first, last = ([None if pd.isna(key[at]) else str(key[at]) for key in keys] for at in (0, -1))
        breaks[0] |= first != self.so_far.last
        self.so_far = Read(last, *timed)
        if seconds is not None:
            _check_rate(log, seconds, breaks)
        return breaks


class Course:
    """The windows to learn from a stream, which is read once to plan them and again for each use."""

    def __init__(self, schema: Schema, pieces: Callable[[], Iterable[Piece]], is_labelled: bool) -> None:
        assert isinstance(schema.log, Log)
        self._schema, self._pieces, self._is_labelled = schema, pieces, is_labelled
        self._window, recordings = schema.log.window, find_recordings(pieces())
        if is_labelled:  # The rows between two activities often have no label.
            recordings = [each for each in recordings if not is_missing(each.label)]
        self._blocks = divide(_long_enough(recordings, self._window), self._window)
        self._are_grouped = not schema.log.across or self._blocks[0].group is not None
        self.n_windows = sum(block.n_windows(self._window) for block in self._blocks)

    def batches(self, threads: int, size: int | None = None, every: int = 1) -> Iterator[Labelled]:
        """Embedded windows, ``size`` at a time or else all at once.

        With ``every``, only one in so many is taken, and the first few of each class.
        """
        [(name, column)] = self._schema.vectorizers.items()
        assert isinstance(column, SignalColumn)
        n_bytes = 8 * self._window * column.features.n_channels
        copied_one_in = self.n_windows * n_bytes // MAX_SIGNAL_BYTES + 1
        seen = Counter[Any]()

        def is_taken(numbered: tuple[int, Example]) -> bool:
            seen[label := numbered[1].block.label] += 1
            return numbered[0] % every == 0 or seen[label] <= _ASSURED_WINDOWS

        examples = filter(is_taken, enumerate(take_examples(self._pieces(), self._blocks, self._window)))
        while True:
            batch, vectors, items, labels, groups = islice(examples, size), [], [], [], []
            while part := list(islice(batch, MAX_SIGNAL_BYTES // n_bytes + 1)):
                vectors.append(column.embed([each.samples for _, each in part], name, threads))
                items += [None if number % copied_one_in else each.samples for number, each in part]
                labels += [each.block.label for _, each in part]
                groups += [each.group for _, each in part]
            if not vectors:
                return
            yield Labelled(
                Bound(self._schema, EmbeddedRows(None, [np.concatenate(vectors)], {name: items})),
                labels if self._is_labelled else None,
                groups if self._are_grouped else None,
            )


def infer_log(X: Any, window: int, keep: Any, categorical: Any, max_size: int | None) -> Schema:
    """The schema of a model that cuts this log into windows."""
    found = LogColumns.infer(without_files(as_table(X)), window, keep, categorical)
    log = Log(window, found.table, found.time, found.clock, found.marks, found.across)
    check_limit("the number of channels in the log", len(log.channels), MAX_CHANNELS)
    check_limit(f"{option_name('window')} times the channels", window * len(log.channels), MAX_SAMPLES)
    column = SignalColumn.for_shape(len(log.channels), window, None, window, max_size)
    return Schema(
        (WINDOW_COLUMN,), 1, (WINDOW_COLUMN,), (SIGNAL,), vectorizers={WINDOW_COLUMN: column}, log=log
    )


def is_log(X: Any) -> bool:
    """Whether ``X``, which is to be fitted with a window, is a log and not a list of recordings."""
    return open_signals(X, None, is_log_possible=True) is None and not _has_signals(X)


def with_log(schema: Schema, window: int) -> Schema:
    """The schema of some recordings, made to take logs as well. Their columns are the channels, in order."""
    if schema.kinds != (SIGNAL,):
        raise ValueError(
            f"{option_name('window')} takes a log of numbers, or one column of signals or sounds and nothing "
            f"else, but the columns in use are {list_names(schema.columns)}"
        )
    [column] = schema.vectorizers.values()
    assert isinstance(column, SignalColumn)
    table = Schema.infer(np.zeros((1, column.n_channels)))
    return replace(schema, log=Log(window, table, is_sound=column.features.is_sound))


def course_of(schema: Schema, rows: Labelled) -> Course:
    """The windows of a log or of some recordings, which are in memory or are sound files."""
    log, is_labelled = schema.log, rows.y is not None
    assert isinstance(log, Log)
    if log.takes(rows.X):
        piece = LogReader(log).read(rows)
        return Course(schema, lambda: [piece], is_labelled)
    [(name, items)], [column] = schema.items(rows.X).items(), schema.vectorizers.values()
    assert isinstance(column, SignalColumn)
    labels, groups = (
        [None] * len(items) if each is None else one_each(each, len(items), what).tolist()
        for each, what in _named(rows)
    )

    def pieces() -> Iterator[Piece]:
        for row, item in enumerate(items):
            with as_cell_error(name, row):
                for turn, samples in enumerate(() if is_missing(item) else column.pieces(item)):
                    own = ([0], [labels[row]], [groups[row]]) if not turn else ([], [], [])
                    yield Piece(samples, np.array(own[0], np.int64), *own[1:])

    return Course(schema, pieces, is_labelled)


def to_learn(schema: Schema, rows: Labelled, threads: int) -> Labelled:
    """The rows as a model with this schema learns them: cut into windows if it has one, else as they are."""
    if schema.log is None or isinstance(rows.X, Bound):
        return rows
    return next(course_of(schema, rows).batches(threads))


def rows_per_answer(schema: Schema) -> int:
    """How many rows of a log get one answer from a model with this schema."""
    log = schema.log
    return log.window if isinstance(log, Log) and not log.across else 1


def as_table(X: Any) -> Any:
    """A log of one channel may be a flat list, array or series."""
    if hasattr(X, "to_frame") and not hasattr(X, "columns"):
        return X.to_frame()
    is_flat = isinstance(X, np.ndarray | list | tuple) and len(X) and np.isscalar(X[0])
    return np.asarray(X)[:, None] if is_flat else X


def without_files(X: Any) -> Any:
    """A log without the column that a reader of several files has added."""
    return X.drop(columns=FILE_COLUMN) if isinstance(X, pd.DataFrame) and FILE_COLUMN in X.columns else X


def _named(rows: Labelled) -> list[tuple[Any, str]]:
    return [(rows.y, "y"), (rows.groups, "groups")]


def _has_signals(X: Any) -> bool:
    table = open_input(as_table(X))
    return table.matrix is None and any(
        guess_medium(table.cells(at)) == SIGNAL for at in range(table.shape[1])
    )


def _long_enough(recordings: list[Block], window: int) -> list[Block]:
    """The recordings that can stand for a window. Refuses to lose a class, and warns of any other loss."""
    kept = [each for each in recordings if is_long_enough(each.stop - each.start, window)]
    if not recordings:
        raise ValueError("no row has both a label and samples, so there is nothing to learn")
    if lost := {each.label for each in recordings} - {each.label for each in kept}:
        longest = max(each.stop - each.start for each in recordings if each.label in lost)
        whose = "the log" if not kept else f"the class {list_names(sorted(lost, key=str))}"
        raise ValueError(
            f"{whose} has at most {count(longest, 'sample')} in a row without a change of class, group or "
            f"file, or a break in time, and {option_name('window')} is {window:,}. The rows must be in time "
            "order, one recording after another. If they are, choose a shorter window"
        )
    if n_lost := len(recordings) - len(kept):
        warnings.warn(
            f"Passed over {count(n_lost, 'short recording')} of under half a window. A recording ends where "
            "the class, the group or the file changes, and at a break in time.",
            stacklevel=2,
        )
    return kept


def _check_rate(log: Log, seconds: np.ndarray, breaks: np.ndarray) -> None:
    """Refuse a recording at another rate. If most rows seem breaks, they are one recording, far slower."""
    parts = (
        np.split(seconds, starts)
        if len(starts := np.flatnonzero(breaks[1:]) + 1) < len(breaks) / 2
        else [seconds]
    )
    for first, times in zip(np.append(0, starts), parts, strict=False):
        if len(times) <= _FEWEST_TICKS or len(ticks := (steps := np.diff(times))[steps > 0]) < _FEWEST_TICKS:
            continue
        period, ticks = Clock.fit(times).period, np.minimum(ticks, 5 * np.median(ticks))
        by_chance = 4 * ticks.std() / ticks.mean() / np.sqrt(len(ticks))
        if abs(np.log(period / log.clock.period)) > _RATE_TOLERANCE + by_chance:
            problem = (
                f"the sample rate is not the model's: from here the time moves on by {period:.4g} a row, and "
                f"in the training log by {log.clock.period:.4g}. Resample the rows to that rate, or fit a "
                "model on them"
            )
            raise CellError(str(log.time), int(first), problem)
