"""The rows that a model holds, as a batch from which a new plan can be chosen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from twisard.model.batch import Batch
from twisard.model.class_index import ClassIndex
from twisard.model.held_rows import as_batch, distinct_rows, learned_rows
from twisard.model.state import ModelState
from twisard.table.rows import ArrayRows, Rows
from twisard.table.sampling import fingerprints
from twisard.table.schema import Schema

Convert = Callable[[np.ndarray], np.ndarray]
"""From rows as a state holds them to the same rows under another schema."""

_NEUTRAL_ROWS = 16
"""How many made-up rows a model with no classes gets its plan from. Any few would do."""


def kept_batch(state: ModelState, schema: Schema, convert: Convert | None = None) -> Batch:
    """The held rows in the order in which they came, with their labels and groups."""
    rows = learned_rows(state)
    rows = rows.select(np.argsort(rows.places, kind="stable"))
    return as_batch(state, schema, rows if convert is None else rows.converted(convert))


def neutral_batch(schema: Schema) -> Batch:
    """Made-up rows of one class. A plan for them shows nothing of any real row."""
    rows = np.random.default_rng(0).normal(size=(_NEUTRAL_ROWS, len(schema.sources)))
    rows[:, schema.categorical] = 0
    return Batch(ArrayRows(rows), schema, np.zeros(1, np.int64), np.zeros(len(rows), np.int64), None)


def carry_over(
    state: ModelState, schema: Schema, new: ModelState, new_schema: Schema, convert: Convert | None = None
) -> None:
    """Give a ``new`` state, which has counted the same rows, all else that ``state`` knows of them.

    After ``convert``, the rows are in the columns of ``schema``. Those of ``new_schema`` may be fewer.
    """

    def to_new(cells: np.ndarray) -> np.ndarray:
        cells = cells if convert is None else convert(cells)
        return new_schema.narrow(ArrayRows(cells), schema.sources).block(0, len(cells))

    old, rows = distinct_rows(state)
    hashes = fingerprints(rows := to_new(rows))
    fair = state.fair
    # A row that only a pin held is no part of a uniform sample.
    is_unfair = np.isin(old, fair.unfair) | ~np.isin(old, state.kept_rows.hashes)
    fair = fair._replace(
        unfair=np.unique(hashes[is_unfair]), recent=fair.recent and fair.recent.converted(to_new)
    )
    examples = state.examples.moved(old, hashes, rows)
    examples.add(replace(new.examples, pins={}))
    new.fair, new.examples = fair.relabel(new.class_index.ids_for(state.class_index)), examples
    new.names = new.names | state.names
    new.drop_unheld()


def batch_to_replan(state: ModelState, batch: Batch) -> Batch | None:
    """All the rows of ``state`` and ``batch`` if they outgrow a provisional plan, and otherwise None."""
    if not state.provisional or state.n_rows_not_kept:
        return None
    if state.class_index.size and (state.by_group is None) != (batch.groups is None):
        return None
    counts = np.bincount(batch.class_numbers, minlength=len(batch.classes) + 1)
    index = state.class_index.plus(ClassIndex.in_order(batch.classes, counts))
    growth, has_first_class = state.plan.recipe.replanning_growth, not len(state.class_index.classes)
    if not len(index.classes) or not (
        has_first_class or state.plan.is_outgrown(index.counts.sum(), len(index.classes), growth)
    ):
        return None
    if state.kept_rows.copies.sum() < state.n_rows:  # Bringing the kept rows up to date has dropped some.
        return None
    if not state.n_rows:
        return batch
    kept = kept_batch(state, batch.schema)
    numbers = np.concatenate([index.find(part.classes)[part.class_numbers] for part in (kept, batch)])
    groups = None if kept.groups is None or batch.groups is None else np.append(kept.groups, batch.groups)
    return Batch(
        _JoinedRows(kept.rows, batch.rows), batch.schema, index.classes, numbers, groups, batch.n_skipped
    )


class _JoinedRows(Rows):
    """The rows of one table, followed by those of another."""

    def __init__(self, first: Rows, second: Rows) -> None:
        self._first, self._second, self._edge = first, second, len(first)

    def __len__(self) -> int:
        return self._edge + len(self._second)

    def block(self, start: int, stop: int) -> np.ndarray:
        rest = self._second.block(max(start - self._edge, 0), max(stop - self._edge, 0))
        return np.concatenate([self._first.block(start, stop), rest])

    def category_names(self) -> dict[int, str]:
        return self._first.category_names() | self._second.category_names()

    def items(self) -> Mapping[str, Sequence[Any]]:
        return {name: [None] * self._edge + list(items) for name, items in self._second.items().items()}
