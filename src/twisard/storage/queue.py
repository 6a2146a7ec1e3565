"""The review queue: the SQLite file of the rows that wait for a person, and of the server's counts.

A row leaves it when it is taught, since the model's state then holds it. Vectors are kept with each row, so
that nothing is embedded twice.
"""

import base64
import hashlib
import json
import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from twisard.model.examples import MAX_CHANGES, Change, Check, Content, new_id
from twisard.model.held_rows import bind_cells
from twisard.model.lessons import Lesson, text_hashes, with_cells
from twisard.signals.column import SignalColumn
from twisard.storage.header import identities
from twisard.table.kinds import CATEGORY
from twisard.table.media import TEXT, Vectorizer
from twisard.table.rows import ArrayRows
from twisard.table.sampling import fingerprints
from twisard.table.schema import Schema

MAX_CHECKS = 200
"""How many accepted rows wait for a check. So many tell an error rate to within a few points."""
_CHECK_SECONDS = 7 * 24 * 3600
"""How long a row waits for a check. After a week its answer says little of today's model."""
_MAX_BYTES = 256_000_000
"""The limit on the size of the waiting rows, and separately on that of the discarded ones."""
_KEPT_MINUTES = 30 * 24 * 60
"""How long the counts for each minute are kept: 30 days."""
_BUSY_SECONDS = 60
"""How long to wait for another process. Erasing writes the whole file again."""
_OLD_TEXT_LENGTH = 2000
"""Version 0.2.0 cut a text to this many characters."""
_SIGNAL_TYPE = "application/octet-stream;rate="
"""The media type of a signal's copy. A sound's rate follows, since the next model may have another."""
_APPLICATION_ID = int.from_bytes(b"twq1")
"""Marks the file as a queue."""
_MIGRATIONS = (
    f"""
    CREATE TABLE changes (id TEXT PRIMARY KEY, action TEXT, label TEXT, in_model INT, time REAL, n_rows INT);
    CREATE TABLE rows (
        id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never reused, so an old page can't mean another row by it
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
    """,
    """
    ALTER TABLE rows ADD drawn TEXT;  -- its check as JSON; null in the rows of version 0.2.0
    ALTER TABLE rows ADD is_accepted INT DEFAULT 0;
    CREATE INDEX by_verdict ON rows (change, is_accepted, id, size);
    CREATE INDEX drawn_rows ON rows (change) WHERE drawn != 'null';
    DROP INDEX by_change;
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
    PRAGMA user_version = 1;
    """,
)
"""The tables of version 0.2.0, and the steps from those to today's."""
_AMONG = "IN (SELECT value FROM json_each(?))"
_WITHOUT_PHOTOS = "id, key, cells, '{}' AS thumbnails, vectors, embedders, source, copies, drawn, is_accepted"
_DISCARDS = "(SELECT id FROM changes WHERE action = 'discard')"
_UNTAUGHT = f"(change IS NULL OR change IN {_DISCARDS})"


class Entry(NamedTuple):
    """One distinct row, as the queue stores it."""

    key: bytes
    """A hash that is the same for rows that the model can't tell apart."""
    cells: dict[str, Any]
    """All the cells, in use or not. A photo's cell is its path if it has one, and otherwise None."""
    thumbnails: dict[str, str]
    """A small copy of each photo, and a copy of each signal, as data URLs."""
    vectors: bytes
    embedders: str
    """A hash of the embedders that made the vectors."""
    source: str
    copies: int = 1
    check: Check | None = None
    is_accepted: bool = False
    """Whether it waits only because it was drawn for a check."""
    id: int = 0
    is_cut: bool = False


class GoneError(Exception):
    """Some rows no longer wait."""


def queue_path(model: str | os.PathLike[str]) -> Path:
    """Where a model's queue is, unless a server is told otherwise."""
    return Path(f"{model}.review")


