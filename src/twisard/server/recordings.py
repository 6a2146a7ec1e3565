"""The signals of a request: bounding the work that they take, and cutting a log's rows into windows.

From here on a log's windows are the rows, so those are what the queue, the monitor and the metrics see.
"""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from starlette.concurrency import run_in_threadpool

from twisard.embedding.flaws import as_cell_error
from twisard.io.delimited import Text
from twisard.io.frames import ModelColumns
from twisard.io.objects import is_json
from twisard.io.sources import Source, count_lines
from twisard.io.tables import Table
from twisard.server.answers import Extras
from twisard.server.model_file import ServedModel
from twisard.server.protocol import Limits, Refusal, RequestRows, check_count, read_signal
from twisard.server.settings import Settings
from twisard.server.sounds import signal_columns
from twisard.signals.log import Log, LogReader
from twisard.signals.sounds import shape_and_rate
from twisard.signals.windows import Cutter, is_long_enough
from twisard.table.cells import CellError
from twisard.table.media import SIGNAL, is_signal, is_written_signal
from twisard.table.names import find_columns, fold, list_names
from twisard.table.rows import Labelled

_MOST_RATES = 8
"""The most sample rates in one request. Each needs a filter, which takes as long to make as a long sound."""
_LEAST_WINDOW = 256
"""A shorter window counts as so many samples, since it takes about as long to describe."""
_ANSWERS_PER_REASON = 3
"""A reason takes as many bytes as so many plain answers."""
_LONGEST_SAMPLE = 60
"""Longer text is no number, and may be a sound: the header of a WAV file is this long in base64."""
_GZIP = b"\x1f\x8b"
_FIRST_ROW = "first row"
"""The cell that tells a reviewer where in its log a window begins, counting from 0."""


async def read_recordings(
    served: ServedModel, sent: RequestRows, settings: Settings, extras: Extras | None = None
) -> RequestRows:
    """The rows with their signals read and within the limits or, if they are a log, its windows."""
    if SIGNAL not in served.columns.schema.kinds or not sent.rows:
        return sent
    limits, (explain, candidates) = Limits.of(settings, served.columns.schema), extras or Extras()
    n_answers = limits.log_rows // (1 + _ANSWERS_PER_REASON * explain + candidates)
    return await run_in_threadpool(_read, served, sent, limits._replace(log_rows=n_answers))


def _read(served: ServedModel, sent: RequestRows, limits: Limits) -> RequestRows:
    log, [column, *_] = cast(Log | None, served.columns.schema.log), served.columns.names
    if log is None or not _is_log(sent, log, column):
        check_count(len(sent.rows), limits.rows)
        return _within_limits(served, sent, limits)
    windows = _Windows(log, column, limits)
    if sent.names is None:
        windows.count_values(len(sent.rows) * len(log.table.columns))  # A row need not name its gaps.
        windows.add(_from_json(sent.rows, log), sent.labels or None)
    for at, name in enumerate(sent.names or ()):
        windows.check_room(count_lines(sent.rows[at]) - 1)
        frame = _from_csv(sent.rows[at], name or "the log", served, windows.count_values)
        windows.add(frame, [sent.labels[at]] * len(frame) if sent.labels else None, name)
    return RequestRows(windows.rows, windows.names, windows.labels if sent.labels else (), windows.covered)


def _within_limits(served: ServedModel, sent: RequestRows, limits: Limits) -> RequestRows:
    """Refuse sounds by the lengths in their headers, since a small file can hold hours of silence."""
    columns, signals = served.columns, signal_columns(served.columns.schema)
    rows, n_values, n_samples, rates = [], 0, 0.0, set[int]()
    for number, row in enumerate(sent.rows):
        cells = dict(zip(columns.names, columns.cells(number, row), strict=True))
        for name, column in signals.items():
            if is_written_signal(cell := cells[name]):  # The body's own count saw one string.
                check_count(n_values := n_values + sum(map(cell.count, ",[{")), limits.values, "values")
            with as_cell_error(name, number):
                cells[name] = signal = read_signal(cell)
                if isinstance(signal, bytes):
                    n_channels, length, rate = shape_and_rate(signal)
                    rates.add(rate)
                else:
                    n_channels, length = (0, 0) if signal is None else signal.shape
            n_samples += n_channels * length * max(_LEAST_WINDOW / (column.window or _LEAST_WINDOW), 1)
            if n_samples > limits.samples:
                problem = f"the signals come to over {limits.samples:,} samples, which is the limit"
                advice = "send fewer or shorter ones"
                raise Refusal(
                    413, f"row {number} (counting from 0): {problem}; {advice}", row=number, column=name
                )
        check_count(len(rates), _MOST_RATES, "sample rates")
        rows.append(columns.others(row) | cells)
    return sent._replace(rows=rows)


def _is_log(sent: RequestRows, log: Log, column: str) -> bool:
    """Whether the rows are the samples of a log, or files of them, and not windows or sounds."""
    first = next((row for row in sent.rows if row is not None), None)
    if sent.names is not None:
        return not is_signal(first) and not is_signal(sent.names[0])
    if isinstance(first, dict):
        own = [cell for name, cell in first.items() if fold(name) == fold(column)]
        is_shared = fold(column) in map(fold, log.table.inputs)
        return not own or (is_shared and _may_be_sample(own[0]))
    if isinstance(first, list):
        return len(first) == log.table.n_inputs and _may_be_sample(
            first[log.table.inputs.index(log.table.columns[0])]
        )
    return isinstance(first, int | float)


