"""Where the time goes in the two jobs of ``benchmarks.speed`` that are hardest to speed up.

    python -m benchmarks.profiles --data DIR

Each line is a function's own time, on one thread. Kernels report to Python's profiler as functions do.
"""

import argparse
import cProfile
import pstats
from collections.abc import Callable
from pathlib import Path

from sklearn.base import clone
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load
from benchmarks.printing import print_table
from benchmarks.speed import wisard_jobs
from benchmarks.timing import machine
from twisard import OpenSetClassifier


def shares(job: Callable[[], object], rounds: int, n_lines: int = 7) -> dict[str, float]:
    """The share of the time in each of the costliest functions, and in the rest."""
    job()
    with cProfile.Profile() as profile:
        for _ in range(rounds):
            job()
    entries = vars(pstats.Stats(profile))["stats"].items()
    own = sorted(
        ((times[2], f"{Path(file).stem}.{name}") for (file, _, name), times in entries), reverse=True
    )
    total = sum(seconds for seconds, _ in own)
    found = {name: seconds / total for seconds, name in own[:n_lines]}
    return found | {"the rest": 1 - sum(found.values())}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder of data sets that docs/data.md describes")
    data = parser.parse_args(arguments).data
    har, traffic = next(wisard_jobs(data)), load("nslkdd_train", data)
    model = OpenSetClassifier().fit(traffic.X, traffic.y)
    print(machine())
    with threadpool_limits(1):
        for title, found in {
            "WiSARD's fit on har46": shares(lambda: clone(har.model).fit(har.train, har.labels), 100),
            "predict on nslkdd_train": shares(lambda: model.predict(traffic.X), 10),
        }.items():
            print_table([title, "share"], ([name, f"{share:.0%}"] for name, share in found.items()))


if __name__ == "__main__":
    main()
