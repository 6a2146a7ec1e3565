"""What the readers of all file formats share: their options, and the chunks of rows that they yield."""

from __future__ import annotations

import json
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twisard.table.cells import CellError, is_text, to_numbers
from twisard.table.media import is_list_type

LINE_END = "\n"
"""The delimiter of a file whose every line is one text."""
_EXPONENT_FROM = 1e9
"""From about this size, Arrow writes a whole float with an exponent."""


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is None is detected from the file.

    Parameters
    ----------
    header : bool, optional
        Whether the table has a row of column names.
    sheet : str, optional
        The name of a workbook's sheet. The default is the first visible sheet with the most expected columns.
    delimiter : str, optional
        The character between the fields of a text file. A space stands for any run of spaces and tabs,
        and a line end says that each line is one text.
    decimal : {".", ","}, optional
        The decimal mark.
    encoding : str, optional
        The encoding of a text file. UTF-8, cp1252, and UTF-16 with a byte order mark are detected.
    missing : sequence of str, default=()
        More marks for a missing value in a column of numbers or times, such as "<LOD" or "-999". A model that
        is fitted on the table keeps them for later tables.
    label_from_files : bool, default=False
        Whether each file holds one class. A column ``label`` then has the name of the file's subfolder, or
        else of the file.

    Examples
    --------
    >>> from twisard.io.parts import ReadOptions
    >>> options = ReadOptions(delimiter=";", decimal=",")
    >>> options.header is None
    True
    """

    header: bool | None = None
    sheet: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: Sequence[str] = ()
    label_from_files: bool = False


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a table, as they are in the file.

    Attributes
    ----------
    cells : pyarrow.Table
        Strings for a text file, with "" for an empty cell; the file's own types for Parquet and workbooks.
    where : callable
        Takes a row's position in the chunk, and returns a location such as "data.csv, line 12".
    done : float or None
        The share of the file that has been read, where its size is known.
    typed : mapping
        For a column of text in which some cells were numbers in the file: a mask of those cells. They have a
        decimal point, whatever the others have.
    unusable : mapping
        The error message for each column that has a formula with no stored result, raised if it is used.
    files : ndarray or None
        In a table of several files, the number of each row's file.
    """

    cells: pa.Table
    where: Callable[[int], str]
    done: float | None = None
    typed: Mapping[int, np.ndarray] = field(default_factory=dict)
    unusable: Mapping[int, str] = field(default_factory=dict)
    files: np.ndarray | None = None

    def __len__(self) -> int:
        return self.cells.num_rows

    def column(self, position: int) -> pa.Array:
        """One column as a contiguous array."""
        column = self.cells.column(position)
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def check_usable(self, position: int) -> None:
        """Refuse a column whose values the file does not hold."""
        if position in self.unusable:
            raise ValueError(self.unusable[position])

    def written(self, position: int) -> pa.Array:
        """One column, with the cells that were numbers in the file blanked if the others are text."""
        column = self.column(position)
        return pc.if_else(self.typed[position], "", column) if position in self.typed else column

    def take(self, rows: Sequence[int] | np.ndarray) -> Chunk:
        """Select rows by position. Errors still name their original lines."""
        where, chosen = self.where, np.asarray(rows, np.int64)
        typed = {position: mask[chosen] for position, mask in self.typed.items()}
        cells, files = self.cells.take(chosen), None if self.files is None else self.files[chosen]
        return Chunk(cells, lambda row: where(int(chosen[row])), self.done, typed, self.unusable, files)

    def reorder(self, order: Sequence[int], names: Sequence[str]) -> Chunk:
        """The columns at the positions ``order``, under new names."""
        typed = {new: self.typed[old] for new, old in enumerate(order) if old in self.typed}
        unusable = {new: self.unusable[old] for new, old in enumerate(order) if old in self.unusable}
        return replace(
            self, cells=self.cells.select(order).rename_columns(names), typed=typed, unusable=unusable
        )

    def explain(self, error: CellError) -> ValueError:
        """Turn an error about one of these cells into one that names its file and line."""
        return ValueError(f"{self.where(error.row)}, column {error.column!r}: {error.problem}")

    @contextmanager
    def naming_lines(self) -> Iterator[None]:
        """Within this block, errors about these cells name their file and line."""
        try:
            yield
        except CellError as error:
            raise self.explain(error) from None


def join_chunks(chunks: Sequence[Chunk]) -> Chunk:
    """Chunks of one table as a single chunk. A column whose type differs between them becomes text."""
    if len(chunks) == 1:
        return chunks[0]
    columns, typed = [], {}
    for position, pieces in enumerate(zip(*(chunk.cells.columns for chunk in chunks), strict=True)):
        mixed = len({piece.type for piece in pieces}) > 1
        arrays = [as_text(array) if mixed else array for piece in pieces for array in piece.chunks]
        columns.append(pa.chunked_array(arrays, pa.large_string() if mixed else pieces[0].type))
        if mixed or any(position in chunk.typed for chunk in chunks):
            typed[position] = np.concatenate([_typed_cells(chunk, position) for chunk in chunks])
    unusable = {position: error for chunk in reversed(chunks) for position, error in chunk.unusable.items()}
    starts = [0, *accumulate(map(len, chunks))]
    locators = [chunk.where for chunk in chunks]

    def where(row: int) -> str:
        index = bisect_right(starts, row) - 1
        return locators[index](row - starts[index])

    cells = pa.table(columns, names=chunks[0].cells.column_names)
    files = [chunk.files for chunk in chunks if chunk.files is not None]
    return Chunk(cells, where, chunks[-1].done, typed, unusable, np.concatenate(files) if files else None)


def _typed_cells(chunk: Chunk, position: int) -> np.ndarray:
    return chunk.typed.get(position, np.full(len(chunk), not is_text(chunk.column(position))))


def as_text(column: pa.Array) -> pa.Array:
    """Any column as strings, with "" for missing."""
    if pa.types.is_duration(column.type):  # in seconds, as a model reads it, and not in the file's own unit
        column = pa.array(to_numbers(column, ""))
    if pa.types.is_floating(column.type):
        return _floats_as_text(column.to_numpy(zero_copy_only=False))
    try:
        text = column.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # lists, structures and raw bytes
        write: Any = partial(json.dumps, default=str) if is_list_type(column.type) else str
        text = pa.array(
            [None if cell is None else write(cell) for cell in column.to_pylist()], pa.large_string()
        )
    return text.fill_null("") if text.null_count else text


def _floats_as_text(values: np.ndarray) -> pa.Array:
    """Floats as text. A whole number keeps all its digits: it may be a code in a column with gaps."""
    text = pa.array(values, from_pandas=True).cast(pa.large_string())  # NaN is missing too
    sizes = np.abs(values, dtype=np.float64)
    if (whole := (sizes >= _EXPONENT_FROM) & (sizes < 2.0**63) & (values == np.trunc(values))).any():
        text = pc.if_else(whole, pa.array(np.where(whole, values, 0).astype(np.int64)).cast(text.type), text)
    return text.fill_null("") if text.null_count else text
