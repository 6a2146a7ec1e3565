"""Answered rows on their way into the review queue: the rejected ones, and a random few of all."""

import json
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from twisard.embedding.copies import best_version, small_copy
from twisard.model.examples import Check, Content, item_text, new_id
from twisard.model.lessons import Lesson, with_cells
from twisard.server.model_file import ScoredRows, ServedModel
from twisard.server.protocol import Row
from twisard.storage.queue import Entry, embedders_of, has_columns, photo_of, row_keys, to_entries
from twisard.streaming.predicting import is_unknown
from twisard.table.media import IMAGE
from twisard.table.rows import ArrayRows, Rows, take_rows
from twisard.table.sampling import fingerprints
from twisard.table.schema import Schema

_MAX_SOURCE_LENGTH = 2000
"""The most characters kept of the name of a row's file, which a client may choose."""


def entries_of(scored: ScoredRows, is_drawn: np.ndarray, most: int) -> list[Entry]:
    """An entry for each distinct row that is rejected or drawn, or for the last ``most`` of them.

    A row that the model has been taught needs no other look, and gets none.
    """
    decision, schema, unknown = scored.decision, scored.bound.schema, is_unknown(scored.decision)
    if not len(positions := np.flatnonzero(unknown | is_drawn)):
        return []
    keys, pins = fingerprints(take_rows(scored.bound.rows, positions)), scored.served.state.examples.pins
    _, lasts, which, copies = np.unique(keys[::-1], True, True, True)
    was_drawn = np.bincount(which, is_drawn[positions][::-1]) > 0
    chosen = [at for at in np.argsort(-lasts).tolist() if keys[-1 - lasts[at]] not in pins][-most:]
    positions, now = positions[len(positions) - 1 - lasts[chosen]], time.time()
    checks = [
        Check(now, None if unknown[at] else answer, bool(decision.doubtful[at])) if drawn else None
        for at, answer, drawn in zip(
            positions, decision.nearest[positions].tolist(), was_drawn[chosen], strict=True
        )
    ]
    sources = [scored.source(at)[:_MAX_SOURCE_LENGTH] if scored.source else "" for at in positions.tolist()]
    given = [(scored.row(at), scored.others(at)) for at in positions.tolist()]
    lesson = lesson_of(schema, scored.bound.rows, positions, given, sources)._replace(checks=checks)
    return [
        each._replace(copies=int(n))
        for each, n in zip(to_entries(lesson, schema), copies[chosen], strict=True)
    ]


def lesson_of(
    schema: Schema,
    rows: Rows,
    positions: np.ndarray,
    given: Sequence[tuple[Row, dict[str, Any]]],
    sources: Sequence[str],
) -> Lesson:
    """The bound rows at some positions. ``given`` has each one's cells in use, and its other cells."""
    block = take_rows(rows, positions).astype(np.float64) if len(positions) else rows.block(0, 0)
    contents = []
    for key, (row, others), source in zip(fingerprints(block).tolist(), given, sources, strict=True):
        cells = {name: cell if cell == cell else None for name, cell in zip(schema.columns, row, strict=True)}
        photos = {
            name: small_copy(cells[name]) for name in schema.vectorizers if schema.fields[name] == IMAGE
        }
        cells |= {name: item_text(cells[name], is_copied=True) for name in photos}
        content = Content(new_id(key), photos=tuple(map(photos.get, schema.vectorizers)), source=source)
        contents.append(
            with_cells(content, schema, cells | {name: _plain(cell) for name, cell in others.items()})
        )
    return Lesson(ArrayRows(block, rows.category_names()), contents, [None] * len(contents))


def _plain(cell: Any) -> str | None:
    """The cell of an unused column as text."""
    if cell is None or cell != cell or cell == "":
        return None
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else str(cell)


def embedded_again(entries: Sequence[Entry], served: ServedModel) -> list[Entry]:
    """Those of the entries that an earlier embedder made, with the vectors of today's."""
    schema = served.columns.schema
    embedders, renewed = embedders_of(schema), []
    for entry in entries:
        if entry.embedders != embedders and has_columns(entry, schema):
            row = [
                best_version(entry.cells[name], photo_of(entry, name)) if kind == IMAGE else entry.cells[name]
                for name, kind in schema.fields.items()
            ]
            block = served.columns.bind([row]).rows.block(0, 1).astype(np.float64)
            vectors = block[0, len(schema.plain) :].astype("<f4").tobytes()
            renewed.append(
                entry._replace(key=row_keys(schema, block)[0], vectors=vectors, embedders=embedders)
            )
    return renewed
