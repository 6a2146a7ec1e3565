"""The benchmarks on text and photos, run on made-up vectors in their cache."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from benchmarks import intents, naming, photos
from benchmarks.targets import answer_sentences
from benchmarks.vectors import load_part, read_items


def fill_cache(cache, name, n_classes, rows_a_class):
    random = np.random.default_rng(0)
    centres = random.normal(size=(n_classes, 48))
    for part, count in rows_a_class.items():
        y = np.repeat(np.arange(n_classes), count)
        x = centres[y] + random.normal(scale=0.3, size=(len(y), 48))
        np.savez(cache / f"{name}_{part}.npz", x=x, y=np.char.add("class ", y.astype(str)))
    return ["--data", str(cache), "--cache", str(cache), "--seeds", "1", "--part", "dev"]


def figures(output, first_cell):
    rows = [line.split("|")[2:-1] for line in output.splitlines() if line.startswith(f"| {first_cell}")]
    return np.array([[float(cell.strip(" *")) for cell in row] for row in rows])


def test_clear_intents_score_high_and_are_all_found_by_both_methods(tmp_path, capsys):
    intents.main([*fill_cache(tmp_path, "banking", 26, {"train": 30, "dev": 8}), "--sets", "banking"])
    output = capsys.readouterr().out
    [[strict, lenient]] = figures(output, "mean")
    assert 85 < strict < lenient
    loops = figures(output, "banking, twisard")[0], figures(output, "banking, centroid")[0]
    assert all(accuracy > 85 and known == naming.INTENTS for accuracy, _, _, known in loops)


def test_the_namer_takes_the_largest_groups_whole_under_their_commonest_intent(monkeypatch):
    monkeypatch.setattr(naming, "GROUPS_NAMED", 1)
    rows, names = naming.name_groups(np.array([-1] * 5 + [0] * 3 + [1] * 4), np.array(list("zzzzzaaabbbc")))
    assert rows.tolist() == [8, 9, 10, 11] and set(names) == {"b"}


def test_the_photos_dev_part_needs_no_test_file(tmp_path, capsys):
    photos.main(fill_cache(tmp_path, "grocery", 12, {"train": 10}))
    assert (figures(capsys.readouterr().out, "7 photos")[0, :3] > 0.95).all()


def test_sentences_are_embedded_once_and_photos_get_their_folders_name(tmp_path):
    pytest.importorskip("onnxruntime", reason="needs the extra `text`")
    (tmp_path / "intents").mkdir()
    table = tmp_path / "intents" / "oos_dev.csv.gz"
    pd.DataFrame({"text": ["hello", "null"], "label": ["a", "b"]}).to_csv(table)
    first = load_part(tmp_path, tmp_path / "cache", "oos", "dev", 1)
    table.unlink()
    again = load_part(tmp_path, tmp_path / "cache", "oos", "dev")
    assert first.x.shape == (2, 384) and (first.x == again.x).all() and again.y.tolist() == ["a", "b"]
    with zipfile.ZipFile(tmp_path / "grocery_photos.zip", "w") as archive:
        for name in ("train/pear/1.jpg", "test/plum/1.jpg"):
            archive.writestr(name, name)
    assert [list(each) for each in read_items(tmp_path, "grocery", "test")] == [
        [b"test/plum/1.jpg"],
        ["plum"],
    ]


def test_sentences_are_timed_on_both_sides(data_dir):
    pytest.importorskip("sentence_transformers", reason="needs the extra `dev`")
    ours, theirs = answer_sentences(data_dir, n_sentences=80, rounds=1)
    assert ours > 0 and theirs > 0
