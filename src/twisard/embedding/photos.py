"""Paths, bytes and PIL images as upright RGB pictures."""

from __future__ import annotations

import io
import os
import stat
import threading
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from twisard.embedding.libraries import failing_as

_MAX_PIXELS = 80_000_000
"""A photo of this size takes 320 MB to decode. The limit is checked on the file's header."""
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "HEIF")
"""The formats that are read. Pillow has more, but runs other programs for some. HEIF needs pillow-heif."""
_WHITE_LEVELS = {"I": 65535, "F": 1}
"""The value of white in grey modes of over 8 bits, which Pillow's own conversion would clip."""

_filtering = threading.Lock()  # The warning filters belong to the whole process.


class PhotoReader:
    """Identifies and loads photos. A file is identified by its path, size and time, without decoding it."""

    def key(self, item: Any) -> bytes:
        if isinstance(item, bytes):
            return b"bytes " + item
        if isinstance(item, str | os.PathLike):
            found = _regular_file(item)
            return f"file {Path(item).absolute()!r} {found.st_size} {found.st_mtime_ns}".encode()
        picture = self.load(item)
        return f"pixels {picture.size}".encode() + picture.tobytes()

    def load(self, item: Any) -> Image.Image:
        return upright(item)


def upright(item: Any, least_side: int | None = None) -> Image.Image:
    """The photo as a viewer shows it: turned as its EXIF says, on white, in RGB, and its first frame.

    With ``least_side``, a JPEG file may be decoded at a smaller scale, which is quicker.
    A ValueError names the file.
    """
    if isinstance(item, str | os.PathLike):
        _regular_file(item)
        name = os.fspath(item)
    elif isinstance(item, bytes | Image.Image):
        name = getattr(item, "filename", "") or "the photo"
    else:
        raise ValueError(f"expected a photo's path, its bytes or a PIL image, got {type(item).__name__}")
    with failing_as(f"{name} cannot be read"), ExitStack() as opened:
        with _filtering, warnings.catch_warnings(action="ignore"):  # Pillow warns of sizes and odd EXIF.
            image = item if isinstance(item, Image.Image) else opened.enter_context(_open(item))
            if not 0 < image.width * image.height <= _MAX_PIXELS:
                size = f"{image.width:,} by {image.height:,} pixels"
                raise ValueError(f"it has {size}, and the limits are 1 and {_MAX_PIXELS:,} in all")
            if least_side and image is not item:
                image.draft(None, (least_side, least_side))
            is_turned = image.getexif().get(ExifTags.Base.Orientation, 1) != 1
        return _as_rgb(ImageOps.exif_transpose(image) if is_turned else image)


def _regular_file(path: str | os.PathLike[str]) -> os.stat_result:
    with failing_as(f"{os.fspath(path)} cannot be read"):
        found = Path(path).stat()
        if not stat.S_ISREG(found.st_mode):  # Opening a pipe would wait for ever.
            raise ValueError("it is not a file")
    return found


def _open(item: Any) -> Image.Image:
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    try:
        return Image.open(io.BytesIO(item) if isinstance(item, bytes) else item, formats=formats)
    except Image.UnidentifiedImageError as error:
        raise ValueError(f"it is damaged, or not one of {', '.join(formats)}") from error
    except Image.DecompressionBombError as error:
        raise ValueError(f"it is past the limit of {_MAX_PIXELS:,} pixels") from error


def _as_rgb(image: Image.Image) -> Image.Image:
    if white := _WHITE_LEVELS.get(image.mode.partition(";")[0]):
        levels = np.asarray(image, np.float32)
        if not (levels.min() >= 0 and levels.max() <= white):
            raise ValueError(f"its grey levels are not from 0 to {white:,}. Save it with 8 or 16 bits")
        image = Image.fromarray(np.rint(levels * (255 / white)).astype(np.uint8))
    if not image.has_transparency_data:
        return image.convert("RGB")
    layer, page = image.convert("RGBA"), Image.new("RGB", image.size, "white")
    page.paste(layer, mask=layer)
    return page


def thumbnail(item: Any, size: int) -> Image.Image:
    """The whole photo, upright and in RGB, shrunk to fit a square of ``size`` pixels."""
    picture = upright(item, size)
    picture.thumbnail((size, size))
    return picture
