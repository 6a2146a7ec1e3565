"""Section III of Smith: Fisher's irises, and a simulated species that training never showed (Figs. 1, 2)."""

import argparse
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

from reproductions.command import Results, execute, make_parser
from twisard import LatentClassifier, OpenSetClassifier
from twisard.report import plot_projection
from twisard.report.canvas import COLOURS

PRINTED_WEIGHTS = np.array([-3.308998, -2.759132, 8.866048, 9.392551])
PRINTED_CODES = {"setosa": -2, "versicolor": 1, "virginica": 3, "new": 0}
EQUATION_2 = "Eq. 2: cuts at 6 and 30"
CORRECTED = "round(y/10 - 1)"
MODELS = {
    EQUATION_2: LatentClassifier(PRINTED_WEIGHTS, [6, 30]),
    "round(y/10 + 0.6), as printed": LatentClassifier(PRINTED_WEIGHTS, step=10, offset=0.6),
    CORRECTED: LatentClassifier(PRINTED_WEIGHTS, step=10, offset=-1),
    "learned rounding": LatentClassifier(PRINTED_WEIGHTS),
    "learned weights and rounding": LatentClassifier(),
    "OpenSetClassifier": OpenSetClassifier(),
}


def hybrid_contrast_weights(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The discriminant of 4 virginica + versicolor - 5 setosa, to set beside the printed weights."""
    contrast = {"setosa": -5, "versicolor": 1, "virginica": 4}
    difference = sum(factor * X[y == name].mean(axis=0) for name, factor in contrast.items())
    covariance = sum(factor**2 * np.cov(X[y == name].T) for name, factor in contrast.items())
    return np.linalg.solve(covariance, difference)


def weights_table(X: np.ndarray, y: np.ndarray, columns: list[str]) -> pd.DataFrame:
    """Each set of weights at the length of the printed ones, with the class means along it."""
    rows = {
        "printed": PRINTED_WEIGHTS,
        "Fisher's contrast": hybrid_contrast_weights(X, y),
        "LatentClassifier": LatentClassifier(n_directions=1).fit(X, y).weights_[0],
    }
    length = np.linalg.norm(PRINTED_WEIGHTS)
    weights = np.array([row * length / np.linalg.norm(row) for row in rows.values()])
    table = pd.DataFrame(weights, index=list(rows), columns=columns)
    table["cosine to printed"] = weights @ PRINTED_WEIGHTS / length**2
    return table.assign(**{f"{name} mean": weights @ X[y == name].mean(axis=0) for name in np.unique(y)})


def new_species(X: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    """50 flowers like versicolor at half the size. The paper says only "much smaller features"."""
    parent = X[y == "versicolor"]
    return np.random.default_rng(seed).multivariate_normal(parent.mean(axis=0), np.cov(parent.T), 50) / 2


def draw(model: LatentClassifier, X: np.ndarray, y: np.ndarray, title: str) -> Figure:
    """Two of the four measurements, beside the projection with the model's bands."""
    figure = Figure((11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(2, 3))
    for name, colour in zip(dict.fromkeys(y), COLOURS, strict=False):
        left.scatter(*X[y == name][:, [0, 2]].T, s=14, color=colour)
    left.set(xlabel="Sepal length (cm)", ylabel="Petal length (cm)")
    answers = zip(*model.recognize(X), strict=True)
    plot_projection(
        model.project(X),
        y,
        lambda line: model.decision_(line[:, None]),
        known={code: label for label, _, (code,) in answers if label in model.classes_},
        ax=right,
    )
    figure.suptitle(title)
    return figure


def run(options: argparse.Namespace) -> Results:
    iris = load_iris()
    X, y = iris.data, iris.target_names[iris.target]
    new = np.concatenate([new_species(X, y, seed) for seed in range(options.repeats)])
    means = [*(X[y == name].mean(axis=0) for name in iris.target_names), new.mean(axis=0)]

    decisions, codes = {}, {"stated in the paper": PRINTED_CODES}
    for name, model in MODELS.items():
        model.fit(X, y)
        decisions[name] = {
            "training rows right, of 150": np.sum(model.predict(X) == y),
            "new species told apart": np.mean(~np.isin(model.predict(new), model.classes_)),
        }
        if isinstance(model, LatentClassifier):
            codes[name] = dict(zip(PRINTED_CODES, model.codes(means)[:, 0], strict=True))
            decisions[name] |= {
                field: getattr(model.decision_, field, [np.nan])[0] for field in ("step", "offset")
            }

    with_new = np.r_[X, new[:50]], np.r_[y, ["new species"] * 50]
    tables = {
        "weights": weights_table(X, y, iris.feature_names),
        "codes_of_means": pd.DataFrame(codes).T,
        "decisions": pd.DataFrame(decisions).T,
    }
    figures = {
        "fig1": draw(MODELS[EQUATION_2], X, y, "Fig. 1: Fisher's irises under the cuts of Eq. 2"),
        "fig2": draw(MODELS[CORRECTED], *with_new, f"Fig. 2: a new species under {CORRECTED}"),
    }
    return Results(tables, figures)


def main(arguments: Sequence[str] | None = None) -> Results:
    parser = make_parser("iris", __doc__, repeats=20, repeat="draws of 50 flowers of the new species")
    return execute(parser, run, arguments)


if __name__ == "__main__":
    main()
