"""The head as it is shipped, and the kernel that applies it.

A class's *support* is its matching plus its closeness: minus the logarithm of the distance to its nearest
landmark. The regression then chooses among the few classes of most support. It adds what a count can't tell:
where the other classes say no. As in the views, the arithmetic is written out, so that no score depends on
its batch.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from twisard.encoding.affine import ROWS_AT_ONCE, WIDTH, Affine, map_rows
from twisard.encoding.scaler import log2p
from twisard.model.default.evidence import Evidence
from twisard.model.recipe import Recipe
from twisard.model.state import ModelState
from twisard.native.jit import aligned_empty, inline, kernel
from twisard.native.simd import (
    FLOAT_LANES,
    greater,
    least_lane,
    lesser,
    load,
    multiply_add,
    peek,
    poke,
    sum_lanes,
    zeros,
)

_LINE = 16
"""The floats in a cache line."""
_NO_LANDMARK = 2.0**127
"""The squared distance to a class that has none."""
_RUN = 8
"""A class's distances are compared so many at a time."""


class LeftOut(NamedTuple):
    """How to score each of the head's own rows as if it were new."""

    classes: np.ndarray
    leverages: np.ndarray
    """The share of its output that its own target makes."""
    landmarks: np.ndarray
    stretches: np.ndarray
    """Its squared distance to that landmark times this is the one to the mean of the other members."""


_NEW, _NONE_BARRED = np.empty((0, 4)), np.empty((0, 0), np.int64)


