"""CSV, TSV and columns aligned with spaces, read as text in blocks of whole records.

Arrow parses each block. One that it refuses goes through the csv module, which knows the line of every
record. Arrow's streaming reader would not do: it reports no lines, and lets a stray quote swallow rows.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from twisard.io.header import HEAD_ROWS, MAX_TITLE_ROWS, find_layout, is_number, is_sentence
from twisard.io.parts import Chunk, ReadOptions
from twisard.io.sources import MAX_RECORD_BYTES, Source, count_lines
from twisard.limits import MAX_COLUMNS, check_limit
from twisard.parameters import option_name
from twisard.table.cells import MISSING_WORDS, as_mask
from twisard.table.names import fold

BLOCK_BYTES = 2**22
"""The size of a block: large enough that the work done once per column and block is negligible."""
_COLUMNS_PER_BLOCK = 2**11
"""A chunk takes one more block per this many columns, so that it still has hundreds of rows."""

_DELIMITERS = ("\t", ";", "|", ",")
"""The candidate delimiters. A tie goes to the first, which is the least likely to be part of a value."""
_DELIMITER_ROWS = 50
"""Rows used to detect the delimiter: enough to outnumber any title lines above the table."""
_MIN_DELIMITED_SHARE = 0.2
"""A delimiter must split more than this share of the rows into the same number of fields."""
_MIN_HEAD_LINES = 20
"""Lines to read before looking for the header, even if they are so long that a block holds few."""
_MAX_NUL_SHARE = 0.05
"""Text may hold a stray NUL, but binary files and UTF-16 with no byte order mark exceed this share."""
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
"""The characters that ``str.strip`` removes. The last of them is U+3000."""

_FIELD = r'"(?:[^"\r\n]|"")*"[^ \t\r\n]*|[^ \t\r\n]+'
"""One field of a space-aligned line: a quoted string, or a run of characters other than white space."""
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?")
"""A single number with spaces between its thousands, such as 1 234 567."""
_MIN_ALIGNED_SHARE = 0.9
"""The share of space-aligned rows that must have the same number of fields.

