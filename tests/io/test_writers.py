import csv
import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.io.reading import read_labelled
from twisard.io import writers
from twisard.io.frames import Roles
from twisard.io.tables import Table
from twisard.io.writers import add_columns, write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", '=HYPERLINK("x","y")', "-inf"]
HARMLESS = ["-1.5", "+3", "-1e-5", "-1,5", "-", "007", 'a "b",\nc', "x;=1", "caf\u00e9", ""]


def read_csv(path, delimiter=","):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.mark.parametrize(("name", "delimiter"), [("o.csv", ","), ("o.TSV", "\t")])
def test_formulas_stay_text_and_all_else_is_untouched(tmp_path, name, delimiter):
    cells = FORMULAS + HARMLESS
    chunk = pa.table({"=head": cells, "n": [-0.1] * len(cells)})
    write_table(tmp_path / name, [chunk.slice(0, 3), chunk.slice(3)])
    expected = ["'" + cell for cell in FORMULAS] + HARMLESS
    assert read_csv(tmp_path / name, delimiter) == [["'=head", "n"], *([cell, "-0.1"] for cell in expected)]


def test_guarded_text_reads_back_as_it_was(tmp_path):
    write_table(tmp_path / "o.csv", [pa.table({"-dx": ["=a", "b"], "label": ["@home", "-ve"]})])
    X, y, _ = read_labelled(Table(tmp_path / "o.csv", expected=["label"]), Roles("label"))
    assert (X["-dx"].tolist(), y.tolist()) == (["=a", "b"], ["@home", "-ve"])


def test_a_workbook_holds_text_as_text_and_numbers_as_numbers(tmp_path):
    day = datetime.datetime(2024, 1, 31, 12, 30)
    texts = [*FORMULAS, "007", "1.10", "12345678901234567890", "https://example.org"]
    columns = {"text": texts, "measured": ["-1.50"] * 11, "other": ["12"] * 11, "day": [day] * 11}
    write_table(tmp_path / "o.xlsx", [pa.table(columns)], numbers=[1])
    rows = list(openpyxl.load_workbook(tmp_path / "o.xlsx").active.iter_rows(min_row=2))
    assert [[cell.value for cell in row] for row in rows] == [[text, -1.5, 12, day] for text in texts]
    assert {(row[0].data_type, row[0].hyperlink) for row in rows} == {("s", None)}


@pytest.mark.parametrize("kind", [datetime.date, datetime.datetime])
def test_dates_from_before_a_sheets_calendar_survive(tmp_path, kind):
    days = [kind(1850, 6, 1), kind(1899, 12, 31), kind(1900, 2, 28), kind(1900, 3, 1), kind(2024, 1, 31)]
    write_table(tmp_path / "o.xlsx", [pa.table({"day": days, "label": ["x"] * 5})])
    X = read_labelled(Table(tmp_path / "o.xlsx", expected=["label"]), Roles("label", keep=["day"])).X
    assert [time.toordinal() for time in X["day"]] == [day.toordinal() for day in days]


def test_parquet_types(tmp_path):
    chunk = pa.table({"code": ["007", "=1"], "size": ["1.5", "NA"], "ok": ["true", "false"]})
    write_table(tmp_path / "o.parquet", [chunk], numbers=[1, 2])
    assert pyarrow.parquet.read_table(tmp_path / "o.parquet").to_pydict() == chunk.to_pydict() | {
        "size": [1.5, None]
    }


def test_rows_past_the_end_of_a_sheet_are_refused_not_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "SHEET_ROWS", 3)
    with pytest.raises(ValueError, match="a sheet holds at most"):
        write_table(tmp_path / "o.xlsx", [pa.table({"a": [1, 2, 3]})])
    assert not list(tmp_path.iterdir())


def test_new_columns_clobber_nothing():
    cells = add_columns(pa.table({"Name": ["a"], "name_2": ["b"]}), {"name": ["c"], "group": [None]})
    assert cells.to_pylist() == [{"Name": "a", "name_2": "b", "name_3": "c", "group": None}]
