"""Compiling the kernels ahead, by using the models on small tables of every kind."""

import tempfile
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twisard import NoveltyDetector, OpenSetClassifier, TWiSARD, WiSARD, load
from twisard.estimators.rejecting import RejectingModel
from twisard.thresholds import Optimal

_ROWS, _COLUMNS = 480, 56
"""Enough for every view and penalty."""
_FEW_CLASSES, _MANY_CLASSES = 4, 80
_FINE = 300
"""A resolution whose levels don't fit a byte."""


def compile_kernels() -> None:
    """Compile each kernel for each type of array that it is given."""
    random = np.random.default_rng(0)
    few, many = np.arange(_ROWS) % _FEW_CLASSES, np.arange(_ROWS) % _MANY_CLASSES
    X = 10 + random.normal(size=(_MANY_CLASSES, _COLUMNS))[many] + random.normal(size=(_ROWS, _COLUMNS)) / 4
    frame = pd.DataFrame(np.where(random.random((_ROWS, 3)) < 0.1, np.nan, X[:, :3])).add_prefix("x")
    frame["kind"] = np.where(few, "some", "none")
    tables = [X, X.astype(np.float32), (10 * X).astype(np.uint8), (X > 10).astype(np.uint8), frame]
    papers: tuple[Any, ...] = WiSARD(resolution=1), WiSARD(resolution=_FINE), TWiSARD(threshold=Optimal())
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "model")
        for table, model in product(tables, (OpenSetClassifier(), NoveltyDetector(), *papers)):
            _use(model.fit(table, few), table, few, path)
        for model in (OpenSetClassifier(), *papers):
            _use(model.fit(X, many), X, many, path)
        OpenSetClassifier().fit(X, few, groups=many // _FEW_CLASSES)
        for resolution in (1, _FINE):  # Classes with the same rows tie.
            WiSARD(resolution=resolution).fit(np.ones((2, 1)), [0, 1]).predict(np.ones((1, 1)))


def _use(model: Any, X: Any, y: np.ndarray, path: Path) -> None:
    model.forget(X[:2], y[:2]).partial_fit(X[:2], y[:2]).save(path)
    strange = X[:, ::-1] * 2 if isinstance(X, np.ndarray) else X.assign(x0=X["x0"] + 100)
    load(path, state=False).predict(X)
    for rows in (X[:1], strange[:1], strange):
        model.predict(rows)
    if isinstance(model, RejectingModel):
        model.explain(strange[:2])
        model.discover(strange)
