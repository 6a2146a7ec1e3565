"""How soon the default model answers on letter: a batch, one row, in C, and from a cold start.

    python -m benchmarks.latency --data DIR

The sides take turns, on one thread. It needs a C compiler, and FAISS, which `make bench-setup` installs.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from lightgbm import Booster, LGBMClassifier
from threadpoolctl import threadpool_limits

from benchmarks.compiled import Compiled
from benchmarks.datasets import load
from benchmarks.printing import print_table
from benchmarks.timing import machine, side_by_side
from twisard import OpenSetClassifier

TRAINING_ROWS, SINGLE_ROWS, HNSW_LINKS = 16_000, 500, 32
Row = list[str]


class Split(NamedTuple):
    train: pd.DataFrame
    labels: np.ndarray
    test: pd.DataFrame
    truth: np.ndarray


def compared(job: str, rival: str, ours: float, theirs: float) -> Row:
    def spelled(seconds: float) -> str:
        return f"{seconds:.2f} s" if seconds > 0.1 else f"{seconds * 1e6:,.1f} µs"

    return [job, rival, spelled(ours), spelled(theirs), f"{theirs / ours:.1f}x"]


def against_faiss(split: Split, rounds: int) -> Row:
    import faiss

    faiss.omp_set_num_threads(1)
    train, test = (np.ascontiguousarray(part, np.float32) for part in (split.train, split.test))
    model, index = (
        OpenSetClassifier().fit(train, split.labels),
        faiss.IndexHNSWFlat(train.shape[1], HNSW_LINKS),
    )
    index.add(train)
    jobs = lambda: model.predict(test), lambda: split.labels[index.search(test, 1)[1][:, 0]]
    print("Named rightly, and by FAISS:", *((job() == split.truth).mean() for job in jobs))
    seconds = (each / len(test) for each in side_by_side(*jobs, rounds=rounds))
    return compared("a batch, for each row", "FAISS HNSW, one neighbour", *seconds)


def one_at_a_time(predict: Callable[..., object], rows: list, **options: int) -> Callable[[], object]:
    predict(rows[0], **options)
    return lambda: [predict(row, **options) for row in rows]


def single_rows(split: Split, booster: Booster, rounds: int) -> Iterator[Row]:
    """LightGBM takes no dict, and gets the array instead."""
    frames = [split.test[at : at + 1] for at in range(SINGLE_ROWS)]
    arrays, dicts = [frame.to_numpy(float) for frame in frames], split.test[:SINGLE_ROWS].to_dict("records")
    unnamed, named = (OpenSetClassifier().fit(X, split.labels) for X in (split.train.to_numpy(), split.train))
    for kind, model, ours, theirs in [
        ("an array", unnamed, arrays, arrays),
        ("a dict", named, dicts, arrays),
        ("a frame", named, frames, frames),
    ]:
        jobs = one_at_a_time(model.predict, ours), one_at_a_time(booster.predict, theirs, num_threads=1)
        seconds = (each / SINGLE_ROWS for each in side_by_side(*jobs, rounds=rounds))
        yield compared(f"one row as {kind}", "LightGBM's `Booster.predict`", *seconds)


def in_c(split: Split, booster: Booster, max_size: str | None, folder: Path, rounds: int) -> Row:
    model = OpenSetClassifier(max_size=max_size).fit(split.train, split.labels)
    n_bytes, right = model.export(folder / "model.h"), model.score(split.test, split.truth)
    nearest = (model.decide(split.test).nearest == split.truth).mean()
    print(f"max_size={max_size}: {n_bytes:,} bytes, {right:.1%} named rightly, {nearest:.1%} nearest")
    compiled, rows = Compiled(model, folder), list(split.test[:SINGLE_ROWS].to_numpy(float)[:, None])
    rival = one_at_a_time(booster.predict, rows, num_threads=1)
    turns = [
        (compiled.seconds_per_row(split.test, 0.2), side_by_side(rival, rounds=1)[0] / len(rows))
        for _ in range(rounds)
    ]
    job = "one row in exported C" + (f", at {max_size}" if max_size else "")
    return compared(job, "LightGBM's `Booster.predict`", *map(statistics.median, zip(*turns, strict=True)))


def python(*arguments: object, **environment: str) -> float:
    """The seconds that a new process takes."""
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - start


def start_up(split: Split, folder: Path, rounds: int) -> Row:
    train, ten, model, cache = (folder / name for name in ("train.csv", "ten.csv", "model", "kernels"))
    split.train.assign(label=split.labels).to_csv(train, index=False)
    split.test[:10].to_csv(ten, index=False)

    def twisard(*words: object) -> float:
        return python("-m", "twisard", *words, "--jobs", 1, NUMBA_CACHE_DIR=str(cache))

    fit, predict = ("fit", train, "--label", "label", "-o", model), ("predict", model, ten)
    first, second = (twisard(*fit) + twisard(*predict) for _ in range(2))
    print(
        f"`fit` and `predict` take {first:.1f} s the first time, compiling kernels, and then {second:.1f} s"
    )
    rival = "import sklearn.ensemble"
    seconds = side_by_side(lambda: twisard(*predict), lambda: python("-c", rival), rounds=rounds)
    return compared("`twisard predict` on ten rows", f'`python -c "{rival}"`', *seconds)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder of data sets that docs/data.md describes")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args(arguments)
    table, rounds, cut = load("letter", options.data), options.rounds, TRAINING_ROWS
    split = Split(table.X[:cut], table.y[:cut], table.X[cut:], table.y[cut:])
    booster = LGBMClassifier(verbose=-1).fit(split.train, split.labels).booster_
    print(machine())
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        rows = [against_faiss(split, rounds), *single_rows(split, booster, rounds)]
        rows += [in_c(split, booster, size, Path(folder), rounds) for size in (None, "78KiB")]
        rows.append(start_up(split, Path(folder), rounds))
    print_table(["job", "against", "twisard", "rival", "ratio"], rows)


if __name__ == "__main__":
    main()
