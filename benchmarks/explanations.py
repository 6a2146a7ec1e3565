"""Check explanations by planting changes: alter one column of a known row until the row is rejected.

    python -m benchmarks.explanations --data DIR

The model learns every class from the training part of a table. Each accepted test row has one random column
moved up or down, at random, in steps of a tenth of the column's standard deviation (whole steps where the
column holds whole numbers). The explanation is right if it ranks that column first. Beside it stands the
column with the largest z-score in the nearest class.

With `--speed`, it times the explanation of one row beside 20 single predictions instead.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Dataset, load
from benchmarks.printing import markdown
from benchmarks.timing import side_by_side
from benchmarks.trials import split_rows
from twisard import OpenSetClassifier

TABLES = ("har46", "letter", "pendigits", "satellite")
MOST_STEPS = 2000
TIMED_TABLES = ("letter", "har46", "har561", "nslkdd_train")
PREDICTIONS, TIMED_ROWS = 20, 100


def plant(
    model: OpenSetClassifier, rows: np.ndarray, steps: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Altered copies of the accepted ``rows``, each just rejected, and the column that was altered."""
    rows = rows[model.predict(rows) != model.unknown_label_]
    columns = random.integers(rows.shape[1], size=len(rows))
    moves, accepted = random.choice([-1, 1], len(rows)) * steps[columns], np.arange(len(rows))
    for _ in range(MOST_STEPS):
        rows[accepted, columns[accepted]] += moves[accepted]
        accepted = accepted[model.predict(rows[accepted]) != model.unknown_label_]
        if not len(accepted):
            return rows, columns
    raise ValueError(f"{len(accepted)} rows were still accepted after {MOST_STEPS} steps")


def measure(data: Dataset, seed: int, n_rows: int = 1000) -> dict[str, float]:
    """The share of planted columns that rank first and among the first three, and first by z-score."""
    (train, test), random = split_rows(data), np.random.default_rng(seed)
    X, y = data.X.to_numpy(float), data.y
    model = OpenSetClassifier(random_state=seed).fit(X[train], y[train])
    steps = X[train].std(axis=0) / 10
    steps = np.where((X[train] % 1 == 0).all(axis=0), np.ceil(steps), steps)
    rows, columns = plant(model, X[random.permutation(test)[:n_rows]], steps, random)
    explanations = model.explain(rows)
    right = explanations.columns == np.array([f"x{column}" for column in columns])[:, None]
    classes, nearest = pd.DataFrame(X[train]).groupby(y[train]), [each.nearest for each in explanations]
    z_scores = (rows - classes.mean().loc[nearest].to_numpy()) / classes.std().loc[nearest].to_numpy().clip(
        1e-9
    )
    return {
        "first": right[:, 0].mean(),
        "in the first three": right.any(axis=1).mean(),
        "first by z-score": np.mean(np.abs(z_scores).argmax(axis=1) == columns),
    }


def explain_one_row(data: Path | None = None, rounds: int = 5, table: str = "letter") -> tuple[float, float]:
    """The seconds that it takes to explain one new row, and to predict 20 rows one at a time.

    Rows come in the form that is quickest to predict: an array if they are all numbers, and otherwise a dict.
    Each is explained once beforehand, so the densities of their classes are at hand.
    """
    dataset = load(table, data)
    (train, test), X = split_rows(dataset), dataset.X
    new = X.iloc[np.random.default_rng(0).permutation(test)[:TIMED_ROWS]]
    if X.select_dtypes(exclude="number").empty:
        learned, rows = X.to_numpy(float)[train], list(new.to_numpy(float)[:, None])
    else:
        learned, rows = X.iloc[train], new.to_dict("records")
    with threadpool_limits(1):
        model = OpenSetClassifier().fit(learned, dataset.y[train])
        jobs = [lambda job=job: [job(row) for row in rows] for job in (model.explain, model.predict)]
        jobs[0]()
        explaining, predicting = side_by_side(*jobs, rounds=rounds)
    return explaining / len(rows), PREDICTIONS * predicting / len(rows)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="folder of data sets (docs/data.md); without it, OpenML")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--seeds", type=int, default=3, help="how many seeds, counted from 0 (default: 3)")
    parser.add_argument("--speed", action="store_true", help=f"time one row of {', '.join(TIMED_TABLES)}")
    options = parser.parse_args(arguments)
    rows = []
    if options.speed:
        for name in TIMED_TABLES:
            ours, theirs = explain_one_row(options.data, table=name)
            rows.append([name, f"{ours * 1e6:,.0f} µs", f"{theirs * 1e6:,.0f} µs", f"{theirs / ours:.1f}x"])
        print(markdown(["table", "explain one row", f"{PREDICTIONS} single predictions", "ratio"], rows))
        return
    for name in options.tables:
        data = load(name, options.data)
        shares = pd.DataFrame([measure(data, seed) for seed in range(options.seeds)]).mean()
        rows.append([name, *(f"{share:.1%}" for share in shares)])
    print(markdown(["table", *shares.index], rows))


if __name__ == "__main__":
    main()
