"""Write a table in chunks, as CSV, TSV, xlsx or Parquet."""

import datetime
import gzip
import math
import re
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from twisard.io.formulas import guard
from twisard.io.parts import as_text
from twisard.io.sources import STANDARD_STREAM
from twisard.storage.atomic import atomic_write
from twisard.table.cells import cast_numbers, cell_text, is_text, parse_numbers
from twisard.table.names import fold, number_repeats

SHEET_ROWS, SHEET_COLUMNS, SHEET_CELL_LENGTH = 1_048_576, 16_384, 32_767  # Excel's limits
_SHEET_DIGITS = 15
"""Excel rounds an integer with more digits, so such an integer is written as text."""
_FIRST_SHEET_DAY = datetime.date(1900, 3, 1)
"""Earlier dates are written as text: Excel starts at 1900, and wrongly makes it a leap year."""

_FORMATS = {"tsv": (".tsv", ".tab"), "xlsx": (".xlsx",), "parquet": (".parquet", ".parq", ".pq")}
_UNSUPPORTED = re.compile(r"\.(xlsm?|ods|jsonl?|feather|arrow|html|zip|bz2|xz|zst)")
_GZIP_LEVEL = 3
"""Higher compression levels take several times as long and save little."""
_DATE_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def output_format(path: str | Path | None) -> str:
    """The format that a file's name asks for: csv, tsv, xlsx or parquet."""
    name = str(path or "").lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    chosen = next((kind for kind, suffixes in _FORMATS.items() if suffix in suffixes), "csv")
    if _UNSUPPORTED.fullmatch(suffix) or (name.endswith(".gz") and chosen in ("xlsx", "parquet")):
        raise ValueError(f"cannot write {path}: name a .csv, .tsv, .csv.gz, .tsv.gz, .xlsx or .parquet file")
    return chosen


def add_columns(cells: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """Append columns under names that replace none of the table's own. NaN and None are written as empty."""
    for name, values in columns.items():
        array = values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
        cells = cells.append_column(_free_name(name, cells.column_names), array)
    return cells


def write_table(path: str | Path | None, chunks: Iterable[pa.Table], numbers: Collection[int] = ()) -> None:
    """Write chunks to ``path`` atomically, or as CSV to standard output if it is None or "-".

    Parameters
    ----------
    chunks : iterable of pyarrow.Table
        At least one, which may have no rows.
    numbers : collection of int
        Positions of text columns that hold numbers, which xlsx and Parquet store as numbers.
    """
    chosen = output_format(path)
    if path is None or str(path) == STANDARD_STREAM:
        sys.stdout.flush()
        _write_delimited(sys.stdout.buffer, chunks, numbers, ",", terminal=sys.stdout.isatty())
        sys.stdout.buffer.flush()
        return
    with ExitStack() as stack:
        stream: Any = stack.enter_context(atomic_write(path))
        if chosen == "parquet":
            _write_parquet(stream, _with_numbers(chunks, numbers))
        elif chosen == "xlsx":
            _write_workbook(stream, _with_numbers(chunks, numbers))
        else:
            if str(path).lower().endswith(".gz"):
                stream = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, stream, mtime=0))
            _write_delimited(stream, chunks, numbers, "\t" if chosen == "tsv" else ",", terminal=False)


def _write_delimited(
    stream: IO[bytes], chunks: Iterable[pa.Table], numbers: Collection[int], delimiter: str, terminal: bool
) -> None:
    separator, nothing = pa.scalar(delimiter, pa.large_string()), pa.scalar("", pa.large_string())
    parsed = set(numbers)
    for index, cells in enumerate(chunks):
        if index == 0:
            names = _fields(pa.array(cells.column_names, pa.large_string()), delimiter, terminal)
            stream.write(f"{delimiter.join(names.to_pylist())}\n".encode())
        if len(cells):
            fields = [as_text(column.combine_chunks()) for column in cells.columns]
            for position, (text, kind) in enumerate(zip(fields, cells.schema.types, strict=True)):
                if not (pa.types.is_primitive(kind) or _is_numeric(text, position in parsed)):
                    fields[position] = _fields(text, delimiter, terminal)
            fields[-1] = pc.binary_join_element_wise(fields[-1], nothing, pa.scalar("\n", pa.large_string()))
            lines = pc.binary_join_element_wise(*fields, separator)
            # The lines lie end to end in the array's buffer, which is therefore the file's text.
            stream.write(memoryview(lines.buffers()[2])[: pc.sum(pc.binary_length(lines)).as_py()])


