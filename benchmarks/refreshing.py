"""Compare a model that refreshes when it is due with one that is refreshed whenever it is asked.

    python -m benchmarks.refreshing --data DIR

Both follow the same stream of single updates, and at regular steps both answer new known and unknown rows.
The streams are:

growing    fair rows.
sliding    fair rows, and the oldest row is forgotten each time.
rejected   only rows that the first model rejected.
young      a new class from its first row on. Its new rows are then the known ones.
drifting   a quarter of the columns move by three standard deviations, in known and unknown rows alike.
"""

import argparse
import copy
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from benchmarks.datasets import load
from benchmarks.printing import print_table
from twisard import NoveltyDetector, OpenSetClassifier
from twisard.estimators.ram_model import fitted_model

STREAMS = ("growing", "sliding", "rejected", "young", "drifting")
_DRIFT = 3.0
"""In standard deviations, by the end of the stream."""


def follow(
    model: Any, X: np.ndarray, y: np.ndarray, stream: str, n_first: int, n_steps: int, n_checks: int
) -> pd.DataFrame:
    """The shares of known and of unknown rows that each model rejects at each check, and the backlog then.

    The last fifth of the classes are unknown, and the one before them is the young class. Half of the rows
    that are not among the first ``n_first`` make the stream, and the others are asked about.
    """
    classes = np.unique(y)
    is_unknown, is_young = y >= classes[-(len(classes) // 5)], y == classes[-(len(classes) // 5) - 1]
    first, rest = np.split(np.flatnonzero(~is_unknown & ~is_young), [n_first])
    coming, asked = np.array_split(np.flatnonzero(is_young) if stream == "young" else rest, 2)
    model = clone(model).fit(X[first], y[first])
    if stream == "rejected":
        coming = coming[~model.decide(X[coming]).accepted]
    coming, twin, found = coming[:n_steps], copy.deepcopy(model), []
    drift = _DRIFT * X.std(axis=0) * (np.arange(X.shape[1]) % 4 == 0) * (stream == "drifting")
    spacing = np.geomspace if stream == "young" else np.linspace
    checks = spacing(1, len(coming), n_checks).round().astype(int)
    for step, at in enumerate(coming, 1):
        shift = drift * step / len(coming)
        for each in (model, twin):
            each.partial_fit(X[[at]] + shift, y[[at]])
            if stream == "sliding":
                each.forget(X[first[[step]]], y[first[[step]]])
        model.predict(X[asked[:1]])  # As in use, where a refresh that is due happens at once.
        if step in checks:
            probes = X[asked] + shift, X[is_unknown] + shift
            shares = [
                1 - each.decide(rows).accepted.mean()
                for each in (model, fitted_model(twin))
                for rows in probes
            ]
            found.append([step, model.summary()["rows_since_refresh"], *shares])
    columns = ["step", "behind", "rejected", "caught", "rejected, refreshed", "caught, refreshed"]
    return pd.DataFrame(found, columns=columns)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, help="folder of data sets (docs/data.md)")
    data, lines = load("letter", parser.parse_args(arguments).data), []
    order = np.random.default_rng(0).permutation(len(data.y))
    X, y = data.X.to_numpy(float)[order], np.unique(data.y[order], return_inverse=True)[1]
    warnings.simplefilter("ignore")
    for model in (OpenSetClassifier(), NoveltyDetector()):
        for stream in STREAMS:
            found = follow(model, X, y, stream, 10_000, 1500, 15)
            cells = [
                f"{found[name].mean():.1%} / {found[refreshed].mean():.1%} "
                f"({100 * (found[name] - found[refreshed]).abs().max():.1f})"
                for name, refreshed in (("rejected", "rejected, refreshed"), ("caught", "caught, refreshed"))
            ]
            lines.append([f"{type(model).__name__}, {stream}", found["behind"].max(), *cells])
    print("Each cell has the mean as the model answers / when refreshed (the widest gap, in points).")
    print_table(["stream", "most rows behind", "known rejected", "unknown caught"], lines)


if __name__ == "__main__":
    main()
