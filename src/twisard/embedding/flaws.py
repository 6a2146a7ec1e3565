"""Texts that cannot be embedded as they are: the vectors that they get, and what users are told."""

import hashlib
from collections import Counter
from enum import IntEnum

import numpy as np

from twisard.parameters import option_name

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class TextCutWarning(UserWarning):
    """Some texts were longer than the embedder reads."""


class UnreadableTextWarning(UserWarning):
    """Some texts were in a script that the embedder cannot read."""


class Flaw(IntEnum):
    """What became of a text."""

    NONE = 0
    CUT = 1
    UNREADABLE = 2


def describe(counts: Counter[int]) -> list[UserWarning]:
    """A warning for each flaw that some texts have."""

    def texts(flaw: Flaw) -> str:
        return "1 text was" if counts[flaw] == 1 else f"{counts[flaw]:,} texts were"

    found: list[UserWarning] = []
    if counts[Flaw.CUT]:
        found.append(TextCutWarning(f"{texts(Flaw.CUT)} cut to the length that the embedder reads"))
    if counts[Flaw.UNREADABLE]:
        found.append(
            UnreadableTextWarning(
                f"{texts(Flaw.UNREADABLE)} in a script or symbols that the embedder cannot read, and so "
                f"like no other text. For other languages, fit with {option_name('embedder')} {MULTILINGUAL}"
            )
        )
    return found


def scattered(text: str, width: int) -> np.ndarray:
    """A unit vector of signs from the text's hash, and so nearly at right angles to any other vector."""
    is_odd = np.frombuffer(hashlib.shake_256(text.encode()).digest(width), np.uint8) % 2
    return np.where(is_odd, _level(width), -_level(width))


def is_scattered(vectors: np.ndarray) -> np.ndarray:
    """Which rows came from ``scattered``. No network gives a vector whose cells are all of one size."""
    return (np.abs(vectors) == _level(vectors.shape[1])).all(axis=1)


def _level(width: int) -> np.float32:
    return np.float32(1 / np.sqrt(width))
