"""Fit, update and apply models on files, a chunk at a time, so that a table need not fit in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from twisard.io.frames import Field, Labelled, ModelColumns, Roles, TrainingColumns
from twisard.io.labels import Labels, read_texts
from twisard.io.named_groups import GROUP_COLUMN, NAME_COLUMN, NamedGroups, find_named_groups
from twisard.io.parts import Chunk, join_chunks
from twisard.io.sample import Sampler
from twisard.io.tables import Table
from twisard.io.writers import add_columns, write_table

IN_MEMORY_CELLS = 2**24
"""A table of up to this many cells is fitted in one piece."""
BATCH_CELLS = 2**22

KNOWN, UNKNOWN = "known", "unknown"


@dataclass
class Update:
    """What `learn_table` or `forget_table` did."""

    n_rows: int = 0
    n_skipped: int = 0
    class_counts: Counter[Any] = field(default_factory=Counter)
    names_column: str | None = None
    """The column that the names came from, if the table was one that `discover` wrote."""


class Answered(NamedTuple):
    """Rows as `twisard predict` writes them."""

    cells: pa.Table
    n_unknown: int


def fit_table(model: Any, table: Table, roles: Roles) -> int:
    """Fit ``model`` on a table of any size, and return the number of rows.

    A large table is read twice: once for a sample of the whole, which fixes the encoding whatever the order
    of the rows, and once to count every row.
    """
    columns = TrainingColumns(table, roles)
    model.set_params(keep=columns.keep, categorical=columns.categorical)
    chunks, held, n_rows = table.chunks(), [], 0
    for chunk in chunks:
        held.append(chunk)
        n_rows += len(chunk)
        if n_rows * len(table.names) > IN_MEMORY_CELLS and hasattr(model, "fit_encoding"):
            sampler = Sampler(columns)
            for rows in chain(_drain(held), chunks):
                sampler.add(rows)
            n_rows, fields = sampler.n_rows, fit_encoding(model, columns, sampler)
            pa.default_memory_pool().release_unused()  # or Arrow keeps the room that the held chunks took
            count_chunks(model, columns, fields, table.chunks())
            calibrate(model)
            break
    else:
        if not held:
            raise table.no_rows()
        call_with(model.fit, columns.parse(join_chunks(list(_drain(held)))))
    model.metadata_ = {**getattr(model, "metadata_", {}), **columns.metadata()}
    return n_rows


def fit_encoding(model: Any, columns: TrainingColumns, sampler: Sampler) -> list[Field]:
    """Fix the model's encoding from a sample of a table, and return the columns that it uses."""
    if not sampler.n_rows:
        raise columns.table.no_rows()
    sample = sampler.sample(columns.table)
    fields = columns.infer_fields(sample)
    X, y, groups = columns.parse(sample, fields)
    wanted = {*(columns.keep or ()), *(columns.categorical or ())}
    for name in {columns.table.names[position] for position in sampler.row_counts()} - wanted:
        X[name] = np.arange(len(X))  # sampling left gaps in these row numbers, which would hide what they are
    model.fit_encoding(X, y, n_rows=sampler.n_rows, groups=groups)
    return [field for field in fields if field.name not in model.schema_.left_out]


def count_chunks(model: Any, columns: TrainingColumns, fields: list[Field], chunks: Iterable[Chunk]) -> None:
    """Learn rows of the table whose sample gave the model its encoding and these ``fields``."""
    for batch in _batches(chunks):
        call_with(model.partial_fit, columns.parse(batch, fields))


def calibrate(model: Any) -> None:
    """End a fit that was made in pieces: calibrate now, and refuse what ``fit`` would have refused."""
    summary = model.summary()
    if summary.get("calibrated_on") == "groups" and not summary["calibration_rows"]:
        raise ValueError("to calibrate on held-out groups, some class must have rows in at least 2 groups")


def learn_table(model: Any, table: Table, roles: Roles) -> Update:
    """Add the rows of a labelled table, or the named groups of a table that `discover` wrote."""
    return _update(model, model.partial_fit, table, roles)


def forget_table(model: Any, table: Table, roles: Roles) -> Update:
    """Remove rows that were learned. After an error the chunks before it stay forgotten: do not save."""
    return _update(model, model.forget, table, roles)


def predict_table(model: Any, table: Table, output: str | Path | None) -> Counter[str]:
    """Write the table's columns and the model's answers. Returns how many rows were known and unknown."""
    columns = ModelColumns(table, model)
    return write_answers(model, columns, answer_chunks(model, columns, table.chunks()), output)


def answer_chunks(model: Any, columns: ModelColumns, chunks: Iterable[Chunk]) -> Iterator[Answered]:
    """Each chunk with the model's answers beside it."""
    for chunk in chunks:
        answers, n_unknown = answer(model, columns.frame(chunk))
        yield Answered(add_columns(columns.passed_through(chunk), answers), n_unknown)


def write_answers(
    model: Any, columns: ModelColumns, chunks: Iterable[Answered], output: str | Path | None
) -> Counter[str]:
    """Write answered chunks, or just the header if there are none, and tally the known and unknown rows."""
    table, tally = columns.table, Counter[str]()

    def answered() -> Iterator[pa.Table]:
        for cells, n_unknown in chunks:
            tally.update({KNOWN: len(cells) - n_unknown, UNKNOWN: n_unknown})
            yield cells
        if not tally:
            nothing = pa.array([], pa.large_string())
            header = pa.table([nothing] * len(table.names), names=table.names)
            yield add_columns(header, dict.fromkeys(_answer_names(model), nothing))

    write_table(output, answered(), columns.number_positions)
    return tally


