"""How true the confidence is, and what a bound on wrong answers costs.

    python -m benchmarks.confidence --data DIR

deciles  The quality benchmark's draws, on every table with at least 1,000 test rows. The known test rows of
all
         seeds are cut into tenths by confidence, and each tenth's mean is compared with its share named
         rightly.
bound    BANKING77's embeddings, with 20 examples of each intent and a max_error_rate of 0.02. Logistic
regression
         has the C of 1, 10, 100 or 1,000 with the least cross-validated loss, and is held to the bound by the
         same rule, on its cross-validated confidence. It rejects no row as unfamiliar.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks import datasets
from benchmarks.printing import print_table
from benchmarks.quality_tables import verdict
from benchmarks.trials import TABLES, open_set_trial, split_rows
from twisard import OpenSetClassifier

BOUND, EXAMPLES, FEWEST_TEST_ROWS = 0.02, 20, 1000


def decile_gaps(data: datasets.Dataset, n_seeds: int) -> np.ndarray:
    """For each tenth of the known test rows, its mean confidence less its share named rightly."""
    confidences, right = [], []
    for seed in range(n_seeds):
        train, test = open_set_trial(data, seed)
        test = test[np.isin(data.y[test], data.y[train])]
        decision = (
            OpenSetClassifier(random_state=seed)
            .fit(data.X.iloc[train], data.y[train])
            .decide(data.X.iloc[test])
        )
        confidences.append(decision.confidence)
        right.append(decision.nearest == data.y[test])
    order, gaps = np.argsort(np.concatenate(confidences)), np.concatenate(confidences) - np.concatenate(right)
    return np.array([gaps[rows].mean() for rows in np.array_split(order, 10)])


def logistic_regression(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each new row's class, and whether it is answered."""
    models = [LogisticRegression(C=strength, max_iter=300) for strength in (1, 10, 100, 1000)]
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    held_out = [cross_val_predict(model, X, y, cv=folds, method="predict_proba") for model in models]
    best = int(np.argmin([log_loss(y, each) for each in held_out]))
    model, order = models[best].fit(X, y), np.argsort(-held_out[best].max(axis=1))
    wrong = np.cumsum((model.classes_[held_out[best].argmax(axis=1)] != y)[order]) + 1
    within = np.flatnonzero(wrong <= BOUND * (np.arange(len(y)) + 2))
    least = held_out[best].max(axis=1)[order[within[-1]]] if len(within) else np.inf
    return model.predict(new), model.predict_proba(new).max(axis=1) >= least


def with_a_bound(data: datasets.Dataset, seed: int) -> list[list[float]]:
    """For each method, the share of test rows that are answered, and of those answers that are wrong."""
    random, training = np.random.default_rng(seed), (data.extra["split"] == "train").to_numpy()
    members = (np.flatnonzero(training & (data.y == label)) for label in np.unique(data.y))
    train = np.concatenate([random.permutation(rows)[:EXAMPLES] for rows in members])
    X, y, new, truth = (
        data.X.to_numpy()[train],
        data.y[train],
        data.X.to_numpy()[~training],
        data.y[~training],
    )
    decision = OpenSetClassifier(max_error_rate=BOUND, random_state=seed).fit(X, y).decide(new)
    answers = (decision.nearest, decision.accepted), logistic_regression(X, y, new)
    return [[answered.mean(), np.mean((named != truth)[answered])] for named, answered in answers]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder that docs/data.md describes")
    parser.add_argument("--parts", nargs="+", choices=["deciles", "bound"], default=["deciles", "bound"])
    parser.add_argument("--tables", nargs="+", default=[*TABLES, *datasets.EVERYDAY, *datasets.MIXED])
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    if "deciles" in options.parts:
        tables = (datasets.load(name, options.data) for name in options.tables)
        gaps = {
            data.name: decile_gaps(data, options.seeds)
            for data in tables
            if len(split_rows(data).test) >= FEWEST_TEST_ROWS
        }
        rows = [
            [name, f"{np.abs(own).mean():.3f}", f"{own[np.abs(own).argmax()]:+.3f}"]
            for name, own in gaps.items()
        ]
        print_table(["table", "mean gap", "widest gap"], rows)
        for name, measure in (("mean", np.mean), ("widest", np.max)):
            n_within = sum(measure(np.abs(own)) <= 0.03 for own in gaps.values())
            print(
                verdict(
                    f"The {name} gap is within 0.03 on {n_within} of {len(gaps)} tables",
                    n_within == len(gaps),
                )
            )
    if "bound" in options.parts:
        data = datasets.load("banking77_minilm", options.data)
        ours, theirs = np.mean([with_a_bound(data, seed) for seed in range(options.seeds)], axis=0)
        rows = [
            [name, *(f"{share:.1%}" for share in own)]
            for name, own in (("OpenSetClassifier", ours), ("logistic regression", theirs))
        ]
        print_table(["method", "answered", "wrong answers"], rows)
        print(
            verdict(
                "At most 2.5% wrong, with as many rows answered", ours[1] <= 0.025 and ours[0] >= theirs[0]
            )
        )


if __name__ == "__main__":
    main()
