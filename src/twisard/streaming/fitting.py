"""Fit a new model on a table of any size."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from twisard.io.frames import Field, Roles, TrainingColumns
from twisard.io.parts import Chunk, join_chunks
from twisard.io.sample import Sampler
from twisard.io.tables import Table
from twisard.streaming.feeding import batches, call_with, drain

IN_MEMORY_CELLS = 2**24
"""A table of up to this many cells is fitted in one piece."""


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
            for rows in chain(drain(held), chunks):
                sampler.add(rows)
            n_rows, fields = sampler.n_rows, fit_encoding(model, columns, sampler)
            pa.default_memory_pool().release_unused()  # or Arrow keeps the room that the held chunks took
            count_chunks(model, columns, fields, table.chunks())
            calibrate(model)
            break
    else:
        if not held:
            raise table.no_rows()
        call_with(model.fit, columns.parse(join_chunks(list(drain(held)))))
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
    for batch in batches(chunks):
        call_with(model.partial_fit, columns.parse(batch, fields))


def calibrate(model: Any) -> None:
    """End a fit that was made in pieces: calibrate now, and refuse what ``fit`` would have refused."""
    summary = model.summary()
    if summary.get("calibrated_on") == "groups" and not summary["calibration_rows"]:
        raise ValueError("to calibrate on held-out groups, some class must have rows in at least 2 groups")