def _fields(text: pa.Array, delimiter: str, terminal: bool) -> pa.Array:
    """Strings as the fields of a text file: guarded against formulas, and quoted where needed."""
    coded = text.dictionary_encode()
    cells = guard(coded.dictionary)
    if terminal:
        cells = pc.replace_substring_regex(cells, r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd")
    # Semicolons and tabs are quoted too: a spreadsheet set to split on them would find a formula behind one.
    needs_quotes = pc.match_substring_regex(cells, f'["\r\n\t;{delimiter}]')
    quoted = pc.replace_substring_regex(pc.replace_substring(cells, '"', '""'), r"(?s)^(.+)$", r'"\1"')
    return pc.if_else(needs_quotes, quoted, cells).take(coded.indices)


def _is_numeric(text: pa.Array, parsed: bool) -> bool:
    """Whether all cells are numbers, which need no quoting or guarding.

    If the column is known to have been ``parsed`` as numbers, a check of its characters is enough.
    """
    if parsed and not bytes(text.buffers()[2] or b"").translate(None, b"0123456789.eE+-"):
        return True
    values = cast_numbers(text)
    return values is not None and not np.isinf(values).any()  # a spreadsheet would run -inf


def _with_numbers(chunks: Iterable[pa.Table], positions: Collection[int]) -> Iterator[pa.Table]:
    """Turn the given text columns into numbers, except those that spell out true and false."""
    chosen = None
    for cells in chunks:
        columns = [column.combine_chunks() for column in cells.columns]
        if chosen is None:
            texts = [position for position in positions if is_text(columns[position])]
            truth = r"(?i)true|false"
            chosen = [at for at in texts if not pc.any(pc.match_substring_regex(columns[at], truth)).as_py()]
        for position in chosen:
            columns[position] = pa.array(parse_numbers(as_text(columns[position]))[0], from_pandas=True)
        yield pa.table(columns, names=cells.column_names)


def _write_parquet(stream: IO[bytes], chunks: Iterator[pa.Table]) -> None:
    # Other programs cannot read a Parquet file in which a name repeats.
    chunks = (cells.rename_columns(number_repeats(cells.column_names)) for cells in chunks)
    first = next(chunks)
    with pyarrow.parquet.ParquetWriter(stream, first.schema) as writer:
        for cells in chain([first], chunks):
            try:
                writer.write_table(cells.cast(first.schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise ValueError(
                    f"a column changes type between parts ({error}); write CSV instead"
                ) from None


def _write_workbook(stream: IO[bytes], chunks: Iterator[pa.Table]) -> None:
    import xlsxwriter

    with tempfile.TemporaryDirectory(prefix="twisard-") as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        try:
            with xlsxwriter.Workbook(Path(scratch, "table.xlsx"), options) as workbook:
                _write_sheet(workbook, chunks)
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
        stream.write(Path(scratch, "table.xlsx").read_bytes())


def _write_sheet(workbook: Any, chunks: Iterator[pa.Table]) -> None:
    sheet, line = workbook.add_worksheet(), 0
    sheet.freeze_panes(1, 0)
    formats = {kind: workbook.add_format({"num_format": code}) for kind, code in _DATE_FORMATS.items()}
    for cells in chunks:
        if max(line, 1) + len(cells) > SHEET_ROWS or cells.num_columns > SHEET_COLUMNS:
            limits = f"{SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns"
            raise ValueError(f"a sheet holds at most {limits}; write CSV or Parquet instead")
        rows = zip(*map(_sheet_values, cells.columns), strict=True)
        for row in chain([] if line else [cells.column_names], rows):
            for position, value in enumerate(row):
                _write_cell(sheet, line, position, value, formats)
            line += 1


def _sheet_values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_float32(column.type):  # Go through text, or 0.1 would become 0.1000000014901161
        column = column.cast(pa.string()).cast(pa.float64())
    return column.to_pylist()


def _write_cell(sheet: Any, line: int, position: int, value: Any, formats: Mapping[Any, Any]) -> None:
    """Write one cell by its type. Text goes through ``write_string``, so it is never a formula or link."""
    if value is None or value == "" or value != value:
        return
    if line and isinstance(value, str) and re.fullmatch(r"-?(0|[1-9][0-9]{0,8})(\.[0-9]{0,5}[1-9])?", value):
        value = float(value) if cell_text(float(value)) == value else value  # only if it reads back the same
    if getattr(value, "tzinfo", None) is not None:
        value = value.isoformat(" ")  # a sheet's dates have no time zone, and would mean another moment
    if isinstance(value, datetime.date) and value.toordinal() < _FIRST_SHEET_DAY.toordinal():
        value = str(value)
    dated = next((code for kind, code in formats.items() if isinstance(value, kind)), None)
    is_float = isinstance(value, float)
    if isinstance(value, bool):
        sheet.write_boolean(line, position, value)
    elif isinstance(value, int | float) and abs(value) < (math.inf if is_float else 10**_SHEET_DIGITS):
        sheet.write_number(line, position, value)
    elif dated is not None:
        sheet.write_datetime(line, position, value, dated)
    elif len(str(value)) > SHEET_CELL_LENGTH:
        raise ValueError(
            f"row {line + 1} has a cell of over {SHEET_CELL_LENGTH:,} characters; write CSV instead"
        )
    else:
        sheet.write_string(line, position, str(value))


def _free_name(name: str, taken: Iterable[str]) -> str:
    """``name``, or ``name_2``, ``name_3``, ... if an input column has that name in any letter case."""
    folded = set(map(fold, taken))
    candidates = chain([name], (f"{name}_{number}" for number in range(2, len(folded) + 3)))
    return next(candidate for candidate in candidates if fold(candidate) not in folded)
