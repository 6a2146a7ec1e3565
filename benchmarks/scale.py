"""How time and memory grow with rows and classes, on simulated tables of 40 columns and one thread.

    python -m benchmarks.scale

Each case runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import pickle
import resource
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from benchmarks.printing import print_table
from benchmarks.timing import machine, megabytes, side_by_side
from twisard import OpenSetClassifier, WiSARD

N_COLUMNS = 40
MODELS = {"WiSARD": WiSARD(), "OpenSetClassifier": OpenSetClassifier()}


class Cost(NamedTuple):
    fit: float
    predict: float
    table_bytes: int
    peak_bytes: float
    model_bytes: int
    right: float


def simulate(n_rows: int, n_classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian classes in float32. Their centres are the same for every seed."""
    centres = np.random.default_rng(0).normal(0, 2, (n_classes, N_COLUMNS)).astype(np.float32)
    random = np.random.default_rng(seed)
    X, y = random.standard_normal((n_rows, N_COLUMNS), np.float32), random.integers(n_classes, size=n_rows)
    for start in range(0, n_rows, 100_000):
        X[start : start + 100_000] += centres[y[start : start + 100_000]]
    return X, y


def measure(name: str, n_rows: int, n_classes: int) -> Cost:
    model = MODELS[name]
    warm = simulate(2000, n_classes, 1)
    clone(model).fit(*warm).predict(2 * warm[0])
    X, y = simulate(n_rows, n_classes, 2)
    rounds = 3 if n_rows <= 100_000 else 1
    fit, predict = side_by_side(
        lambda: model.fit(X, y), lambda: model.predict(X), rounds=rounds, least_seconds=0
    )
    peak = 1e6 * megabytes(resource.getrusage(resource.RUSAGE_SELF))
    return Cost(
        fit,
        predict,
        X.nbytes,
        peak,
        model.summary()["memory_bytes"],
        model.score(*simulate(20_000, n_classes, 3)),
    )


def series(name: str, cases: list[tuple[int, int]]) -> Iterator[list[str]]:
    before = None
    for case in cases:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            cost = pool.submit(measure, name, *case).result()
        times = [f"{cost[i]:.2f} s" + (f" ({cost[i] / before[i]:.1f}x)" if before else "") for i in (0, 1)]
        sizes = [f"{size / 1e6:,.0f} MB" for size in cost[2:5]]
        yield [name, *(f"{number:,}" for number in case), *times, *sizes, f"{cost.right:.3f}"]
        before = cost


def merge_cost(n_rows: int) -> str:
    """What a cluster pays for each partition besides counting it: pickling, unpickling and merging."""
    blank = OpenSetClassifier().fit_encoding(*simulate(50_000, 10, 1), n_rows=n_rows)
    total, part = (blank.blank().partial_fit(*simulate(n_rows, 10, seed)) for seed in (2, 3))
    (seconds,) = side_by_side(lambda: total.merge(pickle.loads(pickle.dumps(part))), rounds=3)
    size = len(pickle.dumps(part)) / 1e6
    return f"Sending and merging a model of {n_rows:,} rows: {size:.0f} MB, {seconds:.1f} s"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="*", default=[100_000, 1_000_000, 10_000_000])
    parser.add_argument("--classes", type=int, nargs="*", default=[100, 1000])
    parser.add_argument("--rows-for-classes", type=int, default=100_000)
    parser.add_argument("--rows-to-merge", type=int, default=1_000_000)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    options = parser.parse_args(arguments)
    print(machine())
    header = ["model", "rows", "classes", "fit", "predict", "table", "peak memory", "model", "new rows right"]
    for cases in [(n, 10) for n in options.rows], [(options.rows_for_classes, n) for n in options.classes]:
        print_table(header, (row for name in options.models for row in series(name, cases)))
    print("\n" + merge_cost(options.rows_to_merge))


if __name__ == "__main__":
    main()
