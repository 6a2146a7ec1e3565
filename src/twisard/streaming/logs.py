"""Learning from a log of any size, which a model cuts into windows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import cast

from twisard.estimators.default import DefaultModel
from twisard.estimators.ram_model import fit_in_parts
from twisard.io.frames import TrainingColumns
from twisard.io.parts import Chunk, join_chunks
from twisard.native.threads import count_threads
from twisard.parameters import check_size
from twisard.signals.log import Course, Log, LogReader, check_window, infer_log, is_log
from twisard.signals.windows import Piece
from twisard.table.rows import Labelled, TableSample
from twisard.table.schema import Schema

_HEAD_CELLS = 2**22
"""The columns are chosen from about so many cells. A log that has no more is parsed only once."""


def fit_log(model: DefaultModel, columns: TrainingColumns, most_cells: int, batch_cells: int) -> int | None:
    """Fit a model that has a window, and return the number of windows. None if the table is not a log.

    Windows with more than ``most_cells`` features in all are sampled to choose the encoding, and are then
    learned ``batch_cells`` at a time.
    """
    table, head, is_whole = columns.table, list[Chunk](), True
    for chunk in table.chunks():
        if not (is_whole := sum(map(len, head)) * len(table.names) < _HEAD_CELLS):
            break
        head.append(chunk)
    if not head:
        raise table.no_rows()
    fields = columns.infer_fields(first := join_chunks(head))
    if not is_log(X := columns.parse(first, fields, is_log=True).X):
        return None
    window = cast(int, check_window(model.window))
    schema = infer_log(X, window, model.keep, model.categorical, check_size(model.max_size))
    if columns.group is not None and not (log := cast(Log, schema.log)).across:
        schema = replace(schema, log=replace(log, marks=(*log.marks, table.distinct_names[columns.group])))
    del X

    def parse(chunk: Chunk) -> Labelled:
        return columns.parse(chunk, fields, is_log=True)

    course = course_in(
        schema, (lambda: [first]) if is_whole else table.chunks, parse, columns.label is not None, is_whole
    )
    threads, every = count_threads(model.n_jobs), course.n_windows * len(schema.sources) // most_cells + 1

    def count(blank: DefaultModel) -> DefaultModel:
        for batch in course.batches(threads, batch_cells // len(schema.sources) + 1):
            blank.partial_fit(batch.X, batch.y, groups=batch.groups)  # type: ignore[call-arg]
        return blank

    sample = TableSample(next(course.batches(threads, every=every)), course.n_windows)
    fit_in_parts(model, sample, count if every > 1 else None)
    return course.n_windows


def course_in(
    schema: Schema,
    chunks: Callable[[], Iterable[Chunk]],
    parse: Callable[[Chunk], Labelled],
    is_labelled: bool,
    is_small: bool = False,
) -> Course:
    """The windows to learn from a log's chunks. Unless it ``is_small``, it is read again for each pass."""

    def pieces() -> Iterator[Piece]:
        reader = LogReader(cast(Log, schema.log))
        for chunk in chunks():
            with chunk.naming_lines():
                piece = reader.read(parse(chunk))
            yield piece

    held = list(pieces()) if is_small else None
    return Course(schema, pieces if held is None else lambda: held, is_labelled)
