"""Class rates, false discoveries, the drift monitor and recalibration.

class_rates        trains on a random half of nslkdd_train, and tests on the other half.
false_discoveries  hides a third of the classes, and raises alarms in batches of 1,900 known rows and 100
                   unseen ones.
undrifted          watches streams of 100,000 rows from the training distribution, each with its own model.
drifted            trains on nslkdd_train, watches nslkdd_test, and recalibrates on 2,000 of its known rows.
"""

import argparse
import copy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import betabinom

from benchmarks.alarm_batches import NOMINAL, Alarm, measure
from benchmarks.datasets import load
from benchmarks.printing import print_table
from twisard import ClassRateWarning, Monitor, OpenSetClassifier

STREAM, RECENT = 100_000, 2000


def class_rates(data: Path | None, seeds: int) -> None:
    """Train on half of nslkdd_train, and test on the other half."""
    table, normal, records = load("nslkdd_train", data), [], []
    large = [label for label, size in pd.Series(table.y).value_counts().items() if size >= 100]
    for seed in range(seeds):
        train = np.random.default_rng(seed).random(len(table.y)) < 0.5
        model, X, y = (
            OpenSetClassifier().fit(table.X[train], table.y[train]),
            table.X[~train],
            table.y[~train],
        )
        plain = ~model.decide(X).accepted
        held = model.set_params(class_rates={"normal": 0.005}).decide(X[y == "normal"])
        normal.append(1 - held.accepted.mean())
        each = ~model.set_params(class_rates="each").decide(X).accepted
        for label in large:
            rows, size = y == label, model.class_rates_[label]["rows"]
            # What an exact conformal threshold on as many calibration rows would give.
            rank = max(int(0.05 * (size + 1)), 1)
            chance = betabinom(rows.sum(), rank, size + 1 - rank)
            count = each[rows].sum()
            p_value = min(2 * chance.cdf(count), 2 * chance.sf(count - 1), 1)
            records.append((label, size, plain[rows].mean(), each[rows].mean(), p_value))
    found = pd.DataFrame(records, columns=["class", "size", "plain", "each", "p"])
    means = found.groupby("class").agg({"size": "mean", "plain": "mean", "each": "mean", "p": "min"})
    print_table(
        ["class", "calibration rows", "rejected by default", 'with "each"', "least p-value"],
        [
            (label, f"{size:.0f}", f"{plain:.1%}", f"{each:.1%}", f"{p:.2g}")
            for label, size, plain, each, p in means.itertuples()
        ],
    )
    print(f'Mean with "each": {found.each.mean():.1%}.')
    print(f"Further from 5% than chance allows: {(found.p < 0.05 / len(found)).sum()} of {len(found)}.")
    print("Normal traffic held to 0.5%:", ", ".join(f"{rate:.2%}" for rate in normal))


def false_discoveries(data: Path | None, seeds: int) -> None:
    def fit(X: pd.DataFrame, y: np.ndarray) -> Alarm:
        model = OpenSetClassifier().fit(X, y)
        return lambda rows: model.alarms(rows, NOMINAL)

    measure(fit, data, seeds)


def undrifted(data: Path | None, seeds: int) -> None:
    """Each stream has a model of its own, since the chance is over calibration sets too."""
    table, alarms = load("nslkdd_train", data), {}
    for seed in range(seeds):
        order = np.random.default_rng(seed).permutation(len(table.y))
        model = OpenSetClassifier().fit(table.X.iloc[order[STREAM:]], table.y[order[STREAM:]])
        alarms.setdefault("nslkdd_train", []).append(
            Monitor(model).update(table.X.iloc[order[:STREAM]]).drifted
        )
    for seed in range(12 * seeds):
        random, size = np.random.default_rng(seed), (100, 600, 3000)[seed % 3]
        y = random.integers(3, size=size + STREAM)
        X = random.standard_t(5, (len(y), 4)) + 4 * np.eye(4)[y]
        model = OpenSetClassifier().fit(X[:size], y[:size])
        alarms.setdefault(f"simulated, {size:,} training rows", []).append(
            Monitor(model).update(X[size:]).drifted
        )
    print_table(
        ["undrifted streams", "alarms at 1%"],
        [(name, f"{sum(each)} of {len(each)}") for name, each in alarms.items()],
    )


def drifted(data: Path | None, seeds: int) -> None:
    """Train on nslkdd_train, and meet its test file."""
    train, test = load("nslkdd_train", data), load("nslkdd_test", data)
    model, known = OpenSetClassifier().fit(train.X, train.y), np.isin(test.y, train.y)
    for name, rows in (("the test file", test.X), ("its known rows alone", test.X[known])):
        print(f"On {name}:", Monitor(model).update(rows).summary())
    results: dict[str, list[tuple[float, float]]] = {}
    for seed in range(seeds):
        recent = np.random.default_rng(seed).choice(np.flatnonzero(known), RECENT, replace=False)
        X, others = test.X.iloc[recent], np.setdiff1d(np.flatnonzero(known), recent)
        for name, changed in {
            "before": model,
            "with labels": copy.deepcopy(model).recalibrate(X, test.y[recent]),
            "without labels": copy.deepcopy(model).recalibrate(X),
            "learn=False": copy.deepcopy(model).recalibrate(X, learn=False),
        }.items():
            rejected = ~changed.decide(test.X).accepted
            results.setdefault(name, []).append((rejected[others].mean(), rejected[~known].mean()))
    print_table(
        ["recalibration", "other known rows rejected", "new attacks rejected"],
        [
            (
                name,
                *(
                    f"{each.mean():.1%} ({each.min():.1%} to {each.max():.1%})"
                    for each in np.transpose(found)
                ),
            )
            for name, found in results.items()
        ],
    )


PARTS = {part.__name__: part for part in (class_rates, false_discoveries, undrifted, drifted)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ClassRateWarning)  # NSL-KDD has classes of two rows.
    for name in arguments.parts:
        PARTS[name](arguments.data, arguments.seeds)


if __name__ == "__main__":
    main()
