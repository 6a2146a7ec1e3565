"""OSCR on the grocery photos' vectors, beside Mahalanobis distance and a cosine centroid on the same vectors.

    python -m benchmarks.photos --data DIR [--part dev]

Half of the classes are known. The test part has 5 photos of each class, taken apart from the 10 for training.
There is no dev file, so ``--part dev`` holds out 3 of each 10 training photos instead.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.datasets import Dataset
from benchmarks.quality_runs import CLASSIFIER, open_set
from benchmarks.quality_tables import comparison, verdict
from benchmarks.trials import few_examples_trial
from benchmarks.vectors import PHOTOS, Part, embedded, load_part, make_parser
from twisard import Decision, OpenSetClassifier

EXAMPLES = (3, 5, 10)
METHODS = (CLASSIFIER, "mahalanobis", "cosine centroid")
DEV_SHARE = 0.3


class OnPhotos(OpenSetClassifier):
    """The default model, given the photos' vectors from the cache."""

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "OnPhotos":
        return super().fit(embedded(X.to_numpy()), y)

    def decide(self, X: pd.DataFrame) -> Decision:
        return super().decide(embedded(X.to_numpy()))


def measure(train: Part, held_out: Part, seeds: int) -> pd.DataFrame:
    """The mean OSCR of each method, with a line for each number of examples a class."""
    split = pd.DataFrame({"split": ["train"] * len(train.y) + ["test"] * len(held_out.y)})
    data = Dataset(PHOTOS, pd.DataFrame(np.r_[train.x, held_out.x]), np.r_[train.y, held_out.y], split)
    most, rows = np.unique(train.y, return_counts=True)[1].max(), {}
    for count in sorted({min(count, most) for count in EXAMPLES}):
        runs = [
            {
                m: open_set(data, [few_examples_trial(data, count, seed)], m, seed, OnPhotos)["oscr"]
                for m in METHODS
            }
            for seed in range(seeds)
        ]
        rows[f"{count} photos a class"] = pd.DataFrame(runs).mean()
    return pd.DataFrame(rows).T


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser(__doc__, seeds=10)
    parser.add_argument("--part", choices=("dev", "test"), default="test")
    options = parser.parse_args(arguments)
    train = load_part(options.data, options.cache, PHOTOS, "train")
    if options.part == "dev":
        x, dev_x, y, dev_y = train_test_split(*train, test_size=DEV_SHARE, stratify=train.y, random_state=0)
        train, held_out = Part(x, y), Part(dev_x, dev_y)
    else:
        held_out = load_part(options.data, options.cache, PHOTOS, "test")
    means = measure(train, held_out, options.seeds)
    leads = means[CLASSIFIER] - means.drop(columns=CLASSIFIER).max(axis=1)
    print(comparison(means, CLASSIFIER), end="\n\n")
    print(verdict(f"The least lead, with {leads.idxmin()}: {leads.min():+.3f}. Target, 0", leads.min() >= 0))


if __name__ == "__main__":
    main()
