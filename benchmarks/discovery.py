"""Compare ways to group the rows that a model rejects, by adjusted mutual information with their classes.

    python -m benchmarks.discovery --data DIR
    python -m benchmarks.discovery --time 100000

The protocol is in ``benchmarks/trials.py``: 40% of the classes are unseen. Every method gets the same
rejected rows, false rejections included. Rows that it leaves out of every group are scored as one more group.
HDBSCAN is scikit-learn's, with its defaults, and Smith's codes are a default LatentClassifier's. k-means gets
min-max scaled rows and the number of unseen classes.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from benchmarks.datasets import Dataset, DatasetUnavailableError, load
from benchmarks.printing import markdown
from benchmarks.trials import OWN_SPLIT, TABLES, open_set_trial, split_rows
from twisard import LatentClassifier, OpenSetClassifier

OURS = "discover"
RIVALS = ("HDBSCAN, min-max", "HDBSCAN, standardised")


def training_part(data: Dataset) -> Dataset:
    """The table without its test rows, and without any class that is then too small to split."""
    rows = split_rows(data).train
    classes, counts = np.unique(data.y[rows], return_counts=True)
    rows = rows[np.isin(data.y[rows], classes[counts > 1])]
    return Dataset(f"{data.name} (training part)", data.X.iloc[rows], data.y[rows], data.extra.iloc[rows])


def compare(data: Dataset, seed: int, rivals: bool = True) -> dict[str, float]:
    """The score of each method in one trial."""
    train, test = open_set_trial(data, seed)
    model = OpenSetClassifier(random_state=seed).fit(data.X.iloc[train], data.y[train])
    is_rejected = model.predict(data.X.iloc[test]) == model.unknown_label_
    rejected = test[is_rejected]
    truth = data.y[rejected]
    groupings = {OURS: model.discover(data.X.iloc[test])[is_rejected]}
    if rivals:
        numbers = pd.get_dummies(data.X.iloc[np.append(train, rejected)]).to_numpy(float)
        known, unknown = numbers[: len(train)], numbers[len(train) :]
        min_max, standard = (
            scaler().fit(known).transform(unknown) for scaler in (MinMaxScaler, StandardScaler)
        )
        for name, scaled in zip(RIVALS, (min_max, standard), strict=True):
            groupings[name] = HDBSCAN(copy=True).fit_predict(scaled)
        latent = LatentClassifier(random_state=seed).fit(data.X.iloc[train], data.y[train])
        codes = latent.codes(data.X.iloc[rejected])
        groupings["Smith's codes"] = np.unique(codes, axis=0, return_inverse=True)[1].ravel()
        n_unseen = max(len(np.setdiff1d(truth, model.classes_)), 1)
        groupings["k-means, told the count"] = KMeans(n_unseen, n_init=10, random_state=seed).fit_predict(
            min_max
        )
    return {name: adjusted_mutual_info_score(truth, groups) for name, groups in groupings.items()}


def time_many(n_rows: int, n_columns: int = 40) -> str:
    """Group rows of 20 unseen classes, one of them rare, on one thread."""
    random = np.random.default_rng(0)
    centres = random.normal(scale=2.5, size=(30, n_columns))
    known, unseen = random.integers(10, size=10_000), random.integers(10, 29, size=n_rows)
    unseen[:30] = 29
    model = OpenSetClassifier().fit(centres[known] + random.normal(size=(len(known), n_columns)), known)
    X = centres[unseen] + random.normal(size=(n_rows, n_columns))
    model.discover(X[:200])  # Compiles the kernels.
    start = time.perf_counter()
    groups = model.discover(X)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (
        f"{np.count_nonzero(model.predict(X) == model.unknown_label_):,} rejected rows, {n_columns} columns: "
        f"{seconds:.1f} s, {peak / 1e9:.2f} GB at the process's peak, {groups.max() + 1} groups "
        f"for 20 classes, adjusted mutual information {adjusted_mutual_info_score(unseen, groups):.3f}"
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="folder of data sets (docs/data.md); without it, OpenML")
    # CLINC's own split has one unseen label, so there is nothing to tell apart.
    tables = [name for name in TABLES if name not in OWN_SPLIT]
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--seeds", type=int, default=5, help="how many seeds, counted from 0 (default: 5)")
    parser.add_argument(
        "--design", action="store_true", help="split the training part, and spare the test rows"
    )
    parser.add_argument(
        "--time", type=int, metavar="ROWS", help="only time this many synthetic rejected rows"
    )
    options = parser.parse_args(arguments)
    if options.time:
        print(time_many(options.time))
        return
    means = {}
    for name in options.tables:
        try:
            data = load(name, options.data)
        except DatasetUnavailableError as error:
            print(error, file=sys.stderr)
            continue
        print(name, file=sys.stderr, flush=True)
        data = training_part(data) if options.design else data
        means[name] = pd.DataFrame([compare(data, seed) for seed in range(options.seeds)]).mean()
    if not means:
        sys.exit("nothing was measured: check --data and --tables")
    table = pd.DataFrame(means).T
    table.loc["mean"] = overall = table.mean()
    rows = [[name, *(f"{score:.3f}" for score in scores)] for name, scores in table.iterrows()]
    print(markdown(["table", *table.columns], rows))
    lead = overall[OURS] - overall[list(RIVALS)].max()
    print(
        f"\nMeans over {options.seeds} seeds. Lead over the better HDBSCAN: {lead:+.3f}; the target is +0.05."
    )


if __name__ == "__main__":
    main()
