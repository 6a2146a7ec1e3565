"""What the cells of one column mean: numbers, points in time or categories.

A column is a NumPy array of numbers or an Arrow array of anything else. Frames and files share these rules,
so that a table gives the same model whichever way it arrives.
"""

from __future__ import annotations

import datetime
import decimal
import hashlib
import re
import unicodedata
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Column: TypeAlias = "np.ndarray | pa.Array"

NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
ISO_TIME = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)?)?$"
MISSING_WORDS = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-", "--", ".")
"""Words for a missing value in a numeric column. In a column of categories they are categories."""

_WHOLE_WITH_POINT = re.compile(r"-?(0|[1-9]\d*)\.0")


class CellError(ValueError):
    """A cell that cannot be used. It keeps its parts, so that a reader of files can give the line."""

    def __init__(self, column: str, row: int, problem: str) -> None:
        super().__init__(column, row, problem)
        self.column, self.row, self.problem = column, row, problem

    def __str__(self) -> str:
        return f"column {self.column!r}, row {self.row} (counting from 0): {self.problem}"


def is_text(column: Column) -> bool:
    """Whether the column holds plain strings."""
    return isinstance(column, pa.Array) and column.type in (pa.string(), pa.large_string())


def as_mask(flags: pa.Array) -> np.ndarray:
    """Arrow booleans as a NumPy mask in which missing is False."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def cell_text(value: Any) -> str:
    """The text of one value, such that 1, 1.0 and "1" agree."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    elif isinstance(value, decimal.Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def category_code(text: str) -> int:
    """A 48-bit hash of a category, the same in every process, so that no vocabulary is needed.

    A float64 holds it exactly. Among 100,000 categories of one column, two collide with odds of 1 in 56,000.
    """
    text = unicodedata.normalize("NFC", cell_text(text).strip())
    # Programs respell these when they save a table: 1 as 1.0, and true as TRUE.
    if _WHOLE_WITH_POINT.fullmatch(text):
        text = text[:-2]
    elif text in ("True", "TRUE", "False", "FALSE"):
        text = text.lower()
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest(), "little")


def cast_numbers(text: pa.Array) -> np.ndarray | None:
    """Strings as float64, NaN for empty, if every one is a plainly spelt number. This is the quick path."""
    if not pc.min(pc.binary_length(text)).as_py():
        text = pc.if_else(pc.equal(text, ""), None, text)
    try:
        text[:16].cast(pa.float64())  # Arrow is slow to give up on a long column of words
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def parse_numbers(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Read strings as numbers.

    Returns
    -------
    values : ndarray of float64
        NaN where the cell is missing or stray. True and false are 1 and 0.
    stray : ndarray of bool
        The cells that hold some other word.
    """
    if (values := cast_numbers(text)) is not None:
        return values, np.zeros(len(text), dtype=bool)
    coded = text.fill_null("").dictionary_encode()
    words = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(coded.dictionary)), "\u2212", "-")
    words = pc.replace_substring(words, "'-inf", "-inf")  # as twisard writes it, to keep spreadsheets off it
    words = pc.if_else(pc.equal(words, "true"), "1", pc.if_else(pc.equal(words, "false"), "0", words))
    is_number = pc.match_substring_regex(words, NUMBER + r"|^[+-]?inf(inity)?$")
    values = pc.if_else(is_number, words, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    stray = ~as_mask(is_number) & ~as_mask(pc.is_in(words, pa.array(MISSING_WORDS)))
    positions = coded.indices.to_numpy()
    return values[positions], stray[positions]


def to_numbers(column: Column, name: str) -> np.ndarray:
    """A numeric column's values, NaN for missing. A stray word raises a CellError."""
    if isinstance(column, np.ndarray):
        values = column
    elif pa.types.is_dictionary(column.type):
        return to_numbers(column.dictionary_decode(), name)
    elif pa.types.is_duration(column.type):
        values = column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    else:
        text = column if is_text(column) else column.cast(pa.large_string())
        values, stray = parse_numbers(text)
        if stray.any():
            row = int(stray.argmax())
            raise CellError(name, row, f"{text[row].as_py()[:60]!r} is not a number")
    return values


def to_seconds(column: Column, name: str) -> np.ndarray:
    """Dates and times as seconds since 1970 in UTC, NaN for missing."""
    import pandas as pd

    if isinstance(column, np.ndarray):
        return to_numbers(column, name)
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    times = pd.to_datetime(text.to_pandas(), format="ISO8601", utc=True, errors="coerce")
    stray = times.isna().to_numpy() & parse_numbers(text)[1]
    if stray.any():
        row = int(stray.argmax())
        raise CellError(name, row, f"{text[row].as_py()[:60]!r} is not a time such as 2024-01-31 12:00")
    return (times.dt.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
