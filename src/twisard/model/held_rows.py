"""The rows whose values a state holds: those of its sample, the pinned ones, and the recent ones."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from twisard.model.batch import Batch
from twisard.model.class_index import keep_present
from twisard.model.examples import Content, Origin, new_id, with_ids
from twisard.model.kept_rows import KeptRows
from twisard.model.state import ModelState
from twisard.table.kinds import CATEGORY
from twisard.table.rows import ArrayRows, Rows
from twisard.table.schema import Schema


def learned_rows(state: ModelState, keys: np.ndarray | None = None) -> KeptRows:
    """Every counted row whose values the state holds, in the sample or not, with its class and copies.

    Given ``keys``, they are just the rows with those fingerprints.
    """

    def wanted(rows: KeptRows) -> KeptRows:
        return rows if keys is None else rows.select(np.isin(rows.hashes, keys))

    kept = wanted(state.kept_rows)
    if state.n_rows_not_kept <= 0:
        return kept
    # A kept row may have been learned in a second class too, whose cutoff is lower.
    held = kept.select(kept.hashes >= kept.cutoffs.min()).followed_by(wanted(state.rows_beside_sample()))
    held = held.select(np.unique([held.hashes, held.groups.view(np.int64)], axis=1, return_index=True)[1])
    at, ids = state.row_hashes.find(held.hashes, held.groups)
    (at, ids), copies = np.unique([at, ids], axis=1, return_counts=True)
    found = replace(held.select(at), ids=ids, copies=copies)
    return kept.followed_by(found.select(found.hashes >= kept.cutoffs[found.ids]))


def holds_every_row(state: ModelState) -> bool:
    """Whether the state has the values of all the rows that it counts."""
    return bool(learned_rows(state).copies.sum() == state.n_rows)


def distinct_rows(state: ModelState) -> tuple[np.ndarray, np.ndarray]:
    """The sorted fingerprints of all the rows that the state holds, counted or not, and their values."""
    held = state.kept_rows.followed_by(state.rows_beside_sample())
    hashes, firsts = np.unique(held.hashes, return_index=True)
    return hashes, held.rows[firsts]


def labels_of(state: ModelState, junk: Any, keys: np.ndarray | None = None) -> dict[int, Counter[Any]]:
    """For each example, how often it was learned with each label. Rows to reject have the label ``junk``.

    A row that is held without being counted has one label, with a count of 0. Given the fingerprints
    ``keys``, other examples may be left out.
    """
    names, numbers = [*state.class_index.classes.tolist(), junk], state.class_index.number_of_id
    found: dict[int, Counter[Any]] = defaultdict(Counter)
    rows = learned_rows(state, keys)
    for key, number, copies in zip(
        *(each.tolist() for each in (rows.hashes, numbers[rows.ids], rows.copies)), strict=True
    ):
        found[key][names[number]] += copies
    uncounted = {key: junk for key, pin in state.examples.pins.items() if pin.is_marked}
    if (recent := state.fair.recent) is not None:
        pairs = zip(recent.hashes.tolist(), numbers[recent.ids].tolist(), strict=True)
        uncounted = {key: names[number] for key, number in pairs} | uncounted
    return {key: Counter({label: 0}) for key, label in uncounted.items()} | found


def origin_of(state: ModelState, key: int, labels: Counter[Any]) -> Origin:
    """How an example came to the model, given its entry in :func:`labels_of`."""
    return state.examples.origin(key) if labels.total() or key in state.examples.pins else Origin.RECALIBRATE


def find_ids(state: ModelState, ids: Sequence[Any]) -> np.ndarray:
    """The fingerprint of the example with each ID. Raises a ValueError if there is none."""
    by_id = fingerprints_by_id(state, wanted := [str(each).strip().lower() for each in ids])
    if absent := [each for each in wanted if each not in by_id]:
        more = f", nor {len(absent) - 1:,} more of these" * (len(absent) > 1)
        raise ValueError(f"the model has no example with the ID {absent[0]!r}{more}. Nothing was changed")
    return np.array([by_id[each] for each in wanted], np.int64)


def fingerprints_by_id(state: ModelState, ids: Iterable[str]) -> dict[str, int]:
    """The fingerprint of the example with each of these IDs, as far as there is one."""
    held, examples, wanted = state.held_fingerprints(), state.examples, {*ids}
    found = {each.id: key for key, each in examples.contents.items() if each.id in wanted and key in held}
    if others := wanted - found.keys():
        plain = np.fromiter(held - examples.contents.keys(), np.int64)
        found |= {new_id(key): key for key in with_ids(plain, others)}
    return found


def as_batch(state: ModelState, schema: Schema, rows: KeptRows) -> Batch:
    """Held rows, each as often as it was learned, with their labels and groups."""
    index = state.class_index
    classes, numbers = keep_present(index.classes, index.number_of_id[rows.ids])
    return Batch(
        _RepeatedRows(rows.rows, rows.copies, state.names),
        schema,
        classes,
        np.repeat(numbers, rows.copies),
        None if state.by_group is None else np.repeat(rows.groups, rows.copies),
    )


def cells_of(schema: Schema, row: np.ndarray, content: Content, names: Mapping[int, str]) -> dict[str, Any]:
    """A held row's cells: numbers, seconds for times, texts, or None. Any unused columns come last."""
    cells: dict[str, Any] = dict.fromkeys(schema.held)
    for name, value in zip(schema.plain, row[: len(schema.plain)].tolist(), strict=True):
        if value == value:
            cells[name] = names.get(int(value), "?") if schema.fields[name] == CATEGORY else value
    return cells | dict(zip(schema.vectorizers, content.items, strict=False)) | dict(content.cells)


def bind_cells(schema: Schema, cells: Sequence[Mapping[str, Any]], vectors: Any) -> ArrayRows:
    """The inverse of :func:`cells_of`, given the rows' vectors, so that nothing is embedded again."""
    block, names = np.empty((len(cells), len(schema.sources))), {}
    block[:, len(schema.plain) :] = vectors
    if schema.plain:
        kinds = tuple(schema.fields[name] for name in schema.plain)
        left_out = schema.left_out | dict.fromkeys(schema.vectorizers, "")
        plain = replace(schema, columns=schema.plain, kinds=kinds, left_out=left_out, vectorizers={})
        blank = dict.fromkeys(schema.inputs)
        rows = plain.bind([blank | {name: each[name] for name in schema.plain} for each in cells])
        block[:, : len(schema.plain)], names = rows.block(0, len(cells)), rows.category_names()
    return ArrayRows(block, names)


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