def _may_be_sample(cell: Any) -> bool:
    return not is_signal(cell) and not (isinstance(cell, str) and len(cell) > _LONGEST_SAMPLE)


def _from_json(rows: Sequence[Any], log: Log) -> pd.DataFrame:
    """The columns of a log that the model reads. A key that only some rows have is a gap in the others."""
    inputs, channels, records = log.table.inputs, log.table.columns, []
    for number, row in enumerate(rows):
        if isinstance(row, list) and len(row) == len(inputs):
            records.append(dict(zip(inputs, row, strict=True)))
        elif isinstance(row, dict):
            records.append(row)
        elif not isinstance(row, list) and (len(channels) == 1 or row is None):
            records.append({channels[0]: row})
        else:
            expected = f"an object with {list_names(channels)}, or a list of {len(inputs)} values"
            raise Refusal(422, f"row {number} (counting from 0): expected {expected}", row=number)
    keys = list(dict.fromkeys(key for record in records for key in record))
    places = dict(zip(channels, find_columns(channels, keys, known=inputs), strict=True))
    folded, columns = {fold(key): at for at, key in enumerate(keys)}, {}
    places |= {name: folded[fold(name)] for name in (log.time, *log.marks) if name and fold(name) in folded}
    for name, place in places.items():
        columns[name] = cells = [record.get(keys[place]) for record in records]
        if {*map(type, cells)} & {list, dict}:
            number = next(at for at, cell in enumerate(cells) if isinstance(cell, list | dict))
            raise CellError(name, number, "expected one number or string")
    return pd.DataFrame(columns, dtype=object)


def _from_csv(
    content: bytes, name: str, served: ServedModel, count_values: Callable[[int], None]
) -> pd.DataFrame:
    """The same for a file, which is read as the commands read it. Nothing compressed is unpacked."""
    with tempfile.TemporaryDirectory(prefix="twisard-", ignore_cleanup_errors=True) as folder:
        (path := Path(folder, "log.csv")).write_bytes(content)
        try:
            if content.startswith(_GZIP) or Source(path).format != "text" or is_json(Text(Source(path)).head):
                raise Refusal(415, f"{name} must be plain CSV, or a sound")
            table = Table(path, expected=ModelColumns.expected(served.model))
            count_values(count_lines(content) * len(table.names))
            if (columns := ModelColumns(table, served.model)).log is None:  # Its cells could be paths.
                raise ValueError(f"{name} must be a log, with a column for each channel")
            if not (frames := list(map(columns.frame, table.chunks()))):
                raise table.no_rows()
        except ValueError as error:
            raise ValueError(str(error).replace(str(path), name)) from None
    return pd.concat(frames, ignore_index=True)


def first_rows(log: Log, windows: Sequence[np.ndarray], counts: np.ndarray) -> list[int]:
    """Where each window begins. The last of a recording reaches back over rows that another has answered."""
    lengths = log.in_rows(np.array([each.shape[1] for each in windows]))
    return list((counts.cumsum() - np.maximum(counts, lengths)).tolist())


class _Windows:
    """The windows of a request's logs, with the file and label of each, and how many rows it answers."""

    def __init__(self, log: Log, column: str, limits: Limits) -> None:
        self._log, self._column, self._limits = log, column, limits
        self.rows, self.names, self.labels, self.covered = list[Any](), list[str](), list[Any](), list[int]()
        self._n_values = 0

    def count_values(self, n_values: int) -> None:
        self._n_values += n_values
        check_count(self._n_values, self._limits.values, "values")

    def check_room(self, n_rows: int) -> None:
        check_count(sum(self.covered) + n_rows, self._limits.log_rows, "rows of a log")

    def add(self, frame: pd.DataFrame, labels: Sequence[Any] | None, name: str = "") -> None:
        """Cut a log. No window spans two logs or two labels."""
        log, beside = self._log, frame.drop(columns=list(self._log.table.columns))
        self.check_room(len(frame))
        if labels is not None and not all(isinstance(label, str | int | float) for label in labels):
            raise Refusal(422, "each label must be a string or a number")
        whole = frame if log.table.names else frame.reindex(columns=list(log.table.inputs))
        piece = LogReader(log).read(Labelled(whole, labels and np.array(labels, object)))
        lengths = np.diff(piece.starts, append=piece.samples.shape[1])
        if not is_long_enough(int(lengths.max()), log.window):
            raise log.too_short(int(lengths.max()))
        check_count(len(self.rows) + int(np.ceil(lengths / log.window).sum()), self._limits.rows, "windows")
        cuts = list(Cutter(log.window, len(log.channels)).cut_all([piece]))
        windows = [each for cut in cuts for each in cut.windows]
        counts = log.in_rows(np.array([count for cut in cuts for count in cut.counts]))
        self.covered += counts.tolist()
        for samples, first in zip(windows, first_rows(log, windows, counts), strict=True):
            cells = {other: beside[other].iat[first] for other in beside}
            self.rows.append({_FIRST_ROW: first} | cells | {self._column: samples})
            self.names.append(name)
            self.labels.append(labels and labels[first])