class Queue:
    """The rows that wait, and those that were discarded. When it is full, the oldest rows are dropped.

    Threads may share it, and a command may open it beside a server.
    """

    def __init__(self, path: Path, max_rows: int = 0) -> None:
        self.path = path
        self.max_rows, self._lock = max_rows, threading.Lock()
        if not path.exists():  # SQLite gives its log the same permissions.
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        try:
            self._database = _connect(path)
        except sqlite3.Error as error:
            raise ValueError(f"cannot open the queue {path}: {error}. See --queue") from None

    def close(self) -> None:
        with self._lock:
            self._database.close()

    # Rows coming in.

    def add(
        self, entries: Sequence[Entry], accepted: Mapping[str, int], n_rejected: int, minute: int
    ) -> None:
        """Queue rows that were just answered, and count all the answers. A discarded row waits again."""
        again = f"""UPDATE SET copies = copies + excluded.copies,
            change = CASE WHEN change IN {_DISCARDS} THEN NULL ELSE change END,
            is_accepted = min(is_accepted, excluded.is_accepted),
            drawn = CASE excluded.drawn WHEN 'null' THEN drawn ELSE excluded.drawn END"""
        with self._transaction() as database:
            self._insert(entries, again)
            database.executemany(
                "INSERT INTO accepted VALUES (?, ?) ON CONFLICT DO UPDATE SET n_rows = n_rows + ?",
                [(label, count, count) for label, count in accepted.items()],
            )
            counts = sum(accepted.values()) + n_rejected, n_rejected
            database.execute(
                "INSERT INTO minutes VALUES (?, ?, ?) "
                "ON CONFLICT DO UPDATE SET n_rows = n_rows + ?, n_rejected = n_rejected + ?",
                (minute, *counts, *counts),
            )
            database.execute("DELETE FROM minutes WHERE minute < ?", (minute - _KEPT_MINUTES,))
            self._make_room()

    def add_missing(self, entries: Sequence[Entry]) -> None:
        """Queue the entries that aren't here yet, without changing any count."""
        with self._transaction():
            self._insert(entries, "NOTHING")
            self._make_room()

    def put_back(self, entries: Sequence[Entry]) -> None:
        """Let rows wait that were taught. The queue may exceed its limit until new rows come."""
        with self._transaction():
            self._insert(
                entries, f"UPDATE SET change = CASE WHEN change IN {_DISCARDS} THEN NULL ELSE change END"
            )

    def renew(self, entries: Sequence[Entry]) -> None:
        """Store new vectors and copies for rows that are here."""
        with self._transaction() as database:
            database.executemany(
                "UPDATE OR REPLACE rows SET key = ?, thumbnails = ?, vectors = ?, embedders = ? WHERE id = ?",
                [
                    (one.key, json.dumps(one.thumbnails), one.vectors, one.embedders, one.id)
                    for one in entries
                ],
            )

    def record_chunk(self, digest: bytes) -> bool:
        """Record the digest of a table's chunk, and return whether it had been recorded before."""
        with self._transaction() as database:
            return not database.execute("INSERT OR IGNORE INTO chunks VALUES (?)", (digest,)).rowcount

    # Looking.

    def count(self, accepted: bool = False) -> int:
        """How many rows wait for having been rejected or, with ``accepted``, only for a check."""
        query = "SELECT count(*) FROM rows WHERE change IS NULL AND is_accepted = ?"
        return int(self._query(query, accepted)[0][0])

    def count_drawn(self) -> int:
        """How many rows wait for a check, rejected ones included."""
        return int(self._query("SELECT count(*) FROM rows WHERE change IS NULL AND drawn != 'null'")[0][0])

    def last_id(self) -> int:
        """The ID of the newest rejected row. Unlike the count, it keeps rising while the queue is full."""
        return int(self._query("SELECT coalesce(max(id), 0) FROM rows WHERE NOT is_accepted")[0][0])

    def waiting(self, ids: Collection[int] | None = None) -> list[Entry]:
        """The waiting rows, oldest first. They have their photos only if they are chosen by ``ids``."""
        return self._among("change IS NULL", ids)

    def untaught(self, ids: Collection[int] | None = None) -> list[Entry]:
        """:meth:`waiting`, with the discarded rows too."""
        return self._among(_UNTAUGHT, ids)

    def untaught_ids(self) -> set[int]:
        """The IDs of the rows that :meth:`untaught` would give, without the work of reading them."""
        return {id for [id] in self._query(f"SELECT id FROM rows WHERE {_UNTAUGHT}")}

    def taken(self, change: str) -> list[Entry]:
        """The rows that are left of a change."""
        return self._entries("change = ?", change)

    def everything(self) -> list[Entry]:
        return self._among("1", None)

    def accepted_meanwhile(self) -> dict[str, float]:
        """About how many rows of each class were accepted since the oldest waiting row came."""
        counts = dict(map(tuple, self._query("SELECT label, n_rows FROM accepted")))
        oldest = "SELECT coalesce(min(accepted_before), 0) FROM rows WHERE change IS NULL AND NOT is_accepted"
        before, total = self._query(oldest)[0][0], sum(counts.values())
        return {label: count * max(1 - before / total, 0) for label, count in counts.items()}

    def minutes(self) -> list[tuple[int, int, int]]:
        """For each minute that had rows: the minute since 1970, the rows, and how many were rejected."""
        return list(map(tuple, self._query("SELECT * FROM minutes ORDER BY minute")))

    def fact(self, name: str, default: Any = None) -> Any:
        """A JSON value that a server has noted, to have it after a restart."""
        found = self._query("SELECT value FROM facts WHERE name = ?", name)
        return json.loads(found[0][0]) if found else default

    def note_fact(self, name: str, value: Any) -> None:
        with self._transaction() as database:
            database.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    # Rows going out.

    def changes(self) -> list[Change]:
        """The discards, and any changes of version 0.2.0 that no state file holds yet, oldest first."""
        with self._lock:
            return read_changes(self._database)

    def n_taken(self) -> dict[str, int]:
        """How many rows each change still has."""
        return dict(map(tuple, self._query("SELECT change, count(*) FROM rows GROUP BY change")))

    def discard(self, change: str, ids: Collection[int]) -> None:
        """Set rows aside. If any of them no longer waits, raise GoneError and change nothing."""
        n_older = self.fact("n_older_changes", 0)
        with self._transaction() as database:
            database.execute(
                "INSERT INTO changes VALUES (?, 'discard', 'null', 0, ?, ?)", (change, time.time(), len(ids))
            )
            moved = database.execute(
                f"UPDATE rows SET change = ? WHERE change IS NULL AND id {_AMONG}",
                (change, json.dumps(list(ids))),
            )
            if moved.rowcount != len(ids):
                raise GoneError
            self._drop_oldest(
                f"change IN {_DISCARDS}", max(self.max_rows, len(ids)), "change = ? DESC, id DESC", change
            )
            n_dropped = database.execute(
                "DELETE FROM changes WHERE id IN "
                "(SELECT id FROM changes WHERE action = 'discard' ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (MAX_CHANGES,),
            ).rowcount
        if n_dropped:
            self.note_fact("n_older_changes", n_older + n_dropped)

    def release(self, change: str) -> None:
        """Drop a change, and let its rows wait again. The queue may exceed its limit until new rows come."""
        with self._transaction() as database:
            database.execute("UPDATE rows SET change = NULL WHERE change = ?", (change,))
            database.execute("DELETE FROM changes WHERE id = ?", (change,))

    def delete(self, ids: Collection[int]) -> None:
        with self._transaction() as database:
            database.execute(f"DELETE FROM rows WHERE id {_AMONG}", (json.dumps(list(ids)),))

    def erase(self, ids: Collection[int]) -> None:
        """Delete rows, and leave nothing of them or of any deleted before, in the file or in its log."""
        self.delete(ids)
        with self._lock:
            self._database.execute("VACUUM")
            if self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("another program is reading it")

    def _insert(self, entries: Sequence[Entry], on_conflict: str) -> None:
        before = self._database.execute("SELECT coalesce(sum(n_rows), 0) FROM accepted").fetchone()[0]
        for key, cells, thumbnails, vectors, embedders, source, copies, check, is_accepted, *_ in entries:
            content = key, json.dumps(cells), json.dumps(thumbnails), vectors, embedders, source
            self._database.execute(
                "INSERT INTO rows VALUES (NULL, NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
                f"ON CONFLICT DO {on_conflict}",
                (sum(map(len, content)), copies, before, *content, json.dumps(check), is_accepted),
            )

    def _make_room(self) -> None:
        self._drop_oldest("change IS NULL AND is_accepted = 0", self.max_rows)
        self._drop_oldest("change IS NULL AND is_accepted = 1", MAX_CHECKS)
        self._database.execute(
            "DELETE FROM rows WHERE change IS NULL AND is_accepted = 1 AND json_extract(drawn, '$[0]') < ?",
            (time.time() - _CHECK_SECONDS,),
        )

    def _drop_oldest(self, where: str, most: int, order: str = "id DESC", *values: Any) -> None:
        self._database.execute(
            f"""DELETE FROM rows WHERE id IN (SELECT id FROM (
                SELECT id, row_number() OVER later AS place, sum(size) OVER later AS size
                FROM rows WHERE {where} WINDOW later AS (ORDER BY {order})
            ) WHERE place > ? OR size > ?)""",
            (*values, most, _MAX_BYTES),
        )

    def _among(self, where: str, ids: Collection[int] | None) -> list[Entry]:
        if ids is None:
            return self._entries(where, columns=_WITHOUT_PHOTOS)
        return self._entries(f"{where} AND id {_AMONG}", json.dumps(list(ids)))

    def _entries(self, where: str, *values: Any, columns: str = "*") -> list[Entry]:
        with self._lock:
            return read_entries(self._database, where, *values, columns=columns)

    def _query(self, query: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database:
            yield self._database


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)
    try:
        is_new = not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
        if not is_new and database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise ValueError(f"{path} is some other database, not a review queue. See --queue")
        path.chmod(0o600)
        # A write-ahead log that is seldom synced survives a kill, and no request has to wait for the disk.
        settings = "journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON", "secure_delete = ON"
        database.executescript("".join(f"PRAGMA {each};" for each in (*settings, "temp_store = MEMORY")))
        n_done = 0 if is_new else 1 + database.execute("PRAGMA user_version").fetchone()[0]
        if n_done > len(_MIGRATIONS):
            raise ValueError(f"{path} was written by a newer twisard: upgrade twisard")
        database.executescript(f"BEGIN; {''.join(_MIGRATIONS[n_done:])} COMMIT;")
    except BaseException:
        database.close()
        raise
    return database


