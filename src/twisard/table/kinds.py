"""Decide from the training rows what kind each column is, and whether it only identifies its row."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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

NUMBER, CATEGORY, TIME = KINDS = ("number", "category", "time")

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|gmt|[+-]\d\d(:?\d\d)?)?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
_TIMESTAMP = rf"(?i)^(([a-z]{{3,9}},? )?({_DATE})([t, ]+{_CLOCK})?|{_CLOCK})$"
_QUANTITY = r"^[-+<>(]?[$€£¥]? ?-?\d[\d.,' ]*\)? ?([%$€£¥]|°?[a-zA-Zµ/]{1,4})?$"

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
    zeros, which mark codes. Mostly numbers with a few other words is ambiguous, and raises a CellError.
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
    if _names_id(_words(name)):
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
            advice = "; correct it, or declare the column categorical"
            raise CellError(name, error.row, error.problem + advice) from None
    return TIME if _share(cells.filter(stray), counts[stray], ISO_TIME) == 1 else CATEGORY


def reason_to_leave_out(column: Column, name: str, kind: str, numbers_rows: bool = False) -> str | None:
    """Why the column would make every new row unknown, or None if it is fit to learn from."""
    if kind == TIME or (isinstance(column, pa.Array) and pa.types.is_time(column.type)):
        return "timestamp"
    words = _words(name)
    if numbers_rows:
        return "ID" if _names_id(words) else "row number"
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
    enough = 3 if _names_id(words) else 10
    return "ID" if counts.sum() >= enough and unseen >= 0.9 else None


def is_row_count(low: float, high: float, n_rows: int) -> bool:
    """Whether distinct whole numbers from ``low`` to ``high`` are too complete a run to be a measurement."""
    return high - low + 1 == n_rows and n_rows >= (20 if low in (0, 1) else 100)


def _numeric_reason(values: np.ndarray, name: str, words: list[str]) -> str | None:
    """Numbers are measurements, unless they count the rows exactly or their name and values both say not."""
    if values.dtype.kind == "b" or len(values) < 3:
        return None
    # A frame's saved index repeats where parts were joined, and is no more a measurement for that.
    if _SAVED_INDEX.fullmatch(name) and (values == np.round(values)).all() and len(np.unique(values)) > 20:
        return "row number"
    if _TIME_WORDS.intersection(words) and _looks_like_time(values[values == values], words):
        return "timestamp"
    names_row = " ".join(words) in _ROW_NAMES and not name.strip().isdigit()
    names_id = _names_id(words)
    names_serial = bool(words) and words[-1] in _SERIAL_WORDS
    if names_row or names_id or names_serial:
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
    # A measurement with this range would be expected to repeat a value at least ten times.
    never_repeats = names_serial and n_rows**2 / (2 * (high - low + 1)) >= 10
    return "row number" if counts_rows else "ID" if never_repeats else None


def _looks_like_time(values: np.ndarray, words: list[str]) -> bool:
    """Whether numbers are Unix times in some unit, dates such as 20240131, or a spreadsheet's day numbers."""
    ranges = [(6e8 * unit, 4e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]
    if words[-1] in ("date", "datetime", "when"):
        ranges += [(19000101, 21001231), (25_000, 60_000)]
    in_range = (low <= float(values.min()) and float(values.max()) <= high for low, high in ranges)
    return len(values) > 0 and (words == ["timestamp"] or any(in_range))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _names_id(words: list[str]) -> bool:
    return bool(words) and (words[-1] in _ID_WORDS or words[0] in _ID_WORDS)


def _is_plainly_numeric(text: pa.Array) -> bool:
    """A quick answer for the usual column of a file, which spares tallying its cells."""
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
