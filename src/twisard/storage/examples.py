"""A state's examples and their history as named arrays, and those that version 0.2.0 left in a queue."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from twisard.model.editing import taught_examples
from twisard.model.examples import Change, Check, Content, Examples, Origin, Pin, Step, new_id
from twisard.model.held_rows import fingerprints_by_id, labels_of
from twisard.model.state import ModelState
from twisard.storage.arrays import NARROW, CheckedArrays, narrowest, require
from twisard.storage.queue import compatible, read_changes, read_entries, to_lesson
from twisard.table.sampling import ALL, fingerprints
from twisard.table.schema import Schema

OLD_CHANGES = "reviewed"
"""The entry of the metadata in which version 0.2.0 listed the changes that were made on the page."""
_OLD_TEXT_LENGTH = 300
"""Format 2 cut a text to this many characters."""
_NOT_UNDONE = ("erase", "rename", "join")
"""The actions that stay in the history without any example."""


def current_history(state: ModelState) -> list[Change]:
    """The history without the examples that have gone since, nor the changes that are left with none."""
    if not (examples := state.examples).history:
        return []
    ids = fingerprints_by_id(state, (step.id for each in examples.history for step in each.steps))
    classes = state.class_index.classes.tolist()
    changes = (each._replace(steps=tuple(s for s in each.steps if s.id in ids)) for each in examples.history)
    return [
        each
        for each in changes
        if each.steps or (each.action in _NOT_UNDONE and each.label in [None, *classes])
    ]


def export_examples(state: ModelState) -> dict[str, np.ndarray]:
    """The examples' arrays, or none if there is nothing to tell. A row of the sample is not stored again."""
    examples = state.examples
    if examples.pins and state.kept_rows.copies.sum() == state.n_rows:
        examples = replace(
            examples, pins={key: pin for key, pin in examples.pins.items() if pin.origin > Origin.PARTIAL_FIT}
        )
    if not (examples.contents or examples.pins or examples.lessons or examples.history):
        return {}
    examples, sampled = examples.only(state.held_fingerprints()), set(state.kept_rows.hashes.tolist())
    contents, pins = sorted(examples.contents.items()), sorted(examples.pins.items())
    fields = {
        "contents": [
            [key, *each._replace(photos=tuple(photo and len(photo) for photo in each.photos))]  # type: ignore[misc]
            for key, each in contents
        ],
        "pins": [[key, sorted(pin.groups), *pin[2:]] for key, pin in pins],
        "history": current_history(state),
        "n_older_changes": examples.n_older_changes,
        "lessons": examples.lessons,
    }
    photos = b"".join(photo for _, each in contents for photo in each.photos if photo)
    rows = np.array([pin.row for key, pin in pins if key not in sampled]).reshape(
        -1, state.kept_rows.rows.shape[1]
    )
    return {
        "fields": np.frombuffer(json.dumps(fields, separators=(",", ":")).encode(), np.uint8),
        "photos": np.frombuffer(photos, np.uint8),
        "rows": narrowest(rows),
    }


def restore_examples(stored: CheckedArrays, state: ModelState, schema: Schema) -> Examples:
    """Undo :func:`export_examples`. Raises a ValueError or a TypeError if they don't fit the state."""
    fields, kept = json.loads(stored.take("fields", np.uint8, None).tobytes()), state.kept_rows
    examples = Examples(
        n_older_changes=int(fields["n_older_changes"]), lessons=tuple(map(str, fields["lessons"]))
    )
    photos, start = stored.take("photos", np.uint8, None).tobytes(), 0
    for key, id, items, sizes, cells, source, is_cut in fields["contents"]:
        copies = []
        for size in sizes:
            copies.append(size and photos[start : (start := start + size)])
        _check_items(items or [None] * len(schema.vectorizers), schema)
        examples.contents[int(key)] = Content(
            str(id), tuple(items), tuple(copies), dict(cells), str(source), bool(is_cut)
        )
    require(start == len(photos), "the photos of the examples are incomplete")
    rows = dict(zip(kept.hashes.tolist(), kept.rows, strict=True)) if fields["pins"] else {}
    beside = [key for key, *_ in fields["pins"] if key not in rows]
    block = stored.take("rows", NARROW, len(beside), kept.rows.shape[1], gaps=True).astype(float)
    rows |= zip(beside, block, strict=True)
    for key, groups, origin, is_marked, check in fields["pins"]:
        require(
            0 <= key < ALL and groups and all(0 <= each < 2**64 for each in groups),
            "an example is out of range",
        )
        check = check and Check(float(check[0]), check[1], *map(bool, check[2:]))
        examples.pins[int(key)] = Pin(rows[key], frozenset(groups), Origin(origin), bool(is_marked), check)
    examples.history = tuple(
        Change(
            str(id),
            str(action),
            label,
            float(time),
            int(n_rows),
            tuple(Step(str(a), b, Origin(c)) for a, b, c in steps),
            old,
        )
        for id, action, label, time, n_rows, steps, old in fields["history"]
    )
    return examples


def from_format_2(texts: Mapping[str, list[Any]], schema: Schema) -> Examples:
    """Format 2 has the beginning of each sampled text, and the path of each sampled photo."""
    examples = Examples()
    for key, items in texts.items():
        _check_items(items, schema)
        is_cut = any(len(item or "") == _OLD_TEXT_LENGTH for item in items)
        examples.contents[int(key)] = Content(new_id(int(key)), tuple(items), is_cut=is_cut)
    return examples


def _check_items(items: list[Any], schema: Schema) -> None:
    fits = len(items) == len(schema.vectorizers) and all(isinstance(item, str | None) for item in items)
    require(fits, "an example is not text")


def adopt_old_changes(
    state: ModelState, schema: Schema, metadata: dict[str, Any], queue: Path, is_old: bool
) -> None:
    """Make examples and history of what was taught on the page of version 0.2.0, whose queue has the rows.

    The changes that the model learned are listed in its ``metadata``. A detector's marks are not, and count
    if the model ``is_old``. The queue is not changed.
    """
    listed = held if isinstance(held := metadata.get(OLD_CHANGES), list) else []
    examples = state.examples
    examples.lessons = tuple(dict.fromkeys([*map(str, listed), *examples.lessons]))
    if not (listed or is_old) or not queue.is_file():
        return
    with suppress(sqlite3.Error), closing(sqlite3.connect(queue, timeout=0)) as database:
        changes = [
            (change, read_entries(database, "change = ?", change.id))
            for change in read_changes(database)
            if change.id in listed or (is_old and change.action == "reject" and change.label is None)
        ]
        for change, entries in changes:
            _adopt(state, schema, change, compatible(entries, schema), change.id not in listed)
        metadata.pop(OLD_CHANGES, None)


def _adopt(state: ModelState, schema: Schema, change: Change, entries: list[Any], is_mark: bool) -> None:
    lesson = to_lesson(entries, schema)
    taught = taught_examples(state, lesson, np.full(len(entries), is_mark))
    state.examples.contents |= taught.contents
    state.examples.pins |= taught.pins
    state.names = state.names | lesson.rows.category_names()
    state.drop_unheld()  # Some of the rows may have been forgotten since.
    held = labels_of(state, None)
    steps = tuple(
        Step(taught.contents[key].id, None) for key in fingerprints(lesson.block).tolist() if key in held
    )
    state.examples.record(change._replace(steps=steps))
    state.examples.adopted |= {change.id}
    if is_mark:
        state.examples.note_lesson(change.id)
