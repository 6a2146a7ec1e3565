"""Compiling the kernels ahead, by using the models on small tables of every kind."""

import tempfile
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twisard import Monitor, NoveltyDetector, OpenSetClassifier, TWiSARD, WiSARD, events, load
from twisard.embedding.bert import compile_network
from twisard.estimators.rejecting import RejectingModel
from twisard.thresholds import Optimal

_ROWS, _COLUMNS = 480, 56
"""The size of the tables. It is large enough for fitting to try every view and penalty."""
_FEW_CLASSES, _MANY_CLASSES = 4, 80
_FINE_RESOLUTION = 300
"""A resolution with more levels than a byte holds, which needs kernels for a wider type."""


def compile_kernels() -> None:
    """Compile each kernel for each type of array that it is given."""
    compile_network()
    random = np.random.default_rng(0)
    few, many = np.arange(_ROWS) % _FEW_CLASSES, np.arange(_ROWS) % _MANY_CLASSES
    X = 10 + random.normal(size=(_MANY_CLASSES, _COLUMNS))[many] + random.normal(size=(_ROWS, _COLUMNS)) / 4
    X[:, -1] = X[:, 0] + X[:, 1] - 10  # A law between columns, for the Mahalanobis distance.
    frame = pd.DataFrame(np.where(random.random((_ROWS, 3)) < 0.1, np.nan, X[:, :3])).add_prefix("x")
    frame["kind"] = np.where(few, "some", "none")
    tables = [X, X.astype(np.float32), (10 * X).astype(np.uint8), (X > 10).astype(np.uint8), frame]
    classic: tuple[Any, ...] = (
        WiSARD(resolution=1),
        WiSARD(resolution=_FINE_RESOLUTION),
        TWiSARD(threshold=Optimal()),
    )
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "model")
        for table, model in product(tables, (OpenSetClassifier(), NoveltyDetector(), *classic)):
            _use(model.fit(table, few), table, few, path)
        for model in (OpenSetClassifier(), *classic):
            _use(model.fit(X, many), X, many, path)
        Monitor(OpenSetClassifier().fit(X, few, groups=many // _FEW_CLASSES)).update(X)
        events(NoveltyDetector().fit(X), X)
        OpenSetClassifier().fit(X[:, None], few).predict(X[:1, None])  # Each row as a signal.
        # Two thresholds decide these classes, so the model keeps its trees.
        OpenSetClassifier().fit(X, (X[:, 2] > 10) + 2 * (X[:, 3] > 10)).predict(X[:1])
        for resolution in (1, _FINE_RESOLUTION):  # Classes with the same rows tie, which compiles bleaching.
            WiSARD(resolution=resolution).fit(np.ones((2, 1)), [0, 1]).predict(np.ones((1, 1)))


def _use(model: Any, X: Any, y: np.ndarray, path: Path) -> None:
    """Update, save, load and apply a fitted model, so that each of those steps compiles its kernels."""
    model.forget(X[:2], y[:2]).partial_fit(X[:2], y[:2]).save(path)
    unfamiliar = X[:, ::-1] * 2 if isinstance(X, np.ndarray) else X.assign(x0=X["x0"] + 100)
    load(path, state=False).predict(X)
    for rows in (X[:1], unfamiliar[:1], unfamiliar):
        model.predict(rows)
    if isinstance(model, RejectingModel):
        model.explain(unfamiliar[:2])
        model.discover(unfamiliar)
