"""Finding the recordings from which a user has cut overlapping windows, in whatever order those come.

Such windows share samples, so one that is held out alone still looks learned. They calibrate as groups.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from twisard.signals.cells import read_numbers
from twisard.signals.windows import Block, divide

_KEY_SAMPLES = 8
"""A window is looked for by so many of its first samples. Windows that share fewer hardly matter."""
_SHORTEST_BLOCK = 3
"""In lengths of a window. In a shorter block, most windows would overlap those of the next."""
_PROBES = 16
"""If none of so many windows overlaps another, the rest are not searched."""
_MOST_TRIED = 8
"""In a flat or coarse signal the first samples recur by chance, and only so many matches are checked."""


def overlap_groups(items: Sequence[Any], classes: np.ndarray) -> np.ndarray | None:
    """For each signal, the position of the first in its block, or None if no signals overlap."""
    if (nexts := _find_following(items)) is None:
        return None
    # Each recording is known by its last window, and each window by how long before that it begins.
    places: dict[int, tuple[int, int]] = {}
    for first in range(len(items)):
        path = {first: None}
        while (at := next(reversed(path))) not in places and nexts[at][0] >= 0 and nexts[at][0] not in path:
            path[nexts[at][0]] = None
        places.setdefault(at, (at, 0))
        for at in reversed(list(path)[:-1]):
            last, before = places[nexts[at][0]]
            places[at] = last, before + nexts[at][1]
    lasts, befores = np.array([places[at] for at in range(len(items))]).T
    # A class's part of each recording is laid end to end, to be divided as a log's recordings are.
    parts = np.unique([lasts, classes], axis=1, return_inverse=True)[1]
    order = np.lexsort((-befores, parts))
    firsts = np.flatnonzero(np.diff(parts[order], prepend=-1)).tolist()
    recordings = [
        Block(start, stop, classes[order[start]], None) for start, stop in pairwise([*firsts, len(items)])
    ]
    groups = np.empty(len(items), np.int64)
    shares = [step / len(read_numbers(items[at]).T) for at, (other, step) in enumerate(nexts) if other >= 0]  # type: ignore[union-attr]
    longest = max(each.stop - each.start for each in recordings)
    for block in divide(recordings, max(min(int(_SHORTEST_BLOCK / np.median(shares)), longest // 3), 1)):
        groups[order[block.start : block.stop]] = order[block.start]
    return groups


def _find_following(items: Sequence[Any]) -> list[tuple[int, int]] | None:
    """For each signal, the next that overlaps it or -1, and how many samples later that begins."""
    signals = {at: samples for at, item in enumerate(items) if (samples := _samples(item)) is not None}
    beginning_with = defaultdict(list)
    for at, samples in signals.items():
        if np.ptp(samples[0, :_KEY_SAMPLES]) > 0:
            beginning_with[float(_keys(samples[0, :_KEY_SAMPLES])[0])].append(at)
    if not beginning_with:
        return None
    firsts = np.sort(list(beginning_with))

    def following(at: int) -> tuple[int, int]:
        if (own := signals.get(at)) is not None:
            keys = _keys(own[0])
            found = np.flatnonzero(firsts.take(firsts.searchsorted(keys), mode="clip") == keys)
            for offset in found[found > 0][:_MOST_TRIED].tolist():
                for other in beginning_with[keys[offset]][:_MOST_TRIED]:
                    shared = min(own.shape[1] - offset, (theirs := signals[other]).shape[1])
                    if np.array_equal(own[:, offset : offset + shared], theirs[:, :shared], equal_nan=True):
                        return other, offset
        return -1, 0

    if all(following(at)[0] < 0 for at in range(0, len(items), len(items) // _PROBES + 1)):
        return None
    return list(map(following, range(len(items))))


def _samples(item: Any) -> np.ndarray | None:
    with suppress(ValueError):
        samples = None if item is None else read_numbers(item)
        if samples is not None and samples.shape[1] > _KEY_SAMPLES:
            return samples.view(np.uint8) if samples.dtype == bool else samples
    return None


@np.errstate(all="ignore")
def _keys(samples: np.ndarray) -> np.ndarray:
    """A number for each run of samples, which is the same wherever the run stands."""
    keys = np.zeros(len(samples) - _KEY_SAMPLES + 1)
    for shift in range(_KEY_SAMPLES):
        keys = keys * np.pi + samples[shift : shift + len(keys)]
    return keys
