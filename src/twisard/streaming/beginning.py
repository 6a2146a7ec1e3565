"""Beginning a model from a table that has no labels."""

import numpy as np

from twisard.estimators.examples import without_classes
from twisard.estimators.open_set import OpenSetClassifier
from twisard.io.frames import Roles, TrainingColumns
from twisard.io.parts import join_chunks
from twisard.io.tables import Table
from twisard.signals.choices import Choices
from twisard.streaming.fitting import fitting

_MOST_ROWS = 20_000
"""The columns are chosen from about this many of the first rows, which is as many as a model holds."""
_LABEL = "label"
"""The column of classes that later tables are expected to have, as `twisard examples` writes it."""


def begin_without_labels(model: OpenSetClassifier, table: Table, roles: Roles) -> None:
    """Give a new model the table's columns and no classes. It learns nothing of the rows."""
    columns, chunks = TrainingColumns(table, roles), []
    for chunk in table.chunks():
        chunks.append(chunk)
        if sum(map(len, chunks)) >= _MOST_ROWS:
            break
    if not chunks:
        raise table.no_rows()
    X = columns.parse(join_chunks(chunks)).X
    with fitting(model, columns):
        schema = Choices.of(model).schema_of(X)
        if schema.plain:
            rows = schema.bind(X, embedder=model.embedder)
            schema, _ = schema.without_moving(rows, np.zeros(len(rows), np.int64), model.keep)
        # The first class to be named may leave empty, or in order, a column that others need.
        without_classes(model.set_params(keep=list(schema.plain) or None), schema)
    if columns.label is None and _LABEL not in schema.inputs:
        model.metadata_["label"] = _LABEL
