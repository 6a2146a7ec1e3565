"""The rows that a model has kept, as a batch from which a new plan can be chosen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from twisard.model.batch import Batch
from twisard.model.class_index import ClassIndex, keep_present
from twisard.model.fair_rows import FairRows
from twisard.model.state import ModelState
from twisard.table.rows import ArrayRows, Rows
from twisard.table.schema import Schema


def kept_batch(state: ModelState, schema: Schema) -> Batch:
    """The kept rows in the order in which they came, with their labels and groups."""
    kept, index = state.kept_rows, state.class_index
    kept = kept.select(np.argsort(kept.places, kind="stable"))
    classes, numbers = keep_present(index.classes, index.number_of_id[kept.ids])
    return Batch(
        _RepeatedRows(kept.rows, kept.copies, state.sampled_names()),
        schema,
        classes,
        np.repeat(numbers, kept.copies),
        None if state.by_group is None else np.repeat(kept.groups, kept.copies),
    )


def carried_over(state: ModelState, schema: Schema, new: ModelState, new_schema: Schema) -> FairRows:
    """``state.fair`` for a ``new`` state, which has the same rows in the same or fewer columns."""

    def convert(cells: np.ndarray) -> np.ndarray:
        return new_schema.narrow(ArrayRows(cells), schema.sources).block(0, len(cells))

    fair = state.fair.rebound(state.kept_rows, convert, state.by_group is not None)
    return fair.relabel(new.class_index.ids_for(state.class_index))


def batch_to_replan(state: ModelState, batch: Batch) -> Batch | None:
    """All the rows of ``state`` and ``batch`` if they outgrow a provisional plan, and otherwise None."""
    if not state.provisional or state.n_rows_not_kept or (state.by_group is None) != (batch.groups is None):
        return None
    counts = np.bincount(batch.class_numbers, minlength=len(batch.classes) + 1)
    index = state.class_index.plus(ClassIndex.in_order(batch.classes, counts))
    if not state.plan.is_outgrown(
        index.counts.sum(), len(index.classes), state.plan.recipe.replanning_growth
    ):
        return None
    if state.kept_rows.copies.sum() < state.n_rows:  # Bringing the kept rows up to date has dropped some.
        return None
    kept = kept_batch(state, batch.schema)
    numbers = np.concatenate([index.find(part.classes)[part.class_numbers] for part in (kept, batch)])
    groups = None if kept.groups is None or batch.groups is None else np.append(kept.groups, batch.groups)
    return Batch(
        _JoinedRows(kept.rows, batch.rows), batch.schema, index.classes, numbers, groups, batch.n_skipped
    )


class _RepeatedRows(Rows):
    """Distinct rows, each as often as it was learned."""

    def __init__(self, rows: np.ndarray, copies: np.ndarray, names: dict[int, str]) -> None:
        self._rows, self._ends, self._names = rows, np.cumsum(copies), names

    def __len__(self) -> int:
        return int(self._ends.max(initial=0))

    def block(self, start: int, stop: int) -> np.ndarray:
        return self._rows[self._ends.searchsorted(np.arange(start, min(stop, len(self))), "right")]

    def category_names(self) -> dict[int, str]:
        return self._names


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
