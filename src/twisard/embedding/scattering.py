"""Stand-in vectors for texts that a model cannot read, to which its network would give one and the same."""

import hashlib

import numpy as np


def scattered(text: str, width: int) -> np.ndarray:
    """A unit vector of signs from the text's hash, and so nearly at right angles to any other vector."""
    is_odd = np.frombuffer(hashlib.shake_256(text.encode()).digest(width), np.uint8) % 2
    return np.where(is_odd, _level(width), -_level(width))


def is_scattered(vectors: np.ndarray) -> np.ndarray:
    """Which rows came from ``scattered``. No network gives a vector whose cells are all of one size."""
    return (np.abs(vectors) == _level(vectors.shape[1])).all(axis=1)


def _level(width: int) -> np.float32:
    return np.float32(1 / np.sqrt(width))
