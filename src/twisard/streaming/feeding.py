"""Hand a table's rows to an estimator of any kind, in batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from twisard.io.frames import Labelled
from twisard.io.parts import Chunk, join_chunks

BATCH_CELLS = 2**22

KNOWN, UNKNOWN = "known", "unknown"


def is_classifier(model: Any) -> bool:
    """Whether the model takes labels, unlike a novelty detector."""
    return model.__sklearn_tags__().estimator_type == "classifier"


def call_with(method: Callable[..., Any], rows: Labelled) -> None:
    """Call ``fit`` or one of its kin with the labels and groups that these rows have."""
    arguments = [rows.X] if rows.y is None else [rows.X, rows.y]
    method(*arguments, **({} if rows.groups is None else {"groups": rows.groups}))


def batches(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Chunks joined into larger ones, over which an update's fixed cost is spread."""
    held: list[Chunk] = []
    for chunk in chunks:
        held.append(chunk)
        if sum(map(len, held)) * chunk.cells.num_columns >= BATCH_CELLS:
            yield join_chunks(list(drain(held)))
    if held:
        yield join_chunks(held)


def drain(chunks: list[Chunk]) -> Iterator[Chunk]:
    """Hand over the chunks and let go of each."""
    while chunks:
        yield chunks.pop(0)
