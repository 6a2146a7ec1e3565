"""Waiting rows as the page shows them, each beside its nearest known class."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

from twisard.estimators.types import RejectingModel
from twisard.explanation.results import Reason
from twisard.explanation.usual import show_values, to_value
from twisard.server.model_file import Served
from twisard.server.review.entries import Entry, thumbnail, to_bound
from twisard.table.kinds import NUMBER, TIME
from twisard.table.media import IMAGE
from twisard.table.schema import Bound

_NEIGHBOURS = 25
"""Learned rows that are searched for an example of the nearest class."""


def show_rows(served: Served, entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Each row's cells as text, its odd columns with their usual values, and a known row that is like it."""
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
    """Why the model can't learn, if it can't."""
    try:
        model.require_state("learn")
    except ValueError as error:
        return str(error)
    return None


def _text(cell: Any, kind: str) -> str | None:
    if kind not in (NUMBER, TIME) or cell is None:
        return cast(str | None, cell)
    return None if math.isnan(cell) else show_values(to_value(cell, kind, {}))[0]


def _usual(reason: Reason) -> str:
    """The library's sentence, less the column and value that the table shows anyway."""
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
                row["example"] = thumbnail(example) if rows.schema.fields[name] == IMAGE else example
