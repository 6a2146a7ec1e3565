"""Section 4.1 of Cardoso et al.: faulty transformers from dissolved gases (Algorithm 4, Table 2, Fig. 6)."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import BaseCrossValidator, RepeatedKFold
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC, OneClassSVM

from benchmarks.datasets import load
from reproductions.command import Results, execute, make_parser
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
from twisard.evaluation import ClusterHoldout, coverage

NORMAL = "normal"
CLOSED = "fivefold CV"
N_CLUSTERS = 10
QUICK_SPLITS = 3
PRINTED_SPLITS = (4500, 25_200, 4500, 5000)
PRINTED_COVERAGE = (43, 56, 64, 100)


class AlwaysFaulty(DummyClassifier):
    """The trivial answer. Most test rows are faulty, so its F1 is high."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.full(len(X), UNKNOWN)


METHODS = {
    **paper_methods(
        svm=SVC(C=10, gamma=10),
        pi_svm=InclusionSVM(C=10, gamma=10, threshold=0.5),  # the paper gives no P for this task
        # So wide a kernel is nearly flat, and at its usual tolerance the solver stops before it has begun.
        one_class=OneClass(OneClassSVM(nu=0.005, gamma=0.025, tol=1e-9), NORMAL),
        alpha=5,
        f_beta=1,
        n_rams=100,
        address_bits=100,
        resolution=100,
        feature_range=(0, 1),
        closed_set_rams=10,
    ),
    "trivial": AlwaysFaulty(),
}


def splitters(repeats: int) -> dict[str, BaseCrossValidator]:
    """The four tasks. A repeat is one call of Algorithm 4, or ten runs of fivefold cross-validation."""
    open_set = {
        f"s={s}": ClusterHoldout(NORMAL, s, n_clusters=N_CLUSTERS, n_repeats=repeats) for s in (2, 5, 8)
    }
    return {**open_set, CLOSED: RepeatedKFold(n_splits=5, n_repeats=10 * repeats, random_state=0)}


def table_2(repeats: int) -> pd.DataFrame:
    """The size and coverage of each task."""
    classes = [(1, 1 + s, 1 + N_CLUSTERS) for s in (2, 5, 8)] + [(2, 2, 2)]
    table = pd.DataFrame(classes, index=list(splitters(1)), columns=["targeted", "known", "existing"])
    table["splits"] = [splitter.get_n_splits() for splitter in splitters(repeats).values()]
    table["printed splits"] = PRINTED_SPLITS
    table["coverage %"] = [round(100 * coverage(*counts)) for counts in classes]
    table["printed coverage %"] = PRINTED_COVERAGE
    return table


def trials(gases: np.ndarray, y: np.ndarray, repeats: int, quick: bool) -> Iterator[Trial]:
    """Every task on both scalings, since the paper names none. Columns span 0 to 1 over the whole table."""
    for scaling, values in (("raw", gases), ("log", np.log10(np.maximum(gases, 1)))):
        X = minmax_scale(values)
        for task, splitter in splitters(repeats).items():
            labels = y if task == CLOSED else np.where(y == NORMAL, NORMAL, UNKNOWN)
            stride = splitter.get_n_splits() // QUICK_SPLITS if quick else 1
            for number, (train, test) in islice(enumerate(splitter.split(X, y)), stride - 1, None, stride):
                yield Trial(f"{scaling}, {task}", number, X[train], labels[train], X[test], y[test])


def measure(trial: Trial, predicted: np.ndarray) -> dict[str, float]:
    """Any answer but "normal" is an alarm. F1 is that of the faulty rows."""
    faulty, alarm = trial.y_test != NORMAL, predicted != NORMAL
    return {
        "F1": 2 * np.sum(faulty & alarm) / (faulty.sum() + alarm.sum()),
        "balanced accuracy": (alarm[faulty].mean() + 1 - alarm[~faulty].mean()) / 2,
    }


def run(options: argparse.Namespace) -> Results:
    data = load("dga", options.data)
    splits = trials(data.X.to_numpy(dtype=float), data.y, options.repeats, options.quick)
    scores = score_methods(METHODS, splits, measure, options)
    means, deviations = (by_method_and_task(scores, "F1", statistic) for statistic in ("mean", "std"))

    figure = Figure((11, 7.5), layout="constrained")
    for ax, scaling in zip(figure.subplots(2), ("raw", "log"), strict=True):
        plot_bars(means.filter(like=scaling), deviations.filter(like=scaling), ax, "F1")
    figure.suptitle("Fig. 6: finding faulty transformers, with raw and with logarithmic concentrations")
    tables = {
        "table2": table_2(options.repeats),
        "f1": means,
        "balanced_accuracy": by_method_and_task(scores, "balanced accuracy"),
        "splits_run": by_method_and_task(scores, "F1", "count"),
        "wilcoxon": wilcoxon_tests(scores, "F1"),
    }
    return Results(tables, {"fig6": figure})


def main(arguments: Sequence[str] | None = None) -> Results:
    parser = make_parser(
        "dga", __doc__, repeats=100, repeat="calls of Algorithm 4, each with 50 closed splits"
    )
    add_only_option(parser, METHODS)
    return execute(parser, run, arguments)


if __name__ == "__main__":
    main()
