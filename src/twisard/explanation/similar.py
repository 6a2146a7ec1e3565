"""The learned rows that are nearest to new ones."""

from typing import Any, NamedTuple

import numpy as np

from twisard.encoding.encoder import scaled_channels
from twisard.explanation.known import KnownRows, nearest_rows
from twisard.explanation.usual import to_value
from twisard.native.threads import spans
from twisard.table.blocks import BLOCK_CELLS, finite_block
from twisard.table.rows import Rows
from twisard.table.schema import Schema


class Similar(NamedTuple):
    """What ``similar`` gives: for each row, its ``k`` nearest rows in the state, the nearest first."""

    classes: np.ndarray
    """(rows, k): their labels."""
    distances: np.ndarray
    """(rows, k): Euclidean, on a scale on which a numeric column's range is 1."""
    rows: list[list[dict[str, Any]]]
    """Their cells by column. A long text is cut, and a photo is its path, or None if it came as data."""


def find_nearest(known: KnownRows, schema: Schema, rows: Rows, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances to each row's nearest known rows, and their positions."""

    def place(block: np.ndarray) -> np.ndarray:
        scaled = scaled_channels(block, known.channels, known.views.scaler)
        return scaled * np.sqrt(known.channels.shares)

    points, count = place(known.rows), min(count, len(known.rows))
    pieces = spans(len(rows), max(BLOCK_CELLS // points.shape[1], 1))
    found = [nearest_rows(place(finite_block(rows, schema.sources, *span)), points, count) for span in pieces]
    distances, positions = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return distances, positions


def similar_rows(known: KnownRows, classes: np.ndarray, schema: Schema, rows: Rows, count: int) -> Similar:
    distances, positions = find_nearest(known, schema, rows, count)

    def cells(position: int) -> dict[str, Any]:
        values = zip(schema.plain, known.rows[position], strict=False)
        found: dict[str, Any] = {
            name: to_value(value, schema.fields[name], known.names) for name, value in values
        }
        found |= zip(schema.vectorizers, known.example(position), strict=False)
        return {name: found.get(name) for name in schema.columns}

    shown = [[cells(position) for position in row] for row in positions.tolist()]
    return Similar(classes[known.class_numbers[positions]], distances, shown)
