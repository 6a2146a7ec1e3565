"""Choosing address lengths: a ladder around the length at which a new known row matches half of the time."""

import numpy as np

from twisard.encoding.levels import Levels
from twisard.memory.rams import Memory
from twisard.memory.wiring import Wiring

_SPREAD = 3
"""The shortest address is the centre divided by this, and the longest the centre times this."""
_LONGEST_CENTRE = 64
_TRIALS = np.array([1, 2, 4, 7, 11, 17, 26, 40, 60, 90, 135, 200])
_TRIAL_RAMS = 4


def draw_wiring(
    weights: np.ndarray, lengths: np.ndarray, resolution: int, random: np.random.Generator
) -> Wiring:
    """Wires spread evenly over the features' cuts, each feature taking a part in proportion to its weight."""
    size = int(lengths.sum())
    ends = np.cumsum(weights)
    points = (random.permutation(size) + random.random(size)) / size * ends[-1]
    features = np.minimum(np.searchsorted(ends, points, side="right"), np.flatnonzero(weights)[-1])
    within = 1 - (ends[features] - points) / weights[features]
    return Wiring.from_lengths(lengths, features, np.clip(1 + within * resolution, 1, resolution))


def choose_ladder(
    levels: Levels,
    classes: np.ndarray,
    groups: np.ndarray | None,
    weights: np.ndarray,
    n_rams: int,
    n_rows: int,
    most_entries: float,
    random: np.random.Generator,
) -> np.ndarray:
    """Address lengths for ``n_rams`` RAMs, evenly spaced on a log scale.

    Trial RAMs on a sample give the centre. It is lowered until ``n_rows`` rows are expected to make at most
    ``most_entries`` counts in the average RAM.
    """
    matching, entries = np.transpose(
        [_try_length(levels, classes, groups, weights, n_rows, n, random) for n in _TRIALS]
    )
    logs = np.log(_TRIALS)
    centre = min(np.exp(np.interp(-0.5, -np.minimum.accumulate(matching), logs)), _LONGEST_CENTRE)
    if matching[0] == 0:  # No class has two rows, so nothing tells how far apart rows of a class lie.
        centre = 16
    steps = np.geomspace(1 / _SPREAD, _SPREAD, n_rams)
    growth = np.log(np.maximum.accumulate(entries))
    while centre > 2 and np.exp(np.interp(np.log(centre * steps), logs, growth)).mean() > most_entries:
        centre *= 0.95
    return np.maximum(np.round(centre * steps), 1).astype(np.int64)


def _try_length(
    levels: Levels,
    classes: np.ndarray,
    groups: np.ndarray | None,
    weights: np.ndarray,
    n_rows: int,
    length: int,
    random: np.random.Generator,
) -> tuple[float, float]:
    """The mean held-out matching of the sample at one length, and the counts that all rows would make."""
    wiring = draw_wiring(weights, np.full(_TRIAL_RAMS, length), levels.resolution, random)
    memory = Memory(wiring)
    memory.learn(levels, classes)
    alone = memory.exclusive(levels, classes, np.ones_like(classes)).astype(np.int64)
    expected = _expected_entries(memory.entries().counts, n_rows / len(classes)) / _TRIAL_RAMS
    if groups is not None and len(np.unique(groups)) > 1:
        by_group = Memory(wiring)
        by_group.learn(levels, classes, salts=groups)
        hits = memory.hits(levels, 0)
        memory.discount_groups(by_group, levels, groups, hits)
        alone = _TRIAL_RAMS - hits[np.arange(len(hits)), classes].astype(np.int64)
    company = np.bincount(classes)[classes] > 1
    return (1 - alone[company].mean() / _TRIAL_RAMS if company.any() else 0.0), expected


def _expected_entries(counts: np.ndarray, times: float) -> float:
    """How many counts there would be with ``times`` as many rows, erring high.

    The share of counts that are 1 is the exponent with which their number grows (Good and Turing). It is
    taken to go on falling as it has since a quarter of the rows, though in truth it falls ever faster.
    """
    now = np.mean(counts == 1)
    missed = 0.75 ** (counts - 1.0)
    earlier = np.sum(counts * 0.25 * missed) / np.sum(1 - 0.75 * missed)
    if not now:
        return len(counts)
    decay = max(np.log(earlier / now) / np.log(4), 1e-9)
    return float(len(counts) * np.exp(now * -np.expm1(-decay * np.log(times)) / decay))
