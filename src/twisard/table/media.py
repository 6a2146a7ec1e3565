"""Columns of text, photos and signals: detecting them, and holding the vectors that they are embedded as."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twisard.table.cells import Cells
from twisard.table.rows import Rows

TEXT, IMAGE, SIGNAL = MEDIA = ("text", "image", "signal")
COPIED = (IMAGE, SIGNAL)
"""The kinds of which a model's state keeps a copy. Their items may also be paths."""
OTHER_FILES = "paths of files that are not photos or sounds"
SOUND_SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".mp3", ".m4a")
"""M4A can't be read. It is listed so that a phone's recordings are not passed over in silence."""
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
_PHOTO_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP|II\*\0|MM\0\*|BM....\0{4}|....ftyp(avif|hei)", re.S
)
_SOUND_START = re.compile(rb"(RIFF|RF64)....WAVE|fLaC|OggS|FORM....AIF|ID3|\x89SIGNAL", re.S)
_WRITTEN_SIGNAL = re.compile(r"\s*\[[\s\[]*(-?\d[\d.eE+-]*|null|NaN)\s*,")
_FILE_NAME = re.compile(
    r"(\S+|\S*[/\\].*)\.(txt|md|eml|msg|pdf|docx?|odt|rtf|xlsx?|pptx?|csv|json|wav|mp3|flac|ogg|m4a|mp4|mov|avi"
    r"|npy|dcm|svg|zip)",
    re.I,
)
"""The path of a document or a recording. With a space in it, it must begin with a folder."""
_MAX_PATH_LENGTH = 1000
_MAX_FILES_CHECKED = 20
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

    def part_read(self, text: str) -> str:
        """The part of a text that is embedded."""

    def copy(self, item: Any) -> bytes | None:
        """A copy of a photo or a signal for the model's state, or None if there is none to make."""

    def best_version(self, text: str | None, copy: bytes | None) -> str | bytes | None:
        """The item to embed again, from the text or path and the copy that the state has kept."""

    def unreadable(self, vectors: np.ndarray) -> np.ndarray:
        """Which vectors are placeholders for an item that the embedder could not read."""


class Opener(Protocol):
    """Gives the vectorizer of each column, from a mapping of column names to media.

    With ``examples``, which are the items of each column, the embedder of a text column is chosen by their
    language, and it passes over their boilerplate. ``classes`` has a number for each example's class.
    """

    def __call__(
        self,
        media: Mapping[str, str],
        examples: Mapping[str, Sequence[Any]] | None = None,
        classes: np.ndarray | None = None,
    ) -> Mapping[str, Vectorizer]: ...


class Media(NamedTuple):
    """Which columns the user says hold each medium, and how to get the vectorizer of a column."""

    text: Any
    images: Any
    signals: Any
    open: Opener


def as_items(cells: Cells) -> list[Any]:
    """The cells as Python objects."""
    if isinstance(cells, np.ndarray):
        return cells.tolist()
    return list(cells.to_numpy(zero_copy_only=False)) if is_list_type(cells.type) else cells.to_pylist()


def is_list_type(kind: pa.DataType) -> bool:
    """Whether Arrow's cells of this type are lists."""
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def is_item(value: Any) -> bool:
    """Whether a value could be a text or a photo. An array of pixels is one only if a model expects it."""
    pillow = sys.modules.get("PIL.Image")
    return isinstance(value, str | bytes | os.PathLike) or bool(pillow and isinstance(value, pillow.Image))


def is_pixels(value: Any, expected: bool = False) -> bool:
    """Whether a value is an array of a photo's pixels.

    Unless photos are ``expected``, it must have colour channels or a camera's unsigned levels.
    """
    if not isinstance(value, np.ndarray) or value.ndim not in (2, 3):
        return False
    if value.ndim == 2:
        return expected or value.dtype.kind == "u"
    return expected or value.shape[2] in (1, 3, 4) or value.shape[0] == 3


def is_data_url(item: Any) -> bool:
    """Whether the item is a photo or a sound in the form ``data:image/png;base64,...``."""
    return isinstance(item, str) and item[:11].lower() in ("data:image/", "data:audio/")


def is_written_signal(item: Any) -> bool:
    """Whether the item is a signal in JSON, as a cell of a CSV file has it."""
    return isinstance(item, str) and bool(_WRITTEN_SIGNAL.match(item))


