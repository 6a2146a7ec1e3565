"""Write a table with a model's answers beside its rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from twisard.io.frames import ModelColumns
from twisard.io.parts import Chunk
from twisard.io.tables import Table
from twisard.io.writers import add_columns, write_table
from twisard.streaming.feeding import KNOWN, UNKNOWN, is_classifier


class Answered(NamedTuple):
    """Rows as `twisard predict` writes them."""

    cells: pa.Table
    n_unknown: int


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
        if nearest.dtype == bool:  # beside -1 for unknown, the predictions spell them 0 and 1
            nearest = nearest.astype(labels.dtype)
        rejected = ~pd.Index(labels).isin(model.classes_)
        values = [_label_column(labels), _label_column(nearest), *evidence.reshape(len(X), -1).T]
    else:
        rejected, values = np.zeros(len(X), dtype=bool), [_label_column(model.predict(X))]
    return dict(zip(_answer_names(model), values, strict=True)), int(rejected.sum())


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
