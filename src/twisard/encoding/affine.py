"""Affine maps in float32, with the arithmetic written out in one fixed order.

BLAS would round differently for different batch sizes, and a row could then cross a cut between being learned
and being forgotten.
"""

from typing import NamedTuple

import numpy as np

from twisard.native.jit import inline, kernel
from twisard.native.simd import FLOAT_LANES, lesser, load, multiply_add, peek, store

WIDTH = 32
"""The number of outputs of a map is a multiple of this, so that kernels can work on whole vectors."""
ROWS_AT_ONCE = 24
"""The number of rows that are mapped together. These rows and a strip of the weights fit in the L1 cache."""


class Affine(NamedTuple):
    """``x @ weights + bias``, in float32."""

    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, bias: np.ndarray) -> "Affine":
        return cls(np.ascontiguousarray(weights, np.float32), np.ascontiguousarray(bias, np.float32))

    @classmethod
    def padded(cls, weights: np.ndarray, bias: np.ndarray) -> "Affine":
        """Make a map whose outputs are padded with zeros, up to a multiple of ``WIDTH``."""
        return cls.of(
            np.pad(weights, ((0, 0), (0, -len(bias) % WIDTH))), np.pad(bias, (0, -len(bias) % WIDTH))
        )

    @classmethod
    def nothing(cls, n_inputs: int) -> "Affine":
        """Make a map that has no outputs."""
        return cls.of(np.empty((n_inputs, 0)), np.empty(0))

    def apply(self, source: np.ndarray, source_column: int, target: np.ndarray, target_column: int) -> None:
        """Map each row of ``source`` into ``target``. The two columns are where inputs and outputs start."""
        _apply(self.weights, self.bias, source, source_column, target, target_column)


@inline
def map_rows(
    weights: np.ndarray,
    bias: np.ndarray,
    source: np.ndarray,
    source_at: int,
    target: np.ndarray,
    target_at: int,
    n_rows: int,
) -> None:
    """Map ``n_rows`` rows, which start at the elements ``source_at`` and ``target_at``.

    Working on six rows of two registers each keeps the multipliers busy, and just fits in AVX2's sixteen
    registers. A single row is mapped alone, in wider strips.
    """
    if n_rows == 1:
        for output in range(0, len(bias), WIDTH):
            sums = load(bias, output, WIDTH)
            for index in range(len(weights)):
                wide = load(weights, index * weights.shape[1] + output, WIDTH)
                sums = multiply_add(sums, wide, peek(source, source_at + index))
            store(target, target_at + output, sums)
        return
    step, target_step, last = source.shape[1], target.shape[1], n_rows - 1
    for output in range(0, len(bias), FLOAT_LANES):
        for row in range(0, n_rows, 6):
            a, b, c = row, lesser(row + 1, last), lesser(row + 2, last)
            d, e, f = lesser(row + 3, last), lesser(row + 4, last), lesser(row + 5, last)
            first = second = third = fourth = fifth = sixth = load(bias, output, FLOAT_LANES)
            for index in range(len(weights)):
                strip, at = load(weights, index * weights.shape[1] + output, FLOAT_LANES), source_at + index
                first = multiply_add(first, strip, peek(source, a * step + at))
                second = multiply_add(second, strip, peek(source, b * step + at))
                third = multiply_add(third, strip, peek(source, c * step + at))
                fourth = multiply_add(fourth, strip, peek(source, d * step + at))
                fifth = multiply_add(fifth, strip, peek(source, e * step + at))
                sixth = multiply_add(sixth, strip, peek(source, f * step + at))
            at = target_at + output
            store(target, a * target_step + at, first)
            store(target, b * target_step + at, second)
            store(target, c * target_step + at, third)
            store(target, d * target_step + at, fourth)
            store(target, e * target_step + at, fifth)
            store(target, f * target_step + at, sixth)


@kernel
def _apply(
    weights: np.ndarray,
    bias: np.ndarray,
    source: np.ndarray,
    source_column: int,
    target: np.ndarray,
    target_column: int,
) -> None:
    for row in range(0, len(target), ROWS_AT_ONCE):
        source_at, target_at = row * source.shape[1] + source_column, row * target.shape[1] + target_column
        map_rows(weights, bias, source, source_at, target, target_at, lesser(len(target) - row, ROWS_AT_ONCE))
