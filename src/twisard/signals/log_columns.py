"""Telling a log's channels from its clock, and from the columns that name its recordings."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from twisard.parameters import option_name
from twisard.table.cells import CellError, Column, Spelling, to_categories, to_numbers, to_seconds
from twisard.table.clock import Clock
from twisard.table.columns import select_columns, warn_not_channels
from twisard.table.inputs import open_input
from twisard.table.kinds import NUMBER, infer_kind, name_words, reason_to_leave_out
from twisard.table.names import number_repeats
from twisard.table.schema import Schema, positional_names

TIME, COUNTER, MARK = "the time", "a counter", "names the recording"
"""Why a column is no channel, although it is read."""
NOT_NUMBERS = "not numbers"

_TIME_WORDS = {*"t ts time timestamp datetime date epoch elapsed s sec secs seconds ms millis us ns".split()}  # noqa: SIM905
_COUNTER_WORDS = {"", "unnamed", "index", "idx", "n", "row", "sample", "frame", "tick", "step"}
_MARK_WORDS = {*"id run recording session trial take subject user person file machine unit batch".split()}  # noqa: SIM905
_UNITS = {"ms": 1e-3, "millis": 1e-3, "us": 1e-6, "ns": 1e-9}
_TIME_OF_DAY = r"(?P<hours>\d\d?):(?P<minutes>\d\d)(?::(?P<seconds>\d\d(?:[.,]\d+)?))?"
_RISING_SHARE = 0.9
"""A column with a clock's name rises in this share of its changes. It may restart with each recording."""
_FEWEST_STEPS = 8
"""A column with no such name is a counter if it never falls, and rises so often."""
_NARROWEST_ACROSS = 32
"""A table with a column for each sample of the window, and at least so many, has a window in each row."""


class LogColumns(NamedTuple):
    """The fields of a :class:`~twisard.signals.log.Log` that its table decides."""

    table: Schema
    time: str | None
    clock: Clock
    marks: tuple[str, ...]
    across: bool

    @classmethod
    def infer(cls, X: Any, window: int, keep: Any, categorical: Any) -> "LogColumns":
        """Every numeric column is a channel, unless it is a clock or names the recording, and isn't kept."""
        table = open_input(X)
        names = number_repeats(table.names or positional_names(table.shape[1]))
        kept, declared = (
            select_columns(keep, names, "keep"),
            select_columns(categorical, names, "categorical"),
        )
        left_out = {}
        for at, name in enumerate(names):
            column = table.column(at)
            if at not in declared and not _is_timestamp(column) and infer_kind(column, name) == NUMBER:
                reason = None if at in kept else _numeric_role(to_numbers(column, name), name, window)
            elif _is_timestamp(column) or reason_to_leave_out(column, name, "") == "timestamp":
                reason = TIME
            else:
                codes = pd.factorize(to_categories(table.cells(at), Spelling())[0])[0]
                reason = MARK if _usual_run(codes) >= window / 2 else NOT_NUMBERS
            if reason:
                left_out[name] = reason
        if not (channels := tuple(name for name in names if name not in left_out)):
            raise ValueError(f"{option_name('window')} needs a column of numbers, and the log has none")
        if unread := [name for name, reason in left_out.items() if reason == NOT_NUMBERS]:
            warn_not_channels(unread)
        schema = Schema(
            names if table.names else None,
            len(names),
            channels,
            (NUMBER,) * len(channels),
            left_out,
            table.numbered,
        )
        if len(channels) == window >= _NARROWEST_ACROSS:
            return cls(schema, None, Clock(), (), True)
        clocks = {
            name: Clock.fit(read_clock(table.column(names.index(name)), name))
            for role in (TIME, COUNTER)
            for name, reason in left_out.items()
            if reason == role
        }
        time = next((name for name, clock in clocks.items() if clock.period > 0), None)
        marks = tuple(name for name, reason in left_out.items() if reason == MARK)
        return cls(schema, time, clocks[time] if time else Clock(), marks, False)


def read_clock(column: Column, name: str) -> np.ndarray:
    """A log's times in seconds, with NaN for none. Only their differences matter.

    So a date in an order that could be misread is passed over, and its time of day is enough.
    """
    if not _is_timestamp(column):
        with suppress(CellError):
            numbers = to_numbers(column, name).astype(np.float64)
            return numbers * next((_UNITS[word] for word in name_words(name) if word in _UNITS), 1)
    if not pa.types.is_time(column.type):  # type: ignore[union-attr]
        with suppress(CellError):
            return to_seconds(column, name)
    parts = pc.extract_regex(column.cast(pa.large_string()), _TIME_OF_DAY).flatten()  # type: ignore[union-attr]
    hours, minutes, seconds = (to_numbers(pc.replace_substring(part, ",", "."), name) for part in parts)
    return np.asarray(3600 * hours + 60 * minutes + np.nan_to_num(seconds))


def _is_timestamp(column: Column) -> bool:
    return isinstance(column, pa.Array) and pa.types.is_temporal(column.type)


def _numeric_role(values: np.ndarray, name: str, window: int) -> str | None:
    """Why a numeric column is no channel, or None if it is one."""
    values, words = values[np.isfinite(values)].astype(np.float64), set(name_words(name) or [""])
    if not len(values):
        return "empty"
    steps = np.diff(values)
    n_rises, n_falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if n_rises and n_rises >= _RISING_SHARE * (n_rises + n_falls):
        if words & _TIME_WORDS:
            return TIME
        if (
            _usual_run(values) < window / 2
            and (words <= _COUNTER_WORDS or not n_falls)
            and n_rises >= _FEWEST_STEPS
        ):
            return COUNTER
    is_whole = (values == np.round(values)).all()
    return MARK if is_whole and words & _MARK_WORDS and _usual_run(values) >= window / 2 else None


def _usual_run(values: np.ndarray) -> float:
    """For how many rows the column stays the same, in the run that the middle row is in by that measure."""
    runs = np.sort(np.diff(np.flatnonzero(values[1:] != values[:-1]), prepend=-1, append=len(values) - 1))
    return float(runs[np.cumsum(runs).searchsorted(len(values) / 2)])
