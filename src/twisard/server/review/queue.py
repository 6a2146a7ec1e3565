"""The review queue: how a rejected row is kept, and the SQLite file that holds rows, changes and counts.

Vectors are kept with the row, so nothing is embedded twice, and a photo is kept only as a thumbnail.
"""

import base64
import hashlib
import io
import json
import os
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from twisard.embedding.photos import thumbnail
from twisard.model.decision import Decision
from twisard.server.model_file import ScoredRows, ServedModel
from twisard.server.protocol import Row
from twisard.storage.header import identities
from twisard.streaming.predicting import is_unknown
from twisard.table.media import IMAGE, TEXT
from twisard.table.rows import Rows, take_rows
from twisard.table.schema import Bound, Schema

_THUMBNAIL_SIDE = 224
"""The side of a thumbnail in pixels, which is the size that the default embedder sees."""
_MAX_TEXT_LENGTH = 2000
"""The most characters kept of a text, which is more than a reviewer or the default embedder reads."""
MAX_CHANGES = 50
"""How many changes can be undone. This is enough for a long spell of reviewing."""
_MAX_BYTES = 256_000_000
"""The limit on the size of the waiting rows, and separately on that of the rows in changes. Only very wide
rows or very long categories reach it.
"""
_KEPT_MINUTES = 30 * 24 * 60
"""How long the counts for each minute are kept: 30 days."""
_APPLICATION_ID = int.from_bytes(b"twq1")
"""Marks the file as a queue with these tables."""
_TABLES = f"""
BEGIN;
CREATE TABLE changes (id TEXT PRIMARY KEY, action TEXT, label TEXT, in_model INT, time REAL, n_rows INT);
CREATE TABLE rows (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never used again, so an old page can't mean another row by it
    change TEXT REFERENCES changes ON DELETE CASCADE,  -- null while the row waits
    size INT, copies INT,
    accepted_before INT,  -- how many rows had been accepted when it came
    key BLOB UNIQUE, cells TEXT, thumbnails TEXT, vectors BLOB, embedders TEXT, source TEXT
);
CREATE INDEX by_change ON rows (change, id, size);
CREATE TABLE accepted (label TEXT PRIMARY KEY, n_rows INT);
CREATE TABLE minutes (minute INTEGER PRIMARY KEY, n_rows INT, n_rejected INT);
CREATE TABLE chunks (digest BLOB PRIMARY KEY);
PRAGMA application_id = {_APPLICATION_ID};
COMMIT;
"""
_AMONG = "IN (SELECT value FROM json_each(?))"


class Entry(NamedTuple):
    """One distinct rejected row, as the queue stores it."""

    key: bytes
    """A hash that is the same for rows that the model can't tell apart."""
    cells: dict[str, Any]
    """A photo's cell is its path if it has one, and otherwise None."""
    thumbnails: dict[str, str]
    vectors: bytes
    embedders: str
    """A hash of the embedders that made the vectors."""
    source: str
    copies: int
    id: int = 0


class Change(NamedTuple):
    """What a reviewer did with some rows."""

    id: str
    action: str
    label: Any
    in_model: bool
    """Whether the model learned the rows."""
    time: float
    n_rows: int


class GoneError(Exception):
    """Some rows no longer wait."""