def read_changes(database: sqlite3.Connection) -> list[Change]:
    found = database.execute("SELECT id, action, label, time, n_rows FROM changes ORDER BY rowid")
    return [Change(id, action, json.loads(label), *rest) for id, action, label, *rest in found]


def read_entries(database: sqlite3.Connection, where: str, *values: Any, columns: str = "*") -> list[Entry]:
    """Some rows of a queue of any version, oldest first."""
    cursor, entries = database.execute(f"SELECT {columns} FROM rows WHERE {where} ORDER BY id", values), []
    names = [column[0] for column in cursor.description]
    for row in (dict(zip(names, fields, strict=True)) for fields in cursor):
        cells, check = json.loads(row["cells"]), json.loads(row.get("drawn") or "null")
        is_cut = any(isinstance(cell, str) and len(cell) == _OLD_TEXT_LENGTH for cell in cells.values())
        entries.append(
            Entry(
                row["key"],
                {name: cell if cell == cell else None for name, cell in cells.items()},
                json.loads(row["thumbnails"]),
                row["vectors"],
                row["embedders"],
                row["source"],
                row["copies"],
                check and Check(*check),
                bool(row.get("is_accepted")),
                row["id"],
                is_cut and row.get("drawn") is None,
            )
        )
    return entries


# Between entries and examples.


