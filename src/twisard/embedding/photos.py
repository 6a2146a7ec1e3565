"""Paths, bytes, data URLs, arrays and PIL images as upright RGB pictures.

A photo is converted a strip at a time, so that it takes little more memory than its decoded pixels.
"""

from __future__ import annotations

import base64
import io
import math
import os
import re
import stat
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from twisard.embedding.flaws import DamagedFileError
from twisard.embedding.levels import find_band
from twisard.embedding.libraries import failing_as, require
from twisard.embedding.preparation import Preparation

require("PIL", "images")

from PIL import ExifTags, Image, ImageOps

from twisard.table.media import has_photo_suffix, is_data_url

_MAX_PIXELS = 80_000_000
"""A photo of this size takes 320 MB to decode. The limit is checked on the file's header."""
_MAX_SIDE = 500_000
"""Pillow needs memory for each row and column too, which counts in a photo that is one pixel thin."""
_LARGE_PIXELS = 25_000_000
"""Photos above this size are decoded one at a time, however many threads there are."""
_STRIP_PIXELS = 2**18
_SAMPLED_PIXELS = 2**20
"""About how many pixels show the band of levels that a photo uses."""
_NETWORK_SIDE = 1024
"""A photo for a pretrained network is shrunk towards the area of this square as it is read."""
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "HEIF")
"""The formats that are read. Pillow has more, but runs other programs for some. HEIF needs pillow-heif."""
_COSTLY_FORMATS, _COST = ("WEBP", "AVIF", "HEIF"), 4
"""Decoding these formats, or a progressive JPEG, takes up to so many times the memory of the pixels."""
_NOMINAL_WHITES = {"I": 65535, "F": 1}
"""The grey modes of over 8 bits, and the level that the first version of the preparation takes for white."""
_DEEP_COLOUR = re.compile(r"(RGBX?;16)([BLN])")
"""Pillow's names for the raw layouts of 16-bit colour, of which it keeps only the high bytes."""
_WHITE_IS_ZERO = 0
_MAX_NAME_CHARACTERS = 300

_filtering = threading.Lock()  # The warning filters belong to the whole process.
_decoding_large = threading.Lock()

_Box = tuple[int, int, int, int]
_Strips = Callable[[_Box], Image.Image]
"""A function that gives a part of a photo, with 8 bits to a channel."""


class PhotoReader:
    """Identifies and loads photos. A file is identified by its path, size and time, without decoding it."""

    def __init__(self, preparation: Preparation, is_full_size: bool) -> None:
        self._stretches = preparation.reads_all
        self._least_side = _NETWORK_SIDE if preparation.reads_all and not is_full_size else None

    def key(self, item: Any) -> bytes:
        if isinstance(item, bytes):
            return b"bytes " + item
        if is_data_url(item):
            return item.encode()
        if isinstance(item, str | os.PathLike):
            with _naming(item):
                found = _regular_file(item)
            return f"file {Path(item).absolute()!r} {found.st_size} {found.st_mtime_ns}".encode()
        picture = self.load(item)
        return f"pixels {picture.size}".encode() + picture.tobytes()

    def load(self, item: Any) -> Image.Image:
        # No draft is taken, since a JPEG must give the same vector as a file and as a PIL image.
        return _read(item, self._least_side, stretches=self._stretches, drafts=False)


def upright(item: Any, least_side: int | None = None) -> Image.Image:
    """The photo as a viewer shows it: turned as its EXIF says, on white, in RGB, and its first frame.

    With ``least_side``, it may be shrunk as far as the area of a square of that side, which takes less time
    and memory. A ValueError names the file.
    """
    return _read(item, least_side, stretches=True, drafts=True)


def thumbnail(item: Any, size: int) -> Image.Image:
    """The whole photo, upright and in RGB, shrunk to fit a square of ``size`` pixels."""
    picture = upright(item, 2 * size)  # The last step is left to a better filter.
    picture.thumbnail((size, size))
    return picture


def pixel_count(content: bytes) -> int:
    """The number of pixels in a photo, from its header alone, times what they cost beside those of a PNG.

    A ValueError says that the bytes are no photo, or that it is past the limits of any photo.
    """
    with _naming(content), closing(_open(content)) as image:
        is_costly = image.format in _COSTLY_FORMATS or (
            image.format in ("JPEG", "MPO") and "progressive" in image.info
        )
        return image.width * image.height * (_COST if is_costly else 1)


