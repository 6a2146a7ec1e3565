"""The server's side of HTTP: JSON replies and errors, and reading a request's rows within the limits.

Each cell is converted to its column's type before it is batched with other requests, so that no answer
depends on its batch. A photo or a sound is converted to bytes, since a string would be taken for a path on
this machine.
"""

import base64
import logging
import math
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response

from twisard.embedding.photos import pixel_count
from twisard.server.settings import Settings
from twisard.table.cells import CellError, cell_text, to_numbers, to_seconds
from twisard.table.kinds import CATEGORY, NUMBER, TIME
from twisard.table.media import IMAGE, SIGNAL, TEXT, EmbeddedRows, is_written_signal
from twisard.table.names import find_columns, fold, list_names
from twisard.table.schema import Bound, Schema

log = logging.getLogger("twisard.server")
_ROW_DEPTH = 2
"""The nesting depth of the commas between rows, which are inside the body's object and its list."""
_SPARE_VALUES = 500
"""How many values a row may have, on average, beside the model's columns. A value can take 30 times its
length once it is parsed, so the size of the body alone is a poor bound."""
_LARGEST_PHOTOS = 10
"""A request may have as many pixels in all as this many of the largest photos, which bounds its time."""
_DATA_URL = re.compile(r"^data:[^,]{0,200};base64,", re.IGNORECASE)
_WRITTEN_SAMPLE_BYTES, _SOUND_SAMPLE_BYTES, _ANSWER_BYTES = 16, 2, 100
"""What a sample takes in JSON and in a WAV file, and what an answer takes. They set the `Limits`."""
_DEPTH_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
"""For each byte, how it changes the nesting depth of JSON."""

Row = list[Any]
"""A cell for each column in use: a float (seconds for a time), text, a file's bytes, an array or None."""


class Json(Response):
    """A JSON response in which floats keep all their digits, and NaN becomes null."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return to_json(content, inf_nan_mode="null")


class Refusal(HTTPException):
    """An HTTP error with a message for the client. ``place`` may name the row and column at fault."""

    def __init__(self, status: int, message: str, **place: Any) -> None:
        super().__init__(status, message)
        self.place = place


def refuse(error: HTTPException) -> Json:
    """Build the response for any error: ``error``, and also ``row`` and ``column`` if they are known."""
    place = error.place if isinstance(error, Refusal) else {}
    asked = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(error.status_code)
    return Json({"error": error.detail, **place}, error.status_code, error.headers or asked)


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    """Turn a ValueError, which the library raises for bad input, into status 422 with its message."""
    try:
        yield
    except CellError as error:
        raise Refusal(422, str(error), row=int(error.row), column=error.column) from None
    except ValueError as error:
        raise Refusal(422, str(error)) from None


def log_failure(job: str, error: BaseException) -> None:
    """Log an error's type and traceback. Its message is left out, since it may quote a row."""
    cause = getattr(error, "sqlite_errorname", None) or getattr(error, "strerror", None)
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    log.error("%s failed with %s%s\n%s", job, type(error).__name__, f" ({cause})" if cause else "", frames)


class RequestRows(NamedTuple):
    """Rows as they were sent, the names of uploaded files, and the labels of corrections."""

    rows: list[Any]
    names: list[str] | None = None
    labels: Sequence[Any] = ()
    covered: Sequence[int] | None = None
    """If the rows are the windows of a log, how many of its rows each answers for."""

    def spread(self, values: list[Any]) -> list[Any]:
        """From a value for each of these rows, to one for each row that was sent."""
        if self.covered is None:
            return values
        return [value for value, count in zip(values, self.covered, strict=True) for _ in range(count)]


