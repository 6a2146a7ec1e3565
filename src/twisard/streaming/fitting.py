"""Fitting a new model on a table of any size, and handing a table's rows to an estimator in batches."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import cast

import pyarrow as pa

from twisard.embedding.cache import embedding_once
from twisard.estimators.base import Model
from twisard.estimators.default import DefaultModel
from twisard.estimators.max_size import TooSmallError
from twisard.estimators.novelty import NoveltyDetector
from twisard.estimators.open_set import OpenSetClassifier
from twisard.estimators.ram_model import RamModel, fit_in_parts
from twisard.io.frames import Field, Roles, TrainingColumns
from twisard.io.named_groups import for_first_fit
from twisard.io.parts import Chunk, join_chunks
from twisard.io.sample import Sampler
from twisard.io.spool import Spool
from twisard.io.tables import Table
from twisard.parameters import option_name
from twisard.streaming.logs import fit_log
from twisard.table.rows import Labelled, TableSample

IN_MEMORY_CELLS = 2**24
"""A table of up to this many cells is fitted in one piece."""

BATCH_CELLS = 2**22
"""Chunks are joined into batches of about this many cells."""


def fit_table(model: Model, table: Table, roles: Roles) -> int:
    """Fit a model on a table of any size.

    A large table takes two passes: one for a sample of the whole, which fixes the encoding whatever the order
    of the rows, and one to count every row. In between, a text file's parsed rows wait in a temporary file.

    Parameters
    ----------
    model : estimator
        The model to fit, in place. A LatentClassifier needs the whole table in memory.
    table : twisard.io.tables.Table
        The training rows. Of a table that `twisard discover` wrote, only the named groups are learned.
    roles : twisard.io.frames.Roles
        Which column holds the labels, and how to treat the others.

    Returns
    -------
    int
        The number of rows in the table, or in its named groups. Of a log, it is the number of windows.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import pandas as pd
    >>> from twisard.streaming import predict_table
    >>> model = OpenSetClassifier()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "rows.csv")
    ...     pd.DataFrame({"size": [1.5, 9.5] * 20, "kind": ["small", "large"] * 20}).to_csv(path, index=False)
    ...     fit_table(model, Table(path), Roles(label="kind"))
    ...     predict_table(model, Table(path), Path(folder, "answers.csv")).total()
    40
    40
    """
    table, roles = for_first_fit(table, roles)
    columns, chunks, held, n_rows = TrainingColumns(table, roles), table.chunks(), [], 0
    width = 0
    with fitting(model, columns), embedding_once():
        has_window = isinstance(model, DefaultModel) and model.window is not None
        if has_window and (
            n_windows := fit_log(cast(DefaultModel, model), columns, IN_MEMORY_CELLS, BATCH_CELLS)
        ):
            return n_windows
        for chunk in chunks:
            held.append(chunk)
            n_rows += len(chunk)
            width = width or columns.width(chunk)
            if n_rows * width > IN_MEMORY_CELLS and isinstance(model, RamModel) and not has_window:
                return _fit_in_two_passes(model, columns, chain(drain(held), chunks))
        if not held:
            raise table.no_rows()
        X, y, groups = columns.parse(join_chunks(list(drain(held))))
        if groups is None:
            model.fit(X, y)
        else:
            taking_groups(model).fit(X, y, groups)
        return n_rows


def _fit_in_two_passes(model: RamModel, columns: TrainingColumns, chunks: Iterable[Chunk]) -> int:
    def count(fields: list[Field], blank: RamModel) -> RamModel:
        return count_chunks(columns, spool.chunks(fields), fields, blank)

    sampler = Sampler(columns)
    with closing(Spool(columns)) as spool:
        for chunk in chunks:
            sampler.add(chunk, spool.add(chunk))
        return fit_sampled(model, columns, sampler, count)


@contextmanager
def fitting(model: Model, columns: TrainingColumns) -> Iterator[None]:
    """Wrap a fit on a table.

    The columns' roles are set as the model's parameters, and are restored if the fit fails. After a fit, the
    model gets the metadata that it needs to read more tables.
    """
    if columns.group is not None:
        taking_groups(model)
    roles = {"keep": columns.keep, "categorical": columns.categorical}
    media = {"text": columns.text, "images": columns.images, "signals": columns.signals}
    roles |= {name: given for name, given in media.items() if given}
    if len(roles) > 2 and not isinstance(model, DefaultModel):
        raise ValueError(f"a {type(model).__name__} takes no text, photos or signals: the default model does")
    before = {name: getattr(model, name) for name in roles}
    model.set_params(**roles)
    try:
        yield
    except BaseException as error:
        model.set_params(**before)
        if isinstance(error, TooSmallError):
            error.count_metadata(columns.metadata())
        raise
    model.metadata_ = columns.metadata()


def fit_sampled(
    model: RamModel,
    columns: TrainingColumns,
    sampler: Sampler,
    count: Callable[[list[Field], RamModel], RamModel],
) -> int:
    """Fit on a table that ``sampler`` has read, and return the number of rows.

    The sample fixes the encoding. ``count(fields, blank)`` must then return a model like ``blank`` that has
    learned those fields of every row.
    """
    if not sampler.n_rows:
        raise columns.table.no_rows()
    sample = sampler.sample(columns.table)
    fields = columns.infer_fields(sample)
    row_numbers = [columns.features.index(position) for position in sampler.row_number_columns()]

    def count_used(blank: RamModel) -> RamModel:
        pa.default_memory_pool().release_unused()  # Otherwise Arrow keeps the memory of the first pass.
        return count([field for field in fields if field.name not in blank.schema_.left_out], blank)

    fit_in_parts(model, TableSample(columns.parse(sample, fields), sampler.n_rows, row_numbers), count_used)
    return sampler.n_rows


def count_chunks(
    columns: TrainingColumns, chunks: Iterable[Chunk], fields: list[Field], blank: RamModel
) -> RamModel:
    """Return a new model like ``blank`` that has learned these chunks of the table."""
    model = blank.blank()
    for batch in batches(chunks, model):
        learn(model, columns.parse(batch, fields))
    return model


def learn(model: RamModel, rows: Labelled) -> None:
    """Call ``partial_fit`` with the rows' labels, and with their groups if they have any."""
    if rows.groups is None:
        model.partial_fit(rows.X, rows.y)
    else:
        taking_groups(model).partial_fit(rows.X, rows.y, groups=rows.groups)


