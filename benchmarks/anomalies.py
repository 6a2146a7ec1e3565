"""The detector's AUROC on the tables of one_class.npz, each with its own normal and anomalous rows.

python -m benchmarks.anomalies --data DIR

Each table is also run contaminated: half of its anomalies are tested, and enough of the others to make up 2%
of the training rows, if there are so many, are learned as normal.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import Dataset
from benchmarks.printing import print_table
from benchmarks.quality_runs import DETECTOR, one_class
from benchmarks.quality_tables import verdict
from benchmarks.trials import Trial
from twisard.evaluation.baselines import DETECTORS

CONTAMINATION = 0.02


def tables(folder: Path) -> Iterator[tuple[Dataset, Trial]]:
    with np.load(folder / "one_class.npz") as archive:
        for name in (name.removesuffix(".train") for name in archive if name.endswith(".train")):
            train, test, anomaly = (archive[f"{name}.{part}"] for part in ("train", "test", "anomaly"))
            y = np.append(np.zeros(len(train), int), anomaly)
            data = Dataset(name, pd.DataFrame(np.concatenate([train, test])), y, pd.DataFrame())
            yield data, Trial(np.arange(len(train)), np.arange(len(train), len(y)))


def contaminated(data: Dataset, trial: Trial, seed: int) -> Trial:
    """The trial with a few anomalies among its training rows, of which the first stays a normal one."""
    random = np.random.default_rng(seed)
    spare = random.permutation(np.flatnonzero(data.y))[: np.count_nonzero(data.y) // 2]
    learned = spare[: round(CONTAMINATION * len(trial.train))]
    train = np.insert(trial.train, random.integers(1, len(trial.train), len(learned)), learned)
    return Trial(train, np.setdiff1d(trial.test, spare))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder that docs/data.md describes")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--methods", nargs="+", choices=DETECTORS, default=list(DETECTORS), help="the rivals")
    options, records = parser.parse_args(arguments), []
    for (data, clean), method in itertools.product(tables(options.data), (DETECTOR, *options.methods)):
        title = DETECTORS[method].title if method in DETECTORS else method
        for seed in range(options.seeds):
            trials = {"contaminated": contaminated(data, clean, seed)}
            if not seed or method == DETECTOR or DETECTORS[method].is_random:
                trials["clean"] = clean
            for training, trial in trials.items():
                records.append((data.name, title, training, one_class(data, [trial], method, seed)["auroc"]))
    runs = pd.DataFrame(records, columns=["table", "method", "training", "auroc"])
    areas = runs.pivot_table("auroc", "table", ["training", "method"], sort=False)
    clean, dirty = areas["clean"], areas["contaminated"].mean()
    header = ["method", f"mean AUROC on {len(areas)} tables", "contaminated", "tables where it is best"]
    rows = [
        [
            name,
            f"{own.mean():.3f}",
            f"{dirty[name]:.3f}",
            (clean.idxmax(axis=1) == name).sum(),
            (own > clean[DETECTOR] + 0.05).sum(),
        ]
        for name, own in clean.items()
    ]
    print_table([*header, f"where it beats {DETECTOR} by 0.05"], rows)
    for name, mean, target in (
        ("Clean", clean[DETECTOR].mean(), 0.795),
        ("Contaminated", dirty[DETECTOR], 0.76),
    ):
        print(verdict(f"{name}: {mean:.4f}. Target, {target}", mean >= target))


if __name__ == "__main__":
    main()
