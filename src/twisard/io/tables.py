"""Open a user's table, whatever its form, as chunks of rows."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from twisard.io.arff import ArffPart, is_arff
from twisard.io.copies import find_copies
from twisard.io.delimited import DelimitedPart, Text
from twisard.io.folders import (
    LABEL_COLUMN,
    FilesPart,
    list_parts,
    list_texts,
    medium_of,
    stem,
    subfolder,
)
from twisard.io.numbers import NumberFormat
from twisard.io.objects import JsonPart, is_json
from twisard.io.parquet import ParquetPart
from twisard.io.parts import LINE_END, Chunk, ReadOptions, as_text, join_chunks
from twisard.io.sentences import TEXT_COLUMN, LinesPart, MessagesPart, for_sentences, holds_messages
from twisard.io.sources import STANDARD_STREAM, Source
from twisard.io.workbook import WorkbookPart
from twisard.parameters import option_name
from twisard.storage.container import is_model_file
from twisard.table.media import IMAGE, is_written_signal
from twisard.table.names import find_columns, fold, list_names, number_repeats

Part = ArffPart | DelimitedPart | JsonPart | LinesPart | MessagesPart | ParquetPart | FilesPart | WorkbookPart
"""One file of a table, or a folder in which each file is a row."""

_UNIT = re.compile(r"[-\u2013\u2014=]+|\(.*\)|\[.*\]")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt)\W*", re.IGNORECASE)
_TOTAL_COLUMNS = 50
"""Columns searched for the word "Total". It stands near the left, so the rest can be skipped."""


class Table:
    """A table in a file or a folder, which is read a chunk at a time.

    Pass it to the functions of `twisard.streaming` or `twisard.distributed`. Users can rely on the parameters
    and attributes below. The methods serve those functions, and are internal.

    Parameters
    ----------
    path : str or Path
        A CSV, TSV, JSON, xlsx, Parquet or ARFF file, a file with a text on each line, a folder of such files,
        a folder of text files, a photo or a sound or a folder of them, or "-" for standard input.
    options : ReadOptions, optional
        How to read the file. By default everything is detected.
    expected : collection of str, default=()
        Column names that the caller will look for. They help to find the header and the sheet.
    single_pass : bool, default=False
        Whether the rows will be read only once, so that a pipe need not be copied to a temporary file.
    text_column : str, optional
        The name of a model's only column, if that is free text. A file is then plain text unless it clearly
        has fields, and its text gets this name.

    Attributes
    ----------
    name : str
        What messages call the table.
    names : tuple of str
        The names of the columns, or "column1", "column2", ... if the file has no header.
    distinct_names : tuple of str
        The same names, with repeats numbered: a, a.1, a.2.
    is_photos : bool
        Whether it is a photo or a folder of photos. Its columns are then ``path``, and ``label`` if there are
        subfolders.
    medium : {"image", "signal"} or None
        Says which it is, if it is photos or sounds. Sounds have the same columns as photos.
    is_messages : bool
        Whether it is a folder with a text in each file. Its columns are then as for photos, and ``text``.
    label : int or None
        The position of the column that holds the names of subfolders or files, if there is one.
    text : int or None
        The position of the text, if the file or folder is plain text.
    notes : list of str
        Messages for the user about how the file was read. Reading may add more.
    on_progress : callable or None
        If set, it is called after each chunk with the number of rows so far and the share of the table that
        has been read, which is None if the size is unknown.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from twisard.io.tables import Table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "fruit.csv")
    ...     _ = path.write_text("weight;kind\\n150,5;apple\\n120,0;pear\\n")
    ...     Table(path).names
    ('weight', 'kind')
    """

    _source_type: type[Source] = Source

    def __init__(
        self,
        path: str | Path,
        options: ReadOptions | None = None,
        *,
        expected: Collection[str] = (),
        single_pass: bool = False,
        text_column: str | None = None,
    ) -> None:
        self._options, self._expected, self._text_column = options or ReadOptions(), expected, text_column
        _check_options(self._options)
        self.name = "standard input" if str(path) == STANDARD_STREAM else str(path)
        self.medium, self.is_messages = None if str(path) == STANDARD_STREAM else medium_of(path), False
        self.is_photos = self.medium == IMAGE
        self.recut: Callable[[Iterator[Chunk]], Iterator[Chunk]] | None = None
        self.paths: list[str | Path] = [path]
        self.notes: list[str] = []
        self._folder: Path | None = None
        self._keys: tuple[str, ...] = ()
        if str(path) != STANDARD_STREAM and Path(path).is_dir() and not self.medium:
            self._find_parts(Path(path))
        first = self._open(self.paths[0], single_pass)
        self._opened = {0: first}  # a pipe cannot be opened twice
        self.label = 1 if first.names[1:2] == (LABEL_COLUMN,) and (self.medium or self.is_messages) else None
        self._labels_by_file = self._options.label_from_files and self.label is None
        if self._labels_by_file and (self.medium or not Path(self.paths[0]).is_file()):
            raise ValueError(f"{option_name('label_from_files')} needs tables or texts in files with names")
        self.names = (*first.names, *self._partition(self.paths[0], first))
        self.label = len(self.names) - 1 if self._labels_by_file else self.label
        self.text = len(first.names) - 1 if isinstance(first, LinesPart | MessagesPart) else None
        self.distinct_names = number_repeats(self.names)
        self.has_header, self.delimiter = first.has_header, first.delimiter
        self.notes += first.notes
        self.numbers = NumberFormat(self.delimiter, self._options.decimal, self._options.missing)
        self.on_progress: Callable[[int, float | None], None] | None = None

    def _find_parts(self, folder: Path) -> None:
        """Set ``paths`` to a folder's parts, unless each of its files is a message."""
        options = self._options
        if holds_messages(folder, options, self._expected, self._text_column is not None):
            files = list_texts(folder)
            self.is_messages = options.delimiter is None and (
                any(files.classes) or not options.label_from_files
            )
            if self.is_messages:
                return
            parts, self.notes = (
                [path for path in files.paths if path.stat().st_size],
                files.notes(folder, "text files"),
            )
            self._options, self._text_column = (
                replace(options, delimiter=LINE_END),
                self._text_column or TEXT_COLUMN,
            )
        else:
            parts, self.notes = list_parts(folder, lambda part: self._open(part).names)
        self._folder = folder
        copies = find_copies(parts, self._named_by_folders, self._open)
        if copies:
            names = list_names([copy.relative_to(folder) for copy in copies])
            originals = list_names(
                [original.relative_to(folder) for original in dict.fromkeys(copies.values())]
            )
            self.notes.append(f"{folder}: passed over {names}, for having the same rows as {originals}.")
        self.paths = [part for part in parts if part not in copies]
        # A JSON file may leave out a key for which it has no value, so the parts pool their keys.
        if len(self.paths) > 1 and isinstance(first := self._open(self.paths[0]), JsonPart):
            others = (part for part in map(self._open, self.paths[1:]) if isinstance(part, JsonPart))
            self._keys = tuple(dict.fromkeys(name for part in chain([first], others) for name in part.names))

    def portable(self) -> Table:
        """Make a copy that can be pickled, and read by another process from any working directory.

        Returns
        -------
        Table
            A copy with absolute paths and no open files.
        """
        if str(self.paths[0]) == STANDARD_STREAM or not Path(self.paths[0]).is_file():
            raise ValueError(f"workers cannot read {self.name}; give them a table, or a folder of its parts")
        table = copy.copy(self)
        table.paths = [Path(path).absolute() for path in self.paths]
        table._folder = self._folder and self._folder.absolute()
        table._opened, table.on_progress = {}, None
        return table

    def _open(self, path: str | Path, single_pass: bool = False) -> Part:
        if self.medium:
            return FilesPart(path, self.medium)
        if self.is_messages:
            return MessagesPart(path, self._options, self._text_column)
        if is_model_file(path):
            raise ValueError(f"{path} is a model file, where a table was expected")
        source = self._source_type(path, self._options.encoding, single_pass)
        if source.format == "parquet":
            return ParquetPart(source)
        if source.format == "workbook":
            return WorkbookPart(source, self._options, self._expected)
        text = Text(source)
        if self._options.delimiter != LINE_END:
            if is_arff(text.head):
                return ArffPart(text)
            if is_json(text.head):
                return JsonPart(text, self._expected, self._keys)
            if re.match(rb"\s*<[!?h]", text.head):  # HTML or XML
                raise source.not_a_table()
        options = for_sentences(text, self._options, self._expected, self._text_column is not None)
        if options.delimiter == LINE_END:
            return LinesPart(text, self._options, self._expected, self._text_column)
        return DelimitedPart(text, options, self._expected)

    def _partition(self, path: str | Path, part: Part) -> dict[str, str]:
        """The columns that a part's path gives it."""
        columns = {
            name: value for name, value in self._named_by_folders(path).items() if name not in part.names
        }
        if not self._labels_by_file:
            return columns
        if LABEL_COLUMN in map(fold, (*part.names, *columns)):
            raise ValueError(
                f"{path} has a column {LABEL_COLUMN!r} already; leave out {option_name('label_from_files')}"
            )
        return columns | {
            LABEL_COLUMN: (self._folder and subfolder(self._folder, Path(path))) or stem(Path(path))
        }

    def _named_by_folders(self, path: str | Path) -> dict[str, str]:
        """The columns that Spark, Dask and pandas keep in folder names such as ``label=cat``."""
        # pyarrow.dataset would infer types here, and read both 007 and 07 as 7.
        folders = Path(path).relative_to(self._folder).parts[:-1] if self._folder else ()
        pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
        return {name: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}

    def locate(self, photo: str) -> str:
        """Resolve the path of a photo or a sound that a cell names.

        Parameters
        ----------
        photo : str
            The text of the cell.

        Returns
        -------
        str
            The path relative to the table's folder if that file exists, and otherwise the path as given.
            A ``data:`` URL or a list of samples holds the item itself, and stays as it is.
        """
        if re.match(r"\s*data:", photo, re.IGNORECASE) or is_written_signal(photo):
            return photo
        beside = Path(self.paths[0]).parent / photo.strip()
        return str(beside) if not self.medium and os.path.isfile(beside) else photo.strip()  # noqa: PTH113

    def position(self, column: str) -> int:
        """Find one column by its name, or else by its number.

        Parameters
        ----------
        column : str
            A name, or a number where "1" is the first column and "-1" the last.

        Returns
        -------
        int
            The column's position, from 0.
        """
        if column not in self.names and re.fullmatch(r"-?\d+", column):
            number = int(column)
            if not 1 <= abs(number) <= len(self.names):
                raise ValueError(
                    f"{self.name}: no column {number}; count from 1 to {len(self.names)}, or back from -1"
                )
            return number - 1 if number > 0 else len(self.names) + number
        if column not in self.names and column in self.distinct_names:
            return self.distinct_names.index(column)
        return self.find([column])[0]

    def find(self, columns: Collection[str], known: Collection[str] = ()) -> list[int]:
        """Find columns by name, in any letter case.

        Parameters
        ----------
        columns : collection of str
            The names to find.
        known : collection of str, default=()
            The columns of the training table. A wanted name may repeat only if it did there.

        Returns
        -------
        list of int
            The position of each column, from 0.
        """
        try:
            return find_columns(list(columns), number_repeats(self.names, known), known)
        except ValueError as error:
            hint = "" if self.has_header else " (the file seems to have no header: give a column's number)"
            if len(columns) == 1 and self.label is None and (len(self.paths) > 1 or self.is_messages):
                hint += f" (if each file holds one class, pass {option_name('label_from_files')} instead)"
            raise ValueError(f"{self.name}: {error}{hint}") from None

    def chunks(self) -> Iterator[Chunk]:
        """Read the rows in order, a few megabytes at a time.

        Yields
        ------
        Chunk
            The next rows. No chunk is empty.
        """
        n_rows = 0
        for index in range(len(self.paths)):
            for chunk in self.chunks_of_part(index):
                yield chunk
                n_rows += len(chunk)
                if self.on_progress is not None:
                    self.on_progress(n_rows, chunk.done and (index + chunk.done) / len(self.paths))

    def chunks_of_part(self, index: int) -> Iterator[Chunk]:
        """Read one of the files that make up the table.

        Parameters
        ----------
        index : int
            The file's position in ``paths``.

        Yields
        ------
        Chunk
            The file's next rows, with their columns in the table's order.
        """
        chunks = self._read_part(index)
        return chunks if self.recut is None else self.recut(chunks)

    def _read_part(self, index: int) -> Iterator[Chunk]:
        path = self.paths[index]
        part = self._opened.get(index) or self._open(path)
        partition = self._partition(path, part)
        names = (*part.names, *partition)
        try:
            order = None if names == self.names else find_columns(self.distinct_names, number_repeats(names))
            if len(names) > len(self.names):
                raise ValueError(f"it has more columns: {list_names(sorted({*names} - {*self.names}))}")
        except ValueError as error:
            raise ValueError(f"{path} does not match {self.paths[0]}: {error}") from None
        last, hand_edited = None, isinstance(part, DelimitedPart | WorkbookPart)
        for chunk in filter(len, part.chunks()):
            self.notes += [note for note in part.notes if note not in self.notes]
            if last is None and hand_edited and part.has_header:
                _refuse_units(chunk)
            cells = chunk.cells
            for name, value in partition.items():
                cells = cells.append_column(name, pa.repeat(pa.scalar(value, pa.large_string()), len(cells)))
            files = np.broadcast_to(index, len(cells)) if len(self.paths) > 1 else None
            last = replace(chunk, cells=cells, files=files)
            yield (last := last if order is None else last.reorder(order, self.names))
        if last is not None and hand_edited:
            _refuse_totals(last)

    def read(self) -> Chunk:
        """Read the whole table into memory.

        Returns
        -------
        Chunk
            All the rows.
        """
        chunks = list(self.chunks())
        if not chunks:
            raise self.no_rows()
        return join_chunks(chunks)

    def no_rows(self) -> ValueError:
        """Make the error for a table that has a header and nothing else.

        Returns
        -------
        ValueError
            The error, for the caller to raise.
        """
        return ValueError(f"{self.name} has no rows below its header")