class Queue:
    """The SQLite file of rejected rows. When it is full, the oldest rows are dropped.

    One process holds the file at a time, and its threads share a lock.
    """

    def __init__(self, path: Path, max_rows: int) -> None:
        self.max_rows, self._lock = max_rows, threading.Lock()
        if not path.exists():  # SQLite gives its log the same permissions.
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        try:
            self._database = _connect(path)
        except sqlite3.Error as error:
            reason = "another server is using it" if error.sqlite_errorname == "SQLITE_BUSY" else error
            raise ValueError(f"cannot open the queue {path}: {reason}. See --queue") from None

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def add(self, entries: Sequence[Entry], decision: Decision, minute: int) -> None:
        """Queue the rejected rows of ``decision``, and count all its rows. Doubtful ones are familiar."""
        unknown = is_unknown(decision)
        accepted = Counter(map(str, decision.nearest[~unknown].tolist()))
        with self._transaction() as database:
            self._insert(entries, "UPDATE SET copies = copies + excluded.copies")
            database.executemany(
                "INSERT INTO accepted VALUES (?, ?) ON CONFLICT DO UPDATE SET n_rows = n_rows + ?",
                [(label, count, count) for label, count in accepted.items()],
            )
            counts = len(unknown), int(np.count_nonzero(unknown))
            database.execute(
                "INSERT INTO minutes VALUES (?, ?, ?) "
                "ON CONFLICT DO UPDATE SET n_rows = n_rows + ?, n_rejected = n_rejected + ?",
                (minute, *counts, *counts),
            )
            database.execute("DELETE FROM minutes WHERE minute < ?", (minute - _KEPT_MINUTES,))

    def add_missing(self, entries: Sequence[Entry]) -> None:
        """Queue the entries that aren't here yet, without changing any count."""
        with self._transaction():
            self._insert(entries, "NOTHING")

    def record_chunk(self, digest: bytes) -> bool:
        """Record the digest of a table's chunk, and return whether it had been recorded before."""
        with self._transaction() as database:
            return not database.execute("INSERT OR IGNORE INTO chunks VALUES (?)", (digest,)).rowcount

    def count(self) -> int:
        """How many rows wait."""
        return int(self._query("SELECT count(*) FROM rows WHERE change IS NULL")[0][0])

    def last_id(self) -> int:
        """The ID of the newest row. Unlike the count, it keeps rising while the queue is full."""
        return int(self._query("SELECT coalesce(max(id), 0) FROM rows")[0][0])

    def waiting(self, ids: Collection[int] | None = None) -> list[Entry]:
        """The waiting rows, oldest first. Thumbnails are included only if ``ids`` is given."""
        if ids is None:
            return self._entries("change IS NULL", thumbnails="'{}'")
        return self._entries(f"change IS NULL AND id {_AMONG}", json.dumps(list(ids)))

    def taken(self, changes: Collection[str]) -> list[Entry]:
        """The rows of these changes."""
        return self._entries(f"change {_AMONG}", json.dumps(list(changes)))

    def accepted_meanwhile(self) -> dict[str, float]:
        """About how many rows of each class were accepted since the oldest waiting row came."""
        counts = dict(self._query("SELECT label, n_rows FROM accepted"))
        before = self._query("SELECT coalesce(min(accepted_before), 0) FROM rows WHERE change IS NULL")[0][0]
        total = sum(counts.values())
        return {label: count * max(1 - before / total, 0) for label, count in counts.items()}

    def minutes(self) -> list[tuple[int, int, int]]:
        """For each minute that had rows: the minute since 1970, the rows, and how many were rejected."""
        return self._query("SELECT * FROM minutes ORDER BY minute")

    def changes(self) -> list[Change]:
        """The changes that can be undone, the latest first."""
        found = map(Change._make, self._query("SELECT * FROM changes ORDER BY rowid DESC"))
        return [each._replace(label=json.loads(each.label), in_model=bool(each.in_model)) for each in found]

    def take(self, change: str, action: str, label: Any, in_model: bool, ids: Collection[int]) -> None:
        """Assign rows to a new change. If any of them no longer waits, raise GoneError and assign none."""
        with self._transaction() as database:
            values = change, action, json.dumps(label), in_model, time.time(), len(ids)
            database.execute("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)", values)
            moved = database.execute(
                f"UPDATE rows SET change = ? WHERE change IS NULL AND id {_AMONG}",
                (change, json.dumps(list(ids))),
            )
            if moved.rowcount != len(ids):
                raise GoneError

    def release(self, change: str) -> None:
        """Drop a change, and let its rows wait again. The queue may exceed its limit until new rows come."""
        with self._transaction() as database:
            database.execute("UPDATE rows SET change = NULL WHERE change = ?", (change,))
            database.execute("DELETE FROM changes WHERE id = ?", (change,))

    def forget_old_changes(self) -> None:
        """Delete the changes, with their rows, that are past the bounds. The latest always stays."""
        with self._transaction() as database:
            database.execute(
                """DELETE FROM changes WHERE id IN (SELECT id FROM (
                    SELECT id, row_number() OVER later AS place, sum(n_rows) OVER later AS n_rows,
                        sum((SELECT sum(size) FROM rows WHERE change = changes.id)) OVER later AS size
                    FROM changes WINDOW later AS (ORDER BY rowid DESC)
                ) WHERE place > 1 AND (place > ? OR n_rows > ? OR size > ?))""",
                (MAX_CHANGES, self.max_rows, _MAX_BYTES),
            )

    def _insert(self, entries: Sequence[Entry], on_conflict: str) -> None:
        if not entries:
            return
        before = self._database.execute("SELECT coalesce(sum(n_rows), 0) FROM accepted").fetchone()[0]
        for key, cells, thumbnails, vectors, embedders, source, copies, _ in entries:
            content = key, json.dumps(cells), json.dumps(thumbnails), vectors, embedders, source
            self._database.execute(
                "INSERT INTO rows VALUES (NULL, NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
                f"ON CONFLICT DO {on_conflict}",
                (sum(map(len, content)), copies, before, *content),
            )
        self._database.execute(
            """DELETE FROM rows WHERE id IN (SELECT id FROM (
                SELECT id, row_number() OVER later AS place, sum(size) OVER later AS size
                FROM rows WHERE change IS NULL WINDOW later AS (ORDER BY id DESC)
            ) WHERE place > ? OR size > ?)""",
            (self.max_rows, _MAX_BYTES),
        )

    def _entries(self, where: str, *values: Any, thumbnails: str = "thumbnails") -> list[Entry]:
        columns = f"key, cells, {thumbnails}, vectors, embedders, source, copies, id"
        found = self._query(f"SELECT {columns} FROM rows WHERE {where} ORDER BY id", *values)
        return [Entry(key, json.loads(cells), json.loads(small), *rest) for key, cells, small, *rest in found]

    def _query(self, query: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database:
            yield self._database


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=0, check_same_thread=False)
    try:
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        is_new = not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
        if not is_new and database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise ValueError(f"{path} is some other database, not a review queue. See --queue")
        path.chmod(0o600)
        # A write-ahead log that is seldom synced survives a kill, and no request has to wait for the disk.
        settings = "journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON", "secure_delete = ON"
        database.executescript(
            "".join(f"PRAGMA {setting};" for setting in (*settings, "temp_store = MEMORY"))
        )
        database.executescript(_TABLES if is_new else "BEGIN EXCLUSIVE; COMMIT;")
    except BaseException:
        database.close()
        raise
    return database


