"""OSCR on embeddings with 1 to 20 examples a class, beside a cosine centroid and exact kernel ridge.

python -m benchmarks.few_examples --data DIR
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import EMBEDDINGS, load
from benchmarks.quality_runs import CLASSIFIER, open_set
from benchmarks.quality_tables import comparison, verdict
from benchmarks.trials import few_examples_trial

EXAMPLES = (1, 3, 5, 10, 20)
METHODS = (CLASSIFIER, "cosine centroid", "exact kernel ridge")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder that docs/data.md describes")
    parser.add_argument("--tables", nargs="+", choices=EMBEDDINGS, default=EMBEDDINGS)
    parser.add_argument("--seeds", type=int, default=5)
    options, rows = parser.parse_args(arguments), {}
    for name in options.tables:
        data = load(name, options.data)
        for count in EXAMPLES:
            trials = [[few_examples_trial(data, count, seed)] for seed in range(options.seeds)]
            rows[f"{name}, {count}"] = {
                method: np.mean(
                    [open_set(data, trial, method, seed)["oscr"] for seed, trial in enumerate(trials)]
                )
                for method in METHODS
            }
    means = pd.DataFrame(rows).T
    gaps = means[CLASSIFIER] - means.drop(columns=CLASSIFIER).max(axis=1)
    print(comparison(means, CLASSIFIER), end="\n\n")
    print(verdict(f"At worst, {gaps.idxmin()}: {gaps.min():+.3f}. Target, -0.015", gaps.min() >= -0.015))


if __name__ == "__main__":
    main()
