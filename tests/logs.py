"""Made-up logs of a machine, for the tests of events."""

from functools import cache

import numpy as np
import pandas as pd

from twisard import NoveltyDetector, OpenSetClassifier

COLUMNS = ["flow", "heat", "noise", "volts"]
STATES = {"ok": [0, 0, 0, 0], "leak": [-6, 0, 0, 0], "hot": [0, 6, 0, 0], "new": [0, 0, 30, 0], "off": np.nan}
STORY = [("ok", 200), ("leak", 100), ("new", 60), ("ok", 140), ("hot", 100), ("ok", 50), ("new", 50)]


def log_of(story, seed=1):
    """Rows of each state in turn, a second apart."""
    random = np.random.default_rng(seed)
    rows = np.concatenate([random.normal(size=(size, 4)) + STATES[state] for state, size in story])
    times = pd.date_range("2024-03-01 08:00", periods=len(rows), freq="s")
    return pd.DataFrame(rows.round(4), columns=COLUMNS).assign(stamp=times)


@cache
def detector():
    return NoveltyDetector().fit(log_of([("ok", 1500)], 0)[COLUMNS])


@cache
def classifier():
    story = [("ok", 600), ("leak", 300), ("hot", 300)]
    return OpenSetClassifier().fit(log_of(story, 0)[COLUMNS], np.repeat(*zip(*story, strict=True)))


def restless(n_rows=3000, seed=2):
    """A log that changes its state every few rows, with rows between the states, and dropouts."""
    random = np.random.default_rng(seed)
    story = zip(
        random.choice(list(STATES), n_rows // 15), random.geometric(1 / 25, n_rows // 15), strict=True
    )
    log = log_of(story, seed)[:n_rows]
    log[COLUMNS] += random.normal(size=(len(log), 4)) * random.choice([0, 0, 0, 2.5], (len(log), 1))
    return log
