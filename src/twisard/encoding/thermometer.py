"""The unary encoding of Cardoso et al. (Eq. 3), continued beyond the training range."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twisard.encoding.levels import Levels
from twisard.native.jit import aligned_empty, inline, kernel, read_only
from twisard.native.simd import LANES, transpose

_FARTHEST = 2.0**60
_NO_STARTS = np.empty(0, np.int64)
_NONE_OUTSIDE = np.empty((0, 3), np.int64)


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
        if values.dtype == np.uint8 and self._is_identity and _copy_levels(values, self.resolution, tiles):
            return Levels(n_rows, self.resolution, tiles, _NO_STARTS, _NONE_OUTSIDE)
        strays = _quantise(values, self.low, self._scale, self.resolution, tiles)
        if not len(strays):
            return Levels(n_rows, self.resolution, tiles, _NO_STARTS, _NONE_OUTSIDE)
        outside = _list_outside(values, strays, self.low, self._scale, self.resolution)
        return Levels(n_rows, self.resolution, tiles, *outside)

    def sum_levels(self, values: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
        """Add the levels of each row's first channels to ``sums[label]``: int64, (classes, first channels).

        A level is the number of set bits in its thermometer, so these sums are DRASiW's mental images.
        """
        if values.dtype == np.uint8 and self._is_identity:
            _sum_bytes(read_only(values), labels, sums)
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
    values: np.ndarray, low: np.ndarray, scale: np.ndarray, resolution: int, tiles: np.ndarray
) -> np.ndarray:
    """Fill ``tiles`` with clipped levels, and return the rows in which some level was clipped."""
    n_rows, n_channels = values.shape
    scratch = np.zeros((LANES, tiles.shape[1]), tiles.dtype)
    strays = np.empty(n_rows, np.int64)
    n_strays = 0
    top = np.float64(resolution)
    for tile in range(len(tiles)):
        for lane in range(min(LANES, n_rows - tile * LANES)):
            row = tile * LANES + lane
            source, target = values[row], scratch[lane]
            stray = False
            for channel in range(n_channels):
                level = _level(source[channel], low[channel], scale[channel])
                clipped = level if level > 0.0 else 0.0
                clipped = clipped if clipped < top else top
                stray |= clipped != level
                target[channel] = np.int32(clipped)
            strays[n_strays] = row
            n_strays += stray
        _transpose_tile(scratch, 0, tiles.shape[1], tiles, tile)
    return strays[:n_strays]


@kernel
def _copy_levels(values: np.ndarray, resolution: int, tiles: np.ndarray) -> bool:
    """Fill ``tiles`` from bytes that are levels already. Gives up, with False, at one that is too high."""
    n_rows, n_channels = values.shape
    flat = values.reshape(-1)
    padded = np.zeros(LANES * n_channels + 16, np.uint8)
    for tile in range(len(tiles)):
        start = tile * LANES * n_channels
        part = flat[start : start + LANES * n_channels]
        highest = np.uint8(0)
        for index in range(len(part)):
            highest = max(highest, part[index])
        if highest > resolution:
            return False
        if start + len(padded) <= n_rows * n_channels:
            _transpose_tile(flat, start, n_channels, tiles, tile)
        else:  # Reading 16 columns at a time would run off the end of the input.
            for index in range(len(part)):
                padded[index] = part[index]
            _transpose_tile(padded, 0, n_channels, tiles, tile)
    return True


@kernel
def _list_outside(
    values: np.ndarray, strays: np.ndarray, low: np.ndarray, scale: np.ndarray, resolution: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ``outside_starts`` and ``outside`` of :class:`Levels`, from the rows ``strays``."""
    n_channels = values.shape[1]
    starts = np.zeros(n_channels + 2, np.int64)
    for row in strays:
        for channel in range(n_channels):
            level = _level(values[row, channel], low[channel], scale[channel])
            starts[channel + 2] += (level < 0) | (level > resolution)
    for channel in range(n_channels):
        starts[channel + 2] += starts[channel + 1]
    outside = np.empty((starts[-1], 3), np.int64)
    for row in strays:
        for channel in range(n_channels):
            level = _level(values[row, channel], low[channel], scale[channel])
            if level < 0 or level > resolution:
                whole = np.int64(min(max(level, -_FARTHEST), _FARTHEST))
                at = starts[channel + 1]
                outside[at, 0], outside[at, 1], outside[at, 2] = row, whole // resolution, whole % resolution
                starts[channel + 1] += 1
    return starts[:-1], outside


@kernel
def _sum_levels(
    values: np.ndarray, labels: np.ndarray, low: np.ndarray, scale: np.ndarray, sums: np.ndarray
) -> None:
    for row in range(len(values)):
        source, target = values[row], sums[labels[row]]
        for channel in range(len(target)):
            level = _level(source[channel], low[channel], scale[channel])
            level = level if level > -(2.0**30) else -(2.0**30)  # So that no sum can overflow.
            target[channel] += np.int32(level if level < 2.0**30 else 2.0**30)


@kernel
def _sum_bytes(values: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    """Bytes are added up in 16 bits, where 257 of them fit and a vector holds four times as many."""
    partial, added = np.zeros(sums.shape, np.uint16), np.zeros(len(sums), np.int64)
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
    for label in range(len(sums)):
        for channel in range(sums.shape[1]):
            sums[label, channel] += partial[label, channel]
