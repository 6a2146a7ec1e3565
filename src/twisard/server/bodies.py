"""Reading the rows of a request, and stopping as soon as there are too many."""

import sys
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from twisard.server.replies import Refusal

_ROW_DEPTH = 2
"""Rows stand within the body's object, and within its list."""
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


class Sent(NamedTuple):
    """Rows as they were sent, and the file names of uploaded photos."""

    rows: list[Any]
    names: list[str] | None = None


class RowCounter:
    """Counts the rows of a JSON body as its pieces arrive, by the commas between them."""

    def __init__(self) -> None:
        self.n_rows, self._depth, self._in_text, self._escape = 1, 0, False, b""

    def feed(self, piece: bytes) -> None:
        piece = (self._escape + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.split(b'"')
        outside = np.frombuffer(b"".join(parts[self._in_text :: 2]), np.uint8)
        self._in_text ^= len(parts) % 2 == 0
        if len(outside):
            depths = self._depth + np.cumsum(_STEPS[outside], dtype=np.int64)
            self.n_rows += int(np.count_nonzero(depths[outside == ord(",")] == _ROW_DEPTH))
            self._depth = int(depths[-1])


class _UploadParser(MultiPartParser):
    spool_max_size = sys.maxsize  # No photo goes to a temporary file. The body's limit bounds the memory.


async def read_rows(request: Request, max_rows: int) -> Sent:
    """The rows of a JSON body, or a form's photos."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "application/json":
        sent = Sent(await _read_json(request, max_rows))
    elif kind == "multipart/form-data":
        sent = await _read_uploads(request, max_rows)
    else:
        raise Refusal(415, "send Content-Type: application/json, or photos as multipart/form-data")
    _check_count(len(sent.rows), max_rows)
    return sent


async def _read_json(request: Request, max_rows: int) -> list[Any]:
    body, counter, n_counted = bytearray(), RowCounter(), 0
    async for piece in request.stream():
        body += piece
        if len(body) > max(max_rows, n_counted):  # A row takes a byte at least, so small bodies skip this.
            counter.feed(bytes(body[n_counted:]))
            n_counted = len(body)
            _check_count(counter.n_rows, max_rows)
    try:
        content = from_json(body)
    except ValueError as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None
    if not isinstance(content, dict) or list(content) != ["rows"] or not isinstance(content["rows"], list):
        raise Refusal(422, 'the body must be {"rows": [...]}, with any options in the address')
    return content["rows"]


async def _read_uploads(request: Request, max_rows: int) -> Sent:
    parser = _UploadParser(request.headers, request.stream(), max_files=max_rows, max_fields=0)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        _check_count(len(parser.items) + error.message.startswith("Too many files"), max_rows)
        raise Refusal(400, f"the form must hold files and nothing else. {error.message}") from None
    files = [file for _, file in form.multi_items() if isinstance(file, UploadFile)]
    sent = Sent([await file.read() for file in files], [file.filename or "" for file in files])
    await form.close()
    return sent


def _check_count(n_rows: int, max_rows: int) -> None:
    if n_rows > max_rows:
        raise Refusal(413, f"the body has over {max_rows:,} rows, which is the limit; send them in parts")
