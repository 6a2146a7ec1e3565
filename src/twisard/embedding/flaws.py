"""Texts that are too long or unreadable: the warnings about them, and the placeholder vectors."""

import hashlib
from collections import Counter
from enum import IntEnum

import numpy as np

from twisard.parameters import option_name

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class TextCutWarning(UserWarning):
    """Some texts were longer than the embedder reads, so only their beginnings were embedded.

    The default embedder reads 256 tokens.
    """


class UnreadableTextWarning(UserWarning):
    """Some texts were in a script, or made of symbols, that the embedder cannot read.

    Such a text is answered as unknown, and is never learned. For other languages, fit with a multilingual
    ``embedder``.
    """


class Flaw(IntEnum):
    """The problem, if any, that a text had when it was embedded."""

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


def placeholder_vector(text: str, width: int) -> np.ndarray:
    """A unit vector with signs from the text's hash, which is nearly orthogonal to any other vector."""
    is_odd = np.frombuffer(hashlib.shake_256(text.encode()).digest(width), np.uint8) % 2
    return np.where(is_odd, _magnitude(width), -_magnitude(width))


def is_placeholder(vectors: np.ndarray) -> np.ndarray:
    """Which rows came from `placeholder_vector`. No network gives entries that all have one magnitude."""
    return (np.abs(vectors) == _magnitude(vectors.shape[1])).all(axis=1)


def _magnitude(width: int) -> np.float32:
    return np.float32(1 / np.sqrt(width))