def to_entries(scored: ScoredRows, most: int) -> list[Entry]:
    """Make an entry for each distinct rejected row, or for the last ``most`` of them."""
    positions, schema = np.flatnonzero(is_unknown(scored.decision)), scored.bound.schema
    if not len(positions):
        return []
    block, embedders = take_rows(scored.bound.rows, positions), _embedders(schema)
    layout = repr((schema.columns, embedders)).encode()
    keys = [hashlib.blake2b(layout + numbers.tobytes(), digest_size=16).digest() for numbers in block]
    entries, copies, places = [], Counter(keys), {key: place for place, key in enumerate(keys)}
    for key, place in list(places.items())[-most:]:
        position = int(positions[place])
        cells, thumbnails = dict(zip(schema.columns, scored.row(position), strict=True)), {}
        for name in schema.vectorizers:
            if schema.fields[name] == TEXT:
                cells[name] = cells[name] and cells[name][:_MAX_TEXT_LENGTH]
            elif cells[name]:
                thumbnails[name] = thumbnail_url(cells[name])
                cells[name] = cells[name] if isinstance(cells[name], str) else None
        vectors = block[place, len(schema.plain) :].astype("<f4").tobytes()
        source = scored.source(position)[:_MAX_TEXT_LENGTH] if scored.source else ""
        entries.append(Entry(key, cells, thumbnails, vectors, embedders, source, copies[key]))
    return entries


def thumbnail_url(photo: str | bytes) -> str:
    """A small JPEG of a photo as a data URL. It is encoded anew, so it has none of the file's metadata."""
    picture, content = thumbnail(photo, _THUMBNAIL_SIDE), io.BytesIO()
    picture.info.clear()
    picture.save(content, "JPEG")
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()


def compatible_entries(entries: Sequence[Entry], served: ServedModel) -> list[Entry]:
    """The entries that this model can read.

    A model that replaced another may have other columns or embedders.
    """
    embedders, found = _embedders(served.columns.schema), []
    for entry in entries:
        with suppress(ValueError):
            if entry.embedders == embedders and _plain_row(entry, served):
                found.append(entry)
    return found


def to_bound(entries: Sequence[Entry], served: ServedModel) -> Bound:
    """Convert compatible entries to the very numbers that they had when they were rejected."""
    schema = served.columns.schema
    plain = served.columns.bind([_plain_row(entry, served) for entry in entries]).rows
    block = plain.block(0, len(entries)).astype(np.float64)
    block[:, len(schema.plain) :] = [np.frombuffer(entry.vectors, "<f4") for entry in entries]
    items = {name: [entry.cells[name] for entry in entries] for name in schema.vectorizers}
    # An uploaded photo has no path. It gets a placeholder, so that it isn't taken for a missing value.
    for name in (name for name in items if schema.fields[name] == IMAGE):
        items[name] = [entry.cells[name] or (b"?" if name in entry.thumbnails else None) for entry in entries]
    return Bound(schema, _QueuedRows(block, plain.category_names(), items))


def _plain_row(entry: Entry, served: ServedModel) -> Row:
    return served.columns.check([entry.cells | dict.fromkeys(served.columns.schema.vectorizers)])[0]


def _embedders(schema: Schema) -> str:
    return hashlib.sha256(repr(identities(schema)).encode()).hexdigest()


class _QueuedRows(Rows):
    """Rows that were rebuilt from the queue's entries, with their stored vectors."""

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
