"""Columns of text and photos: detecting them, and holding the vectors that they are embedded as."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twisard.table.cells import Cells
from twisard.table.rows import Rows

TEXT, IMAGE = MEDIA = ("text", "image")
PHOTO_SUFFIXES = tuple(
    f".{suffix}"
    for suffix in "avif bmp gif heic heif jfif jpe jpeg jpg pgm png ppm tif tiff webp".split()  # noqa: SIM905
)
"""HEIC is listed although it needs a plugin, so that a phone's photos are not passed over in silence."""

_MAX_CELLS_CHECKED = 1000
"""The most cells, evenly spaced, that are examined to tell what a column holds."""
_WORDS = r"\pL\pM*[^\pL]*\s[^\pL]*\pL|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{4}"
"""Matches two words, or four letters of a script that has no spaces."""
_SENTENCE = r"(\pL\S*\s+){4}"
_MAX_SHOWN_LENGTH = 300
"""The most characters of a text that a model keeps to show it as an example."""


class Vectorizer(Protocol):
    """What turns one column into vectors."""

    @property
    def width(self) -> int: ...

    def embed(self, items: Sequence[Any], column: str, threads: int, source: Any) -> np.ndarray:
        """Embed items as float32 of shape (items, width), with NaN for a missing item.

        If ``source`` is not None, it says where to load the embedder from.
        """

    def unreadable(self, vectors: np.ndarray) -> np.ndarray:
        """Which vectors are placeholders for an item that the embedder could not read."""


class Media(NamedTuple):
    """Which columns the user says hold text and photos, and how to get the vectorizer of a column."""

    text: Any
    images: Any
    open: Callable[[Mapping[str, str]], Mapping[str, Vectorizer]]
    """Takes a mapping from column name to medium, and returns each column's vectorizer."""


def as_items(cells: Cells) -> list[Any]:
    """The cells as Python objects."""
    return cells.tolist() if isinstance(cells, np.ndarray) else cells.to_pylist()


def is_item(value: Any) -> bool:
    """Whether a value could be a text or a photo."""
    pillow = sys.modules.get("PIL.Image")
    return isinstance(value, str | bytes | os.PathLike) or bool(pillow and isinstance(value, pillow.Image))


def guess_medium(cells: Cells) -> str | None:
    """Whether a column holds photos, free text, or neither."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind not in "OUST":
        return None
    items = [
        item
        for item in as_items(cells[:: len(cells) // _MAX_CELLS_CHECKED + 1])
        if is_item(item) and item != ""
    ]
    if not items:
        return None
    if sum(map(_is_photo, items)) > len(items) / 2:
        return IMAGE
    texts = pa.array([item for item in items if isinstance(item, str)], pa.large_string())
    words, sentences = (pc.match_substring_regex(texts, form).true_count for form in (_WORDS, _SENTENCE))
    # Short phrases that recur, such as the names of cities, are categories.
    seen_once = pc.equal(texts.value_counts().field("counts"), 1).true_count
    return TEXT if max(sentences, min(words, seen_once)) > len(items) / 2 else None


def _is_photo(item: Any) -> bool:
    if isinstance(item, bytes):
        return item.startswith((b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"RIFF", b"II*\0", b"MM\0*"))
    return not isinstance(item, str | os.PathLike) or str(item).lower().rstrip().endswith(PHOTO_SUFFIXES)


def display_text(item: Any) -> str | None:
    """A text or a photo's path, cut for display. None for a missing item, or a photo given as data."""
    return str(item).strip()[:_MAX_SHOWN_LENGTH] or None if isinstance(item, str | os.PathLike) else None


class EmbeddedRows(Rows):
    """Rows made of the plain columns, if there are any, followed by the vectors of each embedded column."""

    def __init__(self, plain: Rows | None, vectors: list[np.ndarray], items: dict[str, list[Any]]) -> None:
        self._plain, self._vectors, self._items = plain, vectors, items

    def __len__(self) -> int:
        return len(self._vectors[0])

    def block(self, start: int, stop: int) -> np.ndarray:
        plain = [] if self._plain is None else [self._plain.block(start, stop).astype(np.float64)]
        return np.hstack([*plain, *(vectors[start:stop] for vectors in self._vectors)])

    def category_names(self) -> dict[int, str]:
        return {} if self._plain is None else self._plain.category_names()

    def items(self) -> Mapping[str, Sequence[Any]]:
        return self._items
