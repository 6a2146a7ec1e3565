"""A folder of photos, with a subfolder for each class."""

import os
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

PHOTO_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "avif bmp gif heic heif jfif jpe jpeg jpg pgm png ppm tif tiff webp".split()  # noqa: SIM905
)
"""HEIC is listed although it needs a plugin, so that a phone's photos are not passed over in silence."""
TABLE_SUFFIXES = frozenset((".csv", ".tsv", ".parquet", ".parq", ".pq", ".part"))
SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
"""Archivers and file servers keep previews and deleted files in these, under the names of photos."""
MOST_FILES_GLANCED = 1_000
"""Enough for a few tables of labels, or a few plots among a table's parts, not to decide what a folder is."""


class Photos(NamedTuple):
    """What a folder holds, in the order of the names, level by level."""

    paths: list[Path]
    classes: list[str | None]
    """Each photo's first-level subfolder, and None for a photo in the folder itself."""
    strays: list[Path]
    """What was passed over: hidden files and folders, files of other types, and links that lead in a loop."""


def list_photos(folder: str | os.PathLike[str]) -> Photos:
    """The photos in a folder at any depth, known by their suffixes. No file is opened."""
    root, photos = Path(folder), Photos([], [], [])
    for path, is_visible_file in _walk(root):
        if is_visible_file and path.suffix.lower() in PHOTO_SUFFIXES:
            first, *rest = path.relative_to(root).parts
            photos.paths.append(path)
            # macOS spells accents in file names apart from their letters.
            photos.classes.append(unicodedata.normalize("NFC", first) if rest else None)
        else:
            photos.strays.append(path)
    if not photos.paths:
        raise ValueError(f"{root} is a folder with no photos in it")
    return photos


def holds_photos(folder: str | os.PathLike[str]) -> bool:
    """Whether this is a folder whose first files include more photos than parts of a table."""
    if not Path(folder).is_dir():
        return False
    files = islice(
        (path for path, is_visible_file in _walk(Path(folder)) if is_visible_file), MOST_FILES_GLANCED
    )
    names = [path.name.lower() for path in files]
    n_photos = sum(Path(name).suffix in PHOTO_SUFFIXES for name in names)
    return n_photos > sum(bool(TABLE_SUFFIXES.intersection(Path(name).suffixes)) for name in names)


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[tuple[Path, bool]]:
    """Each entry that is not entered, and whether it is a file in plain view. A broken link counts as one."""
    above |= {folder.resolve()}
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith(".") or path.name in SYSTEM_FOLDERS:
            yield path, False
        elif not path.is_dir():
            yield path, True
        elif any(entered.is_relative_to(path.resolve()) for entered in above):
            yield path, False
        else:
            yield from _walk(path, above)
