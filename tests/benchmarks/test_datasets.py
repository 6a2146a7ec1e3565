import numpy as np
import pandas as pd
import pytest

from benchmarks import datasets
from benchmarks.datasets import DatasetUnavailableError, load


def test_a_table_is_parted_into_features_labels_and_extras(tmp_path):
    table = pd.DataFrame({"label": ["nan", "abc"], "family": ["NA", "x"], "1A": [None, 2]})
    table.to_csv(tmp_path / "wals.csv.gz", index=False)
    data = load("wals", tmp_path)
    assert data.y.tolist() == ["nan", "abc"]
    assert data.extra.to_dict("list") == {"family": ["NA", "x"]}
    assert data.X.isna().to_dict("list") == {"1A": [True, False]}


def test_an_archive_is_joined_training_rows_first(tmp_path):
    images = np.arange(12, dtype=np.uint8).reshape(3, 2, 2)
    np.savez(tmp_path / "mnist.npz", x_train=images[:2], x_test=images[2:], y_train=[4, 5], y_test=[6])
    data = load("mnist", tmp_path)
    assert data.X.iloc[2].tolist() == [8, 9, 10, 11]
    assert data.y.tolist() == [4, 5, 6]
    assert data.extra["split"].tolist() == ["train", "train", "test"]


def test_what_cannot_be_had_points_to_the_docs(tmp_path, monkeypatch):
    def offline(**_):
        raise OSError("no network")

    monkeypatch.setattr(datasets, "fetch_openml", offline)
    for name, folder in (("dga", None), ("letter", tmp_path), ("letter", None)):
        with pytest.raises(DatasetUnavailableError, match=r"docs/data\.md"):
            load(name, folder)


def test_har46_is_cut_from_a_stand_in_for_openmls_numbered_table(data_dir, monkeypatch):
    whole, expected = (pd.read_csv(data_dir / f"{name}.csv.gz", nrows=2) for name in ("har561", "har46"))
    served = whole.iloc[:, 3:], pd.Series(["5", "1"], dtype="category")
    monkeypatch.setattr(datasets, "fetch_openml", lambda **_: served)
    data = load("har46")
    assert data.X.equals(expected.iloc[:, 3:])
    assert data.y.tolist() == ["STANDING", "WALKING"]
