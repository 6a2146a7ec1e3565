"""Channels to a common scale, with long tails drawn in."""

from typing import NamedTuple

import numpy as np

from twisard.native.jit import inline
from twisard.storage.arrays import Stored

_LN2 = float(np.log(2))


class Warp(NamedTuple):
    """A rising map for each channel that takes ``low`` to 0 and ``high`` to 1.

    Between them it is a logarithm of the distance from ``pivot``, nearly straight for a symmetric column.
    Beyond them it goes on at the column's plain scale, so that leaving the range shows however skewed the
    column is, and then flattens, so that no finite value overflows. Each field has shape (channels,).
    """

    low: np.ndarray
    high: np.ndarray
    pivot: np.ndarray
    bend: np.ndarray
    """One over the distance from the pivot at which the logarithm sets in."""
    gain: np.ndarray
    shift: np.ndarray
    beyond: np.ndarray
    """One over the plain scale."""

    @classmethod
    def fit(cls, values: np.ndarray, n_numeric: int) -> "Warp":
        """Fit to rows of channels with NaN for gaps, in [0, 1] already from ``n_numeric`` on."""
        ordered = np.sort(np.clip(values.astype(np.float64), -1e300, 1e300), axis=0)
        last = np.count_nonzero(ordered == ordered, axis=0) - 1
        # A few extremes are disregarded, but not in a column whose few unusual values are all that it has.
        unusual = np.count_nonzero(np.abs(ordered - ordered[last // 2, np.arange(len(last))]) > 0, axis=0)
        trim = np.minimum((unusual + 10) // 20, 3) + unusual // 2000
        ranks = np.array([0 * last, trim, last // 2, last - trim, last])
        least, low, middle, high, most = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=0))
        rare = high - low < 1e-300
        low[rare], high[rare] = least[rare], most[rare]
        low[n_numeric:], middle[n_numeric:], high[n_numeric:] = 0, 0.5, 1
        span = usable_spans(high - low)

        # Work in spans. The bulk is how far nine in ten of the values that differ from the median stray.
        scaled = (np.clip(ordered, low, high) - low) / span
        bulk = _stray(scaled, (middle - low) / span, 0.9)
        below = np.nansum(scaled, axis=0) / np.maximum(last + 1, 1)
        near = np.minimum(below, 1 - below)
        # The nearer the mean is to one end, the sooner the logarithm sets in from that end.
        distance = 0.3 * near**2 / np.maximum(1 - 2 * near, 1e-3) + 0.1 * bulk
        pivot = np.where(below < 0.5, low, high)
        # A column that spans orders of magnitude is measured from its densest point instead.
        reach = max(len(ordered) // 8, 1) if len(ordered) > 1 else 0
        densest = (
            np.nan_to_num(scaled[reach:] - scaled[: len(scaled) - reach], nan=2).argmin(axis=0) + reach // 2
        )
        mode = np.nan_to_num(scaled[densest, np.arange(len(span))])
        core = _stray(scaled, mode, 0.25)
        unseen = np.clip(np.sqrt(2000 / len(ordered)), 1, 4)  # Few rows show less of a tail.
        heavy = (core < 0.005 * unseen) & (bulk < 0.3 * np.sqrt(unseen)) | (near > 4 * bulk)
        distance[heavy], pivot[heavy] = core[heavy], (low + mode * span)[heavy]
        distance[n_numeric:] = 1e3
        bend = 1 / (np.maximum(distance, 1e-6) * np.maximum(span, 1e-290))
        ends = np.array([low, high]) - pivot
        start, end = np.sign(ends) * _log2p(np.abs(ends) * bend)
        gain = 1 / np.where(end > start, end - start, 1)
        return cls(low, high, pivot, bend, gain, -start * gain, 1 / span)

    def undo(self, warped: np.ndarray) -> np.ndarray:
        """The values that warp to ``warped``, of shape (..., channels)."""
        inside = np.clip(warped, 0, self.high > self.low)
        bent, excess = (inside - self.shift) / self.gain, (warped - inside) / _LN2
        values = self.pivot + np.sign(bent) * _undo_log2p(np.abs(bent)) / self.bend
        return values + np.sign(excess) * _undo_log2p(np.abs(excess)) / self.beyond

    @classmethod
    def restore(cls, stored: Stored, n_channels: int) -> "Warp":
        return cls(*(stored.take(name, np.float64, n_channels) for name in cls._fields))


def _stray(scaled: np.ndarray, centre: np.ndarray, share: float) -> np.ndarray:
    """For each column, a quantile of the distance from ``centre`` among the values that differ from it."""
    strays = np.sort(np.nan_to_num(np.abs(scaled - centre)), axis=0)
    found = strays[-1 - (np.count_nonzero(strays, axis=0) * (1 - share)).astype(int), np.arange(len(centre))]
    return np.where(found > 0, found, 1)


def usable_spans(spans: np.ndarray, most: float = np.inf) -> np.ndarray:
    """Spans to divide by. A constant column has no scale, and borrows the others' median, up to ``most``."""
    varying = spans >= 1e-300
    borrowed = min(float(np.median(spans[varying])), most) if varying.any() else 1.0
    return np.where(varying, np.minimum(spans, 1e307), borrowed)


def _log2p(value: np.ndarray) -> np.ndarray:
    """log2(1 + value) within 0.01, from the float's bits: vectorisable, and the same on every machine."""
    bits = np.float64(1.0 + value).view(np.int64)
    fraction = np.int64(bits & (2**52 - 1) | 1023 << 52).view(np.float64) - 1.0
    return np.int32((bits >> 52) - 1023) + fraction * (4.0 - fraction) * (1 / 3)  # type: ignore[return-value]


log2p = inline(_log2p)


def _undo_log2p(logs: np.ndarray) -> np.ndarray:
    whole = np.floor(np.minimum(logs, 900))
    return 2**whole * (3 - np.sqrt(4 - 3 * np.minimum(logs - whole, 1))) - 1


@inline
def warp_row(warp: Warp, source: np.ndarray, target: np.ndarray) -> None:
    """Write the warped channels of one row to the start of ``target``."""
    low, high, pivot, bend, gain, shift, beyond = warp
    for channel in range(len(source)):
        value = np.float64(source[channel])
        inside = value if value > low[channel] else low[channel]
        inside = inside if inside < high[channel] else high[channel]
        offset, excess = inside - pivot[channel], value - inside
        bent = np.copysign(log2p(abs(offset) * bend[channel]), offset)
        further = np.copysign(log2p(abs(excess) * beyond[channel]), excess)
        target[channel] = bent * gain[channel] + shift[channel] + further * _LN2
