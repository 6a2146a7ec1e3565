"""A rejected row as the queue keeps it, and back as the model takes it.

Vectors are kept with the row, so nothing is embedded twice, and a photo is kept only as a thumbnail.
"""

import base64
import hashlib
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from twisard.embedding.photos.reader import upright
from twisard.server.columns import Row
from twisard.server.model_file import Judged, Served
from twisard.storage.schema import identities
from twisard.table.blocks import take_rows
from twisard.table.media import IMAGE, TEXT
from twisard.table.rows import Rows
from twisard.table.schema import Bound, Schema

_THUMBNAIL_SIDE = 224
"""What the default embedder sees."""
_LONGEST_TEXT = 2000
"""Characters: more than a reviewer or the default embedder reads."""


class Entry(NamedTuple):
    """One distinct row."""

    key: bytes
    """The same for rows that the model can't tell apart."""
    cells: dict[str, Any]
    """A photo's cell is its path if it has one, and otherwise None."""
    thumbnails: dict[str, str]
    vectors: bytes
    embedders: str
    """What made the vectors."""
    source: str
    copies: int
    id: int = 0


def to_entries(judged: Judged, most: int) -> list[Entry]:
    """The distinct rejected rows, or the last ``most`` of them."""
    positions, schema = np.flatnonzero(~judged.decision.accepted), judged.bound.schema
    if not len(positions):
        return []
    block, embedders = take_rows(judged.bound.rows, positions), _embedders(schema)
    layout = repr((schema.columns, embedders)).encode()
    keys = [hashlib.blake2b(layout + numbers.tobytes(), digest_size=16).digest() for numbers in block]
    entries, copies, places = [], Counter(keys), {key: place for place, key in enumerate(keys)}
    for key, place in list(places.items())[-most:]:
        position = int(positions[place])
        cells, thumbnails = dict(zip(schema.columns, judged.row(position), strict=True)), {}
        for name in schema.vectorizers:
            if schema.fields[name] == TEXT:
                cells[name] = cells[name] and cells[name][:_LONGEST_TEXT]
            elif cells[name]:
                thumbnails[name] = thumbnail(cells[name])
                cells[name] = cells[name] if isinstance(cells[name], str) else None
        vectors = block[place, len(schema.plain) :].astype("<f4").tobytes()
        source = judged.source(position)[:_LONGEST_TEXT] if judged.source else ""
        entries.append(Entry(key, cells, thumbnails, vectors, embedders, source, copies[key]))
    return entries


def thumbnail(photo: str | bytes) -> str:
    """A small JPEG as a data URL. It is encoded anew, so it has none of the file's metadata."""
    picture, content = upright(photo, _THUMBNAIL_SIDE), io.BytesIO()
    picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    picture.info.clear()
    picture.save(content, "JPEG")
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()


def fitting(entries: Sequence[Entry], served: Served) -> list[Entry]:
    """Those that this model can take. One that replaced another may have other columns or embedders."""
    embedders, found = _embedders(served.columns.schema), []
    for entry in entries:
        with suppress(ValueError):
            if entry.embedders == embedders and _plain_row(entry, served):
                found.append(entry)
    return found


def to_bound(entries: Sequence[Entry], served: Served) -> Bound:
    """Entries that fit, with the very numbers that they had when they were rejected."""
    schema = served.columns.schema
    plain = served.columns.bind([_plain_row(entry, served) for entry in entries]).rows
    block = plain.block(0, len(entries)).astype(np.float64)
    block[:, len(schema.plain) :] = [np.frombuffer(entry.vectors, "<f4") for entry in entries]
    items = {name: [entry.cells[name] for entry in entries] for name in schema.vectorizers}
    for name in (name for name in items if schema.fields[name] == IMAGE):  # An upload is data, not a gap.
        items[name] = [entry.cells[name] or (b"?" if name in entry.thumbnails else None) for entry in entries]
    return Bound(schema, _Restored(block, plain.category_names(), items))


def _plain_row(entry: Entry, served: Served) -> Row:
    return served.columns.check([entry.cells | dict.fromkeys(served.columns.schema.vectorizers)])[0]


def _embedders(schema: Schema) -> str:
    return hashlib.sha256(repr(identities(schema)).encode()).hexdigest()


class _Restored(Rows):
    def __init__(self, block: np.ndarray, names: dict[int, str], items: dict[str, list[Any]]) -> None:
        self._block, self._names, self._items = block, names, items

    def __len__(self) -> int:
        return len(self._block)

    def block(self, start: int, stop: int) -> np.ndarray:
        return self._block[start:stop].copy()

    def category_names(self) -> dict[int, str]:
        return self._names

    def items(self) -> Mapping[str, Sequence[Any]]:
        return self._items
