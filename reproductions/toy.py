"""Figs. 2 to 4 of Cardoso et al.: how near each method finds the plane to 100 points."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import norm
from sklearn.covariance import EmpiricalCovariance
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import OneClassSVM

from reproductions.command import Results, execute, make_parser
from twisard import OpenSetClassifier, WiSARD
from twisard.report import plot_proximity

Score = Callable[[np.ndarray], np.ndarray]

N_POINTS, N_FRESH = 100, 500
SHAPES: dict[str, Callable[[int, int], np.ndarray]] = {
    "gaussian blob": lambda n, seed: np.random.default_rng(seed).multivariate_normal(
        [0, 0], [[1, 0.6], [0.6, 1]], n
    ),
    "two circles": lambda n, seed: make_circles(n, noise=0.04, factor=0.45, random_state=seed)[0],
    "two moons": lambda n, seed: make_moons(n, noise=0.06, random_state=seed)[0],
}


def proximities(X: np.ndarray, seed: int) -> dict[str, Score]:
    """Each method's score, fitted on points in the unit square. The paper gives no settings."""
    one_class = np.zeros(len(X), dtype=int)
    wisard = WiSARD(n_rams=200, address_bits=40, resolution=100, feature_range=(0, 1), random_state=seed)
    wisard.fit(X, one_class)
    open_set = OpenSetClassifier(random_state=seed).fit(X, one_class)
    covariance = EmpiricalCovariance().fit(X)
    neighbours = NearestNeighbors(n_neighbors=5).fit(X)
    return {
        "WiSARD": lambda points: wisard.matching(points)[:, 0],
        "Mahalanobis": lambda points: -np.sqrt(covariance.mahalanobis(points)),
        "naive Bayes": lambda points: norm.pdf(points, X.mean(axis=0), X.std(axis=0)).prod(axis=1),
        "nearest neighbours": lambda points: -neighbours.kneighbors(points)[0].mean(axis=1),
        "one-class SVM": OneClassSVM(gamma=200, nu=0.1).fit(X).score_samples,
        "OpenSetClassifier": lambda points: open_set.recognize(points).p_value,
    }


def draw(X: np.ndarray, scores: dict[str, Score], title: str, grid: int) -> Figure:
    figure = Figure((10, 6.6), layout="constrained")
    panels = figure.subplots(2, 3, subplot_kw={"xticks": [], "yticks": [], "aspect": "equal"})
    for ax, (name, score) in zip(panels.flat, scores.items(), strict=True):
        plot_proximity(score, X, bounds=(0, 1, 0, 1), grid=grid, title=name, colorbar=False, ax=ax)
    figure.colorbar(panels[0, 0].collections[0], ax=panels, label="Proximity")
    figure.suptitle(title)
    return figure


def run(options: argparse.Namespace) -> Results:
    """The paper shows pictures alone. The table adds how well each score tells new points from the plane."""
    figures, areas = {}, defaultdict(list)
    is_fresh = np.arange(2 * N_FRESH) < N_FRESH
    for number, (shape, make) in enumerate(SHAPES.items(), start=2):
        for seed in range(options.repeats):
            sample = make(N_POINTS, 2 * seed)
            scaler = MinMaxScaler((0.15, 0.85)).fit(sample)
            X, fresh = scaler.transform(sample), scaler.transform(make(N_FRESH, 2 * seed + 1))
            points = np.r_[fresh, np.random.default_rng([seed, number]).random((N_FRESH, 2))]
            scores = proximities(X, seed)
            for name, score in scores.items():
                areas[name, shape].append(roc_auc_score(is_fresh, score(points)))
            if seed == 0:
                figures[f"fig{number}"] = draw(
                    X, scores, f"Fig. {number}: {shape}", 20 if options.quick else 200
                )
    table = pd.Series({key: np.mean(values) for key, values in areas.items()}).unstack(sort=False)
    return Results({"auroc": table}, figures)


def main(arguments: Sequence[str] | None = None) -> Results:
    return execute(make_parser("toy", __doc__, repeats=20, repeat="samples of each shape"), run, arguments)


if __name__ == "__main__":
    main()
