"""Train on some handwritten digits, then meet all ten."""

from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from twisard.estimators.open_set import OpenSetClassifier

TAUGHT = (0, 1, 2, 3, 4, 5)


class Demo(NamedTuple):
    """What two models answered for the same test images.

    Attributes
    ----------
    n_training : int
    images : ndarray of shape (rows, 8, 8)
        Ink from 0 to 16.
    truth, ours, forest : ndarray of shape (rows,)
        The digits, the answers of `OpenSetClassifier` with -1 for unknown, and those of a random forest.
    """

    n_training: int
    images: np.ndarray
    truth: np.ndarray
    ours: np.ndarray
    forest: np.ndarray


def run_demo(seed: int = 0) -> Demo:
    """Fit both models, untuned, on the taught digits among 70% of scikit-learn's bundled images."""
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)
    taught = np.isin(y_train, TAUGHT)
    models = OpenSetClassifier(random_state=seed), RandomForestClassifier(random_state=seed)
    ours, forest = (model.fit(X_train[taught], y_train[taught]).predict(X_test) for model in models)
    return Demo(int(taught.sum()), X_test.reshape(-1, 8, 8), y_test, ours, forest)
