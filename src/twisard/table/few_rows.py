"""A few rows, read cell by cell. Reading by the column costs tens of microseconds for each, however short."""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from twisard.table.categories import Spelling
from twisard.table.cells import cell_text
from twisard.table.inputs import frame_labels
from twisard.table.rows import ArrayRows

_MOST_ROWS, _MOST_CELLS = 32, 2048
"""Past the first, columns are quicker. Past the second, a frame of one type is."""
_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32}
_LONGEST_REMEMBERED = 100
"""Characters of a category. A longer one takes the usual way, so that the codes kept here stay small."""


def open_few(X: Any) -> tuple[tuple[str, ...], bool, Sequence[Sequence[Any]]] | None:
    """Of a short frame or list of dicts: its labels, whether they are 0, 1, 2, ..., and its rows."""
    rows = [X] if type(X) is dict else X
    if type(rows) is list:
        if not 0 < len(rows) <= _MOST_ROWS or set(map(type, rows)) != {dict}:
            return None
        keys, *others = set(map(tuple, rows))
        if not keys or others:
            return None
        return tuple(map(str, keys)), False, [[*row.values()] for row in rows]
    if (pandas := sys.modules.get("pandas")) is None or type(X) is not pandas.DataFrame:
        return None
    n_rows, n_columns = X.shape
    if n_rows > _MOST_ROWS or not 0 < n_rows * n_columns <= _MOST_CELLS:
        return None
    return *frame_labels(X), X.to_numpy(object).tolist()


def read_few(
    rows: Sequence[Sequence[Any]], positions: Sequence[int], spellings: Mapping[int, Spelling]
) -> ArrayRows | None:
    """The cells at ``positions`` as numbers, or None unless all are plain: finite, empty or categories."""
    block, names = [], dict[int, str]()
    try:
        for row in rows:
            cells = [row[position] for position in positions]
            for index, spelling in spellings.items():
                cells[index] = _category(cells[index], spelling, names)
            if not _NUMBERS.issuperset(map(type, cells)):
                cells = [math.nan if cell is None else cell for cell in cells]
                if not _NUMBERS.issuperset(map(type, cells)):
                    return None
            if math.inf in cells or -math.inf in cells:
                return None
            block.append(cells)
        return ArrayRows(np.array(block, np.float64), names)
    except (OverflowError, UnicodeError):
        return None


def _category(cell: Any, spelling: Spelling, names: dict[int, str]) -> Any:
    """Its code, None for a gap, or ``...`` where its text may depend on the type of its column."""
    kind = type(cell)
    if cell is None or (kind is float and cell != cell):
        return None
    if kind in (int, bool) or (kind is float and cell.is_integer()):
        cell = cell_text(cell)
    elif kind is not str or len(cell) > _LONGEST_REMEMBERED:
        return ...
    if not (text := cell.strip()):
        return None
    code = _code(spelling, text)
    names[code] = min(text, names.get(code, text))
    return code


_code = lru_cache(maxsize=4096)(Spelling.code)
