"""The README's picture: an ordinary classifier beside OpenSetClassifier, meeting a class that is new."""

import argparse
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression

from reproductions.command import Results, execute, make_parser
from twisard import OpenSetClassifier
from twisard.report.canvas import COLOURS, GREY

NAMES = "ABC"
CENTRES = [(-3.6, 1.9), (-2.4, -2.0), (0.7, 0.6)]
NEW_CENTRE = (4.3, -2.0)
WIDTH, HEIGHT = 6.5, 4.6


def draw(ax: Axes, model: BaseEstimator, X: np.ndarray, y: np.ndarray, new: np.ndarray, grid: int) -> None:
    across, up = np.meshgrid(np.linspace(-WIDTH, WIDTH, grid), np.linspace(-HEIGHT, HEIGHT, grid))
    answers = model.predict(np.c_[across.ravel(), up.ravel()]).reshape(grid, grid)
    shades = ListedColormap(["white", *(to_rgba(colour, 0.25) for colour in COLOURS[:3])])  # unknown is -1
    ax.imshow(answers, cmap=shades, vmin=-1, vmax=2, origin="lower", extent=(-WIDTH, WIDTH, -HEIGHT, HEIGHT))
    ax.scatter(*X.T, s=3, color=np.array(COLOURS)[y], linewidths=0)
    for name, centre in zip(NAMES, CENTRES, strict=True):
        ax.text(
            *centre, name, ha="center", va="center", weight="bold", bbox={"boxstyle": "circle", "fc": "w"}
        )

    ax.scatter(*new.T, s=16, marker="x", color="black", linewidths=0.9)
    answer = pd.Series(model.predict(new)).mode()[0]
    verdict = "unknown" if answer < 0 else NAMES[answer]
    ax.text(NEW_CENTRE[0], -0.6, f"never seen,\ncalled “{verdict}”", ha="center", va="bottom")
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_color(GREY)


def run(options: argparse.Namespace) -> Results:
    X, y = make_blobs(900, centers=CENTRES, cluster_std=0.62, random_state=0)
    new = make_blobs(40, centers=[NEW_CENTRE], cluster_std=0.5, random_state=1)[0]
    models = {
        "An ordinary classifier always names a class": LogisticRegression(),
        "OpenSetClassifier says “unknown” elsewhere": OpenSetClassifier(),
    }
    figure, rejected = Figure((8.4, 3.4), layout="constrained"), {}
    for ax, (title, model) in zip(figure.subplots(1, 2), models.items(), strict=True):
        draw(ax, model.fit(X, y), X, y, new, 40 if options.quick else 450)
        ax.set_title(title)
        rejected[type(model).__name__] = np.mean(model.predict(new) < 0)
    return Results({"new_rows": pd.Series(rejected).to_frame("rejected")}, {"idea": figure})


def main(arguments: Sequence[str] | None = None) -> Results:
    return execute(make_parser("idea", __doc__), run, arguments)


if __name__ == "__main__":
    main()
