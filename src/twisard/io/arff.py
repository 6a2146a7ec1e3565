"""An ARFF file, as Weka and OpenML publish it, read in batches by liac-arff."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import arff
import pyarrow as pa

from twisard.io.delimited import Text
from twisard.io.parts import Chunk
from twisard.limits import MAX_COLUMNS, check_limit

BATCH_CELLS = 2**18
"""Cells in one batch. It is small because each cell is a Python object until the batch is complete."""

_START = re.compile(rb"(\s*+%[^\r\n]*+)*+\s*+@relation\s", re.IGNORECASE)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^%'"])*+(?=%)""")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_VALUE = rf"""\s*+(?:{_QUOTED}|[^\s,'"{{}}]++)\s*+"""
_NOMINAL = re.compile(rf"\{{{_VALUE}(?:,{_VALUE})*+\}}")
# liac-arff knows no dates, and would cut the fraction off a value that is declared an integer.
_TYPES = {"numeric": "real", "real": "real", "integer": "real", "string": "string", "date": "string"}
_PROBLEMS = {
    arff.BadDataFormat: "the row does not have one value for each attribute",
    arff.BadNominalValue: "a value is not among those that its attribute declares",
    arff.BadNumericalValue: "a value of a numeric attribute is not a number",
}


def is_arff(head: bytes) -> bool:
    """Whether a text starts as ARFF does."""
    return bool(_START.match(head))


class ArffPart:
    """An ARFF file. Numeric attributes are numbers, nominal ones categories, and the rest text."""

    has_header = True
    delimiter = None

    def __init__(self, text: Text) -> None:
        self._text = text
        self._unread: _Reading | None = _Reading(text)
        self.names = tuple(self._unread.names)
        check_limit(f"the number of columns in {text.source.name}", len(self.names), MAX_COLUMNS)

    @property
    def notes(self) -> list[str]:
        """Notes for the user on how the file has been read so far."""
        return self._text.notes

    def chunks(self) -> Iterator[Chunk]:
        reading, self._unread = self._unread or _Reading(self._text), None
        source = self._text.source
        while batch := reading.take(max(BATCH_CELLS // len(self.names), 1)):
            lines, rows = zip(*batch, strict=True)

            def where(row: int, lines: tuple[int, ...] = lines) -> str:
                return f"{source.name}, line {lines[row]}"

            columns = list(map(_to_array, zip(*rows, strict=True), reading.types))
            yield Chunk(pa.table(columns, names=self.names), where, source.share_read)


class _Reading:
    """One pass over the file, which tracks the current line for error messages."""

    def __init__(self, text: Text) -> None:
        self._name, self._line = text.source.name, 0
        self.names: list[str] = []
        with self._naming_the_line():
            content = arff.load(self._lines(text), return_type=arff.DENSE_GEN)
        self.types, self._rows = [kind for _, kind in content["attributes"]], content["data"]

    def take(self, count: int) -> list[tuple[int, list[Any]]]:
        """The next rows, each with its line."""
        with self._naming_the_line():
            return [(self._line, row) for row in islice(self._rows, count)]

    @contextmanager
    def _naming_the_line(self) -> Iterator[None]:
        try:
            yield
        except (arff.ArffException, csv.Error, ValueError) as error:
            if isinstance(error, ValueError) and str(error).startswith(self._name):
                raise  # The message already names the file and line.
            problem = _PROBLEMS.get(type(error), "this is not valid ARFF")
            raise ValueError(f"{self._name}, line {self._line}: {problem}") from None

    def _lines(self, text: Text) -> Iterator[str]:
        in_header = True
        for first, block in text.blocks():
            for offset, raw in enumerate(block.splitlines()):
                self._line, line = first + offset, raw.decode()
                content = _BEFORE_COMMENT.match(line) if "%" in line else None
                line = (content[0] if content else line).strip()
                in_header = in_header and not line.lower().startswith("@data")
                yield self._plain_declaration(line) if in_header else line

    def _plain_declaration(self, line: str) -> str:
        """The line in the narrower form that liac-arff reads. It misreads tabs, and some quoted names."""
        if line.lower().startswith("@relation"):
            return "@relation table"
        if not line.lower().startswith("@attribute"):
            return line
        declared = _ATTRIBUTE.fullmatch(line)
        name, kind = declared.groups() if declared else ("", "")
        nominal = f"{{{kind[1:-1].strip()}}}" if _NOMINAL.fullmatch(kind) else None
        plain = nominal or _TYPES.get(re.split(r"\W", kind.lower())[0])
        if plain is None:
            raise ValueError(
                f"{self._name}, line {self._line}: an attribute must be numeric, a string, a date, or a list "
                "such as {a,'b c'}"
            )
        self.names.append((re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in "'\"" else name).strip())
        return f"@attribute a{len(self.names)} {plain}"


def _to_array(values: tuple[Any, ...], kind: str | list[str]) -> pa.Array:
    array = pa.array(values, pa.float64() if kind == "REAL" else pa.large_string())
    return array.dictionary_encode() if isinstance(kind, list) else array
