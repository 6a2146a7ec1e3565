"""Section 4.3 of Cardoso et al.: one class of images against 87 others (Fig. 8).

The paper's LBP88 table is not at hand. Without --table this runs on cifar100_lbp59, a stand-in of the same
shape, whose figures can't be compared with the paper's.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, OneClassSVM

from benchmarks.datasets import load
from reproductions.command import InputError, Results, execute, make_parser
from reproductions.comparison import (
    Trial,
    add_only_option,
    by_method_and_task,
    plot_bars,
    score_methods,
    wilcoxon_tests,
)
from reproductions.methods import UNKNOWN, OneClass, paper_methods
from reproductions.pi_svm import InclusionSVM

TARGET = "target"
STAND_IN = "cifar100_lbp59"
N_CLASSES, N_TRAIN, N_TEST = 88, 70, 30
N_NEGATIVE_CLASSES, N_NEGATIVE_TRAIN, N_NEGATIVE_TEST = 5, 14, 5
QUICK_TARGETS = 4

# The paper gives neither C nor nu, so they have LIBSVM's defaults.
METHODS = paper_methods(
    svm=SVC(gamma=35),
    pi_svm=InclusionSVM(gamma=35, threshold=0.5),
    one_class=OneClass(OneClassSVM(gamma=35), TARGET),
    alpha=50,
    f_beta=0.4,
    n_rams=590,
    address_bits=100,
    resolution=1000,
    feature_range=(0, 1),
)


def splits(y: np.ndarray, round_number: int) -> Iterator[tuple[object, np.ndarray, np.ndarray]]:
    """One round: each of 88 random classes as the target, with its 140 training and 465 test rows."""
    random = np.random.default_rng(round_number)
    labels, counts = np.unique(y, return_counts=True)
    eligible = labels[counts >= N_TRAIN + N_TEST]
    if len(eligible) < N_CLASSES:
        raise InputError(f"the protocol needs {N_CLASSES} classes of 100 rows; the table has {len(eligible)}")
    members = {
        label: np.flatnonzero(y == label) for label in random.choice(eligible, N_CLASSES, replace=False)
    }
    for target, rows in members.items():
        own = random.permutation(rows)
        others = [random.permutation(rows) for label, rows in members.items() if label != target]
        seen = random.choice(len(others), N_NEGATIVE_CLASSES, replace=False)
        train = [own[:N_TRAIN], *(others[index][:N_NEGATIVE_TRAIN] for index in seen)]
        test = [own[-N_TEST:], *(rows[-N_NEGATIVE_TEST:] for rows in others)]
        yield target, np.concatenate(train), np.concatenate(test)


def trials(X: np.ndarray, y: np.ndarray, task: str, repeats: int, quick: bool) -> Iterator[Trial]:
    for round_number in range(repeats):
        for index, (target, train, test) in enumerate(splits(y, round_number)):
            if quick and index == QUICK_TARGETS:
                break
            labels = np.where(y == target, TARGET, UNKNOWN)
            yield Trial(
                task, round_number * N_CLASSES + index, X[train], labels[train], X[test], labels[test]
            )


def measure(trial: Trial, predicted: np.ndarray) -> dict[str, float]:
    """The targeted class is the positive one."""
    wanted, accepted = trial.y_test == TARGET, predicted == TARGET
    hits = np.sum(wanted & accepted)
    return {
        "recall": hits / wanted.sum(),
        "precision": hits / max(accepted.sum(), 1),
        "F1": 2 * hits / (wanted.sum() + accepted.sum()),
    }


def read_histograms(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The user's own table: a column ``label``, and counts or shares in all the others."""
    try:
        table = pd.read_csv(path, dtype={"label": str}, keep_default_na=False)
        X = table.drop(columns="label").to_numpy(dtype=float)
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} needs a column 'label' and numbers in the others: {error}") from error
    if not (X.size and np.isfinite(X).all() and (X >= 0).all()):
        raise InputError(f"{path} must hold histograms: finite numbers, none negative")
    return X, table["label"].to_numpy(dtype=str)


def run(options: argparse.Namespace) -> Results:
    if options.table:
        (X, y), task = read_histograms(options.table), options.table.name
    else:
        data = load(STAND_IN, options.data)
        X, y, task = data.X.to_numpy(dtype=float), data.y, f"{STAND_IN} (a stand-in, not LBP88)"
    # As shares, bins lie in Eq. 3's range of 0 to 1, and are small enough to need a resolution of 1,000.
    shares = normalize(X, "l1")
    scores = score_methods(METHODS, trials(shares, y, task, options.repeats, options.quick), measure, options)
    scores = scores[scores["task"] == task]
    means, deviations = (
        pd.DataFrame(
            {
                name: by_method_and_task(scores, name, statistic)[task]
                for name in ("recall", "precision", "F1")
            }
        )
        for statistic in ("mean", "std")
    )
    figure = Figure((10, 4.5), layout="constrained")
    plot_bars(means, deviations, figure.subplots(), "Score")
    figure.suptitle(f"The protocol of Fig. 8 on {task}", parse_math=False)
    tables = {
        "means": means.assign(splits=by_method_and_task(scores, "F1", "count")[task]).rename_axis(index=task),
        "wilcoxon": wilcoxon_tests(scores, "F1"),
    }
    return Results(tables, {"fig8": figure})


def main(arguments: Sequence[str] | None = None) -> Results:
    parser = make_parser("lbp88", __doc__, repeats=5, repeat="rounds of 88 classes")
    parser.add_argument("--table", type=Path, metavar="CSV", help="histograms, and a column 'label'")
    add_only_option(parser, METHODS)
    return execute(parser, run, arguments)


if __name__ == "__main__":
    main()
