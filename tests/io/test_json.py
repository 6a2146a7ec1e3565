"""JSON Lines and lists of objects."""

import gzip
import io
import json
import sys

import pytest

from twisard.io import delimited, objects, sources
from twisard.io.tables import Table

ROWS = [
    {"size": 1.234, "owner": {"town": "Besan\u00e7on"}, "label": "007"},
    {"label": 'a "b",\n\u2028c', "size": None},
    {"size": 12345678901234567890, "label": 7, "tame": True},
]
CELLS = {
    "size": ["1.234", "", "12345678901234567890"],
    "owner.town": ["Besan\u00e7on", "", ""],
    "label": ["007", 'a "b",\n\u2028c', "7"],
    "tame": ["", "", "true"],
}
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
FORMS = {
    "lines": LINES,
    "lines with CR, blanks and commas": LINES.replace("}\n", "},\r\r"),
    "files that were joined": LINES.replace("}\n", "}\r\n\ufeff"),
    "NaN for a gap": LINES.replace("null", "NaN"),
    "a comment and a fence": f"// exported today\n```json\n{LINES}```\n",
    "list": json.dumps(ROWS),
    "indented list": json.dumps(ROWS, indent=2),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "a list for each page": f"{json.dumps(ROWS[:2])}\n{json.dumps(ROWS[2:])}",
    "wrapped": json.dumps({"count": 3, "links": [{"to": "next"}], "result": {"data": ROWS}}),
}


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8)
    monkeypatch.setattr(delimited, "_MIN_HEAD_LINES", 1)
    monkeypatch.setattr(objects, "BATCH_CELLS", 4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("save", [str.encode, lambda text: gzip.compress(text.encode("utf-16"))])
def test_each_form_gives_the_same_cells_from_a_file_or_a_pipe(form, save, tmp_path, monkeypatch, request):
    if "fence" not in form:
        request.getfixturevalue("small_pieces")
    (tmp_path / "t").write_bytes(content := save(FORMS[form]))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    for path in (tmp_path / "t", "-"):
        assert Table(path, expected=["label"], single_pass=True).read().cells.to_pydict() == CELLS


def test_a_number_keeps_its_point_beside_text_with_decimal_commas(read):
    X = read('{"a": 1.234, "label": 1}\n{"a": "2,5", "label": 2}\n{"a": "1.000,5", "label": 2}').X
    assert X["a"].tolist() == [1.234, 2.5, 1000.5]


def test_one_object_is_a_row_and_a_list_matters_only_if_it_is_used(read):
    row = '{"a": "cut \\ud83d", "files": [{"name": "x"}], "label": "x"}'
    assert read(row, roles={"ignore": ["files"]}).X["a"].tolist() == ["cut \ufffd"]
    with pytest.raises(ValueError, match="line 1, column 'files': the cell is a list"):
        read(row)


GOOD = '{"a": 1, "label": "x"}'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{GOOD}\n\n{{"a": 2, "label": "y"\n{GOOD}\n', "line 3: this is not valid JSON"),
        (f'{GOOD}\r\n{{"a": 2, "lab', "line 2: this is not valid JSON"),
        (f"[\n{GOOD},\n{GOOD}\n", "line 3: this is not valid JSON"),
        (f'{GOOD}\n{GOOD}\n{{"a": "oops", "label": "y"}}', "line 3, column 'a': 'oops' is not a number"),
        (f'[{GOOD}, {{"a": 2}}]', "item 2 of the list on line 1, column 'label': the label is empty"),
        (f'{GOOD}\n{{"a": 1, "a": 2}}', "line 2: an object has two values for 'a'"),
        (f"{GOOD}\n5\n", "line 2: this is not a JSON object"),
        ('[["a", "label"], [1, "x"]]', "item 1 .* is not a JSON object"),
        ('{"a": {"0": 1, "1": 2}, "label": {"0": "x", "1": "y"}}', "no list of rows; .* orient='records'"),
        ('{"a": [1, 2], "label": ["x", "y"]}', "no list of rows"),
        ("[]", "is empty"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[-25:],
)
def test_faults_are_named_with_their_place(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize("between", [",", ",\n"])
def test_a_list_may_be_longer_than_a_line_but_has_a_limit(read, small_pieces, monkeypatch, between):
    monkeypatch.setattr(sources, "MAX_RECORD_BYTES", 100)
    for module in (sources, objects):
        monkeypatch.setattr(module, "MAX_JSON_BYTES", 1000)
    assert len(read(f"[{between.join([GOOD] * 20)}]").y) == 20
    with pytest.raises(ValueError, match="save it as JSON Lines"):
        read(f"[{between.join([GOOD] * 60)}]")
    assert len(read("\n".join([GOOD] * 60)).y) == 60


def test_parts_pool_their_keys(tmp_path):
    (tmp_path / "0.jsonl").write_text('{"a": 1}\n')
    (tmp_path / "1.ndjson.gz").write_bytes(gzip.compress(b'{"b": 2}\n'))
    (tmp_path / "about.json").write_text('{"written by": "Ann"}')
    assert Table(tmp_path).portable().read().cells.to_pydict() == {"a": ["1", ""], "b": ["", "2"]}
