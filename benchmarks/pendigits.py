"""The main job on pendigits, with default settings: learn eight digits, and meet all ten.

python -m benchmarks.pendigits --data DIR
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.datasets import load
from benchmarks.printing import print_table
from twisard import OpenSetClassifier

LEFT_OUT = [(0, 1), (2, 3), (5, 6), (7, 9), (4, 8)]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder of data sets that docs/data.md describes")
    digits = load("pendigits", parser.parse_args(arguments).data)
    X, y = digits.X.to_numpy(), digits.y.astype(int)
    splits = {
        "70/30 at random": np.random.default_rng(0).random(len(y)) < 0.7,
        "as published: the test rows are by new writers": digits.extra["split"].to_numpy() == "train",
    }
    rows = []
    for name, train in splits.items():
        shares = []
        for pair in LEFT_OUT:
            known = ~np.isin(y, pair)
            answers = OpenSetClassifier().fit(X[train & known], y[train & known]).predict(X)
            right, rejected = answers == y, answers == -1
            shares.append(
                [
                    right[~train & known].mean(),
                    rejected[~train & known].mean(),
                    rejected[~train & ~known].mean(),
                ]
            )
        rows.append([name, *(f"{share:.1%}" for share in np.mean(shares, axis=0))])
    print_table(["split", "known rows right", "known rows rejected", "unseen digits rejected"], rows)


if __name__ == "__main__":
    main()
