"""Putting the rows of a file or folder up for review."""

import hashlib
from functools import partial

import pandas as pd

from twisard.io.frames import ModelColumns
from twisard.io.tables import Table
from twisard.server.model_file import Judged, Served
from twisard.server.requests import Row
from twisard.server.review.queue import Queue
from twisard.server.traffic import Traffic
from twisard.table.cells import CellError
from twisard.table.schema import Bound


def queue_table(table: Table, served: Served, traffic: Traffic, queue: Queue) -> None:
    """Answer every row, as if it had been sent. A table that is given again adds only what is missing."""
    model, schema = served.model, served.columns.schema
    columns = ModelColumns(table, model)
    for chunk in table.chunks():
        frame = columns.frame(chunk)
        try:
            bound = Bound(schema, schema.bind(frame, model.n_jobs or 1))
        except CellError as error:
            raise chunk.explain(error) from None
        is_repeat = queue.has_met(hashlib.sha256(bound.rows.block(0, len(frame)).tobytes()).digest())
        row = partial(_row, frame[list(schema.columns)])
        traffic.note(Judged(served, bound, model.decide(bound), row, chunk.where, is_repeat))
        traffic.flush()
        if traffic.n_failures:
            raise ValueError("the rows could not be queued")


def _row(frame: pd.DataFrame, position: int) -> Row:
    return [
        None if pd.isna(cell) else cell.timestamp() if isinstance(cell, pd.Timestamp) else cell
        for cell in frame.iloc[position].tolist()
    ]
