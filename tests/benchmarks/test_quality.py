import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.model_selection import train_test_split

from benchmarks import quality, quality_runs, quality_tables, trials
from benchmarks.datasets import Dataset


def blobs(name, n_rows, seed=0):
    X, y = make_blobs(n_rows, n_features=3, centers=5, random_state=seed)
    return Dataset(name, pd.DataFrame(X, columns=list("abc")), y, pd.DataFrame())


def save(data, folder):
    data.X.assign(label=data.y).to_csv(folder / f"{data.name}.csv.gz", index=False)


def test_no_seed_trains_on_a_row_of_the_test_part():
    data = blobs("letter", 20_000)
    training, testing = map(
        set, train_test_split(range(20_000), test_size=0.3, stratify=data.y, random_state=0)
    )
    for seed in range(3):
        open_set, one_class = trials.open_set_trial(data, seed), trials.one_class_trials(data, seed)
        assert (len(open_set.train), len(open_set.test), len(set(data.y[open_set.train]))) == (6000, 2000, 3)
        assert [len(set(data.y[trial.train])) for trial in one_class] == [1, 1, 1]
        for train, test in (open_set, *one_class):
            assert set(train) <= training
            assert set(test) <= testing


def test_a_draw_that_hides_only_rare_classes_is_drawn_again():
    y = np.repeat(range(5), [1000, 1000, 10, 10, 10])
    data = Dataset("shuttle", pd.DataFrame({"a": y}), y, pd.DataFrame())
    assert {len({0, 1} & set(y[trials.open_set_trial(data, seed).train])) for seed in range(10)} == {1}


def test_the_command_prints_every_part_and_reuses_only_baselines_on_the_same_rows(tmp_path, capsys):
    for name, labels in (("nslkdd_train", "normal a b c d"), ("nslkdd_test", "normal a b c new")):
        data = blobs(name, 500)
        save(Dataset(name, data.X, np.array(labels.split())[data.y], data.extra), tmp_path)
    arguments = ["--data", str(tmp_path), "--results", str(tmp_path), "--seeds", "1", "--reuse-baselines"]
    quality.main([*arguments, "--tables", "nslkdd_train", "letter"])
    printed = capsys.readouterr().out
    for text in (
        "OSCR",
        "known rows rejected",
        "AUROC",
        "1 unseen attack types, 100 rows",
        "every mean: letter",
    ):
        assert text in printed

    for path in (tmp_path / "open_set").iterdir():
        kept = json.loads(path.read_text())
        kept["figures"]["oscr"] = 0.123
        path.write_text(json.dumps(kept | ({"rows": "others"} if "evm" in path.name else {})))
    quality.main([*arguments, "--parts", "open_set", "--methods", "OpenSetClassifier", "osnn", "evm"])
    [line] = [line for line in capsys.readouterr().out.splitlines() if "| nslkdd" in line and "%" not in line]
    assert [cell == "0.123" for cell in line.split(" | ")[1:4]] == [False, True, False]


def test_losses_are_printed_as_losses():
    figures = {"OpenSetClassifier": (0.9, 0.6), "osnn": (0.5, 0.7), "evm": (0.8, 0.5)}
    runs = pd.DataFrame(
        {"table": table, "method": method, "oscr": oscr, "known_rejected": rate, "unknown_rejected": 0.5}
        for method, values in figures.items()
        for table, oscr, rate in zip(("won", "lost"), values, (0.02, 0.08), strict=True)
    )
    text = quality_tables.open_set(runs)
    assert "| lost | 0.600 | **0.700** | 0.500 | 0.700 | -0.100 |" in text
    assert "| mean | **0.750** | 0.600 | 0.650 | 0.750 | +0.000 |" in text
    assert "EVM: +0.100. Target, +0.02 or more: **met**" in text
    assert "lost: -0.100. Target, -0.04 or more: **missed**" in text
    assert "5.00%. Limit, 5.5%: **met**" in text
    assert "lost: 8.00%. Limit, 7%: **missed**" in text


def test_an_unseen_attack_that_copies_normal_traffic_counts_as_missed():
    def table(centres, labels):
        values = np.repeat(centres, 200) + np.random.default_rng(len(labels)).normal(size=200 * len(labels))
        return Dataset("", pd.DataFrame({"a": values}), np.repeat(labels, 200), pd.DataFrame())

    train, test = table([0, 50], ["normal", "old"]), table([0, 50, 0, -99], ["normal", "old", "copy", "far"])
    figures = quality_runs.intrusions(train, test, "nearest_neighbour", 0)
    assert figures["unseen_alarm"] == pytest.approx(0.525, abs=0.025)
    assert (figures["closed_unseen_alarm"], figures["seen_alarm"], figures["closed_normal_alarm"]) == (
        0,
        1,
        0,
    )