It is below 1 so that a table with a ragged row is still recognised, and the error can name that row's line.
"""

_SEPARATING = re.compile(r"\S *[\t|]|[\t|] *\S|;\S|(?<!\d),\S|,(?!\d{3}\b)\S")
"""A delimiter as no sentence has it: a tab, a bar, or a mark with no space after it, outside a number."""
_MIN_REGULAR_ROWS = 10
"""This many rows with equally many commas and a column of short terms are a table. Sentences would differ."""

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


class Text:
    """A text file whose head can be looked at before it is read, even from a pipe."""

    def __init__(self, source: Source) -> None:
        self.source = source
        blocks, self.head = source.blocks(BLOCK_BYTES), b""
        for _, block in blocks:
            self.head += block
            if count_lines(self.head) > _MIN_HEAD_LINES or len(self.head) > MAX_RECORD_BYTES:
                break
        if self.head.count(b"\0") > _MAX_NUL_SHARE * len(self.head):
            raise source.not_a_table()
        self._unread: Iterator[tuple[int, bytes]] | None = chain([(1, self.head)], blocks)

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """The whole text, as `Source.blocks` gives it."""
        blocks, self._unread = self._unread or self.source.blocks(BLOCK_BYTES), None
        return blocks

    def make_rereadable(self) -> None:
        """Let `blocks` be called many times, even for a pipe that was to be read once."""
        if self._unread is not None and self.source.keep(block for _, block in self._unread):
            self._unread = None

    @property
    def notes(self) -> list[str]:
        """A note on the encoding, if what has been read so far is not UTF-8."""
        name, found = self.source.name, self.source.found
        note = f"Reading {name} in the encoding {found}; name another with {option_name('encoding')}."
        return [note] * (found is not None)


class DelimitedPart:
    """A text file of delimited fields. The delimiter " " stands for any run of spaces and tabs."""

    def __init__(self, text: Text, options: ReadOptions, expected: Collection[str]) -> None:
        self._text, self._source = text, text.source
        source, head = text.source, text.head

        declared = re.match(rb'"?sep=(.)"?[\r\n]', head)  # Excel's way to name the delimiter
        given = options.delimiter or (declared and declared[1].decode())
        self.delimiter = given or _find_delimiter(head, expected)
        self._separator = "\t" if self.delimiter == " " else self.delimiter
        records = list(islice(_records(self._normalized(head), self._separator), bool(declared), HEAD_ROWS))
        if not records:
            raise ValueError(f"{source.name} is empty")
        try:
            layout = find_layout([fields for *_, fields in records], options, expected)
        except ValueError as error:
            raise ValueError(f"{source.name}: {error}") from None
        self.names, self.has_header, self._positions = layout.names, layout.has_header, layout.positions
        first, last, _ = records[layout.n_title_rows]
        self._first_line = 1 + (last if self.has_header else first)
        self._n_fields = len(records[min(layout.n_title_rows + 1, len(records) - 1)][2])
        self._notes = [f"{source.name}: the table starts on line {first + 1}."] if layout.n_title_rows else []
        if layout.has_row_names:
            self._notes.append(
                f"{source.name}: the header is one name short, so the first column names the rows."
            )

    @property
    def notes(self) -> list[str]:
        """Notes for the user on how the file has been read so far."""
        return self._notes + self._text.notes

    def _normalized(self, text: bytes) -> bytes:
        """The text with space-aligned columns converted to tabs. Any other text is unchanged."""
        return _to_tabs(text) if self.delimiter == " " else text

    def chunks(self) -> Iterator[Chunk]:
        blocks = ((line, self._normalized(block)) for line, block in self._text.blocks())
        line, rest = 1, b""  # rest: the start of a record whose quoted cell goes on in the next block
        while joined := list(islice(blocks, 1 + len(self.names) // _COLUMNS_PER_BLOCK)):
            line, text = joined[0][0] - count_lines(rest), b"".join([rest, *(block for _, block in joined)])
            if line < self._first_line:
                line, text = self._first_line, b"".join(text.splitlines(True)[self._first_line - line :])
            rest = _after_whole_records(text, self._separator)
            text = text[: len(text) - len(rest)]
            cells = self._parse_with_arrow(text) or self._parse_with_csv(text, line)
            yield Chunk(cells, partial(self._where, text, line), self._source.share_read)
            if len(rest) > MAX_RECORD_BYTES:
                break
        if rest:
            line += count_lines(text)
            raise ValueError(f"{self._source.name}, line {line}: a quote opens here and is never closed")

    def _where(self, text: bytes, line: int, row: int) -> str:
        start, *_ = next(islice(_records(text, self._separator), row, None))
        return f"{self._source.name}, line {line + start}"

    def _parse_with_arrow(self, text: bytes) -> pa.Table | None:
        """Parse quickly, or return None if rows are ragged or Arrow would differ from the csv module."""
        # Arrow does not skip a space before a quote, and does skip a byte order mark.
        starts = (f'{before} "'.encode() for before in (self._separator, "\n", "\r", " "))
        spaced = b'"' in text and b' "' in text and any(start in text for start in starts)
        if spaced or text.startswith((b' "', codecs.BOM_UTF8)) or self._n_fields <= self._positions[-1]:
            return None
        types = dict.fromkeys(map(str, range(self._n_fields)), pa.large_string())
        try:
            cells = pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(column_names=[*types], use_threads=False, block_size=len(text) + 1),
                pyarrow.csv.ParseOptions(delimiter=self._separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        nameless = set(range(self._n_fields)).difference(self._positions)
        if not all(_is_blank(cells.column(index)).all() for index in nameless):
            return None
        cells = cells.select(self._positions).rename_columns(self.names)
        blank: np.ndarray = np.ones(len(cells), dtype=bool)
        for column in cells.itercolumns():
            blank &= _is_blank(column)
            if not blank.any():
                return cells
        return cells.filter(~blank)

    def _parse_with_csv(self, text: bytes, line: int) -> pa.Table:
        rows, needed, used = [], self._positions[-1] + 1, set(self._positions)
        for start, _, fields in _records(text, self._separator):
            nameless = (field.strip() for index, field in enumerate(fields) if index not in used)
            if len(fields) < needed or (len(fields) > len(used) and any(nameless)):
                problem = self._describe_ragged(len(fields), needed)
                raise ValueError(f"{self._source.name}, line {line + start}, {problem}")
            rows.append(fields)
        columns = [pa.array([row[index] for row in rows], pa.large_string()) for index in self._positions]
        return pa.table(columns, names=self.names)

    def _describe_ragged(self, found: int, needed: int) -> str:
        counts = f"the row has {found} field{'s' * (found != 1)} where the table has {needed}"
        if found < needed:
            return f"column {self.names[sum(index < found for index in self._positions)]!r}: {counts}"
        if found > needed:
            return f"column {needed + 1} (after {self.names[-1]!r}): {counts}"
        return "has a value in a column with no name"


def first_lines(head: bytes) -> list[str]:
    """The first lines that are not blank, without the spaces around them."""
    lines = (line[0].decode().strip() for line in re.finditer(rb"[^\r\n]+", head))
    return list(islice(filter(None, lines), HEAD_ROWS))


def is_table(head: bytes, expected: Collection[str], wants_text: bool) -> bool:
    """Whether a text has fields or numbers, and is not just sentences with their punctuation.

    If the caller ``wants_text`` alone, it takes more to show that.
    """
    lines, wanted = first_lines(head), set(map(fold, expected))
    if any(map(is_number, wanted)) or sum(any(map(str.isalpha, line)) for line in lines) <= len(lines) / 2:
        return bool(lines) and (not wants_text or len(lines) > 1)
    mark = _find_delimiter(head, expected)
    records = list(
        islice(_records(_to_tabs(head) if mark == " " else head, mark.replace(" ", "\t")), HEAD_ROWS)
    )
    rows = [fields for *_, fields in records]
    width, n_regular = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    is_named = any(len(row) > 1 and wanted.intersection(map(fold, row)) for row in rows[:MAX_TITLE_ROWS])
    if mark == " ":  # A word of a sentence may be a column's name.
        return not wants_text or (is_named and bool(re.search(r"\S\s\s+\S|\"", lines[0])))
    if is_named or (wants_text and len(rows) < 2):
        return is_named
    physical = head.splitlines()
    texts = (b" ".join(physical[first:end]).decode().strip() for first, end, row in records if len(row) > 1)
    if sum(bool(_SEPARATING.search(text)) for text in texts) > len(rows) / 2:
        return True
    if width < 2 or n_regular < _MIN_ALIGNED_SHARE * len(rows):
        return False
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    has_terms = any(not any(map(is_sentence, cells)) for cells in columns)
    return any(map(_is_numeric, columns)) or (has_terms and n_regular >= _MIN_REGULAR_ROWS and not wants_text)


def is_one_field(head: bytes) -> bool:
    """Whether each record is one CSV field: in quotes from end to end, or free of commas."""
    field = rb'"(?:[^"]|"")*+"|(?!")[^,\r\n]*+'
    cut_short = rb'(?:"(?:[^"]|"")*+)?' * (len(head) >= BLOCK_BYTES)
    return bool(re.fullmatch(rb"(?:(?:%b)(?:[\r\n]|\Z))*+%b" % (field, cut_short), head))


def _records(text: bytes, delimiter: str) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the first line (from 0), the end line (exclusive) and the fields of each non-blank record."""
    lines = io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 0
    try:
        for fields in reader:
            if any(field.strip() for field in fields):
                yield start, reader.line_num, fields
            start = reader.line_num
    except csv.Error as error:
        raise ValueError(f"the text cannot be read as a table: {error}") from None


