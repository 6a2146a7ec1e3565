"""Section 4.2 of Cardoso et al.: each human activity left out in turn (Figs. 5 and 7, Table 3)."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import RepeatedKFold
from sklearn.svm import SVC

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
from reproductions.methods import NAMES, paper_methods
from reproductions.pi_svm import InclusionSVM
from twisard.evaluation import false_rejection_rate, open_set_f1, rejection_precision, rejection_recall
from twisard.report import plot_matching

ACTIVITIES = {
    "WALKING": "Walking",
    "WALKING_UPSTAIRS": "Upstairs",
    "WALKING_DOWNSTAIRS": "Downstairs",
    "SITTING": "Sitting",
    "STANDING": "Standing",
    "LAYING": "Laying",
}
QUICK_STRIDE = 8
PRINTED_TABLE_3 = pd.DataFrame(
    [
        [0.029, 0.185, 0.368, 0.004, 0.111, 0.107],
        [0.464, 0.459, 0.700, 0.153, 0.479, 0.404],
        [0.661, 0.518, 0.342, 0.406, 0.672, 0.114],
        [0.201, 0.373, 0.388, 0.030, 0.279, 0.125],
        [0.341, 0.288, 0.021, 0.094, 0.173, 0.004],
        [0.464, 0.706, 0.000, 0.062, 0.999, 0.000],
        [0.360, 0.421, 0.303, 0.125, 0.452, 0.126],
    ],
    index=[*ACTIVITIES.values(), "Average"],
    columns=pd.MultiIndex.from_product(
        [["precision", "recall"], [NAMES[key] for key in ("optimal", "percentile", "pi-svm")]]
    ),
)


def methods(X: np.ndarray) -> dict[str, BaseEstimator]:
    """The paper's settings. The unary code spans each column's range over the whole table, as Eq. 3 needs."""
    return paper_methods(
        # The paper gives no kernel width: "auto" is LIBSVM's default, one over the number of columns.
        svm=SVC(C=1000, gamma="auto"),
        pi_svm=InclusionSVM(C=1000, gamma="auto", threshold=0.4),
        one_class=None,
        alpha=10,
        f_beta=2.5,
        n_rams=200,
        address_bits=50,
        resolution=20,
        feature_range=(X.min(axis=0), X.max(axis=0)),
    )


def trials(X: np.ndarray, y: np.ndarray, repeats: int, quick: bool) -> Iterator[Trial]:
    """Each fold six times, with one activity taken out of its training rows."""
    folds = RepeatedKFold(n_splits=5, n_repeats=repeats, random_state=0).split(X)
    for number, (train, test) in enumerate(islice(folds, repeats if quick else None)):
        for activity in ACTIVITIES.values():
            known = train[y[train] != activity]
            yield Trial(activity, number, X[known], y[known], X[test], y[test])


def measure(trial: Trial, predicted: np.ndarray) -> dict[str, float]:
    """Macro F1 counts "unknown" as a sixth class."""
    answers = trial.y_test, predicted, np.unique(trial.y_train)
    return {
        "macro F1": open_set_f1(*answers),
        "precision": rejection_precision(*answers),
        "recall": rejection_recall(*answers),
        "false rejections": false_rejection_rate(*answers),
    }


def with_average(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(Average=table.mean(axis=1))


def table_3(scores: pd.DataFrame) -> pd.DataFrame:
    """Precision and recall of rejection, beside the printed figures."""
    rejecting = [NAMES[key] for key in ("optimal", "percentile", "pi-svm", "open-set")]
    rows = {}
    for name in ("precision", "recall", "false rejections"):
        means = with_average(by_method_and_task(scores, name))
        for method in means.index.intersection(rejecting):
            rows[name, method, "ours"] = means.loc[method]
            if (name, method) in PRINTED_TABLE_3:
                rows[name, method, "printed"] = PRINTED_TABLE_3[name, method]
    return pd.DataFrame(rows).T


def figure_5(X: np.ndarray, y: np.ndarray, activity: str = "Downstairs") -> Figure:
    """The paper draws made-up matching rates; these are real."""
    models = {key: clone(methods(X)[key]).fit(X, y) for key in ("percentile", "optimal")}
    column = list(models["optimal"].classes_).index(activity)
    matching = models["optimal"].leave_one_out_matching(X, y)[:, column]
    thresholds = {
        "minimum (Eq. 5)": matching[y == activity].min(),
        "10th percentile (Eq. 7)": models["percentile"].thresholds_[column],
        "best F2.5 (Eq. 9)": models["optimal"].thresholds_[column],
    }
    figure = Figure((7, 4), layout="constrained")
    own, others = matching[y == activity], matching[y != activity]
    plot_matching(own, others, thresholds, label=f"Fig. 5: {activity}", ax=figure.subplots())
    return figure


def run(options: argparse.Namespace) -> Results:
    data = load("har46", options.data)
    stride = QUICK_STRIDE if options.quick else 1
    X, y = data.X.to_numpy()[::stride], np.array([ACTIVITIES[label] for label in data.y[::stride]])
    scores = score_methods(
        methods(data.X.to_numpy()), trials(X, y, options.repeats, options.quick), measure, options
    )
    means, deviations = (by_method_and_task(scores, "macro F1", statistic) for statistic in ("mean", "std"))

    figure = Figure((11, 4.5), layout="constrained")
    plot_bars(means, deviations, figure.subplots(), "Macro F1")
    figure.suptitle("Fig. 7: UCI-HAR, by the activity left out of training")
    overall = scores.assign(split=scores["task"] + scores["split"].astype(str), task="all activities")
    tables = {
        "table3": table_3(scores),
        "macro_f1": with_average(means),
        "splits_run": by_method_and_task(scores, "macro F1", "count"),
        "wilcoxon": wilcoxon_tests(pd.concat([overall, scores]), "macro F1"),
    }
    return Results(tables, {"fig5": figure_5(X, y), "fig7": figure})


def main(arguments: Sequence[str] | None = None) -> Results:
    parser = make_parser("har", __doc__, repeats=40, repeat="runs of fivefold cross-validation")
    add_only_option(parser, methods(np.zeros((1, 1))))
    return execute(parser, run, arguments)


if __name__ == "__main__":
    main()
