"""The model's sample of training rows, as the yardstick for new ones."""

from functools import cached_property

import numpy as np
from sklearn.neighbors import NearestNeighbors

from twisard.encoding.scaler import Scaler
from twisard.encoding.views import Views
from twisard.explanation.usual import Usual
from twisard.model.planning.scales import fit_scaler
from twisard.model.state import ModelState


class KnownRows:
    """The sampled rows of the known classes, in random order.

    Attributes
    ----------
    rows : ndarray of shape (rows, columns)
    class_numbers : ndarray of shape (rows,)
        Each row's index in the model's classes.
    copies : ndarray of shape (rows,)
    views : Views
        The model's own, or for a model without any, the columns on a common scale.
    """

    def __init__(self, state: ModelState) -> None:
        sample, class_index, encoder = state.kept_rows, state.class_index, state.plan.encoder
        class_numbers = class_index.number_of_id[sample.ids]
        order = np.lexsort((class_numbers, sample.hashes))
        order = order[class_numbers[order] < len(class_index.classes)]
        if not len(order):
            raise ValueError("every training row that the model had kept is forgotten: learn some more rows")
        self.rows, self.class_numbers, self.channels = (
            sample.rows[order],
            class_numbers[order],
            encoder.channels,
        )
        self.copies = sample.copies[order]
        self.views = encoder.views or Views.of_columns(
            fit_scaler(self.channels.unfilled(self.rows), self.channels.n_numeric, state.plan.recipe)
        )

    def members(self, class_number: int) -> np.ndarray:
        """The positions of a class's rows, or of all rows if forgetting has left the class none."""
        members = np.flatnonzero(self.class_numbers == class_number)
        return members if len(members) else np.arange(len(self.class_numbers))

    def scale(self, block: np.ndarray) -> np.ndarray:
        """The numeric columns of a block, gaps filled, on a scale on which the training range is 0 to 1."""
        scaled = Views.of_columns(self.views.scaler).apply(self.channels.expand(block)[0])
        return scaled[:, : self.channels.n_numeric].astype(np.float64)

    def usual(self, class_number: int, column: int, kind: str, names: dict[int, str]) -> Usual:
        """What a class usually has in one column."""
        members = self.members(class_number)
        return Usual.of(self.rows[members, column], kind, names, self.copies[members])

    def unscale(self, scaled: np.ndarray, channels: np.ndarray) -> np.ndarray:
        """Values of the numeric ``channels``, one for each, back in the user's units."""
        with np.errstate(over="ignore"):
            return Scaler(*(field[channels] for field in self.views.scaler)).undo(scaled)

    @cached_property
    def scaled(self) -> np.ndarray:
        return self.scale(self.rows)


def nearest_rows(points: np.ndarray, among: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances to, and positions of, each point's nearest rows: among the other points, if None."""
    search = NearestNeighbors(n_neighbors=count, algorithm="brute")
    return search.fit(points).kneighbors() if among is None else search.fit(among).kneighbors(points)
