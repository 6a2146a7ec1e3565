"""CSV and TSV, read as text in blocks of whole records.

Arrow parses each block. One that it cannot take as it stands goes through the csv module, which knows the
line of every record: that either names the fault or finds the irregularity harmless.
"""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from twisard.io.header import find_layout
from twisard.io.parts import Chunk, ReadOptions
from twisard.io.sources import Source
from twisard.limits import MAX_COLUMNS, check_limit
from twisard.table.cells import as_mask

BLOCK_BYTES = 2**22
BLOCK_BYTES_PER_COLUMN = 2**11  # a wide table needs some rows in each block too
MAX_RECORD_BYTES = 2**25

_DELIMITERS = ("\t", ";", "|", ",")  # a tie goes to the one that is least likely to be part of a value
_HEAD_ROWS = 200

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


class DelimitedPart:
    """A text file of delimited fields."""

    def __init__(self, source: Source, options: ReadOptions, expected: Collection[str]) -> None:
        self._source, self._encoding = source, options.encoding
        pieces = source.text(options.encoding)
        head = b""
        for piece in pieces:
            head += piece
            if max(head.count(b"\n"), head.count(b"\r")) > 20 or len(head) > MAX_RECORD_BYTES:
                break
        self._head_bytes = len(head)
        self._unread: Iterator[bytes] | None = chain([head], pieces)
        if head.count(b"\0") > len(head) / 20 or re.match(rb'\s*(\{\s*"|\[\s*[\[{]|<[!?h])', head):
            raise source.not_a_table()

        declared = re.match(rb'"?sep=(.)"?[\r\n]', head)  # Excel's way to name the delimiter
        self.delimiter: str = options.delimiter or (
            declared[1].decode() if declared else _find_delimiter(head)
        )
        records = list(islice(_records(head, self.delimiter), bool(declared), _HEAD_ROWS))
        if not records:
            raise ValueError(f"{source.name} is empty")
        try:
            layout = find_layout([fields for *_, fields in records], options.header, expected)
        except ValueError as error:
            raise ValueError(f"{source.name}: {error}") from None
        self.names, self.has_header, self._positions = layout.names, layout.has_header, layout.positions
        first, last, _ = records[layout.n_title_rows]
        self._skipped_lines = last if self.has_header else first
        self._n_fields = len(records[min(layout.n_title_rows + 1, len(records) - 1)][2])
        self.notes = [f"{source.name}: the table starts on line {first + 1}."] if layout.n_title_rows else []

    def chunks(self) -> Iterator[Chunk]:
        pieces, self._unread = self._unread or self._source.text(self._encoding), None
        for line, block in self._blocks(pieces):
            cells = self._parse_regular(block)
            if cells is None:
                cells = self._parse_irregular(block, line)

            def where(row: int, block: bytes = block, line: int = line) -> str:
                start = next(islice(_records(block, self.delimiter), row, None))[0]
                return f"{self._source.name}, line {line + start}"

            yield Chunk(cells, where, self._source.done)

    def _blocks(self, pieces: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
        """The text below the header in runs of whole records, each with its first line's number."""
        size = max(BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN * len(self.names))
        line, text, ended = 1, b"", False
        while not ended:
            held, length = [text], 0
            while length < max(size, self._head_bytes * (line == 1)) and not ended:
                piece = next(pieces, None)
                ended = piece is None
                held.append(piece or b"")
                length += len(held[-1])
            text = b"".join(held)
            if line <= self._skipped_lines:
                skipped = re.match(rb"(?:[^\r\n]*+(?:\r\n|\r|\n|\Z)){%d}" % self._skipped_lines, text)
                line, text = line + self._skipped_lines, text[skipped.end() if skipped else 0 :]
            # A final CR may be half of a CRLF.
            end = len(text) if ended else max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
            closed = _end_of_closed_quotes(text, end, self.delimiter)
            if (closed < end and ended) or len(text) - closed > MAX_RECORD_BYTES:
                problem = "a quote opens here and is never closed" if closed < end else "the line is too long"
                raise ValueError(f"{self._source.name}, line {line + _count_lines(text[:closed])}: {problem}")
            if closed == end and end:
                yield line, text[:end]
                line, text = line + _count_lines(text[:end]), text[end:]
            elif closed < end:  # the block ends inside a quoted cell: stop before that cell's record
                start = _start_of_record(text, closed, self.delimiter)
                if start:
                    yield line, text[:start]
                    line, text = line + _count_lines(text[:start]), text[start:]

    def _parse_regular(self, block: bytes) -> pa.Table | None:
        if self._n_fields <= self._positions[-1] or (
            b'"' in block and f'{self.delimiter} "'.encode() in block
        ):
            return None
        fields = [str(index) for index in range(self._n_fields)]
        try:
            cells = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(column_names=fields, use_threads=False, block_size=len(block) + 1),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(fields, pa.large_string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        spare = set(range(self._n_fields)).difference(self._positions)
        if self.delimiter == " " or not all(_is_blank(cells.column(index)).all() for index in spare):
            return None
        cells = cells.select(self._positions).rename_columns(self.names)
        blank: np.ndarray = np.ones(len(cells), dtype=bool)
        for column in cells.itercolumns():
            blank &= _is_blank(column)
            if not blank.any():
                return cells
        return cells.filter(~blank)

    def _parse_irregular(self, block: bytes, line: int) -> pa.Table:
        rows, needed = [], self._positions[-1] + 1
        used = set(self._positions)
        for start, _, fields in _records(block, self.delimiter):
            extra = len(fields) > len(used) and any(
                field.strip() for index, field in enumerate(fields) if index not in used
            )
            if len(fields) < needed or extra:
                raise ValueError(
                    f"{self._source.name}, line {line + start}, {self._describe_ragged(len(fields), needed)}"
                )
            rows.append(fields)
        columns = [pa.array([row[index] for row in rows], pa.large_string()) for index in self._positions]
        return pa.table(columns, names=self.names)

    def _describe_ragged(self, found: int, needed: int) -> str:
        counts = f"the row has {found} field{'s' * (found != 1)} where the table has {needed}"
        if found < needed:
            return f"column {self.names[sum(index < found for index in self._positions)]!r}: {counts}"
        if found > needed:
            return f"column {needed + 1} (after {self.names[-1]!r}): {counts}"
        return "has a value in a column with no name"


def _records(text: bytes, delimiter: str) -> Iterator[tuple[int, int, list[str]]]:
    """The records that are not blank: how many lines lie before each, how many up to its end, its fields."""
    lines = io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", errors="ignore", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 0
    try:
        for fields in reader:
            if any(field.strip() for field in fields):
                yield start, reader.line_num, fields
            start = reader.line_num
    except csv.Error as error:
        raise ValueError(f"the text cannot be read as a table: {error}") from None


def _find_delimiter(head: bytes) -> str:
    """The delimiter that splits the most records into the same number of fields."""
    first_line = re.match(rb"[^\r\n]*", head)
    n_fields = 1 + max(first_line[0].count(mark.encode()) for mark in _DELIMITERS) if first_line else 1
    if n_fields > 2 * MAX_COLUMNS:
        check_limit("the number of columns", n_fields, MAX_COLUMNS)

    def regularity(delimiter: str) -> float:
        lengths = Counter(len(fields) for *_, fields in islice(_records(head, delimiter), 50))
        return max((count for length, count in lengths.items() if length > 1), default=0) / (
            lengths.total() or 1
        )

    scores = {delimiter: regularity(delimiter) for delimiter in _DELIMITERS if delimiter.encode() in head}
    best = max(scores, key=scores.__getitem__, default=",")
    return best if scores.get(best, 0) > 0.2 else ","


def _end_of_closed_quotes(text: bytes, end: int, delimiter: str) -> int:
    """The position of the first quoted cell that is still open at ``end``, or ``end``.

    A quote opens a cell only at the cell's start. A cell that spans lines must close at a delimiter, or else
    two stray quotes would swallow the rows between them.
    """
    if text.find(b'"', 0, end) < 0:
        return end
    edge = re.escape(delimiter.encode()) + rb"\r\n"
    at_start = rb"(?:(?<![^%s])|(?<=[%s] ))" % (edge, edge)
    quoted = rb'"(?:[^"\r\n]++|"")*+"|"(?:[^"]++|"")*+"(?= *(?:[%s]|\Z))' % edge
    pattern = re.compile(rb'(?:[^"]++|%s(?:%s)|(?!%s)")*+' % (at_start, quoted, at_start))
    match = pattern.match(text, 0, end)
    return match.end() if match else 0


def _start_of_record(text: bytes, position: int, delimiter: str) -> int:
    """Where the record starts that holds ``position``, which is outside any quoted cell."""
    while True:
        start = max(text.rfind(b"\n", 0, position), text.rfind(b"\r", 0, position)) + 1
        position = _end_of_closed_quotes(text, start, delimiter)
        if position == start:
            return start


def _count_lines(text: bytes) -> int:
    return text.count(b"\n") + (text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0)


def _is_blank(column: pa.ChunkedArray) -> np.ndarray:
    return as_mask(pc.equal(pc.utf8_trim_whitespace(column), ""))
