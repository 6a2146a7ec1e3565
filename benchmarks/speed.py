"""Speed against wisardpkg and scikit-learn, both sides in one run, on one thread unless a row says two.

    python -m benchmarks.speed --data DIR

wisardpkg 1.6.3 is needed for the first part alone: `make bench-setup` installs it.
"""

import argparse
import resource
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import minmax_scale
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load
from benchmarks.printing import print_table
from benchmarks.scale import simulate
from benchmarks.timing import machine, megabytes, side_by_side
from twisard import OpenSetClassifier, WiSARD


class Job(NamedTuple):
    name: str
    model: WiSARD
    train: np.ndarray
    labels: np.ndarray
    test: np.ndarray
    truth: np.ndarray


class Wisardpkg:
    """wisardpkg behind arrays in and labels out, fed in the way that it runs fastest: lists of 0 and 1."""

    def __init__(self, like: WiSARD) -> None:
        self.n_rams, self.address_bits, self.resolution = like.n_rams, like.address_bits, like.resolution

    def bits(self, X: np.ndarray) -> list[list[int]]:
        if self.resolution == 1:
            return X.tolist()
        levels = np.floor((X - self.low) / self.span * self.resolution + 0.5)
        return (levels[:, :, None] > np.arange(self.resolution)).reshape(len(X), -1).view(np.uint8).tolist()

    def names(self, y: np.ndarray) -> list[str]:
        """A tie goes to wisardpkg's last class and to our first, so it gets the digits 0 to 9 reversed."""
        return (9 - y).astype(str).tolist()

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Wisardpkg":
        self.low, self.span = X.min(axis=0), np.ptp(X, axis=0)
        return self.train(self.bits(X), self.names(y))

    def train(self, bits: list[list[int]], labels: list[str]) -> "Wisardpkg":
        import wisardpkg

        random, size = np.random.default_rng(0), self.n_rams * self.address_bits
        wires = np.concatenate([random.permutation(len(bits[0])) for _ in range(-(-size // len(bits[0])))])
        mapping = dict.fromkeys(set(labels), wires[:size].reshape(self.n_rams, -1).tolist())
        self.model = wisardpkg.Wisard(self.address_bits, mapping=mapping, bleachingActivated=False)
        self.model.train(bits, labels)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return 9 - np.array(self.model.classify(self.bits(X))).astype(int)


def wisard_jobs(data: Path | None) -> Iterator[Job]:
    for name, title, model in [
        ("har46", "har46, 200 RAMs of 50 bits", WiSARD(200, 50, 20, bleaching=False)),
        ("mnist", "MNIST binarised, 28 RAMs of 28 bits", WiSARD(28, 28, 1, bleaching=False)),
    ]:
        table = load(name, data)
        X, y = np.ascontiguousarray(table.X.to_numpy()), np.unique(table.y, return_inverse=True)[1]
        X = (X > 127).astype(np.uint8) if name == "mnist" else X
        train = (
            table.extra["split"].to_numpy() == "train" if "split" in table.extra else np.arange(len(y)) < 7352
        )
        yield Job(title, model, X[train], y[train], X[~train], y[~train])


def compared(name: str, step: str, n_rows: int, ours: float, theirs: float, *rest: object) -> list[object]:
    return [name, step, f"{n_rows / ours:,.0f}", f"{n_rows / theirs:,.0f}", f"{theirs / ours:,.1f}x", *rest]


def against_wisardpkg(job: Job, rounds: int) -> Iterator[list[object]]:
    ours, theirs = job.model.fit(job.train, job.labels), Wisardpkg(job.model).fit(job.train, job.labels)
    accuracy = " / ".join(f"{(model.predict(job.test) == job.truth).mean():.3f}" for model in (ours, theirs))
    bits, labels = theirs.bits(job.train), theirs.names(job.labels)
    *seconds, core = side_by_side(
        lambda: clone(ours).fit(job.train, job.labels),
        lambda: theirs.fit(job.train, job.labels),
        lambda: theirs.train(bits, labels),
        rounds=rounds,
    )
    yield compared(job.name, "fit", len(job.train), *seconds, f"{core / seconds[0]:.1f}x", "")
    bits = theirs.bits(job.test)
    *seconds, core = side_by_side(
        lambda: ours.predict(job.test),
        lambda: theirs.predict(job.test),
        lambda: theirs.model.classify(bits),
        rounds=rounds,
    )
    yield compared(job.name, "predict", len(job.test), *seconds, f"{core / seconds[0]:.1f}x", accuracy)
    rows, bits = job.test[:500, None], bits[:500]
    *seconds, core = side_by_side(
        lambda: [ours.predict(row) for row in rows],
        lambda: [theirs.predict(row) for row in rows],
        lambda: [theirs.model.classify([row]) for row in bits],
        rounds=rounds,
    )
    yield compared(job.name, "one row at a time", len(rows), *seconds, f"{core / seconds[0]:.1f}x", "")


def fit_against_wisardpkg(data: Path | None = None, rounds: int = 5) -> tuple[float, float]:
    """The seconds that ``WiSARD`` takes to fit har46, and those that wisardpkg takes."""
    job = next(wisard_jobs(data))
    fits = [partial(model.fit, job.train, job.labels) for model in (job.model, Wisardpkg(job.model))]
    fits[0]()
    ours, theirs = side_by_side(*fits, rounds=rounds)
    return ours, theirs


def as_numbers(frame: pd.DataFrame) -> np.ndarray:
    """A frame as a forest takes it, with a number for each category."""
    texts = frame.select_dtypes(exclude="number").columns
    return frame.assign(**{name: pd.factorize(frame[name])[0] for name in texts}).to_numpy(np.float32)


def predict_against_forest(
    data: Path | None = None, rounds: int = 3, table: str = "nslkdd_train"
) -> tuple[float, float]:
    """The seconds that the default model takes to predict its training table, and those of 100 trees."""
    train = load(table, data)
    coded, codes = as_numbers(train.X), np.unique(train.y, return_inverse=True)[1]
    with threadpool_limits(1):
        model = OpenSetClassifier().fit(train.X, train.y)
        forest = RandomForestClassifier(100, random_state=0).fit(coded, codes)
        model.predict(train.X)
        ours, theirs = side_by_side(
            lambda: model.predict(train.X), lambda: forest.predict(coded), rounds=rounds
        )
    return ours, theirs


def against_scikit_learn(data: Path | None, rounds: int) -> Iterator[list[object]]:
    """Ours takes the frame as it is. The rivals get numbers made beforehand, outside their time."""
    train, test = load("nslkdd_train", data), load("nslkdd_test", data)
    both, n_rows = pd.concat([train.X, test.X]), len(train.y)
    coded, one_hot = as_numbers(both), minmax_scale(pd.get_dummies(both).to_numpy(np.float32))
    codes = np.unique(train.y, return_inverse=True)[1]
    ours, forest = OpenSetClassifier().fit(train.X, train.y), RandomForestClassifier(100, random_state=0)
    ours.predict(test.X)
    seconds = side_by_side(
        lambda: ours.fit(train.X, train.y), lambda: forest.fit(coded[:n_rows], codes), rounds=rounds
    )
    yield compared("100-tree random forest", "fit", n_rows, *seconds)
    for name, frame, rows in [("training", train.X, coded[:n_rows]), ("test", test.X, coded[n_rows:])]:
        seconds = side_by_side(
            lambda X=frame: ours.predict(X), lambda X=rows: forest.predict(X), rounds=rounds
        )
        yield compared("100-tree random forest", f"predict the {name} file", len(rows), *seconds)
    neighbour = KNeighborsClassifier(1).fit(one_hot[:n_rows], codes)
    seconds = side_by_side(
        lambda: ours.predict(test.X), lambda: neighbour.predict(one_hot[n_rows:]), rounds=rounds
    )
    yield compared("1-NN", "predict the test file", len(test.y), *seconds)


def two_threads(
    name: str, model: WiSARD | OpenSetClassifier, X: object, y: np.ndarray, rounds: int
) -> list[object]:
    one, two = (clone(model).set_params(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    fit = side_by_side(lambda: one.fit(X, y), lambda: two.fit(X, y), rounds=rounds)
    predict = side_by_side(lambda: one.predict(X), lambda: two.predict(X), rounds=rounds)
    return [name, f"{len(y):,}", f"{fit[0] / fit[1]:.2f}x", f"{predict[0] / predict[1]:.2f}x"]


@numba.njit
def probe(tables: np.ndarray, keys: np.ndarray) -> int:
    """The least that a lookup can do: for a ready-made key, read one slot of one table and compare."""
    found, size = 0, np.uint64(tables.shape[1])
    for ram in range(len(tables)):
        for key in keys[ram]:
            found += tables[ram, ((key >> np.uint64(32)) * size) >> np.uint64(32)] == key
    return found


def distance_to_the_limit(
    name: str, model: WiSARD | OpenSetClassifier, X: object, rounds: int
) -> list[object]:
    summary, random = model.summary(), np.random.default_rng(0)
    n_rams, size = summary["n_rams"], summary["memory_bytes"]
    tables = random.integers(2**64, size=(n_rams, size // 8 // n_rams), dtype=np.uint64)
    keys = random.integers(2**64, size=(n_rams, min(len(X), 8192)), dtype=np.uint64)
    probe(tables, keys)
    ours, bare = side_by_side(lambda: model.predict(X), lambda: probe(tables, keys), rounds=rounds)
    return [
        name,
        f"{size / 1e6:.0f} MB",
        f"{ours / len(X) / n_rams * 1e9:.1f}",
        f"{bare / keys.size * 1e9:.1f}",
    ]


def peak_memory(data: Path | None) -> str:
    """The peak of a process of its own that loads NSL-KDD, fits the default model and predicts every row."""
    program = (
        "import sys, pathlib; from benchmarks.datasets import load; from twisard import OpenSetClassifier\n"
        "table = load('nslkdd_train', pathlib.Path(sys.argv[1]))\n"
        "OpenSetClassifier().fit(table.X, table.y).predict(table.X)"
    )
    subprocess.run([sys.executable, "-c", program, str(data)], check=True)
    return f"{megabytes(resource.getrusage(resource.RUSAGE_CHILDREN)):,.0f} MB"


def main(arguments: list[str] | None = None) -> None:
    parts = ["wisardpkg", "scikit-learn", "threads", "limit"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder of data sets that docs/data.md describes")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args(arguments)
    data, rounds = options.data, options.rounds
    print(machine())
    if "scikit-learn" in options.parts:  # First: a child process starts with its parent's peak.
        print(f"Peak memory of the whole process on nslkdd_train: {peak_memory(data)}")
    with threadpool_limits(1):
        if "wisardpkg" in options.parts:
            header = [
                "job",
                "step",
                "twisard, rows/s",
                "wisardpkg, rows/s",
                "ratio",
                "on ready-made lists",
                "accuracy",
            ]
            print_table(header, (row for job in wisard_jobs(data) for row in against_wisardpkg(job, rounds)))
        if "scikit-learn" in options.parts:
            header = ["against", "step", "OpenSetClassifier, rows/s", "rival, rows/s", "ratio"]
            print_table(header, against_scikit_learn(data, min(rounds, 3)))
        if not {"threads", "limit"} & set(options.parts):
            return
        train, test = load("nslkdd_train", data), load("nslkdd_test", data)
        jobs = [
            *wisard_jobs(data),
            Job("nslkdd_train, OpenSetClassifier", OpenSetClassifier(), train.X, train.y, test.X, test.y),
        ]
        if "threads" in options.parts:
            rows = [two_threads(job.name, job.model, job.train, job.labels, rounds) for job in jobs]
            large = simulate(1_000_000, 10, 1)
            for model in (WiSARD(), OpenSetClassifier()):
                rows.append(two_threads(f"simulated, {type(model).__name__}", model, *large, min(rounds, 2)))
            print_table(["two threads against one", "rows", "fit", "predict"], rows)
        if "limit" in options.parts:
            rows = (
                distance_to_the_limit(j.name, j.model.fit(j.train, j.labels), j.test, rounds) for j in jobs
            )
            print_table(["job", "tables", "predict, ns per row and RAM", "bare probe, ns"], rows)


if __name__ == "__main__":
    main()
