"""Fit and predict on a folder, with a task for each file. Workers must see it under the same path."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import dask

from twisard.distributed.tasks import broadcast, merge_counts, merge_samplers, mergeable
from twisard.estimators.base import Model, empty_decision
from twisard.estimators.ram_model import RamModel
from twisard.io.frames import Field, ModelColumns, Roles, TrainingColumns
from twisard.io.sample import Sampler
from twisard.io.tables import Table
from twisard.parameters import naming_options, on_command_line
from twisard.streaming.fitting import count_chunks, fit_sampled, fitting
from twisard.streaming.predicting import Answered, Tally, answer_chunks, write_answers


def fit_table(model: Model, table: Table, roles: Roles, *, client: Any = None) -> int:
    """Fit a model on a folder of files, as `twisard.streaming.fit_table` does, with a task for each file.

    Parameters
    ----------
    model : OpenSetClassifier, NoveltyDetector, TWiSARD or WiSARD
        The model to fit, in place.
    table : twisard.io.tables.Table
        The training rows. Workers must see the files under the same paths.
    roles : twisard.io.frames.Roles
        Which column holds the labels, and how to treat the others.
    client : dask.distributed.Client, optional
        The cluster to use. By default it is the current client or, without one, Dask's threads.

    Returns
    -------
    int
        The number of rows in the table.
    """
    model, columns = mergeable(model), TrainingColumns(table.portable(), roles)
    run, parts = dask.delayed(_run, pure=False), range(len(table.paths))

    def count(fields: list[Field], blank: RamModel) -> RamModel:
        job, shipped = _pack(_count, columns, fields), broadcast(blank)
        return merge_counts([run(job, index, shipped) for index in parts], client)

    with fitting(model, columns):
        job = _pack(_sample, columns)
        return fit_sampled(
            model, columns, merge_samplers([run(job, index) for index in parts], client), count
        )


def predict_table(model: Model, table: Table, output: str | Path | None, *, client: Any) -> Tally:
    """Answer a folder of files, as `twisard.streaming.predict_table` does, with a task for each file.

    Parameters
    ----------
    model : fitted estimator
        The model that answers.
    table : twisard.io.tables.Table
        The rows to answer. Workers must see the files under the same paths.
    output : str, path or None
        The file that this process writes, in the order of the rows. None writes CSV to standard output.
    client : dask.distributed.Client
        The cluster to use.

    Returns
    -------
    collections.Counter
        How many rows were "known", how many "unknown", and how many "doubtful" because of a
        ``max_error_rate``. Each row is counted once.
    """
    columns = ModelColumns(table.portable(), model)
    # Parsing the first rows here fixes the decimal marks for all workers.
    for chunk in islice(columns.table.chunks(), 1):
        columns.frame(chunk)
    empty_decision(model)  # This calibrates the model once, so that the workers need not.
    shipped, job = client.compute([broadcast(model), _pack(_answer, columns)])

    def answered() -> Iterator[Answered]:
        # Only a few files are under way at once, so that answers do not pile up ahead of the writer.
        waiting, running, n_rows = iter(range(len(table.paths))), deque[Any](), 0
        for n_done in range(1, len(table.paths) + 1):
            room = max(sum(client.nthreads().values()) + 2 - len(running), 0)
            running.extend(client.submit(_run, job, at, shipped, pure=False) for at in islice(waiting, room))
            for rows in running.popleft().result():
                n_rows += len(rows.cells)
                yield rows
            if table.on_progress is not None:
                table.on_progress(n_rows, n_done / len(table.paths))

    return write_answers(model, columns, answered(), output)


def _pack(task: Callable[..., Any], *arguments: object) -> Any:
    """Pickle a task and its arguments. Table readers keep state, so each task unpickles a copy of its own."""
    return dask.delayed(bytes, pure=False)(pickle.dumps((on_command_line.get(), task, arguments)))


def _run(job: bytes, index: int, *model: Model) -> Any:
    for_command_line, task, arguments = pickle.loads(job)
    with naming_options(for_command_line):
        return task(*arguments, index, *model)


def _sample(columns: TrainingColumns, index: int) -> Sampler:
    sampler = Sampler(columns)
    for chunk in columns.table.chunks_of_part(index):
        sampler.add(chunk)
    return sampler


def _count(columns: TrainingColumns, fields: list[Field], index: int, blank: RamModel) -> RamModel:
    return count_chunks(columns, columns.table.chunks_of_part(index), fields, blank)


def _answer(columns: ModelColumns, index: int, model: Model) -> list[Answered]:
    return list(answer_chunks(model, columns, columns.table.chunks_of_part(index)))
