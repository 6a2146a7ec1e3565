"""Views of a row, side by side: its columns, a linear map of them and, in format 1, a kernel map of that.

The arithmetic is written out, in one fixed order. BLAS would round differently for different batch sizes,
and a row could then cross a cut between being learned and being forgotten.
"""

from typing import NamedTuple

import numpy as np

from twisard.encoding.scaler import Scaler, scale_row
from twisard.native.jit import inline, kernel, read_only
from twisard.native.simd import load, multiply_add, peek, store

WIDTH = 32
"""Maps have a multiple of this many outputs."""
_CHUNK = 32


class Affine(NamedTuple):
    """``x @ weights + bias``, in float32."""

    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, bias: np.ndarray) -> "Affine":
        return cls(np.ascontiguousarray(weights, np.float32), np.ascontiguousarray(bias, np.float32))

    @classmethod
    def padded(cls, weights: np.ndarray, bias: np.ndarray) -> "Affine":
        """With outputs of 0 added, up to a multiple of ``WIDTH``."""
        return cls.of(
            np.pad(weights, ((0, 0), (0, -len(bias) % WIDTH))), np.pad(bias, (0, -len(bias) % WIDTH))
        )

    @classmethod
    def nothing(cls, n_inputs: int) -> "Affine":
        return cls.of(np.empty((n_inputs, 0)), np.empty(0))


class Views(NamedTuple):
    """The maps from channels to the three views. Either of the last two views may be empty."""

    scaler: Scaler
    linear: Affine
    """Scaled channels to the linear view."""
    landmarks: Affine
    """The linear view ``x`` to ``|x - landmark|**2 - |x|**2``, for each landmark."""
    mixing: Affine
    """The similarity to each landmark to the kernel view."""

    @property
    def widths(self) -> tuple[int, int, int]:
        """How many features each view has."""
        return len(self.scaler.low), len(self.linear.bias), len(self.mixing.bias)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Finite channels (rows, channels) to float32 features (rows, sum of widths)."""
        features = np.empty((len(values), sum(self.widths)), np.float32)
        _apply(self, read_only(values.astype(np.float64, copy=False)), features)
        return features

    @classmethod
    def of_columns(cls, scaler: Scaler, linear: Affine | None = None) -> "Views":
        """The scaled columns and, if it is given, a linear map of them."""
        linear = linear or Affine.nothing(len(scaler.low))
        return cls(scaler, linear, Affine.nothing(len(linear.bias)), Affine.nothing(0))


@inline
def _similarity(squared_distance: np.float32) -> np.float32:
    """The kernel: a rational quadratic, shaped like a Gaussian but free of any library's ``exp``."""
    near = np.float32(1) / (np.float32(1) + squared_distance)
    return (near * near) * (near * near)


@inline
def apply_affine(
    affine: Affine, source: np.ndarray, source_column: int, target: np.ndarray, target_column: int
) -> None:
    """Map rows of ``source`` into rows of ``target``, four rows by 32 outputs at a time."""
    weights, last = affine.weights, len(target) - 1
    n_inputs, n_outputs = weights.shape
    for row in range(0, last + 1, 4):
        rows = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
        for output in range(0, n_outputs, WIDTH):
            first = second = third = fourth = load(affine.bias, output, WIDTH)
            for index in range(n_inputs):
                column, at = load(weights, index * n_outputs + output, WIDTH), source_column + index
                first = multiply_add(first, column, peek(source, rows[0] * source.shape[1] + at))
                second = multiply_add(second, column, peek(source, rows[1] * source.shape[1] + at))
                third = multiply_add(third, column, peek(source, rows[2] * source.shape[1] + at))
                fourth = multiply_add(fourth, column, peek(source, rows[3] * source.shape[1] + at))
            for number, result in enumerate((first, second, third, fourth)):
                store(target, rows[number] * target.shape[1] + target_column + output, result)


@kernel
def _apply(views: Views, values: np.ndarray, features: np.ndarray) -> None:
    linear_start = values.shape[1]
    kernel_start = linear_start + len(views.linear.bias)
    scratch = np.empty((_CHUNK, len(views.landmarks.bias)), np.float32)
    for start in range(0, len(values), _CHUNK):
        chunk = features[start : start + _CHUNK]
        near = scratch[: len(chunk)]
        for row in range(len(chunk)):
            scale_row(views.scaler, values[start + row], chunk[row])
        apply_affine(views.linear, chunk, 0, chunk, linear_start)
        if not len(views.mixing.bias):
            continue
        apply_affine(views.landmarks, chunk, linear_start, near, 0)
        for row in range(len(chunk)):
            linear, distances = chunk[row, linear_start:kernel_start], near[row]
            even = odd = np.float32(0)
            for index in range(0, len(linear), 4):
                even += linear[index] * linear[index] + linear[index + 2] * linear[index + 2]
                odd += linear[index + 1] * linear[index + 1] + linear[index + 3] * linear[index + 3]
            for landmark in range(len(distances)):
                distances[landmark] = _similarity(abs(distances[landmark] + (even + odd)))
        apply_affine(views.mixing, near, 0, chunk, kernel_start)
