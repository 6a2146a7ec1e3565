"""JSON Lines, and a JSON list of objects: each object is a row, and each key a column.

Python's json module parses them. Arrow's reader would not do: it takes no list, refuses a column that mixes
numbers and text, and reports no lines.
"""

import json
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from twisard.io.delimited import Text
from twisard.io.parts import Chunk
from twisard.io.sources import MAX_JSON_BYTES
from twisard.limits import MAX_COLUMNS, check_limit
from twisard.parameters import option_name
from twisard.table.names import fold

BATCH_CELLS = 2**18
"""Cells in one batch. It is small because each cell is a Python object until the batch is complete."""

_BETWEEN = re.compile(r"(?:[\s,\ufeff\x1a]|(?:#|//|```)[^\r\n]*+)*+")
"""What may stand between rows: comments, Markdown's fences, and the marks of files that were joined."""
_FIRST_LINE = re.compile(rb'(?:\s|(?:#|//|```)[^\r\n]*+)*+(?=\{\s*["}]|\[\s*(?:[\[{"]|\]\s*$))([^\r\n]*)')
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")
"""JSON can spell half of an emoji, as programs do that cut a message short."""
_FORM = "save one object for each row, as pandas does with orient='records'"

Row = dict[str, Any]


def is_json(head: bytes) -> bool:
    """Whether a text starts as a JSON object or list does."""
    return bool(_FIRST_LINE.match(head))


class JsonPart:
    """A file of JSON objects. It is read once for its keys, since any row may bring a new one."""

    has_header = True
    delimiter = None

    def __init__(self, text: Text, expected: Collection[str], names: Sequence[str] = ()) -> None:
        self._text, self._name, self._expected = text, text.source.name, set(map(fold, expected))
        text.make_rereadable()
        keys = dict.fromkeys(names)
        for _, row in () if names else self._rows():
            keys.update(row)
            check_limit(f"the number of columns in {self._name}", len(keys), MAX_COLUMNS)
        if not keys:
            raise ValueError(f"{self._name} is empty")
        self.names = tuple(keys)

    @property
    def notes(self) -> list[str]:
        """Notes for the user on how the file has been read so far."""
        return self._text.notes

    def chunks(self) -> Iterator[Chunk]:
        rows = self._rows()
        while batch := list(islice(rows, max(BATCH_CELLS // len(self.names), 1))):
            places, objects = zip(*batch, strict=True)

            def where(row: int, places: tuple[str, ...] = places) -> str:
                return f"{self._name}, {places[row]}"

            columns, typed, unusable = [], {}, {}
            for position, name in enumerate(self.names):
                cells = [row.get(name) for row in objects]
                kinds = list(map(type, cells))
                columns.append(_as_text(cells))
                if _Number in kinds:
                    typed[position] = np.array([kind is _Number for kind in kinds])
                if list in kinds:
                    unusable[position] = (
                        f"{where(kinds.index(list))}, column {name!r}: the cell is a list; "
                        f"make it one value, or leave the column out with {option_name('ignore')}"
                    )
            cells = pa.table(columns, names=self.names)
            yield Chunk(cells, where, self._text.source.share_read, typed, unusable)

    def _rows(self) -> Iterator[tuple[str, Row]]:
        """Yield each object that is not empty, with its place in the file."""
        values = self._values()
        first = list(islice(values, 2))
        if len(first) == 1 and isinstance(first[0][1], dict):
            first = [(first[0][0], self._unwrapped(first[0][1]))]
        for line, value in chain(first, values):
            is_list = isinstance(value, list)
            for number, row in enumerate(value if is_list else [value], 1):
                place = f"item {number} of the list on line {line}" if is_list else f"line {line}"
                if not isinstance(row, dict):
                    raise ValueError(f"{self._name}, {place}: this is not a JSON object; {_FORM}")
                if row:
                    yield place, row

    def _unwrapped(self, only: Row) -> Row | list[Any]:
        """A file's only object is a row, unless it wraps the list of rows, as in {"data": [...]}."""
        nested = [isinstance(cell, list) or bool(re.search(r"\.\d+$", key)) for key, cell in only.items()]
        lists = [cell for cell in only.values() if isinstance(cell, list) and cell and type(cell[0]) is dict]
        lists = [cell for cell in lists if self._is_expected(cell[0])] or lists
        if len(lists) == 1 and not self._is_expected(only):
            return lists[0]
        if nested and all(nested):
            raise ValueError(f"{self._name} holds one JSON object, and no list of rows; {_FORM}")
        return only

    def _is_expected(self, row: Row) -> bool:
        return not self._expected.isdisjoint(map(fold, row))

    def _values(self) -> Iterator[tuple[int, Any]]:
        """Yield each outermost value, with its first line."""
        for line, piece in self._pieces():
            text, start, end = piece.decode().replace("\r\n", "\n").replace("\r", "\n"), 0, 0
            while (following := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
                line, start = line + text.count("\n", start, following), following
                try:
                    value, end = _DECODER.raw_decode(text, start)
                except json.JSONDecodeError as error:
                    # A row that is cut short shows only on the next line.
                    line += text[start : error.pos].rstrip().count("\n")
                    problem = error.msg.lower().removesuffix(" at").removesuffix(" starting")
                    raise ValueError(
                        f"{self._name}, line {line}: this is not valid JSON ({problem})"
                    ) from None
                except (ValueError, RecursionError) as error:
                    problem = "the JSON is nested too deeply" if type(error) is RecursionError else str(error)
                    raise ValueError(f"{self._name}, line {line}: {problem}") from None
                yield line, value

    def _pieces(self) -> Iterator[tuple[int, bytes]]:
        """The text in blocks if its first line is a whole object, and otherwise all at once."""
        with suppress(ValueError, RecursionError):
            if (first := _FIRST_LINE.match(self._text.head)) and first[1].startswith(b"{"):
                _DECODER.raw_decode(first[1].decode())
                return self._text.blocks()
        whole = bytearray()
        for _, block in self._text.blocks():
            whole += block
            if len(whole) > MAX_JSON_BYTES:
                raise self._text.source.too_much_json()
        return iter([(1, bytes(whole))])


class _Number(str):
    """A number, in the digits that the file has."""


def _flatten(pairs: list[tuple[str, Any]]) -> Row:
    """An object as a row. The members of one within it get names such as ``user.age``."""
    cells: list[tuple[str, Any]] = []
    for key, value in pairs:
        if isinstance(value, dict):
            cells += [(f"{_column_name(key)}.{inner}", cell) for inner, cell in value.items()]
        else:
            cells.append((_column_name(key), value))
    row: Row = {}
    for name, cell in cells:
        if row.setdefault(name, cell) != cell:
            raise ValueError(f"an object has two values for {name!r}")
    return row


@lru_cache(2**12)
def _column_name(key: str) -> str:
    return unicodedata.normalize("NFC", _HALF_A_CHARACTER.sub("\ufffd", key)).strip()


def _as_text(cells: list[Any]) -> pa.Array:
    """The cells as a CSV file would have them."""
    texts = [
        cell if isinstance(cell, str) else "" if cell is None else json.dumps(cell, ensure_ascii=False)
        for cell in cells
    ]
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeEncodeError:
        return pa.array([_HALF_A_CHARACTER.sub("\ufffd", text) for text in texts], pa.large_string())


_DECODER = json.JSONDecoder(
    object_pairs_hook=_flatten,
    parse_float=_Number,
    parse_int=_Number,
    parse_constant=lambda word: None if word == "NaN" else _Number(word),
)
