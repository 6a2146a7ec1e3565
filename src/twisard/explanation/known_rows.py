"""The rows of the known classes that new rows are compared with, and the search for the nearest of them."""

import weakref
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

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

    It is valid until the state changes. Explaining a plain table needs only the summaries, so the rows are
    not gathered until something reads them.

    Attributes
    ----------
    views : Views
        The model's views. For a model that has none, these just put the columns on a common scale.
    """

    def __init__(self, state: ModelState, summaries: Summaries) -> None:
        if not len(summaries.centres):
            raise ValueError("every training row that the model had kept is forgotten: learn some more rows")
        self.state, self.summaries, self.channels = state, summaries, state.plan.encoder.channels
        self.views = state.plan.encoder.views or Views.of_columns(summaries.scaler)
        self.names, self._examples = state.names, state.examples.contents

    @cached_property
    def rows(self) -> np.ndarray:
        """The kept rows, in order of hash. Without the state, the centres of the summaries stand in."""
        if not self.state.missing_state:
            return self.state.kept_rows.rows[self._order]
        summaries, categorical = self.summaries, self.channels.categorical
        rows = np.empty((len(summaries.centres), len(categorical)))
        rows[:, categorical] = summaries.centre_symbols[:, : categorical.sum()]
        numbers = self.unscale(summaries.centres.astype(np.float64), np.arange(self.channels.n_numeric))
        rows[:, ~categorical] = np.nan_to_num(numbers)
        return rows

    @cached_property
    def class_numbers(self) -> np.ndarray:
        """The class of each row."""
        if self.state.missing_state:
            return self.summaries.centre_classes
        return self.state.class_index.number_of_id[self.state.kept_rows.ids[self._order]]

    @cached_property
    def _order(self) -> np.ndarray:
        """The position of each row in the state's sample."""
        kept, index = self.state.kept_rows, self.state.class_index
        numbers = index.number_of_id[kept.ids]
        order = np.lexsort((numbers, kept.hashes))
        return order[numbers[order] < len(index.classes)]

    @cached_property
    def _hashes(self) -> np.ndarray:
        return np.empty(0, np.int64) if self.state.missing_state else self.state.kept_rows.hashes[self._order]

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

    def place(self, block: np.ndarray) -> np.ndarray:
        """Rows as points of the space in which the nearest are found."""
        return scaled_channels(block, self.channels, self.views.scaler) * np.sqrt(self.channels.shares)

    def points(self) -> np.ndarray:
        """The places of the known rows. They are kept if each explanation needs them, for text or photos."""
        if not self.channels.widths:
            return self.place(self.rows)
        if (held := _points.get(self.state)) is None or held[0] != self.state.version:
            held = _points[self.state] = self.state.version, self.place(self.rows)
        return held[1]


# The cache of KnownRows.points, with the version of the state that each entry is for.
_points: "weakref.WeakKeyDictionary[ModelState, tuple[int, np.ndarray]]" = weakref.WeakKeyDictionary()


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
    given = rows.spread(np.arange(len(rows)))
    return Similar(
        classes[known.class_numbers[positions[given]]], distances[given], [shown[at] for at in given]
    )


def find_nearest(known: KnownRows, schema: Schema, rows: Rows, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances to each row's nearest known rows, and their positions."""
    points = known.points()
    pieces, count = spans(len(rows), max(BLOCK_CELLS // points.shape[1], 1)), min(count, len(points))
    blocks = (finite_block(rows, schema.sources, *span) for span in pieces)
    found = [nearest_rows(known.place(block), points, count) for block in blocks]
    distances, positions = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return distances, positions


def nearest_rows(points: np.ndarray, among: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the distances and positions of each point's nearest rows in ``among``, or else in ``points``."""
    from sklearn.neighbors import NearestNeighbors  # It is slow to import, and most commands never need it.

    search = NearestNeighbors(n_neighbors=count, algorithm="brute")
    return search.fit(points).kneighbors() if among is None else search.fit(among).kneighbors(points)


def members_of(class_numbers: np.ndarray, class_number: int) -> np.ndarray:
    """Find a class's positions in ``class_numbers``, or all positions if it has no kept row left."""
    members = np.flatnonzero(class_numbers == class_number)
    return members if len(members) else np.arange(len(class_numbers))
