"""Hand a table's rows to an estimator of any kind, in batches."""

from collections.abc import Iterable, Iterator

from twisard.estimators.base import RamModel
from twisard.estimators.types import DefaultModel, Model
from twisard.io.parts import Chunk, join_chunks
from twisard.parameters import spelled
from twisard.table.rows import Labelled

BATCH_CELLS = 2**22


def learn(model: RamModel, rows: Labelled) -> None:
    """``partial_fit``, with the labels and groups that these rows have."""
    if rows.groups is None:
        model.partial_fit(rows.X, rows.y)
    else:
        taking_groups(model).partial_fit(rows.X, rows.y, groups=rows.groups)


def forget(model: RamModel, rows: Labelled) -> None:
    """``forget``, likewise."""
    if rows.groups is None:
        model.forget(rows.X, rows.y)
    else:
        taking_groups(model).forget(rows.X, rows.y, rows.groups)


def taking_groups(model: Model) -> DefaultModel:
    """The model, if it is of a kind that takes groups."""
    if not isinstance(model, DefaultModel):
        raise ValueError(f"{spelled('groups', '--group')} does not apply to a {type(model).__name__}")
    return model


def batches(chunks: Iterable[Chunk], model: Model) -> Iterator[Chunk]:
    """Chunks joined into larger ones, over which an update's fixed cost is spread."""
    held: list[Chunk] = []
    for chunk in chunks:
        held.append(chunk)
        if sum(map(len, held)) * (chunk.cells.num_columns + sum(model.schema_.widths)) >= BATCH_CELLS:
            yield join_chunks(list(drain(held)))
    if held:
        yield join_chunks(held)


def drain(chunks: list[Chunk]) -> Iterator[Chunk]:
    """Hand over the chunks and let go of each."""
    while chunks:
        yield chunks.pop(0)
