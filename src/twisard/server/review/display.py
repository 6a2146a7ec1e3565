"""The waiting rows as the page shows them: in discovered groups, each beside its nearest known class."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np

from twisard.discovery.description import Contrast, Group
from twisard.discovery.grouping import SMALLEST_CLUSTER, UNCLUSTERED
from twisard.embedding.words import distinctive_words
from twisard.estimators.ram_model import require_state
from twisard.estimators.rejecting import RejectingModel
from twisard.explanation.results import Reason
from twisard.explanation.usual import show_values, to_value
from twisard.model.decision import Decision
from twisard.server.model_file import ServedModel
from twisard.server.review.queue import Entry, Queue, compatible_entries, thumbnail_url, to_bound
from twisard.streaming.predicting import is_unknown
from twisard.table.kinds import NUMBER, TIME
from twisard.table.media import IMAGE, TEXT
from twisard.table.rows import ChosenRows
from twisard.table.schema import Bound

_NEIGHBOURS = 25
"""How many similar learned rows are searched for an example of the nearest class."""
_MAX_COPIES = 10
"""The most copies of a row that `discover` is given, which is enough to show that the row recurs."""
_MAX_ACCEPTED = 1_000_000
"""The most accepted rows that `discover` is told of, which bounds the memory. At any usual rate, this many
already explain a full queue as false rejections.
"""
_MAX_COMPARED = 20
"""A group's words are contrasted with this many learned neighbours of each of this many of its rows."""


def find_groups(served: ServedModel, queue: Queue) -> dict[str, Any]:
    """Group the waiting rows, largest group first, and list those in none. Rows now familiar are left out."""
    model = cast(RejectingModel, served.model)
    waiting = compatible_entries(everything := queue.waiting(), served)
    found: dict[str, Any] = {"groups": [], "loners": [], "n_recognised": 0, "n_doubtful": 0}
    found |= {"n_waiting": len(everything), "n_unfit": len(everything) - len(waiting)}
    if not waiting:
        return found
    # Rows that were marked to go on rejecting take part, to show which new ones are like them.
    marked = queue.taken([change.id for change in queue.changes() if change.action == "reject"])
    entries = waiting + compatible_entries(marked, served)
    rows, waits = to_bound(entries, served), np.arange(len(entries)) < len(waiting)
    ids, copies = np.array([(entry.id, entry.copies) for entry in entries]).T
    decision = model.decide(rows)
    numbers = _discover(model, rows, decision, np.minimum(copies, _MAX_COPIES), queue.accepted_meanwhile())
    for group in model.describe_groups(rows, np.where(waits, numbers, UNCLUSTERED), decision=decision):
        members = np.flatnonzero(waits & (numbers == group.number)).tolist()
        in_order = list(dict.fromkeys([*group.typical_rows, *members]))
        is_marked = np.count_nonzero(~waits & (numbers == group.number)) >= SMALLEST_CLUSTER
        words = _words(model, rows, members)
        found["groups"].append(
            _described(group) | {"ids": ids[in_order].tolist(), "words": words, "is_marked": bool(is_marked)}
        )
    found["groups"].sort(key=lambda group: (group["is_marked"], -len(group["ids"])))
    loners = np.flatnonzero(waits & (numbers == UNCLUSTERED) & is_unknown(decision))
    return found | {
        "loners": ids[loners[np.argsort(decision.score[loners], kind="stable")]].tolist(),
        "n_recognised": int(np.count_nonzero(waits & decision.accepted)),
        "n_doubtful": int(np.count_nonzero(waits & decision.doubtful)),
    }


