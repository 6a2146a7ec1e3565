"""Convert the cells of one column, from any library, to numbers, times or category codes.

`Cells` hold a column as it came. A `Column` is a NumPy array if it is numeric, and otherwise an Arrow array.
Data frames and files share these rules, so that a table gives the same model whichever way it arrives.
"""

from __future__ import annotations

import datetime
import decimal
import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = "np.ndarray | pa.Array"
"""A column of any type, before any value has been converted because of a gap or a value of another type."""

Column: TypeAlias = "np.ndarray | pa.Array"
"""A NumPy array of numbers, or an Arrow array of anything else."""

NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
ISO_TIME = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)?)?$"
MISSING_WORDS = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-", "--", ".")
"""Words for a missing value in a numeric column. In a column of categories they are categories."""

_MAX_CACHED_LENGTH = 100
"""The most characters in a category whose code is cached, so that the cache stays small."""
_WHOLE_WITH_POINT = re.compile(r"-?(0|[1-9]\d*)\.0")
_FLOAT = re.compile(r"-?(0\.0000\d*[1-9]|[1-9](\.\d+)?[eE][-+]\d\d?)")
_ISO_TIME = re.compile(ISO_TIME)
_CLOCK = re.compile(r"\d\d:\d\d:\d\d\.\d+")
_INTERVAL = re.compile(r"[(\[][^,]+, [^,]+[)\]]")
_TRUTH = {"true": "1", "false": "0"}


class CellError(ValueError):
    """A cell that cannot be used. It keeps the column and row, so that a file reader can name the line."""

    def __init__(self, column: str, row: int, problem: str) -> None:
        super().__init__(column, row, problem)
        self.column, self.row, self.problem = column, row, problem

    def __str__(self) -> str:
        return f"column {self.column!r}, row {self.row} (counting from 0): {self.problem}"


def as_column(cells: Cells) -> Column:
    """The cells as NumPy numbers if they are numeric, with NaN for gaps, and otherwise as an Arrow array."""
    if not isinstance(cells, np.ndarray):
        return from_arrow(cells)
    if cells.dtype.kind in "biuf":
        return cells
    try:
        return from_arrow(
            pa.array(_as_objects(cells) if cells.dtype.kind in "USTc" else cells, from_pandas=True)
        )
    except (pa.ArrowException, OverflowError):  # mixed or unknown types: read them as a file's cells would be
        return _as_arrow_text(cells)


def from_pandas(series: Any) -> Cells:
    """The cells of a pandas series."""
    if isinstance(series.dtype, np.dtype) or hasattr(series.dtype, "fill_value"):
        values = series.to_numpy()
        return pa.array(values, from_pandas=True) if values.dtype.kind in "mM" else values
    if series.dtype.name == "category" and series.cat.categories.dtype.kind == "O":
        codes = series.cat.codes.to_numpy()
        texts = _as_arrow_text(series.cat.categories.to_numpy(dtype=object))
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), texts)
    return in_one_piece(pa.array(series))


def from_arrow(column: pa.Array) -> Column:
    """An Arrow column as NumPy numbers if it is numeric."""
    column = without_extension(column)
    if is_numeric(column):
        return (column.cast(pa.float64(), safe=False) if column.null_count else column).to_numpy(False)
    if pa.types.is_decimal(column.type):
        return column.cast(pa.string()).cast(pa.float64()).to_numpy(False)
    if pa.types.is_null(column.type):
        return np.full(len(column), np.nan)
    return column.cast(pa.large_string()) if column.type in (pa.binary(), pa.large_binary()) else column


def without_extension(column: pa.Array) -> pa.Array:
    """Convert Arrow extension types, such as periods, intervals and UUIDs, to text. Refuse nested types."""
    kind = column.type
    if pa.types.is_nested(kind):
        raise _not_a_cell(str(kind))
    if pa.types.is_dictionary(kind):
        values = without_extension(column.dictionary)
        return (
            column
            if values.type == kind.value_type
            else pa.DictionaryArray.from_arrays(column.indices, values)
        )
    if isinstance(kind, pa.BaseExtensionType):
        # Only pandas knows how to turn its own types back into values.
        values = column.to_pandas() if kind.extension_name.startswith("pandas.") else column.to_pylist()
        return _as_arrow_text(np.fromiter(values, object, len(column)))
    return column.cast(pa.large_string()) if kind == pa.string_view() else column


