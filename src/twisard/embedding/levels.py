"""Map levels of over 8 bits, as from thermal, depth and industrial cameras, to the 256 of a photo."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_WHITES = (255, 1023, 4095, 16383, 65535)
"""White at the usual depths of a camera. A file seldom says which it has."""
_MIN_USED_SHARE = 0.5
"""A photo whose levels span this share of its depth is left as it is. A narrower band is stretched."""
_STRAY_SHARE = 0.001
"""The share of pixels at either end that don't count towards the band, as sensors have dead and hot ones."""
_MIN_WHOLE_SPAN = 64
"""The fewest whole levels between black and white, so that a blank frame stays nearly blank."""


class Band(NamedTuple):
    """The levels that are shown as black and as white."""

    black: float
    white: float

    def apply(self, levels: np.ndarray) -> np.ndarray:
        """The levels as uint8. NaN, which marks a pixel with no reading, becomes black."""
        scaled = (levels.astype(np.float64) - self.black) * (255 / (self.white - self.black))
        return np.rint(np.nan_to_num(scaled).clip(0, 255)).astype(np.uint8)


def find_band(parts: Iterable[np.ndarray], step: int) -> Band:
    """The band that a photo uses, from its levels in parts. Every ``step``-th shows the strays."""
    samples, least, most, is_whole = [], np.inf, -np.inf, True
    for part in parts:
        is_whole = part.dtype.kind != "f"
        if len(levels := part.ravel() if is_whole else part[np.isfinite(part)]):
            samples.append(levels[::step].astype(np.float64))
            least, most = min(least, float(levels.min())), max(most, float(levels.max()))
    if not samples:
        raise ValueError("none of its grey levels is a number")
    if is_whole and least >= 0 and most <= _WHITES[0]:
        return Band(0, _WHITES[0])
    low, high = np.quantile(np.concatenate(samples), [_STRAY_SHARE, 1 - _STRAY_SHARE], method="nearest")
    white = next((white for white in (1, *_WHITES) if least >= 0 and most <= white), None)
    if white and (high - low >= _MIN_USED_SHARE * white or (least == most and (is_whole or white == 1))):
        return Band(0, white)
    if low == high:  # A plain ground, on which the strays are the picture.
        low, high = least, most
    if low == high and not is_whole:
        raise ValueError(f"its grey levels are all {low:g}, on no known scale")
    margin = max(_MIN_WHOLE_SPAN - (high - low), 0) / 2 if is_whole else 0
    return Band(low - margin, high + margin)
