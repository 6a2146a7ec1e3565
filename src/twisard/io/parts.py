"""What the readers of each file format have in common."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import pyarrow as pa

from twisard.table.cells import CellError, to_numbers


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is None is worked out from the file."""

    header: bool | None = None
    sheet: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a table, as they are in the file.

    Attributes
    ----------
    cells : pyarrow.Table
        Strings for a text file, with "" for an empty cell; the file's own types for Parquet and workbooks.
    where : callable
        From a row's position in the chunk to words such as "data.csv, line 12".
    done : float or None
        The share of the file that has been read, where its size is known.
    """

    cells: pa.Table
    where: Callable[[int], str]
    done: float | None = None

    def __len__(self) -> int:
        return self.cells.num_rows

    def column(self, position: int) -> pa.Array:
        """One column, in one piece."""
        column = self.cells.column(position)
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def take(self, rows: Sequence[int]) -> Chunk:
        """Some of the rows. They still know their lines."""
        where = self.where
        return Chunk(
            self.cells.take(pa.array(rows, pa.int64())), lambda row: where(int(rows[row])), self.done
        )

    def explain(self, error: CellError) -> ValueError:
        """The error about one of these cells, with its file and line."""
        return ValueError(f"{self.where(error.row)}, column {error.column!r}: {error.problem}")


def join_chunks(chunks: Sequence[Chunk]) -> Chunk:
    """Chunks of one table as a single chunk. A column whose type differs between them becomes text."""
    if len(chunks) == 1:
        return chunks[0]
    columns = []
    for pieces in zip(*(chunk.cells.columns for chunk in chunks), strict=True):
        mixed = len({piece.type for piece in pieces}) > 1
        arrays = [as_text(array) if mixed else array for piece in pieces for array in piece.chunks]
        columns.append(pa.chunked_array(arrays, pa.large_string() if mixed else pieces[0].type))
    starts = [0, *accumulate(map(len, chunks))]
    locators = [chunk.where for chunk in chunks]

    def where(row: int) -> str:
        index = bisect_right(starts, row) - 1
        return locators[index](row - starts[index])

    return Chunk(pa.table(columns, names=chunks[0].cells.column_names), where, chunks[-1].done)


def as_text(column: pa.Array) -> pa.Array:
    """Any column as strings, with "" for missing."""
    if pa.types.is_duration(column.type):  # in seconds, as a model reads it, and not in the file's own unit
        column = pa.array(to_numbers(column, ""))
    if pa.types.is_floating(column.type):
        column = pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)  # NaN is missing too
    try:
        text = column.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # lists, structures and raw bytes
        text = pa.array(
            [None if cell is None else str(cell) for cell in column.to_pylist()], pa.large_string()
        )
    return text.fill_null("") if text.null_count else text
