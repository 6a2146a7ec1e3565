"""Which files of a folder are the parts of its table."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from twisard.io.sources import Source
from twisard.table.names import fold, list_names

_TABLE = r"\.(parquet|parq|pq|csv|tsv|part|arff)"
_PART = re.compile(rf"{_TABLE}(\.gz)?$", re.IGNORECASE)
_HIDDEN = re.compile(r"[._][^=]*")  # _SUCCESS is hidden and _lot=7 is not; pyarrow.dataset would skip both
_NO_DATA = re.compile(
    r"^(readme|licen[cs]e|changelog)|\.(crc|md5|sha\d*|md|rst|pdf|html?|names|ya?ml|py|ipynb|twisard|state)$",
    re.IGNORECASE,
)
_COPY = re.compile(r"(~|\.(bak|backup|old|orig|tmp|swp|partial|crdownload|tar(\.\w+)?))$", re.IGNORECASE)
_UNREADABLE = re.compile(
    rf"\.(bz2|xz|lzma|zstd?|lz4|lzo|snappy|deflate|br)$|{_TABLE}\.(zip|7z)$", re.IGNORECASE
)


def list_parts(folder: Path, columns_of: Callable[[Path], Collection[str]]) -> tuple[list[Path], list[str]]:
    """The parts, with part-2 before part-10, and a note on the files passed over that could be data.

    A file is a part if its name says so, if it is Parquet, or if it is a table with the parts' columns.
    """
    parts, doubtful, passed = [], [], []
    for path in sorted(_files(folder), key=_natural_order):
        if _PART.search(path.name):
            parts.append(path)
        elif _COPY.search(path.name):
            passed.append(path)
        elif Source(path).format == "parquet":
            parts.append(path)
        elif _UNREADABLE.search(path.name):
            raise ValueError(
                f"{path} is compressed in a way that twisard cannot read; unpack it, or use gzip"
            )
        elif not _NO_DATA.search(path.name):
            doubtful.append(path)

    columns = {path: _folded_columns(path, columns_of) for path in doubtful}
    if columns:
        wanted = frozenset(map(fold, columns_of(parts[0]))) if parts else _commonest(columns)
        for path, found in columns.items():
            (parts if found and found == wanted else passed).append(path)
    if not parts:
        raise ValueError(f"{folder} is a folder with no tables in it")
    names = list_names([path.relative_to(folder) for path in passed])
    note = f"{folder}: passed over {names}, as copies or for not having the table's columns."
    return sorted(parts, key=_natural_order), [note] * bool(passed)


def _files(folder: Path) -> Iterator[Path]:
    """The files that are neither hidden nor empty, through links, and each once."""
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
