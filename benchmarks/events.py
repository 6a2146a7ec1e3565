"""Events with default settings: on two process logs, and on simulated series.

    python -m benchmarks.events --data DIR
    python -m benchmarks.events --simulate

ordered/tennessee.npz  Tennessee Eastman, 52 columns: train_N and test_N for the normal run, 0, and 21 faults.
                       A test run has 960 rows, and its fault begins at row 160.
ordered/skab.zip       SKAB's anomaly-free run and its 16 runs of valve1, as published: a pump rig at 1 Hz.
"""

import argparse
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.printing import print_table
from twisard import Event, NoveltyDetector, OpenSetClassifier, events

Table = tuple[list[str], list[list[str]]]
"""A header and its rows."""

FAULT_ROW, N_FAULTS = 160, 21
HEALTHY_TRAINING_ROWS, VALVE_TRAINING_ROWS = 3600, 400
"""The first hour of SKAB's healthy run is learned. Each valve run has its own state, and SKAB's own protocol
learns its first 400 rows."""


class Result(NamedTuple):
    """What events made of some runs."""

    healthy_rows: int
    bursts: int
    """The runs of rejected rows among the healthy ones."""
    false_events: int
    n_faults: int
    delays: list[int]
    """For each fault that was found, how many of its rows had come when it was raised."""


def judged(runs: Sequence[tuple[NoveltyDetector, pd.DataFrame | np.ndarray, int, int]]) -> Result:
    """From each run's model, its rows, and the rows at which its fault begins and ends.

    An event that is raised before the fault is false, and does not find it. The rows after a fault are not
    counted, since a process takes time to recover.
    """
    healthy = bursts = false = n_faults = 0
    delays = []
    for model, rows, begins, ends in runs:
        raised = [event.raised for event in events(model, rows)]
        healthy, n_faults = healthy + begins, n_faults + (begins < ends)
        bursts += np.count_nonzero(np.diff(model.predict(rows[:begins]), prepend=1) < 0)
        false += sum(row < begins for row in raised)
        delays += [row + 1 - begins for row in raised if begins <= row < ends][:1]
    return Result(healthy, bursts, false, n_faults, delays)


def tennessee(data: Path) -> Result:
    with np.load(data / "ordered" / "tennessee.npz") as runs:
        model = NoveltyDetector().fit(runs["train_0"])
        tests = [runs[f"test_{fault}"] for fault in range(N_FAULTS + 1)]
    return judged([(model, rows, FAULT_ROW if at else len(rows), len(rows)) for at, rows in enumerate(tests)])


def skab(data: Path) -> tuple[Result, Result]:
    """The healthy run, and the runs of valve1."""
    with zipfile.ZipFile(data / "ordered" / "skab.zip") as archive:
        logs = {name: pd.read_csv(archive.open(name), sep=";") for name in sorted(archive.namelist())}
    healthy, valves = [], []
    for log in logs.values():
        rows = log.drop(columns=["datetime", "anomaly", "changepoint"], errors="ignore")
        split = VALVE_TRAINING_ROWS if "anomaly" in log else HEALTHY_TRAINING_ROWS
        model, rest = NoveltyDetector().fit(rows[:split]), rows[split:]
        if "anomaly" in log:
            faulty = np.flatnonzero(log["anomaly"][split:])
            valves.append((model, rest, int(faulty[0]), int(faulty[-1]) + 1))
        else:
            healthy.append((model, rest, len(rest), len(rest)))
    return judged(healthy), judged(valves)


def real_logs(data: str | Path) -> Table:
    """False events and faults found on Tennessee Eastman and SKAB."""
    with warnings.catch_warnings(action="ignore"):
        results = tennessee(Path(data)), *skab(Path(data))
    header = [
        "log",
        "healthy rows",
        "bursts of rejected rows",
        "false events",
        "faults found",
        "median delay",
    ]
    return header, [
        [
            name,
            *(f"{number:,}" for number in result[:3]),
            f"{len(result.delays)} of {result.n_faults}" if result.n_faults else "",
            f"{np.median(result.delays):g} rows" if result.delays else "",
        ]
        for name, result in zip(("Tennessee Eastman", "SKAB, healthy", "SKAB, valve1"), results, strict=True)
    ]


def series(random: np.random.Generator, n_rows: int, correlation: float, n_columns: int = 6) -> np.ndarray:
    """Standard normal columns, in each of which a row has this correlation with the one before."""
    first, steps = random.normal(size=(1, n_columns)), random.normal(size=(n_rows, n_columns))
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], steps, 0, correlation * first)[0]


def _delay(found: Sequence[Event], label: object, begins: int) -> float:
    return next(
        (each.raised + 1 - begins for each in found if each.label == label and each.raised >= begins), np.inf
    )


def simulated(n_seeds: int = 8, n_rows: int = 100_000, n_learned: int = 5000) -> Table:
    """False events and delays on autoregressive series, for a detector and a classifier of two classes."""
    rows = []
    for correlation in (0, 0.5, 0.9, 0.99):
        false, delays = np.zeros((3, n_seeds)), [[], [], []]
        for seed in range(n_seeds):
            random = np.random.default_rng([seed, 1])
            training, log = series(random, n_learned, correlation), series(random, n_rows, correlation)
            labels, apart = 2 * np.arange(n_learned) // n_learned, 3.0 * np.eye(6)[0]
            with warnings.catch_warnings(action="ignore"):
                detector = NoveltyDetector().fit(training)
                classifier = OpenSetClassifier().fit(training + labels[:, None] * apart, labels)
                false[:, seed] = [
                    len(events(detector, log)),
                    len(events(detector, log, 1000)),
                    len(events(classifier, log, normal=0)),
                ]
                for run in np.split(log[:12_000], 4):
                    after = np.arange(len(run))[:, None] >= 1000
                    for own, size in zip(delays, (4, 10), strict=False):
                        own.append(
                            _delay(events(detector, run + after * size * np.eye(6)[1]), "unknown", 1000)
                        )
                    delays[2].append(_delay(events(classifier, run + after * apart), 1, 1000))
        counts = [f"{own.mean():.1f} ({own.max():g})" for own in false]
        rows.append([f"{correlation:g}", *counts, *(f"{np.median(own):g}" for own in delays)])
    allowed = n_rows // 10_000
    return [
        "correlation",
        f"false events, {allowed} allowed",
        f"{10 * allowed} allowed",
        f"classifier, {allowed} allowed",
        "delay for a shift of 4",
        "of 10",
        "for the other class",
    ], rows


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", help="the folder of data sets")
    parser.add_argument("--simulate", action="store_true", help="run the simulations")
    options = parser.parse_args(arguments)
    if not (options.data or options.simulate):
        parser.error("give --data or --simulate")
    if options.data:
        print_table(*real_logs(options.data))
    if options.simulate:
        print_table(*simulated())


if __name__ == "__main__":
    main()
