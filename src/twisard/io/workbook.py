"""Read one sheet of a spreadsheet workbook, and detect formulas that have no stored result."""

import datetime
import io
import posixpath
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from twisard.io.header import HEAD_ROWS, MAX_TITLE_ROWS, Layout, find_layout
from twisard.io.parts import Chunk, ReadOptions
from twisard.io.sources import Source
from twisard.parameters import option_name
from twisard.table.cells import cell_text, is_text
from twisard.table.names import fold, list_names

_WORKBOOK = "xl/workbook.xml"
_FORMULA_TAG = re.compile(rb"<(\w+:)?f[\s>/]")

_MAX_SHEET_CELLS = 2**27
"""The largest sheet. A sheet is read whole, and one distant cell can make it span billions of cells."""


class WorkbookPart:
    """The sheet that is asked for, or else the first visible one that has the most expected columns."""

    delimiter = None

    def __init__(self, source: Source, options: ReadOptions, expected: Collection[str]) -> None:
        try:
            with source.path.open("rb") as stream:
                sheets = _sheets(CalamineWorkbook.from_filelike(stream), options.sheet)
            wanted = set(map(fold, expected))
            sheet = max(sheets, key=lambda sheet: len(wanted & _first_cells(sheet)))
            formulas = _find_uncalculated(source.path, sheet.name)
            rows = enumerate(_rows(sheet, formulas), start=sheet.start[0] + 1)
            filled = [(line, row) for line, row in rows if any(str(cell).strip() for cell in row)]
            if not filled:
                raise ValueError(_no_result(*formulas[0]) if formulas else "the sheet is empty")
            head = [[cell_text(cell) for cell in row] for _, row in filled[:HEAD_ROWS]]
            layout = find_layout(head, options, expected)
        except (CalamineError, BadZipFile, ParseError) as error:
            raise ValueError(f"{source.name} cannot be read as a workbook ({error})") from None
        except ValueError as error:
            raise ValueError(f"{source.name}: {error}") from None

        self.names, self.has_header = layout.names, layout.has_header
        place = f"{source.name}, sheet {sheet.name!r}"
        self.notes = (
            [f"Reading {place}; choose another with {option_name('sheet')}."] if len(sheets) > 1 else []
        )
        if layout.n_title_rows:
            self.notes.append(f"{source.name}: the table starts on row {filled[layout.n_title_rows][0]}.")
        body = filled[layout.n_title_rows + layout.has_header :]
        lines = [line for line, _ in body]
        for index in set(range(len(head[0]))).difference(layout.positions):
            for line, row in body:
                if str(row[index]).strip():
                    raise ValueError(f"{place}, row {line}, has a value in a column with no name")
        columns = [_to_array([row[index] for _, row in body]) for index in layout.positions]
        cells = pa.table(columns, names=self.names)
        typed = {
            position: np.array([type(row[index]) in (int, float) for _, row in body], bool)
            for position, index in enumerate(layout.positions)
            if is_text(columns[position])
        }
        corner = filled[layout.n_title_rows][0] - 1, sheet.start[1]
        unusable = _unusable_columns(formulas, layout, corner, place, has_rows=bool(body))
        self._chunk = Chunk(cells, lambda row: f"{place}, row {lines[row]}", 1.0, typed, unusable)

    def chunks(self) -> Iterator[Chunk]:
        yield self._chunk


def _sheets(workbook: CalamineWorkbook, chosen: str | None) -> list[Any]:
    if chosen is None:
        names = [
            sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
        ]
    else:
        names = [name for name in workbook.sheet_names if fold(name) == fold(chosen)]
        if not names:
            raise ValueError(f"no sheet named {chosen!r}; the sheets are {list_names(workbook.sheet_names)}")
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise ValueError("the workbook is empty")
    if any(sheet.height * sheet.width > _MAX_SHEET_CELLS for sheet in sheets):
        raise ValueError(f"a sheet spans more than the limit of {_MAX_SHEET_CELLS:,} cells")
    return sheets


def _first_cells(sheet: Any) -> set[str]:
    """The folded text of the cells in the rows where the header could be."""
    return {fold(str(cell)) for row in sheet.to_python(nrows=MAX_TITLE_ROWS) for cell in row}


