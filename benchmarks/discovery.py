"""Compare ways to group the rows that a model rejects, by adjusted mutual information with their classes.

    python -m benchmarks.discovery --data DIR
    python -m benchmarks.discovery --data DIR --no-labels
    python -m benchmarks.discovery --time 100000 [--no-labels]

The protocol is in ``benchmarks/trials.py``: 40% of the classes are unseen. Every method gets the same
rejected rows, false rejections included. Rows that it leaves out of every group are scored as one more group.
HDBSCAN is scikit-learn's, with its defaults, and Smith's codes are a default LatentClassifier's. k-means gets
min-max scaled rows and the number of unseen classes.

With --no-labels there is no model. `twisard.discover` and HDBSCAN get the vectors of the test sentences of
12, 30 or 75 random BANKING77 intents, or with --design 40 training sentences of each. An intent is found if
some group is more than half that intent and holds at least a quarter of its sentences.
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
from twisard import LatentClassifier, OpenSetClassifier, discover

OURS = "discover"
RIVALS = ("HDBSCAN, min-max", "HDBSCAN, standardised")
INTENT_COUNTS = (12, 30, 75)
SENTENCES = 40
"""The test file has this many sentences of each intent."""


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


def count_found(truth: np.ndarray, groups: np.ndarray) -> int:
    """How many classes make up over half of some group that holds at least a quarter of the class."""
    counts = pd.crosstab(groups, truth)
    is_match = counts.gt(counts.sum(axis=1) / 2, axis=0) & counts.ge(counts.sum() / 4)
    return int(is_match[counts.index >= 0].any().sum())


def compare_unlabelled(data: Dataset, n_intents: int, seed: int, part: str) -> pd.DataFrame:
    """The figures of each method, in one trial on the "train" or "test" part of some sentences' vectors."""
    random, in_part = np.random.default_rng(seed), (data.extra["split"] == part).to_numpy()
    intents = random.choice(np.unique(data.y), n_intents, replace=False)
    rows = [random.permutation(np.flatnonzero(in_part & (data.y == each)))[:SENTENCES] for each in intents]
    rows = random.permutation(np.concatenate(rows))
    vectors, truth = data.X.to_numpy()[rows], data.y[rows]
    groupings = {OURS: discover(vectors), "HDBSCAN": HDBSCAN(copy=True).fit_predict(vectors)}
    figures = {
        name: {
            "intents found": count_found(truth, groups),
            "AMI": adjusted_mutual_info_score(truth, groups),
            "groups": groups.max() + 1,
            "rows in no group": np.mean(groups < 0),
        }
        for name, groups in groupings.items()
    }
    return pd.DataFrame(figures).T


def report_unlabelled(data: Dataset, n_seeds: int, part: str) -> str:
    rows, n_met = [], 0
    for n_intents in INTENT_COUNTS:
        trials = [compare_unlabelled(data, n_intents, seed, part) for seed in range(n_seeds)]
        leads = pd.DataFrame([trial.loc[OURS] - trial.loc["HDBSCAN"] for trial in trials])
        n_met += int(((leads["intents found"] >= 0) & (leads["AMI"] > 0)).sum())
        for name, (found, score, n_groups, left) in (sum(trials) / n_seeds).iterrows():
            rows.append(
                [str(n_intents), name, f"{found:.1f}", f"{score:.3f}", f"{n_groups:.1f}", f"{left:.0%}"]
            )
    table = markdown(["intents", "method", *trials[0].columns], rows)
    n_trials = n_seeds * len(INTENT_COUNTS)
    target = "The target, as many intents as HDBSCAN at a higher AMI,"
    return f"{table}\n\nMeans over {n_seeds} seeds. {target} is met in {n_met} of {n_trials} trials."


def time_many(n_rows: int, n_columns: int = 40, with_model: bool = True) -> str:
    """Group rows of 20 unseen classes, one of them rare, on one thread."""
    random = np.random.default_rng(0)
    centres = random.normal(scale=2.5, size=(30, n_columns))
    known, unseen = random.integers(10, size=10_000), random.integers(10, 29, size=n_rows)
    unseen[:30] = 29
    model = OpenSetClassifier().fit(centres[known] + random.normal(size=(len(known), n_columns)), known)
    X = centres[unseen] + random.normal(size=(n_rows, n_columns))
    group = model.discover if with_model else discover
    group(X[:200])  # Compiles the kernels.
    start = time.perf_counter()
    groups = group(X)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    n_grouped = np.count_nonzero(model.predict(X) == model.unknown_label_) if with_model else n_rows
    return (
        f"{n_grouped:,} {'rejected ' * with_model}rows, {n_columns} columns: "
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
    parser.add_argument("--no-labels", action="store_true", help="group sentences with no model")
    options = parser.parse_args(arguments)
    if options.time:
        print(time_many(options.time, with_model=not options.no_labels))
        return
    if options.no_labels:
        try:
            data = load("banking77_minilm", options.data)
        except DatasetUnavailableError as error:
            sys.exit(str(error))
        print(report_unlabelled(data, options.seeds, "train" if options.design else "test"))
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
