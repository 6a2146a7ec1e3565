"""Grow a model from 10 of letter's classes to all 26, one class at a time, and compare it with a fresh fit.

    python -m benchmarks.growth --data DIR

The grown model keeps the encoding that it chose from its first 10 classes, which are drawn at random. Both
models learn the table's training part and are scored on its test part.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import Dataset, load
from benchmarks.printing import markdown
from benchmarks.trials import split_rows
from twisard import OpenSetClassifier

FIRST_CLASSES = 10


def measure(data: Dataset, seed: int) -> pd.DataFrame:
    """A line each for the grown and the fresh model."""
    train, test = split_rows(data)
    X, y = data.X.iloc[train], data.y[train]
    order = np.random.default_rng(seed).permutation(np.unique(y))
    first = np.isin(y, order[:FIRST_CLASSES])
    grown = OpenSetClassifier(random_state=seed).fit(X[first], y[first])
    for label in order[FIRST_CLASSES:]:
        grown.partial_fit(X[y == label], y[y == label])
    figures = {}
    for name, model in (("grown", grown), ("fresh", OpenSetClassifier(random_state=seed).fit(X, y))):
        answer = model.recognize(data.X.iloc[test])
        figures[name] = {
            "accuracy": np.mean(answer.label == data.y[test]),
            "accuracy of the nearest class": np.mean(answer.nearest == data.y[test]),
            "rejected": np.mean(answer.label == model.unknown_label_),
        }
    return pd.DataFrame(figures).T


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="folder of data sets (docs/data.md); without it, OpenML")
    parser.add_argument("--seeds", type=int, default=5, help="how many seeds, counted from 0 (default: 5)")
    options = parser.parse_args(arguments)
    data = load("letter", options.data)
    runs = [measure(data, seed) for seed in range(options.seeds)]
    means = sum(runs) / len(runs)
    rows = [[name, *(f"{share:.1%}" for share in shares)] for name, shares in means.iterrows()]
    print(markdown(["model", *means.columns], rows))
    worst = max(run.loc["fresh", "accuracy"] - run.loc["grown", "accuracy"] for run in runs)
    print(
        f"\nMeans over {options.seeds} seeds. In the worst, the grown model's accuracy is {worst:.3f} lower."
    )


if __name__ == "__main__":
    main()
