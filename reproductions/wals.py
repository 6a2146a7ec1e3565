"""Section IV of Smith: a perceptron trained on 23 languages, applied to all of WALS (Figs. 3 to 5)."""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import pair_confusion_matrix

from benchmarks.datasets import Dataset, load
from reproductions.command import InputError, Results, execute, make_parser
from twisard import LatentClassifier
from twisard.report.canvas import BLUE, ORANGE

NAMED = ("English", "Mandarin", "Japanese", "French", "German", "Spanish")
N_TRAINING, PRINTED_LANGUAGES, PRINTED_CODES = 23, 2076, 279
CUTS, ROUNDING = "perceptron, 22 cuts", "perceptron, learned rounding"


def training_languages(data: Dataset, by_description: np.ndarray) -> np.ndarray:
    """The six that the paper names, and the 17 best described of the others."""
    named = np.flatnonzero(data.extra["name"].isin(NAMED))
    return np.r_[named, by_description[~np.isin(by_description, named)]][:N_TRAINING]


def indicators(X: pd.DataFrame, train: np.ndarray) -> np.ndarray:
    """The perceptron's features, for the random projection: one for each value seen in training."""
    columns = [
        (cells == value).astype(float).where(cells.notna())
        for _, cells in X.items()
        for value in cells.iloc[train].dropna().unique()
    ]
    return np.column_stack(columns)


def codes_by_method(data: Dataset, train: np.ndarray, seeds: range) -> Iterator[tuple[str, int, np.ndarray]]:
    """Each method's code for every language, for each seed."""
    X, y, flat = data.X, data.y[train], indicators(data.X, train)
    for seed in seeds:
        perceptron = LatentClassifier("perceptron", n_directions=1, categorical=list(X), random_state=seed)
        yield CUTS, seed, perceptron.set_params(decision="cuts").fit(X.iloc[train], y).codes(X)[:, 0]
        codes = perceptron.set_params(decision="round").fit(X.iloc[train], y).codes(X)[:, 0]
        yield ROUNDING, seed, codes

        random = LatentClassifier(np.random.default_rng(seed).normal(size=flat.shape[1]))
        yield "random projection, learned rounding", seed, random.fit(flat[train], y).codes(flat)[:, 0]
        # The count of codes follows the step, so the control also runs with the perceptron's.
        random.set_params(step=np.ptp(random.project(flat[train])) / np.ptp(codes[train]))
        yield "random projection, same span", seed, random.fit(flat[train], y).codes(flat)[:, 0]


def measure(codes: np.ndarray, train: np.ndarray, best: np.ndarray, families: np.ndarray) -> dict[str, float]:
    pairs = pair_confusion_matrix(families, codes)
    return {
        "codes of the 23": len(set(codes[train])),
        "codes of all": len(set(codes)),
        f"codes of the {PRINTED_LANGUAGES} best described": len(set(codes[best])),
        "same code, same family": pairs[1, 1] / pairs[:, 1].sum(),
    }


def draw(codes: np.ndarray, known: np.ndarray, title: str, xlabel: str) -> Figure:
    figure = Figure((8, 3.6), layout="constrained")
    ax = figure.subplots()
    values, counts = np.unique(codes, return_counts=True)
    ax.bar(values, counts, width=max(0.9, np.ptp(values) / 600), color=BLUE)
    ax.plot(known, np.zeros(len(known)), "^", color=ORANGE, clip_on=False, label="a training language")
    ax.set(title=title, xlabel=xlabel, ylabel="Languages")
    ax.yaxis.get_major_locator().set_params(integer=True)
    ax.margins(y=0.2)
    ax.legend(loc="upper right")
    return figure


def run(options: argparse.Namespace) -> Results:
    data = load("wals", options.data)
    if not {"name", "family"} <= set(data.extra):
        raise InputError("the WALS table needs the columns name and family (docs/data.md)")
    by_description = np.argsort(data.X.isna().sum(axis=1).to_numpy(), kind="stable")
    train, families = training_languages(data, by_description), pd.factorize(data.extra["family"])[0]

    rows, first = [], {}
    for method, _, codes in codes_by_method(data, train, range(options.repeats)):
        first.setdefault(method, codes)
        rows.append({"method": method, **measure(codes, train, by_description[:PRINTED_LANGUAGES], families)})
    runs = pd.DataFrame(rows).groupby("method", sort=False)
    table = runs.median().join(runs["codes of all"].agg(fewest="min", most="max"))
    table.loc["printed"] = {"codes of the 23": N_TRAINING, "codes of all": PRINTED_CODES}
    chance = pair_confusion_matrix(families, np.zeros(len(families)))
    table.loc["any two languages", "same code, same family"] = chance[1, 1] / chance.sum()

    classes, codes, n = first[CUTS], first[ROUNDING], len(data.y)
    figures = {
        "fig3": draw(classes, classes[train], f"Fig. 3: {n:,} languages forced into 23 classes", "Class"),
        "fig4": draw(codes[train], codes[train], "Fig. 4: the 23 training languages on the integers", "Code"),
        "fig5": draw(codes, codes[train], f"Fig. 5: {n:,} languages on {len(set(codes))} codes", "Code"),
    }
    languages = data.extra.iloc[train][["name", "family"]].assign(code=codes[train]).sort_values("code")
    return Results({"codes": table, "training_languages": languages.set_index("name")}, figures)


def main(arguments: Sequence[str] | None = None) -> Results:
    return execute(
        make_parser("wals", __doc__, repeats=20, repeat="seeds; the table has medians"), run, arguments
    )


if __name__ == "__main__":
    main()
