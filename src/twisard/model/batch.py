"""Turning the rows that a user gives into a batch that can be learned."""

import warnings
from typing import NamedTuple

import numpy as np

from twisard.embedding.flaws import MULTILINGUAL
from twisard.model.class_index import keep_present
from twisard.model.kept_rows import KeptRows
from twisard.native.threads import spans
from twisard.parameters import option_name
from twisard.signals.overlaps import overlap_groups
from twisard.table.labels import ClosedLabels, OpenLabels, hash_groups
from twisard.table.media import SIGNAL
from twisard.table.rows import BLOCK_CELLS, ChosenRows, Labelled, Rows
from twisard.table.sampling import fingerprints
from twisard.table.schema import Schema


class Batch(NamedTuple):
    """Labelled rows, checked and ready to be counted."""

    rows: Rows
    schema: Schema
    classes: np.ndarray
    class_numbers: np.ndarray
    """(rows,), int64: each row's index in ``classes``, or ``len(classes)`` if it is non-targeted."""
    groups: np.ndarray | None
    """(rows,), uint64: the hash of each row's group."""
    n_skipped: int = 0
    """The number of rows that were given with these, but were skipped as empty or unreadable."""


def to_batch(schema: Schema, bound: Rows, rows: Labelled, labels: ClosedLabels | OpenLabels) -> Batch:
    """Join ``bound`` to the labels and groups of ``rows``, skipping rows that have nothing to learn from."""
    bound, (classes, numbers) = bound.to_learn(), labels.number(rows.y, len(bound))
    groups = hash_groups(rows.groups, len(bound))
    if not schema.widths or len(usable := learnable(schema, bound)) == len(bound):
        return Batch(bound, schema, classes, numbers, groups)
    return Batch(
        ChosenRows(bound, usable),
        schema,
        *keep_present(classes, numbers[usable]),
        None if groups is None else groups[usable],
        len(bound) - len(usable),
    )


def with_overlap_groups(batch: Batch, kept: KeptRows | None = None) -> Batch:
    """A batch of signals that came without groups, in the groups of any windows that overlap.

    For a model that has groups already, ``kept`` is its sample, and a row that is there has the group it had.
    """
    schema, numbers = batch.schema, batch.class_numbers
    names = [name for name, kind in schema.fields.items() if kind == SIGNAL]
    if batch.groups is not None or not names:
        return batch
    firsts = overlap_groups(batch.rows.items().get(names[0], ()), numbers)
    if kept is None and (firsts is None or len(np.unique(firsts)) == len(np.unique(numbers))):
        return batch
    pieces = spans(len(batch.rows), max(BLOCK_CELLS // len(schema.sources), 1))
    hashes = np.concatenate([fingerprints(batch.rows.block(*span)) for span in pieces])
    groups = (hashes if firsts is None else hashes[firsts]).astype(np.uint64)
    if kept is not None and (is_kept := np.isin(hashes, kept.hashes)).any():
        groups[is_kept] = kept.groups[kept.hashes.searchsorted(hashes[is_kept])]
    return batch._replace(groups=groups)


def learnable(schema: Schema, rows: Rows) -> np.ndarray:
    """The positions of the rows that are not empty, and have no text that the embedder cannot read.

    The other rows resemble no row. A few of them among the calibration rows would lower the threshold until
    everything is accepted.
    """
    empty, unreadable = empty_or_unreadable(schema, rows)
    if unreadable.sum() > (~empty).sum() / 2:
        raise ValueError(
            f"{unreadable.sum():,} of the {len(rows):,} texts are in a language or symbols that the embedder "
            f"cannot read. For other languages, fit with {option_name('embedder')} {MULTILINGUAL}"
        )
    if empty.all():
        raise ValueError("every row is empty, so there is nothing to learn")
    if n_skipped := np.count_nonzero(empty | unreadable):
        rows_were = "1 row was" if n_skipped == 1 else f"{n_skipped:,} rows were"
        warnings.warn(f"{rows_were} passed over, as empty or unreadable.", stacklevel=2)
    return np.flatnonzero(~(empty | unreadable))


def empty_or_unreadable(schema: Schema, rows: Rows) -> np.ndarray:
    """Whether each row is empty, and whether it has unreadable text, as an array of shape (2, rows).

    A table that is not read as vectors may learn an empty row, so none of its rows is marked.
    """
    empty, unreadable = flaws = np.zeros((2, len(rows)), bool)
    for start, stop in spans(len(rows) * bool(schema.widths), max(BLOCK_CELLS // len(schema.sources), 1)):
        block = rows.block(start, stop)
        empty[start:stop] = np.isnan(block).all(axis=1)
        for name, vectorizer in schema.vectorizers.items():
            unreadable[start:stop] |= vectorizer.unreadable(block[:, schema.span(name)])
    return flaws
