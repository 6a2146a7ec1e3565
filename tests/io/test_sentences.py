"""A message on each line of a file, or in each file of a folder."""

import gzip

import pytest

from tests.io.reading import read_labelled
from twisard.io.frames import Roles, TrainingColumns
from twisard.io.parts import ReadOptions
from twisard.io.tables import Table

FOR_A_MODEL = {"expected": ["body"], "text_column": "body"}
SENTENCES = [
    ["Hello, where is my card?", '"Pending is what the app says', "How do I link it", 'It shows "declined"'],
    ["Hello, where is my card?", "Thanks, that is all for now", "Sorry, it came today"],
    ["I paid 1,000 euros for it", "They took 2,500 from me"],
    ["Help", "Where is the body of it; I can't see", "Total", "What does this cost me"],
    ["\u6211\u7684\u5361\u5728\u54ea\u91cc", "\u6211\u60f3\u6362\u4e00\u5f20\u5361"],
]


def cells(path, content, options=None, **hints):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Table(path, options, **hints).read().cells.to_pydict()


@pytest.mark.parametrize("lines", SENTENCES, ids=range(len(SENTENCES)))
def test_each_line_is_a_message(tmp_path, lines):
    text = "\n".join(lines)
    assert cells(tmp_path / "t.txt", text) == {"text": lines}
    windows = gzip.compress(f"Body\n{text}\n".replace("\n", " \r\n\r\n").encode("utf-16"))
    for name, content in [("t.txt", text), ("pipe", text), ("t.txt.gz", windows)]:
        assert cells(tmp_path / name, content, **FOR_A_MODEL) == {"body": lines}


def test_a_model_of_text_takes_single_words_and_the_user_has_the_last_word(tmp_path):
    assert cells(tmp_path / "t", "refund\ncancel\n", **FOR_A_MODEL) == {"body": ["refund", "cancel"]}
    assert cells(tmp_path / "t", "Hi,where is it", **FOR_A_MODEL) == {"body": ["Hi,where is it"]}
    options = ReadOptions(delimiter="\n", header=True)
    assert cells(tmp_path / "t", 'log\n{"a",1\nb,2\n', options) == {"log": ['{"a",1', "b,2"]}


@pytest.mark.parametrize("hints", [{}, FOR_A_MODEL])
@pytest.mark.parametrize(
    ("name", "text", "last"),
    [
        (
            "t.txt",
            'id,body\n1,"Hello,\nwhere is it?\nI need it"\n2,"Is it ""here"" now"\n',
            'Is it "here" now',
        ),
        ("t.txt", "id\tbody\nA\tHello, where is it?\nB\tIt is not here\n", "It is not here"),
        ("t.txt", "id, body\n1, Where is it now?\n2, It is not here\n", " It is not here"),
        ("t.csv", 'body\n"Hello,\nwhere is it?"\n"No, it is not here"\n', "No, it is not here"),
        ("t.csv", "body\nIt was declined; why is that\n", "It was declined; why is that"),
    ],
)
def test_a_table_of_sentences_stays_a_table(tmp_path, name, text, last, hints):
    assert cells(tmp_path / name, text, **hints)["body"][-1] == last


@pytest.mark.parametrize("row", ["5.1,3.5,big red oak", "5.1, 3.5, big red oak"])
def test_a_single_row_with_some_words_is_no_sentence(tmp_path, row):
    assert len(cells(tmp_path / "t", row)) == 3


def test_an_error_names_the_line(tmp_path):
    cells(tmp_path / "t.txt", "Where is my card\n\nIt has not come\n")
    assert Table(tmp_path / "t.txt").read().where(1).endswith("t.txt, line 3")


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def test_each_file_is_a_message_of_its_subfolders_class(tmp_path):
    files = {
        "card/1.txt": b"Hi,\r\n\r\nwhere is my card?\r\nAnn\r\n",
        "card/old/2.TXT": "It was lost in a caf\u00e9".encode("cp1252"),
        "fee/3.txt.gz": gzip.compress("Why is there a fee?".encode("utf-16")),
        "fee/40001": b"a,b\n1,2\n",
        "fee/5.txt": b"",
        "fee/.DS_Store": b"\0\0",
        "README.txt": b"These are last year's messages",
        "index.csv": b"a,b\n1,2\n",
    }
    table = Table(write(tmp_path, files | {"fee/6.txt": b"What does it cost?"}))
    X, y, _ = read_labelled(table, Roles())
    assert X.to_dict("list") == {
        "text": [
            "Hi,\n\nwhere is my card?\nAnn",
            "It was lost in a caf\u00e9",
            "Why is there a fee?",
            "a,b\n1,2",
            "",
            "What does it cost?",
        ]
    }
    assert y.tolist() == ["card"] * 2 + ["fee"] * 4
    assert "passed over 'README.txt', 'index.csv'" in table.notes[0] and "cp1252" in table.notes[1]
    assert table.read().where(2) == str(tmp_path / "fee/3.txt.gz")


def test_a_flat_folder_has_a_message_in_each_file_or_a_class_in_each(tmp_path):
    write(tmp_path, {"card.txt": b"Hi, where is it?\nOh, it is here now\n", "fee.txt": b"Why a fee?\n"})
    assert Table(tmp_path).read().cells["text"].to_pylist() == [
        "Hi, where is it?\nOh, it is here now",
        "Why a fee?",
    ]
    assert Table(tmp_path, ReadOptions(label_from_files=True)).read().cells.to_pydict() == {
        "text": ["Hi, where is it?", "Oh, it is here now", "Why a fee?"],
        "label": ["card", "card", "fee"],
    }


@pytest.mark.parametrize(
    "table", [b"a b\n1.5 %d\n2.5 3\n", b"%d\n2\n", b"note,n\nit is so big,%d\n", b'{"a b": %d}']
)
def test_text_files_that_are_tables_are_parts(tmp_path, table):
    assert len(Table(write(tmp_path, {"x/1.txt": table % 1, "y/2.txt": table % 5})).paths) == 2


@pytest.mark.parametrize("name", ["rows.csv", "rows.data", "rows.json"])
def test_a_table_with_a_few_notes_beside_it_is_still_the_table(tmp_path, name):
    rows = b'{"a": 1, "b": 2}\n' * 9 if "json" in name else b"a,b\n" + b"1,2\n" * 30
    write(tmp_path, {name: rows, "notes.txt": b"Ask Ann about these", "to do.txt": b"Weigh the rest too"})
    assert Table(tmp_path).names == ("a", "b")


def test_a_logo_among_messages_makes_no_folder_of_photos(tmp_path):
    write(tmp_path, {"logo.png": b""} | {f"a/{n}.txt": b"Where is card %d now" % n for n in range(9)})
    assert len(Table(tmp_path).read()) == 9


def test_free_text_counts_in_the_width_of_any_table(tmp_path):
    rows = [f"{'1,' * 40}this is message number {n},red\n" for n in range(30)]
    (tmp_path / "t.csv").write_text("".join([",".join(f"c{n}" for n in range(42)), "\n", *rows]))
    table = Table(tmp_path / "t.csv")
    for roles, width in [(Roles(), 426), (Roles(text=["c41"]), 810), (Roles(categorical=["c40"]), 42)]:
        assert TrainingColumns(table, roles).width(table.read()) == width