def _read(item: Any, least_side: int | None, stretches: bool, drafts: bool) -> Image.Image:
    if not isinstance(item, str | os.PathLike | bytes | Image.Image | np.ndarray):
        kinds = "a photo's path, its bytes, a data URL, an array or a PIL image"
        raise ValueError(f"expected {kinds}, got {type(item).__name__}")
    if isinstance(item, np.ndarray):
        item = _channels_last(item)
    with _naming(item), ExitStack() as opened:
        if isinstance(item, np.ndarray):
            _check_size(size := (item.shape[1], item.shape[0]))
            return _assemble(_array_strips(item), size, least_side)
        is_own = not isinstance(item, Image.Image)
        image = opened.enter_context(_open(item)) if is_own else item
        _check_size(image.size)
        if least_side and is_own and drafts:
            image.draft(None, (least_side, least_side))
        if image.width * image.height > _LARGE_PIXELS:
            opened.enter_context(_decoding_large)
        low_bytes = _low_bytes(item, image) if stretches and is_own else None
        image.load()
        with _quiet():  # Pillow turns a TIFF as it loads it, so this comes after.
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        is_ready = image.mode == "RGB" and not image.has_transparency_data and not low_bytes
        if is_own and is_ready and _shrinking(image.size, least_side) == 1:
            picture = image
        else:
            picture = _assemble(_image_strips(image, low_bytes, stretches), image.size, least_side)
            if is_own:
                image.close()  # This frees its pixels.
        if orientation != 1:
            picture.getexif()[ExifTags.Base.Orientation] = orientation
            with _quiet():
                picture = ImageOps.exif_transpose(picture)
        return picture


@contextmanager
def _naming(item: Any) -> Iterator[None]:
    """Name the photo in any error. It counts as damaged, unless it is a path that is not a photo's."""
    is_path = isinstance(item, str | os.PathLike) and not is_data_url(item)
    name = os.fspath(item)[:_MAX_NAME_CHARACTERS] if is_path else getattr(item, "filename", "") or "the photo"
    try:
        with failing_as(f"{name} cannot be read"):
            yield
    except ValueError as error:
        if is_path and not has_photo_suffix(item):
            raise ValueError(f"expected a photo, but {error}") from error
        raise DamagedFileError(str(error)) from error


@contextmanager
def _quiet() -> Iterator[None]:
    with _filtering, warnings.catch_warnings(action="ignore"):  # Pillow warns of sizes and odd EXIF.
        yield


def _regular_file(path: str | os.PathLike[str]) -> os.stat_result:
    if re.match("https?://", os.fspath(path)):
        raise ValueError("addresses are not fetched. Download it first")
    if not stat.S_ISREG((found := Path(path).stat()).st_mode):  # Opening a pipe would wait for ever.
        raise ValueError("it is not a file")
    return found


def _open(item: Any) -> Image.Image:
    """Read the header of a path, bytes or a data URL."""
    if is_data_url(item):
        kind, _, content = item.partition(",")
        if not kind.lower().endswith(";base64"):
            raise ValueError("its data URL is not in base64")
        item = base64.b64decode(content)
    elif not isinstance(item, bytes):
        _regular_file(item)
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    try:
        with _quiet():
            image = Image.open(io.BytesIO(item) if isinstance(item, bytes) else item, formats=formats)
    except Image.UnidentifiedImageError as error:
        raise ValueError(f"it is damaged, or not one of {', '.join(formats)}") from error
    except Image.DecompressionBombError as error:
        raise ValueError(f"it is past the limit of {_MAX_PIXELS:,} pixels") from error
    with ExitStack() as on_error:
        on_error.callback(image.close)
        _check_size(image.size)
        on_error.pop_all()
    return image


def _check_size(size: tuple[int, int]) -> None:
    if not 0 < math.prod(size) <= _MAX_PIXELS or max(size) > _MAX_SIDE:
        limits = f"1 and {_MAX_PIXELS:,} in all, and {_MAX_SIDE:,} a side"
        raise ValueError(f"it has {size[0]:,} by {size[1]:,} pixels, and the limits are {limits}")


