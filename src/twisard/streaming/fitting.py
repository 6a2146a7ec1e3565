"""Fit a new model on a table of any size."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain

import pyarrow as pa

from twisard.estimators.base import RamModel
from twisard.estimators.types import Model
from twisard.io.frames import Field, Roles, TrainingColumns
from twisard.io.parts import Chunk, join_chunks
from twisard.io.sample import Sampler
from twisard.io.tables import Table
from twisard.streaming.feeding import batches, drain, learn, taking_groups
from twisard.table.rows import TableSample

IN_MEMORY_CELLS = 2**24
"""A table of up to this many cells is fitted in one piece."""


def fit_table(model: Model, table: Table, roles: Roles) -> int:
    """Fit ``model`` on a table of any size, and return the number of rows.

    A large table is read twice: once for a sample of the whole, which fixes the encoding whatever the order
    of the rows, and once to count every row.
    """
    columns, chunks, held, n_rows = TrainingColumns(table, roles), table.chunks(), [], 0
    with fitting(model, columns):
        for chunk in chunks:
            held.append(chunk)
            n_rows += len(chunk)
            if n_rows * len(table.names) > IN_MEMORY_CELLS and isinstance(model, RamModel):
                sampler = Sampler(columns)
                for rows in chain(drain(held), chunks):
                    sampler.add(rows)
                return fit_sampled(model, columns, sampler, partial(count_chunks, columns, table.chunks()))
        if not held:
            raise table.no_rows()
        X, y, groups = columns.parse(join_chunks(list(drain(held))))
        if groups is None:
            model.fit(X, y)
        else:
            taking_groups(model).fit(X, y, groups)
        return n_rows


@contextmanager
def fitting(model: Model, columns: TrainingColumns) -> Iterator[None]:
    """Around a fit: give the model the table's roles, and then what it must know to read more tables."""
    if columns.group is not None:
        taking_groups(model)
    before = model.keep, model.categorical
    model.keep, model.categorical = columns.keep, columns.categorical
    try:
        yield
    except BaseException:
        model.keep, model.categorical = before
        raise
    model.metadata_ = columns.metadata()


def fit_sampled(
    model: RamModel,
    columns: TrainingColumns,
    sampler: Sampler,
    count: Callable[[list[Field], RamModel], RamModel],
) -> int:
    """Fit on a table that ``sampler`` has been through. ``count`` learns those fields into a blank model."""
    if not sampler.n_rows:
        raise columns.table.no_rows()
    sample = sampler.sample(columns.table)
    fields = columns.infer_fields(sample)
    row_numbers = [columns.features.index(position) for position in sampler.row_counts()]

    def count_used(blank: RamModel) -> RamModel:
        pa.default_memory_pool().release_unused()  # or Arrow keeps the room that the first reading took
        return count([field for field in fields if field.name not in blank.schema_.left_out], blank)

    model.fit_sample(TableSample(columns.parse(sample, fields), sampler.n_rows, row_numbers), count_used)
    return sampler.n_rows


def count_chunks(
    columns: TrainingColumns, chunks: Iterable[Chunk], fields: list[Field], blank: RamModel
) -> RamModel:
    """A model like ``blank`` that has learned these rows of the table."""
    model = blank.blank()
    for batch in batches(chunks):
        learn(model, columns.parse(batch, fields))
    return model
