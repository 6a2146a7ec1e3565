"""Batches with a few rows of unseen classes, and how well a way of raising alarms does on them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import load
from benchmarks.printing import print_table

TABLES = ("pendigits", "letter", "shuttle", "nslkdd_train")
NOMINAL, N_KNOWN, N_UNSEEN, BATCHES = 0.1, 1900, 100, 5

Alarm = Callable[[pd.DataFrame], np.ndarray]


def measure(fit: Callable[[pd.DataFrame, np.ndarray], Alarm], data: Path | None, seeds: int) -> None:
    """Hide a third of the classes, never the largest, and train on 60% of the others' rows."""
    lines = []
    for name in TABLES:
        table, results = load(name, data), []
        classes, sizes = np.unique(table.y, return_counts=True)
        for seed in range(seeds):
            random, unseen = np.random.default_rng(seed), np.zeros(len(table.y), bool)
            while unseen.sum() < N_UNSEEN:
                hidden = random.choice(np.delete(classes, sizes.argmax()), len(classes) // 3, replace=False)
                unseen = np.isin(table.y, hidden)
            train = ~unseen & (random.random(len(unseen)) < 0.6)
            alarm = fit(table.X[train], table.y[train])
            known = np.flatnonzero(np.isin(table.y, table.y[train]) & ~train)
            for _ in range(BATCHES):
                parts = (
                    random.choice(known, N_KNOWN, False),
                    random.choice(np.flatnonzero(unseen), N_UNSEEN, False),
                )
                alarms = alarm(table.X.iloc[np.concatenate(parts)])
                results.append((alarms[:N_KNOWN].sum() / max(alarms.sum(), 1), alarms[N_KNOWN:].mean()))
        by_seed = np.reshape(results, (seeds, BATCHES, 2)).mean(axis=1)
        lines.append((name, *by_seed.mean(axis=0), by_seed[:, 0].std() / np.sqrt(max(seeds - 1, 1))))
    rows = [(name, f"{false:.3f} ± {error:.3f}", f"{found:.1%}") for name, false, found, error in lines]
    false, found, _ = np.mean([line[1:] for line in lines], axis=0)
    print_table(
        ["table", "false discoveries", "unseen found"], [*rows, ("mean", f"{false:.3f}", f"{found:.1%}")]
    )
