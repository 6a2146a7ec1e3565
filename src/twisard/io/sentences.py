"""Plain text as a table: a message on each line of a file, or in each file of a folder."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa

from twisard.io.delimited import BLOCK_BYTES, Text, first_lines, is_one_field, is_table
from twisard.io.folders import PATH_COLUMN, folder_cells, list_texts, path_of
from twisard.io.objects import is_json
from twisard.io.parts import LINE_END, Chunk, ReadOptions
from twisard.io.sources import MAX_RECORD_BYTES, Source
from twisard.parameters import option_name
from twisard.table.media import TEXT, guess_medium
from twisard.table.names import fold, list_names

TEXT_COLUMN = "text"
_HEADINGS = {TEXT_COLUMN, "message", "sentence", "utterance"}
"""A first line that is one of these words, or a name that the caller expects, is a header and no message."""
_FILES_CHECKED = 25
"""Files, evenly spaced, that decide whether a folder holds messages. A few odd ones cannot outvote them."""
_CHUNK_ROWS = 4096
"""Messages in one chunk. Embedding is slow, so answers are written without waiting for all of them."""


def for_sentences(
    text: Text, options: ReadOptions, expected: Collection[str], is_wanted: bool
) -> ReadOptions:
    """The options, with the delimiter settled if the file holds only sentences.

    ``is_wanted`` says that the caller can use nothing but text.
    """
    if options.delimiter is not None or is_table(text.head, expected, is_wanted):
        return options
    lines, suffix = first_lines(text.head), Path(text.source.name.lower().removesuffix(".gz")).suffix
    if not lines or not (is_wanted or _are_sentences(lines) or _are_sentences(lines[1:])):
        return options
    has_quotes = any(line.startswith('"') for line in lines)
    if suffix == ".txt" or not is_one_field(text.head) or (is_wanted and suffix != ".csv" and not has_quotes):
        return replace(options, delimiter=LINE_END)
    # It is a CSV file of one column, whose quotes are no part of its cells.
    is_bare = is_wanted and " " in lines[0] and fold(lines[0].strip('"')) not in map(fold, expected)
    return replace(
        options, delimiter=",", header=False if is_bare and options.header is None else options.header
    )


def holds_messages(folder: Path, options: ReadOptions, expected: Collection[str], is_wanted: bool) -> bool:
    """Whether a folder's text files are messages, and not the parts of a table."""
    paths = list_texts(folder).paths if options.delimiter in (None, LINE_END) else []
    checked = [
        path for path in paths[:: len(paths) // _FILES_CHECKED + 1] if path.is_file() and path.stat().st_size
    ]
    longest = []
    for path in checked:
        with suppress(ValueError):  # It is not text.
            if (source := Source(path, options.encoding)).format != "text":
                continue
            head = Text(source).head
            if options.delimiter or not (is_json(head) or is_table(head, expected, is_wanted)):
                longest.append(max(first_lines(head), key=len, default=""))
    return len(longest) > len(checked) / 2 and (
        is_wanted or bool(options.delimiter) or _are_sentences(longest)
    )


def _are_sentences(lines: Sequence[str]) -> bool:
    return guess_medium(pa.array(lines, pa.large_string())) == TEXT


class LinesPart:
    """A text file with a message on each line that is not blank. Commas and quotes are part of it."""

    has_header = True
    delimiter = None

    def __init__(self, text: Text, options: ReadOptions, expected: Collection[str], name: str | None) -> None:
        self._text, self._is_guess = text, options.delimiter is None and name is None
        if not (lines := first_lines(text.head)):
            raise ValueError(f"{text.source.name} is empty")
        headings = {*_HEADINGS, *map(fold, expected), fold(name or TEXT_COLUMN)}
        self._is_headed = fold(lines[0]) in headings if options.header is None else options.header
        self.names = (name or (lines[0] if self._is_headed else TEXT_COLUMN),)

    @property
    def notes(self) -> list[str]:
        """Notes for the user on how the file has been read so far."""
        name, option = self._text.source.name, option_name("delimiter")
        note = f"{name}: each line is read as one text; if it has columns, name their {option}."
        return [note] * self._is_guess + self._text.notes

    def chunks(self) -> Iterator[Chunk]:
        source = self._text.source
        lines = (
            (number, message)
            for first, block in self._text.blocks()
            for number, line in enumerate(block.splitlines(), first)
            if (message := _trimmed(line))
        )
        rows = islice(lines, self._is_headed, None)
        while batch := list(islice(rows, _CHUNK_ROWS)):
            numbers, messages = zip(*batch, strict=True)

            def where(row: int, numbers: tuple[int, ...] = numbers) -> str:
                return f"{source.name}, line {numbers[row]}"

            cells = pa.table([pa.array(messages, pa.large_string())], names=self.names)
            yield Chunk(cells, where, source.share_read)


class MessagesPart:
    """Text files as a table: each one's path, its label if there are subfolders, and its whole text."""

    has_header = True
    delimiter = None

    def __init__(self, folder: str | os.PathLike[str], options: ReadOptions, name: str | None) -> None:
        files = list_texts(folder)
        self._encoding, self._cells = options.encoding, folder_cells(files)
        self.names = (*self._cells.column_names, name or TEXT_COLUMN)
        choice = option_name("delimiter='\\n'", "--delimiter none")
        self.notes = files.notes(folder, "text files")
        if not any(files.classes):
            self.notes.append(
                f"{folder}: each file is read as one text; for one on each line, pass {choice}."
            )

    def chunks(self) -> Iterator[Chunk]:
        start, size, messages, recoded = 0, 0, [], []
        for stop, path in enumerate(self._cells[PATH_COLUMN].to_pylist(), 1):
            source = Source(path, self._encoding)
            messages.append(_whole_text(source))
            recoded += [path] * (source.found is not None)
            size += len(messages[-1])
            if size > BLOCK_BYTES or len(messages) == _CHUNK_ROWS or stop == len(self._cells):
                if recoded and stop == len(self._cells):
                    self.notes.append(
                        f"Read {list_names(recoded)} as cp1252 or UTF-16; "
                        f"name another encoding with {option_name('encoding')}."
                    )
                cells = self._cells[start:stop].append_column(
                    self.names[-1], pa.array(messages, pa.large_string())
                )
                yield Chunk(cells, partial(path_of, cells), stop / len(self._cells))
                start, size, messages = stop, 0, []


def _whole_text(source: Source) -> str:
    whole = b""
    for _, block in Text(source).blocks():
        whole += block
        if len(whole) > MAX_RECORD_BYTES:
            raise ValueError(f"{source.name} is past the limit of {MAX_RECORD_BYTES:,} bytes for one text")
    return _trimmed(re.sub(rb"\r\n?", b"\n", whole))


def _trimmed(text: bytes) -> str:
    """The text without the spaces around it, or the marks that start, pad and end a file."""
    return text.decode().strip("\ufeff\x1a\0").strip()
