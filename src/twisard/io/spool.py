"""Keep the rows of a text table in a temporary file, with its numbers parsed, for a second pass over them."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO

import pyarrow as pa

from twisard.io.frames import Field, TrainingColumns
from twisard.io.parts import Chunk
from twisard.io.sample import where_in
from twisard.table.cells import is_text, parse_numbers
from twisard.table.kinds import NUMBER

MAX_BYTES, _MAX_FREE_SHARE = 2**32, 0.25
"""The most that is kept, and the most of the folder's free space, which may be memory."""


class Spool:
    """Spares the second pass its parsing, which takes as long as learning the rows.

    It only saves time. Whenever it can't give the rows as the table would, the table is read again.
    """

    def __init__(self, columns: TrainingColumns) -> None:
        self._table = columns.table
        declared = columns.categorical, columns.text, columns.images, columns.signals
        words = {name for names in declared for name in names or ()}
        self._numeric = {at for at in columns.features if self._table.distinct_names[at] not in words}
        """The columns that have held only numbers so far."""
        self._parsed: set[int] = set()
        self._with_points: set[int] = set()
        self._lengths: list[int] = []
        self._file: IO[bytes] | None = None
        if not self._table.numbers.missing:  # Such a mark may be spelt as a number is.
            with suppress(OSError):
                self._room = min(MAX_BYTES, _MAX_FREE_SHARE * shutil.disk_usage(tempfile.gettempdir()).free)
                self._file = tempfile.TemporaryFile(prefix="twisard-")  # noqa: SIM115

    def close(self) -> None:
        """Delete the rows that were kept."""
        file, self._file = self._file, None
        with suppress(OSError):  # A full disk fails again here.
            if file:
                file.close()

    def add(self, chunk: Chunk) -> Chunk:
        """Keep the table's next rows, and return them with the columns that hold only numbers as floats."""
        if chunk.typed or chunk.unusable or not all(map(is_text, map(chunk.column, self._numeric))):
            self.close()  # The file has types of its own, and so is quick to read.
        if self._file is None:
            return chunk
        columns = chunk.cells.columns
        for position in sorted(self._numeric):
            values, stray = parse_numbers(text := chunk.column(position))
            if stray.any():
                self._numeric.remove(position)
                continue
            columns[position] = pa.array(values)
            self._parsed.add(position)
            if position not in self._with_points and b"." in bytes(text.buffers()[2] or b""):
                self._with_points.add(position)
        cells = pa.table(columns, names=chunk.cells.column_names)
        self._lengths.append(len(chunk))
        self._room -= cells.nbytes
        try:
            if self._room < 0:
                raise OSError("there is no room")
            with pa.ipc.new_stream(self._file, cells.schema) as writer:
                writer.write_table(cells)
            self._file.flush()
        except OSError:
            self.close()
        return replace(chunk, cells=cells)

    def chunks(self, fields: Sequence[Field]) -> Iterator[Chunk]:
        """Yield the table's rows again, to be parsed as these ``fields``."""
        table, n_rows = self._table, 0
        if self._file is None or not all(map(self._is_right, fields)):
            self.close()
            yield from table.chunks()
            return
        self._file.seek(0)
        for length in self._lengths:
            yield Chunk(pa.ipc.open_stream(self._file).read_all(), partial(self._where, n_rows))
            n_rows += length
            if table.on_progress is not None:
                table.on_progress(n_rows, n_rows / sum(self._lengths))

    def _is_right(self, field: Field) -> bool:
        """Whether the column was left alone, or turned out to hold the numbers that it seemed to."""
        is_point = field.position not in self._with_points or self._table.numbers.mark(field.position) == "."
        return field.position not in self._parsed or (field.kind == NUMBER and is_point)

    def _where(self, first: int, row: int) -> str:
        return where_in(self._table, first + row)