def answer(model: Any, X: pd.DataFrame) -> tuple[dict[str, Any], int]:
    """The columns that `twisard predict` adds for these rows, and how many rows are of no known class."""
    values: list[Any]
    if not is_classifier(model):
        p_values = model.p_values(X)
        rejected = p_values <= model.false_reject_rate
        values = [pa.array([KNOWN, UNKNOWN]).take(rejected.astype(np.int8)), p_values]
    elif hasattr(model, "recognize"):
        labels, nearest, evidence = model.recognize(X)
        rejected = ~pd.Index(labels).isin(model.classes_)
        values = [_label_column(labels), _label_column(nearest), *evidence.reshape(len(X), -1).T]
    else:
        rejected, values = np.zeros(len(X), dtype=bool), [_label_column(model.predict(X))]
    return dict(zip(_answer_names(model), values, strict=True)), int(rejected.sum())


def is_classifier(model: Any) -> bool:
    """Whether the model takes labels, unlike a novelty detector."""
    return model.__sklearn_tags__().estimator_type == "classifier"


def _answer_names(model: Any) -> list[str]:
    if not is_classifier(model):
        return ["prediction", "p_value"]
    if hasattr(model, "n_directions_"):
        codes = [f"code_{index + 1}" for index in range(model.n_directions_)]
        return ["prediction", "nearest", *(codes if len(codes) > 1 else ["code"])]
    return ["prediction", "nearest", "p_value"] if hasattr(model, "recognize") else ["prediction"]


def _label_column(labels: np.ndarray) -> pa.Array:
    if labels.dtype.kind not in "OU":
        return pa.array(labels)
    indices, distinct = pd.factorize(labels)
    return pa.array([str(label) for label in distinct], pa.large_string()).take(
        pa.array(indices, mask=indices < 0)
    )


def _update(model: Any, method: Callable[..., Any], table: Table, roles: Roles) -> Update:
    aside = [] if roles.label is None else [table.position(roles.label)]
    if table.names[-2:] == (GROUP_COLUMN, NAME_COLUMN):
        aside += [len(table.names) - 2, len(table.names) - 1]
    columns, labelled = ModelColumns(table, model, aside), is_classifier(model)
    labels = Labels(exact=roles.exact_labels)
    if labelled:
        labels = Labels(model.classes_, getattr(model, "unknown_label_", UNKNOWN), roles.exact_labels)
    elif roles.label is not None:
        raise ValueError("the model is a novelty detector, which has no classes: leave out --label")
    label, group = columns.role("label", roles.label), columns.role("group", roles.group)
    added = find_named_groups(columns, label)
    named = None
    if added is not None and (roles.label is None or label in added):
        named = NamedGroups(table, added, labels)
        group = None if group in added and roles.group is None else group
    elif labelled and label is None:
        usual = columns.trained_role("label")
        lacks = f"has no column {usual!r}" if usual else "needs a column of classes"
        raise ValueError(f"{table.name} {lacks}; name the column of classes with --label")
    elif label in {field.position for field in columns.fields}:
        raise ValueError(
            f"{table.names[label or 0]!r} is one of the model's inputs, so it cannot be the label"
        )
    if group is None and named is None and (usual := columns.trained_role("group")):
        raise ValueError(f"{table.name} has no column {usual!r}; name the column of groups with --group")

    update = Update(names_column=table.names[added[1]] if named and added else None)
    for chunk in _batches(table.chunks()):
        y = None
        if named is not None:
            rows, y = named.read(chunk)
            update.n_skipped += len(chunk) - len(rows)
            chunk = chunk.take(rows.tolist())
        elif label is not None:
            y = labels.read(chunk, label)
        if len(chunk):
            groups = None if group is None else read_texts(chunk, group, "group")
            call_with(method, Labelled(columns.frame(chunk), y if labelled else None, groups))
            update.n_rows += len(chunk)
            update.class_counts.update(y.tolist() if labelled and y is not None else ())
    if not update.n_rows and update.n_skipped:
        raise ValueError(
            f"{table.name}: no group has a name yet; type one in the column {update.names_column!r}, "
            "on any row of the group"
        )
    if not update.n_rows:
        raise table.no_rows()
    return update


def call_with(method: Callable[..., Any], rows: Labelled) -> None:
    """Call ``fit`` or one of its kin with the labels and groups that these rows have."""
    arguments = [rows.X] if rows.y is None else [rows.X, rows.y]
    method(*arguments, **({} if rows.groups is None else {"groups": rows.groups}))


def _drain(chunks: list[Chunk]) -> Iterator[Chunk]:
    """Hand over the chunks and let go of each."""
    while chunks:
        yield chunks.pop(0)


def _batches(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Chunks joined into larger ones, over which an update's fixed cost is spread."""
    held: list[Chunk] = []
    for chunk in chunks:
        held.append(chunk)
        if sum(map(len, held)) * chunk.cells.num_columns >= BATCH_CELLS:
            yield join_chunks(list(_drain(held)))
    if held:
        yield join_chunks(held)