def is_signal(item: Any) -> bool:
    """Whether the item is a sound, or numbers that are no photo's pixels."""
    if isinstance(item, bytes):
        return bool(_SOUND_START.match(item))
    if isinstance(item, str | os.PathLike):
        text = os.fspath(item)
        is_named = len(text) <= _MAX_PATH_LENGTH and text.lower().rstrip().endswith(SOUND_SUFFIXES)
        return is_named or text[:11].lower() == "data:audio/" or is_written_signal(text)
    if (
        isinstance(item, list | tuple | np.ndarray)
        and np.iterable(item)
        and isinstance(next(iter(item), 0), str)
    ):
        return False
    is_nested = isinstance(item, list | tuple) or 0 < len(getattr(item, "shape", ())) <= 2
    return is_nested and not is_pixels(item)


def has_photo_suffix(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().rstrip().endswith(PHOTO_SUFFIXES)


def guess_medium(cells: Cells) -> str | None:
    """Whether a column holds signals, photos, free text, or none of them."""
    items = _sample(cells)
    if not items:
        return None
    # A few file names or lists that recur are categories.
    signals = {item if isinstance(item, str) else at for at, item in enumerate(items) if is_signal(item)}
    if len(signals) > len(items) / 2:
        return SIGNAL
    if sum(map(_is_photo, items)) > len(items) / 2:
        return IMAGE
    texts = pa.array([item for item in items if isinstance(item, str)], pa.large_string())
    words, sentences = (pc.match_substring_regex(texts, form).true_count for form in (_WORDS, _SENTENCE))
    # Short phrases that recur, such as the names of cities, are categories.
    seen_once = pc.equal(texts.value_counts().field("counts"), 1).true_count
    return TEXT if max(sentences, min(words, seen_once)) > len(items) / 2 else None


def guess_files(cells: Cells) -> str | None:
    """For paths with no photo's suffix, `IMAGE` or `OTHER_FILES` by what they hold. Otherwise None."""
    items = _sample(cells)
    items = items[:: len(items) // _MAX_FILES_CHECKED + 1]
    paths = [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]
    paths = [path for path in paths if len(path) <= _MAX_PATH_LENGTH]
    present = list(filter(os.path.isfile, paths))
    if sum(map(_starts_as_photo, present)) > len(items) / 2:
        return IMAGE
    named = sum(path in present or bool(_FILE_NAME.fullmatch(path)) for path in paths)
    is_paths = max(named, sum(isinstance(item, os.PathLike) for item in items)) > len(items) / 2
    return OTHER_FILES if is_paths else None


def display_text(item: Any) -> str | None:
    """A text or a path, cut for display. None for a missing item, or one that was given as data."""
    if not isinstance(item, str | os.PathLike) or is_data_url(item) or is_written_signal(item):
        return None
    return str(item).strip()[:_MAX_SHOWN_LENGTH] or None


def _sample(cells: Cells) -> list[Any]:
    """Some of the cells that could be texts, photos or signals."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind not in "OUST":
        return []
    items = as_items(cells[:: len(cells) // _MAX_CELLS_CHECKED + 1])
    return [item for item in items if (item != "" if is_item(item) else is_pixels(item) or is_signal(item))]


def _is_photo(item: Any) -> bool:
    if isinstance(item, bytes):
        return bool(_PHOTO_START.match(item))
    return not isinstance(item, str | os.PathLike) or is_data_url(item) or has_photo_suffix(item)


def _starts_as_photo(path: str) -> bool:
    with suppress(OSError), Path(path).open("rb") as stream:
        return _is_photo(stream.read(16))
    return False


class EmbeddedRows(Rows):
    """Rows made of the plain columns, if there are any, followed by the vectors of each embedded column."""

    def __init__(
        self,
        plain: Rows | None,
        vectors: list[np.ndarray],
        items: dict[str, list[Any]],
        covered: np.ndarray | None = None,
    ) -> None:
        self._plain, self._vectors, self._items, self._covered = plain, vectors, items, covered

    def covered(self) -> np.ndarray | None:
        return self._covered

    def __len__(self) -> int:
        return len(self._vectors[0])

    def block(self, start: int, stop: int) -> np.ndarray:
        plain = [] if self._plain is None else [self._plain.block(start, stop).astype(np.float64)]
        return np.hstack([*plain, *(vectors[start:stop] for vectors in self._vectors)])

    def category_names(self) -> dict[int, str]:
        return {} if self._plain is None else self._plain.category_names()

    def items(self) -> Mapping[str, Sequence[Any]]:
        return self._items