def in_one_piece(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column as one contiguous Arrow array."""
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def is_text(column: Column) -> bool:
    """Whether the column holds plain strings."""
    return isinstance(column, pa.Array) and column.type in (pa.string(), pa.large_string())


def is_numeric(column: pa.Array) -> bool:
    """Whether the column holds integers, floats or booleans."""
    kind = column.type
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def as_mask(flags: pa.Array) -> np.ndarray:
    """Arrow booleans as a NumPy mask in which missing is False."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def to_numbers(column: Column, name: str) -> np.ndarray:
    """A numeric column's values, NaN for missing. Any other word raises a CellError."""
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


def parse_numbers(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Read strings as numbers.

    Returns
    -------
    values : ndarray of float64
        NaN where the cell is missing or is not a number. True and false are 1 and 0.
    stray : ndarray of bool
        The cells that are neither a number nor a word for a missing value.
    """
    if (values := cast_numbers(text)) is not None:
        return values, np.zeros(len(text), dtype=bool)
    coded = text.fill_null("").dictionary_encode()
    words = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(coded.dictionary)), "\u2212", "-")
    words = pc.replace_substring(words, "'-inf", "-inf")  # Undo the guard against formulas in our own output.
    words = pc.if_else(pc.equal(words, "true"), "1", pc.if_else(pc.equal(words, "false"), "0", words))
    is_number = pc.match_substring_regex(words, NUMBER + r"|^[+-]?inf(inity)?$")
    values = pc.if_else(is_number, words, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    stray = ~as_mask(is_number) & ~as_mask(pc.is_in(words, pa.array(MISSING_WORDS)))
    positions = coded.indices.to_numpy()
    return values[positions], stray[positions]


def cast_numbers(text: pa.Array) -> np.ndarray | None:
    """Strings as float64, NaN for empty, if every one is a plainly spelt number. This is the quick path."""
    if not pc.min(pc.binary_length(text)).as_py():
        text = pc.if_else(pc.equal(text, ""), None, text)
    try:
        text[:16].cast(pa.float64())  # Arrow is slow to give up on a long column of words
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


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


class Spelling(NamedTuple):
    """The rule that decides which texts of one column are the same category."""

    as_typed: bool = False
    """Whether every text is a category of its own, as in the models of file format 1."""
    cased: frozenset[int] = frozenset()
    """The codes of the words seen in several letter cases in training. Case matters only for these."""

    @classmethod
    def infer(cls, cells: Cells) -> Spelling:
        """The spelling for a column of training rows."""
        forms = defaultdict(set)
        for text in map(_standard_text, distinct_texts(cells)[0]):
            forms[text.casefold()].add(text)
        several = (word for word, texts in forms.items() if len(texts) > 1)
        return cls(cased=frozenset(map(category_code, several)))

    def code(self, text: str) -> int:
        """The category code of a text."""
        return self._code(text) if len(text) > _MAX_CACHED_LENGTH else _cached_code(self, text)

    def _code(self, text: str) -> int:
        if self.as_typed:
            return category_code(text)
        text = _standard_text(text)
        code = category_code(text.casefold())
        return category_code(text) if code in self.cased else code


_cached_code = lru_cache(maxsize=4096)(Spelling._code)


def to_categories(cells: Cells, spelling: Spelling) -> tuple[np.ndarray, dict[int, str]]:
    """Each cell's category code as float64, NaN for missing or blank, and the text of each code."""
    texts, positions = distinct_texts(cells)
    codes = np.full(len(texts), np.nan)
    names: dict[int, str] = {}
    for position, text in enumerate(texts):
        if text:
            codes[position] = code = spelling.code(text)
            names[code] = min(text, names.get(code, text))
    return codes[positions], names


def distinct_texts(cells: Cells) -> tuple[list[str], np.ndarray]:
    """The texts that occur in a column, trimmed and with "" for missing, and which of them each row holds."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        distinct, positions = np.unique(cells, return_inverse=True)
        return ["" if value != value else cell_text(value) for value in distinct], positions
    column = _as_arrow_text(cells) if isinstance(cells, np.ndarray) else without_extension(cells)
    if pa.types.is_float16(column.type):  # Arrow cannot dictionary-encode float16.
        return distinct_texts(column.to_numpy(zero_copy_only=False))
    coded = column.dictionary_encode()
    values = coded.dictionary
    rows = coded.indices.cast(pa.int64())
    rows = (rows.fill_null(len(values)) if rows.null_count else rows).to_numpy()
    occurs = np.bincount(rows, minlength=len(values) + 1) > 0
    if not occurs[:-1].all():
        values, rows = values.filter(occurs[:-1]), (np.cumsum(occurs) - 1)[rows]
    # NumPy keeps a float32's own digits, where a Python float would spell 0.1 as 0.10000000149011612.
    scalars = values.to_numpy(False) if is_numeric(values) and not values.null_count else values.to_pylist()
    texts = ["" if value is None or value != value else cell_text(value).strip() for value in scalars]
    return [*texts, ""], rows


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


def cell_text(value: Any) -> str:
    """The text of one value, such that 1, 1.0 and "1" agree."""
    if type(value) is str:
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    elif isinstance(value, decimal.Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def _standard_text(text: str) -> str:
    """Normalise a float, time, interval or boolean, which different programs write in different ways."""
    if _FLOAT.fullmatch(text):
        return cell_text(float(text))
    if _ISO_TIME.fullmatch(text):
        with suppress(ValueError, OverflowError):  # an impossible date stays as it is
            time = datetime.datetime.fromisoformat(text)
            return str(time.astimezone(datetime.UTC) if time.tzinfo else time)
    if _CLOCK.fullmatch(text):
        return text.rstrip("0").removesuffix(".")
    if _INTERVAL.fullmatch(text):
        return re.sub(r"\.0\b", "", text)
    return _TRUTH.get(text.lower(), text)


def _as_arrow_text(values: np.ndarray) -> pa.Array:
    """The text of each cell of an array of any objects, and null for a gap."""
    import pandas as pd

    cells = _as_objects(values)
    cells = np.where(pd.isna(cells), None, cells)  # type: ignore[call-overload]
    types = set(map(type, cells)) - {type(None)}
    for kind in types:
        # An object with no text of its own would be known by its address in memory.
        nameless = kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__  # type: ignore[comparison-overlap]
        if nameless or (issubclass(kind, Iterable | complex) and not issubclass(kind, str | bytes)):
            raise _not_a_cell(kind.__name__)
    texts = cells if types <= {str} else [None if cell is None else cell_text(cell) for cell in cells]
    return pa.array(texts, pa.large_string())


def _as_objects(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if values.dtype.kind in "mM":  # NumPy would turn nanoseconds into integers
        values = values.astype(f"{values.dtype.kind}8[us]")
    return values.astype(object, copy=False)


def _not_a_cell(type_name: str) -> TypeError:
    return TypeError(f"each cell of the argument must be a string or a number, not {type_name}")
