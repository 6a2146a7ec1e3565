"""Texts that are too long or unreadable, and damaged files: their warnings and placeholder vectors."""

import hashlib
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum

import numpy as np

from twisard.parameters import count, option_name
from twisard.table.cells import CellError
from twisard.table.media import SIGNAL

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_DAMAGED_MAGNITUDE = np.float32(2**40)
"""The size of a damaged photo's numbers. It is so far from any vector that no other column outweighs it."""
_MAX_NAMED = 100
"""The most damaged photos that are named. More than that have one cause, such as a wrong folder."""

damage_found: ContextVar[list[CellError] | None] = ContextVar("damage_found", default=None)
"""Where damaged photos are listed, inside `passing_over_damage`. Elsewhere they raise their errors."""


class TextCutWarning(UserWarning):
    """Some texts were longer than the embedder reads, so only a part of each was embedded.

    The limit is 2,048 tokens, or about 1,500 words, not counting signatures and quoted mail.
    """


class UnreadableTextWarning(UserWarning):
    """Some texts were in a language or script, or made of symbols, that the embedder cannot read.

    Such a text is answered as unknown, and is never learned. For other languages, fit with a multilingual
    ``embedder``.
    """


class DamagedPhotoWarning(UserWarning):
    """A photo is damaged, missing or too large, so its row was answered as unknown. The message names it.

    Such a photo is an error in rows that are to be learned.
    """


class DamagedSoundWarning(UserWarning):
    """A sound file is damaged, missing or empty, so its row was answered as unknown. The message names it.

    Such a file is an error in rows that are to be learned.
    """


class DamagedFileError(ValueError):
    """An item was given as a photo or a sound should be, but cannot be read."""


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
                f"{texts(Flaw.UNREADABLE)} in a language or symbols that the embedder cannot read, and so "
                f"like no other text. For other languages, fit with {option_name('embedder')} {MULTILINGUAL}"
            )
        )
    return found


@contextmanager
def passing_over_damage(warns: bool = True, kinds: Collection[str] = ()) -> Iterator[list[CellError]]:
    """Within this block, a damaged file gets a vector that is unknown to any model, and its error is listed.

    At the end the files are warned of, or left to an enclosing block. ``kinds`` are those of the columns.
    """
    outer, found = damage_found.get(), list[CellError]()
    token = damage_found.set(found)
    try:
        yield found
    finally:
        damage_found.reset(token)
    if outer is not None:
        outer += found
    elif warns and found:
        warn_of_damage(list(map(str, found)), kinds)


def pass_over(error: CellError, vectors: np.ndarray) -> None:
    """List a damaged file and fill in its vector, if damage is passed over. Raise any other error."""
    if (found := damage_found.get()) is None or not isinstance(error.__cause__, DamagedFileError):
        raise error
    found.append(CellError(*error.args))  # Without its traceback, which holds the pixels.
    vectors[error.row] = damaged_vector(error.problem, vectors.shape[1])


@contextmanager
def as_cell_error(column: str, row: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CellError(column, row, str(error)) from error


def warn_of_damage(problems: Sequence[str], kinds: Collection[str]) -> None:
    """Warn of each damaged photo or sound, in a table with columns of these kinds."""
    messages = [f"{problem}. Its row is answered as unknown." for problem in problems[:_MAX_NAMED]]
    if n_more := len(problems) - len(messages):
        messages.append(f"So are those of {count(n_more, 'more file')} that cannot be read.")
    for message in messages:
        warnings.warn(message, DamagedSoundWarning if SIGNAL in kinds else DamagedPhotoWarning, stacklevel=2)


def damaged_vector(problem: str, width: int) -> np.ndarray:
    """The vector that stands for a damaged photo."""
    return np.sign(placeholder_vector(ascii(problem), width)) * _DAMAGED_MAGNITUDE


def is_damaged(vectors: np.ndarray) -> np.ndarray:
    """Which rows came from `damaged_vector`."""
    return (np.abs(vectors) == _DAMAGED_MAGNITUDE).all(axis=1)


def placeholder_vector(text: str, width: int) -> np.ndarray:
    """A unit vector with signs from the text's hash, which is nearly orthogonal to any other vector."""
    is_odd = np.frombuffer(hashlib.shake_256(text.encode()).digest(width), np.uint8) % 2
    return np.where(is_odd, _magnitude(width), -_magnitude(width))


def is_placeholder(vectors: np.ndarray) -> np.ndarray:
    """Which rows came from `placeholder_vector`. No network gives entries that all have one magnitude."""
    return (np.abs(vectors) == _magnitude(vectors.shape[1])).all(axis=1)


def _magnitude(width: int) -> np.float32:
    return np.float32(1 / np.sqrt(width))
