"""Find the header among the first rows of a text file or a sheet."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

from twisard.io.formulas import unguard
from twisard.io.parts import ReadOptions
from twisard.limits import MAX_COLUMNS, check_limit
from twisard.parameters import option_name
from twisard.table.cells import MISSING_WORDS
from twisard.table.names import fold

_NUMBER = re.compile(r"\s*[+-]?(\d[\d., ]*|[.,]\d+)([eE][+-]?\d+)?\s*")
HEAD_ROWS = 200
"""Rows that readers pass to `find_layout`: any titles, and enough data to compare the header with."""
MAX_TITLE_ROWS = 50
"""The most rows above the header, which leaves room for the preamble of an instrument's export."""
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 50, 300
"""The cells compared with the first row: enough to tell names from values, and quick on a wide table."""
_SENTENCE_WORDS = 4
"""A cell with this many words counts as a sentence, since few column names are as long."""
_MIN_SORTED_NAMES = 8
"""This many sorted numbers may be column names, since a data row is hardly ever in order by chance."""
_MIN_ROW_NUMBERS = 20
"""This many distinct whole numbers are taken as row names, since a measurement would repeat a value."""
_NO_NAMES = (*MISSING_WORDS, "inf", "-inf", "infinity", "-infinity")


class Layout(NamedTuple):
    """Where the table lies in a file."""

    names: tuple[str, ...]
    positions: tuple[int, ...]
    """The field that each column comes from. Every other field must be blank."""
    n_title_rows: int
    has_header: bool
    has_row_names: bool = False
    """Whether the header has no field for the first column."""


def find_layout(rows: Sequence[Sequence[str]], options: ReadOptions, expected: Collection[str]) -> Layout:
    """Tell titles, header and data apart.

    Parameters
    ----------
    rows : sequence of sequence of str
        The first rows that are not blank.
    options : ReadOptions
        Whether there is a header, if that is known, and the user's marks for a missing value.
    expected : collection of str
        Column names that the caller looks for. A row that holds them is the header.
    """
    check_limit("the number of columns", max(map(len, rows)), MAX_COLUMNS)
    usual_length = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    width = max(_extent(row) for row in rows if len(row) == usual_length)
    start, header = 0, options.header
    if header is not False:
        named = _row_with_names(rows, width, expected)
        if (short := _short_header(rows, width, named)) is not None:
            rows = [*rows[:short], ["", *rows[short]], *rows[short + 1 :]]
            return _named_layout(rows, short)._replace(has_row_names=True)
        if named is not None:
            start, header = named, True
        else:
            titles = (_is_title(row, width) for row in rows[:MAX_TITLE_ROWS])
            start = next((index for index, is_title in enumerate(titles) if not is_title), 0)
            if header is None:
                header = _is_header(rows[start], rows[start + 1 :], set(map(fold, options.missing)))
    if not header:
        # Without a header a sparse first row is data; only a lone cell or a comment is a title.
        is_data = (len(row) > 1 and not row[0].startswith("#") for row in rows)
        start = next(index for index, flag in enumerate(is_data) if index == start or flag)
        return Layout(tuple(map(_numbered, range(width))), tuple(range(width)), start, False)
    return _named_layout(rows, start)


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with any decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def count_numbered(names: Sequence[str]) -> int:
    """Count the leading columns named column1, column2, ..., or give 0 if a later one has such a name."""
    count = next((index for index, name in enumerate(names) if name != _numbered(index)), len(names))
    return 0 if any(re.fullmatch(r"column\d+", name) for name in names[count:]) else count


def _named_layout(rows: Sequence[Sequence[str]], start: int) -> Layout:
    names = [
        unicodedata.normalize("NFC", name).strip() for name in unguard(pa.array(rows[start])).to_pylist()
    ]
    body = rows[start + 1 :]
    positions = [
        index
        for index, name in enumerate(names)
        if name or any(index < len(row) and row[index].strip() for row in body)
    ]
    # pandas and R leave the row numbers' name blank; other nameless columns are named as pandas would.
    labelled = tuple(names[index] or (f"Unnamed: {index}" if index else "") for index in positions)
    return Layout(labelled, tuple(positions), start, True)


def _numbered(index: int) -> str:
    return f"column{index + 1}"