def _check_options(options: ReadOptions) -> None:
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark must be '.' or ',', got {options.decimal!r}")
    if options.delimiter is not None and not re.fullmatch(rb'[^"\r]', options.delimiter.encode()):
        raise ValueError(f"the delimiter must be one character, got {options.delimiter!r}")
    if isinstance(options.missing, str) or not all(isinstance(mark, str) for mark in options.missing):
        raise ValueError(f"the marks for a missing value must be a list of strings, got {options.missing!r}")
    try:
        "".encode(options.encoding or "utf-8")
    except LookupError:
        raise ValueError(f"there is no text encoding named {options.encoding!r}") from None


def _refuse_units(chunk: Chunk) -> None:
    """Refuse a first row of units or dashes, unless they recur below and so are values."""
    marks = {}
    for position, column in enumerate(chunk.cells.itercolumns() if len(chunk) > 2 else ()):
        cell = column[0].as_py()
        if cell is not None and str(cell).strip():
            if not _UNIT.fullmatch(str(cell).strip()):
                return
            marks[position] = str(cell)
    if marks and all(as_text(chunk.column(at)).to_pylist().count(cell) == 1 for at, cell in marks.items()):
        raise ValueError(f"{chunk.where(0)}: the row holds only units or dashes; remove it")


def _refuse_totals(chunk: Chunk) -> None:
    """Refuse a last row of sums, which would otherwise be read as an example."""
    for position in range(min(chunk.cells.num_columns, _TOTAL_COLUMNS) if len(chunk) > 2 else 0):
        cell = str(chunk.cells.column(position)[-1].as_py()).strip()
        if _TOTAL.fullmatch(cell) and as_text(chunk.column(position)).to_pylist().count(cell) <= 1:
            raise ValueError(f"{chunk.where(len(chunk) - 1)}: {cell!r} marks a row of totals; remove the row")
