"""Near copies: augmented rows, bursts of photos, and rows interpolated between two others.

Either kind turns up by chance in any table. So a few rows are probed first, and only a class in which many
have copies is searched through. Rows are in random order.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from twisard.model.clusters import squared_distances
from twisard.model.recipe import Recipe
from twisard.native.jit import kernel, read_only
from twisard.native.simd import lesser, peek, poke
from twisard.native.threads import spans

_GAP, _SURPRISE = 1.3, 5.0
"""A row's near copies are nearer than its other neighbours by the first factor, and by the second times the
step that is usual there."""
_LENIENCY = 0.5
"""In a class that is known to have copies, this share of both is enough."""
_FAMILIES_IN_CLASS, _FAMILIES_IN_ALL = 6, 50
"""A clump is a family, however large, if its class and the whole table have room for so many like it."""
_BLOCK_CELLS = 2**22
_ROUNDING = 1e-6
"""Of the mean squared length: below this, a squared distance in single precision is rounding."""
_NEAR_ENDS, _FAR_ENDS = 8, 192
"""One end of a row's segment is among its very nearest. The other may lie behind many other rows."""
_SKETCH = 12
"""A straight line stays straight in a few random directions, and little else becomes so."""
_STRAIGHT, _NEARLY_STRAIGHT = 2e-3, 2e-2
"""Angles in radians. The first allows for rounded values. Chance fills the second at least as often."""


class Copies(NamedTuple):
    """Links between the rows of one class, by their positions in it."""

    pairs: np.ndarray
    """(links, 2): near copies of each other."""
    ends: np.ndarray
    """(rows, 2): the rows between which each was interpolated, or -1."""


