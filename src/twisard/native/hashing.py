"""The 64-bit mixing function behind addresses and row fingerprints. Saved models depend on its values."""

from typing import Any

import numpy as np

from twisard.native.jit import inline

_FIRST = np.uint64(0x9E3779B97F4A7C15)
_SECOND = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


@inline
def mix(value: Any) -> Any:
    """Scramble a uint64, or a vector of them. The map is one to one, so different values never collide."""
    value = (value ^ (value >> _HALF)) * _FIRST
    return (value ^ (value >> _HALF)) * _SECOND