def embedders_of(schema: Schema) -> str:
    """A hash that tells whether stored vectors are those that this schema would give."""
    return hashlib.sha256(repr(identities(schema)).encode()).hexdigest()


def row_keys(schema: Schema, block: np.ndarray) -> list[bytes]:
    layout = repr((schema.columns, embedders_of(schema))).encode()
    return [hashlib.blake2b(layout + numbers.tobytes(), digest_size=16).digest() for numbers in block]


def data_url(copy: bytes, column: Vectorizer | None = None) -> str:
    """The copy of a photo, or of a signal in this ``column``, as text."""
    kind = f"{_SIGNAL_TYPE}{column.rate or 0}" if isinstance(column, SignalColumn) else "image/jpeg"
    return f"data:{kind};base64,{base64.b64encode(copy).decode()}"


def photo_of(entry: Entry, column: str) -> bytes | None:
    return base64.b64decode(url.partition(",")[2]) if (url := entry.thumbnails.get(column)) else None


def rate_of(entry: Entry, column: str) -> int | None:
    """The sample rate of a signal's copy, 0 if it is no sound, or None if there is no such copy."""
    found = re.match(rf"data:{_SIGNAL_TYPE}(\d+)", entry.thumbnails.get(column, ""))
    return int(found[1]) if found else None