def _rows(sheet: Any, uncalculated: Collection[tuple[int, int]]) -> list[list[Any]]:
    """The cells as the user sees them: an error as text, and a cell merged downwards in each row."""
    rows = sheet.to_python(preserve_errors=True)
    rows = [[cell.value if isinstance(cell, CellError) else cell for cell in row] for row in rows]
    top, left = sheet.start
    for line, column in uncalculated:  # A stored 0 is only a placeholder here.
        if 0 <= line - top < len(rows) and 0 <= column - left < sheet.width:
            rows[line - top][column - left] = ""
    with suppress(MergedCellsNotSupported):
        for (first, column), (last, _) in sheet.merged_cell_ranges:
            if 0 <= first - top < len(rows) and 0 <= column - left < sheet.width:
                for row in rows[first - top + 1 : last - top + 1]:
                    row[column - left] = rows[first - top][column - left]
    return rows


def _to_array(cells: Sequence[Any]) -> pa.Array:
    """A column keeps its type if all its cells share one, so that it is written out as it came in."""
    values = [None if cell == "" else cell for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types and types <= {int, float}:
        whole = all(value is None or (value % 1 == 0 and abs(value) < 2**53) for value in values)
        return pa.array(values, pa.float64()).cast(pa.int64() if whole else pa.float64())
    if types == {datetime.date, datetime.datetime}:  # midnight is read as a bare date
        return pa.array([value and datetime.datetime.fromisoformat(value.isoformat()) for value in values])
    if len(types) == 1 and str not in types:
        return pa.array(values)
    return pa.array([cell_text(cell) for cell in cells], pa.large_string())


def _find_uncalculated(path: Path, sheet: str) -> list[tuple[int, int]]:
    """The row and column, from 0, of each formula that has no stored result.

    Only xlsx files are searched. The other formats are written by spreadsheet programs, which store results.
    """
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        if _WORKBOOK not in archive.namelist():
            return []
        workbook = ElementTree.fromstring(archive.read(_WORKBOOK))
        content = archive.read(_sheet_member(archive, workbook, sheet))
    if not _FORMULA_TAG.search(content):
        return []
    # XlsxWriter stores 0 where it is given no result, and asks for the workbook to be calculated on opening.
    stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in workbook.iterfind("{*}calcPr"))
    missing, zeros, calculated = [], [], set()
    for row, column, result in _formulas(content):
        if result is None:
            missing.append((row, column))
        elif stale and result == "0":
            zeros.append((row, column))
        else:
            calculated.add(column)
    return sorted(missing + [(row, column) for row, column in zeros if column not in calculated])


def _sheet_member(archive: zipfile.ZipFile, workbook: ElementTree.Element, name: str) -> str:
    """The archive's file that holds the sheet."""
    sheet = next(each for each in workbook.iterfind("{*}sheets/{*}sheet") if each.get("name") == name)
    key = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    wanted = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/").lower()
    return next(member for member in archive.namelist() if member.replace("\\", "/").lower() == wanted)


def _formulas(content: bytes) -> Iterator[tuple[int, int, str | None]]:
    """Yield each formula's row, column and stored result. With no address, a row or cell is the next one."""
    from xlsxwriter.utility import xl_cell_to_rowcol

    row = -1
    for _, element in ElementTree.iterparse(io.BytesIO(content)):
        if element.tag.rpartition("}")[2] != "row":
            continue
        row, column = int(element.get("r", row + 2)) - 1, -1
        for cell in element:
            column = xl_cell_to_rowcol(cell.attrib["r"])[1] if "r" in cell.attrib else column + 1
            if cell.find("{*}f") is not None:
                result, is_text = cell.findtext("{*}v"), cell.get("t") in ("str", "inlineStr")
                yield row, column, result or ("" if is_text else None)
        element.clear()


def _unusable_columns(
    formulas: Sequence[tuple[int, int]], layout: Layout, corner: tuple[int, int], place: str, has_rows: bool
) -> dict[int, str]:
    """The error for each column that has a formula with no result. ``corner`` is the table's first cell."""
    top, left = corner
    position_of = {left + index: position for position, index in enumerate(layout.positions)}
    errors: dict[int, str] = {}
    for row, column in formulas:
        position = position_of.get(column)
        # If a column's name, a whole column or every row is missing, the error cannot wait for its use.
        if (row == top and (layout.has_header or position is None)) or (row > top and not has_rows):
            raise ValueError(f"{place}: {_no_result(row, column)}")
        if row >= top and position is not None and position not in errors:
            errors[position] = f"{place}, column {layout.names[position]!r}: {_no_result(row, column)}"
    return errors


def _no_result(row: int, column: int) -> str:
    from xlsxwriter.utility import xl_rowcol_to_cell

    return (
        f"the formula in {xl_rowcol_to_cell(row, column)} has no stored result; "
        "open the workbook in a spreadsheet program, recalculate it and save it"
    )
