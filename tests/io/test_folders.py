import bz2
import gzip

import pandas as pd
import pytest

from tests.io.reading import read_labelled
from twisard.io.frames import Roles, TrainingColumns
from twisard.io.parts import ReadOptions
from twisard.io.sample import Sampler
from twisard.io.tables import Table


def part(number):
    return f"a,label\n{number},x\n".encode()


def numbers(folder):
    return sorted(read_labelled(Table(folder), Roles("label")).X["a"])


@pytest.mark.parametrize("first", ["part-0.csv", "part-00000"])
def test_parts_are_known_by_their_content(tmp_path, first):
    others = {
        "README": b"a,label\nare the columns\n",
        "part-0.crc": part(9),
        "part-0.csv.bak": part(9),
        "lookup.txt": b"b,c\n1,2\n",
    }
    for name, content in (
        {first: part(0), "1.txt": part(1), "2.gz": gzip.compress(part(2))} | others
    ).items():
        (tmp_path / name).write_bytes(content)
    assert numbers(tmp_path) == [0, 1, 2]
    for number, name in enumerate(["000001_0", "c.parquet.gzip", "d.snappy"], 3):
        pd.DataFrame({"label": ["x"], "a": [number]}).to_parquet(tmp_path / name)
    assert numbers(tmp_path) == [0, 1, 2, 3, 4, 5]
    (note,) = Table(tmp_path).notes
    assert [name for name in others if repr(name) in note] == ["part-0.csv.bak", "lookup.txt"]


def test_links_are_followed_once(tmp_path):
    for number, name in enumerate(["table/lot=1", "elsewhere", "unrelated"]):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "p.csv").write_bytes(part(number))
    links = {
        "lot=2": "elsewhere",
        "again": "table/lot=1",
        "a.csv": "table/lot=1/p.csv",
        "up": ".",
        "me": "table",
    }
    for name, target in links.items():
        (tmp_path / "table" / name).symlink_to(tmp_path / target)
    assert Table(tmp_path / "table").read().cells.select(["a", "lot"]).to_pydict() == {
        "a": ["0", "1"],
        "lot": ["1", "2"],
    }
    (tmp_path / "table" / "gone.csv").symlink_to(tmp_path / "nowhere")
    with pytest.raises(ValueError, match=r"gone\.csv is a link to nothing"):
        Table(tmp_path / "table")


def test_a_part_that_cannot_be_unpacked_is_refused(tmp_path):
    (tmp_path / "a.csv").write_bytes(part(0))
    (tmp_path / "b.csv.bz2").write_bytes(bz2.compress(part(1)))
    with pytest.raises(ValueError, match=r"b\.csv\.bz2 is compressed"):
        Table(tmp_path)


def test_typed_parts_keep_their_values_beside_decimal_commas(tmp_path):
    (tmp_path / "a.csv").write_text("a;label\n8,5;x\n1.234,5;x\n")
    pd.DataFrame({"label": "x", "a": [7.414, 2.5]}).to_parquet(tmp_path / "b.parquet")
    pd.DataFrame({"label": "x", "a": [6.125, "9,5"]}).to_excel(tmp_path / "c.xlsx", index=False)
    expected = [2.5, 6.125, 7.414, 8.5, 9.5, 1234.5]
    assert numbers(tmp_path) == expected
    table = Table(tmp_path)
    columns = TrainingColumns(table, Roles("label"))
    sampler = Sampler(columns)
    for chunk in table.chunks():
        sampler.add(chunk)
    assert sorted(columns.parse(sampler.sample(table)).X["a"]) == expected


PETS = pd.DataFrame(
    {"a": [1 / 3, None, 2], "id": [10**9, 2, 3], "day": pd.date_range("2024", periods=3), "label": [*"xyx"]}
)
SAVERS = {
    "p.txt": lambda rows, path: rows.to_csv(path, index=False),
    "p (1).csv": lambda rows, path: rows.to_csv(path, index=False),
    "again/q.csv": lambda rows, path: rows.to_csv(path, index=False),
    "p.csv.gz": lambda rows, path: rows.to_csv(path, index=False, sep=";", decimal=","),
    "p.parquet": lambda rows, path: rows.iloc[:, ::-1].astype({"a": "float32"}).to_parquet(path),
    "p.xlsx": lambda rows, path: rows.to_excel(path, index=False),
    "p.jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True, date_format="iso"),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_part_saved_twice_counts_once_and_one_that_differs_counts_too(tmp_path, name):
    (tmp_path / "again").mkdir()
    PETS.to_csv(tmp_path / "p.csv", index=False)
    SAVERS[name](PETS, tmp_path / name)
    table = Table(tmp_path)
    assert len(table.read()) == 3 and "for having the same rows" in table.notes[0]
    for other in (PETS.replace(10**9, 10**9 + 1), PETS.replace("y", "z"), PETS.fillna(0), PETS[:2]):
        SAVERS[name](other, tmp_path / name)
        assert len(Table(tmp_path).read()) == 3 + len(other)


def test_equal_parts_of_other_partitions_both_count(tmp_path):
    for lot in ("lot=1", "lot=2"):
        (tmp_path / lot).mkdir()
        (tmp_path / lot / "p.csv").write_bytes(part(0))
    assert numbers(tmp_path) == [0, 0]


def test_files_or_their_subfolders_name_the_classes(tmp_path):
    (tmp_path / "elm").mkdir()
    for number, name in enumerate(["St. John.csv.gz", "cafe\u0301.tsv", "elm/1.csv", "v1.5.csv"]):
        pd.DataFrame({"a": [number]}).to_csv(tmp_path / name, index=False)
    options = ReadOptions(label_from_files=True)
    y = read_labelled(Table(tmp_path, options).portable(), Roles()).y
    assert y.tolist() == ["St. John", "caf\u00e9", "elm", "v1.5"]
    (tmp_path / "elm/1.csv").write_bytes(part(0))
    with pytest.raises(ValueError, match="has a column 'label' already"):
        Table(tmp_path / "elm", options)
