"""Choosing address lengths: a ladder around the length at which a new known row matches half of the time."""

from typing import NamedTuple

import numpy as np

from twisard.encoding.thermometer import Levels
from twisard.memory.rams import Memory
from twisard.memory.wiring import Wiring
from twisard.model.recipe import Recipe

_TRIALS = np.array([1, 2, 4, 7, 11, 17, 26, 40, 60, 90, 135, 200])
"""The lengths that are tried: about evenly spaced on a log scale, and interpolated."""


class Trial(NamedTuple):
    """The rows on which address lengths are tried, which stand for ``n_rows`` rows in all."""

    levels: Levels
    classes: np.ndarray
    groups: np.ndarray | None
    n_rows: int
    most_entries: float
    """The room for counts in each RAM."""
    recipe: Recipe

    @property
    def is_one_class(self) -> bool:
        return not np.ptp(self.classes)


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


def choose_ladder(trial: Trial, weights: np.ndarray, n_rams: int, random: np.random.Generator) -> np.ndarray:
    """Address lengths for ``n_rams`` RAMs, evenly spaced on a log scale.

    Trial RAMs give the centre. It is lowered until all the rows are expected to fit in the recipe's room.
    """
    recipe, most_entries = trial.recipe, trial.most_entries
    matching, entries = np.transpose([_try_length(trial, weights, n, random) for n in _TRIALS])
    ends, longest_centre = (recipe.shortest, recipe.longest), recipe.longest_centre
    if trial.is_one_class:
        ends, longest_centre = (
            (recipe.one_class_shortest, recipe.one_class_longest),
            recipe.one_class_longest_centre,
        )
    logs = np.log(_TRIALS)
    centre = min(np.exp(np.interp(-0.5, -np.minimum.accumulate(matching), logs)), longest_centre)
    if matching[0] == 0:
        centre = recipe.blind_centre
    steps = np.geomspace(*ends, n_rams)
    growth = np.log(np.maximum.accumulate(entries))
    while centre > 2 and np.exp(np.interp(np.log(centre * steps), logs, growth)).mean() > most_entries:
        centre *= 0.95
    return np.maximum(np.round(centre * steps), 1).astype(np.int64)


def _try_length(
    trial: Trial, weights: np.ndarray, length: int, random: np.random.Generator
) -> tuple[float, float]:
    """The mean held-out matching of the sample at one length, and the counts that all rows would make."""
    levels, classes, groups, n_rows, _, recipe = trial
    wiring = draw_wiring(weights, np.full(recipe.trial_rams, length), levels.resolution, random)
    memory = Memory(wiring)
    memory.learn(levels, classes)
    alone = memory.exclusive(levels, classes, np.ones_like(classes)).astype(np.int64)
    expected = _expected_entries(memory.entries().counts, n_rows / len(classes)) / recipe.trial_rams
    if groups is not None and len(np.unique(groups)) > 1:
        by_group = Memory(wiring)
        by_group.learn(levels, classes, salts=groups)
        hits = memory.hits(levels, 0)
        memory.discount_groups(by_group, levels, groups, hits)
        alone = recipe.trial_rams - hits[np.arange(len(hits)), classes].astype(np.int64)
    company = np.bincount(classes)[classes] > 1
    return (1 - alone[company].mean() / recipe.trial_rams if company.any() else 0.0), expected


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
