"""Writing a table with a model's answers and its alarms.

This is apart from `predicting` because it imports scikit-learn, which plain prediction must not.
"""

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
from twisard.streaming.predicting import Answered, Tally, answer_chunks, confidence_fields, write_answers


class Alarms(NamedTuple):
    """What `alarm_table` found."""

    tally: Tally
    n_alarms: int
    share: UnknownShare
    fewest: int
    """The smallest number of alarms that could be raised, however unfamiliar the rows were."""


def alarm_table(model: DefaultModel, table: Table, output: str | Path | None, rate: float) -> Alarms:
    """Write what `predict_table` does, and an ``alarm`` column right after ``p_value``.

    Each alarm depends on all the rows, so the table is read twice.
    """
    rate = check_discovery_rate(rate)
    fitted, columns = fitted_model(model), ModelColumns(table, model)
    known, parts, counts = known_scores(fitted), [], []
    for chunk in table.chunks():  # The rows of a log are judged, and picked, a window at a time.
        rows, found = fitted.rows_and_scores(columns.frame(chunk))
        parts.append(found.score)
        counts.append(np.diff(rows.positions_given(), append=len(chunk)))
    if not parts:
        raise table.no_rows()
    scores = np.concatenate(parts)
    alarms = pick_alarms(known, scores, rate).repeat(np.concatenate(counts))

    def with_alarms() -> Iterator[Answered]:
        stop, n_after = 0, len(confidence_fields(model))
        for answered in answer_chunks(model, columns, table.chunks()):
            start, stop = stop, stop + len(answered.cells)
            if stop <= len(alarms):
                cells = add_columns(answered.cells, {"alarm": alarms[start:stop]})
                *order, alarm = range(cells.num_columns)
                order.insert(alarm - n_after, alarm)
                yield answered._replace(cells=cells.select(order))
        if stop != len(alarms):
            raise ValueError(f"{table.name} changed while it was read: {len(alarms):,} rows became {stop:,}")

    tally = write_answers(model, columns, with_alarms(), output)
    fewest = int(np.ceil(len(scores) * known.reference.shares[0] / rate))
    return Alarms(tally, int(alarms.sum()), estimate_share(known, scores), fewest)
