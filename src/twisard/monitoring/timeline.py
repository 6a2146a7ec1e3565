"""The times of a log's rows as they come: reading them, their pace, and the breaks in them."""

import datetime
import re
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from twisard.parameters import option_name
from twisard.table.cells import (
    CellError,
    Column,
    as_column,
    cell_text,
    from_pandas,
    in_one_piece,
    parse_numbers,
    to_numbers,
    to_seconds,
)
from twisard.table.clock import Clock, last_time
from twisard.table.inputs import open_input
from twisard.table.names import find_columns

PACE_ROWS = (8, 64, 512, 4096)
"""The pace is measured anew when so many rows have come. Fixed places make it the same however the log is
cut, and need no row to wait for later ones."""
_UNIX_TIMES = (6e8, 4e9)
"""The years 1989 to 2096, in seconds. A thousand or a million or a billion times that is in finer units."""
_SETTINGS_BACK, _ROWS_PER_SETTING_BACK = 3, 100
"""Time may go back so often, and once more in every so many rows: a clock is set, or files are joined. Any
more often, the rows are out of order."""
_SECONDS_IN = {
    "s|secs?|seconds?": 1,
    "mins?|minutes?": 60,
    "h|hours?": 3600,
    "d|days?": 86400,
    "w|weeks?": 7 * 86400,
    "months?": 365.25 / 12 * 86400,
    "y|years?": 365.25 * 86400,
}


def check_duration(value: object) -> float:
    """``time_per_false_event`` in seconds."""
    seconds = np.nan
    if isinstance(value, datetime.timedelta | np.timedelta64):
        seconds = pd.Timedelta(value).total_seconds()
    elif isinstance(value, str):
        for unit, size in _SECONDS_IN.items():
            if found := re.fullmatch(rf"\s*(\d+\.?\d*)\s*(?:{unit})\s*", value.lower()):
                seconds = float(found[1]) * size
    if not 0 < seconds < np.inf:
        raise ValueError(
            f"{option_name('time_per_false_event')} must be a time with its unit, such as 90min, 12h, 30d or "
            f"1year, got {value!r}"
        )
    return seconds


class Times(NamedTuple):
    """The time cells of some rows."""

    cells: Column
    seconds: np.ndarray
    """NaN where a cell is empty."""
    name: str

    @classmethod
    def read(cls, X: Any, time: Any) -> "Times":
        """From the column of ``X`` that ``time`` names, or from ``time`` itself if it is a sequence."""
        if isinstance(time, str):
            if (table := open_input(X)).names is None:
                raise ValueError(f"time is {time!r}, but X has no column names: give the times themselves")
            return cls.of(as_column(table.cells(find_columns([time], table.names)[0])), time)
        if np.ndim(time) != 1:
            raise ValueError(f"time must be the name of a column, or a time for each row, got {time!r:.60}")
        is_arrow = isinstance(time, pa.Array | pa.ChunkedArray)
        return cls.of(as_column(in_one_piece(time) if is_arrow else from_pandas(pd.Series(time))), "time")

    @classmethod
    def of(cls, cells: Column, name: str) -> "Times":
        """From dates and times in ISO order, or numbers. Anything else raises a CellError."""
        if isinstance(cells, np.ndarray) or pa.types.is_duration(cells.type):
            return cls(cells, _in_seconds(to_numbers(cells, name), name), name)
        if pa.types.is_timestamp(cells.type):
            since = cells.to_numpy(zero_copy_only=False) - np.datetime64(0, "s")
            return cls(cells, since / np.timedelta64(1, "s"), name)
        text = pc.replace_substring_regex(cells.cast(pa.large_string()), r"(\d),(\d)", r"\1.\2")
        numbers, are_dates = parse_numbers(text)
        seconds = _in_seconds(numbers, name)
        if are_dates.any():
            seconds = np.where(are_dates, to_seconds(pc.if_else(are_dates, text, None), name), seconds)
        return cls(text, seconds, name)

    def text(self, row: int) -> str | None:
        """One cell, in a form that :func:`time_of` reads."""
        if np.isnan(self.seconds[row]):
            return None
        return cell_text(self.cells[row] if isinstance(self.cells, np.ndarray) else self.cells[row].as_py())


def time_of(text: str | None) -> Any:
    """A time as the log had it: a number in its own unit, or a timestamp in its own zone."""
    if text is None:
        return None
    try:
        return int(text) if re.fullmatch(r"\s*-?\d+\s*", text) else float(text)
    except ValueError:
        return pd.Timestamp(text.strip())


def _in_seconds(numbers: np.ndarray, name: str) -> np.ndarray:
    """Numbers are seconds, unless their size shows them to be Unix times in a finer unit."""
    seconds, (low, high) = numbers.astype(np.float64), _UNIX_TIMES
    for unit in (1e3, 1e6, 1e9):
        seconds[(low * unit <= seconds) & (seconds <= high * unit)] /= unit
    if (is_odd := np.abs(seconds) > high).any():
        row = int(is_odd.argmax())
        raise CellError(name, row, f"{cell_text(numbers[row])} is neither seconds nor a Unix time")
    return seconds


class Timeline(NamedTuple):
    """What the times so far tell of those to come."""

    first: np.ndarray = np.empty(0)
    """The seconds of the first rows, from which the pace is measured."""
    previous: float = np.nan
    n_untimed: int = 0
    """The last time, and how many rows with none came after it."""
    n_back: int = 0
    """How often time has gone back."""

    @property
    def has_pace(self) -> bool:
        """Whether the pace was known at the last row."""
        sizes = [
            size for size in PACE_ROWS if size < len(self.first) or size == len(self.first) == PACE_ROWS[-1]
        ]
        return not np.isnan(Clock.fit(self.first[: max(sizes, default=0)]).period)

    def after(self, times: Times, n_before: int) -> tuple["Timeline", np.ndarray, np.ndarray]:
        """The timeline after more rows; whether a break comes before each; and the pace at each, or NaN."""
        seconds, before = times.seconds, (self.previous, self.n_untimed)
        goes_back = Clock().breaks(seconds, *before)
        n_back = self.n_back + goes_back.cumsum()
        allowed = _SETTINGS_BACK + (n_before + np.arange(len(seconds))) // _ROWS_PER_SETTING_BACK
        if (n_back > allowed).any():
            problem = "time goes back here, and not for the first time: sort the rows by time"
            raise CellError(times.name, int((n_back > allowed).argmax()), problem)
        first = np.append(self.first, seconds[: PACE_ROWS[-1] - len(self.first)])
        breaks, periods = np.empty(len(seconds), bool), np.empty(len(seconds))
        for start, stop in pairwise([0, *PACE_ROWS, np.iinfo(np.int64).max]):
            if len(seconds[part := slice(max(start - n_before, 0), max(stop - n_before, 0))]):
                clock = Clock.fit(first[:start])
                breaks[part], periods[part] = clock.breaks(seconds[part], *before), clock.period
                before = last_time(seconds[part], *before)
        return Timeline(first, *before, int(n_back[-1])), breaks, periods
