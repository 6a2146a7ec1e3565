"""Time learning without retraining: one row at a time in Python, and one change on the review page.

    python -m benchmarks.learning --data DIR

A row is learned and the next one is predicted, 1,000 times over, so the times include the refreshes that fall
due. The peer fits scikit-learn's nearest neighbour again on all the rows so far, and predicts the same row.
A change is timed from the request to its reply, on a server of 20,000 rows, beside one fit on those rows.
The page previews each change before it makes it, and the preview is timed apart.
"""

import argparse
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.datasets import load
from benchmarks.desk import serving
from benchmarks.printing import print_table
from benchmarks.serving import call
from benchmarks.timing import machine, side_by_side
from twisard import NoveltyDetector, OpenSetClassifier
from twisard.server.settings import Settings

FORMS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "array": pd.DataFrame.to_numpy,
    "frame": pd.DataFrame.copy,
    "dict": lambda row: row.to_dict("records")[0],
}
"""The ways to give one row."""
CHANGES = ("page", "feedback", "preview")
_PEER_EVERY = 10
"""The peer keeps nothing from one row to the next, so timing it at one row in so many gives the same mean."""
_NEW_ROWS = 200
"""The rows that are kept from the model, among which those to teach are chosen."""


def learn_a_row(
    data_dir: str | Path | None = None,
    n_rows: int = 20_000,
    n_steps: int = 1000,
    form: str = "array",
    model: Any = None,
) -> tuple[float, float]:
    """The mean seconds to learn a row of letter and predict the next, and those of the nearest neighbour.

    The model has learned ``n_rows`` rows by the end. ``form`` is one of ``FORMS``.
    """
    X, y = _shuffled("letter", data_dir, n_rows)
    y = np.unique(y, return_inverse=True)[1]  # The peer is fastest with numbers for labels.
    first, values = n_rows - n_steps, X.to_numpy()
    rows = [FORMS[form](X.iloc[[at]]) for at in [*range(first, n_rows), 0]]
    model = clone(model or OpenSetClassifier()).fit(
        values[:first] if form == "array" else X[:first], y[:first]
    )
    clone(model).fit(values[:500], y[:500]).partial_fit(values[:1], y[:1]).predict(values[:1])  # Compiles.
    ours, theirs = 0.0, []
    for step, at in enumerate(range(first, n_rows)):
        start = time.perf_counter()
        model.partial_fit(rows[step], y[at : at + 1]).predict(rows[step + 1])
        ours += time.perf_counter() - start
        if step % _PEER_EVERY == 0:
            start = time.perf_counter()
            KNeighborsClassifier(1).fit(values[: at + 1], y[: at + 1]).predict(values[[(at + 1) % n_rows]])
            theirs.append(time.perf_counter() - start)
    return ours / n_steps, statistics.mean(theirs)


def page_change(
    data_dir: str | Path | None = None,
    name: str = "letter",
    n_rows: int = 20_000,
    n_changes: int = 5,
    change: str = "page",
) -> tuple[float, float]:
    """The mean seconds until a change is acknowledged, and those of a fit on the model's rows.

    Each change teaches one of the least familiar rows. ``change`` is one of ``CHANGES``.
    """
    X, y = _shuffled(name, data_dir, n_rows + _NEW_ROWS)
    rows, labels = X[-_NEW_ROWS:].to_dict("records"), y[-_NEW_ROWS:].tolist()
    X, y, seconds = X[:-_NEW_ROWS], y[:-_NEW_ROWS], {each: [] for each in CHANGES}
    model = OpenSetClassifier().fit(X, y)
    [fit] = side_by_side(partial(model.fit, X, y), rounds=3, least_seconds=0)
    order = np.argsort(model.score_samples(rows), kind="stable").tolist()
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        with serving(Settings(path, queue=Path(folder, "queue"), jobs=1, check_share=1)) as server:

            def timed(job: str, path: str, body: dict[str, Any]) -> Any:
                start, reply = time.perf_counter(), call(server, path, body)
                seconds[job].append(time.perf_counter() - start)
                return reply

            for at in [at for at in order if labels[at] in model.classes_][: n_changes + 1]:
                if change == "feedback":
                    timed(change, "/feedback", {"rows": [rows[at]], "labels": [labels[at]]})
                    continue
                call(server, "/recognize", {"rows": [rows[at]]})
                body = {"action": "learn", "ids": call(server, "/review/checks")["ids"], "name": labels[at]}
                version = timed("preview", "/review/preview", body)["version"]
                timed("page", "/review/changes", body | {"version": version})
    return statistics.mean(seconds[change][1:]), fit  # The first change loads kernels.


def _shuffled(name: str, data_dir: str | Path | None, n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    data = load(name, data_dir or os.environ.get("TWISARD_DATA"))
    order = np.random.default_rng(0).permutation(len(data.y))[:n_rows]
    return data.X.iloc[order].reset_index(drop=True), data.y[order]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, help="folder of data sets (docs/data.md)")
    folder = parser.parse_args(arguments).data
    warnings.simplefilter("ignore")
    print(machine())
    learning = {f"classifier, {form}": learn_a_row(folder, form=form) for form in FORMS}
    learning["detector, array"] = learn_a_row(folder, model=NoveltyDetector())
    print_table(
        ["learn a row, then predict", "twisard", "1-NN", "ratio"],
        (
            [job, f"{1e3 * a:.2f} ms", f"{1e3 * b:.2f} ms", f"{b / a:.1f}x"]
            for job, (a, b) in learning.items()
        ),
    )
    changes = {
        f"{name}, {change}": page_change(folder, name, change=change)
        for name in ("letter", "nslkdd_train")
        for change in CHANGES
    }
    print_table(
        ["a change", "acknowledged in", "a fit", "share of a fit"],
        ([job, f"{1e3 * a:.0f} ms", f"{1e3 * b:.0f} ms", f"{a / b:.2f}"] for job, (a, b) in changes.items()),
    )


if __name__ == "__main__":
    main()
