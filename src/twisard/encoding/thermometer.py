"""The unary encoding of Cardoso et al. (Eq. 3), continued beyond the training range."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from twisard.native.jit import aligned_empty, inline, kernel, read_only
from twisard.native.simd import LANES, greater, lesser, lowest_bit, peek, poke, transpose

_FARTHEST = 2.0**60
"""Levels are clipped to this magnitude, so that they fit in an int64."""
_NO_STARTS = np.empty(0, np.int64)
_NONE_OUTSIDE = np.empty((0, 3), np.int64)


class Levels(NamedTuple):
    """A block of rows as integer levels, one for each channel. The bit matrix is never built.

    Levels from 0 to ``resolution`` are stored in ``tiles``. A level outside that range is clipped there, and
    stored in full in a sparse list, so that rare values cost nothing on the fast path and are still never
    lost.
    """

    n_rows: int
    resolution: int
    tiles: np.ndarray
    """(rows / 64, channels padded to a multiple of 16, 64), uint8 or uint16."""
    outside_starts: np.ndarray
    """(channels + 1,): where each channel's part of ``outside`` begins. Empty if ``outside`` is."""
    outside: np.ndarray
    """(values, 3), int64: the row, and the level's quotient and remainder by ``resolution``."""


@dataclass(frozen=True, eq=False)
class Thermometer:
    """Maps each channel's ``low`` to level 0 and ``low + span`` to level ``resolution`` (the paper's gamma).

    Bit ``t`` of a channel is ``level >= t``, for ``t`` from 1 to ``resolution``. Beyond the range the cuts
    repeat with that period, so a new value gets new addresses instead of those of the nearest extreme.
    """

    low: np.ndarray
    span: np.ndarray
    resolution: int

    @cached_property
    def _is_identity(self) -> bool:
        return self.resolution <= 255 and not self.low.any() and bool((self.span == self.resolution).all())

    @cached_property
    def _scale(self) -> np.ndarray:
        return self.resolution / self.span

    def encode(self, values: np.ndarray) -> Levels:
        """Quantise finite values of shape (rows, channels): uint8, float32 or float64."""
        n_rows, n_channels = values.shape
        values = read_only(values)
        shape = (-(-n_rows // LANES), -(-n_channels // 16) * 16, LANES)
        tiles = aligned_empty(shape, np.uint8 if self.resolution <= 255 else np.uint16)
        # Reading 16 columns at a time runs past the last row.
        scratch = np.empty((LANES + 1, shape[1]), tiles.dtype)
        are_levels = values.dtype == np.uint8 and self._is_identity
        if are_levels and _copy_levels(values, self.resolution, scratch, tiles):
            return Levels(n_rows, self.resolution, tiles, _NO_STARTS, _NONE_OUTSIDE)
        clipped_rows = np.empty(n_rows, np.int64)
        if not (
            n_clipped := _quantise(
                values, self.low, self._scale, self.resolution, scratch, tiles, clipped_rows
            )
        ):
            return Levels(n_rows, self.resolution, tiles, _NO_STARTS, _NONE_OUTSIDE)
        job = values, clipped_rows[:n_clipped], self.low, self._scale, self.resolution
        _list_outside(*job, starts := np.zeros(n_channels + 1, np.int64), _NONE_OUTSIDE)
        outside, starts[1:] = np.empty((starts.sum(), 3), np.int64), starts[:-1].cumsum()
        _list_outside(*job, starts, outside)
        return Levels(n_rows, self.resolution, tiles, starts, outside)

    def sum_levels(self, values: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
        """Add the levels of each row's first channels to ``sums[label]``: int64, (classes, first channels).

        A level is the number of set bits in its thermometer, so these sums are DRASiW's mental images.
        """
        if values.dtype == np.uint8 and self._is_identity:
            partial, added = np.zeros(sums.shape, np.uint16), np.zeros(len(sums), np.int64)
            _sum_bytes(read_only(values), labels, partial, added, sums)
            sums += partial
        else:
            _sum_levels(read_only(values), labels, self.low, self._scale, sums)

    def decode(self, levels: np.ndarray) -> np.ndarray:
        """The values that (fractional) levels of shape (..., channels) stand for."""
        return self.low + levels / self._scale


@inline
def _level(value: float, low: float, scale: float) -> float:
    """Eq. 3b: the integer nearest to the scaled value, halves rounded up."""
    return np.floor((value - low) * scale + 0.5)


@inline
def _transpose_tile(source: np.ndarray, start: int, stride: int, tiles: np.ndarray, tile: int) -> None:
    for channel in range(0, tiles.shape[1], 16):
        transpose(source, start + channel, tiles, (tile * tiles.shape[1] + channel) * LANES, stride)


@kernel
def _quantise(
    values: np.ndarray,
    low: np.ndarray,
    scale: np.ndarray,
    resolution: int,
    scratch: np.ndarray,
    tiles: np.ndarray,
    clipped_rows: np.ndarray,
) -> int:
    """Fill ``tiles`` with clipped levels, list the rows that had a level clipped, and return their number."""
    n_rows, n_channels = values.shape
    n_clipped, top = 0, np.float64(resolution)
    for tile in range(len(tiles)):
        for lane in range(lesser(n_rows - tile * LANES, LANES)):
            row = tile * LANES + lane
            source, target, is_clipped = row * n_channels, lane * tiles.shape[1], False
            for channel in range(n_channels):
                level = _level(peek(values, source + channel), peek(low, channel), peek(scale, channel))
                clipped = lesser(top, greater(0.0, level))
                is_clipped |= clipped != level
                poke(scratch, target + channel, np.int32(clipped))
            poke(clipped_rows, n_clipped, row)
            n_clipped += is_clipped
        _transpose_tile(scratch, np.int64(0), tiles.shape[1], tiles, tile)
    return n_clipped


@kernel
def _copy_levels(values: np.ndarray, resolution: int, scratch: np.ndarray, tiles: np.ndarray) -> bool:
    """Fill ``tiles`` from bytes that are levels already. Returns False as soon as one is too high."""
    n_channels = values.shape[1]
    for tile in range(len(tiles)):
        start, highest = tile * LANES * n_channels, np.uint8(0)
        size = lesser(LANES * n_channels, values.size - start)
        for index in range(size):
            highest = greater(highest, peek(values, start + index))
        if highest > resolution:
            return False
        if start + LANES * n_channels + 16 <= values.size:
            _transpose_tile(values, start, n_channels, tiles, tile)
        else:
            for index in range(size):
                poke(scratch, index, peek(values, start + index))
            _transpose_tile(scratch, np.int64(0), n_channels, tiles, tile)
    return True


@kernel
def _list_outside(
    values: np.ndarray,
    clipped_rows: np.ndarray,
    low: np.ndarray,
    scale: np.ndarray,
    resolution: int,
    starts: np.ndarray,
    outside: np.ndarray,
) -> None:
    """Write the ``outside`` of :class:`Levels` for ``clipped_rows``. If it is empty, only count the values.

    Channel ``c`` is written from ``starts[c + 1]`` on. That element advances, and finishes as the channel's
    end.
    """
    for index in range(len(clipped_rows)):
        row = peek(clipped_rows, index)
        for first in range(0, values.shape[1], 64):
            source, flags = row * values.shape[1], np.int64(0)
            for channel in range(first, lesser(first + 64, values.shape[1])):  # This loop is vectorised.
                level = _level(peek(values, source + channel), peek(low, channel), peek(scale, channel))
                flags |= np.int64((level < 0) | (level > resolution)) << channel - first
            while flags:
                channel, flags = first + lowest_bit(flags), flags & flags - 1
                level = _level(peek(values, source + channel), peek(low, channel), peek(scale, channel))
                whole, at = np.int64(lesser(greater(level, -_FARTHEST), _FARTHEST)), peek(starts, channel + 1)
                poke(starts, channel + 1, at + 1)
                if len(outside):
                    poke(outside, 3 * at, row)
                    poke(outside, 3 * at + 1, whole // resolution)
                    poke(outside, 3 * at + 2, whole % resolution)


@kernel
def _sum_levels(
    values: np.ndarray, labels: np.ndarray, low: np.ndarray, scale: np.ndarray, sums: np.ndarray
) -> None:
    for row in range(len(values)):
        source, target = row * values.shape[1], peek(labels, row) * sums.shape[1]
        for channel in range(sums.shape[1]):
            level = _level(peek(values, source + channel), peek(low, channel), peek(scale, channel))
            level = lesser(2.0**30, greater(-(2.0**30), level))  # Clipping keeps the sums from overflowing.
            poke(sums, target + channel, peek(sums, target + channel) + np.int32(level))


@kernel
def _sum_bytes(
    values: np.ndarray, labels: np.ndarray, partial: np.ndarray, added: np.ndarray, sums: np.ndarray
) -> None:
    """Sum bytes by class in 16 bits, where 257 of them fit and a vector holds four times as many sums.

    What has not been carried to ``sums`` is left in ``partial``.
    """
    for row in range(len(values)):
        label = labels[row]
        source, target = values[row], partial[label]
        for channel in range(len(target)):
            target[channel] += np.uint16(source[channel])
        added[label] += 1
        if added[label] % 256 == 0:
            for channel in range(len(target)):
                sums[label, channel] += target[channel]
                target[channel] = 0