def forget(model: RamModel, rows: Labelled) -> None:
    """Call ``forget`` with the rows' labels, and with their groups if they have any."""
    if rows.groups is None:
        model.forget(rows.X, rows.y)
    else:
        taking_groups(model).forget(rows.X, rows.y, rows.groups)


def taking_groups(model: Model) -> OpenSetClassifier | NoveltyDetector:
    """Return the model if it accepts groups, and otherwise raise a ValueError."""
    if not isinstance(model, OpenSetClassifier | NoveltyDetector):
        raise ValueError(f"{option_name('groups', '--group')} does not apply to a {type(model).__name__}")
    return model


def batches(chunks: Iterable[Chunk], model: Model) -> Iterator[Chunk]:
    """Join chunks into larger ones, to spread the fixed cost of an update over more rows."""
    held: list[Chunk] = []
    for chunk in chunks:
        held.append(chunk)
        if sum(map(len, held)) * (chunk.cells.num_columns + sum(model.schema_.widths)) >= BATCH_CELLS:
            yield join_chunks(list(drain(held)))
    if held:
        yield join_chunks(held)


def drain(chunks: list[Chunk]) -> Iterator[Chunk]:
    """Yield the chunks, removing each from the list so that its memory can be freed."""
    while chunks:
        yield chunks.pop(0)