def has_columns(entry: Entry, schema: Schema) -> bool:
    """Whether an entry has a cell of the right type for each column. Another model may have queued it."""
    return all(
        isinstance(
            entry.cells.get(name, ()),
            (str if kind == CATEGORY or name in schema.vectorizers else float | int) | None,
        )
        for name, kind in schema.fields.items()
    )


def compatible(entries: Sequence[Entry], schema: Schema) -> list[Entry]:
    """The entries that a model with this schema can read as they are."""
    embedders = embedders_of(schema)
    return [entry for entry in entries if entry.embedders == embedders and has_columns(entry, schema)]


def to_lesson(entries: Sequence[Entry], schema: Schema) -> Lesson:
    """Compatible entries, with the very numbers that they had when they were answered."""
    if not entries:
        return Lesson(ArrayRows(np.empty((0, len(schema.sources)))), [], [])
    rows, contents = _bound(entries, schema), []
    for entry, key in zip(entries, fingerprints(rows.block(0, len(rows))).tolist(), strict=True):
        photos = tuple(photo_of(entry, name) for name in schema.vectorizers)
        content = Content(new_id(key), photos=photos, source=entry.source, is_cut=entry.is_cut)
        contents.append(with_cells(content, schema, entry.cells))
    return Lesson(rows, contents, [entry.check for entry in entries])


def to_entries(lesson: Lesson, schema: Schema) -> list[Entry]:
    """The inverse of :func:`to_lesson`."""
    embedders, entries = embedders_of(schema), []
    rows = zip(row_keys(schema, lesson.block), lesson.cells(schema), lesson.block, *lesson[1:], strict=True)
    for key, cells, row, content, check in rows:
        photos = zip(schema.vectorizers, content.photos, strict=False)
        thumbnails = {name: data_url(photo, schema.vectorizers[name]) for name, photo in photos if photo}
        vectors, is_accepted = (
            row[len(schema.plain) :].astype("<f4").tobytes(),
            bool(check and check.answer is not None),
        )
        entries.append(
            Entry(key, cells, thumbnails, vectors, embedders, content.source, 1, check, is_accepted)
        )
    return entries


def fingerprints_of(entries: Sequence[Entry], schema: Schema) -> dict[int, int]:
    """The fingerprint of each compatible entry, by ID."""
    if not (readable := compatible(entries, schema)):
        return {}
    keys = fingerprints(_bound(readable, schema).block(0, len(readable))).tolist()
    return dict(zip((entry.id for entry in readable), keys, strict=True))


def _bound(entries: Sequence[Entry], schema: Schema) -> ArrayRows:
    vectors = [np.frombuffer(entry.vectors, "<f4") for entry in entries]
    return bind_cells(schema, [entry.cells for entry in entries], vectors)


def matching(entries: Sequence[Entry], schema: Schema, hashes: Collection[int]) -> set[int]:
    """The IDs of the entries whose fingerprint, or the hash of one of whose texts, is among ``hashes``."""
    found = {id for id, key in fingerprints_of(entries, schema).items() if key in hashes}
    with_text = entries if TEXT in schema.kinds else ()
    return found | {each.id for each in with_text if not text_hashes(schema, each.cells).isdisjoint(hashes)}


def erase_from(path: Path, chosen: Callable[[list[Entry]], Collection[int]]) -> int:
    """Erase the rows whose IDs ``chosen`` gives from a queue, if there is one. Return their number."""
    if not path.is_file():
        return 0
    with closing(Queue(path)) as queue:
        try:
            queue.erase(ids := chosen(queue.everything()))
        except sqlite3.Error as error:
            raise ValueError(f"cannot erase from the queue {path}: {error}") from None
    return len(ids)
