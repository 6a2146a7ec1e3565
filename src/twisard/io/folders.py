"""A folder as a table: its parts, or its photos, sounds or texts with a subfolder for each class."""

import os
import re
import unicodedata
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from twisard.io.parts import Chunk
from twisard.io.sources import Source
from twisard.native.threads import spans
from twisard.table.media import IMAGE, PHOTO_SUFFIXES, SIGNAL, SOUND_SUFFIXES
from twisard.table.names import fold, list_names

_TABLE_SUFFIXES = (".csv", ".tsv", ".arff", ".jsonl", ".ndjson", ".parquet", ".parq", ".pq", ".part")
"""The suffixes that mark a file in a folder as a table, without a look at its content."""
_TABLE = f"({'|'.join(map(re.escape, _TABLE_SUFFIXES))})"
_PART = re.compile(rf"{_TABLE}(\.gz)?$", re.IGNORECASE)
_TEXT = re.compile(r".*\.txt(\.gz)?|[^._][^.]*", re.IGNORECASE)
"""The name of a file that may hold a message. In many collections of mail and news it has no suffix."""
_SUFFIX = re.compile(r"(\.[a-z]\w*)??(\.gz)?$", re.IGNORECASE)
_HIDDEN = re.compile(r"[._][^=]*")  # _SUCCESS is hidden and _lot=7 is not; pyarrow.dataset would skip both
_NO_DATA = re.compile(
    r"^(readme|licen[cs]e|changelog)|\.(crc|md5|sha\d*|md|rst|pdf|html?|names|ya?ml|py|ipynb|twisard|state)$",
    re.IGNORECASE,
)
_BACKUP = re.compile(r"(~|\.(bak|backup|old|orig|tmp|swp|partial|crdownload|tar(\.\w+)?))$", re.IGNORECASE)
_UNREADABLE = re.compile(
    rf"\.(bz2|xz|lzma|zstd?|lz4|lzo|snappy|deflate|br)$|{_TABLE}\.(zip|7z)$", re.IGNORECASE
)

_FILES = {IMAGE: ("photos", PHOTO_SUFFIXES), SIGNAL: ("sounds", SOUND_SUFFIXES)}

PATH_COLUMN, LABEL_COLUMN = "path", "label"

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
"""Archivers and file servers keep previews and deleted files in these, under the names of photos."""
_MAX_FILES_CHECKED = 1_000
"""Files that are counted to decide whether a folder holds photos or the parts of a table.

It is large enough that a few tables of labels among photos, or a few plots among parts, cannot decide it.
"""
_MAX_NOTES = 4
"""Each photo or table may come with this many text files. A folder that has more is one of messages."""
_CHUNK_ROWS = 4096
"""Photos in one chunk. Embedding is slow, so answers are written without waiting for the whole folder."""


def list_parts(folder: Path, columns_of: Callable[[Path], Collection[str]]) -> tuple[list[Path], list[str]]:
    """List the files that make up a table, with part-2 before part-10.

    A file is a part if it has a table's suffix, if it is Parquet, or if it is a table with the parts'
    columns. The second result is a list with a note on any skipped files that could be data.
    """
    parts, undecided, skipped = [], [], []
    for path in sorted(_files(folder), key=_natural_order):
        if _PART.search(path.name):
            parts.append(path)
        elif _BACKUP.search(path.name):
            skipped.append(path)
        elif Source(path).format == "parquet":
            parts.append(path)
        elif _UNREADABLE.search(path.name):
            raise ValueError(
                f"{path} is compressed in a way that twisard cannot read; unpack it, or use gzip"
            )
        elif not _NO_DATA.search(path.name):
            undecided.append(path)

    columns = {path: _folded_columns(path, columns_of) for path in undecided}
    if columns:
        wanted = frozenset(map(fold, columns_of(parts[0]))) if parts else _commonest(columns)
        for path, found in columns.items():
            (parts if found and found == wanted else skipped).append(path)
    if not parts:
        raise ValueError(f"{folder} is a folder with no tables in it")
    names = list_names([path.relative_to(folder) for path in skipped])
    note = f"{folder}: passed over {names}, as copies or for not having the table's columns."
    return sorted(parts, key=_natural_order), [note] * bool(skipped)


def stem(path: Path) -> str:
    """A file's name without the suffixes of its format and compression."""
    # macOS stores file names in decomposed form, with accents apart from their letters.
    return unicodedata.normalize("NFC", _SUFFIX.sub("", path.name, count=1))


def _files(folder: Path) -> Iterator[Path]:
    """Yield each file that is neither hidden nor empty, once, following links."""
    # A link back to a folder above would be a loop, and would bring in that folder's other tables.
    seen, waiting = set(folder.resolve().parents), deque([folder])
    while waiting:
        path = waiting.popleft()
        if not path.exists():
            raise ValueError(f"{path} is a link to nothing; mend or remove it")
        if (real := path.resolve()) in seen:
            continue
        seen.add(real)
        if path.is_dir():
            for child in sorted(path.iterdir()):
                if not _HIDDEN.fullmatch(child.name):
                    # Links wait until last, so that a file is found under its own folder, such as label=cat.
                    (waiting.append if child.is_symlink() else waiting.appendleft)(child)
        elif path.is_file() and path.stat().st_size:
            yield path


def _folded_columns(path: Path, columns_of: Callable[[Path], Collection[str]]) -> frozenset[str]:
    try:
        return frozenset(map(fold, columns_of(path)))
    except ValueError:  # not a table
        return frozenset()