class Limits(NamedTuple):
    """The most that one request may hold. Those for signals follow from the size of the largest body."""

    rows: int
    log_rows: int
    """The rows of a log, whose answers then fill about as much as that body. Its windows count as rows."""
    values: int
    """The values in JSON or CSV."""
    samples: int
    """The samples in all its signals. A compressed sound may hold no more than a WAV file could."""

    @classmethod
    def of(cls, settings: Settings, schema: Schema) -> "Limits":
        n_bytes, values = (
            settings.max_megabytes * 10**6,
            settings.max_rows * (schema.n_inputs + _SPARE_VALUES),
        )
        return cls(
            settings.max_rows,
            0 if schema.log is None else n_bytes // _ANSWER_BYTES,
            max(values, n_bytes // _WRITTEN_SAMPLE_BYTES) if SIGNAL in schema.kinds else values,
            n_bytes // _SOUND_SAMPLE_BYTES,
        )


async def read_rows(
    request: Request, settings: Settings, columns: "Columns", with_labels: bool = False
) -> RequestRows:
    """Read the rows of a JSON body or the files of a form, with their labels if those are wanted."""
    schema, limits = columns.schema, Limits.of(settings, columns.schema)
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "application/json":
        return await _read_json(request, max(limits.rows, limits.log_rows), limits.values, with_labels)
    if kind == "multipart/form-data":
        sent = await _read_uploads(request, limits.rows, with_labels)
        if not takes_files(schema):
            raise Refusal(415, "a form suits only a model of photos or signals alone; send JSON")
        return sent
    takes_csv = schema.log is not None and not with_labels
    if kind == "text/csv" and takes_csv:
        return RequestRows([await request.body()], [""])
    others = ", or files as multipart/form-data" * takes_files(schema) + ", or a log as text/csv" * takes_csv
    raise Refusal(415, f"send Content-Type: application/json{others}")


def takes_files(schema: Schema) -> bool:
    """Whether a file can be a whole row."""
    return schema.kinds in ((IMAGE,), (SIGNAL,))


async def _read_json(request: Request, max_rows: int, most_values: int, with_labels: bool) -> RequestRows:
    body, counter, n_counted = bytearray(), RowCounter(), 0
    async for piece in request.stream():
        body += piece
        if len(body) > max(max_rows, n_counted):  # A row takes a byte at least, so small bodies skip this.
            counter.feed(bytes(body[n_counted:]))
            n_counted = len(body)
            check_count(counter.n_rows // (1 + with_labels), max_rows)
            check_count(counter.n_values, most_values, "values")
    try:
        content = from_json(body)
    except ValueError as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None
    fields = {"rows", "labels"} if with_labels else {"rows"}
    if not isinstance(content, dict) or {*content} != fields or {*map(type, content.values())} != {list}:
        wanted = (
            '{"rows": [...], "labels": [...]}'
            if with_labels
            else '{"rows": [...]}, with any options in the address'
        )
        raise Refusal(422, f"the body must be {wanted}")
    rows, labels = content["rows"], content.get("labels", ())
    if with_labels and len(rows) != len(labels):
        raise Refusal(
            422, f"there are {len(rows):,} rows and {len(labels):,} labels; give one label for each row"
        )
    check_count(len(rows), max_rows)
    return RequestRows(rows, None, labels)


async def _read_uploads(request: Request, max_rows: int, with_labels: bool) -> RequestRows:
    parser = _UploadParser(
        request.headers, request.stream(), max_files=max_rows, max_fields=max_rows * with_labels
    )
    try:
        form = await parser.parse()
    except MultiPartException as error:
        check_count((max_rows + 1) * error.message.startswith("Too many files"), max_rows)
        wanted = "files and their labels" if with_labels else "files"
        raise Refusal(400, f"the form must hold {wanted} and nothing else. {error.message}") from None
    files = [file for _, file in form.multi_items() if isinstance(file, UploadFile)]
    contents, labels = [await file.read() for file in files], form.getlist("labels") if with_labels else []
    await form.close()
    if with_labels and len(labels) not in (1, len(files)):
        raise Refusal(422, 'give the form a field "labels" for each file, or one for all of them')
    names = [file.filename or "" for file in files]
    return RequestRows(contents, names, labels * len(files) if len(labels) == 1 else labels)


def check_count(count: int, most: int, what: str = "rows") -> None:
    """Refuse a request that has too many of something."""
    if count > most:
        raise Refusal(413, f"the body has over {most:,} {what}, which is the limit; send them in parts")


class RowCounter:
    """Counts the rows of a JSON body as its pieces arrive, by the commas between them, and all its values."""

    def __init__(self) -> None:
        self.n_rows, self._depth, self._in_text, self._escape = 1, 0, False, b""
        self.n_values = 1

    def feed(self, piece: bytes) -> None:
        piece = (self._escape + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.split(b'"')
        outside = np.frombuffer(b"".join(parts[self._in_text :: 2]), np.uint8)
        self._in_text ^= len(parts) % 2 == 0
        if len(outside):
            depths = self._depth + np.cumsum(_DEPTH_STEPS[outside], dtype=np.int64)
            self.n_rows += int(np.count_nonzero(depths[outside == ord(",")] == _ROW_DEPTH))
            self.n_values += int(np.count_nonzero((outside == ord(",")) | (_DEPTH_STEPS[outside] > 0)))
            self._depth = int(depths[-1])


class _UploadParser(MultiPartParser):
    spool_max_size = sys.maxsize  # No upload goes to a temporary file. The body's limit bounds the memory.


class Columns:
    """Converts the rows of requests to the columns that a model uses."""

    def __init__(self, schema: Schema, threads: int, max_megapixels: float = math.inf) -> None:
        self.schema, self.names, self._threads = schema, schema.columns, threads
        self._megapixels = max_megapixels
        self._converters = [_CONVERTERS[kind] for kind in schema.kinds]
        self._inputs = schema.inputs
        self._positions = [place for place, name in enumerate(self._inputs) if name in schema.fields]
        self._are_floats = set(schema.kinds) <= {NUMBER, TIME}

    def check(self, rows: Sequence[Any]) -> list[Row]:
        """Convert each cell to its column's type. An error names the first bad row and column."""
        checked = [self._convert(number, self.cells(number, row)) for number, row in enumerate(rows)]
        if IMAGE in self.schema.kinds:
            self._check_pixels(checked)
        return checked

    def _check_pixels(self, rows: Sequence[Row]) -> None:
        """Refuse photos by the sizes in their headers, since a small file can hold a huge picture."""
        total, most = 0.0, self._megapixels
        for number, row in enumerate(rows):
            for name, cell in zip(self.names, row, strict=True):
                size = 0.0
                with suppress(ValueError):  # A damaged photo is named when it is embedded.
                    size = pixel_count(cell) / 1e6 if self.schema.fields[name] == IMAGE and cell else 0
                if size > most:
                    problem = (
                        f"a photo counts as {size:.1f} megapixels, and the limit is {most}; send it smaller"
                    )
                    raise Refusal(413, f"row {number} (counting from 0): {problem}", row=number, column=name)
                total += size
        if total > (most := most * _LARGEST_PHOTOS):
            raise Refusal(
                413,
                f"the photos have over {most:,} megapixels in all, which is the limit; send them in parts",
            )

    def others(self, row: Any) -> dict[str, Any]:
        """The cells of a row, as it was sent, that the model doesn't use."""
        cells = dict(zip(self._inputs, row, strict=True)) if self._lists_inputs(row) else row
        used = {*map(fold, self.names)}
        return (
            {name: cell for name, cell in cells.items() if fold(name) not in used}
            if isinstance(cells, dict)
            else {}
        )

    def bind(self, rows: Sequence[Row]) -> Bound:
        """Convert checked rows to numbers. This is where text, photos and signals are embedded, once."""
        if self.schema.log is not None:  # These are windows, even if they are all missing.
            [(name, column)], windows = self.schema.vectorizers.items(), [row[0] for row in rows]
            vectors = column.embed(windows, name, self._threads, None)
            return Bound(self.schema, EmbeddedRows(None, [vectors], {name: windows}))
        return Bound(self.schema, self.schema.bind(self._as_table(rows), self._threads))

    def _as_table(self, rows: Sequence[Row]) -> Any:
        """Build a table with all input columns, even unused ones, since a model may match by position."""
        if self._are_floats:
            array = np.zeros((len(rows), len(self._inputs)))
            array[:, self._positions] = rows
            if not np.isinf(array).any():  # An array is many times quicker, but may hold no infinity.
                return array
        blank = dict.fromkeys(self._inputs)
        return [blank | dict(zip(self.names, row, strict=True)) for row in rows]

    def _lists_inputs(self, row: Any) -> bool:
        """Whether a row is a list of all the training columns, and not a signal alone."""
        if not isinstance(row, list) or len(row) != len(self._inputs):
            return False
        if self.schema.kinds != (SIGNAL,):
            return True
        cell = row[self._positions[0]]
        is_channel = isinstance(cell, list) and not any(isinstance(each, list) for each in cell[:1])
        return not isinstance(cell, int | float) and not (is_channel and {*map(type, row)} == {list})

    def cells(self, number: int, row: Any) -> list[Any]:
        """The cells in use of the row with this number, as they were sent."""
        if isinstance(row, dict):
            try:
                return [row[name] for name in self.names]
            except KeyError:
                return [self._find(number, row, name) for name in self.names]
        if self._lists_inputs(row):
            return self.cells(number, dict(zip(self._inputs, row, strict=True)))
        if self.schema.kinds == (SIGNAL,) or (not isinstance(row, list) and len(self.names) == 1):
            return [row]
        expected = f"an object with {list_names(self.names)}, or a list of {len(self._inputs)} values"
        raise Refusal(422, f"row {number} (counting from 0): expected {expected}", row=number)

    def _find(self, number: int, row: dict[str, Any], name: str) -> Any:
        try:
            return list(row.values())[find_columns([name], list(row), known=self._inputs)[0]]
        except ValueError as error:
            raise CellError(name, number, f"{error} (an empty cell is null)") from None

    def _convert(self, number: int, cells: list[Any]) -> Row:
        row: Row = []
        try:
            for convert, cell in zip(self._converters, cells, strict=True):
                row.append(convert(cell))
        except (ValueError, OverflowError) as error:
            problem = error.problem if isinstance(error, CellError) else str(error)
            raise CellError(self.names[len(row)], number, problem) from None
        return row


def _number(cell: Any, parse: Callable[[Any, str], np.ndarray] = to_numbers) -> float:
    if isinstance(cell, float | int):
        return float(cell)
    return math.nan if cell is None else float(parse(pa.array([_text(cell)]), "")[0])


def _time(cell: Any) -> float:
    return _number(cell, to_seconds)


def _text(cell: Any) -> str | None:
    if isinstance(cell, list | dict | bytes):
        raise ValueError("expected one number or string")
    return None if cell is None or cell != cell else cell_text(cell)


def _file(cell: Any, expected: str = "a photo's bytes in base64") -> bytes | None:
    if cell is None or isinstance(cell, bytes):
        return cell
    try:
        return base64.b64decode("".join(_DATA_URL.sub("", _text(cell) or "").split()), validate=True)
    except ValueError:
        raise ValueError(f"expected {expected}. Paths and addresses are not opened") from None


def read_signal(cell: Any) -> np.ndarray | bytes | None:
    """A signal as an array of shape (channels, samples), or the bytes of a sound file."""
    if not isinstance(cell, list | np.ndarray) and not is_written_signal(cell):
        if isinstance(cell, int | float | dict):
            raise ValueError("expected a list of samples for each channel, or a sound")
        return _file(cell, "a list of samples for each channel, or a sound in base64 or as a data: URL")
    with suppress(TypeError, ValueError, OverflowError):
        samples = np.asarray(from_json(cell) if isinstance(cell, str) else cell, np.float64)
        if samples.ndim <= 2:
            return np.atleast_2d(samples)
    raise ValueError("a signal must be a list of numbers for each channel, with as many in each")


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    NUMBER: _number,
    TIME: _time,
    CATEGORY: _text,
    TEXT: _text,
    IMAGE: _file,
    SIGNAL: read_signal,
}
