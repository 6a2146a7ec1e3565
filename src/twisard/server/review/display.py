"""Rows as the page shows them: their cells, their unusual columns, and a similar example."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from twisard.embedding.copies import small_copy
from twisard.estimators.ram_model import require_state
from twisard.explanation.results import Reason
from twisard.explanation.usual import show_values, to_value
from twisard.model.examples import Content
from twisard.model.kept_rows import KeptRows
from twisard.model.lessons import Lesson
from twisard.server.model_file import ServedModel
from twisard.server.review.signals import Gallery, beginnings
from twisard.storage.queue import Entry, compatible, data_url, to_lesson
from twisard.table.kinds import NUMBER, TIME
from twisard.table.media import COPIED, IMAGE, display_text


def show_lesson(served: ServedModel, lesson: Lesson, entries: Sequence[Entry] = ()) -> list[dict[str, Any]]:
    """Each row's ID and source, its cells in use as text or pictures, and all of its cells in full."""
    schema, shown = served.columns.schema, []
    gallery = Gallery(served, lesson, list(map(beginnings, entries)))
    for at, (content, cells) in enumerate(zip(lesson.contents, lesson.cells(schema), strict=True)):
        pictures = {
            name: _photo(served, content, name) if kind == IMAGE else gallery.sketch(at, name)
            for name, kind in schema.fields.items()
            if kind in COPIED
        }
        shown.append(
            {
                "example_id": content.id,
                "source": content.source or next((cells[name] for name in pictures if cells[name]), ""),
                "cells": [
                    pictures.get(name, _text(cells[name], kind)) for name, kind in schema.fields.items()
                ],
                "all": [
                    [name, _text(cell, schema.fields.get(name), exact=True)] for name, cell in cells.items()
                ],
                "odd": [],
                "example": None,
            }
        )
    return shown


def show_waiting(served: ServedModel, entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Describe rows of the queue, with what the model makes of them now, if it can read them."""
    schema, model = served.columns.schema, served.learner
    readable = compatible(entries, schema)
    shown = show_lesson(served, lesson := to_lesson(readable, schema), readable)
    if readable:
        decision, flawed = served.decide_lesson(lesson), lesson.unlearnable(schema)
        for at, (row, nearest) in enumerate(zip(shown, decision.nearest.tolist(), strict=True)):
            row |= {
                "nearest": nearest,
                "p_value": decision.p_value[at],
                "is_unreadable": bool(flawed[at]),
            }
    if readable and served.has_classes and schema.plain:
        for row, explanation in zip(
            shown, model.explain(lesson.bound(schema), decision=decision), strict=True
        ):
            odd = [reason for reason in explanation.main_reasons if isinstance(reason, Reason)]
            row["odd"] = [{"column": reason.column, "usual": _usual(reason)} for reason in odd]
    if readable and served.has_classes and schema.vectorizers and why_unchangeable(served) is None:
        for label in {row["nearest"] for row in shown}:
            own = _kept_of(served, label)
            for row, values in zip(shown, lesson.block, strict=True):
                if row["nearest"] == label:
                    row["example"] = _nearest_example(served, values, own)
    by_id = {entry.id: row for entry, row in zip(readable, shown, strict=True)}
    return [
        (by_id.get(entry.id) or _show_foreign(entry))
        | {"id": entry.id, "copies": entry.copies, "check": entry.check and entry.check._asdict()}
        for entry in entries
    ]


def why_unchangeable(served: ServedModel) -> str | None:
    """The reason why the model can't learn, or None if it can."""
    try:
        require_state(served.learner, "learn")
    except ValueError as error:
        return str(error)
    return None


def _show_foreign(entry: Entry) -> dict[str, Any]:
    """A row that a model with other columns queued."""
    cells = [[name, None if cell is None else str(cell)] for name, cell in entry.cells.items()]
    return {"source": entry.source, "cells": None, "all": cells, "odd": [], "example": None}


def _text(cell: Any, kind: str | None, exact: bool = False) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if kind == TIME or (kind == NUMBER and not exact):
        return show_values(to_value(cell, kind, {}))[0]
    return f"{cell:.15g}"


def _photo(served: ServedModel, content: Content, column: str) -> str | None:
    """A photo as a data URL. Version 0.2.0 kept only its path, which may start from the model's folder."""
    place = list(served.columns.schema.vectorizers).index(column)
    copy = content.photo(place)
    if copy is None and content.items and (path := content.items[place]):
        copy = small_copy(path) or small_copy(Path(served.path.parent, path))
    return (copy and data_url(copy)) or None


def _usual(reason: Reason) -> str:
    """The end of the reason's sentence, without the column and the value, which the page shows anyway."""
    sentence = str(reason)
    return sentence[sentence.rindex(f"usually {reason.usual}") :]


def _kept_of(served: ServedModel, label: Any) -> KeptRows:
    kept, index = served.state.kept_rows, served.state.class_index
    return kept.select(kept.ids == index.ids[index.classes.tolist().index(label)])


def _nearest_example(served: ServedModel, row: np.ndarray, own: KeptRows) -> str | None:
    """The text or photo, among a class's ``own`` rows, that is most like the row's first."""
    schema, state = served.columns.schema, served.state
    name = next(iter(schema.vectorizers))
    distances = np.square(own.rows[:, schema.span(name)] - row[schema.span(name)]).sum(axis=1)
    if np.isnan(distances).all():
        return None
    content = state.examples.content(int(own.hashes[np.nanargmin(distances)]))
    if schema.fields[name] == IMAGE:
        return _photo(served, content, name)
    return display_text(content.items[0]) if content.items else None
