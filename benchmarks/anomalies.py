"""The detector's AUROC on the tables of one_class.npz, each with its own normal and anomalous rows.

python -m benchmarks.anomalies --data DIR
"""

import argparse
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


def tables(folder: Path) -> Iterator[tuple[Dataset, list[Trial]]]:
    with np.load(folder / "one_class.npz") as archive:
        for name in (name.removesuffix(".train") for name in archive if name.endswith(".train")):
            train, test, anomaly = (archive[f"{name}.{part}"] for part in ("train", "test", "anomaly"))
            y = np.append(np.zeros(len(train), int), anomaly)
            data = Dataset(name, pd.DataFrame(np.concatenate([train, test])), y, pd.DataFrame())
            yield data, [Trial(np.arange(len(train)), np.arange(len(train), len(y)))]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder that docs/data.md describes")
    parser.add_argument("--seeds", type=int, default=5)
    options, rows = parser.parse_args(arguments), []
    for data, trials in tables(options.data):
        rows.append({})
        for method in (DETECTOR, *DETECTORS):
            seeds = range(options.seeds if method == DETECTOR or DETECTORS[method].is_random else 1)
            title = DETECTORS[method].title if method in DETECTORS else method
            rows[-1][title] = np.mean([one_class(data, trials, method, seed)["auroc"] for seed in seeds])
    areas = pd.DataFrame(rows)
    print_table(
        [
            "method",
            f"mean AUROC on {len(areas)} tables",
            "tables where it is best",
            f"where it beats {DETECTOR} by 0.05",
        ],
        [
            [
                name,
                f"{own.mean():.3f}",
                (areas.idxmax(axis=1) == name).sum(),
                (own > areas[DETECTOR] + 0.05).sum(),
            ]
            for name, own in areas.items()
        ],
    )
    print("\n" + verdict(f"Mean: {areas[DETECTOR].mean():.4f}. Target, 0.79", areas[DETECTOR].mean() >= 0.79))


if __name__ == "__main__":
    main()
