"""Run several methods on the same splits, and compare their scores."""

import argparse
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from rich.console import Console
from rich.progress import track
from scipy.stats import wilcoxon
from sklearn.base import BaseEstimator, clone

from reproductions.methods import NAMES

SIGNIFICANCE = 0.01


class Trial(NamedTuple):
    """One split of one task. Its ``number`` names the same rows in every run, whatever ``--repeats`` is."""

    task: str
    number: int
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


Measure = Callable[[Trial, np.ndarray], dict[str, float]]


def add_only_option(parser: argparse.ArgumentParser, keys: Iterable[str]) -> None:
    """Let the user run some of the methods."""
    choices = list(keys)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=choices,
        metavar="METHOD",
        help=f"run these, and take the others' scores from the last run: {', '.join(choices)}",
    )


def score_methods(
    methods: dict[str, BaseEstimator], trials: Iterable[Trial], measure: Measure, options: argparse.Namespace
) -> pd.DataFrame:
    """Give a row of measures for each task, split and method, and keep them in the run's scores.csv."""
    chosen = {NAMES[key]: method for key, method in methods.items() if key in (options.only or methods)}
    console, rows = Console(stderr=True), []
    for trial in track(trials, "Scoring", console=console, transient=True, disable=not console.is_terminal):
        for name, method in chosen.items():
            model = clone(method)
            if "random_state" in model.get_params():
                model.set_params(random_state=trial.number)  # a new wiring for each split
            predicted = model.fit(trial.X_train, trial.y_train).predict(trial.X_test)
            rows.append(
                {"task": trial.task, "split": trial.number, "method": name, **measure(trial, predicted)}
            )

    scores, path = pd.DataFrame(rows), options.folder / "scores.csv"
    if options.only and path.exists():
        earlier = pd.read_csv(path)
        scores = pd.concat([earlier[~earlier["method"].isin(list(chosen))], scores], ignore_index=True)
    scores.to_csv(path, index=False)
    return scores


def by_method_and_task(scores: pd.DataFrame, measure: str, statistic: str = "mean") -> pd.DataFrame:
    """A statistic of one measure, with methods in the paper's order down the side and tasks along the top."""
    table = scores.pivot_table(measure, index="method", columns="task", aggfunc=statistic, dropna=False)
    return table.loc[[name for name in NAMES.values() if name in table.index], scores["task"].unique()]


def wilcoxon_tests(scores: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Two-sided signed-rank tests of each tWiSARD against each other method, on the splits that both ran."""
    rows = []
    for task, of_task in scores.groupby("task", sort=False):
        paired = of_task.pivot(index="split", columns="method", values=measure)
        present = [name for name in NAMES.values() if name in paired]
        for ours in (name for name in present if name.startswith("tWiSARD")):
            for other in (name for name in present if name != ours):
                # Rounded, so that the last bit of a float doesn't turn a tie into a win.
                lead = (paired[ours] - paired[other]).dropna().round(12)
                p_value = (
                    wilcoxon(lead, method="approx" if len(lead) > 50 else "exact").pvalue
                    if lead.any()
                    else 1.0
                )
                ahead = (np.sign(lead) * lead[lead != 0].abs().rank()).sum() > 0
                verdict = "no difference" if p_value >= SIGNIFICANCE else "better" if ahead else "worse"
                rows.append((task, ours, other, len(lead), lead.mean(), p_value, verdict))
    columns = ["task", "method", "against", "splits", "mean lead", "p-value", "verdict"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:3])


def plot_bars(means: pd.DataFrame, deviations: pd.DataFrame, ax: Axes, ylabel: str) -> None:
    """A group of bars for each column and a bar for each method, as in Figs. 6 to 8."""
    colours = dict(zip(NAMES.values(), colormaps["tab10"].colors, strict=True))
    width, places = 0.85 / len(means), np.arange(means.shape[1])
    for index, name in enumerate(means.index):
        ax.bar(
            places + (index - (len(means) - 1) / 2) * width,
            means.loc[name],
            width,
            yerr=deviations.loc[name].fillna(0),
            color=colours[name],
            label=name,
            error_kw={"linewidth": 0.6},
        )
    ax.set_xticks(places, means.columns)
    ax.set(ylim=(0, 1), ylabel=f"{ylabel} (mean and standard deviation)", axisbelow=True)
    ax.grid(axis="y", color="#e4e4e4")
    if not ax.figure.legends:
        ax.figure.legend(loc="outside lower center", ncols=5, frameon=False)