def _find_delimiter(head: bytes, expected: Collection[str]) -> str:
    """The delimiter that splits the most records into the same number of fields."""
    first_line = re.split(rb"[\r\n]", head, maxsplit=1)[0]
    n_fields = 1 + max(first_line.count(mark.encode()) for mark in _DELIMITERS)
    if n_fields > 2 * MAX_COLUMNS:  # Refuse before splitting. The margin allows for delimiters in names.
        check_limit("the number of columns", n_fields, MAX_COLUMNS)
    shares = {}
    for mark in _DELIMITERS:
        if mark.encode() in head:
            lengths = [len(fields) for *_, fields in islice(_records(head, mark), _DELIMITER_ROWS)]
            counts = Counter(length for length in lengths if length > 1)
            shares[mark] = max(counts.values(), default=0) / max(len(lengths), 1)
    best = max(shares, key=shares.__getitem__, default=",")
    found = best if shares.get(best, 0) > _MIN_DELIMITED_SHARE else None
    return " " if _is_aligned(head, found, expected) else found or ","


def _after_whole_records(text: bytes, delimiter: str) -> bytes:
    """The text from the first record with an unclosed quote on.

    A cell that spans lines must end at its closing quote, or two stray quotes would swallow the rows between
    them. Arrow has no such check, and the csv module's strict mode also refuses cells such as ``"A" grade``.
    """
    if b'"' not in text:
        return b""
    mark = rf"\x{ord(delimiter):02x}"
    unquoted = rf'[^"\r\n{mark}][^\r\n{mark}]*'
    quoted = rf' ?"([^"]|"")*" *| ?"([^"\r\n]|"")*"{unquoted}'
    cell = rf'{quoted}|[^ "\r\n{mark}][^\r\n{mark}]*| ({unquoted})?|'
    records = rf"^(({cell})({mark}({cell}))*([\r\n]|$))*"
    return pc.replace_substring_regex(pa.scalar(text, pa.large_binary()), records, "").as_py()


