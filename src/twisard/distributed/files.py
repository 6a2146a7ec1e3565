"""Fit and predict on a folder, with a task for each file. Workers must see it under the same path."""

import pickle
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import dask
from sklearn.base import clone

from twisard.distributed.tasks import check_mergeable, finish_fit, merge_counts, merge_samplers, ship
from twisard.io.frames import ModelColumns, Roles, TrainingColumns
from twisard.io.sample import Sampler
from twisard.io.tables import Table
from twisard.streaming.fitting import count_chunks, fit_encoding
from twisard.streaming.predicting import Answered, answer, answer_chunks, write_answers


def fit_table(model: Any, table: Table, roles: Roles, *, client: Any = None) -> int:
    """`twisard.streaming.fit_table` on a cluster. Returns the number of rows."""
    check_mergeable(model)
    columns, parts = TrainingColumns(table.portable(), roles), range(len(table.paths))
    sample, job = dask.delayed(_sample, pure=False), _pack(columns)
    sampler = merge_samplers([sample(job, index) for index in parts], client)

    encoded = clone(model).set_params(keep=columns.keep, categorical=columns.categorical)
    fields = fit_encoding(encoded, columns, sampler)
    count, job, blank = dask.delayed(_count, pure=False), _pack((columns, fields)), ship(encoded)
    finish_fit(model, merge_counts([count(blank, job, index) for index in parts], client), sampler.n_rows)
    model.metadata_ = {**model.metadata_, **columns.metadata()}
    return int(sampler.n_rows)


def predict_table(model: Any, table: Table, output: str | Path | None, *, client: Any) -> Counter[str]:
    """`twisard.streaming.predict_table` on a cluster. This process writes the answers, in the rows' order."""
    columns = ModelColumns(table.portable(), model)
    # The first rows settle the decimal marks and calibrate the model, once for all workers.
    for chunk in islice(columns.table.chunks(), 1):
        answer(model, columns.frame(chunk)[:1])
    shipped, job = client.compute([ship(model), _pack(columns)])

    def answered() -> Iterator[Answered]:
        # Only a few files are under way at once, so that answers do not pile up ahead of the writer.
        waiting, running, n_rows = iter(range(len(table.paths))), deque[Any](), 0
        for n_done in range(1, len(table.paths) + 1):
            room = max(sum(client.nthreads().values()) + 2 - len(running), 0)
            running.extend(
                client.submit(_answer, shipped, job, at, pure=False) for at in islice(waiting, room)
            )
            for rows in running.popleft().result():
                n_rows += len(rows.cells)
                yield rows
            if table.on_progress is not None:
                table.on_progress(n_rows, n_done / len(table.paths))

    return write_answers(model, columns, answered(), output)


def _pack(job: Any) -> Any:
    """Readers remember what they have seen, so each task unpickles a copy of its own."""
    return dask.delayed(bytes, pure=False)(pickle.dumps(job))


def _sample(job: bytes, index: int) -> Sampler:
    columns = pickle.loads(job)
    sampler = Sampler(columns)
    for chunk in columns.table.chunks_of_part(index):
        sampler.add(chunk)
    return sampler


def _count(blank: Any, job: bytes, index: int) -> Any:
    (columns, fields), model = pickle.loads(job), blank.blank()
    count_chunks(model, columns, fields, columns.table.chunks_of_part(index))
    return model


def _answer(model: Any, job: bytes, index: int) -> list[Answered]:
    columns = pickle.loads(job)
    return list(answer_chunks(model, columns, columns.table.chunks_of_part(index)))
