"""Putting channels on a common scale, with their long tails compressed."""

import math
from typing import NamedTuple

import numpy as np

from twisard.native.jit import inline, kernel
from twisard.native.simd import as_bits, from_bits, greater, lesser, peek, poke

_LN2 = float(np.log(2))


class Scaler(NamedTuple):
    """An increasing map for each channel that takes ``low`` to 0 and ``high`` to 1.

    Between them it is a logarithm of the distance from ``pivot``, nearly straight for a symmetric column.
    Beyond them it continues at the column's linear scale, so that a value out of range stands out however
    skewed the column is, and then flattens, so that no finite value overflows. Each field has shape
    (channels,).
    """

    low: np.ndarray
    high: np.ndarray
    pivot: np.ndarray
    bend: np.ndarray
    """One over the distance from the pivot at which the logarithm sets in."""
    gain: np.ndarray
    shift: np.ndarray
    beyond: np.ndarray
    """One over the column's range, which sets the scale outside that range."""

    @classmethod
    def of(cls, low: np.ndarray, high: np.ndarray, pivot: np.ndarray, linear: np.ndarray) -> "Scaler":
        """Make a scaler. ``linear`` is the distance from the pivot, in ranges, where the logarithm starts."""
        span = usable_spans(high - low)
        bend = 1 / (np.maximum(linear, 1e-6) * np.maximum(span, 1e-290))
        ends = np.array([low, high]) - pivot
        start, end = np.sign(ends) * _log2p_of_array(np.abs(ends) * bend)
        gain = 1 / np.where(end > start, end - start, 1)
        return cls(low, high, pivot, bend, gain, -start * gain, 1 / span)

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        """The values that map to ``scaled``, of shape (..., channels)."""
        inside = np.clip(scaled, 0, self.high > self.low)
        bent, excess = (inside - self.shift) / self.gain, (scaled - inside) / _LN2
        values = self.pivot + np.sign(bent) * _undo_log2p(np.abs(bent)) / self.bend
        return values + np.sign(excess) * _undo_log2p(np.abs(excess)) / self.beyond


def usable_spans(spans: np.ndarray, most: float = np.inf) -> np.ndarray:
    """Make spans safe to divide by. A constant column takes the median of the others, up to ``most``."""
    varying = spans >= 1e-300
    borrowed = min(float(np.median(spans[varying])), most) if varying.any() else 1.0
    return np.where(varying, np.minimum(spans, 1e307), borrowed)


@inline
def log2p(value: float) -> float:
    """log2(1 + value) within 0.01, from the float's bits: vectorisable, and the same on every machine."""
    bits = as_bits(1.0 + value)
    fraction = from_bits(bits & (2**52 - 1) | 1023 << 52) - 1.0
    return np.int32((bits >> 52) - 1023) + fraction * (4.0 - fraction) * (1 / 3)


def _log2p_of_array(values: np.ndarray) -> np.ndarray:
    """:func:`log2p` for a NumPy array."""
    halves, exponents = np.frexp(1.0 + values)
    return (exponents - 1) + (2 * halves - 1) * (4.0 - (2 * halves - 1)) * (1 / 3)


def _undo_log2p(logs: np.ndarray) -> np.ndarray:
    """The inverse of :func:`_log2p_of_array`."""
    whole = np.floor(np.minimum(logs, 900))
    return 2**whole * (3 - np.sqrt(4 - 3 * np.minimum(logs - whole, 1))) - 1


@kernel
def scale_rows(scaler: Scaler, values: np.ndarray, features: np.ndarray) -> None:
    """Write the scaled channels of each row of ``values`` to the start of its ``features``."""
    low, high, pivot, bend, gain, shift, beyond = scaler
    for row in range(len(values)):
        source, target = row * values.shape[1], row * features.shape[1]
        is_within = True  # Most rows are within range, and then need no second logarithm.
        for at in range(values.shape[1]):
            is_within &= (peek(low, at) <= peek(values, source + at)) & (
                peek(values, source + at) <= peek(high, at)
            )
        for at in range(values.shape[1]):
            value = peek(values, source + at)
            inside = lesser(peek(high, at), greater(peek(low, at), value))
            offset, excess = inside - peek(pivot, at), value - inside
            bent = math.copysign(log2p(abs(offset) * peek(bend, at)), offset)
            further = 0.0 if is_within else math.copysign(log2p(abs(excess) * peek(beyond, at)), excess)
            poke(features, target + at, bent * peek(gain, at) + peek(shift, at) + further * _LN2)
