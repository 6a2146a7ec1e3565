"""Small copies of photos, which a model's state keeps so that they can be shown and embedded again."""

import io
from contextlib import suppress
from typing import Any

from twisard.embedding.embedder import is_missing

_SIDE = 448
"""The longer side of a copy, in pixels. The shorter side of a 16:9 photo is then still more than the 224
that most embedders see."""
_QUALITY = 88
"""JPEG's quality, at which a copy of a photograph takes about 30 kB."""


def small_copy(photo: Any) -> bytes | None:
    """A photo as a small JPEG with none of the file's metadata, or None if there is no photo to read."""
    if is_missing(photo):
        return None
    from twisard.embedding.photos import thumbnail  # A model of text does without Pillow.

    with suppress(ValueError):
        picture, content = thumbnail(photo, _SIDE), io.BytesIO()
        picture.info.clear()
        picture.save(content, "JPEG", quality=_QUALITY)
        return content.getvalue()
    return None


def best_version(path: str | None, copy: bytes | None) -> str | bytes | None:
    """The file at ``path`` if it still holds the photo that was copied, and otherwise the copy."""
    now = small_copy(path)
    return path if now is not None and copy in (None, now) else copy
