"""The head as it is shipped, and the kernel that applies it.

A class's *support* is its matching plus its closeness: minus the logarithm of the distance to its nearest
landmark. The regression then chooses among the few classes of most support. It adds what a count can't tell:
where the other classes say no. As in the views, the arithmetic is written out, so that no score depends on
its batch.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from twisard.encoding.scaler import log2p
from twisard.encoding.views import WIDTH, Affine, apply_affine
from twisard.model.default.evidence import Evidence
from twisard.model.recipe import Recipe
from twisard.model.state import ModelState
from twisard.native.jit import inline, kernel
from twisard.native.simd import load, multiply_add, store, zeros

_CHUNK = 16


class LeftOut(NamedTuple):
    """How to score each of the head's own rows as if it were new."""

    classes: np.ndarray
    leverages: np.ndarray
    """The share of its output that its own target makes."""
    landmarks: np.ndarray
    stretches: np.ndarray
    """Its squared distance to that landmark times this is the one to the mean of the other members."""


_NEW = LeftOut(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64), np.empty(0))
_NONE_BARRED = np.empty((0, 0), np.int64)


class _Layout(NamedTuple):
    """A head's arrays, padded for the kernel, and its constants."""

    metric: Affine
    landmarks: Affine
    starts: np.ndarray
    weights: np.ndarray
    handicaps: np.ndarray
    per_hit: float
    closeness_weight: float
    near: float
    ridge_weight: float
    sharpness: np.float32
    n_candidates: int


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
    def _layout(self) -> _Layout:
        recipe, landmarks, count = self.recipe, self.landmarks.astype(np.float32), len(self.landmarks)
        parts = (Affine.padded(part, part[0]).weights for part in np.hsplit(self.weights, [count]))
        return _Layout(
            Affine.padded(*self.metric),
            Affine.padded(-2 * landmarks.T, np.cumsum(np.square(landmarks), axis=1)[:, -1]),
            np.array(self.starts, np.uint64),
            np.hstack(list(parts)),
            np.array(self.handicaps),
            self.per_hit,
            recipe.closeness_weight * np.log(2) / 2,
            recipe.near,
            recipe.ridge_weight,
            np.float32(recipe.sharpness),
            min(recipe.candidates, len(self.weights)),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_layout"}

    def weigh(
        self,
        state: ModelState,
        hits: np.ndarray,
        features: np.ndarray,
        left_out: LeftOut = _NEW,
        barred: np.ndarray = _NONE_BARRED,
    ) -> tuple[Evidence, np.ndarray]:
        """The evidence from rows' hits and features, and the support of each left-out row's own class.

        ``barred`` has, for each row, classes that can't be its nearest.
        """
        has_rival = bool(state.class_index.counts[-1])
        nearest, matched, (total, lead, own) = _weigh(
            self._layout, hits, features, has_rival, left_out, barred
        )
        return Evidence(nearest, total, lead, matched), own


def similarity(squared_distance: Any, sharpness: Any) -> Any:
    """The kernel ``(1 + sharpness * d**2 / 8) ** -8``: nearly a Gaussian, without any library's ``exp``."""
    near = np.float32(1) / (np.float32(1) + squared_distance * (sharpness / np.float32(8)))
    near *= near
    near *= near
    return near * near


_similarity = inline(similarity)


@inline
def _dot(left: np.ndarray, right: np.ndarray, lanes: np.ndarray) -> np.float32:
    sums = zeros(np.float32, WIDTH)
    for start in range(0, len(left), WIDTH):
        sums = multiply_add(sums, load(left, start, WIDTH), load(right, start, WIDTH))
    store(lanes, 0, sums)
    total = np.float32(0)
    for lane in range(0, WIDTH, 4):
        total += (lanes[lane] + lanes[lane + 1]) + (lanes[lane + 2] + lanes[lane + 3])
    return total


@inline
def _least_of_each(distances: np.ndarray, starts: np.ndarray, least: np.ndarray) -> None:
    """Takes floats as int32: their order is the same unless they are negative, and this way is vectorised."""
    for number in range(len(least)):
        smallest = np.int32(0x7F000000)
        for index in range(starts[number], starts[number + 1]):
            smallest = np.int32(min(smallest, distances[index]))
        least[number] = smallest


@inline
def _shortlist(support: np.ndarray, candidates: np.ndarray) -> None:
    """Fill ``candidates`` with the classes of most support, the best first."""
    floor = -np.inf
    for number in range(len(support)):
        if number < len(candidates) or support[number] > floor:
            rank = min(number, len(candidates) - 1)
            while rank and support[number] > support[candidates[rank - 1]]:
                candidates[rank] = candidates[rank - 1]
                rank -= 1
            candidates[rank] = number
            floor = support[candidates[min(number, len(candidates) - 1)]]


@kernel
def _weigh(
    head: _Layout,
    hits: np.ndarray,
    features: np.ndarray,
    has_rival: bool,
    left_out: LeftOut,
    barred: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_rows, n_classes, count = len(features), len(head.weights), len(head.landmarks.bias)
    nearest, matched, found = np.zeros(n_rows, np.int64), np.empty(n_rows, np.bool_), np.zeros((3, n_rows))
    points = np.empty((_CHUNK, len(head.metric.bias)), np.float32)
    terms = np.empty((_CHUNK, head.weights.shape[1]), np.float32)
    lanes, least = np.empty(WIDTH, np.float32), np.empty(n_classes + 1, np.float32)
    closeness, support = np.empty(n_classes + 1), np.empty(n_classes)
    candidates, term_bits, least_bits = (
        np.zeros(head.n_candidates, np.int64),
        terms.view(np.int32),
        least.view(np.int32),
    )
    for row in range(n_rows):
        at = row % _CHUNK
        if at == 0:
            size = min(_CHUNK, n_rows - row)
            apply_affine(head.metric, features[row : row + size], 0, points[:size], 0)
            apply_affine(head.landmarks, points, 0, terms[:size], 0)
        point, own = points[at], terms[at]
        norm = _dot(point, point, lanes)
        for index in range(count):
            own[index] = abs(own[index] + norm)
        leverage, own_class, own_landmark, stretch = 0.0, 0, 0, 1.0
        if len(left_out.classes):
            own_class, leverage = left_out.classes[row], left_out.leverages[row]
            own_landmark, stretch = left_out.landmarks[row], left_out.stretches[row]
        plain = own[own_landmark]
        own[own_landmark] *= stretch
        _least_of_each(term_bits[at], head.starts, least_bits)
        own[own_landmark] = plain

        any_hit = np.uint16(0)
        for number in range(n_classes + 1):
            closeness[number] = -head.closeness_weight * log2p(least[number] / head.near)
        for number in range(n_classes):
            support[number] = head.per_hit * hits[row, number] + closeness[number]
            any_hit |= hits[row, number]
        for index in range(barred.shape[1]):
            support[barred[row, index]] = -np.inf
        _shortlist(support, candidates)

        # The regression's terms: the similarity to each landmark, then the kernel's slopes at the centre.
        for index in range(count):
            own[index] = _similarity(own[index], head.sharpness)
        fading = _similarity(norm, head.sharpness) * np.sqrt(np.float32(2) * head.sharpness)
        for index in range(len(point)):
            own[np.uint64(count + index)] = point[index] * fading
        best = -np.inf
        for rank in range(len(candidates)):
            number = candidates[rank]
            output = (_dot(own, head.weights[number], lanes) - leverage * (number == own_class)) / (
                1 - leverage
            )
            # Past 1 is overshoot, not evidence.
            total = support[number] + head.ridge_weight * min(output, 1.0)
            if total - head.handicaps[number] > best:
                best, nearest[row], found[0, row] = total - head.handicaps[number], number, total
        if has_rival:  # Non-targeted rows too few for a landmark are a rival by their matching alone.
            rival = n_classes if head.starts[-1] > head.starts[-2] else nearest[row]
            found[1, row] = min(
                support[nearest[row]] - head.per_hit * hits[row, n_classes] - closeness[rival], 0
            )
        matched[row], found[2, row] = any_hit > 0, support[own_class]
    return nearest, matched, found