def find_copies(
    points: np.ndarray, numbers: np.ndarray, classes: list[np.ndarray], recipe: Recipe
) -> list[Copies | None]:
    """The copies in each of the ``classes``, which list their rows.

    ``numbers`` are the rows' numeric columns as they came, since scaling would bend a straight line.
    ``points`` are the rows as a model sees them, and begin with the same columns.
    """
    ordered = np.sort(numbers[: recipe.n_probes], axis=0)
    fine = np.flatnonzero(np.count_nonzero(ordered[1:] > ordered[:-1], axis=0) >= recipe.discrete_values)
    if len(fine) > 1:  # Rows that share their categories and flags lie in clumps, and are no copies for that.
        points = _on_even_scales(numbers[:, fine], points[:, fine], ordered[:, fine])
    sketch, numbers = _sketch(numbers), numbers[:, fine]
    quota = max(recipe.n_probes // len(classes), recipe.n_probes // 8)
    probed, family_sizes = np.zeros((len(classes), 4)), []
    for tally, members in zip(probed, classes, strict=True):
        count, size = min(quota, len(members)), len(members)
        # A few large clumps are the modes of a class, to which new rows will belong as well.
        largest = int(max(np.sqrt(2 * size), min(size / _FAMILIES_IN_CLASS, len(points) / _FAMILIES_IN_ALL)))
        pairs, ends, near_misses = _search(points[members], sketch[members], count, largest, 1.0)
        _, firsts, sizes = np.unique(pairs[:, 0], return_index=True, return_counts=True)
        rows, partners = members[pairs[firsts].T]
        noisy = np.count_nonzero(np.abs(numbers[rows] - numbers[partners]) > 0, axis=1) > len(fine) / 2
        tally[:] = count, len(rows), noisy.sum(), np.count_nonzero(ends[:, 0] >= 0) - near_misses
        family_sizes.append(sizes)

    def are_many(kind: int, share: float) -> np.ndarray:
        """Whether that share of the probed rows is of a kind, in each class or else in all together."""
        counts, found = (np.append(probed[:, at], probed[:, at].sum()) for at in (0, kind))
        by_chance = scipy.stats.binom.sf(found - 1, counts, share / 2)
        many = (found >= share * counts) & (by_chance < recipe.significance)
        return many[:-1] | many[-1]

    have_copies = are_many(1, 1 - recipe.dependent_share) | are_many(2, recipe.dependent_share)
    largest = 2 * int(np.quantile(np.concatenate([[0], *family_sizes]), 0.9)) + 2
    found: list[Copies | None] = [None] * len(classes)
    for number, interpolated in enumerate(are_many(3, recipe.dependent_share)):
        if have_copies[number] or interpolated:
            members = classes[number]
            pairs, ends, _ = _search(points[members], sketch[members], len(members), largest, _LENIENCY)
            # Rows along one line all lie between others, and are no copies for that.
            if interpolated and np.count_nonzero(ends[:, 0] < 0) > 2:
                found[number] = Copies(pairs[:0], ends)
            elif have_copies[number]:
                mutual = np.isin(pairs @ [len(members), 1], pairs @ [1, len(members)])
                found[number] = Copies(pairs[mutual], np.full_like(ends, -1))
    return found


def _on_even_scales(numbers: np.ndarray, points: np.ndarray, probed: np.ndarray) -> np.ndarray:
    """Numbers scaled to the range of the ``probed`` rows, and drawn in beyond it. Gaps are as in ``points``.

    The model's own scales are logarithmic where values crowd, and would magnify the noise in a copy there.
    """
    low, high = np.nanquantile(probed.clip(-1e100, 1e100), [0.01, 0.99], axis=0)
    scaled = (numbers.clip(-1e100, 1e100) - low) / np.maximum(high - low, 1e-100)
    beyond = scaled - scaled.clip(0, 1)
    scaled = scaled.clip(0, 1) + np.sign(beyond) * np.log1p(np.abs(beyond))
    return np.where(np.isnan(numbers), points, scaled).astype(np.float32)


def _sketch(numbers: np.ndarray) -> np.ndarray:
    """Standardised columns, mixed down to a few. Those with gaps or two values can't show a line."""
    numbers = numbers.clip(-1e100, 1e100)
    low, high = numbers.min(axis=0), numbers.max(axis=0)
    used = ((numbers > low) & (numbers < high)).any(axis=0)
    numbers = (numbers[:, used] - low[used]) / (high - low)[used]
    numbers /= numbers.std(axis=0)
    if numbers.shape[1] > _SKETCH:
        numbers = numbers @ np.random.default_rng(0).standard_normal((numbers.shape[1], _SKETCH))
    return np.ascontiguousarray(numbers if numbers.shape[1] > 2 else numbers[:, :0])


def _search(
    points: np.ndarray, sketch: np.ndarray, count: int, largest: int, strictness: float
) -> tuple[np.ndarray, np.ndarray, int]:
    """For the first ``count`` rows: up to ``largest`` copies of each, and their ends if they have any.

    Also gives how many of them only nearly lie between two rows.
    """
    largest = min(largest, len(points) // 3)
    pairs, ends, near_misses = [np.empty((0, 2), np.int64)], np.full((count, 2), -1), 0
    n_neighbours, points = min(max(_FAR_ENDS, 2 * largest), len(points) - 1), points - points.mean(axis=0)
    room = np.empty((sketch.shape[1] + 1, max(n_neighbours, 0)))
    floor = _ROUNDING * np.square(points).sum(axis=1).mean() + 1e-30
    for start, stop in spans(count, max(_BLOCK_CELLS // len(points), 1)) if n_neighbours > 1 else ():
        squared, rows = squared_distances(points[start:stop], points), np.arange(start, stop)
        squared[rows - start, rows] = np.inf
        near = np.argpartition(squared, n_neighbours - 1, axis=1)[:, :n_neighbours]
        squared = np.take_along_axis(squared, near, axis=1)
        near = np.take_along_axis(near, np.argsort(squared, axis=1), axis=1)
        sizes = _count_copies(np.log(np.sort(squared, axis=1) + floor) / 2, largest, strictness)
        row, rank = np.nonzero(np.arange(n_neighbours) < sizes[:, None])
        pairs.append(np.column_stack([rows[row], near[row, rank]]))
        near_misses += _find_ends(read_only(sketch), start, read_only(near[:, :_FAR_ENDS]), room, ends)
    return np.concatenate(pairs), ends, near_misses


def _count_copies(logs: np.ndarray, largest: int, strictness: float) -> np.ndarray:
    """How many neighbours of each row lie before the widest gap in their distances, whose ``logs`` rise.

    Among independent rows in ``d`` dimensions, the logarithm's step after ``j`` neighbours is exponential
    with mean ``1 / (j * d)``. The neighbours beyond the step tell ``d``.
    """
    sizes = np.arange(1, min(largest, logs.shape[1] // 2 + 1))
    further = np.minimum(4 * sizes + 8, logs.shape[1] - 1)
    steps = logs[:, sizes] - logs[:, sizes - 1]
    usual = (logs[:, further] - logs[:, sizes]) / np.log((further + 1) / (sizes + 1)) / sizes
    excess = steps - strictness * np.maximum(np.log(_GAP), _SURPRISE * usual)
    return np.asarray(np.column_stack([np.zeros(len(logs)), excess]).argmax(axis=1))


@kernel
def _find_ends(sketch: np.ndarray, first: int, near: np.ndarray, room: np.ndarray, ends: np.ndarray) -> int:
    """Note two neighbours in opposite directions from each row. Returns how many rows just miss that."""
    size, count, near_misses = sketch.shape[1], near.shape[1], 0
    cosines = size * count  # The room has each neighbour's direction, and then these.
    for row in range(first, first + len(near)):
        others, missed = (row - first) * count, False
        for at in range(count):
            other, length, changed = peek(near, others + at), 1e-300, 0
            for column in range(size):
                step = peek(sketch, other * size + column) - peek(sketch, row * size + column)
                poke(room, column * count + at, step)
                length, changed = length + step * step, changed + (step != 0)
            for place in range(at, cosines, count):
                poke(room, place, peek(room, place) * ((changed > 2) / math.sqrt(length)))
        for one in range(lesser(count, _NEAR_ENDS)):
            for at in range(count):
                poke(room, cosines + at, 0.0)
            for line in range(0, cosines, count):
                along = peek(room, line + one)
                for at in range(count):
                    poke(room, cosines + at, peek(room, cosines + at) + along * peek(room, line + at))
            for at in range(count):
                bend = 1 + peek(room, cosines + at)
                if bend < _NEARLY_STRAIGHT**2 / 2:
                    if bend > _STRAIGHT**2 / 2:
                        missed = True
                    elif peek(ends, 2 * row) < 0:
                        poke(ends, 2 * row, peek(near, others + one))
                        poke(ends, 2 * row + 1, peek(near, others + at))
        near_misses += missed
    return near_misses
