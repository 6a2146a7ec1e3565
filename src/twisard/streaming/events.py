"""Finding the events in a log that is a file, a file that is still growing, or a pipe."""

import codecs
import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from twisard.io.frames import ModelColumns
from twisard.io.parts import Chunk
from twisard.io.sources import MAX_RECORD_BYTES, STANDARD_STREAM, Source, count_lines
from twisard.io.tables import Table
from twisard.monitoring.event_results import Events
from twisard.monitoring.event_stream import EventStream, notes_of
from twisard.monitoring.timeline import Times
from twisard.parameters import count
from twisard.table.cells import CellError, from_arrow

_POLL_SECONDS = 0.2
"""How long to wait before looking for more rows at the end of a growing file."""
_NOT_BY_LINES = (b"\x1f\x8b", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
"""How gzip and UTF-16 begin, whose bytes can't be cut at line ends."""


class _LiveSource(Source):
    """Gives whole lines as soon as they have come, where a `Source` waits until it has a large block."""

    def blocks(self, size: int) -> Iterator[tuple[int, bytes]]:
        if not self._is_by_lines():
            yield from super().blocks(size)
            return
        line, rest = 1, b""
        with self._pipe or self.path.open("rb") as raw:
            while True:
                piece = raw.read1(size)
                if not piece and self._waits_for_more(raw):
                    continue
                rest += piece
                # A carriage return at the very end may be the first half of a line end.
                stop = (rest.rfind(b"\n") + 1 or rest.rfind(b"\r", 0, -1) + 1) if piece else len(rest)
                if stop:
                    block, rest = self._decoded(rest[:stop], line), rest[stop:]
                    yield line, block.removeprefix(codecs.BOM_UTF8) if line == 1 else block
                    line += count_lines(block)
                if len(rest) > MAX_RECORD_BYTES:
                    raise ValueError(f"{self.name}, line {line}: the line is too long")
                if not piece:
                    return

    def _is_by_lines(self) -> bool:
        is_wide = "\n".encode(self.encoding or "utf-8").removeprefix(codecs.BOM_UTF8) != b"\n"
        is_json = self._signature.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"[", b"{"))
        return self.format == "text" and not (is_wide or is_json or self._signature.startswith(_NOT_BY_LINES))

    def _decoded(self, lines: bytes, line: int) -> bytes:
        try:
            return self._to_utf8(lines.decode(self.encoding or "latin-1"))
        except UnicodeDecodeError as error:
            line += count_lines(lines[: error.start])
            raise ValueError(f"{self.name}, line {line}: this is not {self.encoding} text") from None

    def _waits_for_more(self, raw: Any) -> bool:
        """At the end of the bytes so far: wait a moment and say so, if more may come."""
        return False


class _GrowingSource(_LiveSource):
    """A file whose end is only where its writer has got to."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if not self._is_by_lines():
            raise ValueError(
                f"--follow takes CSV or TSV that is not compressed or UTF-16, unlike {self.name}"
            )

    def _waits_for_more(self, raw: Any) -> bool:
        if self._pipe:
            return False
        now = self.path.stat()
        if now.st_size < raw.tell() or not os.path.samestat(now, os.fstat(raw.fileno())):
            raise ValueError(f"{self.name} was cut short or replaced while it was followed")
        time.sleep(_POLL_SECONDS)
        return True


class LiveTable(Table):
    """A table whose rows are read as they come."""

    _source_type = _LiveSource


class GrowingTable(Table):
    """A table in a file that has no end, as with ``tail -f``."""

    _source_type = _GrowingSource


class Read(NamedTuple):
    """A chunk of a log, as the stream took it."""

    frame: pd.DataFrame
    times: Times | None
    events: Events


def read_events(stream: EventStream, table: Table, time_column: str | None) -> Iterator[Read]:
    """Update the stream with each chunk of the table, less any rows of it that the stream has read before."""
    position = None if time_column is None else table.position(time_column)
    try:
        columns = ModelColumns(table, stream.model)
    except ValueError:
        if position is None:
            raise
        columns = ModelColumns(table, stream.model, [position])  # Columns may be matched by position.
    notes = notes_of(stream)
    for chunk, place in _unread(table, notes.get("place")):
        frame, times = columns.frame(chunk), None
        try:
            if position is not None:
                chunk.check_usable(position)
                cells = from_arrow(table.numbers.without_marks(chunk.column(position)))
                times = Times.of(cells, table.names[position])
            found = stream.update(frame, times)
        except CellError as error:
            raise chunk.explain(error) from None
        notes["place"] = place
        yield Read(frame, times, found)


def _unread(table: Table, place: Any) -> Iterator[tuple[Chunk, list[Any]]]:
    """The table's chunks, each with the place after it: the number of rows, and hashes of the first and last.

    If the table is a file that has grown from the one in which an earlier run left off at ``place``, the rows
    up to there are passed over.
    """
    can_reread = str(table.paths[0]) != STANDARD_STREAM and os.path.isfile(table.paths[0])  # noqa: PTH113
    chunks = _with_places(table.chunks())
    if can_reread and isinstance(place, list) and place and isinstance(n_read := place[0], int):
        for chunk, (n_rows, first, _) in chunks:
            if n_rows < n_read and [first] == place[1:2]:
                continue
            n_old = len(chunk) - (n_rows - n_read)
            if 0 < n_old <= len(chunk) and [first, _hash(chunk, n_old - 1)] == place[1:]:
                table.notes.append(f"Passed over {count(n_read, 'row')} that an earlier run had read.")
                if n_old < len(chunk):
                    yield (
                        chunk.take(np.arange(n_old, len(chunk))),
                        [n_rows, first, _hash(chunk, len(chunk) - 1)],
                    )
                yield from chunks
                return
            break
        chunks = _with_places(table.chunks())
    yield from chunks


def _with_places(chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, list[Any]]]:
    n_rows, first = 0, None
    for chunk in chunks:
        n_rows, first = n_rows + len(chunk), first or _hash(chunk, 0)
        yield chunk, [n_rows, first, _hash(chunk, len(chunk) - 1)]


def _hash(chunk: Chunk, row: int) -> str:
    """32 bits of a row's hash: enough to tell two files apart, and too few to give the row away."""
    cells = [str(column[row].as_py()) for column in chunk.cells.itercolumns()]
    return hashlib.blake2b(repr(cells).encode(), digest_size=4).hexdigest()