def _channels_last(array: np.ndarray) -> np.ndarray:
    """An array of pixels in the shape (height, width) or (height, width, 3 or 4)."""
    if array.ndim == 3 and array.shape[2] not in (1, 3, 4) and array.shape[0] in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.dtype.kind not in "biuf" or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        shapes = "(height, width) or (height, width, 1, 3 or 4 channels)"
        raise ValueError(
            f"a photo's array must be numbers of shape {shapes}, got {array.dtype} {array.shape}"
        )
    return array


def _array_strips(array: np.ndarray) -> _Strips:
    if array.dtype.kind == "b" or array.dtype == np.uint8:
        return lambda box: Image.fromarray(array[box[1] : box[3]])
    colour = array if array.ndim == 2 else array[:, :, :3]  # Opacity is not on the scale of these levels.
    return _stretched(lambda box: colour[box[1] : box[3]], (array.shape[1], array.shape[0]))


def _image_strips(image: Image.Image, low_bytes: Image.Image | None, stretches: bool) -> _Strips:
    def levels(box: _Box) -> np.ndarray:
        high = np.asarray(image.crop(box))
        return high if low_bytes is None else high.astype(np.uint16) << 8 | np.asarray(low_bytes.crop(box))

    def nominal(box: _Box) -> Image.Image:
        grey = levels(box).astype(np.float32)
        if not (grey.min() >= 0 and grey.max() <= white):
            raise ValueError(f"its grey levels are not from 0 to {white:,}. Save it with 8 or 16 bits")
        return Image.fromarray(np.rint(grey * (255 / white)).astype(np.uint8))

    if not (white := _NOMINAL_WHITES.get(image.mode.partition(";")[0], 0)) and low_bytes is None:
        return image.crop
    if not stretches:
        return nominal
    strips = _stretched(levels, image.size)
    # Pillow heeds this tag only at 8 bits or fewer.
    if getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
        return lambda box: ImageOps.invert(strips(box))
    return strips


def _low_bytes(item: Any, image: Any) -> Image.Image | None:
    """The bytes of 16-bit colour that Pillow drops. The file is decoded again in the other byte order."""
    arguments = [each if isinstance(each, tuple) else (each,) for *_, each in image.tile]
    found = _DEEP_COLOUR.fullmatch(str(arguments[0][0])) if arguments and arguments[0] else None
    if not found or image.width * image.height > _MAX_PIXELS / 2:  # It takes the memory of two photos.
        return None
    is_little = found[2] == "L" or (found[2] == "N" and sys.byteorder == "little")
    swapped: Any
    with _open(item) as swapped:
        swapped.tile = [
            tile._replace(args=(found[1] + ("B" if is_little else "L"), *others))
            for tile, (_, *others) in zip(swapped.tile, arguments, strict=True)
        ]
        swapped.load()
    return swapped


def _stretched(levels: Callable[[_Box], np.ndarray], size: tuple[int, int]) -> _Strips:
    step = math.prod(size) // _SAMPLED_PIXELS // 6 * 6 + 1  # It must meet every channel, and both parities.
    band = find_band(map(levels, _boxes(size, 1)), step)
    return lambda box: Image.fromarray(band.apply(levels(box)))


def _assemble(strips: _Strips, size: tuple[int, int], least_side: int | None) -> Image.Image:
    """Join a photo's strips in RGB on white, shrunk by a whole factor if ``least_side`` allows."""
    factor = _shrinking(size, least_side)
    picture = Image.new("RGB", (-(-size[0] // factor), -(-size[1] // factor)))
    for box in _boxes(size, factor):
        if (strip := strips(box)).has_transparency_data:
            layer, strip = strip.convert("RGBA"), Image.new("RGB", strip.size, "white")
            strip.paste(layer, mask=layer)
        picture.paste(strip.convert("RGB").reduce(factor), (0, box[1] // factor))
    return picture


def _shrinking(size: tuple[int, int], least_side: int | None) -> int:
    return max(math.isqrt(math.prod(size)) // least_side, 1) if least_side else 1


def _boxes(size: tuple[int, int], factor: int) -> Iterator[_Box]:
    """Yield the strips of a photo, whose heights are multiples of ``factor``."""
    width, height = size
    rows = factor * max(_STRIP_PIXELS // (width * factor), 1)
    return ((0, top, width, min(top + rows, height)) for top in range(0, height, rows))
