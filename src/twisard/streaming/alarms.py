"""Write a table with a model's answers, and the alarms among them."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from twisard.estimators.default import DefaultModel
from twisard.estimators.ram_model import fitted_model
from twisard.io.frames import ModelColumns
from twisard.io.tables import Table
from twisard.io.writers import add_columns
from twisard.model.alarms import UnknownShare, check_discovery_rate, estimate_share, known_scores, pick_alarms
from twisard.streaming.predicting import Answered, Tally, answer_chunks, write_answers


class Alarms(NamedTuple):
    tally: Tally
    n_alarms: int
    share: UnknownShare
    fewest: int
    """No smaller number of rows could have been alarms, however strange they were."""


def alarm_table(model: DefaultModel, table: Table, output: str | Path | None, rate: float) -> Alarms:
    """`predict_table` with an ``alarm`` column. Each alarm depends on every row, so they are read twice."""
    rate, known, columns = (
        check_discovery_rate(rate),
        known_scores(fitted_model(model)),
        ModelColumns(table, model),
    )
    if not (parts := [model.score_samples(columns.frame(chunk)) for chunk in table.chunks()]):
        raise table.no_rows()
    scores = np.concatenate(parts)
    alarms = pick_alarms(known, scores, rate)

    def with_alarms() -> Iterator[Answered]:
        stop = 0
        for answered in answer_chunks(model, columns, table.chunks()):
            start, stop = stop, stop + len(answered.cells)
            if stop <= len(alarms):
                yield answered._replace(cells=add_columns(answered.cells, {"alarm": alarms[start:stop]}))
        if stop != len(alarms):
            raise ValueError(f"{table.name} changed while it was read: {len(alarms):,} rows became {stop:,}")

    tally = write_answers(model, columns, with_alarms(), output)
    fewest = int(np.ceil(len(scores) * known.reference.shares[0] / rate))
    return Alarms(tally, int(alarms.sum()), estimate_share(known, scores), fewest)