def _extent(row: Sequence[str]) -> int:
    """The length of a row without its trailing blank cells."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index].strip()), 0)


def _short_header(rows: Sequence[Sequence[str]], width: int, named: int | None) -> int | None:
    """The index of the header if it has no field for a first column of row names, as R writes it."""
    index = named if named is not None else next(at for at, row in enumerate(rows) if len(row) >= width) - 1
    names, body = rows[index], rows[index + 1 :]
    if index < 0 or not body or not len(names) == _extent(names) == width - 1 == len(body[0]) - 1:
        return None
    first = [row[0].strip() for row in body]
    if "" in first or len(set(first)) < len(first):
        return None
    # A row that is too long for another reason, such as a decimal comma, must stay an error.
    if all(map(is_number, first)):
        counted = first in ([str(at + origin) for at in range(len(first))] for origin in (0, 1))
        if not all(map(str.isdigit, first)) or not (counted or len(first) >= _MIN_ROW_NUMBERS):
            return None
    if named is None:  # it may be a title, above a header or above data
        is_title = width < 3 or names[0].startswith("#") or any(map(is_number, names))
        below = [row[1:] for row in body]
        if is_title or (not any(map(is_number, body[0])) and _is_header(below[0], below[1:])):
            return None
    return index


def _is_title(row: Sequence[str], width: int) -> bool:
    filled = sum(1 for cell in row if cell.strip())
    if _extent(row) == width:
        return filled < width - 1 and filled <= width // 2
    return filled <= max(2, width // 2) or row[0].startswith("#")


def _row_with_names(rows: Sequence[Sequence[str]], width: int, expected: Collection[str]) -> int | None:
    """The first row that holds the most expected names, preferring one that is as wide as the table."""
    wanted = {fold(name) for name in expected if not _NUMBER.fullmatch(name)} - {""}
    if len(expected) >= max(3, width / 2) and {*expected} <= {cell.strip() for cell in rows[0]}:
        return 0  # most of the row is expected names, so it counts even if they are numbers
    scores = [
        (len(wanted.intersection(map(fold, row))), not _is_title(row, width))
        for row in (rows[:MAX_TITLE_ROWS] if wanted else ())
    ]
    if not scores or max(scores)[0] == 0:
        return None
    best = scores.index(max(scores))
    # A name that turns up below rows of data is a value, and those rows must not be skipped.
    above = (row for row in rows[:best] if not _is_title(row, width))
    return None if any(_NUMBER.fullmatch(cell) for row in above for cell in row) else best


def is_sentence(cell: str) -> bool:
    """Whether a cell has too many words for a name."""
    return len(cell.split(maxsplit=_SENTENCE_WORDS)) >= _SENTENCE_WORDS


def _is_header(first: Sequence[str], body: Sequence[Sequence[str]], missing: Collection[str] = ()) -> bool:
    """Whether the first row differs from the rows below it as names differ from values."""
    if not body:
        return not any(_NUMBER.fullmatch(cell) for cell in first) and not all(map(is_sentence, first))
    numbers, words_over_numbers, recurring, words, sentences = [], 0, 0, 0, 0
    for index, cell in enumerate(first[:_SAMPLE_COLUMNS]):
        below = [row[index].strip() for row in body if index < len(row)]
        filled = [value for value in below[:_SAMPLE_ROWS] if value.lower() not in MISSING_WORDS]
        filled = [value for value in filled if fold(value) not in missing] if missing else filled
        if cell.strip().lower() in _NO_NAMES or (fold(cell) in missing and not is_number(cell)):
            continue
        if _NUMBER.fullmatch(cell):
            numbers.append(cell.strip())
        elif filled and sum(bool(_NUMBER.fullmatch(value)) for value in filled) > len(filled) / 2:
            words_over_numbers += 1
        elif is_sentence(cell) and sum(map(is_sentence, filled)) > len(filled) / 2:
            sentences += 1  # A sentence would not recur below even if it were data.
        else:
            words += 1
            recurring += cell.strip() in below
    if not numbers:
        return words_over_numbers > 0 or (recurring <= words / 2 and (words > 0 or not sentences))
    if words_over_numbers >= len(numbers):
        return True
    if recurring or len(set(numbers)) < len(numbers):
        return False
    if len(numbers) > 1 and numbers == [str(index) for index in range(len(numbers))]:
        return True  # as pandas names the columns of an array
    plain = [float(number) for number in numbers if re.fullmatch(r"\d+(\.\d+)?", number)]
    steps = {round(after - before, 6) for before, after in pairwise(plain)}
    # Numbers in order may be names, such as years or wavelengths.
    ordered = len(plain) == len(numbers) > 2 and (min(steps) > 0 or max(steps) < 0)
    if words_over_numbers or (ordered and (len(steps) == 1 or len(plain) >= _MIN_SORTED_NAMES)):
        choice = option_name("header=True or header=False", "--header or --no-header")
        raise ValueError(f"the first row could be column names or data; say {choice}")
    return False
