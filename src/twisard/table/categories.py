"""A category's text and code. Both depend on the cell alone, whatever holds it and whatever is beside it."""

from __future__ import annotations

import datetime
import re
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from twisard.table.cells import ISO_TIME, category_code, cell_text
from twisard.table.containers import Cells, as_arrow_text, is_numeric, without_extension

_FLOAT = re.compile(r"-?(0\.0000\d*[1-9]|[1-9](\.\d+)?[eE][-+]\d\d?)")
_ISO_TIME = re.compile(ISO_TIME)
_CLOCK = re.compile(r"\d\d:\d\d:\d\d\.\d+")
_INTERVAL = re.compile(r"[(\[][^,]+, [^,]+[)\]]")
_TRUTH = {"true": "1", "false": "0"}


class Spelling(NamedTuple):
    """Which texts of one column are the same category."""

    as_typed: bool = False
    """Whether every text is a category of its own, as in the models of file format 1."""
    cased: frozenset[int] = frozenset()
    """The codes of the words that training had in several letter cases. Only in these does case count."""

    @classmethod
    def infer(cls, cells: Cells) -> Spelling:
        """The spelling for a column of training rows."""
        forms = defaultdict(set)
        for text in map(_standard_text, distinct_texts(cells)[0]):
            forms[text.casefold()].add(text)
        several = (word for word, texts in forms.items() if len(texts) > 1)
        return cls(cased=frozenset(map(category_code, several)))

    def code(self, text: str) -> int:
        if self.as_typed:
            return category_code(text)
        text = _standard_text(text)
        code = category_code(text.casefold())
        return category_code(text) if code in self.cased else code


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
    column = as_arrow_text(cells) if isinstance(cells, np.ndarray) else without_extension(cells)
    if pa.types.is_float16(column.type):  # which Arrow cannot tally
        return distinct_texts(column.to_numpy(zero_copy_only=False))
    coded = column.dictionary_encode()
    values = coded.dictionary
    rows = coded.indices.cast(pa.int64()).fill_null(len(values)).to_numpy()
    occurs = np.bincount(rows, minlength=len(values) + 1) > 0
    values = values.filter(occurs[:-1])
    # NumPy keeps a float32's own digits, where a Python float would spell 0.1 as 0.10000000149011612.
    scalars = values.to_numpy(False) if is_numeric(values) and not values.null_count else values.to_pylist()
    texts = ["" if value is None or value != value else cell_text(value).strip() for value in scalars]
    return [*texts, ""], (np.cumsum(occurs) - 1)[rows]


def _standard_text(text: str) -> str:
    """One spelling for a value that programs write in several, often by what else is in its column."""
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