@dataclass(frozen=True, eq=False)
class Head:
    """Every landmark is the mean of three rows or more, or of a whole class."""

    metric: Affine
    """Scaled channels to the head's space."""
    landmarks: np.ndarray
    """(landmarks, directions), float16, in class order."""
    starts: np.ndarray
    """(classes + 2,): where the landmarks of each class begin, those of non-targeted rows last."""
    weights: np.ndarray
    """(classes, landmarks + directions), float32: the regression."""
    handicaps: np.ndarray
    """(classes,): taken off a class's total when the best is named."""
    per_hit: float
    """What each hit adds to the support."""
    recipe: Recipe

    @cached_property
    def _padded_metric(self) -> Affine:
        """Only as far as the kernel's strips reach. A point's further directions stay 0."""
        weights, bias = Affine.padded(*self.metric)
        return Affine(weights, bias[: -(-len(self.metric.bias) // FLOAT_LANES) * FLOAT_LANES])

    @cached_property
    def _layout(self) -> tuple[Any, ...]:
        """The kernel's first arguments, padded for it."""
        recipe, distances, count = self.recipe, Affine.padded(*self.distances), len(self.landmarks)
        parts = (Affine.padded(part, part[0]).weights for part in np.hsplit(self.weights, [count]))
        return (
            # An odd number of cache lines, or a strip of them would all compete for one set of the cache.
            _aligned(np.pad(distances.weights, ((0, 0), (0, _LINE)))),
            distances.bias,
            np.array(self.starts),
            _aligned(np.hstack(list(parts))),
            np.array(self.handicaps),
            (self.per_hit, self.closeness_weight, recipe.near, recipe.ridge_weight, recipe.sharpness),
            self.n_candidates,
        )

    @property
    def distances(self) -> Affine:
        """From a point ``x`` to ``|x - landmark|**2 - |x|**2``, for each landmark."""
        landmarks = self.landmarks.astype(np.float32)
        return Affine.of(-2 * landmarks.T, np.cumsum(np.square(landmarks), axis=1)[:, -1])

    @property
    def n_candidates(self) -> int:
        return min(self.recipe.candidates, len(self.weights))

    @property
    def closeness_weight(self) -> float:
        """What a class loses when its squared distance doubles."""
        return float(self.recipe.closeness_weight * np.log(2) / 2)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def weigh(
        self,
        state: ModelState,
        hits: np.ndarray,
        features: np.ndarray,
        left_out: LeftOut | None = None,
        barred: np.ndarray = _NONE_BARRED,
    ) -> tuple[Evidence, np.ndarray]:
        """The evidence from rows' hits and features, and the support of each left-out row's own class.

        ``barred`` has, for each row, classes that can't be its nearest.
        """
        n_rows, metric, layout = len(features), self._padded_metric, self._layout
        metric.apply(features, 0, points := np.zeros((n_rows, metric.weights.shape[1]), np.float32), 0)
        nearest, matched, found = np.zeros(n_rows, np.int64), np.empty(n_rows, bool), np.zeros((3, n_rows))
        _weigh(
            *layout,
            hits,
            points,
            bool(state.class_index.counts[-1]),
            _NEW if left_out is None else np.column_stack(left_out),
            barred,
            aligned_empty((min(n_rows, ROWS_AT_ONCE) + 1, layout[3].shape[1]), np.float32),
            np.empty((2, len(self.starts) - 1)),
            nearest,
            matched,
            found,
        )
        return Evidence(nearest, found[0], found[1], matched), found[2]


def _aligned(values: np.ndarray) -> np.ndarray:
    copy = aligned_empty(values.shape, np.float32)
    copy[:] = values
    return copy


def similarity(squared_distance: Any, sharpness: Any) -> Any:
    """The kernel ``(1 + sharpness * d**2 / 8) ** -8``: nearly a Gaussian, without any library's ``exp``."""
    near = np.float32(1) / (np.float32(1) + squared_distance * (sharpness / np.float32(8)))
    near *= near
    near *= near
    return near * near


_similarity = inline(similarity)


@inline
def _dot(left: np.ndarray, left_at: int, right: np.ndarray, right_at: int) -> np.float32:
    """Of two rows of equal length, which start at those elements."""
    sums = zeros(np.float32, WIDTH)
    for at in range(0, left.shape[1], WIDTH):
        sums = multiply_add(sums, load(left, left_at + at, WIDTH), load(right, right_at + at, WIDTH))
    return sum_lanes(sums)


@inline
def _least(distances: np.ndarray, start: int, stop: int) -> np.float32:
    if stop - start >= _RUN:  # The last run overlaps the one before, which does no harm.
        lanes = load(distances, stop - _RUN, _RUN)
        while start < stop - _RUN:
            lanes, start = lesser(lanes, load(distances, start, _RUN)), start + _RUN
        return lesser(np.float32(_NO_LANDMARK), least_lane(lanes))
    least = np.float32(_NO_LANDMARK)
    while start < stop:
        least, start = lesser(least, peek(distances, start)), start + 1
    return least


@kernel
def _weigh(
    landmarks: np.ndarray,
    norms: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    handicaps: np.ndarray,
    constants: tuple[float, float, float, float, float],
    n_candidates: int,
    hits: np.ndarray,
    points: np.ndarray,
    has_rival: bool,
    left_out: np.ndarray,
    barred: np.ndarray,
    terms: np.ndarray,
    by_class: np.ndarray,
    nearest: np.ndarray,
    matched: np.ndarray,
    found: np.ndarray,
) -> None:
    """``terms`` is room for some rows' terms and, last, one row's distances. ``by_class`` is room too."""
    per_hit, closeness_weight, near, ridge_weight, sharp = constants
    n_rows, n_classes, count, width = len(points), len(weights), len(norms), terms.shape[1]
    sharpness, distances, closeness, support = np.float32(sharp), terms[-1], by_class[0], by_class[1]
    own = np.int64(0)
    for row in range(n_rows):
        point, own = row * points.shape[1], own + width
        if row % ROWS_AT_ONCE == 0:
            own = np.int64(0)
            map_rows(landmarks, norms, points, point, terms, own, lesser(n_rows - row, ROWS_AT_ONCE))
        # The regression's terms: the similarity to each landmark, then the kernel's slopes at the centre.
        norm = _dot(points, point, points, point)
        for index in range(count):
            distance = abs(peek(terms, own + index) + norm)
            poke(distances, index, distance)
            poke(terms, own + index, _similarity(distance, sharpness))
        fading = _similarity(norm, sharpness) * np.float32(math.sqrt(np.float32(2) * sharpness))
        for index in range(points.shape[1]):
            poke(terms, own + count + index, peek(points, point + index) * fading)

        own_class, leverage, any_hit = np.int64(0), 0.0, np.int64(0)
        if len(left_out):
            own_class, leverage = np.int64(peek(left_out, 4 * row)), peek(left_out, 4 * row + 1)
            at = np.int64(peek(left_out, 4 * row + 2))
            poke(distances, at, peek(distances, at) * peek(left_out, 4 * row + 3))
        for number in range(n_classes + 1):
            poke(closeness, number, _least(distances, peek(starts, number), peek(starts, number + 1)))
        for number in range(n_classes + 1):  # A loop of its own is vectorised.
            poke(closeness, number, -closeness_weight * log2p(peek(closeness, number) / near))
        for number in range(n_classes):
            n_hits = np.int64(peek(hits, row * hits.shape[1] + number))
            poke(support, number, per_hit * n_hits + peek(closeness, number))
            any_hit |= n_hits
        for index in range(barred.shape[1]):
            poke(support, peek(barred, row * barred.shape[1] + index), -np.inf)
        matched[row] = any_hit > 0
        poke(found, 2 * n_rows + row, peek(support, own_class))

        best = best_support = -np.inf
        for _ in range(n_candidates):
            number, most = 0, -np.inf
            for other in range(n_classes):
                number = other if peek(support, other) > most else number
                most = greater(most, peek(support, other))
            poke(support, number, -np.inf)
            # An output past 1 is overshoot, not evidence. So a class that is far behind needs none.
            if most + ridge_weight - peek(handicaps, number) <= best:
                continue
            output = (_dot(terms, own, weights, number * width) - leverage * (number == own_class)) / (
                1 - leverage
            )
            total = most + ridge_weight * lesser(output, 1.0)
            if total - peek(handicaps, number) > best:
                best, best_support = total - peek(handicaps, number), most
                poke(nearest, row, number)
                poke(found, row, total)
        if has_rival:  # Non-targeted rows too few for a landmark are a rival by their matching alone.
            rival = n_classes if peek(starts, n_classes + 1) > peek(starts, n_classes) else peek(nearest, row)
            lead = (
                best_support - per_hit * peek(hits, row * hits.shape[1] + n_classes) - peek(closeness, rival)
            )
            poke(found, n_rows + row, lesser(lead, 0.0))
