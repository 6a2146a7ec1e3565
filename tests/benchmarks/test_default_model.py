"""The benchmarks of size, few examples, anomalies and parts, on small made-up data."""

import re

import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs

from benchmarks import ablation, anomalies, few_examples, size
from twisard import OpenSetClassifier


def cells(printed, start):
    return next(line for line in printed.splitlines() if line.startswith(f"| {start}")).split("|")[2:-1]


def test_few_examples_of_far_apart_classes_are_enough(tmp_path, capsys):
    X, y = make_blobs(400, 30, centers=8, random_state=0)
    np.savez(
        tmp_path / "grocery_dinov2.npz", x_train=X[:300], y_train=y[:300], x_test=X[300:], y_test=y[300:]
    )
    few_examples.main(["--data", str(tmp_path), "--tables", "grocery_dinov2", "--seeds", "1"])
    assert float(cells(capsys.readouterr().out, "grocery_dinov2, 3")[0].strip("* ")) > 0.99


def test_far_anomalies_rank_last(tmp_path, capsys):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    rows[180:] += 10
    np.savez(
        tmp_path / "one_class.npz",
        **{"a.train": rows[:100], "a.test": rows[100:], "a.anomaly": rows[100:, 0] > 5},
    )
    anomalies.main(["--data", str(tmp_path), "--seeds", "1"])
    assert float(cells(capsys.readouterr().out, "NoveltyDetector")[0]) == 1


def test_sizes_are_those_of_the_files(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", "65536")
    X, y = make_blobs(2000, 5, random_state=0)
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(tmp_path / "letter.csv.gz", index=False)
    size.main(["--data", str(tmp_path), "--tables", "letter"])
    OpenSetClassifier().fit(X, y).save(tmp_path / "m")
    stated = re.search(r"[\d.]+", cells(capsys.readouterr().out, "letter")[1])[0]
    assert abs(float(stated) * 1e6 / (tmp_path / "m").stat().st_size - 1) < 0.1


def test_each_part_that_is_switched_off_changes_the_scores():
    X, y = make_blobs([200, 200, 12], 60, cluster_std=[1, 2, 6], random_state=0)
    y[:150] = np.where(X[:150, 1] > np.median(X[y == y[0], 1]), 3, y[:150])  # A threshold, for the trees.
    X[:, 2] = X[:, 3] + X[:, 4]  # A law, for the Mahalanobis distance.
    X[:, 0], new = 0, X + 0.5
    new[::2, 0] = 0
    for base, parts in ablation.PARTS.items():
        whole = ablation.with_recipe(base)().fit(X, y).score_samples(new)
        assert (whole == base().fit(X, y).score_samples(new)).all()
        for part in parts:
            assert (
                ablation.with_recipe(base, **parts[part])().fit(X, y).score_samples(new) != whole
            ).any(), part
