"""Decimal commas, thousands separators, and the user's own marks for a missing value.

A cell such as 12,5 or 1,234.5 shows which mark is the decimal one; 1,234 does not. A column follows its own
unambiguous cells, or else those of the other columns. If there are none, the user is asked.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twisard.io.parts import Chunk
from twisard.parameters import option_name
from twisard.table.cells import NUMBER, CellError, as_mask, is_text, parse_numbers

_GROUP_SEPARATORS = " '\u00a0\u202f\u2019"
_MINUS = "\u2212"
_FEW_CELLS = 16
"""Up to this many cells, Python's cached regular expressions are faster than Arrow's."""
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_OTHER_MARK = {".": ",", ",": "."}


@cache
def _pattern(decimal: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}([{_OTHER_MARK[decimal]}{_GROUP_SEPARATORS}]\d{{3}})+"
    return rf"^[-+{_MINUS}]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?$"


class NumberFormat:
    """The decimal mark of each column of one table, detected as its cells are read.

    Attributes
    ----------
    default_mark : str or None
        The mark to assume where no cell shows it, such as the mark of a model's training table.
    missing : list of str
        The user's marks for a missing value.
    """

    def __init__(self, delimiter: str | None, decimal: str | None, missing: Iterable[str] = ()) -> None:
        self.missing = list(missing)
        self._delimiter, self._given = delimiter, decimal
        self._marks: dict[int, str] = {}
        self._surveyed: Chunk | None = None
        self.default_mark: str | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_surveyed": None}  # the cached chunk is too large to send to workers

    @property
    def decimal(self) -> str | None:
        """The mark that the user gave, or else the one that most columns use. None if there is a tie."""
        votes = Counter(self._marks.values())
        return self._given or (None if votes["."] == votes[","] else max(votes, key=votes.__getitem__))

    def mark(self, position: int) -> str | None:
        """A column's decimal mark, if it was given, or the cells that were read so far have shown it."""
        return self._given or self._marks.get(position)

    def plain(self, chunk: Chunk, position: int) -> pa.Array:
        """A column with its numbers respelt as Python spells them. Other cells stay as they are."""
        column, respelt = chunk.column(position), self._respell(chunk, position)
        if position in chunk.typed:
            respelt = pc.if_else(chunk.typed[position], column, respelt)
        marked = self._is_marked(column)
        return pc.if_else(marked, column, respelt) if marked.any() else respelt

    def without_marks(self, column: pa.Array) -> pa.Array:
        """A column with a gap for each of the user's marks. One that is a number matches by its value too."""
        marked = self._is_marked(column)
        numbers = [float(mark) for mark in self.missing if re.fullmatch(NUMBER, mark.strip(), re.ASCII)]
        if numbers and is_text(column):
            marked |= np.isin(parse_numbers(column)[0], numbers)
        elif numbers and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            values = column.to_numpy(zero_copy_only=False)
            with np.errstate(over="ignore"):  # A column of float32 holds -999.9 only to its own precision.
                marked |= np.isin(
                    values, np.array(numbers, values.dtype if values.dtype.kind == "f" else float)
                )
        elif numbers and pa.types.is_decimal(column.type):
            return self.without_marks(column.cast(pa.large_string()))
        if not marked.any():
            return column
        return pc.if_else(marked, pa.scalar("NA" if is_text(column) else None, column.type), column)

    def _is_marked(self, column: pa.Array) -> np.ndarray:
        """Which cells spell one of the user's marks, in any letter case."""
        if not self.missing or not is_text(column):
            return np.zeros(len(column), bool)
        cells, marks = (
            pc.utf8_lower(pc.utf8_trim_whitespace(each))
            for each in (column, pa.array(self.missing, column.type))
        )
        return as_mask(pc.is_in(cells, marks))

    def _written(self, chunk: Chunk, position: int) -> pa.Array:
        """The cells that can show a decimal mark, with the others blanked."""
        column = chunk.written(position)
        marked = self._is_marked(column)
        return pc.if_else(marked, "", column) if marked.any() else column

    def _respell(self, chunk: Chunk, position: int) -> pa.Array:
        column = self._written(chunk, position)
        if not is_text(column) or (buffer := column.buffers()[2]) is None:
            return column
        content = buffer.to_pybytes()
        mark = self.mark(position)
        unusual = not content.isascii() or any(sign in content for sign in (b",", b" ", b"'"))
        if not unusual and (mark == "." or b"." not in content):
            return column
        text = pc.utf8_trim_whitespace(column)
        mark = mark or self._detect_mark(chunk, position, text)
        if mark == "." and not unusual:
            return column
        fits = pc.match_substring_regex(text, _pattern(mark))
        if mark == "," and (foreign := _matches(text, NUMBER) & ~as_mask(fits)).any():
            problem = "has a decimal point in a column of decimal commas"
            raise _cell_error(chunk, position, foreign, problem)
        for separator in _OTHER_MARK[mark] + _GROUP_SEPARATORS:
            if separator.encode() in content:
                text = pc.replace_substring(text, separator, "")
        return pc.if_else(fits, pc.replace_substring(text, ",", "."), column)

    def _detect_mark(self, chunk: Chunk, position: int, text: pa.Array) -> str:
        mark = _evident_mark(text)
        if mark is None:
            ambiguous = _matches(text, _AMBIGUOUS)
            if not ambiguous.any() or not _is_mostly_numbers(text):
                return "."
            mark = self._mark_of_table(chunk, "," if "," in text[int(ambiguous.argmax())].as_py() else ".")
            if mark is None:
                choice = option_name("decimal=',' or decimal='.'", "--decimal , or --decimal .")
                problem = f"could be a fraction or thousands; name the decimal mark with {choice}"
                raise _cell_error(chunk, position, ambiguous, problem)
        self._marks[position] = mark
        return mark

    def _mark_of_table(self, chunk: Chunk, seen: str) -> str | None:
        """The mark for a column whose cells are all ambiguous and contain ``seen``, or None if unclear."""
        if self._surveyed is not chunk:
            self._surveyed = chunk
            for position in range(chunk.cells.num_columns):
                column = self._written(chunk, position)
                unsettled = position not in self._marks and is_text(column)
                if unsettled and (mark := _evident_mark(pc.utf8_trim_whitespace(column))):
                    self._marks[position] = mark
        if self.decimal == "," and self._delimiter == "," and seen == ".":
            return None  # a quoted "1,2" in another column may be a list and not a decimal comma
        # Programs write semicolons because the comma is taken as the decimal mark.
        usual = "," if self._delimiter == ";" else "."
        return self.decimal or self.default_mark or (seen if seen == usual else None)


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    if len(text) <= _FEW_CELLS:  # Arrow compiles the pattern at each call, which adds up over a wide table
        return np.array(
            [bool(re.search(pattern, cell or "", re.ASCII)) for cell in text.to_pylist()], dtype=bool
        )
    return as_mask(pc.match_substring_regex(text, pattern))


def _is_mostly_numbers(text: pa.Array) -> bool:
    numbers = _matches(text, _pattern(".")) | _matches(text, _pattern(","))
    return numbers.sum() > _matches(text, r"\w{4}|\d").sum() / 2


def _evident_mark(text: pa.Array) -> str | None:
    """The decimal mark of most of the cells that can be read in one way only."""
    for cells in (text[:_FEW_CELLS], text):  # the first few cells nearly always decide
        point, comma = _matches(cells, _pattern(".")), _matches(cells, _pattern(","))
        only_point, only_comma = (point & ~comma).sum(), (comma & ~point).sum()
        if (only_point or only_comma) and _is_mostly_numbers(cells):
            return "." if only_point >= only_comma else ","
    return None


def _cell_error(chunk: Chunk, position: int, faulty: np.ndarray, problem: str) -> CellError:
    row = int(faulty.argmax())
    cell = chunk.column(position)[row].as_py()
    return CellError(chunk.cells.column_names[position], row, f"{cell!r} {problem}")
