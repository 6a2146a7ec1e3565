"""Raw signals and events: quality and speed beside MiniRocket, a small model in C, and two process logs.

    python -m benchmarks.signals --data FOLDER

Each task trains on 60% of its classes, for three draws of them, and is tested on all. MiniRocket takes series
of one length, so its series are padded with zeros, or cut, to the length that nine in ten training series
reach at most. `make bench-setup` installs it.
"""

import argparse
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from benchmarks.compiled import Compiled
from benchmarks.events import real_logs
from benchmarks.printing import print_table
from benchmarks.signal_tasks import BEARINGS_WINDOW, TASKS, Signals, bearing_recordings, draw_known, load_task
from benchmarks.timing import machine, side_by_side
from twisard import OpenSetClassifier
from twisard.evaluation import oscr

SEEDS = range(3)
SMALL = "64KiB"


class Quality(NamedTuple):
    oscr: float
    rejected: float
    """The share of the known signals that are answered as unknown."""
    caught: float


class InC(NamedTuple):
    n_bytes: int
    named: float
    """The share of the accepted known windows that get their own class."""
    rejected: float
    caught: float
    seconds: float


def quality(train: Signals, test: Signals, seed: int) -> Quality:
    known = draw_known(train.y, seed)
    decision = OpenSetClassifier().fit(*train.where(np.isin(train.y, known))).decide(test.X)
    rejected, is_known = ~decision.accepted, np.isin(test.y, known)
    area = oscr(test.y, decision.nearest, decision.score, known)
    return Quality(area, rejected[is_known].mean(), rejected[~is_known].mean())


def bearings_in_c(data: Path, seed: int, seconds: float = 0.2) -> InC:
    """Fit on the recordings, and give the test windows to the compiled header as raw samples."""
    recordings, test = bearing_recordings(data)[0], load_task("bearings", data)[1]
    known = draw_known(test.y, seed)
    model = OpenSetClassifier(window=BEARINGS_WINDOW, max_size=SMALL)
    model.fit([recordings[state] for state in known], known)
    with tempfile.TemporaryDirectory() as folder:
        compiled, n_bytes = Compiled(model, Path(folder)), model.export(Path(folder, "model.h"))
        answers, seconds = compiled.answers(test.X), compiled.seconds_per_row(test.X, seconds)
    is_known, is_right = np.isin(test.y, known), model.classes_[answers.nearest] == test.y
    rejected = ~answers.known
    shares = is_right[is_known & answers.known], rejected[is_known], rejected[~is_known]
    return InC(n_bytes, *(share.mean() for share in shares), seconds)


def _padded(signals: list[np.ndarray], like: list[np.ndarray]) -> np.ndarray:
    length = int(np.quantile([each.shape[1] for each in like], 0.9))
    return np.array([np.pad(each, ((0, 0), (0, length)))[:, :length] for each in signals], np.float32)


def _minirocket(train: Signals, seed: int) -> Any:
    from aeon.classification.convolution_based import MiniRocketClassifier

    return MiniRocketClassifier(random_state=seed).fit(_padded(train.X, train.X), train.y)


def rival_areas(train: Signals, test: Signals, seed: int) -> tuple[float, float]:
    """The OSCR of MiniRocket's ridge classifier by its highest output, and of a nearest neighbour."""
    train = train.where(np.isin(train.y, known := draw_known(train.y, seed)))
    pipeline = _minirocket(train, seed).pipeline_
    theirs, ours = (pipeline[:-1].transform(_padded(each.X, train.X)) for each in (train, test))
    outputs = pipeline[-1].decision_function(ours)
    outputs = np.column_stack([-outputs, outputs]) if outputs.ndim == 1 else outputs
    distances, nearest = NearestNeighbors(n_neighbors=1).fit(theirs).kneighbors(ours)
    return (
        oscr(test.y, pipeline.classes_[outputs.argmax(axis=1)], outputs.max(axis=1), known),
        oscr(test.y, train.y[nearest[:, 0]], -distances[:, 0], known),
    )


def predict_against_minirocket(train: Signals, test: Signals) -> list[float]:
    """The seconds that each takes from the test samples to answers. The padding is not timed."""
    ours, theirs = OpenSetClassifier().fit(*train), _minirocket(train, 0)
    jobs = partial(ours.predict, test.X), partial(theirs.predict, _padded(test.X, train.X))
    for job in jobs:
        job()
    return side_by_side(*jobs, rounds=3)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    data, rows = parser.parse_args(arguments).data, []
    print(machine())
    with threadpool_limits(1):
        for task in TASKS:
            train, test = load_task(task, data)
            found = np.mean(
                [[*quality(train, test, seed), *rival_areas(train, test, seed)] for seed in SEEDS], 0
            )
            ours, theirs = predict_against_minirocket(train, test)
            rows.append([*found, theirs / ours])
        small = [bearings_in_c(data, seed) for seed in SEEDS]
    means = [*np.mean(rows, axis=0)[:-1], np.exp(np.log(np.array(rows)[:, -1]).mean())]
    print_table(
        ["task", "OSCR", "MiniRocket, ridge", "MiniRocket, 1-NN", "known rejected", "new caught", "speed"],
        (
            [
                task,
                f"{area:.3f}",
                f"{ridge:.3f}",
                f"{nearest:.3f}",
                f"{lost:.1%}",
                f"{caught:.0%}",
                f"{speed:.1f}x",
            ]
            for task, (area, lost, caught, ridge, nearest, speed) in zip(
                [*TASKS, "mean"], [*rows, means], strict=True
            )
        ),
    )
    print_table(
        [
            f"bearings in {SMALL}, in C",
            "bytes",
            "named rightly",
            "known rejected",
            "new caught",
            "each window",
        ],
        (
            [
                f"draw {seed}",
                f"{size:,}",
                f"{named:.1%}",
                f"{lost:.1%}",
                f"{caught:.1%}",
                f"{1e6 * seconds:.0f} µs",
            ]
            for seed, (size, named, lost, caught, seconds) in zip(SEEDS, small, strict=True)
        ),
    )
    print_table(*real_logs(data))


if __name__ == "__main__":
    main()
