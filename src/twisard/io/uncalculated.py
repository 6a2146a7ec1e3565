"""Find the formulas of an xlsx sheet that have no stored result. Calamine reads them as empty, or as 0."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from xlsxwriter.utility import xl_cell_to_rowcol

_WORKBOOK = "xl/workbook.xml"
_FORMULA_TAG = re.compile(rb"<(\w+:)?f[\s>/]")


def find_uncalculated(path: Path, sheet: str) -> list[tuple[int, int]]:
    """The row and column, from 0, of each such formula. None in the formats that only spreadsheets write."""
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        if _WORKBOOK not in archive.namelist():
            return []
        workbook = ElementTree.fromstring(archive.read(_WORKBOOK))
        content = archive.read(_member(archive, workbook, sheet))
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


def _member(archive: zipfile.ZipFile, workbook: ElementTree.Element, name: str) -> str:
    """The archive's file that holds the sheet."""
    sheet = next(each for each in workbook.iterfind("{*}sheets/{*}sheet") if each.get("name") == name)
    key = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    wanted = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/").lower()
    return next(member for member in archive.namelist() if member.replace("\\", "/").lower() == wanted)


def _formulas(content: bytes) -> Iterator[tuple[int, int, str | None]]:
    """Each formula's row, column and stored result. A row or cell with no address follows the last."""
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
