"""Columns with spaces between them, and how to tell them from one column of sentences or amounts."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from twisard.io.header import HEAD_ROWS, is_number
from twisard.table.cells import MISSING_WORDS
from twisard.table.names import fold

_FIELD = r'"(?:[^"\r\n]|"")*"[^ \t\r\n]*|[^ \t\r\n]+'
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?")
_REGULAR_SHARE = 0.9  # leaves room for a ragged row, which is then refused by its line


def to_tabs(text: bytes) -> bytes:
    """The same lines, with one tab between fields and nothing around them."""
    cells = pa.scalar(text, pa.large_binary())
    tabbed = pc.replace_substring_regex(cells, rf"[ \t]*({_FIELD})[ \t]*", "\\1\t").as_py()
    return tabbed.replace(b"\t\n", b"\n").replace(b"\t\r", b"\r").removesuffix(b"\t")


def is_aligned(head: bytes, rival: str | None, expected: Collection[str]) -> bool:
    """Whether runs of spaces and tabs part the columns. ``rival`` is the delimiter that fits, if one does."""
    if rival not in (None, "\t", ",") or not (b" " in head or b"\t\t" in head):
        return False
    raw = re.split(rb"\r\n?|\n", head, maxsplit=HEAD_ROWS)[:HEAD_ROWS]
    lines = [line for line in map(bytes.decode, raw) if line.strip()]
    if not lines or (rival == "," and " " not in lines[-1].strip()):
        return False
    rows = [re.findall(_FIELD, line) for line in lines]
    start = len(rows) // 2  # the later rows are data, whatever titles there are
    width, n_regular = Counter(map(len, rows[start:])).most_common(1)[0]
    if width < 2 or n_regular < _REGULAR_SHARE * len(rows[start:]):
        return False
    body = [row for row in rows[start:] if len(row) == width]
    columns = list(zip(*body, strict=True))
    numeric = list(map(_is_numeric, columns))
    if len(rows[0]) == 1 and _is_one_column(rows, width):
        return False
    if rival == ",":
        return sum(numeric) >= 2 and all(is_number(cell) for row in body for cell in row if "," in cell)
    if rival == "\t":
        return sum(numeric) >= 2 and _tabs_only_pad(lines[start:], n_regular)

    wanted = {fold(name) for name in expected if not is_number(name)}
    if any(fold(line.strip().strip('"')) in wanted for line in lines):
        return False
    if any(fold(cell.strip('"')) in wanted for row in rows if width - 1 <= len(row) <= width for cell in row):
        return True
    return _are_fields(lines[start:], [row for row in rows if len(row) == width], numeric)


def _are_fields(lines: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> bool:
    """Whether lines of equally many words are a table, where no delimiter or column name tells."""
    has_header = any(flag and not is_number(name) for name, flag in zip(rows[0], numeric, strict=True))
    # Units, and the fixed words of a sentence, are the same in every row.
    columns = zip(*rows[has_header:], strict=True)
    n_fixed = sum(len(set(cells)) == 1 and not flag for cells, flag in zip(columns, numeric, strict=True))
    if 2 * n_fixed >= len(numeric) or all(_THOUSANDS.fullmatch(line.strip()) for line in lines):
        return False
    padded_or_quoted = sum(bool(re.search(r'\S\s\s+\S|^\s*"|"\s*$', line)) for line in lines) > len(lines) / 2
    return padded_or_quoted or has_header or sum(numeric) >= 2


def _is_numeric(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell.lower() not in MISSING_WORDS]
    return sum(map(is_number, filled)) > len(filled) / 2


def _is_one_column(rows: Sequence[Sequence[str]], width: int) -> bool:
    """Whether a lone word on the first line names the values right below it, and is not a title."""
    below = rows[1]
    return len(below) == width and any(map(is_number, below)) and not is_number(rows[0][0])


def _tabs_only_pad(lines: Sequence[str], n_regular: int) -> bool:
    """Whether tabs alone would leave rows uneven, or leave several aligned numbers in one cell."""
    counts = (Counter(line.count("\t") for line in each) for each in (lines, map(str.rstrip, lines)))
    uneven = all(count.most_common(1)[0][1] < n_regular for count in counts)
    return uneven or all(re.search(r"(^|\t) *[-+.\d]+  +[-+.\d]+(\s|$)", line) for line in lines)
