"""Decide from the training rows what kind each column is, and whether it only identifies its row."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twisard.parameters import option_name
from twisard.table.cells import (
    ISO_TIME,
    CellError,
    Column,
    as_mask,
    cast_numbers,
    is_text,
    parse_numbers,
    to_numbers,
)
from twisard.table.media import MEDIA

NUMBER, CATEGORY, TIME = "number", "category", "time"
KINDS = (NUMBER, CATEGORY, TIME, *MEDIA)

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|gmt|[+-]\d\d(:?\d\d)?)?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
_TIMESTAMP = rf"(?i)^(([a-z]{{3,9}},? )?({_DATE})([t, ]+{_CLOCK})?|{_CLOCK})$"
_QUANTITY = r"^[-+<>(]?[$€£¥]? ?-?\d[\d.,' ]*\)? ?([%$€£¥]|°?[a-zA-Zµ/]{1,4})?$"

_PREFIXED_CODE = r"^([A-Z][A-Z\d./ -]*\d[A-Z]?|[a-z]{1,3}-?\d+)$"
_SUFFIXED_CODE = r"^\d+[A-Z]{1,2}$"

_MAX_LEVELS = 12
"""The most distinct numbers in a column of levels, such as doors or grades. A measurement has more."""
_MIN_CODES, _MIN_CODE_SHARE = 5, 0.01
"""The distinct codes, and their share of the cells, that make a column one of codes. Fewer may be typos."""
_LEAST_FILLED = 0.2
"""Row numbers fill at least this share of their range. Sparser distinct numbers may be a list of prices."""
_EXPECTED_REPEATS = 10
"""Whole numbers that are all distinct are no measurement if chance would give this many repeats.

A measurement with so many expected repeats has none in about one table in 20,000.
"""

_ZERO_THEN_DIGIT = pa.array([f"0{digit}" for digit in range(10)], pa.large_string())

_ID_WORDS = {"id", "uid", "uuid", "guid", "rowid"}
_SAVED_INDEX = re.compile(r"|Unnamed: 0|__index_level_\d+__|__null_dask_index__")
_ROW_NAMES = {"", "unnamed", "index", "idx", "row", "rownames", "row names", "index level"}
_SERIAL_WORDS = {"no", "nr", "num", "number", "key", "serial", "seq", "index", "record", "row", "line"}
_TIME_WORDS = {
    "time",
    "timestamp",
    "date",
    "datetime",
    "ts",
    "epoch",
    "unix",
    "created",
    "updated",
    "at",
    "when",
}


def infer_kind(column: Column, name: str) -> str:
    """Whether a column holds numbers, categories or times.

    Text is numeric when every cell is a number or a word for "missing", unless whole numbers have leading
    zeros, which mark codes. Numbers among words are categories if they are a few levels or are codes. In a
    column of measurements a word raises a CellError.
    """
    if isinstance(column, np.ndarray) or pa.types.is_duration(column.type):
        return NUMBER
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return TIME
    if not is_text(column):
        return CATEGORY
    if _is_plainly_numeric(column):
        return NUMBER
    cells, counts = _tally(column)
    values, stray = parse_numbers(cells)
    numeric = ~np.isnan(values)
    if not len(cells) or (_has_leading_zero(cells) and (values[numeric] == np.round(values[numeric])).all()):
        return CATEGORY
    if not stray.any():
        return NUMBER
    words, word_counts = cells.filter(stray), counts[stray]
    few_levels = numeric.sum() <= _MAX_LEVELS and counts[numeric].sum() >= 2 * numeric.sum()
    levels_and_words = few_levels and numeric.any() and _share_seen_once(word_counts) < 0.5
    if _is_id_name(name_words(name)) or levels_and_words or _are_codes(words, word_counts, counts.sum()):
        return CATEGORY
    mostly_numbers = counts[numeric].sum() > counts[stray].sum() or numeric.sum() > 10 * stray.sum()
    # Amounts such as "12 kg" rarely repeat, so as categories they would pass for IDs and be left out.
    amounts = _share(cells, counts, _QUANTITY) > 0.9 and _share(cells, counts, _TIMESTAMP) < 0.5
    if mostly_numbers or (
        amounts and len(cells) > 20 and _share_seen_once(counts) > 0.5 and _has_unit(cells)
    ):
        try:
            to_numbers(column, name)
        except CellError as error:
            advice = _advice(values[numeric], counts[numeric], word_counts)
            raise CellError(name, error.row, f"{error.problem}; {advice}") from None
    return TIME if _share(words, word_counts, ISO_TIME) == 1 else CATEGORY


def reason_to_leave_out(column: Column, name: str, kind: str, is_row_number: bool = False) -> str | None:
    """Why the column would make every new row unknown, or None if it is fit to learn from."""
    if kind == TIME or (isinstance(column, pa.Array) and pa.types.is_time(column.type)):
        return "timestamp"
    words = name_words(name)
    if is_row_number:
        return "ID" if _is_id_name(words) else "row number"
    if kind == NUMBER or isinstance(column, np.ndarray):
        return _numeric_reason(to_numbers(column, name), name, words)
    cells, counts = _tally(column.cast(pa.large_string()))
    if not len(cells):
        return "empty" if len(column) >= 10 else None
    if _share(cells, counts, _TIMESTAMP) > 0.9 * counts[parse_numbers(cells)[1]].sum() / counts.sum():
        return "timestamp"
    # The share of rows whose value occurs once estimates how often a new row brings an unseen one.
    unseen = _share_seen_once(counts)
    if counts.sum() >= 10 and unseen > 0.5 and _share(cells, counts, r"\S+\s+\S+\s+\S") > 0.5:
        return "free text"
    enough = 3 if _is_id_name(words) else 10
    return "ID" if counts.sum() >= enough and unseen >= 0.9 else None


def is_row_count(low: float, high: float, n_rows: int) -> bool:
    """Whether ``n_rows`` distinct whole numbers in this range are row numbers, perhaps with some missing."""
    # A short run that starts elsewhere may be years or ages.
    is_dense = _too_dense(low, high, n_rows) and n_rows >= _LEAST_FILLED * (high - low)
    return is_dense and n_rows >= (20 if low in (0, 1) else 100)


def _are_codes(words: pa.Array, counts: np.ndarray, n_cells: int) -> bool:
    """Whether a column's words are codes such as PC 1759, V45 or 85123A, so that its numbers are too."""
    coded = as_mask(pc.match_substring_regex(words, _PREFIXED_CODE))
    suffixed = as_mask(pc.match_substring_regex(words, _SUFFIXED_CODE))
    # Amounts such as 12K and 5M have suffixes too, but few different ones.
    if len(pc.utf8_ltrim(words.filter(suffixed), "0123456789").unique()) >= _MIN_CODES:
        coded = coded | suffixed
    return coded.sum() >= _MIN_CODES and counts[coded].sum() >= max(
        counts.sum() / 2, _MIN_CODE_SHARE * n_cells
    )


