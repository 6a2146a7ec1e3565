"""The rows of the known classes that new rows are compared with, and the search for the nearest of them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from twisard.encoding.encoder import Views, scaled_channels
from twisard.encoding.scaler import Scaler
from twisard.explanation.summaries import Summaries
from twisard.explanation.usual import Usual, to_value
from twisard.model.state import ModelState
from twisard.native.threads import spans
from twisard.table.kinds import CATEGORY
from twisard.table.media import display_text
from twisard.table.rows import BLOCK_CELLS, Rows, finite_block
from twisard.table.schema import Schema


class Similar(NamedTuple):
    """The result of ``similar``: each row's ``k`` nearest rows in the model's state, the nearest first.

    Attributes
    ----------
    classes : ndarray of shape (rows, k)
        The labels of the nearest rows.
    distances : ndarray of shape (rows, k)
        Their Euclidean distances, on a scale on which a numeric column's range is 1.
    rows : list of list of dict
        Their cells, by column name. A long text is shortened. A photo is given as its path, or as None if it
        was passed as data.
    """

    classes: np.ndarray
    distances: np.ndarray
    rows: list[list[dict[str, Any]]]


class KnownRows:
    """Rows of the known classes, and their summaries.

    Attributes
    ----------
    rows : ndarray of shape (rows, columns)
        The kept rows, in order of hash. Without the state, the centres of the summaries stand in for them.
    class_numbers : ndarray of shape (rows,)
        The class of each row.
    views : Views
        The model's views. For a model that has none, these just put the columns on a common scale.
    """

    def __init__(self, state: ModelState, summaries: Summaries) -> None:
        if not len(summaries.centres):
            raise ValueError("every training row that the model had kept is forgotten: learn some more rows")
        self.summaries, self.channels = summaries, state.plan.encoder.channels
        self.views = state.plan.encoder.views or Views.of_columns(summaries.scaler)
        categorical, self.names, self._examples = (
            self.channels.categorical,
            state.names,
            state.examples.contents,
        )
        self._hashes = np.empty(0, np.int64)
        if state.missing_state:
            self.rows, self.class_numbers = (
                np.empty((len(summaries.centres), len(categorical))),
                summaries.centre_classes,
            )
            self.rows[:, categorical] = summaries.centre_symbols[:, : categorical.sum()]
            numbers = self.unscale(summaries.centres.astype(np.float64), np.arange(self.channels.n_numeric))
            self.rows[:, ~categorical] = np.nan_to_num(numbers)
        else:
            kept = state.kept_rows
            numbers = state.class_index.number_of_id[kept.ids]
            order = np.lexsort((numbers, kept.hashes))
            order = order[numbers[order] < len(state.class_index.classes)]
            self.rows, self.class_numbers, self._hashes = kept.rows[order], numbers[order], kept.hashes[order]

    def example(self, position: int) -> tuple[str | None, ...]:
        """Give a row's text or photo for each embedded column. Without the model's state there are none."""
        content = self._examples.get(int(self._hashes[position])) if self._examples else None
        return tuple(map(display_text, content.items)) if content else ()

    def examples(self, positions: Iterable[int], index: int) -> tuple[str, ...]:
        """The texts or paths that some rows have in one of the embedded columns."""
        return tuple(text for at in positions for text in self.example(at)[index : index + 1] if text)

    def members(self, class_number: int) -> np.ndarray:
        """The positions of a class's rows."""
        return members_of(self.class_numbers, class_number)

    def scale(self, block: np.ndarray) -> np.ndarray:
        """Give the numeric columns of a block, imputed and scaled so that the training range is 0 to 1."""
        scaled = scaled_channels(block, self.channels, self.views.scaler)
        return scaled[:, : self.channels.n_numeric].astype(np.float64)

    def usual(self, class_number: int, column: int, kind: str) -> Usual:
        """What a class usually has in one column."""
        summaries, categorical = self.summaries, self.channels.categorical
        if summaries.withheld[class_number]:
            return Usual(None, None, (), 0.0, withheld=True)
        empty = float(summaries.empty[class_number, column])
        index = int(np.count_nonzero(categorical[:column] == categorical[column]))
        if kind == CATEGORY:
            return Usual.of_categories(*summaries.tally(class_number, index), summaries.names, empty)
        usual = Usual.of_range(summaries.ranges[class_number, :, index], kind, empty)
        return usual._replace(withheld=usual.low is None and empty < 1)

    def unscale(self, scaled: np.ndarray, channels: np.ndarray) -> np.ndarray:
        """Convert scaled values back to the original units. ``channels`` gives the numeric column of each."""
        with np.errstate(over="ignore"):
            return Scaler(*(field[channels] for field in self.views.scaler)).undo(scaled)

    @cached_property
    def scaled(self) -> np.ndarray:
        return self.scale(self.rows)


def similar_rows(known: KnownRows, classes: np.ndarray, schema: Schema, rows: Rows, count: int) -> Similar:
    """Find each row's ``count`` nearest known rows, with their cells in the original units."""
    distances, positions = find_nearest(known, schema, rows, count)

    def cells(position: int) -> dict[str, Any]:
        values = zip(schema.plain, known.rows[position], strict=False)
        found: dict[str, Any] = {
            name: to_value(value, schema.fields[name], known.names) for name, value in values
        }
        found |= zip(schema.vectorizers, known.example(position), strict=False)
        return {name: found.get(name) for name in schema.held}

    shown = [[cells(position) for position in row] for row in positions.tolist()]
    return Similar(classes[known.class_numbers[positions]], distances, shown)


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


def nearest_rows(points: np.ndarray, among: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the distances and positions of each point's nearest rows in ``among``, or else in ``points``."""
    search = NearestNeighbors(n_neighbors=count, algorithm="brute")
    return search.fit(points).kneighbors() if among is None else search.fit(among).kneighbors(points)


def members_of(class_numbers: np.ndarray, class_number: int) -> np.ndarray:
    """Find a class's positions in ``class_numbers``, or all positions if it has no kept row left."""
    members = np.flatnonzero(class_numbers == class_number)
    return members if len(members) else np.arange(len(class_numbers))