def show_rows(served: ServedModel, entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Describe each row: its cells as text, its unusual columns, and a similar learned text or photo."""
    if not entries:
        return []
    model, schema, rows = cast(RejectingModel, served.model), served.columns.schema, to_bound(entries, served)
    decision = model.decide(rows)
    shown: list[dict[str, Any]] = [
        {
            "id": entry.id,
            "source": entry.source,
            "copies": entry.copies,
            "nearest": nearest,
            "p_value": p_value,
            "cells": [
                entry.thumbnails.get(name) if kind == IMAGE else _text(entry.cells[name], kind)
                for name, kind in schema.fields.items()
            ],
            "odd": [],
            "example": None,
        }
        for entry, nearest, p_value in zip(entries, decision.nearest.tolist(), decision.p_value, strict=True)
    ]
    if schema.plain:
        for row, explanation in zip(shown, model.explain(rows, decision=decision), strict=True):
            odd = [reason for reason in explanation.main_reasons if isinstance(reason, Reason)]
            row["odd"] = [{"column": reason.column, "usual": _usual(reason)} for reason in odd]
    if schema.vectorizers and why_unchangeable(model) is None:
        _add_examples(model, rows, shown)
    return shown


def why_unchangeable(model: RejectingModel) -> str | None:
    """The reason why the model can't learn, or None if it can."""
    try:
        require_state(model, "learn")
    except ValueError as error:
        return str(error)
    return None


def _text(cell: Any, kind: str) -> str | None:
    if kind not in (NUMBER, TIME) or cell is None:
        return cast(str | None, cell)
    return None if math.isnan(cell) else show_values(to_value(cell, kind, {}))[0]


def _usual(reason: Reason) -> str:
    """The end of the reason's sentence, without the column and the value, which the page shows anyway."""
    sentence = str(reason)
    return sentence[sentence.rindex(f"usually {reason.usual}") :]


def _add_examples(model: RejectingModel, rows: Bound, shown: list[dict[str, Any]]) -> None:
    name = next(iter(rows.schema.vectorizers))
    similar = model.similar(rows, _NEIGHBOURS)
    for row, labels, neighbours in zip(shown, similar.classes.tolist(), similar.rows, strict=True):
        alike = (
            cells[name] for label, cells in zip(labels, neighbours, strict=True) if label == row["nearest"]
        )
        if example := next(filter(None, alike), None):
            with suppress(ValueError):  # A training photo may have moved since.
                row["example"] = thumbnail_url(example) if rows.schema.fields[name] == IMAGE else example


def _discover(
    model: RejectingModel, rows: Bound, decision: Decision, copies: np.ndarray, accepted: dict[str, float]
) -> np.ndarray:
    """Run `discover` as if on the whole stream, and return the group of each row.

    It needs the accepted rows to know how many false rejections to expect, but reads only their classes and
    p-values. Those rows aren't kept, so placeholders are added, with uniform p-values as known rows have.
    """
    counts = np.array([accepted.get(str(label), 0.0) for label in model.classes_.tolist()])
    counts = np.round(counts * min(1, _MAX_ACCEPTED / max(counts.sum(), 1))).astype(np.int64)
    real = np.repeat(np.arange(len(copies)), copies)
    positions = np.append(real, np.full(counts.sum(), real[-1]))
    stream, least = decision.where(positions), decision.p_value[is_unknown(decision)].max(initial=0)
    stream.accepted[len(real) :] = True
    stream.nearest[len(real) :] = np.repeat(model.classes_, counts)
    stream.p_value[len(real) :] = np.concatenate([np.linspace(1, least, n, endpoint=False) for n in counts])
    numbers = model.discover(Bound(rows.schema, ChosenRows(rows.rows, positions)), decision=stream)
    return numbers[np.cumsum(copies) - 1]


def _described(group: Group) -> dict[str, Any]:
    contrasts = [each for each in group.contrasts if isinstance(each, Contrast)]
    return {
        "nearest": group.nearest,
        "contrasts": [{name: str(value) for name, value in each._asdict().items()} for each in contrasts],
    }


def _words(model: RejectingModel, rows: Bound, members: list[int]) -> list[str]:
    """The words that distinguish a group of texts.

    Learned texts are compared too: the queue may hold only this group, and "the" would then rank first.
    """
    name = next((name for name, kind in rows.schema.fields.items() if kind == TEXT), None)
    if name is None:
        return []
    texts, inside = rows.rows.items()[name], set(members)
    others = [text for position, text in enumerate(texts) if position not in inside]
    if why_unchangeable(model) is None:
        some = Bound(rows.schema, ChosenRows(rows.rows, np.array(members[:_MAX_COMPARED])))
        others += {cells[name] for near in model.similar(some, _MAX_COMPARED).rows for cells in near}
    return distinctive_words([texts[position] for position in members], others)