def _is_blank(column: pa.ChunkedArray) -> np.ndarray:
    return as_mask(pc.equal(pc.utf8_trim(column, _SPACES), ""))


def _to_tabs(text: bytes) -> bytes:
    """The same lines, with one tab between fields and nothing around them."""
    cells = pa.scalar(text, pa.large_binary())
    tabbed = pc.replace_substring_regex(cells, rf"[ \t]*({_FIELD})[ \t]*", "\\1\t").as_py()
    return tabbed.replace(b"\t\n", b"\n").replace(b"\t\r", b"\r").removesuffix(b"\t")


def _is_aligned(head: bytes, delimiter: str | None, expected: Collection[str]) -> bool:
    """Whether runs of spaces and tabs separate the columns.

    ``delimiter`` is the single character that also splits the rows evenly, or None if there is none.
    """
    if delimiter not in (None, "\t", ",") or not (b" " in head or b"\t\t" in head):
        return False
    raw = re.split(rb"\r\n?|\n", head, maxsplit=HEAD_ROWS)[:HEAD_ROWS]
    lines = [line for line in map(bytes.decode, raw) if line.strip()]
    if not lines or (delimiter == "," and " " not in lines[-1].strip()):
        return False
    rows = [re.findall(_FIELD, line) for line in lines]
    start = len(rows) // 2  # the later rows are data, whatever titles there are
    width, n_regular = Counter(map(len, rows[start:])).most_common(1)[0]
    if width < 2 or n_regular < _MIN_ALIGNED_SHARE * len(rows[start:]):
        return False
    body = [row for row in rows[start:] if len(row) == width]
    columns = list(zip(*body, strict=True))
    numeric = list(map(_is_numeric, columns))
    if len(rows[0]) == 1 and _is_one_column(rows, width):
        return False
    if delimiter == ",":
        with_commas = (cell for row in body for cell in row if "," in cell)
        return sum(numeric) >= 2 and all(is_number(cell) and cell[-1] != "," for cell in with_commas)
    if delimiter == "\t":
        return sum(numeric) >= 2 and _tabs_only_pad(lines[start:], n_regular)

    wanted = {fold(name) for name in expected if not is_number(name)}
    if any(fold(line.strip().strip('"')) in wanted for line in lines):
        return False
    if any(fold(cell.strip('"')) in wanted for row in rows if width - 1 <= len(row) <= width for cell in row):
        return True
    return _words_form_table(lines[start:], [row for row in rows if len(row) == width], numeric)


def _words_form_table(lines: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> bool:
    """Whether lines with equally many words are a table, when no delimiter or column name shows it."""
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
    """Whether a single word on the first line is the header of a one-column table, and not a title."""
    below = rows[1]
    return len(below) == width and any(map(is_number, below)) and not is_number(rows[0][0])


def _tabs_only_pad(lines: Sequence[str], n_regular: int) -> bool:
    """Whether tabs alone would leave rows uneven, or leave several aligned numbers in one cell."""
    counts = (Counter(line.count("\t") for line in each) for each in (lines, map(str.rstrip, lines)))
    uneven = all(count.most_common(1)[0][1] < n_regular for count in counts)
    return uneven or all(re.search(r"(^|\t) *[-+.\d]+  +[-+.\d]+(\s|$)", line) for line in lines)