def _advice(numbers: np.ndarray, counts: np.ndarray, word_counts: np.ndarray) -> str:
    """Advise on a column with words among its numbers.

    Categories are suggested only if the values recur, since otherwise every new row would be unknown.
    """
    n_words = word_counts.sum()
    cells = "it" if n_words == 1 else f"each of the {n_words:,} such cells"
    advice = f"make {cells} a bare number or empty"
    if len(numbers) and (numbers == np.round(numbers)).all() and _share_seen_once(counts) < 0.5:
        return f"{advice}, or if the numbers are codes, name the column in {option_name('categorical')}"
    return f"{advice}, or {option_name('drop the column', 'leave the column out with --ignore')}"


def _too_dense(low: float, high: float, n_rows: int) -> bool:
    """Whether so many whole numbers in this range would hardly all be distinct if they were measurements."""
    return n_rows <= high - low + 1 <= n_rows**2 / (2 * _EXPECTED_REPEATS)


def _numeric_reason(values: np.ndarray, name: str, words: list[str]) -> str | None:
    """Why a numeric column is a row number, an ID or a timestamp, or None if it is a measurement."""
    if values.dtype.kind == "b" or len(values) < 3:
        return None
    # A frame's saved index is still a row number when it repeats because frames were concatenated.
    if _SAVED_INDEX.fullmatch(name) and (values == np.round(values)).all() and len(np.unique(values)) > 20:
        return "row number"
    if _TIME_WORDS.intersection(words) and _looks_like_time(values[values == values], words):
        return "timestamp"
    names_row = " ".join(words) in _ROW_NAMES and not name.strip().isdigit()
    names_id = _is_id_name(words)
    names_serial = bool(words) and words[-1] in _SERIAL_WORDS
    values = values[values == values]
    if len(values) < 3:
        return None
    low, high, n_rows = float(values.min()), float(values.max()), len(values)
    counts_rows = is_row_count(low, high, n_rows)
    if not (counts_rows or names_row or names_id or names_serial) or (values != np.round(values)).any():
        return None
    n_distinct = len(np.unique(values))
    if (names_id or names_row) and n_distinct >= 0.9 * n_rows:
        return "ID" if names_id else "row number"
    if n_distinct < n_rows:
        return None
    complete = high - low + 1 == n_rows
    if names_serial and not complete and _too_dense(low, high, n_rows):
        return "ID"
    return "row number" if counts_rows else None


def _looks_like_time(values: np.ndarray, words: list[str]) -> bool:
    """Whether numbers are Unix times in some unit, dates such as 20240131, or a spreadsheet's day numbers."""
    ranges = [(6e8 * unit, 4e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]
    if words[-1] in ("date", "datetime", "when"):
        ranges += [(19000101, 21001231), (25_000, 60_000)]
    in_range = (low <= float(values.min()) and float(values.max()) <= high for low, high in ranges)
    return len(values) > 0 and (words == ["timestamp"] or any(in_range))


def name_words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _is_id_name(words: list[str]) -> bool:
    return bool(words) and (words[-1] in _ID_WORDS or words[0] in _ID_WORDS)


def _is_plainly_numeric(text: pa.Array) -> bool:
    """Whether all cells are plain numbers or empty. This fast path avoids counting distinct cells."""
    values = cast_numbers(text)
    if values is None or np.isnan(values).all():
        return False
    return not pc.is_in(pc.utf8_slice_codeunits(text, 0, 2), _ZERO_THEN_DIGIT).true_count


def _has_leading_zero(cells: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, r"^0\d+$")).as_py())


def _tally(text: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct cells that are not blank, trimmed, and how often each occurs."""
    tally = text.value_counts()
    cells = pc.utf8_trim_whitespace(tally.field("values"))
    filled = as_mask(pc.not_equal(cells, ""))
    return cells.filter(filled), tally.field("counts").to_numpy()[filled]


def _share(cells: pa.Array, counts: np.ndarray, pattern: str) -> float:
    return counts[as_mask(pc.match_substring_regex(cells, pattern))].sum() / counts.sum()


def _share_seen_once(counts: np.ndarray) -> float:
    return (counts == 1).sum() / counts.sum()


def _has_unit(cells: pa.Array) -> bool:
    """Whether the cells share a unit or a decimal comma, unlike codes such as 12A or 10.0.0.1."""
    marks = pc.replace_substring_regex(cells, r"[-+\d.' ]", "").unique()
    return len(marks) <= 3 and marks.to_pylist() != [""]