def _commonest(columns: dict[Path, frozenset[str]]) -> frozenset[str]:
    """The columns of the tables that have the most bytes between them."""
    sizes = Counter[frozenset[str]]()
    for path, found in columns.items():
        sizes[found] += path.stat().st_size * bool(found)
    return sizes.most_common(1)[0][0]


def _natural_order(path: Path) -> tuple[list[str], str]:
    # Padding numbers to 20 digits, the length of a 64-bit integer, makes them sort by value.
    return [piece.zfill(20 * piece.isdigit()) for piece in re.split(r"(\d+)", str(path))], str(path)


class Files(NamedTuple):
    """The photos, sounds or texts of a folder, sorted by name at each level."""

    paths: list[Path]
    classes: list[str | None]
    """Each file's first-level subfolder, and None for a file in the folder itself."""
    strays: list[Path]
    """The skipped entries: hidden files and folders, files of other types, and links that form a loop."""

    def notes(self, folder: str | os.PathLike[str], kind: str) -> list[str]:
        """A note on the visible entries that were skipped, if there are any."""
        visible = [stray.relative_to(folder) for stray in self.strays if not stray.name.startswith(".")]
        return [f"{folder}: passed over {list_names(visible)}, which are not {kind}."] * bool(visible)


def medium_of(folder: str | os.PathLike[str]) -> str | None:
    """`IMAGE` or `SIGNAL`, for a photo or a sound, or a folder that has more of those than tables."""
    is_folder = Path(folder).is_dir()
    names = _first_names(Path(folder)) if is_folder else [Path(folder).name.lower()] * Path(folder).is_file()
    counts = {medium: sum(Path(name).suffix in _FILES[medium][1] for name in names) for medium in _FILES}
    n_tables = is_folder * sum(
        any(suffix in _TABLE_SUFFIXES for suffix in Path(name).suffixes) for name in names
    )
    medium = max(counts, key=counts.__getitem__)
    return medium if counts[medium] > n_tables and not _are_texts(names) else None


def _first_names(folder: Path) -> list[str]:
    files = islice((path for path, is_visible_file in _walk(folder) if is_visible_file), _MAX_FILES_CHECKED)
    return [path.name.lower() for path in files]


def _are_texts(names: list[str]) -> bool:
    are_texts = [bool(_TEXT.fullmatch(name)) for name in names if not _NO_DATA.search(name)]
    return sum(are_texts) > _MAX_NOTES * are_texts.count(False)


def list_files(folder: str | os.PathLike[str], medium: str) -> Files:
    """The photos or sounds in a folder at any depth, known by their suffixes. No file is opened."""
    what, suffixes = _FILES[medium]
    files = _list(Path(folder), lambda path: path.suffix.lower() in suffixes)
    if not files.paths:
        raise ValueError(f"{folder} is a folder with no {what} in it")
    return files


def list_texts(folder: str | os.PathLike[str]) -> Files:
    """The text files in a folder at any depth, or none unless they far outnumber its other files."""
    root = Path(folder)

    def is_text(path: Path) -> bool:
        is_about_them = path.parent == root and _NO_DATA.fullmatch(stem(path))
        return bool(_TEXT.fullmatch(path.name)) and not is_about_them and not path.is_fifo()

    return _list(root, is_text) if _are_texts(_first_names(root)) else Files([], [], [])


def _list(root: Path, is_wanted: Callable[[Path], bool]) -> Files:
    files = Files([], [], [])
    for path, is_visible_file in _walk(root):
        if is_visible_file and is_wanted(path):
            files.paths.append(path)
            files.classes.append(subfolder(root, path))
        else:
            files.strays.append(path)
    return files


def subfolder(root: Path, path: Path) -> str | None:
    """The name of the first-level subfolder that a file is in, if it is in one."""
    first, *rest = path.relative_to(root).parts
    return unicodedata.normalize("NFC", first) if rest else None


def folder_cells(files: Files) -> pa.Table:
    """A row for each file, with its path and, if there are subfolders, its label."""
    columns = {PATH_COLUMN: list(map(str, files.paths)), LABEL_COLUMN: [name or "" for name in files.classes]}
    names = list(columns)[: 1 + any(files.classes)]
    try:
        return pa.table({name: pa.array(columns[name], pa.large_string()) for name in names})
    except UnicodeEncodeError as error:
        raise ValueError(f"the name {error.object!a} is not valid text; rename the file") from None


def path_of(cells: pa.Table, row: int) -> str:
    """The file that a row of `folder_cells` stands for."""
    return str(cells.column(0)[row].as_py())


class FilesPart:
    """Photos or sounds as a table: each one's path and, if there are subfolders, its label."""

    has_header = True
    delimiter = None

    def __init__(self, path: str | os.PathLike[str], medium: str) -> None:
        files = list_files(path, medium) if Path(path).is_dir() else Files([Path(path)], [None], [])
        self._cells, self.notes = folder_cells(files), files.notes(path, _FILES[medium][0])
        self.names = tuple(self._cells.column_names)

    def chunks(self) -> Iterator[Chunk]:
        for start, stop in spans(len(self._cells), _CHUNK_ROWS):
            cells = self._cells[start:stop]
            yield Chunk(cells, partial(path_of, cells), stop / len(self._cells))


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[tuple[Path, bool]]:
    """Yield each file and each skipped folder, with whether it is a visible file. A broken link is a file."""
    above |= {folder.resolve()}
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith(".") or path.name in _SYSTEM_FOLDERS:
            yield path, False
        elif not path.is_dir():
            yield path, True
        elif any(entered.is_relative_to(path.resolve()) for entered in above):
            yield path, False
        else:
            yield from _walk(path, above)
