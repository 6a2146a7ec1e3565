import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from tests.io.reading import read_labelled
from twisard.io.frames import Roles
from twisard.io.tables import Table


@pytest.mark.parametrize(
    ("typed", "value"), [("8,5", 8.5), ("1.234,5", 1234.5), ("8.5", 8.5), ("n/a", np.nan)]
)
def test_number_cells_keep_their_values_beside_a_typed_one(tmp_path, typed, value):
    frame = pd.DataFrame({"a": [7.414, 2.5, typed, 1200], "b": [1.125, "NA", 2.375, 3.625], "label": "x"})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    X = read_labelled(Table(tmp_path / "t.xlsx"), Roles("label")).X
    np.testing.assert_array_equal(X.T, [[7.414, 2.5, value, 1200], [1.125, np.nan, 2.375, 3.625]])


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_a_formula_with_no_result_is_refused_where_it_is_used(tmp_path, engine):
    frame = pd.DataFrame({"a": [1.5, 2.5], "label": "x", "b": [3, "=B3*2"]})
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine=engine) as book:
        frame[["a"]].to_excel(book, sheet_name="other", index=False)
        frame.to_excel(book, sheet_name="data", index=False, startrow=1, startcol=1)
    table = Table(tmp_path / "t.xlsx", expected=["label"])
    for roles in (Roles("label"), Roles("label", categorical=["b"]), Roles("b")):
        with pytest.raises(ValueError, match="column 'b': the formula in D4 has no stored result"):
            read_labelled(table, roles)
    assert read_labelled(table, Roles("label", ignore=["b"])).X["a"].tolist() == [1.5, 2.5]
    assert table.read().cells["b"].to_pylist() == [3, None]


def test_a_formula_with_a_result_is_that_result(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["label", "x", "y"])
        sheet.write("B1", "a")
        sheet.write_formula("B2", "=1-1", value=0)
        sheet.write_formula("B3", "=1+1", value=2)
    assert read_labelled(Table(tmp_path / "t.xlsx"), Roles("label")).X["a"].tolist() == [0, 2]
