import csv
import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.io.reading import read_labelled
from twisard.cli.arguments import open_table
from twisard.cli.options import Reading
from twisard.io import delimited, sources
from twisard.io.frames import Roles
from twisard.io.parts import ReadOptions
from twisard.io.tables import Table
from twisard.parameters import naming_options
from twisard.table.schema import Schema


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Blocks of a few bytes, so that their edges fall everywhere."""
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,label\n1,2,x\n3,x\n4,5,y\n", r"t.csv, line 3, column 'label': the row has 2 fields where .* 3"),
        ("a,b,label\n1,2,x\n\n3,4,5,x\n4,5,y\n", r"t.csv, line 4, column 4 \(after 'label'\): .* 4 fields"),
        ("a,b,label\n1,2,3,x\n4,5,6,y\n", "t.csv, line 2, column 4"),
        ('Title\n\na,label\n1,"x\ny"\n\n2,x\noops,y\n', "t.csv, line 8, column 'a': 'oops' is not a number"),
        ("a,label\r1,x\r2,x\roops,y", "t.csv, line 4, column 'a'"),
        ("a,label\n1,x\n2,\n", "t.csv, line 3, column 'label': the label is empty"),
        ('a,label\n1,x\n2,"y\n3,z\n', "t.csv, line 3: a quote opens here and is never closed"),
        ('a,label\n1,"x\n2,y\n3,"z\n4,y\n', "t.csv, line 2: a quote opens here"),
        ("label,a\nx,1\ny,2\nx,3\nTotal,6\n", "t.csv, line 5: 'Total' marks a row of totals"),
        ("a,label\ncm,kind\n1,x\n2,y\n", "t.csv, line 2, column 'a': 'cm' is not a number"),
        ("a,label,label\n1,2,x\n", "2 columns are named 'label'"),
        ("a,lable\n1,x\n", "no column named 'label'; did you mean 'lable'"),
        ("a,label\n", "no rows"),
        ("\n \n", "is empty"),
        ("<html><table><tr><td>label", "is not a table"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) + b"\0" * 99, "is not a table"),
        (b"\x1f\x8b\x08\0\0\0", "damaged gzip"),
        (b"PAR1\x15\x04", "damaged Parquet"),
        (b"PK\x03\x04\x14", "cannot be read as a workbook"),
        ("a," * 100_001 + "label\n", "past the limit of 100,000"),
    ],
    ids=lambda value: repr(value)[:30],
)
@pytest.mark.parametrize("small", [False, True])
def test_faults_are_named_with_their_place(read, request, small, text, message):
    if small and isinstance(text, str) and len(text) < 99 and "Total" not in text:
        request.getfixturevalue("tiny_blocks")
    with pytest.raises(ValueError, match=message):
        read(text)


@given(
    rows=st.lists(
        st.tuples(st.text('ab,;"\r\n\u00e9', max_size=5), st.text('a"\n,', max_size=4)),
        min_size=1,
        max_size=40,
    ),
    ending=st.sampled_from(["\r\n", "\n"]),
)
def test_any_cells_survive_any_block_edge(tmp_path, tiny_blocks, rows, ending):
    expected = [[str(index), *row] for index, row in enumerate(rows)]
    text = io.StringIO()
    quoting = csv.QUOTE_MINIMAL if ending == "\r\n" else csv.QUOTE_ALL
    csv.writer(text, lineterminator=ending, quoting=quoting).writerows([["n", "p", "q"], *expected])
    (tmp_path / "t.csv").write_bytes(text.getvalue().encode())
    table = Table(tmp_path / "t.csv", ReadOptions(delimiter=",", encoding="utf-8"), expected=["n"])
    for _ in range(2):
        assert [list(row.values()) for row in table.read().cells.to_pylist()] == expected


@pytest.mark.parametrize("blank", ["\x1c,", ' "",', '  "",', "\x85,\u2003", '"",""'])
def test_a_row_is_blank_or_not_whichever_parser_reads_it(read, blank):
    with pytest.raises(ValueError, match="line 6, column 'a': 'oops'"):
        read(f"a,label\n1.5,x\n{blank}\n2.5,x\n3.5,x\noops,y\n")


def test_a_quote_inside_a_cell_is_a_character(read):
    assert read('a,label\n1,5" pipe\n2,x\n3,5" pipe\n').y.tolist() == ['5" pipe', "x", '5" pipe']


def test_a_quoted_cell_may_have_a_tail_or_spaces_around_it(read):
    assert read('a,label\n1,"A" grade\n2, "x,\ny" \n').y.tolist() == ["A grade", "x,\ny"]


@pytest.mark.parametrize(
    ("cell", "problem"), [("x" * 300, "the line is too long"), ('"' + "x\n" * 300 + '"', "a quote opens")]
)
def test_a_record_past_the_limit_is_named(read, tiny_blocks, monkeypatch, cell, problem):
    monkeypatch.setattr(sources, "MAX_RECORD_BYTES", 200)
    monkeypatch.setattr(delimited, "MAX_RECORD_BYTES", 200)
    with pytest.raises(ValueError, match=f"t.csv, line 32: {problem}"):
        read("a,label\n" + "1,x\n" * 30 + f"2,{cell}\n3,x\n")


def test_a_pipe_is_read_as_it_comes(monkeypatch, tiny_blocks):
    pipe = io.BytesIO(b"a,label\n" + b"1,x\n" * 100_000)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(pipe))
    chunks = Table("-", single_pass=True).chunks()
    assert next(chunks).cells.to_pylist()[0] == {"a": "1", "label": "x"}
    assert pipe.tell() < 20_000


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_into_the_file(tmp_path, tiny_blocks, capsys, ending, encoding):
    path = tmp_path / "t.csv"
    path.write_bytes(("a,label\n" + "1,x\n" * 200 + "2,caf\u00e9\n").replace("\n", ending).encode(encoding))
    assert open_table(str(path), Reading(), ()).read().cells["label"][-1].as_py() == "caf\u00e9"
    assert capsys.readouterr().err.count("in the encoding cp1252") == (encoding == "cp1252")
    with pytest.raises(ValueError, match="line 202: this is not ascii text"):
        Table(path, ReadOptions(encoding="ascii")).read()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("size", range(32, 48, 2))
def test_a_character_cut_by_the_read_buffer_does_not_change_the_encoding(read, monkeypatch, encoding, size):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", size)
    assert set(read(("a,label\n" + "1,\u732b\u00e9\n" * 20).encode(encoding)).y) == {"\u732b\u00e9"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_note_says_how_text_other_than_utf8_was_read(tmp_path, encoding):
    path = tmp_path / "t.csv"
    path.write_bytes("a,label\n1,caf\u00e9".encode(encoding))
    table = Table(path)
    assert table.read().cells.to_pylist() == [{"a": "1", "label": "caf\u00e9"}]
    note = f"Reading {path} in the encoding {encoding}; name another with encoding."
    assert table.notes == ([] if encoding.startswith("utf-8") else [note])
    assert Table(path, ReadOptions(encoding=encoding)).notes == []


def test_each_part_has_its_own_encoding_and_folder_names_stay_as_typed(tmp_path):
    for folder, encoding in [("_lot=007", "utf-8"), ("_lot=07", "cp1252"), ("_temporary", "utf-8")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "part.csv").write_bytes("a,label\n1,caf\u00e9\n".encode(encoding))
    table = Table(tmp_path)
    assert table.read().cells.to_pydict() == {
        "a": ["1"] * 2,
        "label": ["caf\u00e9"] * 2,
        "_lot": ["007", "07"],
    }
    assert ["cp1252" in note for note in table.notes] == [True]


@pytest.mark.parametrize(
    "label",
    ["\u00e9", "\u00b5m", "\u732b", "\u041a\u043e\u0442", "\U0001f469\u200d\U0001f4bb", "\u2103 \u2116"],
)
def test_utf8_is_never_taken_for_another_encoding(read, label):
    assert read(f"a,label\n1,{label}\n2,x\n").y[0] == label


def test_other_encodings_are_named(read):
    assert read("a,label\n1,\u732b\n".encode("shift_jis"), encoding="shift_jis").y[0] == "\u732b"


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1,5", "1.234,5", "1.234", "-2"], ";", [1.5, 1234.5, 1234, -2]),
        (["1,234", "2,500"], ";", [1.234, 2.5]),
        (["1\u00a0234,5", "1,5e3", ",5"], "\t", [1234.5, 1500, 0.5]),
        (['"1,234.5"', '"1,234"', "7"], ",", [1234.5, 1234, 7]),
        (['"1,5"', '"2,25"'], ",", [1.5, 2.25]),
        (["1.5", "1.234"], ";", [1.5, 1.234]),
        (["1.234", "2.500"], ",", [1.234, 2.5]),
        (["1'234.5", "\u22122", "+3", " 4 ", "NA", "", "TRUE"], ",", [1234.5, -2, 3, 4, np.nan, np.nan, 1]),
    ],
)
def test_number_formats(read, cells, delimiter, expected):
    text = (
        "".join(f"{cell}{delimiter}label\n" for cell in ["a", *cells])
        .replace("label", "x")
        .replace("x", "label", 1)
    )
    np.testing.assert_array_equal(read(text).X["a"], expected)


@pytest.mark.parametrize(
    ("text", "decimal"), [("a;label\n1.234;x\n987;y\n", ","), ('a,label\n"1,234",x\n987,y\n', ".")]
)
def test_an_ambiguous_number_is_not_guessed(read, text, decimal):
    with pytest.raises(ValueError, match=r"line 2, column 'a': '1.234' could be .* decimal=','"):
        read(text)
    assert read(text, decimal=decimal).X["a"].tolist() == [1234, 987]


@pytest.mark.parametrize(
    ("content", "options", "parameter", "option"),
    [
        ("a;label\n1.234;x\n", {}, "with decimal=',' or decimal='.'", "with --decimal , or --decimal ."),
        (
            "400,402,404,k\n5,3,1,x\n",
            {"label": "4"},
            "header=True or header=False",
            "--header or --no-header",
        ),
        ("a,label\n1,cat\n2,Cat\n", {}, "pass exact_labels=True", "pass --exact-labels"),
        (b"a,label\n1,\xe9\n", {"encoding": "utf-8"}, "the right encoding", "the right --encoding"),
        (b"\x81\x8d", {}, "name it with encoding", "name it with --encoding"),
    ],
)
def test_errors_name_parameters_in_python_and_options_in_commands(read, content, options, parameter, option):
    for on_command_line, words in [(False, parameter), (True, option)]:
        with naming_options(on_command_line), pytest.raises(ValueError, match=re.escape(words)):
            read(content, **options)


def test_other_columns_settle_an_ambiguous_one(read):
    assert read("a;b;label\n1.234;0,5;x\n").X.to_numpy().tolist() == [[1234, 0.5]]


@pytest.mark.parametrize("cells", [["1,5", "2,5", "3.5"], ["1.5", "2.5", "3,5"]])
def test_mixed_decimal_marks_are_refused(read, cells):
    with pytest.raises(ValueError, match="line 4, column 'a'"):
        read("a;label\n" + "".join(f"{cell};x\n" for cell in cells))


def test_labels_and_categories_stay_as_typed(read):
    X, y, _ = read("code,label\n007,007\n07,07\nNA,NA\n007, None \n07,1.10\n07,1.1\n")
    assert y.tolist() == ["007", "07", "NA", "None", "1.10", "1.1"]
    assert X["code"].tolist() == ["007", "07", "NA", "007", "07", "07"]


@pytest.mark.parametrize("other", ["Big Cat", "big  cat", "big cat.", "bigcat"])
def test_labels_that_nearly_agree_get_a_message(read, other):
    text = f"a,label\n1,big cat\n2,{other}\n"
    with pytest.raises(ValueError, match=f"line 3, column 'label': the labels '{other}' and 'big cat'"):
        read(text)
    assert read(text, roles={"exact_labels": True}).y.tolist() == ["big cat", other]


@pytest.mark.parametrize(
    ("text", "label", "names", "n_rows"),
    [
        ("5.1,3.5,cat\n4.9,3.0,dog\n", "3", ["column1", "column2"], 2),
        ("1,5.1,3.5\n0,4.9,3.0\n", "1", ["column2", "column3"], 2),
        ("red,tall,cat\nred,short,dog\nblue,tall,cat\n", "-1", ["column1", "column2"], 3),
        ("?,3.5,cat\n4.9,3.0,dog\n", "3", ["column1", "column2"], 2),
        ("a,b,c\n5.1,3.5,cat\n", "3", ["a", "b"], 1),
        ("colour,size,kind\nred,tall,cat\nred,short,dog\n", "3", ["colour", "size"], 2),
        ("0,1,2\n5.1,3.5,1\n4.9,3.0,0\n", "2", ["0", "1"], 2),
        ("400,402,404,kind\n5.1,3.5,1,cat\n", "kind", ["400", "402", "404"], 1),
        (",a,kind\n0,3.5,cat\n", "kind", ["", "a"], 1),
        ("Exported by,Ann\nkind,all\na,b,kind\n1,2,cat\n3,4,dog\n", "kind", ["a", "b"], 2),
        ("Size,,Animal\na,b,kind\n1,2,cat\n", "kind", ["a", "b"], 1),
    ],
)
def test_the_header_is_told_from_titles_and_data(read, text, label, names, n_rows):
    X = read(text, label).X
    assert (X.columns.tolist(), len(X)) == (names, n_rows)


def test_names_that_are_numbers_are_recognised_when_a_model_looks_for_them(tmp_path):
    (tmp_path / "t.csv").write_text("400,402,404\n5.1,3.5,1\n")
    assert Table(tmp_path / "t.csv", expected=["400", "402", "404"]).names == ("400", "402", "404")


def test_an_impossible_date_matters_only_in_a_column_that_is_kept(read):
    text = "day,a,label\n2024-01-31,1,x\nNA,2,x\n0000-00-00,3,y\n"
    with pytest.warns(UserWarning, match=r"'day' \(timestamp\)"):
        Schema.infer(read(text).X)
    with pytest.raises(ValueError, match="line 4, column 'day': '0000-00-00' is not a time"):
        read(text, roles={"keep": ["day"]})


def test_a_first_row_that_could_be_either(read):
    text = "400,402,404,kind\n5.1,3.5,1,cat\n"
    with pytest.raises(ValueError, match="header=True or header=False"):
        read(text, "4")
    assert (len(read(text, "4", header=True).X), len(read(text, "4", header=False).X)) == (1, 2)


def test_the_sheet_with_the_label_is_chosen_and_its_rows_are_named(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for line, row in enumerate([["a", "label"], [1, "007"], [2.5, 7], ["oops", 7]], start=3):
        for column, value in enumerate(row, start=2):
            sheet.cell(line, column, value)
    book.save(tmp_path / "t.xlsx")
    table = Table(tmp_path / "t.xlsx", expected=["label"])
    assert table.notes[0].endswith("sheet 'Data'; choose another with sheet.")
    with naming_options():
        assert Table(tmp_path / "t.xlsx").notes[0].endswith("choose another with --sheet.")
    with pytest.raises(ValueError, match="sheet 'Data', row 6, column 'a': 'oops'"):
        read_labelled(table, Roles("label"))
    assert read_labelled(table, Roles("label", categorical=["a"])).y.tolist() == ["007", "7", "7"]
    with pytest.raises(ValueError, match="no sheet named 'x'; the sheets are 'Sheet', 'Data'"):
        Table(tmp_path / "t.xlsx", ReadOptions(sheet="x"))


def test_merged_cells_and_error_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in [["a", "b", "label"], [1, 1, "cat"], ["#N/A", 2, None], [3, "#DIV/0!", "dog"]]:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(tmp_path / "t.xlsx")
    X, y, _ = read_labelled(Table(tmp_path / "t.xlsx"), Roles("label", ignore=["b"]))
    assert (X["a"].isna().tolist(), y.tolist()) == ([False, True, False], ["cat", "cat", "dog"])
    with pytest.raises(ValueError, match="row 4, column 'b': '#DIV/0!' is not a number"):
        read_labelled(Table(tmp_path / "t.xlsx"), Roles("label"))


@pytest.mark.parametrize("cells", [[["a"], ["b"]], [b"\xff", b"a"]])
def test_a_parquet_column_of_word_lists_or_bytes_is_named(tmp_path, cells):
    pd.DataFrame({"blob": cells, "a": 0.5, "label": "x"}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match=r"column 'blob'.*see ignore"):
        read_labelled(Table(tmp_path / "t.parquet"), Roles("label"))


def test_parts_may_differ_in_order_and_type_but_not_in_columns(tmp_path):
    pd.DataFrame({"a": [1], "label": [7]}).to_parquet(tmp_path / "part-2.parquet")
    (tmp_path / "part-10.csv").write_text("label,a\n7,2.5\n")
    (tmp_path / "_SUCCESS").touch()
    X, y, _ = read_labelled(Table(tmp_path), Roles("label"))
    assert (X["a"].tolist(), y.tolist()) == ([1, 2.5], ["7", "7"])
    (tmp_path / "part-11.csv").write_text("label,b\n7,2.5\n")
    with pytest.raises(ValueError, match=r"part-11.csv does not match .* no column named 'a'"):
        Table(tmp_path).read()


@pytest.mark.parametrize("header", ["", "intent\tmessage\n", "intent\tWhat can we do for you?\n"])
def test_a_first_sentence_is_not_taken_for_a_header(header, tmp_path):
    rows = "".join(f"{'ab'[n % 2]}\tWhere is my parcel number {n}?\n" for n in range(12))
    (tmp_path / "t.tsv").write_text(header + rows)
    assert len(Table(tmp_path / "t.tsv").read()) == 12
