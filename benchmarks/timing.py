"""Timing rivals side by side, and printing the results."""

import gc
import os
import platform
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path


def side_by_side(*jobs: Callable[[], object], rounds: int = 5, least_seconds: float = 0.2) -> list[float]:
    """The median seconds of each job. Jobs take turns, so that a busy moment slows them alike.

    A quick job runs over and over for ``least_seconds`` in each turn. Callers warm the jobs up first.
    """
    seconds: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, record in zip(jobs, seconds, strict=True):
            gc.collect()
            calls, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < least_seconds or not calls:
                job()
                calls += 1
            record.append(elapsed / calls)
    return [statistics.median(record) for record in seconds]


def median_seconds(
    job: Callable[..., object],
    prepare: Callable[[], tuple] = tuple,
    least_seconds: float = 0,
    warm_up: bool = True,
) -> float:
    """The median time of ``job(*prepare())``, without that of ``prepare``.

    The job is repeated for ``least_seconds``. With ``warm_up``, one call that is not timed comes first.
    """

    def once() -> float:
        arguments, start = prepare(), time.perf_counter()
        job(*arguments)
        return time.perf_counter() - start

    if warm_up:
        once()
    seconds, start = [], time.perf_counter()
    while not seconds or time.perf_counter() - start < least_seconds:
        seconds.append(once())
    return statistics.median(seconds)


def megabytes(usage: resource.struct_rusage) -> float:
    """A process's peak memory."""
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.split(":")[1].strip() for line in lines if "model name" in line), platform.processor())
    return f"{name}, {os.cpu_count()} cores, Python {platform.python_version()}"
