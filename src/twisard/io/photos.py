"""A folder of photos, with a subfolder for each class."""

import os
import unicodedata
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from twisard.io.parts import Chunk
from twisard.native.threads import spans
from twisard.table.media import PHOTO_SUFFIXES
from twisard.table.names import list_names

TABLE_SUFFIXES = frozenset((".csv", ".tsv", ".parquet", ".parq", ".pq", ".part"))
SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
"""Archivers and file servers keep previews and deleted files in these, under the names of photos."""
MOST_FILES_GLANCED = 1_000
"""Enough for a few tables of labels, or a few plots among a table's parts, not to decide what a folder is."""
PATH_COLUMN, LABEL_COLUMN = "path", "label"
_CHUNK_ROWS = 4096
"""Photos are slow to embed, and answers should not wait for all of them."""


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
    """Whether this is a photo, or a folder whose first files include more photos than parts of a table."""
    if not Path(folder).is_dir():
        return Path(folder).suffix.lower() in PHOTO_SUFFIXES and Path(folder).is_file()
    files = islice(
        (path for path, is_visible_file in _walk(Path(folder)) if is_visible_file), MOST_FILES_GLANCED
    )
    names = [path.name.lower() for path in files]
    n_photos = sum(Path(name).suffix in PHOTO_SUFFIXES for name in names)
    return n_photos > sum(bool(TABLE_SUFFIXES.intersection(Path(name).suffixes)) for name in names)


class PhotoPart:
    """Photos as a table: each one's path and, if there are subfolders, its label."""

    has_header = True
    delimiter = None

    def __init__(self, path: str | os.PathLike[str]) -> None:
        paths, classes, strays = list_photos(path) if Path(path).is_dir() else ([Path(path)], [None], [])
        columns = {PATH_COLUMN: list(map(str, paths)), LABEL_COLUMN: [name or "" for name in classes]}
        self.names = tuple(columns)[: 1 + any(classes)]
        try:
            self._cells = pa.table({name: pa.array(columns[name], pa.large_string()) for name in self.names})
        except UnicodeEncodeError as error:
            raise ValueError(f"the name {error.object!a} is not valid text; rename the file") from None
        visible = [stray.relative_to(path) for stray in strays if not stray.name.startswith(".")]
        self.notes = [f"{path}: passed over {list_names(visible)}, which are not photos."] * bool(visible)

    def chunks(self) -> Iterator[Chunk]:
        for start, stop in spans(len(self._cells), _CHUNK_ROWS):
            cells = self._cells[start:stop]
            yield Chunk(cells, partial(_path_of, cells), stop / len(self._cells))


def _path_of(cells: pa.Table, row: int) -> str:
    return str(cells[PATH_COLUMN][row].as_py())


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
