"""Matrix products in small integers, which are quick, and have the same bits on every processor.

Each row of both matrices is cut into blocks, and each block is rounded to bytes with a scale of its own. So a
row's product does not depend on the other rows. Products of bytes are summed in 16 bits, which takes half the
multiplications of the usual 32. A lane sums half of a block, and the scales keep both halves' Euclidean norms
so small that, by the Cauchy-Schwarz inequality, no such sum can overflow.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from twisard.native.jit import aligned_empty, inline, kernel, read_only
from twisard.native.simd import (
    Vector,
    greater,
    intrinsic,
    least_lane,
    load,
    multiply_add,
    peek,
    poke,
    store,
    sum_lanes,
    zeros,
)

BLOCK = 128
"""The numbers that share a scale. Shorter blocks are more exact, and longer ones a little quicker."""
_MAX_NORM = 177
"""Of half a block, before rounding. That adds at most 4, and 181 squared is below 2 to the 15th."""
_MAX_INPUT, _MAX_WEIGHT, _OFFSET = 127, 64, 128
"""Inputs are stored without a sign, with the offset added. Two products then still fit in 16 bits."""
_TILE_ROWS, _PANEL = 6, 16
"""The rows and columns of the result that are summed at once. They fill 12 of AVX2's 16 registers."""
_WORDS = BLOCK // 4
_HALVES = np.array([[1, 1, 0, 0] * 4, [0, 0, 1, 1] * 4], np.float32)
"""Which of 16 adjacent numbers are in each half of a block."""


