"""The head as it is shipped, and the kernel that gives its two terms.

A class's *closeness* is minus the logarithm of the distance to its nearest landmark. The *regression* is
one-against-rest kernel ridge regression on the landmarks. It adds what a count can't tell: where the other
classes say no. It is worked out for the few classes that match best and lie closest, and is 0 for the rest.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from twisard.encoding.affine import ROWS_AT_ONCE, WIDTH, Affine, map_rows
from twisard.encoding.scaler import log2p
from twisard.model.score.layer import Layer, first_highest
from twisard.native.jit import aligned_empty, inline, kernel
from twisard.native.simd import least_lane, lesser, load, multiply_add, peek, poke, sum_lanes, zeros

SHARPNESS = 2.3
"""The kernel is about ``exp(-SHARPNESS * d**2)``, where the mean ``d**2`` between rows is 1."""
NEAR = 0.01
"""A row is no more familiar for being nearer to a landmark than this squared distance."""
CANDIDATES = 4
"""The regression is worked out for so many classes. Two do nearly as well."""
NO_CLOSENESS = -127.0
"""Only a class that has no landmark has a closeness below this."""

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


_NEW = np.empty((0, 4))


@dataclass(frozen=True, eq=False)
class Head:
    """Every landmark is the mean of three distinct rows or more, or of a whole class."""

    metric: Affine
    """Scaled channels to the head's space."""
    landmarks: np.ndarray
    """(landmarks, directions), float16, in class order."""
    starts: np.ndarray
    """(classes + 2,): where the landmarks of each class begin, those of non-targeted rows last."""
    weights: np.ndarray
    """(classes, landmarks + directions), float32: the regression. A head of very many classes has no
    regression, and no rows here."""

    @cached_property
    def _padded_metric(self) -> Affine:
        return Affine.padded(*self.metric)

    @cached_property
    def _layout(self) -> tuple[Any, ...]:
        """The kernel's first arguments, padded for it."""
        distances, count = Affine.padded(*self.distances), len(self.landmarks)
        parts = (
            Affine.padded(part, np.zeros(part.shape[1])).weights for part in np.hsplit(self.weights, [count])
        )
        return (
            # Each strip of landmarks is one stretch of memory, which the processor reads ahead.
            _aligned(np.stack(np.hsplit(distances.weights, len(distances.bias) // WIDTH))),
            distances.bias.reshape(-1, WIDTH),
            np.array(self.starts),
            _aligned(np.hstack(list(parts))),
        )

    @property
    def distances(self) -> Affine:
        """From a point ``x`` to ``|x - landmark|**2 - |x|**2``, for each landmark."""
        landmarks = self.landmarks.astype(np.float32)
        return Affine.of(-2 * landmarks.T, np.cumsum(np.square(landmarks), axis=1)[:, -1])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def add_terms(
        self,
        features: np.ndarray,
        layer: Layer,
        n_candidates: int,
        terms: np.ndarray,
        left_out: LeftOut | None,
    ) -> None:
        """Write the closeness and the regression of some rows into ``terms``, which has their matching."""
        n_rows, metric, layout = len(features), self._padded_metric, self._layout
        metric.apply(features, 0, points := np.empty((n_rows, len(metric.bias)), np.float32), 0)
        _add_terms(
            *layout,
            layer.score_weights,
            min(n_candidates, len(self.weights)),
            0.0 if layer.has_probabilities else -np.inf,
            points,
            _NEW if left_out is None else np.column_stack(left_out),
            aligned_empty((min(n_rows, ROWS_AT_ONCE) + 1, layout[3].shape[1]), np.float32),
            np.empty(len(self.starts) - 2),
            terms,
        )


def _aligned(values: np.ndarray) -> np.ndarray:
    copy = aligned_empty(values.shape, np.float32)
    copy[:] = values
    return copy


def similarity(squared_distance: Any) -> Any:
    """The kernel ``(1 + SHARPNESS * d**2 / 8) ** -8``: nearly a Gaussian, without any library's ``exp``."""
    near = np.float32(1) / (np.float32(1) + squared_distance * (np.float32(SHARPNESS) / np.float32(8)))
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
def _add_terms(
    landmarks: np.ndarray,
    norms: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    score_weights: np.ndarray,
    n_candidates: int,
    elsewhere: float,
    points: np.ndarray,
    left_out: np.ndarray,
    inputs: np.ndarray,
    support: np.ndarray,
    terms: np.ndarray,
) -> None:
    """``elsewhere`` stands for the regression in the classes that are no candidates.

    ``inputs`` is scratch for what the regression reads of some rows and, last, for one row's distances.
    ``support`` is scratch for each class.
    """
    n_rows, n_classes, count, width = len(points), len(support), norms.size, inputs.shape[1]
    distances, own = inputs[-1], np.int64(0)
    for row in range(n_rows):
        point, own = row * points.shape[1], own + width
        hits, closeness, regression = terms[row, 0], terms[row, 1], terms[row, 2]
        if row % ROWS_AT_ONCE == 0:
            own, size = np.int64(0), lesser(n_rows - row, ROWS_AT_ONCE)
            for strip in range(len(landmarks)):
                map_rows(landmarks[strip], norms[strip], points, point, inputs, strip * WIDTH, size)
        # The regression reads the similarity to each landmark, then the kernel's slopes at the centre.
        norm = _dot(points, point, points, point)
        for index in range(count):
            distance = abs(peek(inputs, own + index) + norm)
            poke(distances, index, distance)
            poke(inputs, own + index, _similarity(distance))
        fading = _similarity(norm) * np.float32(math.sqrt(np.float32(2) * np.float32(SHARPNESS)))
        for index in range(points.shape[1]):
            poke(inputs, own + count + index, peek(points, point + index) * fading)

        own_class, leverage = np.int64(0), 0.0
        if len(left_out):
            own_class, leverage = np.int64(peek(left_out, 4 * row)), peek(left_out, 4 * row + 1)
            at = np.int64(peek(left_out, 4 * row + 2))
            poke(distances, at, peek(distances, at) * peek(left_out, 4 * row + 3))
        for number in range(n_classes + 1):
            poke(closeness, number, _least(distances, peek(starts, number), peek(starts, number + 1)))
        for number in range(n_classes + 1):  # A loop of its own is vectorised.
            poke(closeness, number, -log2p(peek(closeness, number) / NEAR))
        for number in range(n_classes):
            poke(
                support,
                number,
                score_weights[0] * peek(hits, number) + score_weights[1] * peek(closeness, number),
            )
            poke(regression, number, elsewhere)
        for _ in range(n_candidates):
            number = first_highest(support)[0]
            poke(support, number, -np.inf)
            output = _dot(inputs, own, weights, number * width) - leverage * (number == own_class)
            poke(
                regression, number, lesser(output / (1 - leverage), 1.0)
            )  # Past 1 is overshoot, not evidence.
