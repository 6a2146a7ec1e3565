"""Channels to a common scale, with long tails drawn in."""

from typing import NamedTuple

import numpy as np

from twisard.native.jit import inline

_LN2 = float(np.log(2))


class Scaler(NamedTuple):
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
    def of(cls, low: np.ndarray, high: np.ndarray, pivot: np.ndarray, linear: np.ndarray) -> "Scaler":
        """``linear`` is the distance from the pivot, in ranges, at which the logarithm sets in."""
        span = usable_spans(high - low)
        bend = 1 / (np.maximum(linear, 1e-6) * np.maximum(span, 1e-290))
        ends = np.array([low, high]) - pivot
        start, end = np.sign(ends) * _log2p(np.abs(ends) * bend)
        gain = 1 / np.where(end > start, end - start, 1)
        return cls(low, high, pivot, bend, gain, -start * gain, 1 / span)

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        """The values that map to ``scaled``, of shape (..., channels)."""
        inside = np.clip(scaled, 0, self.high > self.low)
        bent, excess = (inside - self.shift) / self.gain, (scaled - inside) / _LN2
        values = self.pivot + np.sign(bent) * _undo_log2p(np.abs(bent)) / self.bend
        return values + np.sign(excess) * _undo_log2p(np.abs(excess)) / self.beyond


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
def scale_row(scaler: Scaler, source: np.ndarray, target: np.ndarray) -> None:
    """Write the scaled channels of one row to the start of ``target``."""
    low, high, pivot, bend, gain, shift, beyond = scaler
    for channel in range(len(source)):
        value = np.float64(source[channel])
        inside = value if value > low[channel] else low[channel]
        inside = inside if inside < high[channel] else high[channel]
        offset, excess = inside - pivot[channel], value - inside
        bent = np.copysign(log2p(abs(offset) * bend[channel]), offset)
        further = np.copysign(log2p(abs(excess) * beyond[channel]), excess)
        target[channel] = bent * gain[channel] + shift[channel] + further * _LN2