class Linear(NamedTuple):
    """The function ``rows @ weights.T + bias``, in a panel for every 16 outputs."""

    codes: np.ndarray
    """(panels, blocks, words, 64), int8: four adjacent weights of each output."""
    starts: np.ndarray
    """(panels, blocks, 32), int16: what takes the inputs' offset out of each sum, modulo 2 to the 16th."""
    scales: np.ndarray
    """(panels, blocks, 16), float32."""
    bias: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, bias: np.ndarray) -> "Linear":
        """From ``weights`` of shape (outputs, inputs)."""
        n_outputs, n_inputs = weights.shape
        if n_outputs % _PANEL or n_inputs % BLOCK or bias.shape != (n_outputs,):
            raise ValueError(f"a layer of {n_inputs} by {n_outputs} is not in whole blocks of {BLOCK}")
        words, scales = (each[:n_outputs] for each in _in_bytes(weights, _MAX_WEIGHT))
        codes = aligned_empty((n_outputs // _PANEL, n_inputs // BLOCK, _WORDS, 4 * _PANEL), np.int8)
        codes.view(np.uint32)[:] = words.reshape(len(codes), _PANEL, -1, _WORDS).transpose(0, 2, 3, 1)
        codes ^= -_OFFSET
        sums = codes.sum(axis=2, dtype=np.int16)
        starts = (sums[..., ::2] + sums[..., 1::2]) * np.int16(-_OFFSET)
        scales = scales.reshape(len(codes), _PANEL, -1).transpose(0, 2, 1).copy()
        return cls(codes, starts, scales, bias.astype(np.float32))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Apply the function to each of these rows, and give float32."""
        if rows.shape[1] != self.codes.shape[1] * BLOCK:
            raise ValueError(f"a layer of {self.codes.shape[1] * BLOCK} inputs was given {rows.shape[1]}")
        words, scales = _in_bytes(rows, _MAX_INPUT)
        results = aligned_empty((len(words), len(self.bias)), np.float32)
        _multiply(words, scales, *self, results)
        return results[: len(rows)]


def _in_bytes(rows: np.ndarray, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows as words of four bytes, and each block's scale. Rows of zeros fill the last tile."""
    n_rows = -(-len(rows) // _TILE_ROWS) * _TILE_ROWS
    codes = np.empty((n_rows, rows.shape[1]), np.uint8)
    scales = np.zeros((n_rows, rows.shape[1] // BLOCK), np.float32)
    _round_blocks(read_only(rows.astype(np.float32, copy=False)), np.float32(largest), _HALVES, codes, scales)
    return codes.view(np.uint32), scales


@kernel
def _round_blocks(
    rows: np.ndarray, largest: np.float32, halves: np.ndarray, codes: np.ndarray, scales: np.ndarray
) -> None:
    """Write each block of ``rows`` to ``codes`` as whole multiples of its entry in ``scales``."""
    nothing = zeros(np.float32, 16)
    for block in range(rows.size // BLOCK):
        start, squares, peak = block * BLOCK, nothing, nothing
        for at in range(start, start + BLOCK, 16):
            square = multiply_add(nothing, load(rows, at, 16), load(rows, at, 16))
            squares, peak = multiply_add(squares, square, 1), greater(peak, square)
        first = sum_lanes(multiply_add(nothing, squares, load(halves, 0, 16)))
        second = sum_lanes(multiply_add(nothing, squares, load(halves, 16, 16)))
        by_norm = np.sqrt(greater(first, second)) / np.float32(_MAX_NORM)
        poke(scales, block, greater(by_norm, np.sqrt(-least_lane(multiply_add(nothing, peak, -1))) / largest))
    for block in range(rows.size // BLOCK):  # A loop of its own does not wait for the square roots.
        start, scale = block * BLOCK, peek(scales, block)
        factor = np.float32(1) / scale if scale > 0 else np.float32(0)
        for at in range(start, start + BLOCK):
            poke(codes, at, np.uint8(np.int32(peek(rows, at) * factor + np.float32(_OFFSET + 0.5))))


def _has_avx2(context: Any) -> bool:
    return "+avx2" in context.codegen().magic_tuple()[2]


def _lanes(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(list(order)))


def _pair_products(builder: Any, instruction: str, first: Any, second: Any) -> Any:
    """The sums of adjacent products, in lanes twice as wide, by an instruction of AVX2 on each half."""
    count, element = first.type.count // 2, first.type.element
    half, wide = ir.VectorType(element, count), ir.VectorType(ir.IntType(2 * element.width), count // 2)
    kind = ir.FunctionType(wide, [half, half])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.avx2.{instruction}")
    low, high = (
        builder.call(
            function, [_lanes(builder, each, each, range(at, at + count)) for each in (first, second)]
        )
        for at in (0, count)
    )
    return _lanes(builder, low, high, range(count))


def _split(builder: Any, vector: Any, is_signed: bool) -> tuple[Any, Any]:
    """The low and the high half of each lane, each extended to the whole lane."""
    bits = vector.type([vector.type.element.width // 2] * vector.type.count)
    shift = builder.ashr if is_signed else builder.lshr
    return shift(builder.shl(vector, bits), bits), shift(vector, bits)


@intrinsic
def _add_products(_: Any, sums: Any, word: Any, weights: Any) -> Any:
    """Add to each of 32 ``sums`` the products of two signed ``weights`` with two unsigned bytes of ``word``.

    Even lanes take the word's first two bytes, and odd lanes its last two. The sums wrap around.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, single, factors = args[0], builder.bitcast(args[1], ir.VectorType(args[1].type, 1)), args[2]
        inputs = builder.bitcast(_lanes(builder, single, single, [0] * _PANEL), factors.type)
        if _has_avx2(context):
            return builder.add(total, _pair_products(builder, "pmadd.ub.sw", inputs, factors))
        unsigned = _split(builder, builder.bitcast(inputs, total.type), is_signed=False)
        signed = _split(builder, builder.bitcast(factors, total.type), is_signed=True)
        return reduce(builder.add, map(builder.mul, unsigned, signed), total)

    return sums(sums, types.uint32, weights), build


@intrinsic
def _join_halves(_: Any, sums: Any) -> Any:
    """Each even lane of 32 ``sums`` plus the next, as 16 floats."""
    floats = Vector(types.float32, _PANEL)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _has_avx2(context):
            joined = _pair_products(builder, "pmadd.wd", args[0], args[0].type([1] * sums.lanes))
        else:
            pairs = builder.bitcast(args[0], ir.VectorType(ir.IntType(32), _PANEL))
            joined = builder.add(*_split(builder, pairs, is_signed=True))
        return builder.sitofp(joined, context.get_value_type(floats))

    return floats(sums), build


@inline
def _add_block(results: np.ndarray, at: int, sums: Any, scales: Any, scale: np.float32) -> None:
    factors = multiply_add(zeros(np.float32, 16), scales, scale)
    store(results, at, multiply_add(load(results, at, 16), _join_halves(sums), factors))


@kernel
def _multiply(
    words: np.ndarray,
    row_scales: np.ndarray,
    codes: np.ndarray,
    starts: np.ndarray,
    scales: np.ndarray,
    bias: np.ndarray,
    results: np.ndarray,
) -> None:
    """Apply a `Linear` to ``words`` (rows, inputs / 4) with their ``row_scales`` (rows, blocks)."""
    n_blocks, n_words, width = codes.shape[1], words.shape[1], results.shape[1]
    for panel in range(len(codes)):
        for row in range(0, len(words), _TILE_ROWS):
            to = row * width + panel * _PANEL
            for below in range(_TILE_ROWS):
                store(results, to + below * width, load(bias, panel * _PANEL, 16))
            for block in range(n_blocks):
                piece = panel * n_blocks + block
                a = b = c = d = e = f = load(starts, piece * 32, 32)
                for word in range(_WORDS):
                    weights = load(codes, (piece * _WORDS + word) * 64, 64)
                    at = row * n_words + block * _WORDS + word
                    a = _add_products(a, peek(words, at), weights)
                    b = _add_products(b, peek(words, at + n_words), weights)
                    c = _add_products(c, peek(words, at + 2 * n_words), weights)
                    d = _add_products(d, peek(words, at + 3 * n_words), weights)
                    e = _add_products(e, peek(words, at + 4 * n_words), weights)
                    f = _add_products(f, peek(words, at + 5 * n_words), weights)
                own, at = load(scales, piece * 16, 16), row * n_blocks + block
                _add_block(results, to, a, own, peek(row_scales, at))
                _add_block(results, to + width, b, own, peek(row_scales, at + n_blocks))
                _add_block(results, to + 2 * width, c, own, peek(row_scales, at + 2 * n_blocks))
                _add_block(results, to + 3 * width, d, own, peek(row_scales, at + 3 * n_blocks))
                _add_block(results, to + 4 * width, e, own, peek(row_scales, at + 4 * n_blocks))
                _add_block(results, to + 5 * width, f, own, peek(row_scales, at + 5 * n_blocks))
